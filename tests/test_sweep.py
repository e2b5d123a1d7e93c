"""`sweep` and `rescue` on a Maildir, and with notmuch."""

import json
import os
import subprocess

import pytest

from spamnb.mailboxes import imap_account
from tests.support import (
    HAM,
    SPAM,
    UNSURE,
    demo_mail,
    error,
    junked,
    output,
    program,
    put,
    run,
    spam_from,
    state,
)

SPAMS = [SPAM + b"%d\n" % number for number in range(8)]


def test_only_untouched_spam_moves_and_each_message_is_judged_once(inbox):
    put(inbox, "dovecot-keywords", b"0 $NotJunk\n1 Work\n2 Home\n")
    put(inbox, ".Junk/dovecot-keywords", b"0 Work\n")
    names = [
        "new/0,U=7",
        "cur/1,S=9,U=8,FMD5=ab:2,Pbc",
        "cur/2:2,S",
        "cur/3:2,F",
        "cur/4:2,R",
        "cur/5:2,Sa",
    ]
    for name, raw in zip([*names, "new/h", "new/u"], [*SPAMS[:6], HAM, UNSURE], strict=True):
        put(inbox, name, raw)
    assert output("sweep", "--dry-run", inbox).endswith(
        "4 judged, 2 would be moved to the junk folder\n"
    )
    assert not junked(inbox)
    *moved, count = output("sweep", inbox).splitlines()
    assert count == "4 judged, 2 moved to the junk folder" and "Cheap v1agra" in moved[0]
    found = junked(inbox)
    assert [
        found[raw].parent.name + found[raw].name.partition(".spamnb")[2] for raw in SPAMS[:2]
    ] == ["new", "cur,S=9:2,Pa"]
    assert output("sweep", inbox).startswith("0 judged") and output("sweep", "--quiet", inbox) == ""
    (line,) = map(json.loads, output("sweep", "--read", "--json", inbox).splitlines()[-1:])
    assert set(junked(inbox)) == set(SPAMS[:3]) and "verdict" in line


@pytest.mark.parametrize("trained_between", [False, True])
def test_a_sweep_teaches_nothing_and_a_move_back_is_a_correction(inbox, trained_between):
    for number, raw in enumerate([*SPAMS[:2], HAM]):
        put(inbox, f"new/{number}", raw)
    output("sweep", inbox)
    if trained_between:
        assert "3 skipped: waiting" in output("train", inbox)
    junked(inbox)[SPAMS[0]].rename(inbox / "new/back")
    assert output("sweep", inbox).startswith("0 judged")
    output("train", inbox)
    assert [state(raw) for raw in (*SPAMS[:2], HAM)] == ["ham!", None, None]


def test_a_rescue_counts_though_training_met_the_message_in_neither_folder(inbox, home):
    put(inbox, "new/1", SPAM)
    output("sweep", inbox)
    on_its_way = junked(inbox)[SPAM].rename(home / "moving")
    output("train", inbox)
    on_its_way.rename(inbox / "new/back")
    output("train", inbox)
    assert state(SPAM) == "ham!"


def test_an_inbox_full_of_unread_spam_comes_clean(maildir):
    spam = [raw + b"again\n" for raw in demo_mail()[1]]
    for number, raw in enumerate(spam):
        put(maildir, f"new/{number}", raw)
    output("train", maildir)
    output("sweep", maildir)
    assert set(junked(maildir)) == set(spam)
    assert "28 ham, 28 spam" in output("train", maildir)
    assert "is being swept" in run("doctor").stdout.decode()


def test_a_senders_own_stamp_neither_stops_a_sweep_nor_counts_as_a_rescue(inbox):
    put(inbox, ".Junk/new/1", b"X-Spamnb: spam\n" + SPAMS[0])
    put(inbox, "new/1", b"Received: by mx.example.net\nX-Spamnb: spam\n" + SPAM)
    output("train", inbox)
    assert state(SPAM) != "ham!" and "1 moved" in output("sweep", inbox)


def test_a_cutoff_on_the_command_line_holds(inbox):
    put(inbox, "new/0", SPAM)
    assert "0 would be moved" in output("sweep", "--dry-run", "--spam-cutoff", "1", inbox)
    assert "1 would be moved" in output("sweep", "--dry-run", inbox)


@pytest.mark.parametrize(("scheme", "port"), [("imap", 143), ("IMAPS", 993)])
def test_an_address_means_the_same_with_or_without_the_usual_port(scheme, port):
    short, long = (
        imap_account.Location.of(f"{scheme}://me@example.org{end}") for end in ("", f":{port}")
    )
    assert short.port == port and str(long) == f"{scheme.lower()}://me@example.org"


def test_without_a_junk_folder_nothing_moves(model, home):
    path = put(home, "Maildir/new/1", SPAM)
    assert "make one named Junk" in error("sweep", "Maildir") and path.exists()


def test_notmuch_tags_the_spam_and_only_that(inbox, home, monkeypatch):
    ids = [
        b'<a" or id:"b@c>',
        b"<100% (odd)@c>",
        b"",
        "<é%41\\*@c>".encode(),
        b"bare@c",
        b"<%b@c>" % (b"x" * 300),
    ]
    for number, name in enumerate(ids):
        put(
            inbox,
            f"new/{number}",
            SPAMS[number].replace(b"Message-ID:", b"Message-ID: %b\nOld:" % name),
        )
    put(inbox, "new/h", HAM)
    config = f"[database]\npath={inbox}\n[new]\ntags=inbox\n"
    monkeypatch.setenv("NOTMUCH_CONFIG", str(put(home, "notmuch", config.encode())))
    put(inbox, ".notmuch/hooks/post-new", run("recipe", "notmuch").stdout).chmod(0o755)
    subprocess.run([program("notmuch"), "new"], check=True, capture_output=True)
    found = subprocess.check_output(
        ["notmuch", "search", "--output=files", "tag:spam and not tag:inbox"]
    )
    assert sorted(os.path.basename(line) for line in found.split()) == [b"%d" % n for n in range(6)]
    output("train", inbox)
    assert not junked(inbox) and "28 ham, 28 spam" in output("status")


def test_unsure_mail_is_set_apart_and_only_a_move_out_teaches(inbox):
    friend = b"To: ann@example.net\nMessage-ID: <1@example.org>\n\nHello\n"
    put(inbox, ".Sent/cur/1:2,S", friend)
    output("train", inbox)
    protected = spam_from(b"ann@example.net")
    for name, raw in (("u", UNSURE), ("p", protected)):
        put(inbox, f"new/{name}", raw)
    assert "1 to Doubtful" in output("sweep", "--unsure", "Doubtful", inbox)
    (moved,) = inbox.glob(".Doubtful/*/*.spamnb*")
    assert moved.read_bytes() == UNSURE and (inbox / "new/p").exists()
    moved = moved.rename(inbox / ".Doubtful/cur/u:2,S")
    output("train", inbox)
    assert state(UNSURE) is None
    moved.rename(inbox / "new/back")
    output("sweep", "--unsure", "Doubtful", inbox)
    output("train", inbox)
    assert state(UNSURE) == "ham!" and (inbox / "new/back").exists()


def test_rescue_moves_a_file_back(inbox):
    put(inbox, "new/1", SPAM)
    name = json.loads(output("sweep", "--json", inbox))["id"]
    assert name in output("status")
    output("rescue", name)
    assert [path.read_bytes() for path in inbox.glob("new/*")] == [SPAM] and not junked(inbox)
    assert state(SPAM) == "ham!" and "now ham" in output("history")
