"""The mathematics of scoring and learning. docs/method.md gives the reasons.

    share(t) = calibration * field_factor(field of t) * log_ratio(t)
    log-odds = log prior odds + doubted(sum of share(t))

Functions typed with `Number` take one float when scoring and whole arrays when fitting.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Number = TypeVar("Number", float, "NDArray[np.float32]")

# Pseudo-counts to average over. Learning itself uses the first.
SMOOTHINGS = (0.4, 0.16, 1.0)

_LABEL_DOUBT, _LEAST_CREDIBILITY = 0.2, 0.1
_NEGLIGIBLE_WEIGHT = 0.02
_SITE_STRENGTH = 4.0
SURE_ENOUGH = 3.9  # log-odds of 0.98, just short of the default spam cut-off


def class_scales(totals: Sequence[float], messages: Sequence[int]) -> list[float]:
    """Scale each class's counts, so that a large class does not win by its size.

    Few messages raise a class's counts, except the first's: thin ham is for `doubted`.
    """
    sizes = [
        0.6 * math.log(1 + total) + 0.3 * math.log(1 + min(count, messages[0]))
        for total, count in zip(totals, messages, strict=True)
    ]
    mean = sum(sizes) / len(sizes)
    return [math.exp(mean - size) for size in sizes]


def log_ratio(
    count: Number,
    rival_count: Number,
    pseudo: Number,
    rival_pseudo: Number,
    log: Callable[[Number], Number],
) -> Number:
    """Return log P(token | class) - log P(token | rival), from scaled counts."""
    return log((count + pseudo) / (rival_count + rival_pseudo))


def field_factor(known: Number, unknown: Number) -> Number:
    """Discount a field by its size: a long body is not that many independent witnesses."""
    factor: Number = 0.42 / (known + 0.5 * unknown + 2) ** 0.65
    return factor


def surprise(probability: float, classes: int) -> float:
    """Return the weight of a message, given the probability that its label was given.

    The model stores only what it could not predict. Between ham and spam, a label that it finds
    wildly unlikely is more probably a mistake, and weighs less again, but never nothing: a few
    such messages together must still win.
    """
    credibility = probability / (probability + _LABEL_DOUBT * (1 - probability))
    weight = (1 - probability) * (max(credibility, _LEAST_CREDIBILITY) if classes == 2 else 1)
    return weight if weight >= _NEGLIGIBLE_WEIGHT else 0.0


def ham_trust(ham: int, spam: int) -> float:
    """Say, from 0 to 1, how well so much ham shows all that good mail can look like."""
    return (ham + 2) / (ham + 40 + 4 * math.sqrt(spam + 1))


def site_trust(known: float, usually_known: float, own_ham: int) -> float:
    """Say, from 0 to 1, how far a site may junk a message of whose tokens it knows this share.

    A site that has seen a language only in spam takes a new user's good mail for spam. What gives
    that away is how little of the message it knows. The doubt fades as the user's ham is learned.
    """
    return math.pow(min(known / usually_known, 1.0), 8 / (1 + (own_ham / 20) ** 2))


def doubted(evidence: float, trust: float) -> float:
    """Shrink the part of the evidence that would junk a message."""
    return min(evidence, SURE_ENOUGH + (evidence - SURE_ENOUGH) * trust)


def site_balance(own_bits: float, site_bits: float, rarest_class: int) -> tuple[float, float]:
    """Return the weights of the user's counts and of a site's, from how each predicted the user.

    The user's own bits include those spent before there was anything to know, so the two are
    level when the site needs a third as many. A few messages cannot overturn a site.
    """
    lead: float = 3 * (site_bits + 0.2) / (own_bits + 3)
    least_site_weight = 1 / (1 + (rarest_class / 2) ** 3)
    return min(max(lead**3, 0.03), 1.0), min(max(lead**-3, least_site_weight), 1.0)


def site_pseudo_counts(count: float, rival_count: float, smoothing: float) -> tuple[float, float]:
    """Turn a site's counts into pseudo-counts of the same ratio and a bounded sum."""
    bound = min(1.0, _SITE_STRENGTH / (count + rival_count + 2 * smoothing))
    return (count + smoothing) * bound, (rival_count + smoothing) * bound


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
