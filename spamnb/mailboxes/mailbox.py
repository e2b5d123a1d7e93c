"""What every kind of mail store offers."""

import os
from collections.abc import Iterable, Mapping
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import NamedTuple, Protocol

from spamnb.labels import Role
from spamnb.mailboxes import names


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
    delivered: int | None = None  # when it came into the store, if the store says
    flags: Flags | None = None  # None where only reading it tells
    data: bytes | None = None  # from a store that can only be read in order
    problem: str = ""  # why it cannot be read


class Mail(NamedTuple):
    """A message that has been read."""

    data: bytes
    flags: Flags


class Mailbox(Protocol):
    """One folder, without its subfolders."""

    path: str  # as the user would write it
    address: str  # the same however it was written
    levels: tuple[str, ...]  # its decoded name, from the top of the store down
    size: int | None = None  # its messages, if that is known before they are listed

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


def file_entry(path: str, name: str, flags: Flags | None = None) -> Entry:
    """Return the entry of a message that is a file."""
    try:
        status = os.stat(path)
    except OSError:
        return Entry(path, name, flags=flags)
    return Entry(path, name, f"{status.st_size} {status.st_mtime_ns}", int(status.st_mtime), flags)
