"""Only what the user did is a label: not a sender's header, another filter's act, or our own."""

import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

import spamnb
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.maildir import Maildir
from spamnb.training import runs
from spamnb.training.review import Review
from tests.bench import common
from tests.support import (
    CASES,
    FIXTURES,
    HAM,
    SPAM,
    SPAMNB,
    as_mbox,
    corpus,
    demo_mail,
    error,
    junked,
    mail,
    output,
    put,
    run,
    spam_from,
    stamped,
    state,
    swept,
)

SPAMS = [SPAM + b"%d\n" % number for number in range(100)]
SENT = (CASES / "correspondent-sent.eml").read_bytes()
DANA = b"dana@whitfield-mortgages.example"


def verdict(raw, model=None):
    return spamnb.Classifier.open(model).classify(raw).verdict


@pytest.mark.parametrize("forgery", ["untagged", "made up", "borrowed", "altered"])
def test_a_senders_verdict_is_not_ours(inbox, forgery):
    def forged(raw):
        header = {
            "untagged": b"X-Spamnb: spam; p=0.9999",
            "made up": b"X-Spamnb: spam; p=0.9999; tag=0123456789ab",
            "borrowed": stamped("spam", SPAM).partition(b"\n")[0],
            "altered": stamped("ham", raw).partition(b"\n")[0].replace(b"ham", b"spam"),
        }[forgery]
        return b"Received: from LMTP.example.net by mx.example.net\n%b\n%b" % (header, raw)

    for number in range(40):  # so that something plainly files our spam
        put(inbox, f".Junk/new/{number}", stamped("spam", SPAMS[50 + number]))
    for number in range(10):
        put(inbox, f"new/{number}", forged(SPAMS[number]))
    assert "10 judged, 10 moved" in output("sweep", inbox)
    put(inbox, "new/later", forged(SPAMS[10]))
    output("train", inbox)
    assert "ham!" not in {state(raw) for raw in SPAMS[:11]}


@pytest.mark.parametrize("hop", [b"", b"Received: by mx.example.net id 2\n"])
@pytest.mark.parametrize("trains", [False, True])
def test_the_same_spam_delivered_twice_is_junked_twice(inbox, hop, trains):
    for number, raw in enumerate((SPAM, hop + SPAM)):
        put(inbox, f"new/{number}", raw)
        assert "1 judged, 1 moved" in output("sweep", inbox)
        if trains:
            output("train", inbox)
    for path in inbox.glob(".Junk/new/*"):
        path.unlink()
    output("train", inbox)
    assert state(SPAM) is None


def test_a_second_delivery_is_no_rescue_though_junk_was_emptied_first(inbox):
    put(inbox, "new/1", SPAM)
    output("sweep", inbox)
    junked(inbox)[SPAM].unlink()
    put(inbox, "new/2", b"Received: by mx.example.net id 2\n" + SPAM)
    output("train", inbox)
    assert state(SPAM) is None and "1 moved" in output("sweep", inbox)


def test_another_filter_junking_a_correspondent_is_pointed_out_and_not_learned(inbox):
    put(inbox, ".Sent/cur/1:2,S", SENT)
    reply = put(inbox, ".Junk/new/1", spam_from(DANA))
    put(inbox, ".Junk/new/2", SPAM)
    for _night in range(2):
        said = output("train", inbox)
        assert "1 in Junk and left out" in said and "28 ham, 29 spam" in said
        assert "1 from senders whom you know" in output("status")
        reply = reply.rename(inbox / ".Junk/cur/1:2,S")  # opening it there is no verdict
    (first, *_others) = Review(spamnb.settings.model_path(), spamnb.Settings(), Finder()).questions
    assert DANA in first.message.data and "not by your hand" in first.state
    put(inbox, "new/3", spam_from(DANA) + b"again\n")
    assert "1 judged, 0 moved" in output("sweep", inbox)


def test_a_not_junk_mark_on_unread_mail_says_nothing(inbox):
    for folder in ("", ".Junk/"):
        put(inbox, folder + "dovecot-keywords", b"0 NonJunk\n")
    put(inbox, "cur/1:2,a", SPAM)
    assert "1 unread in the Inbox and left out" in output("train", inbox)
    assert "1 judged, 1 moved" in output("sweep", inbox)
    output("train", inbox)
    assert junked(inbox)[SPAM].name.endswith(":2,a") and state(SPAM) is None


def test_sweeping_read_mail_teaches_nothing(inbox):
    put(inbox, "cur/1:2,S", SPAM)
    assert "1 moved" in output("sweep", "--read", inbox)
    output("train", inbox)
    assert state(SPAM) is None


