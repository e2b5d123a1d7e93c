"""What a message is, what we call it, and what a folder is for."""

import re
from enum import IntEnum, StrEnum


class _Word(StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class Label(_Word):
    """What a message is learned as."""

    HAM = "ham"
    SPAM = "spam"


class Verdict(_Word):
    """What the filter says of a message."""

    HAM = "ham"
    UNSURE = "unsure"
    SPAM = "spam"
    ERROR = "error"


class Role(_Word):
    """What a folder teaches."""

    HAM = "ham"
    SPAM = "spam"
    SENT = "sent"  # only who the user writes to
    TRASH = "trash"  # only what the user has deleted
    UNSURE = "unsure"  # where a sweep sets unsure mail apart; only moving it out teaches
    ALL = "all"  # Gmail's All Mail: what lies nowhere else has been archived, and is ham
    SKIP = "skip"


class Basis(IntEnum):
    """Why a message has its label, from the weakest reason to the strongest."""

    NONE = 0
    PRESUMED = 1  # it lies unread where it was delivered, or where another filter put it
    KEPT = 2  # the user has read or filed it, and has left it there
    MARKED = 3  # the user has marked it as junk or as not junk
    MOVED = 4  # the user has moved it into or out of Junk
    TOLD = 5  # the user has given its label to spamnb

    def __str__(self) -> str:
        return self.name.lower()


# The classes of a spam model. Those of a sorting model are INBOX and then the other folders.
SPAM_CLASSES = (Label.HAM, Label.SPAM)
INBOX = "INBOX"
ID = re.compile(r"[0-9a-fA-F]{8,32}")  # of a message, or more of its identity


def short_id(identity: bytes) -> str:
    """Return the id by which the user names a message."""
    return identity[:5].hex()
