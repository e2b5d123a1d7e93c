"""The recipes, run by the programs that they are for, and `doctor`."""

import os
import shutil
import smtplib
import subprocess
import time

import pytest

import spamnb
from spamnb.setup import doctor
from tests import delivery_agents as agents
from tests.delivery_agents import delivered, documented_recipe, procmail
from tests.support import (
    ENVELOPE,
    HAM,
    SPAM,
    SPAMNB,
    UNSURE,
    error,
    mail,
    output,
    program,
    put,
    records,
    require,
    run,
)
from tests.test_server import serving
from tests.test_site_and_sort import lay_out_topics


@pytest.fixture
def awkward(model, maildir, home):
    """Options that name paths which need quoting."""
    folder = home / 'it\'s 100% "$HOME" & `more`'
    shutil.copytree(model.parent, folder)
    shutil.rmtree(model.parent)
    maildir = maildir.rename(folder / "Maildir")
    for name in ("new", "tmp", ".Junk/new", ".Junk/tmp"):
        (maildir / name).mkdir()
    return ["--model", folder / "model.npz", "--maildir", maildir]


def assert_sorted(maildir):
    assert [raw[:14] for raw in delivered(maildir / ".Junk")] == [b"X-Spamnb: spam"]
    assert sorted(raw[:13] for raw in delivered(maildir)) == [b"X-Spamnb: ham", b"X-Spamnb: uns"]


def test_the_readmes_recipe_junks_only_spam(model, maildir, home):
    deliver = procmail(home, documented_recipe("README.md", "filter"))
    for raw in (ENVELOPE + SPAM, b"X-Spamnb: spam\n" + HAM, UNSURE):
        deliver(raw)
    assert_sorted(maildir)
    model.write_bytes(b"damaged")
    deliver(SPAM)
    (home / ".local/bin/spamnb").unlink()
    deliver(SPAM)
    inbox = {raw.rstrip(b"\n") + b"\n" for raw in delivered(maildir)}
    assert {b"X-Spamnb: error\n" + SPAM, SPAM} <= inbox


def test_the_printed_procmail_recipe(awkward, home):
    deliver = procmail(home, output("recipe", "procmail", *awkward))
    for raw in (SPAM, HAM, UNSURE):
        deliver(raw)
    assert_sorted(awkward[-1])


def test_the_procmail_recipe_finds_an_inbox_beside_junk(model, home):
    for name in ("INBOX", "Junk"):
        (home / "Mail" / name / "cur").mkdir(parents=True)
    deliver = procmail(home, output("recipe", "procmail", "--maildir", "Mail"))
    for raw in (SPAM, HAM, UNSURE):
        deliver(raw)
    assert [len(delivered(home / "Mail" / name)) for name in ("INBOX", "Junk")] == [2, 1]


def test_a_path_that_cannot_be_quoted_is_refused(model, home):
    assert "cannot quote" in error("recipe", "cron", "--maildir", "a\\b")
    (home / "it's").mkdir()
    program = shutil.copy(SPAMNB, home / "it's")
    assert subprocess.run([program, "recipe", "systemd"], capture_output=True).returncode == 3
    assert "imapsieve_from Junk" in output("recipe", "sieve-2.4")


def test_the_spamc_recipe(model, maildir, home, shallow_folder):
    program("spamc")
    recipe = documented_recipe("docs/server.md", "spamc").replace(
        "/run/user/1000", str(shallow_folder)
    )
    with serving("--socket", shallow_folder / "spamnb.sock"):
        for raw in (SPAM, HAM, UNSURE):
            procmail(home, recipe)(raw)
    assert_sorted(maildir)


def test_the_sorting_recipe(home):
    lay_out_topics(home / "Maildir")
    spamnb.train("Maildir", model="sort.npz", sorts=True)
    deliver = procmail(home, documented_recipe("docs/sorting.md", "sort"))
    deliver(mail("espresso beans roast grinder", subject="espresso"))
    deliver(UNSURE)
    (home / "sort.npz").unlink()
    deliver(HAM)
    assert [len(delivered(home / "Maildir" / name)) for name in (".Caf&AOk- club", "")] == [1, 2]


def test_the_maildrop_recipe(awkward, home):
    recipe = put(home, "mailfilter", run("recipe", "maildrop", *awkward).stdout)
    recipe.chmod(0o600)
    for raw in (SPAM, HAM, UNSURE):
        subprocess.run([program("maildrop"), recipe], input=raw, check=True)
    assert_sorted(awkward[-1])


def test_the_cron_line_trains_silently(awkward):
    put(awkward[-1], "cur/1:2,S", HAM)
    command = output("recipe", "cron", *awkward).splitlines()[-1].split(maxsplit=5)[5]
    assert command.count("%") == command.count("\\%") > 0
    done = subprocess.run(["sh", "-c", command.replace("\\%", "%")], capture_output=True, env={})
    assert (done.returncode, done.stdout, done.stderr, len(records(awkward[1]))) == (
        0,
        b"",
        b"",
        57,
    )


def test_mutts_macro_learns(awkward, home):
    put(home, "box", ENVELOPE + HAM)
    put(home, "muttrc", run("recipe", "mutt", *awkward).stdout + b"unset wait_key\nset folder=.\n")
    command = f"{program('mutt')} -n -F muttrc -f box -e 'push \\eS<exit>'"
    script = [program("script"), "-qec", command, "/dev/null"]
    subprocess.run(script, input=b"", timeout=60, check=True, env=os.environ | {"TERM": "vt100"})
    assert [record.label for record in records(awkward[1]).values() if record.corrected] == ["spam"]


