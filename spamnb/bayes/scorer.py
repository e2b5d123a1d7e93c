"""Scoring with a model: the log-odds of one class against a rival, and each token's share."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import add
from typing import TYPE_CHECKING, NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.formula import Number
from spamnb.bayes.model import Keys, Model

if TYPE_CHECKING:
    from spamnb.bayes.arrays import RatioTable

_WORTH_PRELOADING = 30_000  # tokens in one message
_GRID = 2.0**24  # sums of ratios rounded to this are exact, so every way to add them agrees


class Tally(NamedTuple):
    """For each field of a message: its tokens, those with counts, and the sum of their ratios."""

    sizes: Sequence[int]
    known: Sequence[int]
    sums: Sequence[float]


class Share(NamedTuple):
    """What one token adds to the log-odds."""

    field: int
    position: int
    log_odds: float
    from_site: float
    counts: tuple[float, float]


class Scorer:
    """Scores class `target` against class `rival`."""

    def __init__(self, model: Model, target: int = 1, rival: int = 0) -> None:
        self.models: tuple[Model, ...] = (model,)  # a token's counts are theirs, side by side
        self.weights = [1.0] * len(model.classes)  # of each of those counts
        self.fields, self.calibration = model.fields, model.calibration
        self.messages, self._pair = model.messages, (target, rival)
        self._scales = formula.class_scales(model.totals, model.messages)
        self._table: RatioTable | None = None

    def preload(self) -> None:
        """Work out every token's ratio now. Scores stay the same; many of them cost less."""
        from spamnb.bayes.arrays import RatioTable

        self._table = self._table or RatioTable(self.models, self.ratio)

    def ratio(self, counts: Sequence[Number], log: Callable[[Number], Number]) -> Number:
        """Return a token's log-probability ratio, averaged over the smoothings."""
        total = counts[0] * 0.0
        for smoothing, weight in zip(
            formula.SMOOTHINGS, self.calibration.smoothing_weights, strict=True
        ):
            total += weight * formula.log_ratio(*self._scaled(counts, smoothing), smoothing, log)
        return (total * _GRID + 0.5) // 1 / _GRID

    def _scaled(self, counts: Sequence[Number], _smoothing: float) -> tuple[Number, Number]:
        target, rival = self._pair
        return counts[target] * self._scales[target], counts[rival] * self._scales[rival]

    def tally(self, message: Keys) -> Tally:
        """Look a message's tokens up."""
        if len(message.values) > _WORTH_PRELOADING:
            self.preload()
        if self._table:
            return Tally(message.sizes, *self._table.tally(self.fields, message))
        fields = list(self._search(message))
        known = [sum(map(any, counts)) for counts, _ratios in fields]
        return Tally(message.sizes, known, [sum(ratios) for _counts, ratios in fields])

    def evidence(self, tally: Tally) -> float:
        """Return the calibrated sum."""
        text, headers = formula.evidence(self.fields, *tally)
        return self.calibration.text_scale * text + self.calibration.header_scale * headers

    def trust(self, _tally: Tally) -> float:
        """Say, from 0 to 1, how far strong evidence for the target is believed."""
        return 1.0

    def log_odds(self, tally: Tally) -> float:
        """Return the sum of all shares."""
        return formula.doubted(self.evidence(tally), self.trust(tally))

    def shares(self, message: Keys) -> Iterator[Share]:
        """Yield the share of each token that has one, and of every sign of deceit."""
        tally = self.tally(message)
        shrink = self.log_odds(tally) / total if (total := self.evidence(tally)) else 1.0
        for index, (found, ratios) in enumerate(self._search(message)):
            field = self.fields[index]
            unit = tally._replace(sums=[float(other == index) for other in range(index + 1)])
            factor = shrink * self.evidence(unit)
            for position, (counts, ratio) in enumerate(zip(found, ratios, strict=True)):
                if ratio or field.suspicion is not None:
                    own = counts[self._pair[0]], counts[self._pair[1]]
                    from_site = factor * self._from_site(counts, field.suspicion)
                    yield Share(index, position, factor * ratio, from_site, own)

    def _from_site(self, _counts: Sequence[float], _suspicion: float | None) -> float:
        return 0.0

    def _search(self, message: Keys) -> Iterator[tuple[list[tuple[float, ...]], list[float]]]:
        """Yield each field's counts and ratios, without numpy."""
        # Tokens learned from the same messages have the same counts.
        ratio = cache(partial(self.ratio, log=math.log))
        for field, span in zip(self.fields, message.spans(), strict=False):
            counts, *others = (list(map(m.counts_of, message.values[span])) for m in self.models)
            for more in others:
                counts = list(map(add, counts, more))
            ratios = list(map(ratio, counts))
            if field.suspicion is not None:
                ratios = [formula.leaning(each, field.suspicion) for each in ratios]
            yield counts, ratios


class SpamScorer(Scorer):
    """Scores spam against ham, and doubts evidence that too little good mail has tested."""

    def trust(self, tally: Tally) -> float:
        """Say, from 0 to 1, how far this message may be junked."""
        trust, usual = formula.ham_trust(*self.messages), self.models[-1].calibration.usually_known
        if usual is None:
            return trust
        own_ham = sum(model.messages[0] for model in self.models[:-1])
        return trust * formula.familiarity(sum(tally.known) / sum(tally.sizes), usual, own_ham)


def class_scorers(model: Model) -> list[Scorer]:
    """Return a scorer for each class but the first, against the first."""
    return [Scorer(model, target) for target in range(1, len(model.classes))]
