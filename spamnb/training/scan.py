"""A bulk run: reading new mail into the ledger, then settling every label at once."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from spamnb.classifier import Result
from spamnb.errors import MailError
from spamnb.labels import Verdict
from spamnb.mail.headers import checked_mail
from spamnb.mailboxes.files import STDIN
from spamnb.mailboxes.mailbox import Entry, Flags, Mail
from spamnb.mailboxes.reading import Listed, read_each
from spamnb.mailboxes.roles import Place
from spamnb.parallel import Progress
from spamnb.storage.ledger import Copy, Ledger, Record
from spamnb.tokens import tokenizer
from spamnb.training import policy
from spamnb.training.policy import Sighting
from spamnb.training.study import Lesson, Letter, Student, note

_COMMIT_MESSAGES = 2000


@dataclass
class Summary:
    """Every message found counts under exactly one of new, relabelled, known, waiting, skipped."""

    folders: list[Place] = field(default_factory=list)
    found: Counter[str] = field(default_factory=Counter)  # messages, by folder path
    new: int = 0
    relabelled: int = 0
    known: int = 0
    waiting: int = 0  # unread, and lying where our own header sent it
    skipped: Counter[str] = field(default_factory=Counter)  # by cause
    problems: list[tuple[str, str]] = field(default_factory=list)  # source and cause
    conflicts: list[str] = field(default_factory=list)  # sources found under two labels
    corrections_kept: int = 0
    retired: int = 0
    class_sizes: dict[str, int] = field(default_factory=dict)
    # For a single message: its result before and after, where there was a model to give one.
    before: Result | None = None
    after: Result | None = None


class Scan:
    """One run over some mailboxes."""

    def __init__(
        self, ledger: Ledger, copies: list[Copy], summary: Summary, progress: Progress
    ) -> None:
        self._ledger, self._summary, self._progress = ledger, summary, progress
        self._records = ledger.records()
        self._copies: dict[str, dict[str, Copy]] = defaultdict(dict)
        for copy in copies:
            self._copies[copy.folder][copy.name] = copy
        self._sightings: dict[bytes, list[Sighting]] = defaultdict(list)
        self._letters: list[Letter] = []
        self._sent: list[Copy] = []
        self._unfinished: set[str] = set()  # mailboxes that could not be listed to their end
        self._places = [place for place in summary.folders if place.label]
        sizes = [place.mailbox.size for place in self._places]
        self._total = None if None in sizes else sum(filter(None, sizes))

    def run(self, jobs: int | None) -> None:
        """Add the messages that the ledger lacks, then settle labels and places."""
        student = Student()

        def study(number: int, mail: Mail) -> tuple[Lesson | Letter, Flags]:
            read = note if self._places[number].is_sent else student.study
            return read(checked_mail(mail.data)), mail.flags

        lessons: list[Lesson] = []
        mailboxes = [place.mailbox for place in self._places]
        for number, entry, outcome in read_each(study, mailboxes, self._unknown(), jobs):
            place = self._places[number]
            if isinstance(outcome, MailError):
                self._count(place, str(outcome))
                self._summary.problems.append((entry.source, str(outcome)))
                if entry.problem:
                    self._unfinished.add(place.mailbox.address)
                continue
            lesson, flags = outcome
            if isinstance(lesson, Letter):
                self._saw(place, entry._replace(flags=flags), lesson.identity, None)
                self._letters += [] if policy.why_unlearnable(flags) else [lesson]
                continue
            self._saw(place, entry._replace(flags=flags), lesson.identity, lesson.verdict)
            lessons.append(lesson)
            if len(lessons) >= _COMMIT_MESSAGES:
                self._commit(lessons)
                lessons = []
        self._commit(lessons)
        self._settle()

    def _unknown(self) -> Iterator[Listed]:
        """Yield the messages that must be read, and note the others as seen."""
        for number, place in enumerate(self._places):
            copies = self._copies[place.mailbox.address]
            known = {
                name: copy.signature if self._is_usable(copy, place) else ""
                for name, copy in copies.items()
                if copy.is_there
            }
            for entry in place.mailbox.entries(known):
                if cause := policy.why_unlearnable(entry.flags):
                    self._count(place, cause)
                elif place.mailbox.is_unchanged(entry, known.get(entry.name)):
                    copy = copies[entry.name]
                    listed = entry._replace(flags=copy.flags) if entry.flags is None else entry
                    self._saw(place, listed, copy.identity, copy.verdict)
                else:
                    yield number, entry

    def _is_usable(self, copy: Copy, place: Place) -> bool:
        record = None if place.is_sent else self._records.get(copy.identity)
        # A copy without a record is mail that has left the ledger. It stays out.
        return record.tokenizer == tokenizer.VERSION if record else copy.label == place.label

    def _saw(self, place: Place, entry: Entry, identity: bytes, verdict: Verdict | None) -> None:
        cause = policy.why_unlearnable(entry.flags)
        self._count(place, cause)
        if not cause:
            folder, label, flags = (
                place.mailbox.address,
                place.label or "",
                entry.flags or Flags.NONE,
            )
            copy = Copy(folder, entry.name, entry.signature, identity, label, flags, verdict)
            if place.is_sent:
                self._sent.append(copy)
            else:
                self._sightings[identity].append(Sighting(copy, place, entry.source))

    def _count(self, place: Place, why_skipped: str | None) -> None:
        if why_skipped:
            self._summary.skipped[why_skipped] += 1
        self._summary.found[place.mailbox.path] += 1
        self._progress(1, self._total)

    def _commit(self, lessons: list[Lesson]) -> None:
        if not lessons:
            return
        with self._ledger.changing():
            words: dict[int, bytes] = {}
            is_changed = False
            for lesson in lessons:
                words |= lesson.words
                record = self._ledger.record(lesson.identity)
                if record is None or self._improves(lesson, record):
                    is_changed |= bool(record and record.label)
                    new = lesson.record()
                    if record:
                        new = new._replace(
                            label=record.label, added=record.added, corrected=record.corrected
                        )
                    self._ledger.put(new, lesson.keys)
            self._ledger.add_words(words)
            if is_changed:
                self._ledger.advance()

    def _improves(self, lesson: Lesson, record: Record) -> bool:
        """Tell whether this reading of a known message should replace the stored one.

        Copies that took different routes have different tokens. The one with the fewest is kept,
        so that the model does not depend on which came first.
        """
        stored = self._ledger.keys(record)
        if stored is None or record.tokenizer != tokenizer.VERSION:
            return True
        return (len(lesson.keys.values), lesson.keys.values) < (len(stored.values), stored.values)

    def _settle(self) -> None:
        with self._ledger.changing():
            generation, is_changed = self._ledger.state().generation + 1, False
            records, copies = self._ledger.records(), self._ledger.copies()
            earlier: dict[bytes, list[Copy]] = defaultdict(list)
            for copy in copies:
                earlier[copy.identity].append(copy)
            folders = set(filter(os.path.exists, {copy.folder for copy in copies}))
            for identity, seen in self._sightings.items():
                old = records.get(identity)
                new = old and policy.labelled(old, seen, earlier[identity], folders, generation)
                if new and new != old:
                    self._ledger.put(new)
                    records[identity], is_changed = new, True
                self._report(seen, old, new)
            for identity, arrived, sent in self._letters:
                is_changed |= self._ledger.add_sent(identity, sent, arrived, generation)
            if is_changed:
                self._ledger.advance()
            self._update_copies(set(copies), records, folders)

    def _report(self, sightings: list[Sighting], old: Record | None, new: Record | None) -> None:
        summary, winner = self._summary, policy.winning(sightings)
        if new and new.label is None:
            summary.waiting += len(sightings)
            return
        summary.known += len(sightings) - (new != old)
        if old and new != old:
            summary.new += old.label is None
            summary.relabelled += old.label is not None
        if new and new.label != winner.copy.label:
            summary.corrections_kept += 1
        else:
            summary.conflicts += [s.source for s in sightings if s.copy.label != winner.copy.label]

    def _update_copies(
        self, old: set[Copy], records: dict[bytes, Record], folders: set[str]
    ) -> None:
        # A message that was forgotten during the run must not be taken for one that has left.
        lasting = records.keys() | {copy.identity for copy in old}
        current = {
            copy._replace(signature="") if copy.folder in self._unfinished else copy
            for identity, sightings in self._sightings.items()
            for copy, _place, _source in sightings
            if identity in lasting and copy.folder != STDIN
        }
        current.update(self._sent)
        scanned = {place.mailbox.address for place in self._places} - self._unfinished
        missing = [c for c in old - current if c.folder in scanned or c.folder not in folders]
        # The last known place of a learned message stays, so that a later move can be told.
        learned = {identity for identity, record in records.items() if record.label}
        last = [c for c in missing if c.identity in learned and c.identity not in self._sightings]
        remembered = {copy._replace(is_there=False) for copy in last}
        self._ledger.change_copies(set(missing) - remembered, (current | remembered) - old)
        placed = {copy.identity for copy in current.union(old.difference(missing))}
        self._ledger.remove((lasting - learned - placed) & self._records.keys(), with_copies=False)
