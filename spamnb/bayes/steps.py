"""Changing a fitted model by single messages."""

from collections.abc import Sequence

import numpy as np

from spamnb.bayes import formula
from spamnb.bayes.fit import Example, arrays, weight_of, with_arrays
from spamnb.bayes.model import SPAM_CLASSES, Calibration, FieldKeys, Model
from spamnb.bayes.scorer import class_scorers, class_scores

# The lead in log-odds that a correction wins for its label. It lies well past the cut-offs,
# so that near copies follow.
_LEAD, _SPAM_LEAD, _MOST_SPAM_LEAD = 3.0, 5.5, 8.5
_INCREMENTS = tuple(0.05 * 1.4**power for power in range(14))
_ROUNDS = 3


def step(model: Model, example: Example) -> Model:
    """Learn one more message, as the fit would have."""
    plain = class_scorers(model._replace(calibration=Calibration()))
    weight = weight_of(class_scores(plain, example.field_keys()), example.label)
    totals, messages = list(model.totals), list(model.messages)
    totals[example.label] += weight
    messages[example.label] += 1
    model = model._replace(totals=tuple(totals), messages=tuple(messages))
    return _add(model, example, weight) if weight else model


def correct(model: Model, site: Model | None, corrections: Sequence[Example]) -> Model:
    """Give each correction the weight that it needs to be classified by its label."""
    # Corrections may pull against each other. Ham has the last word.
    ordered = sorted(corrections, key=lambda example: -example.label)
    own_weight = 1.0 if site is None else model.calibration.own_weight
    for _ in range(_ROUNDS):
        before = model
        for example in ordered:
            message = example.field_keys()
            for weight in _INCREMENTS:
                if _is_settled(model, site, message, example.label):
                    break
                model = _add(model, example, weight / own_weight)
        if model is before:
            break
    return model


def _is_settled(model: Model, site: Model | None, message: FieldKeys, label: int) -> bool:
    scorers = class_scorers(model, site)
    scores = class_scores(scorers, message)
    lead = scores.pop(label) - max(scores)
    if model.classes == SPAM_CLASSES and label == 1:
        return formula.doubted(lead, scorers[0].trust) >= _SPAM_LEAD or lead >= _MOST_SPAM_LEAD
    return lead >= _LEAD


def _add(model: Model, example: Example, weight: float) -> Model:
    keys, counts = arrays(model)
    wanted = np.sort(example.keys)
    rows = keys.searchsorted(wanted)
    missing = keys.searchsorted(wanted, "right") == rows
    keys = np.insert(keys, rows[missing], wanted[missing])
    counts = np.insert(counts, rows[missing], 0, axis=0)
    counts[keys.searchsorted(wanted), example.label] += weight
    return with_arrays(model, keys, counts)
