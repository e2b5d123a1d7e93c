"""Changing a fitted model by single messages."""

from collections.abc import Sequence

import numpy as np

from spamnb.bayes import formula
from spamnb.bayes.fit import Example, Floats, arrays, weight_of, with_arrays
from spamnb.bayes.model import SPAM_CLASSES, Calibration, FieldKeys, Model
from spamnb.bayes.scorer import class_scorers, class_scores

# The lead in log-odds that a correction wins for its label. It lies well past the cut-offs,
# so that near copies follow.
_LEAD, _SPAM_LEAD, _MOST_SPAM_LEAD = 3.0, 5.5, 8.5
_INCREMENTS = tuple(0.05 * 1.4**power for power in range(20))
_COMMON = 0.5  # a token with this much weight already says more about other mail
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
    for _ in range(_ROUNDS):
        before = model
        for example in ordered:
            model = _settle(model, site, example)
        if model is before:
            break
    return model


def _settle(model: Model, site: Model | None, example: Example) -> Model:
    """Add weight until the message has its label, most of it to the tokens particular to it."""
    message = example.field_keys()
    if _is_settled(model, site, message, example.label):
        return model
    own_weight = 1.0 if site is None else model.calibration.own_weight
    seen = own_weight * _total_counts(model, example)
    if site is not None:
        seen += model.calibration.site_weight * _total_counts(site, example)
    particular = 1 / (1 + (seen / _COMMON) ** 2)
    for weight in _INCREMENTS:
        model = _add(model, example, particular * weight / own_weight)
        if _is_settled(model, site, message, example.label):
            break
    return model


def _total_counts(model: Model, example: Example) -> Floats:
    return np.array([sum(model.find(key) or ()) for key in example.keys.tolist()], np.float32)


def _is_settled(model: Model, site: Model | None, message: FieldKeys, label: int) -> bool:
    scorers = class_scorers(model, site)
    if model.classes == SPAM_CLASSES and label == 1:
        within_reach = formula.doubted(_MOST_SPAM_LEAD, scorers[0].trust)
        return scorers[0].evidence(message) >= min(_SPAM_LEAD, within_reach)
    scores = class_scores(scorers, message)
    return scores.pop(label) - max(scores) >= _LEAD


def _add(model: Model, example: Example, weight: float | Floats) -> Model:
    keys, counts = arrays(model)
    wanted = np.sort(example.keys)
    rows = keys.searchsorted(wanted)
    missing = keys.searchsorted(wanted, "right") == rows
    keys = np.insert(keys, rows[missing], wanted[missing])
    width = len(model.classes)
    counts = np.insert(counts, (rows[missing] * width).repeat(width), 0).reshape(-1, width)
    counts[keys.searchsorted(example.keys), example.label] += weight
    return with_arrays(model, keys, counts)
