"""A site's model as the prior under a user's own."""

import math
from collections.abc import Iterable, Sequence

from spamnb.bayes import formula
from spamnb.bayes.formula import SMOOTHING, Number
from spamnb.bayes.model import Example, Model
from spamnb.bayes.scorer import SpamScorer, scales_of

STRENGTH = 4.0  # the most that a site's counts of one token add up to
LEVEL_LEAD = 3.0  # favours the user, whose first messages were predicted from nothing
SITE_BITS, OWN_BITS = 0.2, 3.0  # added to each side, so that a few messages decide nothing
SHARPNESS = 3.0  # how fast the one that predicts worse fades
LEAST_OWN_WEIGHT = 0.03  # the user's counts always say something
MESSAGES_TO_OVERTURN = 2.0  # of the rarer class, before the site may fall below half
WARINESS, WARY_UNTIL = 0.25, 100  # how far unfamiliar mail is doubted, until the user has this ham
_SITE_COLUMN = 5  # in a token's row, after the prior's count and the user's four


class SiteScorer(SpamScorer):
    """The site's counts take the place of the smoothing."""

    def __init__(self, model: Model, site: Model) -> None:
        super().__init__(model)
        self.tables = (*self.tables, site.table, site.plain)
        own, theirs = model.calibration, site.calibration
        self.own_weight, self._site_weight = own.own_weight, own.site_weight
        self._scales = scales_of(model, 1, own.own_weight)
        self._site_scales = scales_of(site, _SITE_COLUMN, own.site_weight)
        pairs = zip(model.messages, site.messages, strict=True)
        self.messages = tuple(ours + math.ceil(own.site_weight * others) for ours, others in pairs)
        share = own.site_weight / (own.site_weight + own.own_weight) if any(model.messages) else 1

        def mix(mine: float, others: float) -> float:
            return (1 - share) * mine + share * others

        # A site that predicts the user's mail badly does not make up for their having little.
        together = formula.coverage(
            self.messages[0], self.messages[1], mix(own.ordinary, theirs.ordinary)
        )
        self.coverage = 1 / mix(1 / self.coverage, 1 / together)
        leading = own if share < 0.5 and own.usually_known else theirs
        self.calibration = leading._replace(
            # The site may never have seen good mail of this user's kind.
            wariness=max(leading.wariness, WARINESS * (1 - model.messages[0] / WARY_UNTIL)),
            plain_share=mix(own.plain_share, theirs.plain_share),
            text_scale=mix(own.text_scale, theirs.text_scale),
            header_scale=mix(own.header_scale, theirs.header_scale),
        )
        if (mine := own.usually_known) and (others := theirs.usually_known):
            # Both sets of counts make tokens known, so more is usual than with either.
            usual = max(mine[0], others[0]), max(mine[1], others[1])
            self.calibration = self.calibration._replace(usually_known=usual)

    def _counts(self, row: Sequence[Number], kind: int) -> tuple[Number, Number]:
        spam, ham = super()._counts(row, kind)
        site_spam, site_ham = (n + SMOOTHING for n in self._scaled(row, self._site_scales[kind]))
        # The same ratio in a bounded sum. The smoothing is added back by the formula.
        bound = STRENGTH / (formula.positive(site_ham + site_spam - STRENGTH) + STRENGTH)
        return spam + site_spam * bound - SMOOTHING, ham + site_ham * bound - SMOOTHING

    def weight_in(self, row: Sequence[Number]) -> Number:
        """Count the site's weight too."""
        at_site = row[_SITE_COLUMN] + row[_SITE_COLUMN + 1]
        return super().weight_in(row) + at_site * self._site_weight

    def _from_site(self, row: Sequence[float], field: formula.Field) -> float:
        alone = (row[0], *[0.0] * (_SITE_COLUMN - 1), *row[_SITE_COLUMN:])
        return formula.one_sided(self.ratio(alone, math.log), field)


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
