"""What each field and rule is worth: the figures without it, on today's mail and on old mail."""

import sys
from ast import literal_eval
from importlib import import_module
from unittest import mock

import numpy as np

from spamnb.bayes import calibration, fit, formula
from spamnb.bayes.scorer import SpamScorer
from spamnb.tokens import fields, tokenizer
from spamnb.tokens.fields import FIELD_NAMES
from spamnb.training import fitting
from tests.bench import common, household

LEARNED, TESTED = 1000, 1500
RULES = {
    "nothing": (tokenizer, "VERSION", tokenizer.VERSION),
    "surprise weights": (formula, "surprise", lambda *_: 1.0),
    "plain counts": (calibration, "PLAIN_SHARES", np.zeros(1)),
    "doubting unlikely labels": (formula, "LABEL_DOUBT", 1e-12),
    "averaging": (calibration, "TEMPERATURE", 1e-6),
    "dropping tokens": (fit, "EXCHANGE_RATE", 1e12),
    "the prior": (formula, "backed", lambda ham, *_: ham),
    "padding": (formula, "padding", lambda *_: 0.0),
    "likeness": (formula, "LIKENESS", 0.0),
    "doubt": (formula, "doubt", lambda *_: 0.0),
}


def without_field(name):
    rows = [
        row._replace(weighing=row.weighing._replace(weight=0.0)) if row.name == name else row
        for row in fields.FIELDS
    ]
    return fields, "FIELDS", rows


def trials():
    """Return, for each column, lists of what is learned and what is tested."""
    old = [common.split(common.read_index("spamassassin"), seed)[0] for seed in (1, 2)]
    found = {"spamassassin": [[(each[:LEARNED], each[LEARNED:][:TESTED])] for each in old]}
    if (common.CORPORA / "household").exists():
        shop = list(household.shopper(0, False))
        found = {"Household": list(household.folds()), "No shop mail kept": shop} | found
    return found


def compare(patches):
    columns = trials()
    mail = {m for runs in columns.values() for run in runs for a, b in run for m in (*a, *b)}
    with common.spooled(sorted(mail)) as spool:
        examples = {item.source: spool.example(item) for item in spool.items}
        order = {item.source: item.identity for item in spool.items}

    def judge(learned, tested):
        formula.field_factor.cache_clear()
        sources = sorted((str(path) for _, path in learned if str(path) in order), key=order.get)
        scorer = SpamScorer(fitting.fitted(("ham", "spam"), map(examples.get, sources)).model)
        scorer.preload()
        scores = (scorer.log_odds(scorer.tally(examples[str(path)].keys)) for _, path in tested)
        return [(score >= formula.logit(0.99), score) for score in scores]

    def row(name):
        with mock.patch.object(*patches[name]):
            figures = [household.figures(runs, judge) for runs in columns.values()]
        return name, *("{:.1f}% / {:.2f}% / {:.2f}".format(*each) for each in figures)

    print("Caught / junked / 1-ROCA%")
    common.table(("Without", *columns), map(row, patches))


def main(constant=None, *values):
    """Given a constant, named as in `formula.FIELD_EXPONENT`, try values of it instead."""
    if constant:
        module, name = constant.split(".")
        compare(
            {v: (import_module(f"spamnb.bayes.{module}"), name, literal_eval(v)) for v in values}
        )
    else:
        compare(RULES | {name: without_field(name) for name in FIELD_NAMES})


if __name__ == "__main__":
    main(*sys.argv[1:])
