"""The same replay through spamnb and its peers: classify each message, then learn it."""

import math
import os
import subprocess
from statistics import mean

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from spamnb.evaluation import replay
from spamnb.settings import Settings
from tests.bench import common

# The peers sync their databases after every message, which on a disk takes hours.
IN_MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None
BOGOFILTER_CUTOFF = 0.99  # its default


def by_program(mail, score_command, learn_command, score_column):
    scores = []
    for item in mail.items:
        with open(item.source, "rb") as file:
            raw = file.read()
        answer = subprocess.run(score_command, input=raw, capture_output=True).stdout.split()
        scores.append(float(answer[score_column]) if answer else 0.5)  # no database yet
        subprocess.run(learn_command(item.label), input=raw, check=True, capture_output=True)
    return scores


def bogofilter(mail):
    with common.scratch(IN_MEMORY) as folder:
        command = common.Bogofilter(folder).command
        return by_program(mail, [*command, "-TT"], lambda label: [*command, ("-n", "-s")[label]], 0)


def spamprobe(mail):
    with common.scratch(IN_MEMORY) as folder:
        command = ["spamprobe", "-c", "-d", folder, "-Y"]
        return by_program(
            mail, [*command, "score"], lambda label: [*command, ("good", "spam")[label]], 1
        )


def multinomial(mail):
    """Refitting costs the whole vocabulary, so it learns in steps of 1% of the mail so far."""
    rows = CountVectorizer(analyzer=list).fit_transform(
        mail.example(item).keys.values.tolist() for item in mail.items
    )
    labels, scores = [item.label for item in mail.items], [0.0]
    while (start := len(scores)) < len(labels):
        seen = rows[:start].sum(axis=0).nonzero()[1]  # it may not know tomorrow's vocabulary
        peer = MultinomialNB().partial_fit(rows[:start, seen], labels[:start], classes=[0, 1])
        peer.class_log_prior_[:] = 0  # even odds, as for the others
        joint = peer.predict_joint_log_proba(rows[start : math.ceil(start * 1.01), seen])
        scores += (joint[:, 1] - joint[:, 0]).tolist()
    return scores


def spamnb(mail):
    return replay.replay(mail, Settings(), jobs=1)


FILTERS = {
    "spamnb": spamnb,
    "bogofilter": bogofilter,
    "SpamProbe": spamprobe,
    "MultinomialNB on our tokens": multinomial,
}


def rates(labels, scores, cutoff):
    junked, caught = (
        100
        * mean(
            score >= cutoff for label, score in zip(labels, scores, strict=True) if label == kind
        )
        for kind in (0, 1)
    )
    return f"{caught:.1f}% / {junked:.2f}%"


def row(run):
    with common.corpus(*run) as mail:
        labels = [item.label for item in mail.items]
        outcomes = common.parallel(lambda score: score(mail), FILTERS.values())
    verdicts = [result.verdict == "spam" for result in outcomes[0]]
    scores = [[result.log_odds for result in outcomes[0]], *outcomes[1:]]
    return (
        ", ".join(run),
        rates(labels, verdicts, True),
        rates(labels, scores[1], BOGOFILTER_CUTOFF),
        *(f"{common.roca(labels, each):.3f}" for each in scores),
    )


def main():
    runs = [("modern", "shuffled")] * (common.CORPORA / "modern").exists()
    runs += [("spamassassin", "time"), *((name, "shuffled") for name in common.available())]
    header = "spamnb caught / junked", "bogofilter caught / junked", *FILTERS
    common.table(("Mail", *header), map(row, runs))


if __name__ == "__main__":
    main()
