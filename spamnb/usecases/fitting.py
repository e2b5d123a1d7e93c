"""From learned messages to a model: the one path that training and evaluation share."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes.fit import Example, fit
from spamnb.bayes.model import SPAM_CLASSES, Field
from spamnb.storage.ledger import Packed
from spamnb.storage.model_file import History, Trained
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import FIELDS, FROM_HEADERS
from spamnb.tokens.vocabulary import Vocabulary
from spamnb.usecases.lessons import WORD_FIELDS

GROWTH_BEFORE_REFIT = 1.25
_COMMON_WORD = 3  # messages; a rarer word is too uncertain a target for spelling recovery
_TALLY_BATCH = 1 << 21


def example(label: int, tokens: Packed) -> Example:
    """Unpack a message's keys."""
    return Example(
        label, np.frombuffer(tokens.keys, np.uint64), memoryview(tokens.sizes).cast("I").tolist()
    )


class Tally:
    """Counts in how many messages each key occurs."""

    def __init__(self) -> None:
        self._keys: NDArray[np.uint64] = np.zeros(0, np.uint64)
        self._counts: NDArray[np.int64] = np.zeros(0, np.int64)
        self._waiting: list[NDArray[np.uint64]] = []
        self._size = 0

    def add(self, keys: NDArray[np.uint64]) -> None:
        """Count the keys of one message."""
        self._waiting.append(keys.copy())
        self._size += len(keys)
        if self._size > _TALLY_BATCH:
            self.totals()

    def totals(self) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        """Return the sorted keys and their counts."""
        if self._waiting:
            new, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
            self._keys, rows = np.unique(np.concatenate([self._keys, new]), return_inverse=True)
            self._counts = np.bincount(rows, np.concatenate([self._counts, counts])).astype(
                np.int64
            )
            self._waiting, self._size = [], 0
        return self._keys, self._counts


def _word_keys(message: Example) -> NDArray[np.uint64]:
    """Return the keys of a message that may have a readable word."""
    bounds = list(accumulate(message.sizes, initial=0))
    return np.concatenate(
        [message.keys[bounds[field] : bounds[field + 1]] for field in WORD_FIELDS]
    )


def _fields_for(classes: tuple[str, ...]) -> tuple[Field, ...]:
    """Return the fields. Suspicion has a direction only where the classes are ham and spam."""
    return tuple(
        Field(weight, suspicion if classes == SPAM_CLASSES else None, name in FROM_HEADERS)
        for name, weight, suspicion in FIELDS
    )


def build(
    classes: tuple[str, ...],
    examples: Iterable[Example],
    words: Mapping[int, bytes],
) -> tuple[Trained, set[int]]:
    """Fit examples given in the order of their identities. Also return the word keys in use."""
    tally = Tally()

    def counted() -> Iterator[Example]:
        for message in examples:
            tally.add(_word_keys(message))
            yield message

    model, dropped, data_bits = fit(classes, _fields_for(classes), counted())
    keys, counts = tally.totals()
    signed = keys.view(np.int64)
    listed = (counts >= _COMMON_WORD) | np.isin(
        keys, np.asarray(model.keys, np.uint64), assume_unique=True
    )
    frequencies: dict[bytes, int] = {}
    for key, count in zip(signed[listed].tolist(), counts[listed].tolist(), strict=True):
        if word := words.get(key):
            frequencies[word] = max(count, frequencies.get(word, 0))
    history = History(
        tokenizer.VERSION,
        trained_at=int(time.time()),
        fitted_messages=sum(model.messages),
        dropped_tokens=dropped,
        data_bits=data_bits,
    )
    return Trained(model, Vocabulary.build(frequencies), history), set(signed.tolist())
