"""Scoring with a model: the log-odds of one class against a rival, and each token's share."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate, chain
from operator import add, mul
from typing import TYPE_CHECKING, NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.formula import Number, Part
from spamnb.bayes.model import Keys, Model, Table, Tally

if TYPE_CHECKING:
    from spamnb.bayes.arrays import Search

_WORTH_PRELOADING = 30_000  # searching for so many tokens takes as long as preloading
_GRID = 2.0**24  # sums of ratios rounded to this are exact, so every way to add them agrees


class Share(NamedTuple):
    """What one token adds to the log-odds."""

    field: int
    position: int
    log_odds: float
    from_site: float
    counts: tuple[float, float]  # weighted
    messages: tuple[int, int]


class Reckoning(NamedTuple):
    """The parts of a spam score."""

    evidence: float
    padding: float
    likeness: float
    doubt: float


class Scales(NamedTuple):
    """How to read one kind of count in a token's row."""

    column: int  # of the first class
    classes: list[float]
    prior: float


def scales_of(model: Model, column: int, weight: float) -> tuple[Scales, Scales]:
    """Return the scales of a model's weighted and plain counts, which start at a column."""
    weighted = [weight * each for each in formula.weighted_scales(model.totals, model.messages)]
    plain = [weight * each for each in formula.plain_scales(model.messages)]
    prior = weight * formula.plain_prior_scale(model.messages)
    return Scales(column, weighted, weight), Scales(column + len(plain), plain, prior)


class Scorer:
    """Scores class `target` against class `rival`."""

    def __init__(self, model: Model, target: int = 1, rival: int = 0) -> None:
        # A token's row spans them all.
        self.tables: tuple[Table, ...] = (model.prior, model.table, model.plain)
        self.fields, self.calibration = model.fields, model.calibration
        self.messages, self.pair = model.messages, (target, rival)
        self.own_weight = 1.0
        self._scales = scales_of(model, 1, 1.0)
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

    def ratio(self, row: Sequence[Number], log: Callable[[Number], Number]) -> Number:
        """Return a token's log-probability ratio, mixed from its weighted and plain counts."""
        weighted, plain = (formula.log_ratio(*self._counts(row, kind), log) for kind in (0, 1))
        total = weighted + self.calibration.plain_share * (plain - weighted)
        return (total * _GRID + 0.5) // 1 / _GRID

    def _counts(self, row: Sequence[Number], kind: int) -> tuple[Number, Number]:
        return self._scaled(row, self._scales[kind])

    def _scaled(self, row: Sequence[Number], scales: Scales) -> tuple[Number, Number]:
        count, rival = (row[scales.column + each] * scales.classes[each] for each in self.pair)
        return count, formula.backed(rival, count, row[0] * scales.prior)

    def weight_in(self, row: Sequence[Number]) -> Number:
        """Return how much weight a token has in all, which is how common it is."""
        return sum(row[2 : 1 + len(self.messages)], row[1]) * self.own_weight

    def tally(self, message: Keys) -> Tally:
        """Look a message's tokens up."""
        if not self._arrays:
            self._searched += len(message.values) * (len(self.messages) - 1)  # once for each class
            if self._searched > _WORTH_PRELOADING:
                self.preload()
        if self._arrays:
            return self._arrays.tally(self.fields, message, self.ratio)
        fields = list(self._search(message))
        known = [sum(any(row[1:]) for row in rows) for rows, _ratios in fields]
        ratios = [each for _rows, each in fields]
        return Tally(message.sizes, known, list(map(sum, ratios)), list(chain(*ratios)))

    def evidence(self, tally: Tally) -> list[float]:
        """Return the calibrated evidence of each field."""
        sizes = formula.witnesses(tally.sizes, tally.known, self.calibration.usual_sizes)
        return list(map(mul, formula.evidence(self.fields, sizes, tally.sums), self._field_scales))

    @cached_property
    def _field_scales(self) -> list[float]:
        scales = self.calibration.text_scale, self.calibration.header_scale
        return [scales[field.part == Part.HEADERS] for field in self.fields]

    def log_odds(self, tally: Tally) -> float:
        """Return the sum of all shares."""
        return sum(self.evidence(tally))

    def shares(self, message: Keys) -> Iterator[Share]:
        """Yield the share of each token that has one, or is in a field that never favours ham."""
        factors = self.evidence(self.tally(message)._replace(sums=[1.0] * len(self.fields)))
        (target, rival), plain = self.pair, self._scales[1].column
        for index, (rows, ratios) in enumerate(self._search(message)):
            field, factor = self.fields[index], factors[index]
            for position, (row, ratio) in enumerate(zip(rows, ratios, strict=True)):
                if ratio or field.suspicion is not None:
                    counts = row[1 + target], row[1 + rival]
                    messages = int(row[plain + target]), int(row[plain + rival])
                    from_site = factor * self._from_site(row, field)
                    yield Share(index, position, factor * ratio, from_site, counts, messages)

    def _from_site(self, _row: Sequence[float], _field: formula.Field) -> float:
        return 0.0

    def _search(self, message: Keys) -> Iterator[tuple[list[tuple[float, ...]], list[float]]]:
        """Yield each field's rows and ratios, without numpy."""
        # Tokens learned from the same messages have the same counts.
        ratio = cache(partial(self.ratio, log=math.log))
        for field, span in zip(self.fields, message.spans(), strict=True):
            rows, *others = (list(map(t.counts_of, message.values[span])) for t in self.tables)
            for more in others:
                rows = list(map(add, rows, more))
            yield rows, [formula.one_sided(each, field) for each in map(ratio, rows)]


class SpamScorer(Scorer):
    """Scores spam against ham. It sees through padding, and doubts what little mail has tested."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.coverage = formula.coverage(
            model.messages[0], model.messages[1], model.calibration.ordinary
        )

    def familiarity(self, tally: Tally) -> float:
        """Say, from 0 to 1, whether as much of a message is known as of the usual spam."""
        if not (usual := self.calibration.usually_known):
            return 0.0
        shares = formula.known_shares(self.fields, *tally[:2], self.calibration.usual_sizes)
        return formula.familiarity(shares, usual)

    def reckon(self, tally: Tally) -> Reckoning:
        """Return the tokens' evidence, and the shares of the rules."""
        weighed = self.evidence(tally)
        total, credit = sum(weighed), formula.credit(self.fields, weighed)
        padding = credit if tally.is_unchecked else formula.padding(total, credit)
        trust = (familiarity := self.familiarity(tally)) * self.coverage
        likeness = formula.likeness(total + padding, trust, self.calibration.usual_evidence)
        trust = self.coverage * math.pow(familiarity, self.calibration.wariness)
        doubt = formula.doubt(total + padding + likeness, trust)
        return Reckoning(total, padding, likeness, doubt)

    def log_odds(self, tally: Tally) -> float:
        """Return the sum of all shares."""
        return sum(self.reckon(tally))

    def most_log_odds(self, tally: Tally) -> float:
        """Return the most that a message could score with any of its words or links left out."""
        weighed = self.evidence(tally)
        for number, end in enumerate(accumulate(tally.sizes)):
            if (field := self.fields[number]).part <= Part.LINKS:
                most = formula.most_evidence(field, tally.ratios[end - tally.sizes[number] : end])
                weighed[number] = most * self._field_scales[number]
        total = sum(weighed)
        return total + formula.likeness(total, self.coverage, self.calibration.usual_evidence)


def class_scorers(model: Model) -> list[Scorer]:
    """Return a scorer for each class but the first, against the first."""
    return [Scorer(model, target) for target in range(1, len(model.classes))]
