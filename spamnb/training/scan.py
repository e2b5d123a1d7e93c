"""A bulk run's first half: listing the mailboxes, and reading new mail into the ledger."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from spamnb import prior
from spamnb.errors import MailError
from spamnb.mail.headers import checked_mail
from spamnb.mailboxes.mailbox import Entry, Flags, Mail
from spamnb.mailboxes.reading import Listed, read_each, total_size
from spamnb.mailboxes.roles import Place
from spamnb.parallel import Progress
from spamnb.storage.ledger import Copy, Ledger, Record
from spamnb.tokens import tokenizer
from spamnb.training import policy
from spamnb.training.policy import Sighting
from spamnb.training.settling import Findings, Summary
from spamnb.training.study import Lesson, Letter, Student, note

_COMMIT_MESSAGES = 2000


class Scan:
    """One run over some mailboxes."""

    def __init__(self, ledger: Ledger, summary: Summary, progress: Progress) -> None:
        self._ledger, self._summary, self._progress = ledger, summary, progress
        self._places = [place for place in summary.folders if place.label]
        self._found = Findings(scanned={place.mailbox.address for place in self._places})
        self._total = total_size(place.mailbox for place in self._places)

    def run(self, jobs: int | None) -> Findings:
        """Add the messages that the ledger lacks, as yet without labels."""
        student = Student()

        def study(number: int, mail: Mail) -> tuple[Lesson | Letter, Flags]:
            read = note if self._places[number].is_sent else student.study
            return read(checked_mail(mail.data)), mail.flags

        lessons: list[tuple[Lesson, Entry]] = []
        mailboxes = [place.mailbox for place in self._places]
        for number, entry, outcome in read_each(study, mailboxes, self._unknown(), jobs):
            place = self._places[number]
            if isinstance(outcome, MailError):
                self._count(place, str(outcome))
                self._summary.problems.append((entry.source, str(outcome)))
                if entry.problem and not entry.name:
                    self._found.scanned.discard(place.mailbox.address)
                continue
            read, flags = outcome
            is_live = self._saw(place, entry._replace(flags=flags), read.identity)
            if isinstance(read, Lesson):
                lessons.append((read, entry))
                _prepare_to_fit()
            elif is_live:
                self._found.letters.append(read)
            if len(lessons) >= _COMMIT_MESSAGES:
                remember(self._ledger, lessons)
                lessons = []
        remember(self._ledger, lessons)
        return self._found

    def _unknown(self) -> Iterator[Listed]:
        """Yield the messages that must be read, and note the others as seen."""
        records = self._ledger.records()
        by_folder: dict[str, dict[str, Copy]] = defaultdict(dict)
        for copy in self._ledger.copies():
            if copy.is_there:
                by_folder[copy.folder][copy.name] = copy
        for number, place in enumerate(self._places):
            copies = by_folder[place.mailbox.address]
            known = {
                name: copy.signature if _is_usable(copy, records.get(copy.identity), place) else ""
                for name, copy in copies.items()
            }
            for entry in place.mailbox.entries(known):
                if cause := policy.why_unlearnable(entry.flags):
                    self._count(place, cause)
                elif place.mailbox.is_unchanged(entry, known.get(entry.name)):
                    copy = copies[entry.name]
                    listed = entry._replace(flags=copy.flags) if entry.flags is None else entry
                    self._saw(place, listed, copy.identity)
                else:
                    yield number, entry

    def _saw(self, place: Place, entry: Entry, identity: bytes) -> bool:
        """Note a message, and return whether it can be learned."""
        cause = policy.why_unlearnable(entry.flags)
        self._count(place, cause)
        folder, label = place.mailbox.address, place.label or ""
        copy = Copy(folder, entry.name, entry.signature, identity, label, entry.flags)
        if not cause and place.is_sent:
            self._found.sent.append(copy)
        elif not cause:
            self._found.sightings[identity].append(Sighting(copy, place, entry.source))
        return not cause

    def _count(self, place: Place, why_skipped: str | None) -> None:
        if why_skipped:
            self._summary.skipped[why_skipped] += 1
        self._summary.found[place.mailbox.path] += 1
        self._progress(1, self._total)


@cache
def _prepare_to_fit() -> None:
    """Load what the fit will need while the workers are still reading."""
    import_module("spamnb.training.fitting")
    prior.counts()


def _is_usable(copy: Copy, record: Record | None, place: Place) -> bool:
    """Tell whether the ledger holds all that reading this copy again would give."""
    if record and not place.is_sent:
        return record.tokenizer == tokenizer.VERSION and copy.flags is not None
    return copy.label == place.label  # it has left the ledger, which is full, and stays out


def remember(ledger: Ledger, lessons: list[tuple[Lesson, Entry]]) -> None:
    """Put messages that have been read into the ledger. Those that it knows keep their labels."""
    if not lessons:
        return
    with ledger.changing():
        words: dict[int, bytes] = {}
        is_changed, now = False, int(time.time())
        for lesson, entry in lessons:
            words |= lesson.words
            new = lesson.record(min(entry.delivered or now, now))
            new = new._replace(verdict=ledger.verdict(lesson.identity) or new.verdict)
            if (old := ledger.record(lesson.identity)) is None:
                ledger.put(new, lesson.keys)
                continue
            old = old._replace(verdict=old.verdict or new.verdict)
            if _improves(ledger, lesson, old):
                is_changed |= old.label is not None
                old = old._replace(arrived=new.arrived, tokenizer=new.tokenizer, author=new.author)
                ledger.put(old, lesson.keys)
            else:
                ledger.put(old)
        ledger.add_words(words)
        if is_changed:
            ledger.advance()


def _improves(ledger: Ledger, lesson: Lesson, record: Record) -> bool:
    """Tell whether this reading of a known message should replace the stored one.

    Copies that took different routes have different tokens. The one with the fewest is kept, so
    that the model does not depend on which came first.
    """
    stored = ledger.keys(record)
    if stored is None or record.tokenizer != tokenizer.VERSION:
        return True
    return (len(lesson.keys.values), lesson.keys.values) < (len(stored.values), stored.values)
