"""What is kept of a message that is learned: its identity, its keys, and its readable words."""

import re
import time
from itertools import filterfalse
from typing import NamedTuple

from spamnb.bayes.model import Keys
from spamnb.judging import senders
from spamnb.labels import Verdict
from spamnb.mail import identity
from spamnb.mail.headers import Message
from spamnb.mail.stamp import stamped_verdict
from spamnb.storage.ledger import Record
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import BODY, PHRASE, WORD_FIELDS
from spamnb.tokens.words import LONGEST_WORD

_MOST_KEYS_IN_FIELD = 5000
_CHARACTER = re.compile(rb"[\xe3-\xe9]..")  # of Chinese or Japanese, where two are a word
_TWO_CHARACTERS = re.compile(b" ".join([_CHARACTER.pattern] * 2))
_REMEMBERED_WORDS = 500_000


class Lesson(NamedTuple):
    """A message as the ledger holds it, still without a label."""

    identity: bytes
    arrived: int
    verdict: Verdict | None  # what our header says
    author: int | None
    keys: Keys
    words: dict[int, bytes]  # by key: those that its student had not met before

    def record(self, delivered: int) -> Record:
        """Return the ledger's row for it as a new message."""
        return Record(
            self.identity,
            None,
            0,
            0,
            self.arrived,
            tokenizer.VERSION,
            self.author,
            self.verdict,
            delivered,
        )


class Letter(NamedTuple):
    """A message that the user sent. It is not learned."""

    identity: bytes
    arrived: int
    sent: senders.Sent


def note(message: Message) -> Letter:
    """Note whom a message of the user's was sent to."""
    arrived = identity.arrival(message, int(time.time()))
    return Letter(identity.identify(message), arrived, senders.sent(message.headers))


class Student:
    """Studies messages, for training and for evaluation. Each process gets a copy."""

    def __init__(self) -> None:
        self._met: dict[int, set[bytes]] = {field: set() for field in (*WORD_FIELDS, PHRASE)}

    def study(self, message: Message) -> Lesson:
        """Tokenize a message."""
        tokens = tokenizer.tokenize(message)
        for field, found in enumerate(tokens):
            if len(found) > _MOST_KEYS_IN_FIELD:
                # The smallest keys are a fair sample, so one vast message cannot swamp the ledger.
                ranked = sorted(zip(tokenizer.keys_of(found, field), found, strict=True))
                tokens[field] = {token: None for _key, token in ranked[:_MOST_KEYS_IN_FIELD]}
        words: dict[int, bytes] = {}
        for field, met in self._met.items():
            if len(met) > _REMEMBERED_WORDS:
                met.clear()
            if field == PHRASE and not _CHARACTER.search(b"".join(tokens[BODY])):
                continue
            new = list(filterfalse(met.__contains__, tokens[field]))
            if field == PHRASE:
                new = list(filter(_TWO_CHARACTERS.fullmatch, new))
            met.update(new)
            readable = [
                w for w in new if len(w) <= LONGEST_WORD and (field == PHRASE or b" " not in w)
            ]
            joined = (word.replace(b" ", b"") for word in readable)
            words.update(zip(tokenizer.keys_of(readable, field), joined, strict=True))
        return Lesson(
            identity.identify(message),
            identity.arrival(message, int(time.time())),
            stamped_verdict(message),
            senders.author_key(message.headers),
            tokenizer.all_keys(tokens),
            words,
        )
