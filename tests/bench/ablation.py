"""What each field and mechanism is worth: 1-ROCA% without it."""

import math
import sys
from ast import literal_eval
from contextlib import ExitStack
from importlib import import_module
from statistics import mean
from unittest import mock

from spamnb.bayes import calibration, fit, formula
from spamnb.bayes.scorer import SpamScorer
from spamnb.tokens import fields, tokenizer
from spamnb.tokens.fields import FIELD_NAMES
from tests.bench import common

LEARNED, FEW, TESTED = 1000, 300, 3000
BEST_SETTING = (calibration, "TEMPERATURE", 1e-6)
MECHANISMS = {
    "surprise weights (plain counts instead)": (formula, "surprise", lambda *_: 1.0),
    "doubting unlikely labels": (formula, "LEAST_CREDIBILITY", 1.0),
    "averaging (the best setting instead)": BEST_SETTING,
    "averaging (one fixed setting instead)": (
        fit,
        "calibrate",
        lambda *data: (calibration.Calibration(), *calibration.calibrate(*data)[1:]),
    ),
    "dropping tokens": (fit, "EXCHANGE_RATE", math.inf),
}


def without_field(name):
    rows = [
        row._replace(weighing=row.weighing._replace(weight=0.0)) if row.name == name else row
        for row in fields.FIELDS
    ]
    return fields, "FIELDS", rows


def by_keys(mail, test, trained):
    scorer = SpamScorer(trained.model)
    scorer.preload()
    return [scorer.log_odds(scorer.tally(mail.example(item).keys)) for item in test]


def with_spelling(mail, test, trained):
    return [result.log_odds for result in common.classify(mail, test, trained)]


def row(corpora, name, patch, score=by_keys, learned=LEARNED, shuffles=4):
    def trial(task):
        mail = corpora[task[0]]
        items = common.split(mail.items, task[1])[0]
        test = items[LEARNED:][:TESTED]
        return common.roca(
            [item.label for item in test], score(mail, test, mail.fit(items[:learned]))
        )

    seeds = range(1, shuffles + 1)
    with mock.patch.object(*patch):
        areas = [
            mean(common.parallel(trial, [(n, seed) for seed in seeds])) for n in range(len(corpora))
        ]
    return name, *(f"{area:.4f}" for area in areas)


def vary(constant, values):
    """Print the row of each value of a constant, named as in `formula.FIELD_EXPONENT`."""
    module, name = constant.split(".")
    patches = [(import_module(f"spamnb.bayes.{module}"), name, literal_eval(v)) for v in values]
    with ExitStack() as stack:
        corpora = [stack.enter_context(common.corpus(name)) for name in common.available()]
        common.table((constant, *common.available()), (row(corpora, p[2], p) for p in patches))


def main():
    names, unchanged = common.available(), (tokenizer, "VERSION", tokenizer.VERSION)
    rows = [("nothing", unchanged, with_spelling), ("spelling recovery", unchanged)]
    rows += [*MECHANISMS.items(), *((name, without_field(name)) for name in FIELD_NAMES)]
    with ExitStack() as stack:
        corpora = [stack.enter_context(common.corpus(name)) for name in names]
        common.table(("Without", *names), (row(corpora, *each) for each in rows))
        thin = (("averaging", unchanged), ("the best setting", BEST_SETTING))
        common.table(
            (f"After {FEW} messages, with", *names),
            (row(corpora, *each, learned=FEW, shuffles=12) for each in thin),
        )


if __name__ == "__main__":
    vary(sys.argv[1], sys.argv[2:]) if sys.argv[1:] else main()
