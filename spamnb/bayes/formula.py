"""The mathematics of scoring and learning. docs/method.md gives the reasons.

    ratio(t) = log P(t | spam) - log P(t | ham)                         backed, log_ratio
    evidence = sum over fields of factor * (sum of its ratios)          witnesses, evidence
    log-odds = log prior odds + evidence + padding + likeness + doubt   padding, likeness, doubt
    learning: counts(t, label) += surprise, for each token t            surprise

Each token has two counts in each class: one weighted by surprise, and a plain one. Its ratio is
a mix of the two. `make ablation` shows what each rule here is worth.

A `Number` is one float in a delivery, which loads no numpy, and a whole array elsewhere.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, compress
from operator import mul, truediv
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Number = TypeVar("Number", float, "NDArray[np.floating]")

SMOOTHING = 0.4  # the pseudo-count that every token has in each class
WEIGHT_EXPONENT = 0.7  # a class's weighted counts shrink by this power of all its weight
MESSAGE_EXPONENT = 0.5  # and by this power of its number of messages
MOST_IMBALANCE = 12.0  # but no class counts as over this many times smaller than ham
PRIOR_WEIGHT = 2.5  # the pseudo-count of a token that one built-in or deleted message has
PRIOR_EXPONENT = 0.75  # how that grows with the messages that have it
PRIOR_MESSAGES = 20  # among plain counts, a pseudo-count of 1 is one message in so many
FIELD_SCALE = 0.65  # brings the sum near true log-odds before any calibration
FIELD_EXPONENT = 0.7  # 0 would make a field's tokens independent witnesses, and 1 a single one
PADDING_FROM = 1.0  # the other evidence at which good words start to lose their credit
FAMILIARITY_EXPONENT = 14.0  # how fast familiarity falls as less of a message is known
LIKENESS = 10.0  # the most that being as familiar as the usual spam adds
EASY_SPAM = 2.1  # that is halved where most spam gets this much evidence without it
SURE_ENOUGH = 3.9  # log-odds of 0.98, just short of the default spam cut-off
LOPSIDEDNESS = 9.0  # trust is halved when the ham, squared, is only this many times the spam
THIN_HAM = 30.0  # is added to that spam, so that a handful of ham never suffices
ORDINARY_MAIL = 21.0  # trust is also halved when the built-in good mail gets this much evidence
LABEL_DOUBT = 0.2  # the odds of a label at which it is as likely a mistake as not
NEGLIGIBLE_WEIGHT = 0.02  # a message that surprises less gets no weight


class Part(IntEnum):
    """Where in a message a field's tokens come from."""

    WORDS = 0  # of the body, which anyone can pad
    STYLE = 1  # of the body
    LINKS = 2
    TRAITS = 3  # the subject, attachments and tricks
    HEADERS = 4


class Field(NamedTuple):
    """How one kind of token is weighed."""

    weight: float
    part: Part
    # If set, the field never favours ham, and its tokens start from this lean towards spam.
    suspicion: float | None = None
    never_accuses: bool = False  # the reverse: it never favours spam


def weighted_scales(totals: Sequence[float], messages: Sequence[int]) -> list[float]:
    """Scale each class's weighted counts, so that a large class does not win by its size.

    A class with few messages has its counts raised. The first class, ham, never has: too little
    ham is made up for by `coverage` instead.
    """
    most, least = messages[0], messages[0] / MOST_IMBALANCE
    return _evened(
        [
            WEIGHT_EXPONENT * math.log1p(total)
            + MESSAGE_EXPONENT * math.log1p(min(max(count, least), most))
            for total, count in zip(totals, messages, strict=True)
        ]
    )


def plain_scales(messages: Sequence[int]) -> list[float]:
    """Scale each class's plain counts to what they would be in classes of one size."""
    return _evened(list(map(math.log1p, messages)))


def _evened(log_sizes: list[float]) -> list[float]:
    mean = sum(log_sizes) / len(log_sizes)
    return [math.exp(mean - size) for size in log_sizes]


def plain_prior_scale(messages: Sequence[int]) -> float:
    """Scale the prior's pseudo-counts to that same size."""
    return plain_scales(messages)[0] * (messages[0] + 1) / PRIOR_MESSAGES


def log_ratio(count: Number, rival_count: Number, log: Callable[[Number], Number]) -> Number:
    """Return log P(token | class) - log P(token | rival), from scaled counts."""
    return log((count + SMOOTHING) / (rival_count + SMOOTHING))


def positive(value: Number) -> Number:
    """Return the greater of a value and 0."""
    return (value + abs(value)) / 2


def prior_count(messages: Number) -> Number:
    """Return the pseudo-count of a token that so many built-in or deleted messages have."""
    count: Number = PRIOR_WEIGHT * messages**PRIOR_EXPONENT
    return count


