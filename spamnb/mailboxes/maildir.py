"""Maildir: a file for each message, with its flags in its name."""

import os
import re
from collections.abc import Mapping
from functools import cache

from spamnb.mailboxes import compression
from spamnb.mailboxes.mailbox import Entry, Flags, Mail, Mailbox, signature_of
from spamnb.mailboxes.names import CONTROL_FILE

_INFO = re.compile(r"[:;!]2,([A-Za-z]*)$")
_LETTERS = {"S": Flags.SEEN, "T": Flags.DELETED, "D": Flags.DRAFT}


def is_maildir(path: str) -> bool:
    """Tell a Maildir. A folder that is merely called "new" does not make its parent one."""
    cur, new, tmp = (os.path.isdir(os.path.join(path, name)) for name in ("cur", "new", "tmp"))
    return cur or (new and (tmp or all(entry.is_dir() for entry in os.scandir(path))))


def flags_in(file_name: str) -> Flags | None:
    """Return the flags in a file's name, if it has a place for them."""
    info = _INFO.search(file_name)
    return _flags(info[1]) if info else None


@cache
def _flags(letters: str) -> Flags:
    return Flags(sum(flag.value for letter, flag in _LETTERS.items() if letter in letters))


class Maildir(Mailbox):
    """One folder with cur/ and new/."""

    def __init__(self, path: str, levels: tuple[str, ...]) -> None:
        self.path, self.address, self.levels = path, os.path.realpath(path), levels
        # new/ first: a message that moves on to cur/ meanwhile is then seen there.
        folders = filter(os.path.isdir, (os.path.join(path, "new"), os.path.join(path, "cur")))
        self._files = sorted(
            (file.path, file.name)
            for folder in folders
            for file in os.scandir(folder)
            if (file.is_file() or file.is_symlink()) and not CONTROL_FILE.fullmatch(file.name)
        )
        self.size = len(self._files)

    def entries(self, known: Mapping[str, str]) -> list[Entry]:
        """List the files, each under the part of its name that lasts when it is marked read."""
        return [
            Entry(path, name.partition(":")[0], signature_of(path), flags_in(name) or Flags.NONE)
            for path, name in self._files
        ]

    def read(self, entry: Entry) -> Mail:
        """Read a file."""
        return Mail(compression.read_file(entry.source), entry.flags or Flags.NONE)
