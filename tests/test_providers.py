"""An account at a server that behaves as the big providers are reported to."""

import json
import os
import pty
import re
import subprocess
import threading
import time
from contextlib import closing

import pytest

import spamnb
from spamnb.mailboxes.accounts import AccountFinder
from spamnb.settings import Login, Settings
from spamnb.training import store
from spamnb.training.review import Review
from tests import accounts, proxy
from tests.accounts import LOGIN
from tests.bench import month
from tests.support import HAM, SPAM, SPAMNB, error, output, put, records, require, run, soon, state

SHARED = """
namespace others {
 type = public
 prefix = Shared.
 location = maildir:~/Public
}
"""
GMAIL = 'namespace inbox {\n mailbox "All Mail" {\n special_use = \\All\n auto = create\n}\n}\n'


@pytest.fixture
def account(request, shallow_folder):
    require(os.geteuid() == 0, "root, to run Dovecot")
    with accounts.account(shallow_folder, getattr(request, "param", "")) as opened:
        yield opened


@pytest.fixture
def server(account):
    with proxy.before(account) as running:
        yield running


def fill(account, folder, count, start=0):
    messages = [HAM + b"%d\n" % number for number in range(start, start + count)]
    for raw in messages:
        account.append(folder, raw, "\\Seen")
    return messages


def train(server, *more):
    done = run("train", server.url, *LOGIN, *more, check=0)
    return (done.stdout + done.stderr).decode()


def test_a_refused_message_or_folder_is_skipped_and_tried_again(account, server, model):
    account.client.create_folder("Closed")
    kept, closed = fill(account, "INBOX", 5), fill(account, "Closed", 1, 5)
    refused = rb"FETCH (\d+,)*3\b.*BODY|EXAMINE \"Closed"
    server.answer = lambda command: re.search(refused, command) and b"NO [UNAVAILABLE] no"
    said = train(server)
    assert "UID=3" in said and "Closed" in said
    assert list(map(state, kept + closed)) == ["ham", "ham", None, "ham", "ham", None]
    server.answer = lambda _command: None
    train(server)
    assert set(map(state, kept + closed)) == {"ham"}


def test_odd_folder_names_are_learned(account, server, model):
    for name in ("Work[old", "R&D"):
        account.client.create_folder(name)
    messages = fill(account, "Work[old", 1) + fill(account, "R&D", 1, 1)
    server.rewrite = lambda line: line.replace(b"R&-D", b"R&D")
    assert "R&D" in train(server) and state(messages[0]) == "ham"
    assert b'EXAMINE "R&D"' in server.commands  # which Dovecot itself does not take


def test_a_training_that_is_cut_off_keeps_what_it_fetched(account, server, model):
    messages = fill(account, "INBOX", 200)
    server.answer = lambda command: re.search(rb"FETCH .*\b190,.*BODY", command) and proxy.CUT
    run("train", server.url, *LOGIN, check=3)
    assert (kept := len(server.fetched())) > 150
    server.answer = lambda _command: None
    train(server)
    assert max(map(len, server.commands)) < 1000 and server.fetched() == list(range(kept + 1, 201))
    assert state(messages[0]) == state(messages[-1]) == "ham"


@pytest.mark.parametrize("account", [SHARED], indirect=True)
def test_only_the_users_own_folders_are_learned_and_swept(account, server, model):
    for name in ("Shared.Spam", "Shared.ann.INBOX"):
        account.client.create_folder(name)
    (theirs,) = fill(account, "Shared.ann.INBOX", 1)
    for name in ("INBOX", "Shared.ann.INBOX"):
        account.append(name, SPAM)
    output("sweep", server.url, *LOGIN)
    assert SPAM in account.messages("Nonsense") and SPAM in account.messages("Shared.ann.INBOX")
    assert "Shared" not in train(server) and state(theirs) is None
    output("train", f"{server.url}/Shared/ann/INBOX", *LOGIN)
    assert state(theirs) == "ham"


