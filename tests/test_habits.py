"""What `train` learns from the habits that people really have, through the command line."""

import os
import re
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from spamnb import prior
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.mailboxes import names
from tests.bench import common, habits
from tests.support import (
    CASES,
    ENVELOPE,
    HAM,
    SPAM,
    as_mbox,
    corpus,
    demo_mail,
    error,
    mail,
    output,
    put,
    run,
    stamped,
    state,
)

SPAMS = [raw + b"once more\n" for raw in demo_mail()[1][:12]]


@pytest.fixture(autouse=True)
def trained(model, maildir):
    for path in maildir.glob("**/cur/*"):
        path.rename(f"{path}:2,S")
    output("train", "Maildir")


def fill(folder, messages, name="cur/{}:2,S"):
    return [put(folder, name.format(number), raw) for number, raw in enumerate(messages)]


def nightly():
    done = run("train", "Maildir", check=0)
    return (done.stdout + done.stderr).decode()


def move(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(target)


def test_a_role_is_remembered_until_it_is_changed(maildir):
    fill(maildir / ".odd", [HAM, mail("one"), mail("two")])
    fill(maildir / ".odd.below", [mail("three")])
    output("train", "Maildir", "--spam", "odd")
    assert "0 relabelled" in nightly() and state(HAM) == state(mail("three")) == "spam"
    assert "spam  Maildir/.odd (as you said before)" in output("train", "Maildir", "--dry-run")
    put(maildir, ".odd/new/9", stamped("spam", SPAM))
    assert "1 skipped: waiting" in nightly()
    output("train", "--ham", "Maildir/.odd")
    assert "seems" not in nightly() and state(HAM) == state(mail("three")) == "ham"
    output("train", "Maildir", "--skip", "odd")
    assert "skip  Maildir/.odd " in output("train", "Maildir", "--dry-run")


@pytest.mark.parametrize(
    ("role", "folders"),
    [
        ("spam", "Bulk|Posta indesiderata|Ongewenste e-mail|Skr&AOQ-ppost|Lixo Eletrônico|스팸함"),
        ("spam", "Learn-Spam|Spam-old|MissedSpam|spam_2025|Archive.Spam|Junk.Old|INBOX.Bulk"),
        ("trash", "Cestino|Prullenbak|Trash.Old|Trash-2024|Bin|[Gmail].Bin|Trash.NotSpam"),
        ("ham", "Junk.NotSpam|Learn-Ham|Spam.False positives|INBOX"),
        ("sent", "sent-mail-jan-2026|Wysłane"),
        (None, "Clients.Bin|Shop.Bulk|Work.Templates|Anti-Spam|Receipts|Old|INBOX.Lists"),
    ],
)
def test_names_mean_what_a_person_would_take_them_to(role, folders):
    found = {name: names.role_of(names.levels(name)) for name in folders.split("|")}
    assert found == dict.fromkeys(found, role)


def test_offlineimaps_folders_and_several_accounts(home):
    folders = (
        "INBOX",
        "Archive.Spam",
        "Junk.Old",
        "Trash.Old",
        "Clients.Bin",
        "Bin",
        "Junk.NotSpam",
    )
    for name in folders:
        put(home / "Mail/work" / name, "cur/1:2,S", mail(name))
    lines = output("train", "--dry-run", "Mail").splitlines()
    roles = {os.path.basename(path): role for role, path in map(str.split, lines)}
    assert [roles[name] for name in folders] == "ham spam spam skip ham skip ham".split()


def test_dovecots_extra_fields_do_not_hide_a_deleted_message(maildir):
    put(maildir, "cur/1:2,ST,extra", HAM)
    assert "1 skipped: deleted" in nightly() and state(HAM) is None


def test_a_folder_of_spam_without_a_role_is_reported_and_not_learned(maildir):
    fill(maildir / ".Oddments", SPAMS)
    for _night in range(2):
        said = run("train", "--quiet", "Maildir", check=0).stderr.decode()
        assert "seems to hold spam" in said and not any(map(state, SPAMS))
    output(*re.search(r"`spamnb (train --spam .*?)`", said)[1].split())
    assert "seems to" not in nightly() and set(map(state, SPAMS)) == {"spam"}


@pytest.mark.parametrize("share", [1, 3])
def test_emptying_junk_into_an_unknown_wastebasket_relabels_nothing(maildir, share):
    for path in sorted((maildir / ".Junk/cur").iterdir())[::share]:
        move(path, maildir / ".Oddments/cur" / path.name)
    for _night in range(2):
        assert "seems to hold spam" in nightly()
        assert set(map(state, demo_mail()[1])) == {"spam"}


@pytest.mark.parametrize("name", [".Receipts/cur/{}:2,S", "new/{}"])
def test_no_guard_keeps_out_receipts_or_unread_newsletters(maildir, name):
    fill(
        maildir, [raw.replace(b"Subject: ", b"Subject: Re ") for raw in prior.messages()][:32], name
    )
    assert "60 ham, 28 spam" in nightly()


def test_unread_spam_in_the_inbox_is_left_out_until_it_is_read(maildir):
    paths = fill(maildir, [*SPAMS, HAM], "new/{}")
    said = nightly()
    assert "12 unread in the Inbox and left out" in said and "29 ham, 28 spam" in said
    assert "1 unread in the Inbox, and so only weak" in said
    run("classify", stdin=SPAMS[0], check=0)
    move(paths[0], maildir / "cur/0:2,S")
    assert "30 ham, 28 spam" in nightly()


def test_a_guess_does_not_outvote_a_label(maildir):
    put(maildir, "new/1", demo_mail()[1][0])
    assert "both labels" not in nightly() and state(demo_mail()[1][0]) == "spam"


@pytest.mark.parametrize("flags", ["S", ""])
def test_500_unread_spams_cost_little(flags):
    corpus("spamassassin")
    caught = [float(habits.unread_spam((count, flags))[2][:-1]) for count in (0, 500)]
    assert caught[1] >= caught[0] - 3


@pytest.mark.parametrize("name", ["cur/1:2,S", ".Archive/cur/1:2,S", "new/1"])
def test_a_rescue_before_any_run_is_a_correction(maildir, name):
    fill(maildir / ".Junk", [stamped("spam", raw) for raw in SPAMS[:2]], "new/{}")
    put(maildir, name, stamped("spam", SPAM))
    nightly()
    assert state(SPAM) == "ham!" and "No label is contradicted" in output("audit")
    run("classify", stdin=SPAM, check=1)


def test_a_rescue_counts_though_junk_has_been_emptied(maildir):
    filed = put(maildir, ".Junk/new/1", stamped("spam", SPAMS[0]))
    nightly()
    filed.unlink()
    put(maildir, "cur/1:2,S", stamped("spam", SPAM))
    nightly()
    assert state(SPAM) == "ham!"


@pytest.mark.parametrize("moved_by_hand", [0, 6])
def test_where_spam_is_only_tagged_it_is_no_rescue_and_no_ham(maildir, moved_by_hand):
    tagged = [stamped("spam", raw) for raw in SPAMS]
    fill(maildir / ".Junk", tagged[:moved_by_hand])
    fill(maildir, tagged[6:9])
    fill(maildir, tagged[9:], "new/x{}")
    assert "28 ham" in nightly()
    filed = [stamped("spam", SPAM + b"%d" % number) for number in range(40)]
    fill(maildir / ".Junk", filed, "new/y{}")  # filing is set up later
    assert "28 ham" in nightly()


@pytest.mark.parametrize(
    ("verdict", "days", "after"), [("unsure", 1, None), ("unsure", 60, "ham"), ("ham", 1, "ham")]
)
@pytest.mark.parametrize("way", ["unlink", ".Trash/cur/1:2,S", "cur/1:2,ST"])
def test_doubted_mail_that_is_soon_deleted_is_not_ham(maildir, verdict, days, after, way):
    path = put(maildir, "cur/1:2,S", stamped(verdict, SPAM))
    os.utime(path, (time.time() - days * 86_400,) * 2)
    nightly()
    assert state(SPAM) == "ham"
    path.unlink() if way == "unlink" else move(path, maildir / way)
    assert ("1 unlearned" in nightly(), state(SPAM)) == (after is None, after)


def test_deleting_a_rescued_or_archiving_an_unsure_message_unlearns_nothing(maildir):
    rescued = put(maildir, ".Junk/new/1", stamped("spam", SPAM))
    unsure = put(maildir, "cur/2:2,S", stamped("unsure", HAM))
    nightly()
    rescued = move(rescued, maildir / "cur/1:2,S")
    nightly()
    rescued.unlink()
    move(unsure, maildir / ".Archive/cur/2:2,S")
    nightly()
    assert (state(SPAM), state(HAM)) == ("ham!", "ham")


@pytest.mark.parametrize(("junk", "not_junk"), [("Junk", "NonJunk"), ("$Junk", "$NotJunk")])
def test_a_mark_is_the_label(maildir, junk, not_junk):
    put(maildir, "dovecot-keywords", f"0 $Label1\n1 {junk}\n2 {not_junk}\n".encode())
    put(maildir, ".Junk/dovecot-keywords", f"0 {not_junk}\n".encode())
    path = put(maildir, "cur/1:2,Sab", SPAM)
    put(maildir, "cur/2:2,Sbc", HAM)
    nightly()
    assert (state(SPAM), state(HAM)) == ("spam", "ham")
    path = move(path, maildir / "cur/1:2,Sc")
    nightly()
    assert state(SPAM) == "ham!"
    move(path, maildir / ".Junk/cur/1:2,Sa")  # the move is later than the mark
    for _night in range(2):
        nightly()
        assert state(SPAM) == "spam!"


def test_takeout_labels_count_only_in_a_takeout_file(home):
    takeout = (CASES / "takeout.mbox").read_bytes()
    put(home, "All mail Including Spam and Trash.mbox", takeout.replace(b"\n", b"\r\n"))
    assert "2 ham, 2 spam" in output(
        "train", "All mail Including Spam and Trash.mbox", "--model", "a.npz"
    )
    put(home, "Alle.mbox", takeout.replace(b"Trash", b"=?UTF-8?Q?Entw=C3=BCrfe?=,Wichtig"))
    assert "0 new, 0 relabelled, 4 already known" in output(
        "train", "Alle.mbox", "--model", "a.npz"
    )
    forged = [b"X-Gmail-Labels: Inbox\n" + raw for raw in SPAMS[:2]]
    put(home, "Junk.mbox", as_mbox(forged))
    assert "holds 2 spam" in output("train", "Junk.mbox", "--model", "b.npz")


@pytest.mark.parametrize("name", ["storage/m.1", "mailboxes/INBOX/dbox-Mails/u.1"])
def test_dovecots_own_formats_are_refused(home, name):
    put(home / "box", name, b"2 M1e C67a1b2c3\n\x01\x02N          00000000000001A2\n" + HAM)
    assert "mdbox or sdbox" in error("train", "box") and "doveadm" in error("train", "--ham", "box")


def test_thunderbirds_maildir_keeps_its_flags_in_a_header(home):
    def write(status):
        head = b"X-Mozilla-Status: %b\r\nX-Mozilla-Status2: 00000000\r\n" % status
        put(home, "tb/Inbox/cur/1.eml", head + stamped("unsure", HAM))

    write(b"0000")
    assert "1 skipped: waiting" in output("train", "tb")
    write(b"0001")
    assert "1 new" in output("train", "tb")


@pytest.mark.parametrize("path", ["Maildir/.Junk/cur", "Maildir/.Junk/new/", "Maildir/.Junk/Old"])
def test_part_of_a_folder_has_the_folders_role(maildir, path):
    put(maildir, ".Junk/Old/cur/1" if "Old" in path else ".Junk/new/1", SPAM)
    output("train", path)
    assert state(SPAM) == "spam"


def test_a_pattern_after_spam_is_refused(home):
    for name in "ab":
        put(home, f"s/{name}/1", mail(name))
    assert "repeat the option" in error("train", "--spam", "s/a", "s/b")
    assert state(mail("a")) is None
    output("train", "--spam", "s", "Maildir")


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_an_mbox_on_standard_input(home, ending):
    three = as_mbox(SPAMS[:3]).replace(b"\n", ending)
    assert "--mbox" in error("train", "--spam", "-", stdin=three)
    assert "3 new" in output("train", "--mbox", "--spam", "-", stdin=three)
    assert "3 already known" in output("train", "--spam", put(home, "three", three))
    assert len(output("classify", "--mbox", stdin=three).splitlines()) == 3
    assert len(output("classify", stdin=three).splitlines()) == 1
    assert "3 forgotten" in output("forget", "--mbox", "-", stdin=three)
    assert "1 new" in output("train", "--spam", "-", stdin=ENVELOPE + SPAM)


@pytest.mark.parametrize("kind", ["message/rfc822", "application/octet-stream"])
def test_a_forwarded_spam_is_learned_without_its_covering_note(kind):
    head = f"Content-Type: {kind}\nContent-Disposition: attachment; filename=a.EML\n\n".encode()
    forward = (
        b"From: me@home.example\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nzebrafish\n"
        b"--b\n%b%b\n--b--\n" % (head, SPAM)
    )
    output("train", "--forwarded", "--spam", "-", stdin=forward)
    assert (state(SPAM), state(forward)) == ("spam!", None) and "zebrafish" not in output("export")
    assert "no message attached" in error("train", "--forwarded", "--spam", "-", stdin=HAM)


def test_a_higher_limit_learns_the_rest_again():
    assert "5 ham, 5 spam" in output("train", "Maildir", "--ledger-limit", "5")
    assert "28 ham, 28 spam" in nightly()


def test_good_mail_alone_is_learned_with_a_word_on_what_to_do(maildir):
    shutil.rmtree(maildir / ".Junk")
    said = output("train", "Maildir", "--model", "new.npz")
    assert "holds 28 ham" in said and "folder named Junk" in said


def test_many_disputed_labels_are_reported_once(home):
    corpus("spamassassin")
    labelled = common.read_index("spamassassin")[:2000]
    habits.fill(home / "big", labelled)
    command = ("train", "--quiet", "big", "--model", "big.npz")
    assert run(*command, check=0).stderr == b""
    habits.fill(
        home / "big", [(0, p) for spam, p in common.read_index("spamassassin")[2000:2250] if spam]
    )
    assert b"spamnb audit" in run(*command, check=0).stderr
    put(home, "big/cur/1:2,S", HAM)
    assert run(*command, check=0).stderr == b""


def test_the_first_run_after_an_upgrade_undoes_no_correction(released, home):
    """The release's correction lies in a folder whose name it did not know, and has a mark."""
    good = demo_mail()[0][0]
    identity = identify(Message(good))
    with closing(sqlite3.connect(released.with_suffix(".ledger"))) as ledger, ledger:
        ledger.execute("UPDATE messages SET corrected = 1 WHERE identity = ?", (identity,))
        row = (os.fsencode(home / "Maildir/.Bulk"), b"1", "", identity, "ham")
        ledger.execute("INSERT INTO copies VALUES (?, ?, ?, ?, ?)", row)
    put(home, "Maildir/.Bulk/dovecot-keywords", b"0 Junk\n")
    put(home, "Maildir/.Bulk/cur/1:2,Sa", good)
    for _night in range(2):
        assert "1 kept as you corrected" in output("train", "Maildir/.Bulk", "--model", released)
    run("classify", "--model", released, stdin=good, check=1)
