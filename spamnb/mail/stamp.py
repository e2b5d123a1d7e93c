"""Adding our headers by splicing bytes, so that nothing else changes."""

import re
from collections.abc import Sequence

from spamnb.mail.headers import BYTE_ORDER_MARK, ENVELOPE, Message

HEADER = "X-Spamnb"

_TAGGED = re.compile(rb"(ham|unsure|spam); p=[\d.]+; tag=(\w+)")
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


def tag(secret: int, identity: bytes, verdict: str) -> str:
    """Return the proof that a verdict on a message is ours. No sender can work it out."""
    from hashlib import blake2s

    return blake2s(identity + verdict.encode(), digest_size=6, key=b"%d" % secret).hexdigest()


def proven_verdict(message: Message, identity: bytes, secret: int) -> str:
    """Return the verdict in our header, or nothing if anyone else could have written it."""
    found = _TAGGED.fullmatch(message.headers.first(HEADER.lower().encode()))
    verdict = found[1].decode() if found else ""
    return verdict if found and found[2].decode() == tag(secret, identity, verdict) else ""


def claimed_verdict(message: Message) -> str:
    """Return what an X-Spamnb header says, whoever wrote it."""
    value = message.headers.first(HEADER.lower().encode())
    return value.partition(b";")[0].decode("latin-1")
