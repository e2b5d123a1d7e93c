"""From learned messages to a model: the one path that training and evaluation share."""

import time
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from spamnb import prior
from spamnb.bayes.arrays import KeyArray, arrays, find, key_array
from spamnb.bayes.fit import fit
from spamnb.bayes.model import NO_PRIOR, Example, Keys
from spamnb.labels import SPAM_CLASSES
from spamnb.storage.model_file import History, Trained
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import WORD_FIELDS, weighing
from spamnb.tokens.vocabulary import Vocabulary

_COMMON_WORD = 3  # messages; a rarer word is too uncertain a target for spelling recovery
_TALLY_BATCH = 2000  # messages


class Frequencies:
    """Counts in how many messages each readable word occurs."""

    def __init__(self, words: Mapping[int, bytes]) -> None:
        self.keys = np.sort(np.fromiter(words, np.uint64, len(words)))
        self._counts = np.zeros(len(words), np.int64)
        self._waiting: list[KeyArray] = []

    def add(self, message: Keys) -> None:
        """Count one message."""
        keys, spans = key_array(message), message.spans()
        self._waiting.append(np.concatenate([keys[spans[field]] for field in WORD_FIELDS]))
        if len(self._waiting) >= _TALLY_BATCH:
            self.counts()

    def counts(self) -> NDArray[np.int64]:
        """Return the count of each key."""
        if self._waiting:
            found, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
            rows, is_word = find(self.keys, found)
            self._counts[rows[is_word]] += counts[is_word]
            self._waiting = []
        return self._counts


def build(
    classes: tuple[str, ...], examples: Iterable[Example], words: Mapping[int, bytes]
) -> tuple[Trained, set[int]]:
    """Fit examples given in the order of their identities. Also return the unused words' keys."""
    frequencies = Frequencies(words)

    def counted() -> Iterator[Example]:
        for example in examples:
            frequencies.add(example.keys)
            yield example

    built_in = prior.counts() if classes == SPAM_CLASSES else NO_PRIOR
    model, dropped, data_bits, _scores, disputed = fit(
        classes, weighing(classes), counted(), built_in
    )
    keys, counts = frequencies.keys, frequencies.counts()
    listed = (counts >= _COMMON_WORD) | find(arrays(model)[0], keys)[1]
    messages: dict[bytes, int] = {}
    for key, count in zip(keys[listed].tolist(), counts[listed].tolist(), strict=True):
        messages[words[key]] = max(count, messages.get(words[key], 0))
    history = History(
        tokenizer.VERSION,
        trained_at=int(time.time()),
        fitted_messages=sum(model.messages),
        dropped_tokens=dropped,
        data_bits=data_bits,
        disputed=disputed,
    )
    return Trained(model, Vocabulary.build(messages), history), set(keys[counts == 0].tolist())