@pytest.mark.parametrize("before", ["read", "move"])
def test_files_that_dovecot_renames_during_a_sweep_are_swept(inbox, monkeypatch, before):
    for number, raw in enumerate(SPAMS):
        put(inbox, f"new/{number}", raw)
    step = getattr(Maildir, before)

    def after_renaming(*arguments, **options):
        for path in inbox.glob("new/*"):
            path.rename(inbox / "cur" / f"{path.name}:2,{'S' * (path.name == '99')}")
        return step(*arguments, **options)

    monkeypatch.setattr(Maildir, before, after_renaming)
    swept(inbox)
    assert set(junked(inbox)) == set(SPAMS[:99])  # the last was read meanwhile


def test_a_message_that_could_not_be_read_is_tried_again(inbox):
    (inbox / "new").mkdir(exist_ok=True)
    (inbox / "new/1").symlink_to(inbox / "elsewhere")
    put(inbox, "new/2", b"no mail")
    assert run("sweep", inbox).stderr.count(b"left ") == 2
    put(inbox, "elsewhere", SPAM)
    done = run("sweep", inbox, check=0)
    assert b"1 judged, 1 moved" in done.stdout and not done.stderr


def test_a_rescue_counts_after_the_sweep_was_killed(inbox, model):
    for number, raw in enumerate(SPAMS[:5]):
        put(inbox, f"new/{number}", raw)
    if not (child := os.fork()):
        rename = os.rename
        os.rename = lambda *paths: (rename(*paths), len(junked(inbox)) == 3 and os._exit(9))
        swept(inbox)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    for number in (0, 2):
        junked(inbox)[SPAMS[number]].rename(inbox / f"new/back{number}")
    assert "2 judged, 2 moved" in output("sweep", inbox)
    output("train", inbox)
    assert [state(raw) for raw in SPAMS[:5]] == ["ham!", None, "ham!", None, None]


@pytest.mark.parametrize("first", ["sweep", "train"])
def test_a_rescue_counts_after_junk_is_renamed(inbox, first):
    for number in range(2):
        put(inbox, f"new/{number}", SPAMS[number])
    output("sweep", inbox)
    output("train", inbox)
    junked(inbox)[SPAMS[0]].rename(inbox / "new/back")
    (inbox / ".Junk").rename(inbox / ".Spam")
    for command in (first, "train", "sweep"):
        output(command, inbox)
    assert (inbox / "new/back").exists() and [*map(state, SPAMS[:2])] == ["ham!", None]


@pytest.mark.parametrize(("year", "expected"), [(2020, "unsure"), (2030, "spam")])
@pytest.mark.parametrize("order", [1, -1])
def test_protection_does_not_depend_on_the_order_of_training(inbox, year, expected, order):
    put(inbox, ".Sent/cur/1:2,S", SENT)
    hop = b"Received: by mx.example.net; 1 Jan %d 00:00 +0000\n" % year
    put(inbox, ".Junk/cur/1:2,S", hop + spam_from(DANA))
    for folder in (".Sent", ".Junk")[::order]:
        output("train", inbox / folder)
    assert verdict(spam_from(DANA) + b"more\n") == expected


@pytest.mark.parametrize("name", [".Archive.Inbox", "Archive/Inbox"])
def test_a_subfolder_called_inbox_is_just_a_folder(inbox, name):
    archived = put(inbox, name + "/new/1", SPAMS[0])
    put(inbox, ".Archive.Spam/cur/1:2,S", SPAMS[2])
    put(inbox, "new/1", SPAMS[1])
    assert "1 judged, 1 moved" in output("sweep", inbox) and archived.exists()


@pytest.mark.parametrize("given", ["old.mbox", "old"])
def test_a_role_stays_with_the_folder_that_it_was_given_to(model, home, given):
    put(home, "Mail/old.mbox", as_mbox(SPAMS[:2]))
    put(home, "Mail/old/cur/1:2,S", HAM)
    output("train", "--spam", f"Mail/{given}")
    roles = dict(line.split()[1::-1] for line in output("train", "--dry-run", "Mail").splitlines())
    assert roles == {"Mail/old": "ham", "Mail/old.mbox": "ham", f"Mail/{given}": "spam"}


def test_an_unchanged_mbox_is_read_again_when_the_ledger_lacks_some_of_it(home):
    put(home, "old.mbox", as_mbox(SPAMS[:5]))
    assert "holds 2 spam" in output("train", "--spam", "old.mbox", "--ledger-limit", "2")
    assert "holds 5 spam" in output("train", "--spam", "old.mbox")
    output("forget", "-", stdin=SPAMS[0])
    assert "1 new, 0 relabelled, 4 already known" in output("train", "--spam", "old.mbox")


