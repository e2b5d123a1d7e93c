"""Configuration for the programs around spamnb, ready to paste."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from importlib.resources import files
from string import Template

from spamnb.errors import SpamnbError
from spamnb.labels import Role
from spamnb.mailboxes import names
from spamnb.mailboxes.accounts import AccountFinder
from spamnb.settings import Login, load

# A unit starts with next to no environment, and these are what logging in depends on.
_FOR_ACCOUNTS = ("PATH", "XDG_CONFIG_HOME", "SSL_CERT_FILE")

Quote = Callable[[str], str]


def _escaped(text: str, special: str) -> str:
    return re.sub(f"([{re.escape(special)}])", r"\\\1", text)


def _systemd_word(word: str) -> str:
    word = word.replace("%", "%%").replace("$", "$$")
    return word if re.fullmatch(r"[\w/.:=-]+", word) else '"' + _escaped(word, '\\"') + '"'


# For each program: how it wants one word of a command, and then the whole command.
PROGRAMS: dict[str, tuple[Quote, Quote]] = {
    "procmail": (shlex.quote, str),
    "maildrop": (shlex.quote, lambda command: "'" + _escaped(command, "\\'") + "'"),
    "sieve": (shlex.quote, str),
    "sieve-2.4": (shlex.quote, str),
    "mutt": (shlex.quote, lambda command: _escaped(command, '\\"$`')),
    "cron": (shlex.quote, lambda command: command.replace("%", "\\%")),
    "systemd": (_systemd_word, str),
    "mbsync": (shlex.quote, str),
    "notmuch": (shlex.quote, str),
    "postfix": (_systemd_word, str),
    "users": (_systemd_word, str),
    "exim": (shlex.quote, str),
}


def own_command() -> list[str]:
    """Return the words that start this installation, whatever the PATH."""
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) == "spamnb" and os.access(script, os.X_OK):
        return [script]
    beside = os.path.join(os.path.dirname(sys.executable), "spamnb")
    return [beside] if os.access(beside, os.X_OK) else [sys.executable, "-m", "spamnb"]


def recipe(program: str, model: str, maildir: str, login: Login) -> str:
    """Return the configuration for one program."""
    finder, model = AccountFinder(load()), os.path.abspath(model)
    is_account = finder.location(maildir) is not None
    if is_account and program not in ("cron", "systemd"):
        raise SpamnbError(f"{program} needs mail on disk; for an account, see `recipe systemd`")
    store = [maildir if is_account else os.path.abspath(os.path.expanduser(maildir))]
    if is_account and not any((*login[1:3], *finder.configured(maildir)[1:3])):
        remedy = "give --password-command or --token-command, or set one for the account"
        raise SpamnbError(f"{program} cannot ask you for the secret of {maildir}; {remedy}")
    for name, value in zip(Login._fields[1:3], login[1:3], strict=True):
        store += [f"--{name.replace('_', '-')}", value] if value else []
    quote_word, quote_command = PROGRAMS[program]
    _check_quotable(program, [model, *store])

    def command(name: str, *words: str) -> str:
        return quote_command(
            " ".join(map(quote_word, (*own_command(), name, "--model", model, *words)))
        )

    inbox, junk = ("", "") if is_account else _inbox_and_junk(store[0])
    quote_path = quote_command if program == "maildrop" else quote_word
    values = {
        "environment": "".join(
            f"Environment={_systemd_word(f'{name}={os.environ[name]}').replace('$$', '$')}\n"
            for name in (_FOR_ACCOUNTS if is_account else ())
            if os.environ.get(name, "\n").isprintable()
        ),
        "program": " ".join(map(quote_word, own_command())),
        "filter": command("filter"),
        "train": command("train", "--quiet", *store),
        "sweep": command("sweep", "--quiet", *store),
        "watch": command("sweep", "--watch", *store),
        "tag": command("sweep", "--notmuch", *store),
        "learn_ham": command("train", "--quiet", "--ham", "-"),
        "learn_spam": command("train", "--quiet", "--spam", "-"),
        "learn_moved": command("train", "--quiet", "--moved-to"),
        "explain": command("explain"),
        "serve": command("serve"),
        "inbox": quote_path(inbox + "/"),
        "junk": quote_path(junk + "/"),
    }
    return _template(program).substitute(
        values, scripts=_template("sieve-scripts").substitute(values)
    )


def _template(name: str) -> Template:
    return Template(files(__package__).joinpath("templates", name + ".txt").read_text("utf-8"))


def _check_quotable(program: str, words: list[str]) -> None:
    for word in (*own_command(), *words):
        # cron has no escape for a backslash, nor systemd for any of these in a program's own path.
        is_program = word == own_command()[0] and PROGRAMS[program][0] is _systemd_word
        special = "$'\"\\" if is_program else "\\" if program == "cron" else ""
        if not word.isprintable() or any(char in special for char in word):
            raise SpamnbError(f"{program} cannot quote {word}; move it to a plainer path")


def _inbox_and_junk(maildir: str) -> tuple[str, str]:
    """Return the two folders that a Maildir already has, or else the usual ones."""
    folders = sorted(os.listdir(maildir)) if os.path.isdir(maildir) else []
    folders = [name for name in folders if os.path.isdir(os.path.join(maildir, name))]
    beside = [name for name in folders if names.is_inbox([name]) and "cur" not in folders]
    usual = "Junk" if beside else ".Junk"
    found = [name for name in folders if names.role_of(names.levels(name)) == Role.SPAM]
    junk = usual if usual in found or not found else min(found, key=len)
    return os.path.join(maildir, *beside[:1]), os.path.join(maildir, junk)
