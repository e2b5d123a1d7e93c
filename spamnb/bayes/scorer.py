"""The one scorer: the log-odds of one class against a rival, and each token's share."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.model import SPAM_CLASSES, Calibration, FieldKeys, Model

_UNSEEN = (0.0, 0.0)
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
            influence = formula.site_influence(sum(model.messages))
            self._site_scales = self._scales_of(site, influence)
            self._calibration = _blend(model.calibration, site.calibration, influence)
            self.messages = tuple(map(sum, zip(model.messages, site.messages, strict=True)))
        weights = self._calibration.smoothing_weights
        self._smoothings = [
            pair for pair in zip(formula.SMOOTHINGS, weights, strict=True) if pair[1]
        ]
        self.trust = formula.ham_trust(*self.messages) if model.classes == SPAM_CLASSES else 1.0
        self._look_up: Callable[[int], float | None] = self.token_ratio
        self._preloaded = False

    def preload(self) -> None:
        """Work out every token's ratio now. Scores stay the same; many of them cost less."""
        if self._preloaded:
            return
        ratio = cache(self._ratio)  # tokens learned from the same messages have the same counts
        counts = self._model.columns(*self._pair)
        if self._site is None:
            ratios = dict(zip(self._model.keys, map(ratio, counts), strict=True))
        else:
            own = dict(zip(self._model.keys, counts, strict=True))
            site = dict(zip(self._site.keys, self._site.columns(*self._pair), strict=True))
            ratios = {
                key: ratio(own.get(key, _UNSEEN), site.get(key, _UNSEEN)) for key in own | site
            }
        self._look_up, self._preloaded = ratios.get, True

    def token_ratio(self, key: int) -> float | None:
        """Return the log-probability ratio of a token, or None for an unknown one."""
        own, site = self._counts(self._model, key), self._counts(self._site, key)
        return None if own is site is None else self._ratio(own or _UNSEEN, site or _UNSEEN)

    def evidence(self, message: FieldKeys) -> float:
        """Return the sum of all shares."""
        return formula.doubted(self.raw_evidence(message), self.trust)

    def raw_evidence(self, message: FieldKeys) -> float:
        """Return the sum of all shares as it is before thin training is allowed for."""
        fields = (self._weigh(index, keys) for index, keys in self._fields(message))
        return sum((factor * sum(filter(None, ratios)) for factor, ratios in fields), 0.0)

    def shares(self, message: FieldKeys) -> list[Share]:
        """Return the share of each token that has one."""
        raw = self.raw_evidence(message)
        shrink = formula.doubted(raw, self.trust) / raw if raw else 1.0
        shares = []
        for index, keys in self._fields(message):
            factor, ratios = self._weigh(index, keys)
            suspicion = self._model.fields[index].suspicion
            for position, ratio in enumerate(ratios):
                if ratio is None:
                    continue
                site = self._counts(self._site, keys[position])
                from_site = self._ratio(_UNSEEN, site) if site else 0.0
                if site and suspicion is not None:
                    from_site = max(from_site + suspicion, 0.0)
                scale = shrink * factor
                own = self._counts(self._model, keys[position]) or _UNSEEN
                shares.append(Share(index, position, scale * ratio, scale * from_site, own))
        return shares

    def _fields(self, message: FieldKeys) -> list[tuple[int, Sequence[int]]]:
        # A model from an older tokenizer lacks the newer fields.
        return [item for item in enumerate(message[: len(self._model.fields)]) if item[1]]

    def _weigh(self, index: int, keys: Sequence[int]) -> tuple[float, Sequence[float | None]]:
        if len(keys) > _WORTH_PRELOADING:
            self.preload()
        weight, suspicion, from_headers = self._model.fields[index]
        weight *= self._calibration.header_scale if from_headers else self._calibration.text_scale
        ratios = list(map(self._look_up, keys))
        if suspicion is not None:
            # No discount by size here: one more sign must not weaken the others.
            leaning = [max((ratio or 0.0) + suspicion, 0.0) for ratio in ratios]
            return weight * formula.field_factor(0.0, 0.0), leaning
        unknown = ratios.count(None)
        return weight * formula.field_factor(float(len(keys) - unknown), unknown), ratios

    def _ratio(self, own: Sequence[float], site: Sequence[float] = _UNSEEN) -> float:
        count, rival_count = own[0] * self._scales[0], own[1] * self._scales[1]
        total = 0.0
        for smoothing, weight in self._smoothings:
            pseudo = rival_pseudo = smoothing
            if site is not _UNSEEN:
                pseudo, rival_pseudo = formula.site_pseudo_counts(
                    site[0] * self._site_scales[0], site[1] * self._site_scales[1], smoothing
                )
            total += weight * formula.log_ratio(count, rival_count, pseudo, rival_pseudo, math.log)
        return total

    def _counts(self, model: Model | None, key: int) -> tuple[float, float] | None:
        row = None if model is None else model.find(key)
        return None if row is None else (row[self._pair[0]], row[self._pair[1]])

    def _scales_of(self, model: Model, influence: float) -> tuple[float, float]:
        scales = formula.class_scales(model.totals, model.messages)
        return scales[self._pair[0]] * influence, scales[self._pair[1]] * influence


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
