"""Maildir: a file for each message, with its flags in its name."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from string import ascii_lowercase

from spamnb.mailboxes import compression, mbox
from spamnb.mailboxes.mailbox import Entry, Flags, Mail, Mailbox, any_of, file_entry, keyword_flag
from spamnb.mailboxes.names import CONTROL_FILE

_INFO = re.compile(r"[:;!]2,([A-Za-z]*)(?:,[^/]*)?$")
_LETTERS = {"S": Flags.SEEN, "T": Flags.DELETED, "D": Flags.DRAFT}
_LETTERS |= {"R": Flags.ANSWERED, "F": Flags.FLAGGED}


def is_maildir(path: str) -> bool:
    """Tell a Maildir. A folder that is merely called "new" does not make its parent one."""
    cur, new, tmp = (os.path.isdir(os.path.join(path, name)) for name in ("cur", "new", "tmp"))
    return cur or (new and (tmp or all(entry.is_dir() for entry in os.scandir(path))))


def flags_in(path: str, keywords: tuple[str, ...] = ()) -> Flags | None:
    """Return the flags in a file's name, if it has a place for them."""
    info = _INFO.search(path)
    return _flags(info[1], keywords) if info else None


@lru_cache(maxsize=1024)
def _flags(letters: str, keywords: tuple[str, ...]) -> Flags:
    meanings = _LETTERS | dict(zip(ascii_lowercase, map(keyword_flag, keywords), strict=False))
    return any_of(meanings.get(letter, Flags.NONE) for letter in letters)


def keywords_of(folder: str) -> tuple[str, ...]:
    """Return the keywords that Dovecot writes as the letters a to z in this folder."""
    found = {}
    with (
        suppress(OSError),
        open(os.path.join(folder, "dovecot-keywords"), encoding="latin-1") as file,
    ):
        found = dict(re.findall(r"^(\d+) (\S+)", file.read(), re.MULTILINE))
    return tuple(found.get(str(number), "") for number in range(len(ascii_lowercase)))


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
        keywords = keywords_of(self.path)
        return [
            file_entry(path, _INFO.sub("", name), flags_in(name, keywords))
            for path, name in self._files
        ]

    def read(self, entry: Entry) -> Mail:
        """Read a file. Thunderbird keeps the flags inside it, and delivers to cur/."""
        data = compression.read_file(entry.source)
        if entry.flags is None and os.path.basename(os.path.dirname(entry.source)) == "cur":
            return Mail(data, mbox.thunderbird_flags(data))
        return Mail(data, entry.flags or Flags.NONE)