@pytest.mark.parametrize("account", [GMAIL], indirect=True)
def test_archived_mail_is_kept_mail_but_sent_and_inbox_mail_there_is_not(account, server, model):
    account.client.create_folder("Sent")
    (old,), (sent,), (later,) = (
        fill(account, n, 1, i) for i, n in enumerate(["All Mail", "Sent", "INBOX"])
    )
    account.append("INBOX", SPAM)
    for raw in (sent, later, SPAM):
        account.append("All Mail", raw, *["\\Seen"] * (raw != SPAM))
    train(server)
    assert (state(old), state(later)) == ("ham", "ham") and not state(sent)
    account.client.select_folder("INBOX")
    account.client.delete_messages([1])
    account.client.expunge()
    train(server)
    assert state(later) == "ham" and not any(each.is_deleted for each in records(model).values())


def test_calendars_are_not_learned(account, server, model):
    for name in ("Calendar", "Contacts", "Kalender"):
        account.client.create_folder(name)
    stub = b"Subject: Retrieval using the IMAP4 protocol failed for the following message: 1\n\nx\n"
    account.append("Kalender", stub, "\\Seen")
    (event,), (letter,) = fill(account, "Calendar", 1), fill(account, "INBOX", 1, 1)
    train(server)
    assert [state(raw) for raw in (stub, event, letter)] == [None, None, "ham"]


def test_mail_beyond_a_window_is_not_deleted(account, server, model):
    fill(account, "INBOX", 12)
    train(server)
    fill(account, "INBOX", 2, 12)
    server.rewrite = lambda line: line.replace(b"* SEARCH 1 2 ", b"* SEARCH ")
    assert "2 new" in train(server)
    assert not any(each.is_deleted for each in records(model).values())


def test_id_is_sent_and_no_password_where_logins_are_disabled(server, model):
    train(server)
    assert any(command.startswith(b"ID (") for command in server.commands)
    server.commands.clear()
    server.rewrite = lambda line: re.sub(rb"STARTTLS|AUTH=\w+", b"LOGINDISABLED", line)
    assert "takes no password" in error("train", server.url, *LOGIN)
    assert not any(command.startswith((b"LOGIN", b"AUTH")) for command in server.commands)


def test_a_folder_of_200000_messages_is_listed(server):
    uids = b" ".join(b"%d" % uid for uid in range(100_000, 300_000))
    server.answer = lambda command: b"SEARCH" in command and b"* SEARCH %b\nOK done" % uids
    with closing(AccountFinder(Settings(), Login(password_command=LOGIN[1]))) as finder:
        (inbox,) = finder.mailboxes(server.url + "/INBOX")
        assert len(inbox.names()) == 200_000


def test_watch_outlasts_a_busy_server_renews_its_secret_and_ends_at_a_refusal(
    account, server, model, home
):
    answers = [b"NO [UNAVAILABLE] later"]
    server.answer = lambda command: command.startswith(b"LOGIN") and answers and answers.pop()
    command = [SPAMNB, "sweep", "--watch", server.url, LOGIN[0], "echo >> asked; " + LOGIN[1]]
    account.append("INBOX", SPAM)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        try:
            assert b"cannot take a login just now; trying again" in watch.stderr.readline()
            line = watch.stdout.readline()
            assert re.match(rb"[-\d]{10} [:\d]{8} \w{10} spam [.\d]+, moved to Nonsense", line)
            assert len((home / "asked").read_text()) > 1
            refusals = {b"LOGIN": b"NO [AUTHENTICATIONFAILED] no", b"EXAMINE": proxy.CUT}
            server.answer = lambda command: refusals.get(command.split()[0])
            account.append("INBOX", HAM)
            assert watch.wait(60) == 3 and b"refused the login" in watch.stderr.read()
        finally:
            watch.terminate()


def test_watch_soon_tries_a_refused_move_again(account, server, model):
    """Nothing changes in the Inbox meanwhile, so only the retry can wake it."""
    answers = [b"NO [OVERQUOTA] full"] * 2
    server.answer = lambda command: command.startswith(b"UID MOVE") and answers and answers.pop()
    account.append("INBOX", SPAM)
    command = [SPAMNB, "sweep", "--watch", "--quiet", server.url, *LOGIN]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as watch:
        try:
            assert soon(lambda: SPAM in account.messages("Nonsense")) and not answers
        finally:
            watch.terminate()


