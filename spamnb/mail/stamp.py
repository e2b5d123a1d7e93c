"""Adding our headers by splicing bytes, so that nothing else changes."""

import re
from collections.abc import Sequence

from spamnb.labels import Verdict
from spamnb.mail.headers import BYTE_ORDER_MARK, ENVELOPE, Message

HEADER = "X-Spamnb"

_STAMP_OR_HOP = re.compile(rb"(?im)^(x-spamnb|received)[ \t]*:(.*+(?:\n[ \t].*+)*+)")
_EMPTY_LINE = re.compile(rb"^\r?\n", re.MULTILINE)


def stamp(raw: bytes, lines: Sequence[str], owned: Sequence[str] = (HEADER,)) -> bytes:
    """Put header `lines` first, after any envelope, and drop incoming headers named in `owned`."""
    envelope = ENVELOPE.match(raw)
    start = envelope.end() if envelope else 0
    first_break = raw.find(b"\n", start)
    if first_break < 0:
        first_break = start - 1
    ending = b"\r\n" if first_break > 0 and raw[first_break - 1] == ord("\r") else b"\n"
    blank = _EMPTY_LINE.search(raw, start)
    end = blank.start() if blank else len(raw)
    forged = re.compile(
        rb"^(?:%b)?(?:%b)[ \t]*:.*+(?:\n[ \t].*+)*+\n?"
        % (BYTE_ORDER_MARK, "|".join(owned).encode()),
        re.IGNORECASE | re.MULTILINE,
    )
    ours = b"".join(line.encode() + ending for line in lines)
    return b"".join((raw[:start], ours, forged.sub(b"", raw[start:end]), memoryview(raw)[end:]))


def head_of(raw: bytes) -> bytes:
    """Return the header block with its empty line."""
    blank = _EMPTY_LINE.search(raw)
    return raw[: blank.end()] if blank else raw


def stamped_verdict(message: Message) -> Verdict | None:
    """Return the verdict in our header. One that came in through a mail server is the sender's."""
    if HEADER.lower().encode() in message.headers.values:
        for name, value in _STAMP_OR_HOP.findall(message.data, 0, message.body_start):
            if name.lower() != b"received":
                return Verdict.__members__.get(
                    value.partition(b";")[0].strip().upper().decode("latin-1")
                )
            if b"LMTP" not in value:  # that hop is the delivery agent's own
                break
    return None