@pytest.mark.parametrize("version", [*sorted(os.listdir(FIXTURES)), None])
def test_what_only_looks_does_not_write(inbox, model, home, version):
    if version:
        shutil.copytree(FIXTURES / version, model.parent, dirs_exist_ok=True)
    put(inbox, "new/1", SPAM)
    before = {path: path.read_bytes() for path in model.parent.iterdir()}
    for command in ("status", "audit", "doctor", "train --dry-run Maildir", "eval Maildir"):
        assert run(*command.split()).stdout
    assert "1 would be moved" in output("sweep", "--dry-run", inbox)
    assert {path: path.read_bytes() for path in model.parent.iterdir()} == before


def test_someone_who_deletes_spam_is_told_why_and_offered_it(home):
    corpus("spamassassin")
    labelled = common.read_index("spamassassin")[:500]
    for number, (is_spam, path) in enumerate(labelled):
        folder = ".Trash/" if is_spam or number % 3 == 0 else ""
        put(home / "Maildir", f"{folder}cur/{number}:2,S", path.read_bytes())
    for said in (output("train", "Maildir"), output("status")):
        assert "not ready" in said and "deleting teaches nothing" in said and "review" in said
    asking = Review(spamnb.settings.model_path(), spamnb.Settings(), Finder())
    spam = {path.read_bytes().strip()[-200:] for is_spam, path in labelled if is_spam}
    assert sum(each.message.data.strip()[-200:] in spam for each in asking.questions[:20]) >= 18


@pytest.mark.parametrize("trains", [False, True])
def test_the_record_of_sweeps_does_not_grow_for_ever(inbox, model, monkeypatch, trains):
    sizes, now = [], time.time()
    unread = put(inbox, "new/unread", HAM)
    for month in range(12):
        monkeypatch.setattr(time, "time", lambda month=month: now + month * 31 * 86_400)
        for number in range(5):
            put(inbox, f"new/{month}-{number}", SPAMS[month * 5 + number])
            put(inbox, f"new/h{month}-{number}", mail(f"thanks for the draft {month} {number}"))
        assert len(swept(inbox)) == 10 + (not month)
        if trains:
            spamnb.train(inbox)
        for path in {*inbox.glob("new/*"), *inbox.glob(".Junk/new/*")} - {unread}:
            path.unlink()
        with closing(sqlite3.connect(model.with_suffix(".ledger"))) as ledger:
            tables = ("observations", "messages", "tokens")
            sizes.append([ledger.execute(f"SELECT count(*) FROM {t}").fetchone() for t in tables])
    assert sizes[-1] == sizes[-4] != sizes[0]


def test_an_unreadable_folder_is_reported_and_is_not_taken_for_empty(inbox, monkeypatch):
    put(inbox, ".Archive/cur/1:2,S", stamped("unsure", HAM))
    spamnb.train(inbox)
    scandir = os.scandir

    def refusing(path):  # root may read anything, so the refusal is made here
        if ".Archive" in str(path):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    summary = spamnb.train(inbox)
    assert summary.problems == [(str(inbox / ".Archive"), "Permission denied")]
    assert summary.unlearned == 0 and state(HAM) == "ham"


def test_a_sweep_leaves_thunderbirds_own_store_alone(model, home):
    put(home, "tb/Inbox.msf", b"")
    put(home, "tb/Junk/cur/1.eml", demo_mail()[1][0])
    path = put(home, "tb/Inbox/cur/2.eml", b"X-Mozilla-Status: 0000\n" + SPAM)
    assert "only its own program" in error("sweep", "tb") and path.exists()


def test_two_sweeps_at_once_move_each_message_once(inbox):
    for number, raw in enumerate(SPAMS):
        put(inbox, f"new/{number}", raw)
    both = [subprocess.Popen([SPAMNB, "sweep", inbox], stdout=subprocess.PIPE) for _ in "ab"]
    assert sum(each.communicate()[0].count(b"spam 0.9") for each in both) == 100
    output("train", inbox)
    assert len(junked(inbox)) == 100 and not any(map(state, SPAMS[::10]))


def test_a_sweep_during_training_is_no_rescue(inbox, monkeypatch):
    put(inbox, "new/1", SPAM)
    settle = runs.settle

    def late(*arguments):
        swept(inbox)
        return settle(*arguments)

    monkeypatch.setattr(runs, "settle", late)
    spamnb.train(inbox)
    assert junked(inbox) and state(SPAM) is None


def test_unread_copies_of_a_spam_do_not_vouch_for_each_other_to_a_thin_model(model, home):
    for number, raw in enumerate([HAM, HAM, SPAM, SPAM]):
        put(home, f"other/new/{number}", raw + b"%d\n" % number)
    assert spamnb.train("other").left_out["ham"] >= 2
    assert spamnb.Classifier.open().classify(SPAM).verdict == "spam"
