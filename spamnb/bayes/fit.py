"""Fitting counts: each message in turn is scored, then learned by how much it surprised."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spamnb.bayes import arrays, formula
from spamnb.bayes.arrays import Floats
from spamnb.bayes.calibration import calibrate
from spamnb.bayes.formula import Field
from spamnb.bayes.model import Example, Model
from spamnb.parallel import batches

TOKEN_BITS = 128  # a key and two counts
EXCHANGE_RATE = 90  # the stored bits that one bit of evidence about the labels pays for,
REFERENCE_MESSAGES = 6000  # at this size. It falls with the square root of the mail.
_BLOCK_TOKENS = 1 << 20  # memory is one block, and the tokens that have counts

# A message's evidence before it was learned: by smoothing, by class, of text and of headers.
Prediction = list[list[tuple[float, float]]]


class Fit(NamedTuple):
    """A fitted model, and what describing the labels with it costs."""

    model: Model
    dropped_tokens: int
    data_bits: float


class Learner:
    """A copy of a model that learns some messages in place. Its own scores are uncalibrated."""

    def __init__(self, model: Model, examples: Sequence[Example]) -> None:
        self._model, self.rows = arrays.with_room(model, [example.keys for example in examples])
        self.counts = arrays.arrays(self._model)[1]
        self._examples = examples
        self._totals, self._messages = list(model.totals), list(model.messages)
        self._smoothings = np.array(formula.SMOOTHINGS, np.float32)[:, None, None]

    def learn(self, number: int) -> Prediction:
        """Score and then learn one of the messages."""
        (label, (_keys, sizes)), rows = self._examples[number], self.rows[number]
        fields, counts = self._model.fields, self.counts.take(rows, axis=0)
        scaled = np.multiply(counts.T, _scales(self._totals, self._messages), order="C")
        ratios = formula.log_ratio(scaled[1:], scaled[0], self._smoothings, np.log)
        known, sums = arrays.by_field(fields, sizes, arrays.has_counts(counts), ratios)
        prediction = [
            [(0.0, 0.0), *(formula.evidence(fields, sizes, known, each) for each in classes)]
            for classes in sums
        ]
        scores = [text + headers for text, headers in prediction[0]]
        self._totals[label] += formula.update(self.counts, rows, label, scores)
        self._messages[label] += 1
        return prediction

    def model(self) -> Model:
        """Return the model so far. It has empty rows, and its counts go on changing."""
        return self._model._replace(totals=tuple(self._totals), messages=tuple(self._messages))


def fit(classes: tuple[str, ...], fields: tuple[Field, ...], examples: Iterable[Example]) -> Fit:
    """Fit a model. The order matters: give the classes mixed, and always in the same way."""
    model = Model(classes, fields, (), (), (0.0,) * len(classes), (0,) * len(classes))
    frequency: Floats = np.zeros(0, np.float32)
    labels: list[int] = []
    predictions = [np.zeros((0, len(formula.SMOOTHINGS), len(classes), 2))]
    for block in _blocks(examples):
        learner = Learner(model, block)
        was_live = arrays.has_counts(learner.counts)
        predictions.append(np.array([learner.learn(number) for number in range(len(block))]))
        labels += [example.label for example in block]
        seen = np.bincount(np.concatenate(learner.rows), minlength=len(was_live)).astype(np.float32)
        seen[was_live] += frequency
        live = arrays.has_counts(learner.counts)
        model, frequency = arrays.only(learner.model(), live), seen[live]
    calibration, data_bits = calibrate(np.concatenate(predictions), np.array(labels, np.intp))
    keep = _evidence_bits(model, frequency) >= TOKEN_BITS
    model = arrays.only(model, keep)._replace(calibration=calibration)
    return Fit(model, int((~keep).sum()), data_bits)


def step(model: Model, examples: Sequence[Example]) -> Model:
    """Learn more messages, as the fit would have."""
    learner = Learner(model, examples)
    for number in range(len(examples)):
        learner.learn(number)
    return arrays.only(learner.model(), arrays.has_counts(learner.counts))


def _blocks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    return batches(examples, lambda example: len(example.keys.values) / _BLOCK_TOKENS)


def _scales(totals: Sequence[float], messages: Sequence[int]) -> Floats:
    return np.array(formula.class_scales(totals, messages), np.float32)[:, None]


def _evidence_bits(model: Model, frequency: Floats) -> Floats:
    """Return how many stored bits each token's evidence about the labels pays for."""
    scaled = np.multiply(
        arrays.arrays(model)[1].T, _scales(model.totals, model.messages), order="C"
    )
    bits = formula.log_ratio(scaled.max(axis=0), scaled.min(axis=0), formula.SMOOTHINGS[0], np.log2)
    rate = EXCHANGE_RATE * math.sqrt(REFERENCE_MESSAGES / max(sum(model.messages), 1))
    return np.asarray(frequency * bits * rate, np.float32)
