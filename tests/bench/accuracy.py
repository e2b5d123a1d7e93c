"""Accuracy from empty, calibration, and thin, lopsided or mislabelled training."""

import random
import sys
from statistics import mean

from spamnb.bayes import formula
from spamnb.evaluation import metrics, replay
from spamnb.settings import Settings
from tests.bench import common

SEEDS = range(12)


def from_empty(name, order):
    with common.corpus(name, order) as mail:
        results = replay.replay(mail, Settings())
    labels = [item.label for item in mail.items]
    prior = formula.logit(mean(labels))
    probabilities = [formula.sigmoid(result.log_odds + prior) for result in results]
    return (
        f"{name}, {order}",
        f"{common.roca(labels, [result.log_odds for result in results]):.4f}",
        f"{common.junked(mail.items, results, 0):.3f}%",
        f"{common.junked(mail.items, results, 1):.1f}%",
        f"{metrics.calibration_error(metrics.calibration_bins(labels, probabilities)):.4f}",
    )


def mislabelled(name):
    with common.corpus(name) as mail, common.scratch() as folder:
        train, test = common.split(mail.items)
        flipped = set(random.Random(0).sample(range(len(train)), len(train) * 3 // 100))
        train = [item._replace(label=item.label ^ (i in flipped)) for i, item in enumerate(train)]
        results = common.classify(mail, test, mail.fit(train))
        peer = common.Bogofilter(folder)
        peer.train([(item.label, item.source) for item in train])
        labels = [item.label for item in test]
        return (
            name,
            f"{common.roca(labels, [result.log_odds for result in results]):.3f}",
            f"{common.roca(labels, peer.scores([item.source for item in test])):.3f}",
            f"{common.junked(test, results, 0):.2f}%",
        )


def thin(name):
    with common.corpus(name) as mail:

        def trial(task):
            seed, sizes = task
            train, test = common.split(mail.items, seed)
            chosen = [[i for i in train if i.label == label][: sizes[label]] for label in (0, 1)]
            results = common.classify(mail, test, mail.fit(chosen[0] + chosen[1]))
            return common.junked(test, results, 0), common.junked(test, results, 1)

        for sizes in ((30, None), (20, 20), (None, 30), (None, 3)):
            ham, spam = zip(*common.parallel(trial, [(seed, sizes) for seed in SEEDS]), strict=True)
            training = "{} ham, {} spam".format(*(size or "all" for size in sizes))
            yield name, training, f"{mean(ham):.2f}% ({max(ham):.2f}%)", f"{mean(spam):.0f}%"


def main(parts):
    names = common.available()
    if "replay" in parts:
        runs = [("spamassassin", "time"), *((name, "shuffled") for name in names)]
        header = ("Corpus", "1-ROCA%", "Ham junked", "Spam caught", "Calibration error")
        common.table(header, (from_empty(*run) for run in runs))
    if "mislabelled" in parts:
        header = ("Corpus", "1-ROCA%", "bogofilter", "Ham junked")
        common.table(header, common.parallel(mislabelled, names))
    if "thin" in parts:
        header = ("Corpus", "Training", "Ham junked (worst)", "Spam caught")
        common.table(header, (row for name in names for row in thin(name)))


if __name__ == "__main__":
    main(sys.argv[1:] or ("replay", "mislabelled", "thin"))
