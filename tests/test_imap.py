"""Training and sweeping an IMAP account, with Dovecot and mbsync."""

import os
import socket
import subprocess
import threading
from contextlib import closing, suppress

import pytest

import spamnb
from spamnb.mailboxes import imap, imap_account
from spamnb.mailboxes.accounts import AccountFinder
from spamnb.settings import Login
from tests import accounts
from tests.accounts import LOGIN
from tests.bench import sweeps
from tests.support import (
    HAM,
    SPAM,
    SPAMNB,
    demo_mail,
    error,
    output,
    program,
    put,
    require,
    run,
    soon,
    state,
    swept,
)
from tests.test_sweep import SPAMS


@pytest.fixture
def account(request, shallow_folder, monkeypatch):
    require(os.geteuid() == 0, "root, to run Dovecot")
    monkeypatch.setenv("SSL_CERT_FILE", str(shallow_folder / "cert.pem"))
    with accounts.account(shallow_folder, getattr(request, "param", "")) as opened:
        for folder, messages in zip(("INBOX", "Nonsense"), demo_mail(), strict=True):
            for raw in messages:
                opened.append(folder, raw, "\\Seen")
        yield opened


def test_train_sweep_and_eval_on_an_account(account, home):
    for name in ("Gelöscht", "Lists.Odd"):
        account.client.create_folder(name)
    account.append("INBOX", SPAMS[1], "$Junk")
    roles = output("train", "--dry-run", account.url, *LOGIN, "--spam", "Lists/Odd").splitlines()
    assert [line.split()[0] for line in roles] == ["skip", "ham", "spam", "spam"]
    assert "28 ham, 29 spam" in output("train", account.url, *LOGIN)
    for raw in (SPAM, HAM):
        account.append("INBOX", raw)
    before = account.messages("INBOX") | account.messages("Nonsense")
    config = f'[accounts.home]\nurl = "{account.url}"\npassword_command = "echo s3cr3t"\n'
    put(home, ".config/spamnb/config.toml", config.encode())
    assert "3 judged, 2 moved" in output("sweep", "home")
    assert SPAM in account.messages("Nonsense") and SPAM not in account.messages("INBOX")
    assert account.messages("INBOX") | account.messages("Nonsense") == before
    assert "0 new" in output("train", account.url)
    assert "junked 0 of" in output("eval", "home")
    assert b"is being swept" in run("doctor").stdout
    assert not any(
        b"s3cr3t" in file.read_bytes() for file in (home / ".local/share/spamnb").iterdir()
    )


def rescue_and_renumber(account):
    """Move the last spam but one back to the Inbox, and give both folders a new UIDVALIDITY."""
    account.client.select_folder("Nonsense")
    account.client.move(account.client.search()[-2:-1], "INBOX")
    account.client.unselect_folder()
    for name in ("INBOX", "Nonsense"):
        account.renumber(name, 77)


def test_a_new_uidvalidity_relearns_and_moves_nothing_twice(account):
    output("train", account.url, *LOGIN)
    for raw in SPAMS[:2]:
        account.append("INBOX", raw)
    output("sweep", account.url, *LOGIN)
    rescue_and_renumber(account)
    assert "0 moved" in output("sweep", account.url, *LOGIN)
    assert "1 new, 0 relabelled, 56 already known" in output("train", account.url, *LOGIN)
    assert (state(SPAMS[0]), state(SPAMS[1])) == ("ham!", None)


def test_secrets_and_certificates(account, model, monkeypatch):
    assert "hunter2" not in error("train", account.url.replace("user@", "user:hunter2@"))
    said = error("train", account.url, "--password-command", "echo hünter2")
    assert "refused the login" in said and "nter2" not in said
    assert "--password-command" in error("train", account.url)
    assert "not trusted" in error("train", account.url.replace("localhost", "127.0.0.1"), *LOGIN)
    assert "known" in output("train", f"imap://user@127.0.0.1:{account.plain_port}", *LOGIN)
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "not trusted" in error("sweep", account.url, *LOGIN)
    monkeypatch.setattr(imap_account, "_is_loopback", lambda _host: False)
    with pytest.raises(spamnb.SpamnbError, match="not trusted"):  # so STARTTLS came first
        spamnb.train(f"imap://user@localhost:{account.plain_port}")


@pytest.mark.parametrize("account", ["auth_mechanisms = plain xoauth2\n"], indirect=True)
def test_a_token_logs_in(account):
    assert "56 new" in output("train", account.url, "--token-command", "echo s3cr3t")


@pytest.mark.parametrize(
    ("account", "stays"),
    [(sweeps.CAPABILITIES[1], False), ("imap_capability = IMAP4rev1 SPECIAL-USE\n", True)],
    indirect=["account"],
)
def test_without_move_only_the_spam_is_expunged(account, model, stays):
    account.append("INBOX", HAM, "\\Deleted")
    account.append("INBOX", SPAM)
    done = run("sweep", account.url, *LOGIN, check=0)
    left = account.messages("INBOX")
    assert SPAM in account.messages("Nonsense") and HAM in left
    assert (SPAM in left) == (b"cannot expunge" in done.stderr) == stays


QUOTA = (
    sweeps.CAPABILITIES[1]
    + "mail_plugins = quota\nplugin {\n quota = maildir\n quota_rule = *:messages=57\n}\n"
)


@pytest.mark.parametrize("account", [QUOTA], indirect=True)
def test_a_full_quota_loses_nothing(account, model):
    account.append("INBOX", SPAM)
    assert b"Quota exceeded" in run("sweep", account.url, *LOGIN, check=3).stderr
    assert account.messages("INBOX")[SPAM] == set()
    output("train", account.url, *LOGIN)
    assert state(SPAM) is None