def backed(ham: Number, spam: Number, prior: Number) -> Number:
    """Make a token's ham count up from the prior, but never past its spam count.

    So the prior says that a token is no sign of spam. It gives no credit that a spam could borrow.
    """
    lacking: Number = positive(spam - ham)
    beyond: Number = positive(lacking - prior)
    made_up: Number = ham + lacking - beyond
    return made_up


def one_sided(ratio: Number, field: Field) -> Number:
    """Return a token's ratio in a field that may favour only one class."""
    if field.suspicion is not None:
        return positive(ratio + field.suspicion)
    return -positive(-ratio) if field.never_accuses else ratio


def witnesses(sizes: Sequence[int], known: Sequence[int], usual: Sequence[int]) -> Sequence[int]:
    """Return how many tokens each field is taken to have.

    Unknown tokens count only up to the field's usual size, so a sender cannot drown it in them.
    """
    return list(map(max, known, map(min, sizes, usual))) if usual else sizes


@lru_cache(maxsize=1 << 14)
def field_factor(field: Field, size: int) -> float:
    """Discount a field by its size: a long body is not that many independent witnesses."""
    # A field that never favours ham is not discounted, or a sender could dilute it by adding to it.
    size = size if field.suspicion is None else 0
    return field.weight * FIELD_SCALE * math.pow(size + 2, -FIELD_EXPONENT)


def evidence(fields: Sequence[Field], sizes: Sequence[int], sums: Sequence[float]) -> list[float]:
    """Return the evidence of each field, from the sum of its ratios."""
    return list(map(mul, map(field_factor, fields, sizes), sums))


def most_evidence(field: Field, ratios: Iterable[float]) -> float:
    """Return the most evidence of spam that any selection of a field's tokens could give.

    Adding tokens can only raise it, so hidden ones cannot lower it.
    """
    sums = accumulate(sorted((ratio for ratio in ratios if ratio > 0), reverse=True))
    return max((field_factor(field, size) * top for size, top in enumerate(sums, 1)), default=0.0)


def credit(fields: Sequence[Field], weighed: Sequence[float]) -> float:
    """Return what the body's good words take off the score."""
    pairs = zip(fields, weighed, strict=True)
    return -sum(each for field, each in pairs if each < 0 and field.part == Part.WORDS)


def padding(total: float, credit: float) -> float:
    """Return the credit of good words that is taken back, since the rest leans to spam."""
    return credit * min(max(total + credit - PADDING_FROM, 0.0), 1.0)


def known_shares(
    fields: Sequence[Field], sizes: Sequence[int], known: Sequence[int], usual: Sequence[int]
) -> tuple[float, float]:
    """Return the share of tokens that have counts: of all, and of those outside the body."""
    # A field that nothing has been learned of, as after an upgrade, says nothing of a message.
    used = list(map(bool, usual)) or [bool(field.weight) for field in fields]
    outside = [
        is_used and field.part > Part.STYLE for field, is_used in zip(fields, used, strict=True)
    ]
    whole, rest = (
        sum(compress(known, each)) / max(sum(compress(sizes, each)), 1) for each in (used, outside)
    )
    return whole, rest


def familiarity(shares: Sequence[float], usual: Sequence[float]) -> float:
    """Say, from 0 to 1, whether as much of a message is known as of the usual spam."""
    return math.pow(min(max(map(truediv, shares, usual)), 1.0), FAMILIARITY_EXPONENT)


def likeness(total: float, trust: float, usual_evidence: float) -> float:
    """Return what is added to a familiar message that leans to spam.

    Where good mail is from known senders and scores far below 0, while each spam is new and scores
    near it, a slight lean is already a strong sign. Unfamiliar mail gets none of this, so a sender
    who adds nonsense can lose this and no more.
    """
    return LIKENESS / (1 + (usual_evidence / EASY_SPAM) ** 2) * trust * sigmoid(total - 1)


def coverage(ham: int, spam: int, ordinary: float) -> float:
    """Say, from 0 to 1, how well the learned ham shows what good mail can look like.

    `ordinary` is the evidence that the built-in good mail gets from the user's own counts.
    """
    thinness = 1 + LOPSIDEDNESS * (spam + THIN_HAM) / (ham + 2) ** 2 + 1 / (spam + 1)
    return 1 / thinness / (1 + (ordinary / ORDINARY_MAIL) ** 4)


def doubt(total: float, trust: float) -> float:
    """Return what is taken off the part of the evidence that would junk a message."""
    return min(SURE_ENOUGH - total, 0.0) * (1 - trust)


def surprise(probability: float, classes: int) -> float:
    """Return the weight of a message, given the probability that its label was given.

    Between two classes, a label that seems wildly unlikely is more probably a mistake. It weighs
    less again, down to a tenth, so that a few such messages together still win.
    """
    credibility = probability / (probability + LABEL_DOUBT * (1 - probability))
    weight = (1 - probability) * (max(credibility, 0.1) if classes == 2 else 1)
    return weight if weight >= NEGLIGIBLE_WEIGHT else 0.0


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
