"""What is kept of a message that is learned: its identity, its keys, and its readable words."""

import time
from array import array
from collections.abc import Iterable
from typing import NamedTuple

from spamnb.mail import identity
from spamnb.mail.headers import Message
from spamnb.storage.ledger import Packed, Record
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import BODY, SUBJECT
from spamnb.tokens.words import LONGEST_WORD

WORD_FIELDS = (BODY, SUBJECT)
_MOST_KEYS_IN_FIELD = 5000


class Lesson(NamedTuple):
    """A message as the ledger holds it, still without a label."""

    identity: bytes
    arrived: int
    tokens: Packed

    def record(self, label: str, generation: int) -> Record:
        """Return the ledger's row for it as a new message."""
        return Record(self.identity, label, generation, 0, self.arrived, tokenizer.VERSION)


class Words:
    """The distinct tokens of the fields whose words are kept readable."""

    def __init__(self) -> None:
        self.by_field: dict[int, set[bytes]] = {field: set() for field in WORD_FIELDS}

    def take_new(self, other: "Words") -> list[tuple[int, bytes]]:
        """Add another's words. Return those that were new, each with its signed key."""
        rows: list[tuple[int, bytes]] = []
        for field, known in self.by_field.items():
            new = other.by_field[field] - known
            known |= new
            words = [word for word in new if len(word) <= LONGEST_WORD and b" " not in word]
            rows += zip(signed(tokenizer.keys_of(words, field)), words, strict=True)
        return rows


def signed(keys: Iterable[int]) -> "array[int]":
    """Reinterpret keys as SQLite's signed integers."""
    return array("q", array("Q", keys).tobytes())


def study(message: Message, words: Words) -> Lesson:
    """Tokenize a message, and add its words to `words`."""
    tokens = tokenizer.tokenize(message)
    for field in WORD_FIELDS:
        words.by_field[field].update(tokens[field])
    # The smallest keys are a fair sample, so that one vast message cannot swamp the ledger.
    keys = [
        sorted(field)[:_MOST_KEYS_IN_FIELD] if len(field) > _MOST_KEYS_IN_FIELD else field
        for field in tokenizer.all_keys(tokens)
    ]
    joined = array("Q")
    for field_keys in keys:
        joined.fromlist(field_keys)
    packed = Packed(array("I", map(len, keys)).tobytes(), joined.tobytes())
    return Lesson(identity.identify(message), identity.arrival(message, int(time.time())), packed)
