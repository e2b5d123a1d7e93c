"""Cutting text into words. Words are UTF-8 bytes, which split and hash fastest."""

import re
from collections.abc import Iterator
from itertools import pairwise

LONGEST_WORD = 32

_KEPT = b"$%'"
_LOWER_AND_APART = bytes(
    code if code > 127 or bytes([code]).isalnum() or code in _KEPT else 32 for code in range(256)
).lower()
_QUOTE = re.compile(rb"'(?:(?<![^ ]')|(?![^ ]))")  # as against an apostrophe


def plain(text: str, tricks: dict[str, None]) -> bytes:
    """Return `text` as its reader takes it, noting any disguise in `tricks`."""
    text = text.replace("\xa0", " ")
    if not text.isascii():
        from spamnb.tokens.scripts import plain_words  # ASCII mail need not pay for the import

        text = plain_words(text, tricks)
    return text.encode()


def lower_words(text: bytes) -> list[bytes]:
    """Return the words of plain text in order, in lower case."""
    text = text if text.isascii() else text.decode().lower().encode()
    return _QUOTE.sub(b"", text.translate(_LOWER_AND_APART)).split()


def of(text: str) -> list[bytes]:
    """Return the words of a short text such as a name."""
    return lower_words(plain(text, {}))


def pairs(words: list[bytes]) -> Iterator[bytes]:
    """Yield each two neighbouring words."""
    return map(b" ".join, pairwise(words))
