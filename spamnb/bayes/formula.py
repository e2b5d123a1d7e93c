"""The mathematics of scoring and learning. docs/method.md gives the reasons.

    ratio(t) = log P(t | spam) - log P(t | ham)                      backed, log_ratio
    evidence = sum over fields of factor * (sum of its ratios)       evidence
    log-odds = log prior odds + evidence + padding + doubt           padding, doubt
    learning: counts(t, label) += surprise, for each token t         update

A `Number` is one float in a delivery, which loads no numpy, and a whole array elsewhere.
"""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import compress
from operator import mul, truediv
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Number = TypeVar("Number", float, "NDArray[np.floating]")

SMOOTHINGS = (0.4, 0.16, 1.0)  # pseudo-counts to average over; learning itself uses the first
WEIGHT_EXPONENT = 0.7  # a class's counts shrink by this power of all the weight that it has
MESSAGE_EXPONENT = 0.5  # and by this power of its number of messages
MOST_IMBALANCE = 12.0  # though none counts as fewer than this many times under the first class
PRIOR_WEIGHT = 2.5  # the pseudo-count of a token that one built-in message has
PRIOR_EXPONENT = 0.75  # how that grows with the messages that have it
FIELD_SCALE = 0.8  # brings the sum near true log-odds before any calibration
FIELD_EXPONENT = 0.65  # 0 would make a field's tokens independent witnesses, and 1 a single one
FIELD_OFFSET = 2.0  # keeps a field of one token from counting in full
PADDING_FROM, PADDING_FULL = 1.9, 2.4  # the evidence at which good words start and cease to count
SURE_ENOUGH = 3.9  # log-odds of 0.98, just short of the default spam cut-off
FAMILIARITY_EXPONENT = 7.0  # how fast trust falls as less of a message is known
LOPSIDEDNESS = 5.0  # trust is halved when the ham, squared, is only this many times the spam
THIN_HAM = 40.0  # is added to that spam, so that a handful of ham never suffices
THIN_SPAM = 3.0  # trust is also halved when there is only this much spam
LABEL_DOUBT = 0.2  # the odds of a label at which it is as likely a mistake as not
LEAST_CREDIBILITY = 0.1  # no label is disbelieved altogether
NEGLIGIBLE_WEIGHT = 0.02  # a message that surprises less is not counted


class Part(IntEnum):
    """Where in a message a field's tokens come from."""

    WORDS = 0  # of the body, which anyone can pad
    STYLE = 1  # of the body
    TRAITS = 2  # the subject, links, attachments and tricks
    HEADERS = 3


class Field(NamedTuple):
    """How one kind of token is weighed."""

    weight: float
    part: Part
    # If set, the field never favours ham, and its tokens start from this lean towards spam.
    suspicion: float | None = None


def class_scales(totals: Sequence[float], messages: Sequence[int]) -> list[float]:
    """Scale each class's counts, so that a large class does not win by its size.

    Few messages raise a class's counts, except the first's: thin ham is for `coverage`.
    """
    most, least = messages[0], messages[0] / MOST_IMBALANCE
    sizes = [
        WEIGHT_EXPONENT * math.log1p(total)
        + MESSAGE_EXPONENT * math.log1p(min(max(count, least), most))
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


def prior_count(messages: int) -> float:
    """Return the pseudo-count of a token that so many built-in messages have."""
    return PRIOR_WEIGHT * math.pow(messages, PRIOR_EXPONENT)


def backed(ham: Number, spam: Number, prior: Number) -> Number:
    """Make a token's ham count up from the prior, but never past its spam count.

    So the prior says that a token is no sign of spam. It gives no credit that a spam could borrow.
    """
    lacking: Number = positive(spam - ham)
    beyond: Number = positive(lacking - prior)
    made_up: Number = ham + lacking - beyond
    return made_up


def leaning(ratio: Number, suspicion: float) -> Number:
    """Return the ratio of a token that may not favour ham."""
    return positive(ratio + suspicion)


@lru_cache(maxsize=1 << 14)
def field_factor(field: Field, size: int) -> float:
    """Discount a field by its size: a long body is not that many independent witnesses."""
    # One more sign of deceit must not weaken the others.
    witnesses = size if field.suspicion is None else 0
    return field.weight * FIELD_SCALE * math.pow(witnesses + FIELD_OFFSET, -FIELD_EXPONENT)


def evidence(fields: Sequence[Field], sizes: Sequence[int], sums: Sequence[float]) -> list[float]:
    """Return the evidence of each field, from the sum of its ratios."""
    return list(map(mul, map(field_factor, fields, sizes), sums))


def padding(fields: Sequence[Field], weighed: Sequence[float]) -> float:
    """Return the credit of good words that is taken back, since the rest is plainly spam."""
    pairs = zip(fields, weighed, strict=True)
    credit = -sum(each for field, each in pairs if each < 0 and field.part == Part.WORDS)
    plainly = (sum(weighed) + credit - PADDING_FROM) / (PADDING_FULL - PADDING_FROM)
    return credit * min(max(plainly, 0.0), 1.0)


def known_shares(
    fields: Sequence[Field], sizes: Sequence[int], known: Sequence[int]
) -> tuple[float, float]:
    """Return the share of tokens that have counts: of all, and of those outside the body."""
    outside = [field.part > Part.STYLE for field in fields]
    return (
        sum(known) / max(sum(sizes), 1),
        sum(compress(known, outside)) / max(sum(compress(sizes, outside)), 1),
    )


def familiarity(shares: Sequence[float], usual: Sequence[float]) -> float:
    """Say, from 0 to 1, how like learned spam a message is. Padding lowers only the first share."""
    return math.pow(min(max(map(truediv, shares, usual)), 1.0), FAMILIARITY_EXPONENT)


def coverage(ham: int, spam: int) -> float:
    """Say, from 0 to 1, how well so much mail shows what good mail and spam have in common."""
    return 1 / (1 + LOPSIDEDNESS * (spam + THIN_HAM) / (ham + 2) ** 2 + THIN_SPAM / (spam + 1))


def doubt(total: float, trust: float) -> float:
    """Return what is taken off the part of the evidence that would junk a message."""
    return min(SURE_ENOUGH - total, 0.0) * (1 - trust)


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
