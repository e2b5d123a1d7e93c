"""The mathematics of scoring and learning. docs/method.md gives the reasons.

    ratio(t) = log P(t | spam) - log P(t | ham)                      log_ratio
    evidence = sum over fields of factor * (sum of its ratios)       evidence
    log-odds = log prior odds + doubted(evidence)                    doubted
    learning: counts(t, label) += surprise, for each token t         update

A `Number` is one float in a delivery, which loads no numpy, and a whole array elsewhere.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Number = TypeVar("Number", float, "NDArray[np.floating]")

SMOOTHINGS = (0.4, 0.16, 1.0)  # pseudo-counts to average over; learning itself uses the first
WEIGHT_EXPONENT = 0.6  # a class's counts shrink by this power of all the weight that it has
MESSAGE_EXPONENT = 0.3  # and by this power of its number of messages
FIELD_SCALE = 0.42  # brings the sum near true log-odds before any calibration
FIELD_EXPONENT = 0.65  # 0 would make a field's tokens independent witnesses, and 1 a single one
FIELD_OFFSET = 2.0  # keeps a field of one token from counting in full
UNKNOWN_SIZE = 0.5  # what a token without counts adds to its field's size
SURE_ENOUGH = 3.9  # log-odds of 0.98, just short of the default spam cut-off
LEAST_HAM = 2.0  # the ham that trust starts from
ENOUGH_HAM = 40.0  # the ham that earns half of our trust,
HAM_FOR_SPAM = 4.0  # with this much more for the square root of the spam
FAMILIARITY_EXPONENT = 8.0  # how fast trust falls as a site knows less of a message
FAMILIARITY_HAM = 20.0  # the user's own ham at which that doubt is halved
LABEL_DOUBT = 0.2  # the odds of a label at which it is as likely a mistake as not
LEAST_CREDIBILITY = 0.1  # no label is disbelieved altogether
NEGLIGIBLE_WEIGHT = 0.02  # a message that surprises less is not counted


class Field(NamedTuple):
    """How one kind of token is weighed."""

    weight: float
    # If set, the field never favours ham, and its tokens start from this lean towards spam.
    suspicion: float | None = None
    from_headers: bool = False


def class_scales(totals: Sequence[float], messages: Sequence[int]) -> list[float]:
    """Scale each class's counts, so that a large class does not win by its size.

    Few messages raise a class's counts, except the first's: thin ham is for `trust`.
    """
    sizes = [
        WEIGHT_EXPONENT * math.log1p(total) + MESSAGE_EXPONENT * math.log1p(min(count, messages[0]))
        for total, count in zip(totals, messages, strict=True)
    ]
    mean = sum(sizes) / len(sizes)
    return [math.exp(mean - size) for size in sizes]


def log_ratio(
    count: Number, rival_count: Number, smoothing: Number | float, log: Callable[[Number], Number]
) -> Number:
    """Return log P(token | class) - log P(token | rival), from scaled counts."""
    return log((count + smoothing) / (rival_count + smoothing))


def positive(value: Number) -> Number:
    """Return the greater of a value and 0."""
    return (value + abs(value)) / 2


def leaning(ratio: Number, suspicion: float) -> Number:
    """Return the ratio of a token that may not favour ham."""
    return positive(ratio + suspicion)


def field_factor(field: Field, size: int, known: int) -> float:
    """Discount a field by its size: a long body is not that many independent witnesses."""
    # One more sign of deceit must not weaken the others.
    witnesses = known + UNKNOWN_SIZE * (size - known) if field.suspicion is None else 0
    return field.weight * FIELD_SCALE * math.pow(witnesses + FIELD_OFFSET, -FIELD_EXPONENT)


def evidence(
    fields: Sequence[Field], sizes: Sequence[int], known: Sequence[int], sums: Sequence[float]
) -> tuple[float, float]:
    """Return the evidence of the text and of the headers, from each field's sum of ratios."""
    parts = [0.0, 0.0]
    # A model from an older tokenizer lacks the newer fields.
    for field, size, count, total in zip(fields, sizes, known, sums, strict=False):
        if total:
            parts[field.from_headers] += field_factor(field, size, count) * total
    return parts[0], parts[1]


def ham_trust(ham: int, spam: int) -> float:
    """Say, from 0 to 1, how well so much ham shows all that good mail can look like."""
    return (ham + LEAST_HAM) / (ham + ENOUGH_HAM + HAM_FOR_SPAM * math.sqrt(spam + 1))


def familiarity(known: float, usually_known: float, own_ham: int) -> float:
    """Say, from 0 to 1, how far a site may junk a message of whose tokens it knows this share."""
    exponent = FAMILIARITY_EXPONENT / (1 + (own_ham / FAMILIARITY_HAM) ** 2)
    return math.pow(known / usually_known, exponent) if known < usually_known else 1.0


def doubted(total: float, trust: float) -> float:
    """Shrink the part of the evidence that would junk a message."""
    return min(total, SURE_ENOUGH + (total - SURE_ENOUGH) * trust)


def surprise(probability: float, classes: int) -> float:
    """Return the weight of a message, given the probability that its label was given.

    The model stores only what it could not predict. Between two classes, a label that it finds
    wildly unlikely is more probably a mistake, and weighs less again, but never nothing: a few
    such messages together must still win.
    """
    credibility = probability / (probability + LABEL_DOUBT * (1 - probability))
    weight = (1 - probability) * (max(credibility, LEAST_CREDIBILITY) if classes == 2 else 1)
    return weight if weight >= NEGLIGIBLE_WEIGHT else 0.0


def update(
    counts: "NDArray[np.float32]", rows: "NDArray[np.intp]", label: int, scores: Sequence[float]
) -> float:
    """Learn the message whose tokens lie in `rows` and got these scores. Return its weight."""
    if weight := surprise(softmax(scores)[label], len(scores)):
        counts[rows, label] += weight
    return weight


def logit(probability: float) -> float:
    """Return the log-odds of a probability."""
    return math.log(probability) - math.log1p(-probability)


def sigmoid(log_odds: float) -> float:
    """Return the probability of so many log-odds."""
    return softmax((log_odds, 0.0))[0]


def softmax(scores: Sequence[float]) -> list[float]:
    """Return the probability of each class, from log-probabilities that lack a constant."""
    top = max(scores)
    odds = [math.exp(score - top) for score in scores]
    total = sum(odds)
    return [value / total for value in odds]
