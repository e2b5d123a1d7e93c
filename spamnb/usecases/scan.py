"""A bulk run: reading the folders into the ledger, then settling every label at once."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamnb.errors import MailError
from spamnb.mail.identity import identify
from spamnb.mail.stamp import stamped_verdict
from spamnb.mailboxes.entries import Entry, entries, load
from spamnb.mailboxes.folders import STDIN, Kind
from spamnb.mailboxes.roles import Assigned
from spamnb.storage.ledger import Copy, Ledger
from spamnb.tokens import tokenizer
from spamnb.usecases import labels
from spamnb.usecases.bulk import mail_of
from spamnb.usecases.labels import Sighting
from spamnb.usecases.lessons import Lesson, Words, study
from spamnb.usecases.parallel import Progress, batches, ordered_map
from spamnb.usecases.summary import Summary

_COMMIT_MESSAGES = 2000
_REMEMBERED_WORDS = 1_000_000


class Unlearned(NamedTuple):
    """Why a message was passed over: it waits if there is no cause."""

    cause: str = ""
    is_problem: bool = False
    identity: bytes = b""  # of one that waits


def study_batch(
    task: tuple[list[Entry], tuple[str, ...]],
) -> tuple[list[Lesson | Unlearned], Words]:
    """Read a batch of messages. Unread ones that carry one of the given verdicts wait."""
    batch, waiting_verdicts = task
    words = Words()
    outcomes: list[Lesson | Unlearned] = []
    for listed in batch:
        entry = listed if listed.skip else load(listed)
        try:
            if entry.skip:
                outcomes.append(Unlearned(entry.skip))
                continue
            message = mail_of(entry)
            waits = entry.unread and stamped_verdict(message.headers) in waiting_verdicts
            outcomes.append(
                Unlearned(identity=identify(message)) if waits else study(message, words)
            )
        except MailError as error:
            outcomes.append(Unlearned(str(error), is_problem=True))
    return outcomes, words


class Scan:
    """One run over some folders."""

    def __init__(
        self, ledger: Ledger, copies: list[Copy], summary: Summary, progress: Progress
    ) -> None:
        self._ledger, self._summary, self._progress = ledger, summary, progress
        self._records = ledger.records()
        self._sorts = ledger.state().sorts
        self._copies: dict[str, dict[str, Copy]] = defaultdict(dict)
        for copy in copies:
            self._copies[copy.folder][copy.name] = copy
        self._sightings: dict[bytes, list[Sighting]] = defaultdict(list)
        self._new: set[bytes] = set()
        self._unfinished: set[str] = set()  # mboxes to read again, though they do not change
        self._words = Words()
        self._places = [place for place in summary.folders if place.label]
        has_mbox = any(place.folder.kind is Kind.MBOX for place in self._places)
        self._total = None if has_mbox else sum(len(place.folder.files) for place in self._places)

    def run(self, jobs: int | None) -> None:
        """Add the messages that the ledger lacks, then settle labels and places."""
        sent: deque[tuple[Assigned, list[Entry]]] = deque()

        def tasks() -> Iterator[tuple[list[Entry], tuple[str, ...]]]:
            for place in sorted(self._places, key=lambda place: place.label or ""):
                for batch in batches(self._unknown(place)):
                    sent.append((place, batch))
                    yield batch, () if self._sorts else labels.verdicts_that_wait(place)

        lessons: list[tuple[Lesson, str]] = []
        new_words: list[tuple[int, bytes]] = []
        for outcomes, words in ordered_map(study_batch, tasks(), jobs):
            place, batch = sent.popleft()
            for entry, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Lesson):
                    self._saw(place, entry, outcome.identity)
                    lessons.append((outcome, place.label or ""))
                elif outcome.identity in self._records:
                    # Learned mail does not wait: if it lies elsewhere now, the user moved it.
                    self._saw(place, entry, outcome.identity)
                else:
                    self._passed_over(place, entry, outcome)
            new_words += self._words.take_new(words)
            if len(lessons) >= _COMMIT_MESSAGES:
                self._commit(lessons, new_words)
                lessons, new_words = [], []
        self._commit(lessons, new_words)
        self._settle()

    def _unknown(self, place: Assigned) -> Iterator[Entry]:
        """Yield the messages that must be read, and note the others as seen."""
        folder = place.folder
        copies = self._copies[folder.real_path]
        is_mbox = folder.kind is Kind.MBOX
        found: Iterable[Entry] = entries(folder)
        if is_mbox and copies:
            signature = folder.files[0].signature
            if all(c.signature == signature and self._is_usable(c, place) for c in copies.values()):
                found = [Entry(folder.path, name, signature) for name in copies]
        for entry in found:
            copy = copies.get(entry.name)
            is_same = copy and (is_mbox or "" != copy.signature == entry.signature)
            if copy and is_same and not entry.skip and self._is_usable(copy, place):
                self._saw(place, entry, copy.identity)
            else:
                yield entry

    def _is_usable(self, copy: Copy, place: Assigned) -> bool:
        record = self._records.get(copy.identity)
        # A copy without a record is mail that has left the ledger. It stays out.
        return record.tokenizer == tokenizer.VERSION if record else copy.label == place.label

    def _saw(self, place: Assigned, entry: Entry, identity: bytes) -> None:
        copy = Copy(
            place.folder.real_path, entry.name, entry.signature, identity, place.label or ""
        )
        self._sightings[identity].append(Sighting(copy, place, entry.source))
        self._count(place)

    def _passed_over(self, place: Assigned, entry: Entry, why: Unlearned) -> None:
        if why.cause:
            self._summary.skipped[why.cause] += 1
        else:
            self._summary.waiting += 1
        if why.is_problem:
            self._summary.problems.append((entry.source, why.cause))
        if place.folder.kind is Kind.MBOX and (entry.problem or not why.cause):
            self._unfinished.add(place.folder.real_path)
        self._count(place)

    def _count(self, place: Assigned) -> None:
        self._summary.found[place.folder.path] += 1
        self._progress(1, self._total)

    def _commit(self, lessons: list[tuple[Lesson, str]], words: list[tuple[int, bytes]]) -> None:
        if not lessons:
            return
        with self._ledger.changing():
            generation, changed = self._ledger.state().generation + 1, False
            for lesson, label in lessons:
                if record := self._ledger.record(lesson.identity):
                    if not _improves(self._ledger, lesson, record.tokenizer):
                        continue
                    record = record._replace(tokenizer=tokenizer.VERSION, arrived=lesson.arrived)
                else:
                    record = lesson.record(label, generation)
                    self._new.add(lesson.identity)
                self._ledger.put(record, lesson.tokens)
                changed = True
            if changed:
                self._ledger.add_words(words)
                self._ledger.advance()
        if not changed or sum(map(len, self._words.by_field.values())) > _REMEMBERED_WORDS:
            self._words = Words()

    def _settle(self) -> None:
        with self._ledger.changing():
            generation = self._ledger.state().generation + 1
            records, copies = self._ledger.records(), self._ledger.copies()
            earlier: dict[bytes, list[Copy]] = defaultdict(list)
            for copy in copies:
                earlier[copy.identity].append(copy)
            for identity, sightings in self._sightings.items():
                old = records.get(identity)
                new = old and labels.relabelled(old, sightings, earlier[identity], generation)
                if new and new != old:
                    self._ledger.put(new)
                    if self._ledger.state().generation < generation:
                        self._ledger.advance()
                self._report(sightings, new != old, new.label if new else None)
            self._update_copies(set(copies), set(records))

    def _report(self, sightings: list[Sighting], is_relabelled: bool, label: str | None) -> None:
        summary, winner = self._summary, labels.winning(sightings)
        summary.known += len(sightings) - 1
        if winner.copy.identity in self._new:
            summary.new += 1
        elif is_relabelled:
            summary.relabelled += 1
        else:
            summary.known += 1
        if label not in (None, winner.copy.label):
            summary.corrections_kept += 1
        else:
            summary.conflicts += [s.source for s in sightings if s.copy.label != winner.copy.label]

    def _update_copies(self, old: set[Copy], learned: set[bytes]) -> None:
        # A message that was forgotten during the run must not be taken for one that has left.
        lasting = learned | {copy.identity for copy in old}
        current = {
            copy._replace(signature="") if copy.folder in self._unfinished else copy
            for identity, sightings in self._sightings.items()
            for copy, _place, _source in sightings
            if identity in lasting and copy.folder != STDIN
        }
        scanned = {place.folder.real_path for place in self._places if not place.folder.problem}
        scanned |= {
            folder for folder in {copy.folder for copy in old} if not os.path.exists(folder)
        }
        mboxes = {
            place.folder.real_path for place in self._places if place.folder.kind is Kind.MBOX
        }
        # The last known place of a learned message stays, so that a later move can be told.
        gone = [
            copy
            for copy in old - current
            if copy.folder in scanned
            and (
                copy.identity in self._sightings
                or copy.identity not in learned
                or copy.folder in mboxes
            )
        ]
        self._ledger.change_copies(gone, current - old)


def _improves(ledger: Ledger, lesson: Lesson, stored_version: int) -> bool:
    """Tell whether this reading of a known message should replace the stored one.

    Copies that took different routes have different tokens. The one with the fewest is kept,
    so that the model does not depend on which came first.
    """
    stored = ledger.tokens(lesson.identity)
    if stored is None or stored_version != tokenizer.VERSION:
        return True
    return (len(lesson.tokens.keys), lesson.tokens.keys) < (len(stored.keys), stored.keys)
