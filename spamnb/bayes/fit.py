"""Fitting counts: each message in turn is scored, then learned by how much it surprised."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes import arrays, formula
from spamnb.bayes.arrays import Floats
from spamnb.bayes.calibration import WARM_UP, calibrate
from spamnb.bayes.formula import Field, Part
from spamnb.bayes.model import NO_PRIOR, Example, Model, Table
from spamnb.parallel import batches

TOKEN_BITS = 128  # a key and two counts
EXCHANGE_RATE = 95  # the stored bits that one bit of evidence about the labels pays for,
REFERENCE_MESSAGES = 6000  # at this size. It falls with the square root of the mail.
DISPUTED = 1.5  # the log-odds by which a score must go against a label
_BLOCK_TOKENS = 1 << 20  # memory is one block, and the tokens that have counts

_USUAL_OF = 500  # the last spams, whose known shares say what is usual


class Prediction(NamedTuple):
    """How a message looked before it was learned."""

    evidence: NDArray[np.float64]  # by smoothing, by class, of text and of headers
    known: list[int]  # by field


class Fit(NamedTuple):
    """A fitted model, and what describing the labels with it costs."""

    model: Model
    dropped_tokens: int
    data_bits: float
    scores: list[float]  # of each message for the last class, before it was learned
    disputed: int  # labels that those scores contradict


class Learner:
    """A copy of a model that learns some messages in place. Its own scores are uncalibrated."""

    def __init__(self, model: Model, examples: Sequence[Example]) -> None:
        self._model, self.rows = arrays.with_room(model, [example.keys for example in examples])
        keys, self.counts = arrays.arrays(self._model)
        self._prior = np.zeros(len(keys), np.float32)
        rows, is_there = arrays.find(keys, (prior := arrays.arrays(model.prior))[0])
        self._prior[rows[is_there]] = prior[1][is_there, 0]
        self._parts = np.eye(2)[[int(field.part == Part.HEADERS) for field in model.fields]]
        self._examples = examples
        self._totals, self._messages = list(model.totals), list(model.messages)
        self._smoothings = np.array(formula.SMOOTHINGS, np.float32)[:, None, None]

    def learn(self, number: int) -> Prediction:
        """Score and then learn one of the messages."""
        (label, (_keys, sizes)), rows = self._examples[number], self.rows[number]
        fields, counts = self._model.fields, self.counts.take(rows, axis=0)
        scaled = np.multiply(counts.T, _scales(self._totals, self._messages), order="C")
        rival = formula.backed(scaled[0], scaled[-1], self._prior.take(rows))
        ratios = formula.log_ratio(scaled[1:], rival, self._smoothings, np.log)
        known, sums = arrays.by_field(fields, sizes, arrays.has_counts(counts), ratios)
        factors = formula.evidence(fields, sizes, [1.0] * len(fields))
        evidence = np.zeros((len(sums), len(scaled), 2))
        evidence[:, 1:] = (sums * factors) @ self._parts
        scores = evidence[0].sum(axis=1).tolist()
        self._totals[label] += formula.update(self.counts, rows, label, scores)
        self._messages[label] += 1
        return Prediction(evidence, known)

    def model(self) -> Model:
        """Return the model so far. It has empty rows, and its counts go on changing."""
        return self._model._replace(totals=tuple(self._totals), messages=tuple(self._messages))


def fit(
    classes: tuple[str, ...],
    fields: tuple[Field, ...],
    examples: Iterable[Example],
    prior: Table = NO_PRIOR,
) -> Fit:
    """Fit a model. The order matters: give the classes mixed, and always in the same way."""
    model = Model(classes, fields, (), (), (0.0,) * len(classes), (0,) * len(classes), prior=prior)
    frequency: Floats = np.zeros(0, np.float32)
    labels: list[int] = []
    spam: list[tuple[Sequence[int], Sequence[int]]] = []
    predictions = [np.zeros((0, len(formula.SMOOTHINGS), len(classes), 2))]
    for block in _blocks(examples):
        learner = Learner(model, block)
        was_live = arrays.has_counts(learner.counts)
        learned = [learner.learn(number) for number in range(len(block))]
        predictions.append(np.array([each.evidence for each in learned]))
        spam += [
            (keys.sizes, each.known)
            for (label, keys), each in zip(block, learned, strict=True)
            if label
        ]
        labels += [example.label for example in block]
        seen = np.bincount(np.concatenate(learner.rows), minlength=len(was_live)).astype(np.float32)
        seen[was_live] += frequency
        live = arrays.has_counts(learner.counts)
        model, frequency = arrays.only(learner.model(), live), seen[live]
    calibration, data_bits, scores = calibrate(
        np.concatenate(predictions), np.array(labels, np.intp)
    )
    shares = [formula.known_shares(fields, *each) for each in spam[len(spam) // 2 :][-_USUAL_OF:]]
    calibration = calibration._replace(usually_known=usual(shares))
    keep = _evidence_bits(model, frequency) >= TOKEN_BITS
    model = arrays.only(model, keep)._replace(calibration=calibration)
    leads = scores.max(axis=1, initial=0) - scores[np.arange(len(labels)), labels]
    disputed = int((leads[int(WARM_UP * len(labels)) :] > DISPUTED).sum() / (1 - WARM_UP))
    return Fit(model, int((~keep).sum()), data_bits, scores[:, -1].tolist(), disputed)


def usual(shares: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    """Return the median of each known share, unless there is none to go by."""
    whole, outside = np.median(shares or [(0, 0)], axis=0).tolist()
    return (whole, outside) if whole and outside else None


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
