"""Good mail of kinds that training has not seen, beside bogofilter."""

from tests.bench import common


def files(*folders):
    return [path for folder in folders for path in sorted((common.CORPORA / folder).iterdir())]


def today():
    """Return what is learned, and what is tested by name, for a user who keeps only list mail."""
    train, test = common.split(common.read_index("modern"))
    kinds = {
        name: files(f"modern/unfamiliar/{name}") for name in ("notices", "templates", "bounces")
    }
    return train, kinds | {"the other 30% of spam": [path for is_spam, path in test if is_spam]}


def without_hard_ham():
    mail = common.read_index("spamassassin")
    train, test = common.split([each for each in mail if "hard-ham" not in each[1].name])
    return train, {
        "hard-ham": [path for _, path in mail if "hard-ham" in path.name],
        "ccert-text ham": files("ccert-text/ham"),
        "the other 30% of spam": [path for is_spam, path in test if is_spam],
    }


def junked(classifier, messages):
    return 100 * sum(classifier.classify(raw).verdict == "spam" for raw in messages) / len(messages)


def rows(name, train, tests):
    classifier = common.trained_on(train)
    with common.scratch() as folder:
        peer = common.Bogofilter(folder)
        peer.train(train)
        for kind, paths in tests.items():
            theirs = 100 * sum(is_spam for is_spam, _score in peer.classify(paths)) / len(paths)
            ours = junked(classifier, [path.read_bytes() for path in paths])
            yield name, kind, f"{ours:.1f}%", f"{theirs:.1f}%"


def main():
    trials = {"`modern` and `spam-2026`": today, "spamassassin without hard-ham": without_hard_ham}
    header = ("Trained on 70% of", "Tested on", "Junked", "bogofilter")
    common.table(header, (row for name, trial in trials.items() for row in rows(name, *trial())))


if __name__ == "__main__":
    main()
