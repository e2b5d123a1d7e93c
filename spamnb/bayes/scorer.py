"""The one scorer: the log-odds of one class against a rival, and each token's share."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.model import SPAM_CLASSES, Calibration, FieldKeys, Model

_UNSEEN = (0.0, 0.0)
_KNOWN_BUT_EVEN = 1e-300  # a ratio of exactly 0 stands for an unknown token
_WORTH_PRELOADING = 30_000


class Share(NamedTuple):
    """What one token adds to the log-odds."""

    field: int
    position: int
    log_odds: float
    from_site: float
    counts: tuple[float, float]


class Scorer:
    """Scores class `target` against class `rival`, with a site model as the prior if given."""

    def __init__(
        self, model: Model, site: Model | None = None, target: int = 1, rival: int = 0
    ) -> None:
        self._model, self._site, self._pair = model, site, (target, rival)
        self._scales = self._scales_of(model, 1.0)
        self._calibration = model.calibration
        self.messages = model.messages
        self._site_scales = _UNSEEN
        if site is not None:
            own_weight, site_weight = model.calibration.own_weight, model.calibration.site_weight
            self._scales = self._scales_of(model, own_weight)
            self._site_scales = self._scales_of(site, site_weight)
            influence = site_weight / (site_weight + own_weight) if any(model.messages) else 1.0
            self._calibration = _blend(model.calibration, site.calibration, influence)
            pairs = zip(model.messages, site.messages, strict=True)
            self.messages = tuple(own + math.ceil(site_weight * theirs) for own, theirs in pairs)
        weights = self._calibration.smoothing_weights
        self._smoothings = [
            pair for pair in zip(formula.SMOOTHINGS, weights, strict=True) if pair[1]
        ]
        self.trust = formula.ham_trust(*self.messages) if model.classes == SPAM_CLASSES else 1.0
        self._look_up: Callable[[FieldKeys], list[list[float]]] = self._search

    def preload(self) -> None:
        """Work out every token's ratio now. Scores stay the same; many of them cost less."""
        from spamnb.bayes.ratio_table import RatioTable

        if self._look_up == self._search:
            models = [self._model] if self._site is None else [self._model, self._site]
            self._look_up = RatioTable(models, self._pair, self._ratio).look_up

    def evidence(self, message: FieldKeys) -> float:
        """Return the sum of all shares."""
        return self._doubted(self.raw_evidence(message), message)

    def raw_evidence(self, message: FieldKeys) -> float:
        """Return the sum of all shares as it is before thin training is allowed for."""
        return sum((factor * sum(ratios) for _index, factor, ratios in self._weigh(message)), 0.0)

    def shares(self, message: FieldKeys) -> list[Share]:
        """Return the share of each token that has one, and of every sign of deceit."""
        raw = self.raw_evidence(message)
        shrink = self._doubted(raw, message) / raw if raw else 1.0
        shares = []
        for index, factor, ratios in self._weigh(message):
            suspicion, scale = self._model.fields[index].suspicion, shrink * factor
            for position, ratio in enumerate(ratios):
                if abs(ratio) > _KNOWN_BUT_EVEN or suspicion is not None:
                    own, site = self._both_counts(message[index][position])
                    from_site = self._ratio(_UNSEEN, site)
                    if suspicion is not None and self._site is not None:
                        from_site = max(from_site + suspicion, 0.0)
                    shares.append(Share(index, position, scale * ratio, scale * from_site, own))
        return shares

    def _doubted(self, raw: float, message: FieldKeys) -> float:
        usually_known = (self._site or self._model).calibration.usually_known
        if not usually_known or raw <= formula.SURE_ENOUGH:
            return formula.doubted(raw, self.trust)
        unknown = sum(ratios.count(0.0) for ratios in self._look_up(message))
        known = 1 - unknown / sum(map(len, message))
        own_ham = 0 if self._site is None else self._model.messages[0]
        return formula.doubted(raw, self.trust * formula.site_trust(known, usually_known, own_ham))

    def _weigh(self, message: FieldKeys) -> Iterator[tuple[int, float, list[float]]]:
        """Yield each field's index, its factor, and the ratios of its tokens."""
        if sum(map(len, message)) > _WORTH_PRELOADING:
            self.preload()
        text_scale, header_scale = self._calibration.text_scale, self._calibration.header_scale
        # A model from an older tokenizer lacks the newer fields.
        fields = zip(self._model.fields, self._look_up(message), strict=False)
        for index, ((weight, suspicion, from_headers), ratios) in enumerate(fields):
            if not ratios:
                continue
            weight *= header_scale if from_headers else text_scale
            if suspicion is None:
                unknown = float(ratios.count(0.0))
                yield index, weight * formula.field_factor(len(ratios) - unknown, unknown), ratios
            else:
                # No discount by size: one more sign of deceit must not weaken the others.
                leaning = [max(ratio + suspicion, 0.0) for ratio in ratios]
                yield index, weight * formula.field_factor(0.0, 0.0), leaning

    def _search(self, message: FieldKeys) -> list[list[float]]:
        ratio = cache(self._ratio)
        return [
            [0.0 if own is site else ratio(own, site) for own, site in map(self._both_counts, keys)]
            for keys in message
        ]

    def _ratio(self, own: Sequence[float], site: Sequence[float] = _UNSEEN) -> float:
        """Return a token's log-probability ratio, averaged over the smoothings."""
        if own is site is _UNSEEN:
            return 0.0
        count, rival_count = own[0] * self._scales[0], own[1] * self._scales[1]
        total = 0.0
        for smoothing, weight in self._smoothings:
            pseudo = rival_pseudo = smoothing
            if site != _UNSEEN:
                pseudo, rival_pseudo = formula.site_pseudo_counts(
                    site[0] * self._site_scales[0], site[1] * self._site_scales[1], smoothing
                )
            total += weight * formula.log_ratio(count, rival_count, pseudo, rival_pseudo, math.log)
        return total or _KNOWN_BUT_EVEN

    def _both_counts(self, key: int) -> tuple[tuple[float, float], tuple[float, float]]:
        site = _UNSEEN if self._site is None else self._counts(self._site, key)
        return self._counts(self._model, key), site

    def _counts(self, model: Model, key: int) -> tuple[float, float]:
        row = model.find(key)
        return _UNSEEN if row is None else (row[self._pair[0]], row[self._pair[1]])

    def _scales_of(self, model: Model, weight: float) -> tuple[float, float]:
        scales = formula.class_scales(model.totals, model.messages)
        return scales[self._pair[0]] * weight, scales[self._pair[1]] * weight


def class_scorers(model: Model, site: Model | None = None) -> list[Scorer]:
    """Return a scorer for each class but the first, against the first."""
    return [Scorer(model, site, target, 0) for target in range(1, len(model.classes))]


def class_scores(scorers: Sequence[Scorer], message: FieldKeys) -> list[float]:
    """Return each class's log-probability, less that of the first."""
    return [0.0, *(scorer.raw_evidence(message) for scorer in scorers)]


def _blend(own: Calibration, site: Calibration, influence: float) -> Calibration:
    def mix(mine: float, theirs: float) -> float:
        return (1 - influence) * mine + influence * theirs

    return Calibration(
        tuple(map(mix, own.smoothing_weights, site.smoothing_weights)),
        mix(own.text_scale, site.text_scale),
        mix(own.header_scale, site.header_scale),
    )
