"""Output, exit codes and errors of the commands that read a model."""

import json
import math
import os
import pty
import re
import subprocess
import sys
import termios

import pytest

import spamnb
from spamnb.storage import model_file
from spamnb.storage.model_file import Trained
from spamnb.tokens.fields import BODY
from spamnb.tokens.tokenizer import keys_of
from spamnb.tokens.vocabulary import Vocabulary
from tests.support import DEMO, HAM, SPAM, SPAMNB, UNSURE, error, mail, output, put, run, stamped


@pytest.mark.parametrize(
    ("raw", "verdict", "code"), [(SPAM, "spam", 0), (HAM, "ham", 1), (UNSURE, "unsure", 2)]
)
def test_one_message_sets_the_exit_code(model, home, raw, verdict, code):
    piped = run("classify", stdin=raw, check=code).stdout
    assert re.fullmatch(rf"{verdict} [01]\.\d{{4}}\n", piped.decode())
    assert run("classify", put(home, "message", raw), check=code).stdout == piped
    assert run("classify", "-", stdin=raw, check=code).stdout == piped


def test_unseen_english_and_chinese_are_told_apart(model):
    lines = [line.split() for line in output("classify", DEMO / "unseen").splitlines()]
    assert [(verdict, os.path.basename(source)) for verdict, _, source in lines] == [
        (name.partition("-")[0], name) for name in sorted(os.listdir(DEMO / "unseen"))
    ]


def test_one_unreadable_path_spoils_only_itself(model, home):
    put(home, "a", SPAM)
    done = run("classify", "--json", "./a", "missing", check=3)
    line = json.loads(done.stdout)
    assert list(line) == ["source", "verdict", "probability", "log_odds"]
    assert line["source"] == "./a"
    assert line["probability"] == pytest.approx(1 / (1 + math.exp(-line["log_odds"])))
    assert b"missing" in done.stderr


def test_every_number_of_jobs_gives_the_scores_of_one_call(model, home, classifier):
    messages = [SPAM + b"word%d cheap meeting\n" % number * (number % 3) for number in range(300)]
    for number, raw in enumerate(messages):
        put(home / "many", f"{number:03}", raw)
    one, two = (output("classify", "--json", "--jobs", jobs, "many") for jobs in (1, 2))
    assert one == two
    scores = [json.loads(line)["log_odds"] for line in one.splitlines()]
    assert scores == [classifier.classify(raw).log_odds for raw in messages]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["classify", "--nonsense"], "--nonsense"),
        (["classify", "--prior", "1"], "prior"),
        (["classify", "--spam-cutoff", "nan"], "spam_cutoff"),
        (["classify", "--spam-cutoff", "0.3", "--ham-cutoff", "0.6"], "cut-off"),
        (["classify", "nowhere"], "nowhere"),
        (["classify", "--model", "none.npz"], "spamnb train"),
        (["classify", "--model", "."], "folder"),
        (["explain", DEMO / "unseen"], "one message"),
        (["nonsense"], "nonsense"),
    ],
)
def test_errors_exit_3_in_one_line(model, arguments, cause):
    assert cause in error(*arguments, stdin=HAM)


def test_empty_and_utf16_input_name_the_cause(model):
    assert "empty" in error("classify")
    assert "UTF-16" in error("classify", stdin=HAM.decode().encode("utf-16"))


