"""Outlines of names and domains, which are the same for those that a reader would confuse."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from spamnb.memo import Memo
from spamnb.tokens import style, words
from spamnb.tokens.vocabulary import without_accents

_LOOK_ALIKES = bytes.maketrans(b"01l35$", b"oiiess")
_MOST_WORDS, _MOST_JOINED = 12, 4
_SHORTEST_TO_SLIP, _LONGEST = 7, 30  # letters. Shorter names lie one slip apart by chance.


def _outlined(word: bytes) -> bytes:
    plain = without_accents(word).translate(_LOOK_ALIKES, b"-_'")
    return style.squeeze(plain.replace(b"rn", b"m").replace(b"vv", b"w"))


_outline = Memo(_outlined).__getitem__


def of_person(name: str) -> bytes:
    """Return the outline of a name of two to four words, whatever their order and any initials."""
    found = sorted(_outline(word) for word in words.of(name) if len(word) > 1)
    return b" ".join(found) if 1 < len(found) <= _MOST_JOINED and "@" not in name else b""


@lru_cache(maxsize=1024)
def of_domain(domain: bytes) -> bytes:
    """Return the outline of a registered domain, without its ending."""
    return b"".join(map(_outline, words.of(_as_shown(domain.partition(b".")[0]))))


def in_host(host: bytes) -> frozenset[bytes]:
    """Return the outline of each part of a host's name, as in shop.example.help-desk.test."""
    return in_name(" ".join(map(_as_shown, host.split(b".")[:-1])))


@lru_cache(maxsize=1024)
def in_name(name: str) -> frozenset[bytes]:
    """Return the outline of each word, and of each run of words that could be one domain."""
    found = words.of(re.sub("[&'’]", "", name))[:_MOST_WORDS]
    spans = (found[i : i + n] for i in range(len(found)) for n in range(1, _MOST_JOINED + 1))
    return frozenset(_outline(b"".join(span)) for span in spans)


def with_slips(outline: bytes) -> Iterator[bytes]:
    """Yield an outline, and then each form of it that lacks one letter.

    Two names that differ by one typing slip have one of these forms in common.
    """
    yield outline
    if _SHORTEST_TO_SLIP <= len(outline) <= _LONGEST:
        yield from (b"~" + outline[:at] + outline[at + 1 :] for at in range(1, len(outline) + 1))


def _as_shown(label: bytes) -> str:
    with suppress(UnicodeError):
        if label.startswith(b"xn--"):
            return label[4:].decode("punycode")
    return label.decode(errors="replace")
