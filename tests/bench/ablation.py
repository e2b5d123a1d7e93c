"""What each field and mechanism is worth: 1-ROCA% without it."""

import math
from contextlib import ExitStack
from statistics import mean
from unittest import mock

from spamnb.bayes import calibration, fit, formula
from spamnb.bayes.scorer import Scorer
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import FIELD_NAMES
from spamnb.usecases import fitting
from tests.bench import common

LEARNED, FEW, TESTED = 1000, 300, 3000
BEST_SETTING = (calibration, "_TEMPERATURE", 1e-6)
MECHANISMS = {
    "surprise weights (plain counts instead)": (formula, "surprise", lambda *_: 1.0),
    "doubting unlikely labels": (formula, "_LEAST_CREDIBILITY", 1.0),
    "averaging (the best setting instead)": BEST_SETTING,
    "averaging (one fixed setting instead)": (
        fit,
        "calibrate",
        lambda *_: (calibration.Calibration(), 0.0),
    ),
    "dropping tokens": (fit, "EXCHANGE_RATE", math.inf),
}


def without_field(name):
    fields = tuple((n, 0.0 if n == name else w, s) for n, w, s in fitting.FIELDS)
    return fitting, "FIELDS", fields


def by_keys(mail, test, trained):
    scorer = Scorer(trained.model)
    scorer.preload()
    return [scorer.evidence(mail.example(item).field_keys()) for item in test]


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
    main()