def test_the_model_is_found_by_option_then_variable_then_xdg(model, home, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    assert "data/spamnb/model.npz" in error("status")
    monkeypatch.setenv("SPAMNB_MODEL", "variable.npz")
    assert "variable.npz" in error("status")
    assert "28 ham, 28 spam" in output("status", "--model", model)


def test_cutoffs_come_from_options_over_the_config_file(model, home):
    run("classify", "--spam-cutoff", "0.1", stdin=UNSURE, check=0)
    run("classify", "--spam-cutoff", "1", stdin=SPAM, check=2)
    put(home, ".config/spamnb/config.toml", b"\xef\xbb\xbfham-cutoff = 0.95\r\n")
    run("classify", stdin=UNSURE, check=1)
    assert run("filter", stdin=UNSURE).stdout.startswith(b"X-Spamnb: ham")
    run("classify", "--ham-cutoff", "0.01", stdin=UNSURE, check=2)


def test_prior_plus_shares_is_the_log_odds(model):
    for raw, prior in ((SPAM, 0.3), (HAM, 0.9)):
        why = json.loads(output("explain", "--json", "--prior", prior, stdin=raw))
        shares = [piece["log_odds"] for piece in why["evidence"]]
        assert why["prior"] == pytest.approx(math.log(prior / (1 - prior)))
        assert why["prior"] + sum(shares) == pytest.approx(why["log_odds"], abs=1e-9)
        assert shares == sorted(shares, key=abs, reverse=True)


def test_a_learned_prior_is_the_share_of_spam(model):
    for number in range(2):
        spamnb.learn(mail(f"good {number}"), "ham")
    why = json.loads(output("explain", "--json", "--prior", "learned", stdin=HAM))
    assert why["prior"] == pytest.approx(math.log(29 / 31))


def test_control_characters_never_reach_the_terminal(model, home):
    odd = b"\x1b[2J\x07\xc2\x9b\xe2\x80\xae"
    raw = re.sub(rb"(?m)^(MIME-Version|Subject|From):", lambda name: name[0] + odd, SPAM) + odd
    spamnb.learn(raw, "ham")
    path = put(home / "odd", "a\x1b[2J\nb", raw)
    shown = (
        output("explain", "--all", path)
        + output("explain", "--text", path)
        + output("classify", path.parent)
    )
    shown += output("explain", path)
    assert r"\x1b[2j" in shown
    assert shown.replace("\n", "").isprintable()


def test_status_names_the_telling_words(model):
    text = output("status")
    assert re.search(r"Words for ham:.*thanks", text) and re.search(r"Words for spam:.*claim", text)
    assert text.startswith("Readiness:      thin") and "bits" not in text
    assert "dropped" in output("status", "--all")


def test_status_counts_the_last_week(model, maildir):
    names = [".Junk/new/{}"] * 4 + ["cur/{}:2,S", "new/{}", ".Junk/cur/{}:2,S", "new/{}"]
    for number, (name, verdict) in enumerate(
        zip(names, [b"spam"] * 5 + [b"unsure", b"ham", b"ham"], strict=True)
    ):
        put(maildir, name.format(number), stamped(verdict.decode(), SPAM + b"%d" % number))
    output("train", maildir)
    assert "8 judged: 5 junked, 1 unsure; you rescued 1, and junked 1 missed" in output("status")


def test_with_one_spam_learned_the_verdict_is_what_train_says(maildir, home):
    put(home, "one/1", SPAM)
    assert "nearly all mail will be unsure" in output("train", "--ham", maildir, "--spam", "one")
    assert "ham" not in output("classify", maildir / ".Junk")
    assert "too little is learned yet" in output("explain", stdin=HAM)


def test_help_lists_the_commands_in_the_order_of_use():
    assert re.findall(r"^  ([a-z]+)  ", output("--help"), re.MULTILINE)[0] == "train"


def test_export_cannot_hold_a_formula(model, home):
    spamnb.learn(mail("=cmd|calc +1+1 @sum -2"), "spam")
    put(home, "topics/=SUM(1)/cur/1", HAM)
    put(home, "topics/cur/1", SPAM)
    spamnb.train("topics", model="sort.npz", sorts=True)
    assert output("export", "--model", "sort.npz").split("\n")[0].endswith("\t'=SUM(1)")
    trained = model_file.read(str(model))  # a stranger's model may hold any word
    odd = trained.model._replace(
        keys=keys_of([b"=cmd"], BODY), counts=[1.0, 0.0], frequencies=[3, 0]
    )
    with open("odd.npz", "wb") as file:
        model_file.write(file, Trained(odd, Vocabulary.build({b"=cmd": [3, 0]}), trained.history))
    assert "\n'=cmd\t" in output("export", "--model", "odd.npz")
    rows = [line.split("\t") for line in output("export").splitlines()]
    assert rows[0] == ["word", "field", "messages", "ham", "spam"]
    assert not any(row[0].startswith(tuple("=+-@")) for row in rows)
    lines = [json.loads(line) for line in output("export", "--json").splitlines()]
    assert len(lines) == len(rows) - 1
    assert next(line for line in lines if line["word"] == "viagra")["messages"] == 3


def on_terminal(*arguments):
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    process = subprocess.Popen([SPAMNB, *arguments], stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(controller, "rb", buffering=0) as screen, pytest.raises(OSError):
        while True:
            shown += screen.read(4096)
    process.wait()
    return shown


def test_a_terminal_gets_colour_and_progress(model, maildir, monkeypatch):
    message = DEMO / "unseen" / "spam-english.eml"
    assert b"\x1b[31m" in on_terminal("explain", message)
    monkeypatch.setenv("NO_COLOR", "1")
    assert b"\x1b" not in on_terminal("explain", message)
    assert b"Reading messages" in on_terminal("train", maildir)
    assert on_terminal("train", "--quiet", maildir) == b""


def test_a_closed_pipe_ends_quietly_and_is_no_verdict(model):
    reader, writer = os.pipe()
    os.close(reader)
    for arguments in (["export"], ["classify"], ["--help"]):
        done = subprocess.run(
            [SPAMNB, *arguments], input=SPAM, stdout=writer, stderr=subprocess.PIPE
        )
        assert (done.stderr, done.returncode) == (b"", -13)


def test_output_needs_no_locale(model):
    assert "我们" in output("export", "--model", model, env={})
    assert "我们" in output("export", "--model", model, env={"LC_ALL": "C"})


def test_version_module_and_completion():
    module = subprocess.run([sys.executable, "-m", "spamnb", "--version"], capture_output=True)
    assert module.stdout.decode() == output("--version") == f"spamnb {spamnb.__version__}\n"
    asked = {"_SPAMNB_COMPLETE": "bash_complete", "COMP_WORDS": "spamnb cla", "COMP_CWORD": "1"}
    assert "classify" in output(env=asked)


@pytest.mark.parametrize("command", ["filter", "classify"])
def test_a_delivery_imports_only_what_it_needs(model, command):
    def imported(done):
        return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}

    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    bare = subprocess.run([sys.executable, "-c", ""], capture_output=True, env=timed)
    added = imported(run(command, stdin=HAM, env=timed)) - imported(bare)
    packages = {name.partition(".")[0] for name in added}
    assert packages - sys.stdlib_module_names - {"org"} == {"spamnb", "xxhash", "publicsuffixlist"}
    assert not packages & {"email", "sqlite3", "zipfile", "inspect", "logging", "socket"}


def test_an_ordinary_newsletter_needs_no_slow_import(model):
    page = "<style>p{color:#333}</style><p>Café news – it’s “here” for 5 €</p>"
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = run("filter", stdin=mail(page, subtype="html"), env=timed).stderr.decode().split()
    assert "spamnb.mail.rendering" in imports
    assert not {"regex", "tinycss2", "numpy", "chardetng_py"} & set(imports)


def test_a_caller_with_many_messages_gets_the_arrays_unasked(model):
    script = """import spamnb, sys
classifier, raw = spamnb.Classifier.open(), sys.stdin.buffer.read()
results = {classifier.classify(raw)}
print("numpy" in sys.modules)
results.update(map(classifier.classify, [raw] * 500))
print("numpy" in sys.modules, len(results))"""
    done = subprocess.run([sys.executable, "-c", script], input=HAM, capture_output=True)
    assert done.stdout.split() == [b"False", b"True", b"1"], done.stderr
