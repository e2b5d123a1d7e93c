"""Running procmail and Dovecot on scratch folders."""

import imaplib
import os
import pwd
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import closing, contextmanager

from tests.support import ROOT, SPAMNB, program, put


def documented_recipe(page, marker):
    """Return the procmail block of a page that holds `marker`."""
    blocks = re.findall(r"```procmail\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return next(block for block in blocks if marker in block)


def procmail(home, recipe):
    """Return a function that delivers through a recipe, with spamnb where the README puts it."""
    (home / ".local/bin").mkdir(parents=True, exist_ok=True)
    if not (home / ".local/bin/spamnb").exists():
        (home / ".local/bin/spamnb").symlink_to(SPAMNB)
    preamble = f'HOME="{home}"\nCOMSAT=no\nORGMAIL="{home}/spool"\nDEFAULT=$ORGMAIL\n'
    command = [program("procmail"), "-m", put(home, "rc", (preamble + recipe).encode())]
    return lambda raw: subprocess.run(command, input=raw, check=True, cwd=home, env={})


def delivered(folder):
    return [path.read_bytes() for path in (folder / "new").glob("*")]


def files_of(recipe):
    """Split a printed recipe into its files."""
    parts = re.split(r"^# file: (.*)\n", recipe, flags=re.MULTILINE)[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))


class SocketIMAP(imaplib.IMAP4):
    def _create_socket(self, _timeout):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self.host)
        return connection


DOVECOT_BASE = """
base_dir = {folder}/run
state_dir = {folder}/run
log_path = {folder}/log
protocols = imap lmtp
ssl = no
disable_plaintext_auth = no
postmaster_address = postmaster@example.net
mail_location = maildir:{folder}/home/Maildir
first_valid_uid = 1
passdb {{
  driver = static
  args = password=s3cr3t
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={folder}/home allow_all_users=yes
}}
service imap-login {{
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = 0
  }}
  unix_listener {folder}/imap {{
  }}
}}
mail_plugins = zlib
"""
UNUSED = shutil.ignore_patterns(
    "*mypy*",
    "scipy*",
    "sklearn",
    "matplotlib",
    "pip",
    "font*",
    "__pycache__",
    "tests",
    "[Pp][Ii][Ll]*",
)
MAIL_USER = "nobody"


@contextmanager
def dovecot(folder, extra=""):
    """Run Dovecot on Unix sockets in `folder`, with its mail in folder/home."""
    user = pwd.getpwnam(MAIL_USER)
    (folder / "home").mkdir(exist_ok=True)
    for path in (folder / "home", *(folder / "home").rglob("*")):
        os.chown(path, user.pw_uid, user.pw_gid)
    text = DOVECOT_BASE.format(folder=folder, uid=user.pw_uid, gid=user.pw_gid) + extra
    command = [program("dovecot"), "-F", "-c", put(folder, "dovecot.conf", text.encode())]
    process = subprocess.Popen(command, env={"PATH": os.defpath})
    try:
        while not (folder / "log").exists() or b"starting up" not in (folder / "log").read_bytes():
            assert process.poll() is None, "Dovecot did not start"
            time.sleep(0.05)
        imap = SocketIMAP(str(folder / "imap"))
        with closing(imap.socket()):  # without a farewell: a test may have cut it off
            imap.login("user", "s3cr3t")
            yield imap
    finally:
        process.terminate()
        process.wait()
        print(re.sub(r".*: Info: .*\n", "", (folder / "log").read_text()), end="")


def install_for_everyone(folder):
    """Return a copy of the command for Dovecot's user, who may not reach our Python or checkout."""
    python = program(f"/usr/bin/python3.{sys.version_info.minor}")
    shutil.copytree(ROOT / "spamnb", folder / "lib/spamnb")
    shutil.copytree(
        sysconfig.get_path("purelib"), folder / "lib", dirs_exist_ok=True, ignore=UNUSED
    )
    script = f"#!{python}\nimport sys\nsys.path.insert(0, '{folder}/lib')\nimport spamnb.__main__\n"
    put(folder, "bin/spamnb", script.encode()).chmod(0o755)
    return folder / "bin/spamnb"
