"""A household's mail of today, beside bogofilter: the benchmark that the defaults answer to."""

import random
from itertools import pairwise
from statistics import mean

import spamnb
from spamnb.mail.headers import Message
from spamnb.mail.identity import arrival
from tests.bench import common
from tests.support import put

FOLDS, SHUFFLES, LIST_MAIL = 5, 4, 400
SETTINGS = spamnb.Settings()
FOLDERS = {0: "", 1: ".Junk", "deleted": ".Trash"}


def mail():
    """Return (is_spam, path) pairs in order of arrival."""
    found = [
        (label, path)
        for label, name in enumerate(("ham", "spam"))
        for path in sorted((common.CORPORA / "household" / name).iterdir())
    ]
    return sorted(found, key=lambda each: arrival(Message(each[1].read_bytes()), 2**31))


def folds(most_spam=None):
    """Yield, for each shuffle, what is learned and what is tested in each fold."""
    for seed in range(SHUFFLES):
        shuffled = mail()
        random.Random(seed).shuffle(shuffled)
        trials = []
        for fold in range(FOLDS):
            rest = [each for number, each in enumerate(shuffled) if number % FOLDS != fold]
            spam = [each for each in rest if each[0]][:most_spam]
            trials.append(([each for each in rest if not each[0]] + spam, shuffled[fold::FOLDS]))
        yield trials


def by_arrival():
    """Judge each tenth of the mail, after the first two, by all that came before it."""
    everything = mail()
    ends = [len(everything) * tenth // 10 for tenth in range(2, 11)]
    yield [(everything[:a], everything[a:b]) for a, b in pairwise(ends)]


def shopper(kept, deletes, deleted_spam=0):
    """Yield trials of a user who keeps list mail and hardly any of the earlier shop mail."""
    ham, spam = ([each for each in mail() if each[0] == label] for label in (0, 1))
    lists = [(0, path) for path in sorted((common.CORPORA / "modern/ham").iterdir())]
    for seed in range(SHUFFLES):
        choose = random.Random(seed)
        shop, junk = (choose.sample(c[: len(c) // 2], len(c) // 2) for c in (ham, spam))
        trash = [("deleted", path) for _, path in shop[kept:] * deletes + junk[:deleted_spam]]
        learned = choose.sample(lists, LIST_MAIL) + shop[:kept] + junk[deleted_spam:] + trash
        yield [(learned, ham[len(ham) // 2 :] + spam[len(spam) // 2 :])]


def on_list_mail():
    lists = [(0, path) for path in sorted((common.CORPORA / "modern/ham").iterdir())]
    yield [(mail(), lists)]


TRIALS = {
    "Five folds": folds,
    "In order of arrival": by_arrival,
    "Five folds, with 25 spams learned": lambda: folds(25),
    "Shop mail read and deleted": lambda: shopper(0, True),
    "The same, with 20 of the spams deleted too": lambda: shopper(0, True, 20),
    "Trash empty, no shop mail kept": lambda: shopper(0, False),
    "Trash empty, 3 kept": lambda: shopper(3, False),
    "Trash empty, 10 kept": lambda: shopper(10, False),
    "The household's model on `modern`'s good mail": on_list_mail,
}


def trained(learned, folder):
    for number, (label, path) in enumerate(learned):
        put(folder / "Maildir" / FOLDERS[label], f"cur/{number}:2,S", path.read_bytes())
    spamnb.train(folder / "Maildir", model=folder / "model.npz", settings=SETTINGS, jobs=1)
    return spamnb.Classifier.open(folder / "model.npz", SETTINGS)


def ours(learned, tested):
    with common.scratch() as folder:
        classifier = trained(learned, folder)
    results = [classifier.classify(path.read_bytes()) for _, path in tested]
    return [(result.verdict == "spam", result.log_odds) for result in results]


def bogofilter(learned, tested):
    with common.scratch() as folder:
        peer = common.Bogofilter(folder)
        peer.train(learned)
        return [(score >= 0.99, score) for score in peer.scores([path for _, path in tested])]


def figures(runs, judge):
    """Return the percentages caught and junked, and 1-ROCA%, as means over the shuffles."""

    def run(trials):
        labels = [label for _learned, tested in trials for label, _path in tested]
        junked, scores = zip(*(each for trial in trials for each in judge(*trial)), strict=True)
        rates = (
            100 * mean([j for j, label in zip(junked, labels, strict=True) if label == kind] or [0])
            for kind in (1, 0)
        )
        return *rates, common.roca(labels, scores) if any(labels) else 0.0

    return [mean(column) for column in zip(*common.parallel(run, list(runs)), strict=True)]


def protection():
    """Return the shares of good mail and of spam that each rule about senders holds for."""
    found = ([], [])
    for learned, tested in (trial for trials in folds() for trial in trials):
        with common.scratch() as folder:
            classifier = trained(learned, folder)
        for label, path in tested:
            standing = classifier.judge(Message(path.read_bytes()))[1]
            found[label].append(standing and standing.rule)
    for rule in ("known-sender", "posing"):
        yield rule, *(f"{rules.count(rule) / len(rules):.1%}" for rules in found)


def main():
    if not (common.CORPORA / "household").exists():
        print("The household's mail is absent; see corpora/README.md.\n")
        return

    def row(name):
        both = [figures(TRIALS[name](), judge) for judge in (ours, bogofilter)]
        shown = (f"{caught:.1f}% / {junked:.2f}%" for caught, junked, _area in both)
        return name, *shown, *(f"{area:.2f}" for *_, area in both)

    header = "spamnb caught / junked", "bogofilter caught / junked", "1-ROCA%: spamnb", "bogofilter"
    common.table(("Trial", *header), map(row, TRIALS))
    common.table(("Rule", "Good mail", "Spam"), protection())


if __name__ == "__main__":
    main()