def test_systemd_accepts_the_units(awkward, home):
    units = agents.files_of(output("recipe", "systemd", *awkward))
    paths = [put(home, os.path.basename(name), text.encode()) for name, text in units.items()]
    done = subprocess.run([program("systemd-analyze"), "verify", *paths], capture_output=True)
    assert (len(paths), done.returncode) == (4, 0) and b"spamnb" not in done.stderr


def test_dovecot_filters_at_delivery_and_learns_from_moves(model, shallow_folder):
    require(os.geteuid() == 0, "root, to run Dovecot")
    model = shutil.copytree(model.parent, shallow_folder / "home/data") / "model.npz"
    command = [agents.install_for_everyone(shallow_folder), "recipe", "sieve", "--model", model]
    recipe = subprocess.check_output(command, text=True).replace(
        "/etc/dovecot", str(shallow_folder)
    )
    for path, text in agents.files_of(recipe).items():
        put(shallow_folder, path, text.encode()).chmod(0o755)

    def corrections():
        return [record.label for record in records(model).values() if record.corrected]

    def move(source, target):
        assert imap.select(source) == ("OK", [b"1"])
        assert imap.uid("MOVE", "1:*", target)[0] == "OK"
        return corrections()

    with agents.dovecot(shallow_folder, "!include conf.d/*.conf\n") as imap:
        with smtplib.LMTP(str(shallow_folder / "run/lmtp"), local_hostname="localhost") as lmtp:
            for raw in (SPAM, HAM):
                lmtp.sendmail("a@example.org", "user@example.net", raw.replace(b"\n", b"\r\n"))
        for name in ("Archive", "Trash"):
            imap.create(name)
        assert imap.select("INBOX") == ("OK", [b"1"]) and corrections() == []
        assert move("Junk", "Archive") == ["ham"]
        assert move("Archive", "Junk") == ["spam"]
        assert move("Junk", "Trash") == ["spam"]
    assert spamnb.train(ham=[shallow_folder / "home/Maildir/.Trash"], model=model).new == 0


@pytest.mark.parametrize("method", ["gz", "bz2", "zstd", "lz4"])
def test_mail_that_dovecot_compressed_is_read(classifier, shallow_folder, method):
    require(os.geteuid() == 0, "root, to run Dovecot")
    raw = SPAM + b"more words\n" * 20_000
    with agents.dovecot(shallow_folder, f"plugin {{\n  zlib_save = {method}\n}}\n") as imap:
        imap.append("INBOX", None, None, raw)
    (path,) = (shallow_folder / "home/Maildir").glob("*/*,S=*")
    assert path.stat().st_size < len(raw) / 10
    assert run("classify", path).stdout.decode() == f"{classifier.classify(raw)}\n"


@pytest.fixture
def healthy(model, maildir, home):
    for number in range(200):
        put(maildir, f"cur/{number}:2,S", b"X-Spamnb: ham\n" + HAM + b"%d" % number)
        put(maildir, f".Junk/cur/{number}:2,S", b"X-Spamnb: spam\n" + SPAM + b"%d" % number)
    spamnb.train(maildir)
    return put(home, ".procmailrc", run("recipe", "procmail").stdout)


def problems(*arguments):
    return [
        line
        for line in run("doctor", *arguments, check=3).stdout.decode().splitlines()
        if "PROBLEM" in line
    ]


def test_doctor_passes_a_healthy_set_up_and_finds_each_fault(healthy, model, maildir, monkeypatch):
    assert "PROBLEM" not in output("doctor")
    assert "cannot read" in problems("--user", "nobody")[0]
    recipe = healthy.read_text()
    for wrong, cause in (
        (recipe.replace(":0fw", ":0f"), "`w` flag"),
        ("PATH=/nowhere\n:0 fw\n| spamnb filter\n", "PATH will not find spamnb"),
        (recipe.replace("model.npz", "other.npz"), "other.npz"),
        (recipe.replace("\n", "\r\n"), "CRLF"),
        (recipe.replace("X-Spamnb", "X-Spamb"), "as good mail does"),
        (":0\nMaildir/\n\n" + recipe, "without passing through"),
        (recipe.replace(":0\n*", ":0\n* ^Subject\nMaildir/\n:0\n*"), "as good mail does"),
        (recipe.replace("Maildir/.Junk", "Mialdir/.Junk"), "not there"),
    ):
        healthy.write_text(wrong)
        assert [cause in line for line in problems()] == [True]
    put(healthy.parent, "included", recipe.encode())
    healthy.write_text(":0\n* ^List-Id\n{\n:0\nlists/\n}\n:0c\nbackup/\nINCLUDERC=$HOME/included\n")
    assert "PROBLEM" not in output("doctor") and not (healthy.parent / "backup").exists()
    put(maildir, "new/1", HAM)
    assert "lack the X-Spamnb header" in problems()[0]
    later = time.time() + 40 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert any(
        "stale" in text
        for text, is_fault in doctor.examine(str(model), None, None, None)
        if is_fault
    )


def test_doctor_names_a_missing_or_thin_model(model):
    assert "thin" in problems()[0]
    assert "spamnb train" in problems("--model", "none.npz")[0]
