"""A site's model as the prior under a user's own."""

import math
from collections.abc import Iterable, Sequence

from spamnb.bayes import formula
from spamnb.bayes.formula import Number
from spamnb.bayes.model import Calibration, Example, Model
from spamnb.bayes.scorer import SpamScorer

STRENGTH = 4.0  # the most that a site's counts of one token add up to
LEVEL_LEAD = 3.0  # the user's bits include those spent before there was anything to know
SITE_BITS, OWN_BITS = 0.2, 3.0  # added to each side, so that a few messages decide nothing
SHARPNESS = 3.0  # how fast the one that predicts worse fades
LEAST_OWN_WEIGHT = 0.03  # the user's counts always say something
MESSAGES_TO_OVERTURN = 2.0  # of the rarer class, before the site may fall below half


class SiteScorer(SpamScorer):
    """The site's counts take the place of the smoothing."""

    def __init__(self, model: Model, site: Model) -> None:
        super().__init__(model)
        self.tables, own = (*self.tables, site.table), model.calibration
        self.weights = [0.0] + [own.own_weight] * 2 + [own.site_weight] * 2
        self._prior_weight, self._site_weight = own.own_weight, own.site_weight
        site_scales = formula.class_scales(site.totals, site.messages)
        self._site_scales = [scale * own.site_weight for scale in site_scales]
        self._scales = [scale * own.own_weight for scale in self._scales]
        pairs = zip(model.messages, site.messages, strict=True)
        self.messages = tuple(ours + math.ceil(own.site_weight * others) for ours, others in pairs)
        share = own.site_weight / (own.site_weight + own.own_weight) if any(model.messages) else 1

        def mix(mine: float, theirs: float) -> float:
            return (1 - share) * mine + share * theirs

        # A site that predicts the user's mail badly does not make up for their having little.
        self._coverage = 1 / mix(1 / self._coverage, 1 / formula.coverage(*self.messages))
        self.calibration = Calibration(
            tuple(map(mix, own.smoothing_weights, site.calibration.smoothing_weights)),
            mix(own.text_scale, site.calibration.text_scale),
            mix(own.header_scale, site.calibration.header_scale),
        )
        usual = [each.calibration.usually_known for each in (model, site)]
        if (mine := usual[0] or usual[1]) and (theirs := usual[1] or usual[0]):
            mixed = mix(mine[0], theirs[0]), mix(mine[1], theirs[1])
            self.calibration = self.calibration._replace(usually_known=mixed)

    def _scaled(self, counts: Sequence[Number], smoothing: float) -> tuple[Number, Number]:
        spam, ham = super()._scaled(counts, smoothing)
        site_ham, site_spam = counts[3] * self._site_scales[0], counts[4] * self._site_scales[1]
        site_ham = formula.backed(site_ham, site_spam, counts[0] * self._site_weight) + smoothing
        site_spam = site_spam + smoothing
        # The same ratio in a bounded sum. The smoothing is added back by the formula.
        bound = STRENGTH / (formula.positive(site_ham + site_spam - STRENGTH) + STRENGTH)
        return spam + site_spam * bound - smoothing, ham + site_ham * bound - smoothing

    def _from_site(self, counts: Sequence[float], suspicion: float | None) -> float:
        ratio = self.ratio((counts[0], 0.0, 0.0, *counts[3:]), math.log)
        return ratio if suspicion is None else formula.leaning(ratio, suspicion)


def spam_scorer(model: Model, site: Model | None) -> SpamScorer:
    """Return the scorer of a spam model, with or without a site's."""
    return SpamScorer(model) if site is None else SiteScorer(model, site)


def balanced(model: Model, own_bits: float, site: Model, sample: Iterable[Example]) -> Model:
    """Weigh a model against a site's, by how well each predicted a sample of the user's mail.

    Leave corrections out of the sample: they are the site's mistakes by selection.
    """
    from spamnb.bayes.calibration import credible

    scorer = SpamScorer(site._replace(prior=model.prior))
    scorer.preload()
    site_bits, sizes = 0.0, [0, 0]
    for label, keys in sample:
        log_odds = scorer.log_odds(scorer.tally(keys))
        site_bits -= math.log2(credible(formula.sigmoid(log_odds if label else -log_odds)))
        sizes[label] += 1
    own_bits *= sum(sizes) / max(sum(model.messages), 1)
    lead = math.pow(LEVEL_LEAD * (site_bits + SITE_BITS) / (own_bits + OWN_BITS), SHARPNESS)
    least_site_weight = 1 / (1 + math.pow(min(sizes) / MESSAGES_TO_OVERTURN, SHARPNESS))
    calibration = model.calibration._replace(
        own_weight=min(max(lead, LEAST_OWN_WEIGHT), 1.0),
        site_weight=min(max(1 / lead, least_site_weight), 1.0),
    )
    return model._replace(calibration=calibration)
