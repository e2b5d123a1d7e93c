"""Splitting a message, or one MIME part, into headers and body."""

import re

from spamnb import limits
from spamnb.errors import MailError

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
ENVELOPE = re.compile(rb"(?:\xef\xbb\xbf)?From (?![ \t]*:)[^\n]*\n")

_FOLD = re.compile(rb"\n[ \t]+")
_NAME = re.compile(rb"(?:\xef\xbb\xbf)?([!-9;-~]+)[ \t]*:[ \t]*")
_LINE = re.compile(rb"(?:%b)?(.*)\n" % _NAME.pattern)
_QUOTED_FROM = re.compile(rb"\n>+From ")
_FIRST_FIELD = re.compile(rb".*+(?:\n[ \t].*+)*+")
_VITAL = b"from subject content-type content-transfer-encoding content-disposition".split()
_VITAL_SIZE, _LONGEST_VALUE = 1000, 20_000
_USUAL_NAMES = frozenset(b"from to subject date message-id received content-type".split())


class Headers:
    """Unfolded header values by lower-case name, in the order of first appearance."""

    def __init__(self, block: bytes) -> None:
        self.values: dict[bytes, list[bytes]] = {}
        self.stray_lines: list[bytes] = []
        for name, value in _LINE.findall(_FOLD.sub(b" ", block) + b"\n"):
            if name:
                self.values.setdefault(name.lower(), []).append(value)
            elif value:
                self.stray_lines.append(value)

    def first(self, name: bytes) -> bytes:
        """Return the topmost value of a header, empty if there is none."""
        values = self.values.get(name)
        return values[0].strip()[:_LONGEST_VALUE] if values else b""

    def look_like_mail(self) -> bool:
        """Tell mail from other files that happen to hold a colon."""
        return not _USUAL_NAMES.isdisjoint(self.values)


class Message:
    """A message with the accidents of storage gone: line endings, envelope, byte-order mark."""

    def __init__(self, raw: bytes) -> None:
        limits.check_size(len(raw))
        if raw.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise MailError("the file is UTF-16 text, not mail; save the original message again")
        data = raw.replace(b"\r\n" if b"\n" in raw else b"\r", b"\n") if b"\r" in raw else raw
        data = data.removeprefix(BYTE_ORDER_MARK).lstrip(b"\n")
        if envelope := ENVELOPE.match(data):
            data = data[envelope.end() :]
        if not data or data.isspace():
            raise MailError("the message is empty")
        # An mbox does not say how it quoted "From " lines, so no quoting of them counts.
        data = _QUOTED_FROM.sub(b"\nFrom ", data, 100_000) if b">From " in data else data
        self.data = data
        self.headers, self.body_start = split_part(data, 0, len(data), limits.HEADER_SIZE.most)


def split_part(data: bytes, start: int, end: int, room: int) -> tuple[Headers, int]:
    """Return the headers of data[start:end], and where its body starts.

    Of headers beyond `room` bytes, only the few without which a message cannot be read are kept.
    """
    if data.startswith(b"\n", start, end):
        return Headers(b""), start + 1
    blank = data.find(b"\n\n", start, end)
    head_end = end if blank < 0 else blank
    block = data[start : min(head_end, start + room)]
    if head_end - start > room:
        head = b"\n" + data[start:head_end].lower()
        found = [start + at for name in _VITAL if (at := head.find(b"\n%b:" % name)) >= 0]
        vital = (_FIRST_FIELD.match(data, at, min(at + _VITAL_SIZE, head_end)) for at in found)
        block = b"\n".join([*(field[0] for field in vital if field), block])
    headers = Headers(block)
    # Otherwise it is text that has no headers at all.
    is_headed = _NAME.match(block) or headers.look_like_mail()
    return (headers, min(head_end + 2, end)) if is_headed else (Headers(b""), start)


def checked_mail(raw: bytes) -> Message:
    """Parse a message, refusing a file that is something else."""
    if raw.startswith(b"CRYPTED\x03\x07"):
        raise MailError(
            "encrypted by Dovecot's mail_crypt; train over IMAP, with imaps://USER@HOST"
        )
    message = Message(raw)
    if not message.headers.look_like_mail():
        raise MailError("not mail")
    return message
