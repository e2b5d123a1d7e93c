"""A message cut into words and links: what every field's tokens are made from."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from spamnb import limits
from spamnb.mail import addresses
from spamnb.mail.content import Content
from spamnb.mail.headers import Headers
from spamnb.tokens import style, urls, words
from spamnb.tokens.route import Route

_OTHER_FILTERS_TAG = re.compile(
    r"[\[{(*]{1,5} ?(?:(?:possible|probable|suspected) )?(?:spam|junk)\b"
    r"[\d .:?%/-]{0,12}[\]})*]{1,5} ?",
    re.IGNORECASE,
)
_LONGEST_SUBJECT, _STRETCH = 5000, 20_000

# Given distinct words, returns the intended word for each misspelt one.
Respell = Callable[[dict[bytes, None]], dict[bytes, bytes]]


class Passage(NamedTuple):
    """One text, with its disguises undone."""

    plain: bytes
    shaped: bytes
    words: list[bytes]
    distinct: dict[bytes, None]


class View:
    """Made once for a reading of a message."""

    def __init__(self, headers: Headers, content: Content, respell: Respell | None = None) -> None:
        self.headers, self.content, self._respell = headers, content, respell
        self.subject = self._passage(_OTHER_FILTERS_TAG.sub("", content.subject[:_LONGEST_SUBJECT]))
        texts = [text.whole for text in content.texts]
        if not content.is_within(limits.TEXT_SIZE, sum(map(len, texts))):
            texts = _shortened(texts)
        self.passages = list(map(self._passage, _without_rarest_characters(texts, content)))
        self.body_words: dict[bytes, None] = {}
        for passage in self.passages:
            self.body_words |= passage.distinct
        self.author = addresses.author(headers) or b""
        self.route = Route(headers)
        self.urls = urls.found_in(content)

    def _passage(self, text: str) -> Passage:
        plain = words.plain(text, self.content.tricks)
        found = words.lower_words(plain)
        distinct = dict.fromkeys(found)
        if self._respell and (intended := self._respell(distinct)):
            found = list(map(intended.get, found, found))
            distinct = dict.fromkeys(found)
        return Passage(plain, style.shape(plain), found, distinct)


def _shortened(texts: list[str]) -> list[str]:
    """Leave out the stretches that only repeat themselves, and then the middle of each text."""
    kept = []
    for text in texts:
        pieces = []
        for start in range(0, len(text), _STRETCH):
            found = (piece := text[start : start + _STRETCH]).split()
            distinct = dict.fromkeys(found)
            pieces.append(piece if 20 * len(distinct) > len(found) else _without_repeats(found))
        kept.append("".join(pieces))
    half = limits.most_for_each(list(map(len, kept)), limits.TEXT_SIZE) // 2
    return [text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}" for text in kept]


def _without_rarest_characters(texts: list[str], content: Content) -> list[str]:
    """Blank the rarest characters if there are too many, since each is looked up in Unicode."""
    beyond_ascii = "".join(text for text in texts if not text.isascii())
    # Counting is slow. In UTF-8, each character but the 128 of ASCII takes at least one more byte.
    at_most = 128 + len(beyond_ascii.encode(errors="replace")) - len(beyond_ascii)
    if at_most <= limits.CHARACTERS.most:
        return texts
    if content.is_within(limits.CHARACTERS, len(counts := Counter(beyond_ascii))):
        return texts
    rare = sorted(counts, key=counts.__getitem__, reverse=True)[limits.CHARACTERS.most :]
    blanks = {ord(char): " " for char in rare if not char.isascii()}
    return [text.translate(blanks) for text in texts]


def _without_repeats(found: list[str]) -> str:
    """Keep each word that makes a new pair with the one before it."""
    pairs = dict.fromkeys(pairwise(["", *found]))
    return " {} ".format(" ".join(second for _first, second in pairs))
