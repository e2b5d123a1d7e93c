"""How well scores and verdicts match the true classes."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes import formula
from spamnb.errors import SpamnbError
from spamnb.judging.classifier import Result
from spamnb.labels import SPAM_CLASSES, Verdict

_ROUND_CUTOFFS = (0.99, 0.995, 0.998, 0.999, 0.9995, 0.9999, 0.99999)
_Z_95 = 1.96


class Rate(NamedTuple):
    """A share of some messages, with its 95% Wilson interval."""

    mistakes: int
    of: int
    rate: float
    low: float
    high: float


class Bin(NamedTuple):
    """Messages of about the same probability, and how many of them were spam."""

    messages: int
    probability: float
    spam_share: float


def rate(count: int, of: int) -> Rate:
    """Return a rate with its interval."""
    if not of:
        return Rate(0, 0, 0.0, 0.0, 1.0)
    centre = (count + _Z_95**2 / 2) / (of + _Z_95**2)
    reach = _Z_95 * math.sqrt(count * (of - count) / of + _Z_95**2 / 4) / (of + _Z_95**2)
    return Rate(count, of, count / of, max(centre - reach, 0.0), min(centre + reach, 1.0))


class Scores:
    """Scores by true class, where higher means spam."""

    def __init__(self, labels: Sequence[int], scores: Sequence[float]) -> None:
        values, is_spam = np.array(scores, np.float64), np.array(labels, bool)
        self.ham: NDArray[np.float64] = np.sort(values[~is_spam])
        self.spam: NDArray[np.float64] = np.sort(values[is_spam])
        if not len(self.ham) or not len(self.spam):
            raise SpamnbError("evaluation needs both ham and spam; give some of each")

    def roc_area_above(self) -> float:
        """Return 1-ROCA in percent: how often a ham outscores a spam, ties counting half."""
        below = self.spam.searchsorted(self.ham, "left") + self.spam.searchsorted(self.ham, "right")
        return float(50 * below.sum() / (len(self.ham) * len(self.spam)))

    def threshold(self, false_positives: float) -> float:
        """Return the score that at most this share of ham exceeds."""
        return float(self.ham[-1 - int(false_positives * len(self.ham))])

    def missed_at(self, false_positives: float) -> float:
        """Return the percentage of spam missed where this share of ham is junked."""
        return float(100 * (self.spam <= self.threshold(false_positives)).mean())


def calibration_bins(labels: Sequence[int], probabilities: Sequence[float]) -> list[Bin]:
    """Return the occupied ones of ten equal bins of probability."""
    values, is_spam = np.array(probabilities), np.array(labels)
    bins = np.minimum((values * 10).astype(int), 9)
    chosen = (bins == number for number in np.unique(bins))
    return [
        Bin(int(one.sum()), float(values[one].mean()), float(is_spam[one].mean())) for one in chosen
    ]


def calibration_error(bins: list[Bin]) -> float:
    """Return the expected calibration error."""
    gaps = sum(each.messages * abs(each.probability - each.spam_share) for each in bins)
    return gaps / sum(each.messages for each in bins)


def measure(
    labels: Sequence[int], results: Sequence[Result], base_rate: float
) -> dict[str, object]:
    """Return the figures of a replay, as `eval --json` prints them."""
    scores = Scores(labels, [result.log_odds for result in results])
    pairs = [
        (SPAM_CLASSES[label], result.verdict) for label, result in zip(labels, results, strict=True)
    ]
    verdicts = Counter(pairs)
    bins = calibration_bins(labels, [result.probability for result in results])
    return {
        "messages": {Verdict.HAM: len(scores.ham), Verdict.SPAM: len(scores.spam)},
        "one_minus_roca_percent": scores.roc_area_above(),
        "missed_percent_at_0.1_percent_false_positives": scores.missed_at(0.001),
        "missed_percent_at_1_percent_false_positives": scores.missed_at(0.01),
        "calibration_error": calibration_error(bins),
        "verdicts": {
            truth: {
                verdict: verdicts[truth, verdict]
                for verdict in (Verdict.HAM, Verdict.UNSURE, Verdict.SPAM)
            }
            for truth in SPAM_CLASSES
        },
        "base_rate": base_rate,
        "overall": _mistakes(pairs, base_rate),
        "last_third": _mistakes(pairs[len(pairs) * 2 // 3 :], base_rate),
        "suggested_spam_cutoff": _suggested_cutoff(scores),
    }


def _mistakes(pairs: Sequence[tuple[str, str]], base_rate: float) -> dict[str, object]:
    totals, counts = Counter(truth for truth, _verdict in pairs), Counter(pairs)
    junked = rate(counts[Verdict.HAM, Verdict.SPAM], totals[Verdict.HAM])
    missed = rate(totals[Verdict.SPAM] - counts[Verdict.SPAM, Verdict.SPAM], totals[Verdict.SPAM])
    caught = base_rate * (1 - missed.rate) * bool(missed.of)

    def precision(false_positives: float) -> float | None:
        return caught / (caught + (1 - base_rate) * false_positives) if caught else None

    return {
        "false_positives": junked._asdict(),
        "misses": missed._asdict(),
        "precision": precision(junked.rate),
        "precision_at_least": precision(junked.high),
    }


def _suggested_cutoff(scores: Scores) -> float:
    """Return the lowest round cut-off that junked at most 0.1% of ham.

    None is below the default, which is what keeps unfamiliar mail out of Junk.
    """
    needed = formula.sigmoid(scores.threshold(0.001))
    return next((cutoff for cutoff in _ROUND_CUTOFFS if cutoff > needed), 1.0)
