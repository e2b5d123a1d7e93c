"""Fitting counts: each message in turn is scored, then learned by how much it surprised."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes import formula
from spamnb.bayes.calibration import calibrate
from spamnb.bayes.model import Field, Model

TOKEN_BITS = 128  # a key and two counts
# One bit of evidence about the labels pays for this many stored bits, at the reference size.
# The rate falls with the square root of the mail, so that the model grows more slowly than it.
EXCHANGE_RATE, _REFERENCE_MESSAGES = 90, 6000
_BLOCK_TOKENS = 1 << 20

Floats = NDArray[np.float32]


class Example(NamedTuple):
    """A message to learn: its class, its keys field after field, and how many each field has."""

    label: int
    keys: NDArray[np.uint64]
    sizes: Sequence[int]

    def field_keys(self) -> list[list[int]]:
        """Return the keys as the scorer takes them."""
        keys = self.keys.tolist()
        return [keys[start:end] for start, end in pairwise(np.cumsum([0, *self.sizes]))]


class Fit(NamedTuple):
    """A fitted model, and what describing the labels with it costs."""

    model: Model
    dropped_tokens: int
    data_bits: float


def fit(classes: tuple[str, ...], fields: tuple[Field, ...], examples: Iterable[Example]) -> Fit:
    """Fit a model. The order matters: give the classes mixed, and always in the same way."""
    learner = _Learner(len(classes), fields)
    for block in _blocks(examples):
        learner.learn(block)
    shape = (len(learner.labels), len(formula.SMOOTHINGS), len(classes), 2)
    predictions = np.array(learner.predictions, np.float64).reshape(shape)
    calibration, data_bits = calibrate(predictions, np.array(learner.labels, np.intp))
    keep = learner.worth_keeping()
    model = Model(
        classes, fields, (), (), tuple(learner.totals), tuple(learner.messages), calibration
    )
    model = with_arrays(model, learner.keys[keep], learner.counts.T[keep])
    return Fit(model, int((~keep).sum()), data_bits)


def arrays(model: Model) -> tuple[NDArray[np.uint64], Floats]:
    """Return a model's keys, and its counts in the shape (tokens, classes)."""
    model.check_rows(0, len(model.keys))
    counts = np.asarray(model.counts, np.float32)
    return np.asarray(model.keys, np.uint64), counts.reshape(-1, len(model.classes))


def with_arrays(model: Model, keys: NDArray[np.uint64], counts: Floats) -> Model:
    """Return the model with other keys and counts."""
    flat = np.ascontiguousarray(counts).reshape(-1)
    return Model(model.classes, model.fields, keys.data, flat.data, *model[4:7])


def _distinct(keys: NDArray[np.uint64]) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """Do what np.unique does with return_inverse, faster: sorting values beats sorting indexes."""
    low_bits = np.uint64((1 << len(keys).bit_length()) - 1)
    tagged = keys & ~low_bits | np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    order = (tagged & low_bits).astype(np.intp)
    ordered = keys[order]
    if (ordered[1:] < ordered[:-1]).any():  # keys that differ in the low bits alone
        return np.unique(keys, return_inverse=True)
    is_first = np.ones(len(keys), np.bool_)
    is_first[1:] = ordered[1:] != ordered[:-1]
    rows = np.empty(len(keys), np.intp)
    rows[order] = is_first.cumsum() - 1
    return ordered[is_first], rows


def _blocks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    block: list[Example] = []
    size = 0
    for example in examples:
        block.append(example)
        size += len(example.keys)
        if size >= _BLOCK_TOKENS:
            yield block
            block, size = [], 0
    if block:
        yield block


class _Learner:
    """The scorer's sum on whole arrays. Memory is one block, and the tokens that have counts."""

    def __init__(self, width: int, fields: tuple[Field, ...]) -> None:
        self.keys: NDArray[np.uint64] = np.zeros(0, np.uint64)
        self.counts: Floats = np.zeros((width, 0), np.float32)
        self.frequency: Floats = np.zeros(0, np.float32)
        self.totals = [0.0] * width
        self.messages = [0] * width
        self.labels: list[int] = []
        # Each message's scores before it was learned, by smoothing, class, and text or headers.
        self.predictions: list[Floats] = []
        self._smoothings = np.array(formula.SMOOTHINGS, np.float32)[:, None, None]
        self._two_sided = np.array([field.suspicion is None for field in fields], np.float32)
        self._lean = np.array([field.suspicion or 0 for field in fields], np.float32)
        self._floor = np.where(self._two_sided, -np.inf, 0).astype(np.float32)
        self._weights = np.array(
            [[f.weight * (not f.from_headers), f.weight * f.from_headers] for f in fields],
            np.float32,
        )

    def learn(self, block: list[Example]) -> None:
        """Score and learn each example."""
        old = len(self.keys)
        keys, rows = _distinct(np.concatenate([self.keys, *(example.keys for example in block)]))
        counts = np.zeros((len(self.totals), len(keys)), np.float32)
        counts[:, rows[:old]] = self.counts
        frequency = np.bincount(rows[old:], minlength=len(keys)).astype(np.float32)
        frequency[rows[:old]] += self.frequency
        start = old
        for label, example_keys, sizes in block:
            own_rows = rows[start : start + len(example_keys)]
            start += len(example_keys)
            prediction = self._predict(counts.take(own_rows, axis=1), sizes)
            if weight := weight_of(prediction[0].sum(axis=1).tolist(), label):
                counts[label, own_rows] += weight
                self.totals[label] += weight
            self.messages[label] += 1
            self.labels.append(label)
            self.predictions.append(prediction)
        live = counts.any(axis=0)
        self.keys, self.counts, self.frequency = keys[live], counts[:, live], frequency[live]

    def _predict(self, counts: Floats, field_sizes: Sequence[int]) -> Floats:
        sizes = np.zeros(len(self._lean), np.intp)
        sizes[: len(field_sizes)] = field_sizes
        used = sizes.nonzero()[0]
        sizes = sizes[used]
        starts = sizes.cumsum() - sizes
        counts *= self._scales()
        ratios = formula.log_ratio(
            counts[1:], counts[0], self._smoothings, self._smoothings, np.log
        )
        ratios += self._lean[used].repeat(sizes)
        np.maximum(ratios, self._floor[used].repeat(sizes), out=ratios)
        known = np.add.reduceat(counts.any(axis=0), starts, dtype=np.float32)
        discounted = self._two_sided[used]
        factors = formula.field_factor(known * discounted, (sizes - known) * discounted)
        prediction = np.zeros((len(self._smoothings), len(counts), 2), np.float32)
        prediction[:, 1:] = (np.add.reduceat(ratios, starts, axis=2) * factors) @ self._weights[
            used
        ]
        return prediction

    def _scales(self) -> Floats:
        return np.array(formula.class_scales(self.totals, self.messages), np.float32)[:, None]

    def worth_keeping(self) -> NDArray[np.bool_]:
        """Mark the tokens whose evidence about the labels pays for storing them."""
        scaled = self.counts * self._scales()
        smoothing = self._smoothings[0, 0]
        bits = formula.log_ratio(
            scaled.max(axis=0), scaled.min(axis=0), smoothing, smoothing, np.log2
        )
        rate = EXCHANGE_RATE * math.sqrt(_REFERENCE_MESSAGES / max(len(self.labels), 1))
        return np.asarray(self.frequency * bits * rate >= TOKEN_BITS, np.bool_)


def weight_of(scores: Sequence[float], label: int) -> float:
    """Return the weight of a message of class `label` that was given these class scores."""
    return formula.surprise(formula.softmax(scores)[label], len(scores))
