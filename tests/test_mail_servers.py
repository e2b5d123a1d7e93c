"""Postfix and Exim, delivering into scratch folders with their look-ups and outgoing mail off."""

import os
import pwd
import smtplib
import subprocess
from contextlib import contextmanager

import pytest

from tests.accounts import free_port
from tests.delivery_agents import delivered, files_of
from tests.support import HAM, SPAM, output, program, put, require
from tests.test_server import serving
from tests.test_sweep import soon

FORGED = b"X-Spamnb: spam\nX-Spam-Flag: YES\n"


@pytest.fixture
def site(model, shallow_folder):
    require(os.geteuid() == 0, "root, to run a mail server")
    (shallow_folder / "mail").mkdir()
    os.chown(shallow_folder / "mail", *pwd.getpwnam("nobody")[2:4])
    return shallow_folder


def assert_marked_and_not_self_taught(site, maildir):
    assert soon(lambda: len(delivered(site / "mail")) == 2)
    spam, ham = sorted(delivered(site / "mail"), key=lambda raw: b"v1agra" not in raw)
    assert [raw.count(b"X-Spam-Flag: YES") for raw in (spam, ham)] == [1, 0]
    assert b"X-Spamnb" not in spam + ham and spam.endswith(SPAM.partition(b"\n\n")[2])
    put(maildir, ".Junk/new/1", spam)
    put(maildir, "new/1", ham)
    assert "2 skipped: waiting" in output("train", maildir)


@contextmanager
def running(*command):
    process = subprocess.Popen(command)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def test_postfix_with_the_milter(site, maildir):
    recipe = files_of(output("recipe", "postfix").replace("/etc/postfix", str(site)))
    port, nobody = free_port(), pwd.getpwnam("nobody")
    main = f"""compatibility_level = 3.6
queue_directory = {site}/queue\ndata_directory = {site}/data\nmaillog_file = {site}/log\nmaillog_file_prefixes = {site}
myhostname = mx.example.net\nmydestination =\ninet_interfaces = 127.0.0.1\ninet_protocols = ipv4
alias_maps =\nsmtpd_peername_lookup = no\nsmtp_dns_support_level = disabled
default_transport = error\nrelay_transport = error\nvirtual_mailbox_domains = example.net
virtual_mailbox_base = {site}\nvirtual_mailbox_maps = static:mail/
virtual_uid_maps = static:{nobody.pw_uid}\nvirtual_gid_maps = static:{nobody.pw_gid}
""" + recipe[f"{site}/main.cf"].replace("unix:/spamass/spamass.sock", f"unix:{site}/milter")
    services = [
        f"127.0.0.1:{port} inet n - n - - smtpd",
        "cleanup unix n - n - 0 cleanup",
        "qmgr unix n - n 300 1 qmgr",
    ]
    services += [
        "rewrite unix - - n - - trivial-rewrite",
        "virtual unix - n n - - virtual",
        "postlog unix-dgram n - n - 1 postlogd",
    ]
    services += [
        f"{name} unix - - n - - {name}" for name in ("proxymap", "anvil", "error", "bounce")
    ]
    put(site, "main.cf", main.encode())
    put(site, "master.cf", "\n".join([*services, ""]).encode())
    put(site, "spamnb_header_checks", recipe[f"{site}/spamnb_header_checks"].encode())
    (site / "queue").mkdir()
    options = (
        recipe["/etc/default/spamass-milter"]
        .split('"')[1]
        .replace("/run/spamnb", str(site))
        .split()
    )
    postfix = [program("postfix"), "-c", site]
    with (
        serving("--socket", site / "socket"),
        running(program("spamass-milter"), "-p", site / "milter", *options),
    ):
        assert soon((site / "milter").exists)
        (site / "milter").chmod(0o666)
        master = subprocess.Popen([*postfix, "start-fg"])
        try:
            assert soon((site / "queue/private/bounce").exists)
            with smtplib.SMTP("127.0.0.1", port, "client.example.org") as smtp:
                for raw in (SPAM, FORGED + HAM):
                    smtp.sendmail("a@example.org", "you@example.net", raw.replace(b"\n", b"\r\n"))
            assert soon(lambda: len(delivered(site / "mail")) == 2)
        finally:
            subprocess.run([*postfix, "stop"])
            master.wait()
    assert_marked_and_not_self_taught(site, maildir)


def exim(site, acl_change=lambda acl: acl):
    """Return a function that hands Exim a message by SMTP, and returns what it answered."""
    recipe = files_of(output("recipe", "exim").replace("/run/spamnb", str(site)))
    config = f"""{recipe["the main section"]}
exim_path = {program("exim4")}\nspool_directory = {site}/spool\nlog_file_path = {site}/spool/%slog
primary_hostname = mx.example.net\nkeep_environment =\nhost_lookup =\ntls_advertise_hosts =
acl_smtp_rcpt = accept\nacl_smtp_data = data\nbegin acl\ndata:
{acl_change(recipe["the top of the DATA ACL"])}\n  accept
begin routers\nall:\n driver = accept\n transport = box
begin transports\nbox:\n driver = appendfile\n directory = {site}/mail\n maildir_format\n user = Debian-exim
"""
    command = [program("exim4"), "-C", put(site, "exim.conf", config.encode()), "-odi", "-bs"]
    (site / "spool").mkdir()
    for folder in ("spool", "mail"):  # given its own configuration, Exim gives up root
        os.chown(site / folder, *pwd.getpwnam("Debian-exim")[2:4])
    dialogue = (
        b"HELO a.example\nMAIL FROM:<a@example.org>\nRCPT TO:<you@example.net>\nDATA\n%b.\nQUIT\n"
    )
    return lambda raw: subprocess.check_output(
        command, input=(dialogue % raw).replace(b"\n", b"\r\n")
    )


def test_exim_with_its_acl(site, maildir):
    deliver = exim(site)
    with serving("--socket", site / "socket", "--socket-mode", "666"):
        assert all(b"250 OK id=" in deliver(raw) for raw in (SPAM, FORGED + HAM))
    assert_marked_and_not_self_taught(site, maildir)
    assert b"250 OK id=" in deliver(SPAM)  # the server is down


def test_exim_accepts_mail_that_we_cannot_judge(site, model):
    model.unlink()
    deliver = exim(site, lambda acl: acl.replace("/defer_ok", ""))
    with serving("--socket", site / "socket", "--socket-mode", "666"):
        assert b"250 OK id=" in deliver(SPAM)
