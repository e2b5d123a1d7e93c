"""Postfix and Exim, delivering into scratch folders with their look-ups and outgoing mail off."""

import os
import pwd
import re
import smtplib
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.accounts import free_port
from tests.delivery_agents import SocketIMAP, delivered, dovecot, files_of
from tests.support import HAM, SPAM, output, program, put, require, soon
from tests.test_server import serving
from tests.test_users import lay_out, newsletter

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


@contextmanager
def postfix(site, settings, prepare=lambda: None):
    """Yield a function that sends a message, to the port of service `smtp` or of `submission`."""
    ports = {"smtp": free_port(), "submission": free_port()}
    main = f"""compatibility_level = 3.6
queue_directory = {site}/queue\ndata_directory = {site}/data\nmaillog_file = {site}/maillog\nmaillog_file_prefixes = {site}
myhostname = mx.example.net\nmydestination =\ninet_interfaces = 127.0.0.1\ninet_protocols = ipv4
alias_maps =\nsmtpd_peername_lookup = no\nsmtp_dns_support_level = disabled
default_transport = error\nrelay_transport = error\nvirtual_mailbox_domains = example.net
{settings}\n"""
    services = [f"{name} inet n - n - - smtpd" for name in ports]
    services += ["cleanup unix n - n - 0 cleanup", "qmgr unix n - n 300 1 qmgr"]
    services += ["rewrite unix - - n - - trivial-rewrite", "virtual unix - n n - - virtual"]
    services += ["postlog unix-dgram n - n - 1 postlogd"]
    services += [f"{n} unix - - n - - {n}" for n in "proxymap anvil error lmtp bounce".split()]
    put(site, "main.cf", main.encode())
    master_cf = put(site, "master.cf", "\n".join([*services, ""]).encode())
    prepare()
    text = re.sub(
        r"(?m)^(\w+)(?= +inet)", lambda m: f"127.0.0.1:{ports[m[1]]}", master_cf.read_text()
    )
    master_cf.write_text(text)
    (site / "queue").mkdir()

    def send(raw, to="you", service="smtp"):
        with smtplib.SMTP("127.0.0.1", ports[service], "client.example.org") as smtp:
            smtp.sendmail("a@example.org", f"{to}@example.net", raw.replace(b"\n", b"\r\n"))

    command = [program("postfix"), "-c", site]
    master = subprocess.Popen([*command, "start-fg"])
    try:
        assert soon((site / "queue/private/bounce").exists)
        yield send
    finally:
        subprocess.run([*command, "stop"])
        master.wait()


@contextmanager
def rspamd(site):
    """Yield the address of rspamd as a milter. It has no module, and marks a message by its subject."""
    rule = """rspamd_config:register_symbol{name = 'MARK', callback = function(task)
  if (task:get_header('Subject') or ''):find('Kite') then
    task:set_milter_reply{add_headers = {['X-Spam-Score'] = '7'}}
  end
end}"""
    port = free_port()
    config = f"""lua = "{put(site, "rule.lua", rule.encode())}";
options {{ filters = ""; pidfile = "{site}/rspamd.pid"; tempdir = "{site}"; disable_hyperscan = true;
  disable_monitoring = true; dns {{ nameserver = ["127.0.0.1:{free_port()}"]; }} }}
logging {{ type = "console"; level = "error"; }}
actions {{ reject = 100; }}
worker "rspamd_proxy" {{ bind_socket = "127.0.0.1:{port}"; count = 1; milter = yes;
  upstream "local" {{ default = yes; self_scan = yes; }} }}"""
    path = put(site, "rspamd.conf", config.encode())

    def listens():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with running(program("rspamd"), "-f", "--insecure", f"--var=DBDIR={site}", "-c", path):
        assert soon(listens)
        yield f"inet:127.0.0.1:{port}"


