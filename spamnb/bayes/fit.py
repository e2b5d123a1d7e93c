"""Fitting counts: each message in turn is scored, then learned by how much it surprised."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes import arrays, formula
from spamnb.bayes.arrays import Floats
from spamnb.bayes.calibration import WARM_UP, calibrate
from spamnb.bayes.formula import Field, Part
from spamnb.bayes.model import NO_PRIOR, Example, Keys, Model, Table
from spamnb.bayes.scorer import Scorer, scales_of
from spamnb.parallel import batches

TOKEN_BITS = 160  # a key, and two counts of each kind
EXCHANGE_RATE = 50  # the stored bits that one bit of evidence about the labels pays for,
REFERENCE_MESSAGES, RATE_EXPONENT = 6000, 0.75  # at this size; and how it falls with more mail
DISPUTED = 1.5  # the log-odds by which a score must go against a label
_BLOCK_TOKENS = 1 << 21  # keys of messages that are held in memory at a time
USUAL_OF = 300  # spams, from which the usual size and familiarity of a spam are taken

# Given a token's weighted and plain counts, side by side, says whether a model would keep it.
IsKept = Callable[[Floats], NDArray[np.bool_]]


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
        self._model, self._rows = arrays.with_room(model, [example.keys for example in examples])
        keys, self._counts = arrays.arrays(self._model.table)
        self._plain = arrays.arrays(self._model.plain)[1]
        self._prior = np.zeros(len(keys), np.float32)
        rows, is_there = arrays.find(keys, (prior := arrays.arrays(model.prior))[0])
        self._prior[rows[is_there]] = prior[1][is_there, 0]
        self._parts = np.eye(2)[[int(field.part == Part.HEADERS) for field in model.fields]]
        self._examples = examples
        self._totals, self._messages = list(model.totals), list(model.messages)

    def learn(self, number: int) -> tuple[NDArray[np.float64], float]:
        """Score and then learn one of the messages. Return its evidence and its weight.

        The evidence has the shape (weighted or plain, classes, text or headers).
        """
        (label, (_keys, sizes)), rows = self._examples[number], self._rows[number]
        fields, scales = self._model.fields, scales_of(self.model(), 0, 1.0)
        scaled = np.empty((2, len(self._totals), len(rows)), np.float32)
        for kind, counts in enumerate((self._counts, self._plain)):
            factors = np.array(scales[kind].classes, np.float32)[:, None]
            np.multiply(counts.take(rows, axis=0).T, factors, out=scaled[kind])
        prior = np.array([[each.prior] for each in scales], np.float32) * self._prior.take(rows)
        rival = formula.backed(scaled[:, 0], scaled[:, -1], prior)
        sums = arrays.by_field(
            fields, sizes, formula.log_ratio(scaled[:, 1:], rival[:, None], np.log)
        )
        evidence = np.zeros((2, len(self._totals), 2))
        factors = np.array(formula.evidence(fields, sizes, [1.0] * len(fields)))
        evidence[:, 1:] = np.einsum("kcf,f,fp->kcp", sums, factors, self._parts)
        scores = evidence[0].sum(axis=1).tolist()
        if weight := formula.surprise(formula.softmax(scores)[label], len(scores)):
            self._counts[:, label][rows] += weight
        self._plain[:, label][rows] += 1
        self._totals[label] += weight
        self._messages[label] += 1
        return evidence, weight

    def model(self) -> Model:
        """Return the model so far. It has empty rows, and its counts go on changing."""
        return self._model._replace(totals=tuple(self._totals), messages=tuple(self._messages))


def fit(
    classes: tuple[str, ...],
    fields: tuple[Field, ...],
    examples: Iterable[Example],
    prior: Table = NO_PRIOR,
    junked: Sequence[Keys] = (),
) -> Fit:
    """Fit a model. The order matters: give the classes mixed, and always in the same way.

    `junked` is spam that is not learned, because only our own verdict says that it is spam. It
    adds no count, but it shows what is usual: the spam that a user labels is the hardest.
    """
    width = len(classes)
    model = Model(classes, fields, (), (), (), (0.0,) * width, (0,) * width, prior=prior)
    labels: list[int] = []
    spam: deque[tuple[Keys, float]] = deque(maxlen=USUAL_OF)
    predictions, dropped = [np.zeros((0, 2, width, 2))], 0
    for block in batches(examples, lambda example: len(example.keys.values) / _BLOCK_TOKENS):
        # To bound memory, drop the tokens that only one message had, if it surprised nobody.
        rows = arrays.rows(model)
        is_lasting = arrays.has_counts(rows[:, :width]) | (arrays.total(rows[:, width:]) > 1)
        learner = Learner(arrays.only(model, is_lasting), block)
        dropped += (~is_lasting).sum()
        evidence, weights = zip(*map(learner.learn, range(len(block))), strict=True)
        predictions.append(np.array(evidence))
        spam += [(keys, w) for (label, keys), w in zip(block, weights, strict=True) if label]
        labels += [example.label for example in block]
        model = learner.model()
    calibration, bits, scores = calibrate(np.concatenate(predictions), np.array(labels, np.intp))
    model = model._replace(calibration=calibration)
    is_kept = partial(_pays_its_way, model._replace(keys=(), counts=(), frequencies=()))
    if width == 2:
        model = with_usual(model, [*spam, *((keys, None) for keys in junked)], is_kept)
    keep = is_kept(arrays.rows(model))
    leads = scores.max(axis=1, initial=0) - scores[np.arange(len(labels)), labels]
    disputed = int((leads[int(WARM_UP * len(labels)) :] > DISPUTED).sum() / (1 - WARM_UP))
    dropped += (~keep).sum()
    return Fit(arrays.only(model, keep), int(dropped), bits, scores[:, -1].tolist(), disputed)


def with_usual(model: Model, spam: Sequence[tuple[Keys, float | None]], is_kept: IsKept) -> Model:
    """Note how large a spam's fields usually are, and how much of a new one is usually known.

    Each spam that was learned comes with its weight, and is taken out of the counts in turn.
    """
    if not spam:
        return model
    sizes = np.array([keys.sizes for keys, _weight in spam])
    quartiles = np.maximum(np.ceil(np.percentile(sizes, 75, axis=0)), sizes.any(axis=0))
    usual_sizes = tuple(quartiles.astype(int).tolist())
    model = model._replace(calibration=model.calibration._replace(usual_sizes=usual_sizes))
    scorer, lengths = Scorer(model), sizes.sum(axis=1, dtype=np.intp)
    rows = arrays.rows_of(scorer.tables, np.concatenate([arrays.key_array(k) for k, _ in spam]))
    own = np.array(
        [(0, 0, weight or 0, 0, weight is not None) for _keys, weight in spam], np.float32
    )
    rows = (rows - own.repeat(lengths, axis=0)).clip(0)
    rows[~is_kept(rows[:, 1:]), 1:] = 0
    found = (np.split(each, lengths.cumsum()[:-1]) for each in arrays.rated(rows, scorer.ratio))
    tallies = [
        arrays.tallied(model.fields, keys.sizes, (is_known, ratios))
        for (keys, _weight), is_known, ratios in zip(spam, *found, strict=True)
    ]
    shares = [formula.known_shares(model.fields, *tally[:2], usual_sizes) for tally in tallies]
    whole, outside = np.median(shares, axis=0).tolist()
    calibration = model.calibration._replace(
        usually_known=(whole, outside) if whole and outside else None,
        usual_evidence=max(float(np.percentile(list(map(scorer.log_odds, tallies)), 25)), 0.0),
    )
    return model._replace(calibration=calibration)


def step(model: Model, examples: Sequence[Example]) -> Model:
    """Learn more messages, as the fit would have."""
    learner = Learner(model, examples)
    for number in range(len(examples)):
        learner.learn(number)
    return learner.model()


def _pays_its_way(model: Model, rows: Floats) -> NDArray[np.bool_]:
    """Mark the tokens whose evidence about the labels is worth the bits that they take."""
    columns = [np.zeros(len(rows), np.float32), *np.ascontiguousarray(rows.T)]
    width = len(model.classes)
    ratios = [columns[0], *(Scorer(model, c).ratio(columns, np.log) for c in range(1, width))]
    bits = np.ptp(ratios, axis=0) / math.log(2) * arrays.total(rows[:, width:])
    rate = EXCHANGE_RATE * (REFERENCE_MESSAGES / max(sum(model.messages), 1)) ** RATE_EXPONENT
    return np.asarray(bits * rate >= TOKEN_BITS)
