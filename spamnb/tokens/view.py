"""A message cut into words and links: what every field's tokens are made from."""

import re
from collections.abc import Callable
from typing import NamedTuple

from spamnb import limits
from spamnb.mail import reader
from spamnb.mail.headers import Message
from spamnb.tokens import style, urls, words
from spamnb.tokens.route import Route

_OTHER_FILTERS_TAG = re.compile(
    r"[\[{(*]{1,5} ?(?:(?:possible|probable|suspected) )?(?:spam|junk)\b"
    r"[\d .:?%/-]{0,12}[\]})*]{1,5} ?",
    re.IGNORECASE,
)

# Given distinct words, returns the intended word for each misspelt one.
Respell = Callable[[dict[bytes, None]], dict[bytes, bytes]]


class Passage(NamedTuple):
    """One text, with its disguises undone."""

    plain: bytes
    shaped: bytes
    words: list[bytes]
    distinct: dict[bytes, None]


class View:
    """Made once for a message."""

    def __init__(self, message: Message, respell: Respell | None = None) -> None:
        self.headers, self._respell = message.headers, respell
        self.content = content = reader.read(message)
        self.subject = self._passage(_OTHER_FILTERS_TAG.sub("", content.subject))
        self.passages: list[Passage] = []
        self.body_words: dict[bytes, None] = {}
        room = limits.TEXT_SIZE.most
        for text in content.texts:
            self.passages.append(self._passage(text[:room]))
            self.body_words |= self.passages[-1].distinct
            room -= min(len(text), room)
        self.route = Route(message.headers)
        self.urls = urls.found_in(content)

    def _passage(self, text: str) -> Passage:
        plain = words.plain(text, self.content.tricks)
        found = words.lower_words(plain)
        distinct = dict.fromkeys(found)
        if self._respell and (intended := self._respell(distinct)):
            found = list(map(intended.get, found, found))
            distinct = dict.fromkeys(found)
        return Passage(plain, style.shape(plain), found, distinct)
