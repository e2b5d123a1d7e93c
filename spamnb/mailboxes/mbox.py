"""Streaming the messages of an mbox file, and the state that mail clients write into them."""

import re
from collections.abc import Iterator
from typing import IO

from spamnb import limits
from spamnb.errors import MailError
from spamnb.mailboxes.compression import unpacked

# Not every writer quotes "From " in bodies, so a separator must look like one and lead to a header.
_SEPARATOR = re.compile(
    rb"\nFrom (?:[^\n]{0,200}\d:\d\d[^\n]{0,80}|\S{0,200} ?\r?)\n(?=>?[!-9;-~]{1,80}:|>From )"
)
_LONGEST_SEPARATOR = 400
_START = (b"From ", b"\xef\xbb\xbfFrom ")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATE = re.compile(
    rb"^(status|x-status|x-mozilla-status2?|x-imap):[ \t]*(\w*)", re.IGNORECASE | re.MULTILINE
)
_CHUNK = 1 << 20


def count_up_to_two(path: str) -> int:
    """Return how many messages a file holds as an mbox: none, one, or two and more."""
    try:
        with unpacked(path) as stream:
            if not stream.read(8).startswith(_START):
                return 0
            window = b""
            while chunk := stream.read(1 << 16):
                window = window[-_LONGEST_SEPARATOR:] + chunk
                # Past the limit, only reading it as an mbox can save the messages that follow.
                if _SEPARATOR.search(window) or stream.tell() > limits.MESSAGE_SIZE.most:
                    return 2
            return 1
    except (OSError, MailError):
        return 0  # reading it as a message will report the cause


def messages(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each message with its "From " line. One over the size limit comes cut short."""
    message, window = bytearray(), b""
    while True:
        chunk = stream.read(_CHUNK)
        window += chunk
        start = 0
        for separator in _SEPARATOR.finditer(window):
            message += window[start : separator.start() + 1]
            yield bytes(message)
            message, start = bytearray(), separator.start() + 1
        # A separator may straddle two chunks, so the tail is searched again.
        end = max(start, len(window) - _LONGEST_SEPARATOR) if chunk else len(window)
        if len(message) <= limits.MESSAGE_SIZE.most:
            message += window[start:end]
        window = window[end:]
        if not chunk:
            break
    if message.strip():
        yield bytes(message)


def state(message: bytes) -> tuple[bool, str]:
    """Return whether a message is unread, and why it is not to be learned, if it is not."""
    blank = _END_OF_HEAD.search(message)
    head = message[: blank.start() if blank else limits.HEADER_SIZE.most]
    found = {name.lower(): value for name, value in reversed(_STATE.findall(head))}
    mozilla, mozilla2 = (
        _hex(found.get(name, b"")) for name in (b"x-mozilla-status", b"x-mozilla-status2")
    )
    unread = not (mozilla & 0x0001 or b"R" in found.get(b"status", b""))
    flags = found.get(b"x-status", b"")
    if mozilla & 0x0008 or mozilla2 & 0x00200000 or b"D" in flags:
        return unread, "deleted"
    if b"T" in flags:
        return unread, "draft"
    return unread, "not mail" if b"x-imap" in found else ""


def _hex(value: bytes) -> int:
    return int(value, 16) if re.fullmatch(rb"[0-9a-fA-F]{1,8}", value) else 0