def test_watch_moves_new_spam_learns_from_moves_and_reconnects(account, model):
    process = subprocess.Popen(
        [SPAMNB, "sweep", "--watch", account.url, *LOGIN], stderr=subprocess.PIPE
    )
    try:
        account.append("INBOX", SPAM)
        assert soon(lambda: SPAM in account.messages("Nonsense"))
        account.client.select_folder("Nonsense")
        account.client.move(account.client.search()[-1:], "INBOX")
        assert soon(lambda: state(SPAM) == "ham!") and SPAM in account.messages("INBOX")
        account.client.logout()
        kick = [program("doveadm"), "-c", account.folder / "dovecot.conf", "kick", "user"]
        subprocess.run(kick, check=True, capture_output=True)
        assert b"trying again" in process.stderr.readline()
        path = put(account.folder / "home/Maildir", "new/later", demo_mail()[1][0] + b"again\n")
        assert soon(lambda: len(list(account.folder.glob("home/Maildir/.Nonsense/*/*"))) == 29)
        assert not path.exists()
    finally:
        process.terminate()
    assert process.wait() == 0


def test_mbsync_carries_a_sweep_up_and_a_rescue_down(account, home):
    config = f"""IMAPStore far\nHost localhost\nPort {account.port}\nUser user\nPass s3cr3t\nSSLType IMAPS
CertificateFile {account.folder}/cert.pem\n\nMaildirStore near\nPath {home}/Mail/\nInbox {home}/Mail/INBOX
SubFolders Verbatim\n\nChannel all\nFar :far:\nNear :near:\nPatterns *\nCreate Both\nExpunge Both\nSyncState *\n"""
    put(home, ".mbsyncrc", config.encode())
    (home / "Mail").mkdir()
    subprocess.run([program("mbsync"), "-a"], check=True, capture_output=True)
    output("train", "Mail", "--spam", "Nonsense")
    script = put(home, "sync", run("recipe", "mbsync", "--maildir", "Mail").stdout)
    account.append("INBOX", SPAM)
    subprocess.run(["sh", script], check=True, capture_output=True)
    assert [len(account.messages(name)) for name in ("INBOX", "Nonsense")] == [28, 29]
    account.client.select_folder("Nonsense")
    account.client.move(account.client.search(["UNSEEN"]), "INBOX")
    subprocess.run(["sh", script], check=True, capture_output=True)
    assert [len(account.messages(name)) for name in ("INBOX", "Nonsense")] == [29, 28]
    assert state(SPAM) == "ham!"


@pytest.mark.parametrize("capabilities", sweeps.CAPABILITIES, ids=["move", "copy"])
def test_sweeps_that_are_killed_or_cut_off_lose_nothing(capabilities):
    require(os.geteuid() == 0, "root, to run Dovecot")
    assert sweeps.interrupted(8, capabilities)["failures"] == 0


def test_a_second_training_fetches_no_bodies():
    require(os.geteuid() == 0, "root, to run Dovecot")
    assert sweeps.second_training(500) == [500, 0]


def finder():
    return closing(AccountFinder(spamnb.Settings(), Login("", "echo s3cr3t")))


@pytest.mark.parametrize("event", ["renumbered", "read"])
def test_nothing_is_moved_that_changed_after_it_was_judged(account, model, monkeypatch, event):
    account.append("INBOX", SPAM)
    move = imap.Folder.move

    def late(*arguments, **options):
        if event == "read":
            account.client.select_folder("INBOX")
            account.client.add_flags(account.client.search("UNSEEN"), ["\\Seen"])
        else:
            account.renumber("INBOX", 77)
        return move(*arguments, **options)

    monkeypatch.setattr(imap.Folder, "move", late)
    with finder() as opened, suppress(spamnb.SpamnbError):
        swept(account.url, opened)
    assert len(account.messages("Nonsense")) == 28


def test_a_rescue_counts_though_both_folders_were_renumbered(account, model):
    for raw in SPAMS[:2]:
        account.append("INBOX", raw)
    output("sweep", account.url, *LOGIN)
    output("train", account.url, *LOGIN)
    rescue_and_renumber(account)
    assert "0 moved" in output("sweep", account.url, *LOGIN)
    output("train", account.url, *LOGIN)
    assert (state(SPAMS[0]), state(SPAMS[1])) == ("ham!", None)


@pytest.mark.parametrize("account", [sweeps.CAPABILITIES[1]], indirect=True)
def test_two_sweeps_at_once_without_move_duplicate_nothing(account, model):
    for number in range(60):
        account.append("INBOX", SPAM + b"%d\n" % number)
    both = [subprocess.Popen([SPAMNB, "sweep", "--quiet", account.url, *LOGIN]) for _ in "ab"]
    assert [each.wait() for each in both] == [0, 0]
    assert account.client.select_folder("Nonsense")[b"EXISTS"] == 28 + 60


def test_no_password_is_sent_without_tls(monkeypatch):
    heard = []

    def serve():
        with server.accept()[0] as connection, connection.makefile("rwb", 0) as stream:
            stream.write(b"* OK hello\r\n")
            for line in stream:
                heard.append(line)
                stream.write(
                    b"* CAPABILITY IMAP4rev1 AUTH=PLAIN\r\n%b OK done\r\n" % line.split()[0]
                )

    monkeypatch.setattr(imap_account, "_is_loopback", lambda _host: False)
    with socket.create_server(("127.0.0.1", 0)) as server, finder() as opened:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(spamnb.SpamnbError, match="offers no STARTTLS"):
            opened.mailboxes(f"imap://user@127.0.0.1:{server.getsockname()[1]}")
    assert {line.split()[1] for line in heard} == {b"CAPABILITY"}