def test_watch_finds_new_mail_that_idle_does_not_announce(account, server, model):
    server.rewrite = lambda line: line * (server.commands[-1:] != [b"IDLE"] or line[0] != ord("*"))
    with closing(AccountFinder(Settings(), Login("", LOGIN[1]))) as finder:
        inbox = finder.mailboxes(server.url + "/INBOX")[0]
        inbox.notice()
        threading.Timer(0.3, account.append, ["INBOX", SPAM]).start()
        began = time.monotonic()
        inbox.wait(120)
    assert b"IDLE" in server.commands and time.monotonic() - began < 20


def test_days_of_random_faults_lose_nothing():
    require(os.geteuid() == 0, "root, to run Dovecot")
    found = month.month(days=6, fault_rate=0.03)
    assert found["days"] == 6 and found["faults"] and found["still running"]
    assert found["lost or doubled"] == found["good mail junked"] == 0 < found["rescues learned"]


def test_history_explain_and_rescue_on_an_account(account, server, model, home):
    config = f'[accounts.home]\nurl = "{server.url}"\npassword_command = "{LOGIN[1]}"\n'
    put(home, ".config/spamnb/config.toml", config.encode())
    account.append("INBOX", HAM)
    output("sweep", "home")
    account.append("INBOX", SPAM)
    output("sweep", "home")
    spam, ham = map(json.loads, output("history", "--json").splitlines())
    assert (spam["verdict"], ham["verdict"], ham["moved_to"]) == ("spam", "ham", None)
    assert spam["moved_to"].endswith("Nonsense")
    assert re.match(rf"{spam['id']} .* Pills Direct .*-> Nonsense\n", output("history"))
    assert "Cheap v1agra" in output("explain", spam["id"])
    output("rescue", spam["id"])
    assert account.messages("INBOX")[SPAM] == set() and not account.messages("Nonsense")
    output("sweep", "home")
    output("train", "home")
    assert state(SPAM) == "ham!" and SPAM in account.messages("INBOX")
    assert output("explain", spam["id"]).startswith("ham")
    assert "no message has this id" in error("rescue", "0123456789")


def test_audit_and_review_find_an_accounts_mail(account, server, model, home):

    account.append("INBOX", SPAM, "\\Seen")
    train(server)
    said = output("audit", *LOGIN)
    assert "Cheap v1agra" in said and "gone" not in said
    with closing(AccountFinder(Settings(), Login(password_command=LOGIN[1]))) as finder:
        questions = Review(str(model), Settings(), finder).questions
    assert SPAM in [question.message.data.replace(b"\r", b"") for question in questions]
    name = re.search(r"\b[0-9a-f]{10}\b", said)[0]
    output("train", "--spam", name, *LOGIN)
    assert state(SPAM) == "spam!"


def test_the_unit_for_an_account_can_log_in(server, model):
    assert "cannot ask you" in error("recipe", "systemd", "--maildir", server.url)
    unit = output("recipe", "systemd", "--maildir", server.url, *LOGIN)
    command = re.search(r"ExecStart=(.*--watch.*)", unit)[1].replace(" --watch", "")
    assert b"0 judged" in subprocess.check_output(command, shell=True, env={})


def test_the_prompt_for_a_password_comes_before_any_progress_bar(account, server, model):
    fill(account, "INBOX", 3)
    process, terminal = pty.fork()
    if not process:
        os.execv(SPAMNB, [SPAMNB, "train", server.url])
    said = b""
    while b"assword" not in said:
        said += os.read(terminal, 999)
    os.write(terminal, b"s3cr3t\n")
    assert b"Reading" not in said and os.waitpid(process, 0)[1] == 0
    os.close(terminal)


def test_a_little_new_mail_is_taken_in_without_a_refit(model, maildir, monkeypatch):
    spamnb.train(maildir)
    put(maildir, "cur/new:2,S", HAM)
    monkeypatch.setattr(store.Store, "refit", lambda _self: pytest.fail("it refitted"))
    assert spamnb.train(maildir, stepwise=True).new == 1
    assert "29 ham" in output("status")
