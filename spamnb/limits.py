"""Limits on one message, all set above real mail. Together they bound its time and memory.

Only the first refuses a message. Past any other, that part is read more cheaply or not at all.
"""

from typing import NamedTuple

from spamnb.errors import MailError


class Limit(NamedTuple):
    """The most that a message may have of something."""

    most: int
    unit: str

    def __str__(self) -> str:
        return f"over {self.most:,} {self.unit}"


MESSAGE_SIZE = Limit(64 << 20, "bytes (64 MiB)")
HEADER_SIZE = Limit(500_000, "bytes of headers")
MIME_DEPTH = Limit(20, "levels of MIME nesting")
MIME_PARTS = Limit(1_000, "MIME parts")
ENCODED_SIZE = Limit(8_000_000, "bytes of text parts")
TEXT_SIZE = Limit(300_000, "characters of text")
CHARACTERS = Limit(20_000, "distinct characters")
LINKS = Limit(2_000, "distinct links")
DOCUMENT_SIZE = Limit(10_000_000, "bytes of PDF and winmail.dat")
DOCUMENT_TIME = Limit(600, "ms to read PDF and winmail.dat, or too much memory")
DOCUMENT_MEMORY = Limit(150_000_000, "bytes of memory to read PDF and winmail.dat")
CLOSE_LOOK = Limit(700_000, "steps of styling, or more than its size allows")


def check_size(size: int) -> None:
    """Refuse a message of so many bytes, if it is too large."""
    if size > MESSAGE_SIZE.most:
        raise MailError(f"message is over the limit of {MESSAGE_SIZE.most:,} {MESSAGE_SIZE.unit}")


def most_for_each(sizes: list[int], limit: Limit) -> int:
    """Share a limit out: large parts get what small ones leave, so none can crowd out another."""
    room = limit.most
    for number, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - number)):
            return share
        room -= size
    return limit.most
