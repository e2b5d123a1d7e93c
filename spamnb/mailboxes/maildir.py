"""Maildir: a file for each message, with its flags in its name."""

import os
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from string import ascii_lowercase

from spamnb.errors import MailError, SpamnbError
from spamnb.mailboxes import mbox, opening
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
        self._noticed: object = None
        self._renamed: dict[str, Entry] = {}
        for folder in self._folders():
            os.scandir(folder).close()  # one that cannot be read is not taken for empty

    def _folders(self) -> list[str]:
        # new/ first: a message that moves on to cur/ meanwhile is then seen there.
        return list(
            filter(os.path.isdir, (os.path.join(self.path, name) for name in ("new", "cur")))
        )

    def size(self) -> int:
        """Count the files."""
        return sum(len(os.listdir(folder)) for folder in self._folders())

    def entries(self, known: Mapping[str, str]) -> list[Entry]:
        """List the files, each under the part of its name that lasts when it is marked read."""
        return self.named(None)

    def _files(self) -> dict[str, tuple[str | None, os.DirEntry[str]]]:
        """Return, by lasting name, each file after the letters of its flags, if it has any."""
        found: dict[str, tuple[str | None, os.DirEntry[str]]] = {}
        for folder in self._folders():
            with os.scandir(folder) as files:
                for file in files:
                    info = _INFO.search(file.name)
                    name = file.name[: info.start()] if info else file.name
                    # Unless it was renamed as we listed, two files share what should be unique.
                    if name in found and os.path.lexists(found[name][1]):
                        found[found[name][1].name + "+"] = found[name]
                    found[name] = info and info[1], file
        return found

    def names(self, unless: Flags = Flags.NONE) -> set[str]:
        """Look no further than each file's name."""
        keywords = keywords_of(self.path)
        is_wanted = cache(lambda letters: not _flags(letters or "", keywords) & unless)
        return {name for name, (letters, _file) in self._files().items() if is_wanted(letters)}

    def named(self, names: Collection[str] | None) -> list[Entry]:
        """List the files that have these names, or all."""
        keywords = keywords_of(self.path)
        return sorted(
            file_entry(file.path, name, None if letters is None else _flags(letters, keywords))
            for name, (letters, file) in self._files().items()
            if (names is None or name in names)
            and (file.is_file() or file.is_symlink())
            and not CONTROL_FILE.fullmatch(file.name)
        )

    def _as_it_is_now(self, entry: Entry) -> Entry:
        """Follow a file that was renamed since it was listed, as from new/ to cur/."""
        if os.path.lexists(entry.source):
            return entry
        # Dovecot renames all of new/ at once, so one listing serves for the files that follow.
        if not os.path.lexists(self._renamed.get(entry.name, entry).source):
            self._renamed = {each.name: each for each in self.named(None)}
        return self._renamed.get(entry.name, entry)

    def read(self, entry: Entry) -> Mail:
        """Read a file. Thunderbird keeps the flags inside it, and delivers to cur/."""
        try:
            data = opening.read_file(entry.source)
        except MailError:
            entry = self._as_it_is_now(entry)
            data = opening.read_file(entry.source)
        if entry.flags is None and os.path.basename(os.path.dirname(entry.source)) == "cur":
            return Mail(data, mbox.thunderbird_flags(data))
        return Mail(data, entry.flags or Flags.NONE)

    def move(self, entry: Entry, target: Mailbox, *, is_copied: bool = False) -> None:
        """Rename a message, as if it were new there: a synchroniser's UID must not go with it."""
        if not isinstance(target, Maildir) or os.path.exists(self.address + ".msf"):
            raise SpamnbError(f"only its own program can move mail in {self.path}; give imaps://")
        listed, entry = entry, self._as_it_is_now(entry)
        if entry is not listed and (entry.flags or Flags.NONE) != (listed.flags or Flags.NONE):
            raise MailError("it was read or moved meanwhile")
        folder = os.path.join(target.path, os.path.basename(os.path.dirname(entry.source)))
        seconds, fraction = divmod(time.time_ns() // 1000, 1_000_000)
        name = f"{seconds}.M{fraction}P{os.getpid()}R{os.urandom(8).hex()}.spamnb"
        name += "".join(re.findall(r",[SW]=\d+", entry.name))
        if info := _INFO.search(entry.source):
            # A keyword's letter means another in each folder.
            letters = dict(zip(keywords_of(target.path), ascii_lowercase, strict=True)) | {"": ""}
            keywords = dict(zip(ascii_lowercase, keywords_of(self.path), strict=True))
            flags = (
                letters.get(keywords[flag], "") if flag in keywords else flag for flag in info[1]
            )
            name += info[0][:3] + "".join(sorted(flags))
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            os.rename(entry.source, os.path.join(folder, name))
        except OSError as error:
            raise MailError(f"it could not be moved: {error.strerror}") from None

    def notice(self) -> None:
        """Note when its folders last changed."""
        self._noticed = self._state()

    def wait(self, seconds: float) -> None:
        """Look at its folders twice a second."""
        deadline = time.monotonic() + seconds
        while self._state() == self._noticed and time.monotonic() < deadline:
            time.sleep(0.5)

    def _state(self) -> list[int]:
        return [os.stat(folder).st_mtime_ns for folder in self._folders()]
