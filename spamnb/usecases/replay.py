"""Replaying labelled mail from an empty model: classify each message, then learn it."""

import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from spamnb.bayes import steps
from spamnb.bayes.fit import Example
from spamnb.bayes.model import SPAM_CLASSES
from spamnb.errors import MailError, SpamnbError
from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Message
from spamnb.mail.stamp import stamped_verdict
from spamnb.mailboxes.entries import Entry, entries, load
from spamnb.mailboxes.roles import Sources, assign
from spamnb.storage.ledger import Packed
from spamnb.storage.model_file import Trained
from spamnb.usecases import fitting, labels
from spamnb.usecases.bulk import mail_of
from spamnb.usecases.classifier import Classifier, Result
from spamnb.usecases.lessons import Words, study
from spamnb.usecases.parallel import Progress, batches, check_not_stopped, no_progress, ordered_map
from spamnb.usecases.settings import Settings


class Labelled(NamedTuple):
    """Messages under one label."""

    label: str
    entries: Iterator[Entry]
    waiting_verdicts: tuple[str, ...] = ()


class Item(NamedTuple):
    """One message of a corpus."""

    source: str
    label: int
    identity: bytes
    sender: str
    subject: str
    spool: tuple[int, int, int, int]  # its offset, and the lengths of its bytes, sizes and keys


def from_index(path: str) -> Iterator[Labelled]:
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
        yield Labelled(parts[0].lower(), iter([Entry(source, "", "")]))


def from_folders(sources: Sources) -> Iterator[Labelled]:
    """Read the mail that `train` would learn."""
    for place in assign(sources):
        if place.label:
            yield Labelled(place.label, entries(place.folder), labels.verdicts_that_wait(place))


class Corpus:
    """Tokenized messages, spooled to a private nameless file so that memory stays small."""

    def __init__(self, descriptor: int) -> None:
        self.items: list[Item] = []
        self.problems: list[tuple[str, str]] = []
        self._descriptor = descriptor
        self._words: dict[int, bytes] = {}

    def read(self, groups: Iterator[Labelled], jobs: int | None) -> None:
        """Add messages in the order given."""
        # Labels travel in the entries' unused names, so that batches can span groups.
        tagged = (
            entry._replace(name=" ".join((group.label, *group.waiting_verdicts)))
            for group in groups
            for entry in group.entries
        )
        known, offset = Words(), 0
        for studied, problems, words in ordered_map(_study, batches(tagged), jobs):
            self._words.update(known.take_new(words))
            self.problems += problems
            for item, blobs in studied:
                self.items.append(item._replace(spool=(offset, *item.spool[1:])))
                with open(self._descriptor, "wb", closefd=False) as spool:
                    offset += spool.write(blobs)

    def mix(self) -> None:
        """Put the messages in a fixed order that mixes the classes. Copies count once, as ham."""
        distinct = {
            item.identity: item for item in sorted(self.items, key=lambda item: -item.label)
        }
        self.items = sorted(distinct.values(), key=lambda item: item.identity[::-1])

    def raw(self, item: Item) -> bytes:
        """Return a message's bytes."""
        return os.pread(self._descriptor, item.spool[1], item.spool[0])

    def example(self, item: Item) -> Example:
        """Return a message's keys."""
        offset, raw_size, sizes_size, keys_size = item.spool
        data = os.pread(self._descriptor, sizes_size + keys_size, offset + raw_size)
        return fitting.example(item.label, Packed(data[:sizes_size], data[sizes_size:]))

    def fit(self, items: Sequence[Item]) -> Trained:
        """Fit a model as `train` would on these messages."""
        distinct = {item.identity: item for item in items}

        def examples() -> Iterator[Example]:
            for identity in sorted(distinct):
                check_not_stopped()
                yield self.example(distinct[identity])

        return fitting.build(SPAM_CLASSES, examples(), self._words)[0]


@contextmanager
def spooled(groups: Iterator[Labelled], jobs: int | None = None) -> Iterator[Corpus]:
    """Read messages into a corpus that lasts for the block."""
    with tempfile.TemporaryFile() as spool:
        corpus = Corpus(spool.fileno())
        corpus.read(groups, jobs)
        yield corpus


def _study(batch: list[Entry]) -> tuple[list[tuple[Item, bytes]], list[tuple[str, str]], Words]:
    studied, problems, words = [], [], Words()
    for entry in map(load, batch):
        label, *waiting_verdicts = entry.name.split()
        try:
            message = mail_of(entry) if not entry.skip else None
            if message is None or (
                entry.unread and stamped_verdict(message.headers) in waiting_verdicts
            ):
                continue
            lesson = study(message, words)
        except MailError as error:
            problems.append((entry.source, str(error)))
            continue
        sizes, keys = lesson.tokens
        spool = (0, len(message.data), len(sizes), len(keys))
        item = Item(
            entry.source, SPAM_CLASSES.index(label), lesson.identity, *heading(message), spool
        )
        studied.append((item, message.data + sizes + keys))
    return studied, problems, words


def heading(message: Message) -> tuple[str, str]:
    """Return the sender and subject by which a person knows a message."""
    sender, subject = (
        decode_header(message.headers.first(name)[:1000]) for name in (b"from", b"subject")
    )
    return sender[:100], subject[:150]


def evaluate(
    mail: str | Sources, settings: Settings, jobs: int | None, progress: Progress
) -> tuple[Corpus, list[Result]]:
    """Replay a TREC index in its order, or folders with their classes mixed."""
    with spooled(from_index(mail) if isinstance(mail, str) else from_folders(mail), jobs) as corpus:
        if not isinstance(mail, str):
            corpus.mix()
        return corpus, replay(corpus, settings, jobs, progress)


def replay(
    corpus: Corpus,
    settings: Settings,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> list[Result]:
    """Return the result that each message was given before it was learned."""
    items = corpus.items

    def stretch(span: range) -> list[Result]:
        trained = corpus.fit(items[: span.start])
        learned = {item.identity: item.label for item in items[: span.start]}
        trained.vocabulary.preload()
        results = []
        for item in items[span.start : span.stop]:
            check_not_stopped()
            results.append(Classifier(trained, None, settings).classify(corpus.raw(item)))
            if learned.get(item.identity) != item.label:
                learned[item.identity] = item.label
                trained = trained._replace(model=steps.step(trained.model, corpus.example(item)))
        return results

    # A refit depends only on the mail before it, so the stretches between can run side by side.
    spans, start = [], 0
    while start < len(items):
        end = min(max(start + 1, math.ceil(start * fitting.GROWTH_BEFORE_REFIT)), len(items))
        spans.append(range(start, end))
        start = end
    results: list[Result] = []
    for more in ordered_map(stretch, spans, jobs):
        results += more
        progress(len(more), len(items))
    return results
