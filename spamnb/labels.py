"""What a message is, what we call it, and what a folder is for."""

from enum import StrEnum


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
    SKIP = "skip"


# The classes of a spam model. Those of a sorting model are INBOX and then the other folders.
SPAM_CLASSES = (Label.HAM, Label.SPAM)
INBOX = "INBOX"
