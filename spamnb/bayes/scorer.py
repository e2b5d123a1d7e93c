"""Scoring with a model: the log-odds of one class against a rival, and each token's share."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from operator import add, mul
from typing import TYPE_CHECKING, NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.formula import Number, Part
from spamnb.bayes.model import Keys, Model, Table

if TYPE_CHECKING:
    from spamnb.bayes.arrays import Search

_WORTH_PRELOADING = 30_000  # searching for so many tokens takes as long as preloading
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
        self.tables: tuple[Table, ...] = (model.prior, model.table)  # a token's row spans them all
        self.weights = [0.0] + [1.0] * len(model.classes)  # of each count in such a row
        self.fields, self.calibration = model.fields, model.calibration
        self.messages, self.pair = model.messages, (target, rival)
        self._scales = formula.class_scales(model.totals, model.messages)
        self._prior_weight = 1.0
        self._searched = 0
        self._arrays: Search | None = None

    def preload(self, *, is_changing: bool = False) -> None:
        """Use numpy from now on. Scores stay the same; many of them cost less."""
        from spamnb.bayes.arrays import RatioTable, Search

        # A table for each of many folders would take more memory than it is worth.
        if is_changing or len(self.messages) > 2:
            self._arrays = Search(self.tables)
        elif not self._arrays:
            self._arrays = RatioTable(self.tables, self.ratio)

    def ratio(self, counts: Sequence[Number], log: Callable[[Number], Number]) -> Number:
        """Return a token's log-probability ratio, averaged over the smoothings."""
        total = counts[0] * 0.0
        for smoothing, weight in zip(
            formula.SMOOTHINGS, self.calibration.smoothing_weights, strict=True
        ):
            total += weight * formula.log_ratio(*self._scaled(counts, smoothing), smoothing, log)
        return (total * _GRID + 0.5) // 1 / _GRID

    def _scaled(self, counts: Sequence[Number], _smoothing: float) -> tuple[Number, Number]:
        (target, other), scales = self.pair, self._scales
        count, rival = counts[1 + target] * scales[target], counts[1 + other] * scales[other]
        return count, formula.backed(rival, count, counts[0] * self._prior_weight)

    def tally(self, message: Keys) -> Tally:
        """Look a message's tokens up."""
        if not self._arrays:
            self._searched += len(message.values) * (len(self.messages) - 1)  # once for each class
            if self._searched > _WORTH_PRELOADING:
                self.preload()
        if self._arrays:
            return Tally(message.sizes, *self._arrays.tally(self.fields, message, self.ratio))
        fields = list(self._search(message))
        known = [sum(any(row[1:]) for row in counts) for counts, _ratios in fields]
        return Tally(message.sizes, known, [sum(ratios) for _counts, ratios in fields])

    def evidence(self, tally: Tally) -> list[float]:
        """Return the calibrated evidence of each field."""
        weighed = formula.evidence(self.fields, tally.sizes, tally.sums)
        return list(map(mul, weighed, self._field_scales))

    @cached_property
    def _field_scales(self) -> list[float]:
        scales = self.calibration.text_scale, self.calibration.header_scale
        return [scales[field.part == Part.HEADERS] for field in self.fields]

    def log_odds(self, tally: Tally) -> float:
        """Return the sum of all shares."""
        return sum(self.evidence(tally))

    def shares(self, message: Keys) -> Iterator[Share]:
        """Yield the share of each token that has one, and of every sign of deceit."""
        factors = self.evidence(Tally(message.sizes, known=(), sums=[1.0] * len(self.fields)))
        for index, (found, ratios) in enumerate(self._search(message)):
            suspicion, factor = self.fields[index].suspicion, factors[index]
            for position, (counts, ratio) in enumerate(zip(found, ratios, strict=True)):
                if ratio or suspicion is not None:
                    own = counts[1 + self.pair[0]], counts[1 + self.pair[1]]
                    from_site = factor * self._from_site(counts, suspicion)
                    yield Share(index, position, factor * ratio, from_site, own)

    def _from_site(self, _counts: Sequence[float], _suspicion: float | None) -> float:
        return 0.0

    def _search(self, message: Keys) -> Iterator[tuple[list[tuple[float, ...]], list[float]]]:
        """Yield each field's counts and ratios, without numpy."""
        # Tokens learned from the same messages have the same counts.
        ratio = cache(partial(self.ratio, log=math.log))
        for field, span in zip(self.fields, message.spans(), strict=True):
            counts, *others = (list(map(t.counts_of, message.values[span])) for t in self.tables)
            for more in others:
                counts = list(map(add, counts, more))
            ratios = list(map(ratio, counts))
            if field.suspicion is not None:
                ratios = [formula.leaning(each, field.suspicion) for each in ratios]
            yield counts, ratios


class SpamScorer(Scorer):
    """Scores spam against ham. It sees through padding, and doubts what little mail has tested."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._coverage = formula.coverage(*model.messages)

    def trust(self, tally: Tally) -> tuple[float, float]:
        """Return how familiar the message is, and how well the ham covers the spam."""
        shares = formula.known_shares(self.fields, tally.sizes, tally.known)
        usual = self.calibration.usually_known
        return formula.familiarity(shares, usual) if usual else 1.0, self._coverage

    def reckon(self, tally: Tally) -> tuple[float, float, float]:
        """Return the tokens' evidence, and the shares of padding and of doubt."""
        weighed = self.evidence(tally)
        total, padding = sum(weighed), formula.padding(self.fields, weighed)
        is_sure = total + padding > formula.SURE_ENOUGH
        trust = math.prod(self.trust(tally)) if is_sure else 1.0
        return total, padding, formula.doubt(total + padding, trust)

    def log_odds(self, tally: Tally) -> float:
        """Return the sum of all shares."""
        return sum(self.reckon(tally))


def class_scorers(model: Model) -> list[Scorer]:
    """Return a scorer for each class but the first, against the first."""
    return [Scorer(model, target) for target in range(1, len(model.classes))]
