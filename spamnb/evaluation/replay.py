"""Replaying labelled mail from an empty model: classify each message, then learn it."""

import math
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from spamnb.bayes.fit import Learner
from spamnb.bayes.model import Example, Keys
from spamnb.errors import MailError, ModelError, SpamnbError
from spamnb.judging.classifier import Classifier, Result
from spamnb.labels import SPAM_CLASSES
from spamnb.mail.headers import checked_mail
from spamnb.mail.reader import heading
from spamnb.mailboxes import reading
from spamnb.mailboxes.files import OneMessage
from spamnb.mailboxes.mailbox import Flags, Mail
from spamnb.mailboxes.roles import Place
from spamnb.parallel import Progress, check_not_stopped, no_progress, ordered_map
from spamnb.settings import Settings
from spamnb.storage import model_file
from spamnb.storage.model_file import Trained
from spamnb.training import fitting, policy, store
from spamnb.training.digest import Digest, Digester
from spamnb.training.scan import copy_at

Span = tuple[int, int]  # a length and an offset in the spool


class Item(NamedTuple):
    """One message of a corpus."""

    source: str
    label: int
    identity: bytes
    sender: str
    subject: str
    data: Span
    keys: Span


def from_index(path: str) -> Iterator[Place]:
    """Read a TREC index: lines of "ham|spam relative/path", in replay order."""
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as index:
        lines = [
            (number, line.split(maxsplit=1)) for number, line in enumerate(index, 1) if line.strip()
        ]
    for number, parts in lines:
        if len(parts) != 2 or parts[0].lower() not in SPAM_CLASSES:
            raise SpamnbError(f"{path}, line {number}: expected `ham PATH` or `spam PATH`")
        source = os.path.join(os.path.dirname(path), parts[1].strip())
        if not os.path.isfile(source):
            raise SpamnbError(f"{path}, line {number}: there is no file {source}")
        yield Place(OneMessage(source), parts[0].lower(), is_given=True)


class Corpus:
    """Tokenized messages, spooled to a private nameless file so that memory stays small."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.items: list[Item] = []
        self.problems: list[tuple[str, str]] = []
        self._spool = spool
        self._words: dict[int, bytes] = {}

    def read(self, places: Iterable[Place], jobs: int | None, secret: int = 0) -> None:
        """Add the messages that a first `train` would learn, in the order given."""
        digester, taught = Digester(secret), [place for place in places if place.teaches]

        def read(_number: int, mail: Mail) -> tuple[Digest, Flags, bytes, tuple[str, str]]:
            message = checked_mail(mail.data)
            return digester.tokenized(message), mail.flags, message.data, heading(message)

        mailboxes = [place.mailbox for place in taught]
        listed = reading.everything(mailboxes)
        for number, entry, outcome in reading.read_each(read, mailboxes, listed, jobs):
            if isinstance(outcome, MailError):
                self.problems.append((entry.source, str(outcome)))
                continue
            (digest, flags, data, (sender, subject)), place = outcome, taught[number]
            seen = copy_at(place, entry._replace(flags=flags), *digest[:2])
            seen = seen._replace(time=1.0, verdict="" if place.is_given else digest.verdict)
            if (label := policy.label([seen]).label) and not flags & Flags.DRAFT:
                self._words |= digest.words or {}
                spans = self._write(data), self._write(pickle.dumps(digest.keys))
                known = entry.source, SPAM_CLASSES.index(label), digest.identity
                self.items.append(Item(*known, sender, subject, *spans))
        self._spool.flush()

    def _write(self, data: bytes) -> Span:
        offset = self._spool.tell()
        return self._spool.write(data), offset

    def mix(self) -> None:
        """Put the messages in a fixed order that mixes the classes. Copies count once, as ham."""
        distinct = {
            item.identity: item for item in sorted(self.items, key=lambda item: -item.label)
        }
        self.items = sorted(distinct.values(), key=lambda item: item.identity[::-1])

    def raw(self, item: Item) -> bytes:
        """Return a message's bytes."""
        return os.pread(self._spool.fileno(), *item.data)

    def example(self, item: Item) -> Example:
        """Return a message's keys."""
        keys: Keys = pickle.loads(os.pread(self._spool.fileno(), *item.keys))
        return Example(item.label, keys)

    def fit(self, items: Sequence[Item]) -> Trained:
        """Fit a model as `train` would on these messages."""
        distinct = {item.identity: item for item in items}

        def examples() -> Iterator[Example]:
            for identity in sorted(distinct):
                check_not_stopped()
                yield self.example(distinct[identity])

        return fitting.build(SPAM_CLASSES, examples(), self._words)[0]


@contextmanager
def spooled(places: Iterable[Place], jobs: int | None = None, secret: int = 0) -> Iterator[Corpus]:
    """Read messages into a corpus that lasts for the block."""
    with tempfile.TemporaryFile() as spool:
        corpus = Corpus(spool)
        corpus.read(places, jobs, secret)
        yield corpus


def evaluate(
    mail: str | list[Place], model: str, settings: Settings, jobs: int | None, progress: Progress
) -> tuple[Corpus, list[Result]]:
    """Replay a TREC index in its order, or folders with their classes mixed."""
    secret = 0
    # The model's secret shows which verdict headers we wrote. Our own verdicts are not labels.
    with suppress(ModelError):
        secret = model_file.read(model).history.secret
    with spooled(from_index(mail) if isinstance(mail, str) else mail, jobs, secret) as corpus:
        if not isinstance(mail, str):
            corpus.mix()
        return corpus, replay(corpus, settings, jobs, progress)


def replay(
    corpus: Corpus, settings: Settings, jobs: int | None = None, progress: Progress = no_progress
) -> list[Result]:
    """Return the result that each message was given before it was learned."""
    items = corpus.items

    def stretch(span: range) -> list[Result]:
        trained = corpus.fit(items[: span.start])
        learned = {item.identity: item.label for item in items[: span.start]}
        learner = Learner(trained.model, [corpus.example(items[number]) for number in span])
        results = []
        for number, item in enumerate(items[span.start : span.stop]):
            check_not_stopped()
            classifier = Classifier(trained._replace(model=learner.model()), None, settings)
            classifier.preload(is_changing=True)
            results.append(classifier.classify(corpus.raw(item)))
            if learned.get(item.identity) != item.label:
                learned[item.identity] = item.label
                learner.learn(number)
        return results

    # A refit depends only on the mail before it, so the stretches between can run side by side.
    spans, start = [], 0
    while start < len(items):
        end = min(max(start + 1, math.ceil(start * store.GROWTH_BEFORE_REFIT)), len(items))
        spans.append(range(start, end))
        start = end
    results: list[Result] = []
    for more in ordered_map(stretch, spans, jobs):
        results += more
        progress(len(more), len(items))
    return results
