"""What every kind of mail store offers."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import NamedTuple, Protocol

from spamnb.errors import SpamnbError
from spamnb.labels import Role
from spamnb.mailboxes import names

POLLING_SECONDS = 10
OUT_OF_SIGHT = "out of sight"  # the signature of a message that a server may only be hiding


class Flags(Flag):
    """What the user's mail program has noted on a message. The ledger stores their values."""

    NONE = 0
    SEEN = auto()
    DELETED = auto()
    DRAFT = auto()
    ANSWERED = auto()
    FLAGGED = auto()
    JUNK = auto()
    NOT_JUNK = auto()


def keyword_flag(keyword: str) -> Flags:
    """Return what one of IMAP's keywords means to us."""
    meanings = {"junk": Flags.JUNK, "nonjunk": Flags.NOT_JUNK, "notjunk": Flags.NOT_JUNK}
    return meanings.get(keyword.lower().lstrip("$"), Flags.NONE)


def any_of(flags: Iterable[Flags]) -> Flags:
    """Join flags."""
    return reduce(or_, flags, Flags.NONE)


class Entry(NamedTuple):
    """A message as it is listed."""

    source: str  # where it is, as the user would write it
    name: str = ""  # lasts while it stays in this mailbox
    signature: str = ""  # changes when the message must be read again
    delivered: float | None = None  # when it came into the store, if the store says
    flags: Flags | None = None  # None where only reading it tells
    data: bytes | None = None  # from a store that can only be read in order
    problem: str = ""  # why it cannot be read


class Mail(NamedTuple):
    """A message that has been read."""

    data: bytes
    flags: Flags


class Secret(NamedTuple):
    """What logs in to an account."""

    text: str
    is_token: bool

    def __repr__(self) -> str:
        return "Secret()"


class Mailbox(Protocol):
    """One folder, without its subfolders."""

    path: str  # as the user would write it
    address: str  # the same however it was written
    levels: tuple[str, ...]  # its decoded name, from the top of the store down
    is_special: bool = False  # whether its server, and not only its name, says what it is for

    def size(self) -> int | None:
        """Return how many messages it has, if that is known before they are listed."""
        return None

    def is_unchanged(self, entry: Entry, signature: str | None) -> bool:
        """Tell whether a message is the one that an earlier listing gave this name."""
        return entry.signature == signature != ""

    def role(self, above: tuple[str, ...] = ()) -> Role | None:
        """Return what it is for, if it says. `above` are the names of the folders around it."""
        return names.role_of((*above, *self.levels))

    def entries(self, known: Mapping[str, str]) -> Iterable[Entry]:
        """List its messages in a fixed order.

        `known` has what the last listing gave: each name with its signature, or with none if the
        caller must read it again.
        """

    def read(self, entry: Entry) -> Mail:
        """Return a message, or raise MailError. This may run in another process."""

    def names(self, unless: Flags = Flags.NONE) -> set[str]:
        """Return the names of its messages, but for those listed with one of these flags."""
        return {each.name for each in self.entries({}) if not (each.flags and each.flags & unless)}

    def named(self, names: Collection[str]) -> Iterable[Entry]:
        """List the messages that have these names, ready to be read."""
        return (entry for entry in self.entries({}) if entry.name in names)

    def move(self, entry: Entry, target: "Mailbox", *, is_copied: bool = False) -> str | None:
        """Move a message whose flags are still the entry's, or raise MailError.

        `is_copied` says that a move was cut off after its copy arrived. Return any remark.
        """
        raise SpamnbError(
            f"{self.path} is neither a Maildir nor IMAP, so no mail can be moved in it"
        )

    def notice(self) -> None:
        """Note how it is now, for `wait`."""
        return

    def wait(self, seconds: float) -> None:
        """Return when it may have changed since `notice`, or after so long."""
        time.sleep(min(seconds, POLLING_SECONDS))


def file_entry(path: str, name: str, flags: Flags | None = None) -> Entry:
    """Return the entry of a message that is a file."""
    try:
        status = os.stat(path)
    except OSError:
        return Entry(path, name, flags=flags)
    return Entry(path, name, f"{status.st_size} {status.st_mtime_ns}", status.st_mtime, flags)
