"""Giving a message the weight that it needs to be classified by its label."""

from collections.abc import Callable, Sequence

from spamnb.bayes import arrays
from spamnb.bayes.arrays import Floats
from spamnb.bayes.model import Example, Model
from spamnb.bayes.scorer import Scorer

LEAD = 3.0  # the least log-odds that a correction wins by, so that near copies follow
LEAST_MARGIN = 0.1  # by which it passes its cut-off,
MARGIN = 0.9  # and by which it aims to,
MOST_EVIDENCE = 3.9  # unless doubt would make that cost more evidence than this, past the cut-off
COMMON = 0.5  # a token with this much weight already says more about other mail
INCREMENTS = tuple(0.05 * 1.4**power for power in range(20))  # the weights added, one by one
ROUNDS = 3  # corrections may pull against each other


def correct(
    model: Model,
    corrections: Sequence[Example],
    scorers_of: Callable[[Model], Sequence[Scorer]],
    cutoffs: Sequence[float],
) -> Model:
    """Add weight until each message is past the cut-off of its class, given in log-odds."""
    if not corrections:
        return model
    ordered = sorted(corrections, key=lambda example: -example.label)  # ham has the last word
    model, rows = arrays.with_room(model, [example.keys for example in ordered])
    counts, scorers = arrays.arrays(model.table)[1], scorers_of(model)
    for _ in range(ROUNDS):
        changed = False
        for example, own_rows in zip(ordered, rows, strict=True):
            found = arrays.rows_of(scorers[0].tables, arrays.key_array(example.keys))
            changed |= _settle(scorers, example, found, cutoffs[example.label])
            counts[own_rows] = found[:, 1 : 1 + counts.shape[1]]
        if not changed:
            break
    return arrays.only(model, arrays.has_counts(arrays.rows(model)))


def _settle(scorers: Sequence[Scorer], example: Example, counts: Floats, cutoff: float) -> bool:
    """Add to a message's counts, most to the tokens particular to it. Say if it needed any."""
    label, (_keys, sizes) = example
    particular = 1 / (1 + (scorers[0].weight_in(list(counts.T)) / COMMON) ** 2)
    for done, weight in enumerate(INCREMENTS):
        scores, undoubted = [0.0], [0.0]
        for scorer in scorers:
            tally = arrays.tallied(scorer.fields, sizes, arrays.rated(counts, scorer.ratio))
            scores.append(scorer.log_odds(tally))
            undoubted.append(sum(scorer.evidence(tally)))
        margin = LEAST_MARGIN if undoubted[label] > cutoff + MOST_EVIDENCE else MARGIN
        if scores.pop(label) - max(scores) >= max(cutoff + margin, LEAD):
            return done > 0
        counts[:, 1 + label] += particular * weight / scorers[0].own_weight
    return True
