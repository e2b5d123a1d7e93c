"""Adding our headers by splicing bytes, so that nothing else changes."""

import re
from collections.abc import Sequence

from spamnb.labels import Verdict
from spamnb.mail.headers import BYTE_ORDER_MARK, ENVELOPE, Headers

HEADER = "X-Spamnb"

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


def stamped_verdict(headers: Headers) -> Verdict | None:
    """Return the verdict that our header claims. It may be forged."""
    value = headers.first(HEADER.lower().encode()).partition(b";")[0]
    return Verdict.__members__.get(value.strip().upper().decode("latin-1"))
