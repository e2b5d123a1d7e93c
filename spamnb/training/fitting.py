"""From learned messages to a model: the one path that training and evaluation share."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from spamnb import prior
from spamnb.bayes import formula
from spamnb.bayes.arrays import Index, arrays, find, key_array, rows_of, total, union
from spamnb.bayes.fit import Fit, fit
from spamnb.bayes.model import NO_PRIOR, Example, Keys, Model, Table
from spamnb.bayes.scorer import Scorer
from spamnb.labels import SPAM_CLASSES
from spamnb.storage.model_file import History, Trained
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import SUBJECT, weighing
from spamnb.tokens.vocabulary import Vocabulary

_COMMON_WORD = 3  # messages; a rarer word is too uncertain a target for spelling recovery
_TALLY_BATCH = 2000  # messages


class Frequencies:
    """Counts in how many messages of each class each readable word occurs, in any field."""

    def __init__(self, words: Mapping[int, bytes], classes: int) -> None:
        unsorted = np.fromiter(words, np.uint64, len(words))
        order = unsorted.argsort()
        numbers = {word: number for number, word in enumerate(dict.fromkeys(words.values()))}
        self.words, self.keys = list(numbers), unsorted[order]
        self.numbers = np.fromiter(map(numbers.get, words.values()), np.int64, len(words))[order]
        self.is_used = np.zeros(len(words), np.bool_)
        self._index = Index(self.keys)
        self._counts = np.zeros((classes, len(numbers)), np.int64)
        self._waiting: list[Example] = []

    def add(self, example: Example) -> None:
        """Count one message."""
        self._waiting.append(example)
        if len(self._waiting) >= _TALLY_BATCH:
            self.counts()

    def counts(self) -> NDArray[np.int64]:
        """Return the counts, in the shape (classes, words)."""
        if self._waiting and self.words:
            # The fields that have words come first.
            keys = [
                key_array(each)[: sum(each.sizes[: SUBJECT + 1])] for _label, each in self._waiting
            ]
            rows, is_word = self._index.find(np.concatenate(keys))
            rows, width = rows[is_word], len(self.words)
            self.is_used[rows] = True
            messages = np.arange(len(keys)).repeat(list(map(len, keys)))[is_word]
            pairs = np.sort(messages * width + self.numbers[rows])
            messages, numbers = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)
            labels = np.array([label for label, _keys in self._waiting])[messages]
            found = np.bincount(labels * width + numbers, minlength=self._counts.size)
            self._counts += found.reshape(self._counts.shape)
        self._waiting = []
        return self._counts


def fitted(
    classes: tuple[str, ...],
    examples: Iterable[Example],
    deleted: Iterable[Keys] = (),
    junked: Sequence[Keys] = (),
) -> Fit:
    """Fit examples given in the order of their identities.

    `deleted` is mail that shows, as the built-in mail does, what is no sign of spam. `junked` is
    spam by our own verdict.
    """
    if classes != SPAM_CLASSES:
        return fit(classes, weighing(classes), examples)
    keys, messages = np.unique(
        np.concatenate([np.zeros(0, np.uint64), *map(key_array, deleted)]), return_counts=True
    )
    own = Table(keys.data, formula.prior_count(messages.astype(np.float32)).data, 1)
    found = fit(classes, weighing(classes), examples, _added(prior.counts(), own), junked)
    # Only the tokens that have counts need the deleted mail, which can have millions of others.
    is_needed = find(arrays(found.model.table)[0], keys)[1]
    own = Table(keys[is_needed].data, arrays(own)[1][is_needed, 0].data, 1)
    # Deleted mail shows only half as well as kept mail does what good mail can look like.
    priors = (own, NO_PRIOR) if len(own.keys) else (NO_PRIOR,)
    ordinary = sum(_ordinary(found.model._replace(prior=each)) for each in priors) / len(priors)
    calibration = found.model.calibration._replace(ordinary=ordinary)
    model = found.model._replace(prior=_added(prior.counts(), own), calibration=calibration)
    return found._replace(model=model)


def _ordinary(model: Model) -> float:
    """Return the evidence of spam that a model finds in a quarter of the built-in good mail."""
    scorer = Scorer(model)
    scorer.preload(is_changing=True)
    scores = [scorer.log_odds(scorer.tally(each)) for each in prior.tokenized()]
    return max(float(np.percentile(scores, 75)), 0.0)


def _added(one: Table, other: Table) -> Table:
    keys = union((one, other))
    return Table(keys.data, total(rows_of((one, other), keys)).data, 1)


def build(
    classes: tuple[str, ...],
    examples: Iterable[Example],
    words: Mapping[int, bytes],
    deleted: Iterable[Keys] = (),
    junked: Sequence[Keys] = (),
) -> tuple[Trained, set[int]]:
    """Fit a model and list its readable words. Also return the keys of words that nothing uses."""
    frequencies = Frequencies(words, len(classes))

    def counted() -> Iterator[Example]:
        for example in examples:
            frequencies.add(example)
            yield example

    model, dropped, data_bits, _scores, disputed = fitted(classes, counted(), deleted, junked)
    counts = frequencies.counts()
    # Pairs of characters are too many to list for being common alone.
    is_spelt = np.fromiter((word[0] < 0xE3 for word in frequencies.words), np.bool_)
    listed = is_spelt & (counts.sum(axis=0) >= _COMMON_WORD)
    listed[frequencies.numbers[find(arrays(model.table)[0], frequencies.keys)[1]]] = True
    messages = dict(
        zip(compress(frequencies.words, listed.tolist()), counts.T[listed].tolist(), strict=True)
    )
    history = History(
        tokenizer.VERSION,
        trained_at=int(time.time()),
        fitted_messages=sum(model.messages),
        dropped_tokens=dropped,
        data_bits=data_bits,
        disputed=disputed,
    )
    unused = set(frequencies.keys[~frequencies.is_used].tolist())
    return Trained(model, Vocabulary.build(messages), history), unused
