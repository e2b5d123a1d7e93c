"""How far a site model is to be trusted for one user."""

import math
from collections.abc import Iterable

from spamnb.bayes import formula
from spamnb.bayes.calibration import WRONG_LABELS
from spamnb.bayes.fit import Example
from spamnb.bayes.model import Model
from spamnb.bayes.scorer import Scorer


def balanced(model: Model, own_bits: float, site: Model, sample: Iterable[Example]) -> Model:
    """Weigh a model against a site's, by how well each predicted a sample of the user's mail.

    Leave corrections out of the sample: they are the site's mistakes by selection.
    """
    scorer = Scorer(site)
    scorer.preload()
    site_bits, sizes = 0.0, [0, 0]
    for example in sample:
        log_odds = scorer.evidence(example.field_keys())
        probability = formula.sigmoid(log_odds if example.label else -log_odds)
        site_bits -= math.log2(WRONG_LABELS + (1 - 2 * WRONG_LABELS) * probability)
        sizes[example.label] += 1
    own_bits *= sum(sizes) / max(sum(model.messages), 1)
    own_weight, site_weight = formula.site_balance(own_bits, site_bits, min(sizes))
    calibration = model.calibration._replace(own_weight=own_weight, site_weight=site_weight)
    return model._replace(calibration=calibration)
