"""Corpora, splits, peers and tables for the benchmarks."""

import os
import random
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from spamnb.evaluation import replay
from spamnb.evaluation.metrics import Scores
from spamnb.judging.classifier import Classifier
from spamnb.labels import SPAM_CLASSES
from spamnb.mailboxes.files import OneMessage
from spamnb.mailboxes.roles import Place
from spamnb.parallel import ordered_map

ROOT = Path(__file__).resolve().parents[2]
CORPORA = Path(os.environ.get("SPAMNB_CORPORA") or ROOT / "corpora" / "external")
SPAMNB = str(Path(sys.executable).with_name("spamnb"))
NAMES = ("spamassassin", "ccert-text", "enron-text")


def available():
    found = [name for name in NAMES if (CORPORA / name / "shuffled.index").exists()]
    if not found:
        sys.exit(f"no corpus in {CORPORA}; run `make corpora`")
    return found


def index_path(name, order="shuffled"):
    return CORPORA / name / f"{order}.index"


def read_index(name, order="shuffled"):
    """Return (is_spam, path) pairs."""
    if name == "modern":  # with today's spam from elsewhere, in a fixed mixed order
        folders = ((0, "modern/ham"), (1, "modern/spam"), (1, "spam-2026/spam"))
        mail = [(label, path) for label, at in folders for path in sorted((CORPORA / at).iterdir())]
        random.Random(0).shuffle(mail)
        return mail
    lines = (line.split() for line in index_path(name, order).read_text().splitlines())
    return [(int(label == "spam"), CORPORA / name / path) for label, path in lines]


def spooled(labelled):
    places = (Place(OneMessage(str(path)), SPAM_CLASSES[label], True) for label, path in labelled)
    return replay.spooled(places)


def corpus(name, order="shuffled"):
    return spooled(read_index(name, order))


def trained_on(labelled):
    with spooled(labelled) as mail:
        classifier = Classifier(mail.fit(mail.items))
    classifier.preload()
    return classifier


def split(items, seed=0):
    """Return the first 70% and the rest; a seed other than 0 shuffles first."""
    items = list(items)
    if seed:
        random.Random(seed).shuffle(items)
    return items[: len(items) * 7 // 10], items[len(items) * 7 // 10 :]


def parallel(work, tasks):
    return list(ordered_map(work, tasks, None))


def classify(mail, items, trained, site=None):
    classifier = Classifier(trained, site)
    classifier.preload()
    return [classifier.classify(mail.raw(item)) for item in items]


def roca(labels, scores):
    return Scores(labels, scores).roc_area_above()


def junked(items, results, label):
    """Return the percentage of one class that was called spam."""
    own = [r.verdict == "spam" for i, r in zip(items, results, strict=True) if i.label == label]
    return 100 * sum(own) / len(own)


def table(header, rows):
    """Print a Markdown table."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


class Bogofilter:
    def __init__(self, folder):
        self.command = ["bogofilter", "-C", "-d", str(folder)]

    def train(self, labelled):
        for wanted, flag in ((0, "-n"), (1, "-s")):
            self._bulk([path for label, path in labelled if label == wanted], flag)

    def classify(self, paths):
        """Return (is called spam, score) for each file."""
        rows = [line.split() for line in self._bulk(paths, "-T").splitlines()]
        assert len(rows) == len(paths), "bogofilter did not answer for every message"
        return [(row[-2] == "S", float(row[-1])) for row in rows]

    def classify_bytes(self, messages):
        with scratch() as folder:
            for number, raw in enumerate(messages):
                (folder / str(number)).write_bytes(raw)
            return self.classify([folder / str(number) for number in range(len(messages))])

    def scores(self, paths):
        """Return scores at full precision."""
        return [float(line.split()[-1]) for line in self._bulk(paths, "-TT").splitlines()]

    def _bulk(self, paths, *flags):
        names = "".join(f"{path}\n" for path in paths)
        command = [*self.command, "-b", *flags]
        return subprocess.run(command, input=names, capture_output=True, text=True).stdout


@contextmanager
def scratch(parent=None):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)