def test_postfix_keeps_its_milters_and_judges_no_submission(site, maildir):
    text = output("recipe", "postfix").replace("/etc/postfix", str(site))
    recipe = files_of(text.replace("/spamass/spamass.sock", f"{site}/milter"))
    nobody = pwd.getpwnam("nobody")
    settings = f"""virtual_mailbox_base = {site}\nvirtual_mailbox_maps = static:mail/
virtual_uid_maps = static:{nobody.pw_uid}\nvirtual_gid_maps = static:{nobody.pw_gid}"""
    put(site, "spamnb_header_checks", recipe[f"{site}/spamnb_header_checks"].encode())
    options = recipe["/etc/default/spamass-milter"].split('"')[1].replace("/run/spamnb", str(site))

    def add_spamnb():
        environment = {"MAIL_CONFIG": str(site), "PATH": "/usr/sbin:/usr/bin:/bin"}
        for _ in range(2):
            subprocess.run(["sh", "-c", recipe[f"{site}/add-spamnb"]], env=environment, check=True)
        assert (site / "main.cf").read_text().count(f"{site}/milter") == 1

    with (
        rspamd(site) as other,
        serving("--socket", site / "socket"),
        running(program("spamass-milter"), "-p", site / "milter", *options.split()),
        postfix(site, f"{settings}\nsmtpd_milters = {other}", add_spamnb) as send,
    ):
        assert soon((site / "milter").exists)
        (site / "milter").chmod(0o666)
        send(SPAM, service="submission")
        send(newsletter(1))
        assert soon(lambda: len(delivered(site / "mail")) == 2)
        news, submitted = sorted(delivered(site / "mail"), key=lambda raw: b"v1agra" in raw)
        assert b"X-Spam-Score: 7" in news and b"X-Spam" not in submitted
        for path in (site / "mail/new").iterdir():
            path.unlink()
        for raw in (SPAM, FORGED + HAM):
            send(raw)
        assert soon(lambda: len(delivered(site / "mail")) == 2)
    assert_marked_and_not_self_taught(site, maildir)


def test_postfix_rspamd_and_dovecot_with_a_model_for_each_user(site):
    lay_out(site / "home")
    models, nobody = ("--models", site / "models"), pwd.getpwnam("nobody")
    output("train", *models, "--users", f"{site}/home/%d/%n/Maildir")
    text = output("recipe", "users").replace("/etc/dovecot/spamnb", str(site / "sieve"))
    recipe = files_of(text.replace("/run/spamnb", str(site)))
    for name in (name for name in recipe if name.startswith(str(site))):
        put(site, name, recipe[name].encode()).chmod(0o755)
    os.chown(site / "sieve", nobody.pw_uid, nobody.pw_gid)
    extra = recipe["/etc/dovecot/conf.d/99-spamnb.conf"]
    extra += f"mail_location = maildir:{site}/home/%d/%n/Maildir\n"
    extra += f"service lmtp {{\n unix_listener {site}/lmtp {{\n mode = 0666\n}}\n}}\n"
    settings = f"virtual_transport = lmtp:unix:{site}/lmtp\nvirtual_mailbox_maps = static:x"

    def arrives(user, raw):
        """Send a message, and return the folder in which it arrives."""
        store = site / "home/example.net" / user / "Maildir"
        before = set(store.glob("**/new/*"))
        send(raw, user)
        assert soon(lambda: set(store.glob("**/new/*")) - before)
        (path,) = set(store.glob("**/new/*")) - before
        assert (b"X-Spam-Score: 7" in path.read_bytes()) == (b"Kite" in raw)  # rspamd's
        return path.parent.parent.name

    where = ("--socket", site / "socket", "--socket-mode", "666", "--trust", "nobody")
    with (
        rspamd(site) as other,
        serving(*models, *where),
        dovecot(site, extra),
        postfix(site, f"{settings}\nsmtpd_milters = {other}") as send,
    ):
        everyone = ("ann", "bob", "cat", "new")
        assert [arrives(user, newsletter(9)) == ".Junk" for user in everyone] == [0, 1, 0, 0]
        assert {arrives(user, SPAM) for user in everyone} == {".Junk"}
        assert {arrives(user, HAM) for user in everyone} == {"Maildir"}
        imap = SocketIMAP(str(site / "imap"))
        imap.login("new@example.net", "s3cr3t")
        imap.select("Junk")
        assert imap.uid("MOVE", "1", "INBOX")[0] == "OK"
        imap.logout()
        assert [arrives(user, SPAM) for user in ("new", "cat")] == ["Maildir", ".Junk"]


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
