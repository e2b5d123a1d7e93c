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

Quote = Callable[[str], str]


def _escaped(text: str, special: str) -> str:
    return re.sub(f"([{re.escape(special)}])", r"\\\1", text)


def _systemd_word(word: str) -> str:
    word = word.replace("%", "%%").replace("$", "$$")
    return word if re.fullmatch(r"[\w/.:=-]+", word) else '"' + _escaped(word, '\\"') + '"'


# For each program: how it wants one word of a command, and then the whole command.
_QUOTING: dict[str, tuple[Quote, Quote]] = {
    "procmail": (shlex.quote, str),
    "maildrop": (shlex.quote, lambda command: "'" + _escaped(command, "\\'") + "'"),
    "sieve": (shlex.quote, str),
    "mutt": (shlex.quote, lambda command: _escaped(command, '\\"$`')),
    "cron": (shlex.quote, lambda command: command.replace("%", "\\%")),
    "systemd": (_systemd_word, str),
}


def own_command() -> list[str]:
    """Return the words that start this installation, whatever the PATH."""
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) == "spamnb" and os.access(script, os.X_OK):
        return [script]
    beside = os.path.join(os.path.dirname(sys.executable), "spamnb")
    return [beside] if os.access(beside, os.X_OK) else [sys.executable, "-m", "spamnb"]


def recipe(program: str, model: str, maildir: str) -> str:
    """Return the configuration for one program."""
    model, maildir = os.path.abspath(model), os.path.abspath(os.path.expanduser(maildir))
    if not "".join((model, maildir, *own_command())).isprintable():
        raise SpamnbError("a path holds a control character, which no recipe can quote; rename it")
    quote_word, quote_command = _QUOTING[program]

    def command(name: str, *words: str) -> str:
        return quote_command(
            " ".join(map(quote_word, (*own_command(), name, "--model", model, *words)))
        )

    inbox, junk = maildir + "/", _junk_folder(maildir) + "/"
    quote_path = quote_command if program == "maildrop" else quote_word
    template = (
        files("spamnb.setup").joinpath("templates", program + ".txt").read_text(encoding="utf-8")
    )
    return Template(template).substitute(
        filter=command("filter"),
        train=command("train", "--quiet", maildir),
        learn_ham=command("train", "--quiet", "--ham", "-"),
        learn_spam=command("train", "--quiet", "--spam", "-"),
        learn_moved=command("train", "--quiet", "--moved-to"),
        explain=command("explain"),
        serve=command("serve"),
        inbox=quote_path(inbox),
        junk=quote_path(junk),
    )


def _junk_folder(maildir: str) -> str:
    """Return the junk folder that a Maildir already has, or else the usual one."""
    folders = sorted(os.listdir(maildir)) if os.path.isdir(maildir) else []
    found = [name for name in folders if names.role_of(names.levels(name)) == Role.SPAM]
    return os.path.join(maildir, ".Junk" if ".Junk" in found or not found else min(found, key=len))
