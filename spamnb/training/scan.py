"""Listing folders, and reading the mail in them that the ledger does not know yet."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import NamedTuple

from spamnb import prior
from spamnb.errors import MailError, ServerError
from spamnb.labels import Role
from spamnb.mail.headers import checked_mail
from spamnb.mailboxes.mailbox import Entry, Flags, Mail
from spamnb.mailboxes.reading import Listed, read_each, total_size
from spamnb.mailboxes.roles import Place
from spamnb.parallel import Progress, no_progress
from spamnb.settings import is_url
from spamnb.storage.ledger import RETIRED, Ledger, Record
from spamnb.storage.observations import Kind, Observation
from spamnb.tokens import tokenizer
from spamnb.training import recording
from spamnb.training.digest import Digest, Digester

_COMMIT_MESSAGES, _COMMIT_FETCHED = 2000, 250  # fetching again costs far more than reading again


class Found(NamedTuple):
    """A copy that a scan came upon."""

    seen: Observation
    place: Place
    source: str


@dataclass
class Findings:
    """What a scan saw."""

    began: float
    copies: list[Found] = field(default_factory=list)
    # What lay in each folder before, by address and name.
    earlier: dict[str, dict[str, Observation]] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)  # the folders that were listed to their end
    has_read: bool = False  # whether any message was read, which makes `records` out of date
    roles: set[str] = field(default_factory=set)  # of the folders
    records: dict[bytes, Record] = field(default_factory=dict)  # as they were before
    counts: Counter[str] = field(default_factory=Counter)  # messages, by folder path
    skipped: Counter[str] = field(default_factory=Counter)  # by cause
    problems: list[tuple[str, str]] = field(default_factory=list)  # source and cause


def copy_at(place: Place, entry: Entry, identity: bytes, route: int | None) -> Observation:
    """Return the observation of a copy. One that is marked as deleted is as good as in Trash."""
    flags = entry.flags or Flags.NONE
    is_deleted = bool(flags & Flags.DELETED)
    if is_deleted and place.role == Role.SPAM:
        flags &= ~Flags.SEEN  # what was read in Junk is no sign of what good mail looks like
    return Observation(
        identity,
        Kind.SEEN,
        place.mailbox.address,
        entry.name,
        Role.TRASH if is_deleted else place.role,
        "" if is_deleted else place.teaches,
        place.is_inbox,
        flags & ~(Flags.JUNK | Flags.NOT_JUNK) if place.sorts else flags,
        entry.signature,
        route,
        min(entry.delivered or time.time(), time.time()),
    )


class Scan:
    """One pass over some folders. Unless it `learns`, it reads mail only to identify it."""

    def __init__(
        self,
        ledger: Ledger,
        places: list[Place],
        progress: Progress = no_progress,
        *,
        learns: bool = True,
    ) -> None:
        self._ledger, self._progress, self._learns = ledger, progress, learns
        self._places = [place for place in places if place.label]
        self._found = Findings(
            time.time(), listed={place.mailbox.address for place in self._places}
        )
        self._found.roles = {place.role for place in self._places}
        self._total = total_size(place.mailbox for place in self._places)
        self._failure: ServerError | None = None
        self._unstored: list[tuple[Digest, Observation]] = []

    def run(self, jobs: int | None) -> Findings:
        """Store what is read of new mail. Where it all lies is for `settle` to record."""
        digester = Digester(self._ledger.noted("secret"))
        digest = digester.tokenized if self._learns else digester.identified

        def read(number: int, mail: Mail) -> tuple[Digest, Flags]:
            is_sent = self._places[number].role == Role.SENT
            return (digester.sent if is_sent else digest)(checked_mail(mail.data)), mail.flags

        mailboxes, is_finished = [place.mailbox for place in self._places], False
        try:
            for number, entry, outcome in read_each(read, mailboxes, self._until_cut_off(), jobs):
                self._take(self._places[number], entry, outcome)
                if len(self._unstored) >= (
                    _COMMIT_FETCHED if is_url(entry.source) else _COMMIT_MESSAGES
                ):
                    self._store(is_finished=False)
            if self._failure:
                raise self._failure
            is_finished = True
        finally:
            self._store(is_finished=is_finished)
        self._find_archived()
        return self._found

    def _until_cut_off(self) -> Iterator[Listed]:
        """End the listing quietly if the server fails, so that what it has sent is still read."""
        try:
            yield from self._unknown()
        except ServerError as error:
            self._failure = error

    def _find_archived(self) -> None:
        """In a folder of all mail, take what lies in no other folder to be kept mail."""
        found = self._found
        if Role.ALL not in found.roles:
            return
        if len(found.listed) < len(self._places):  # what seems archived may be in one that failed
            found.listed -= {p.mailbox.address for p in self._places if p.role == Role.ALL}
            found.copies = [each for each in found.copies if each.place.role != Role.ALL]
        elsewhere = {each.seen.identity for each in found.copies if each.place.role != Role.ALL}
        elsewhere.update(identity for identity, old in found.records.items() if old.recipients)
        for number, (seen, place, source) in enumerate(found.copies):
            if seen.role == Role.ALL and seen.identity not in elsewhere:
                found.copies[number] = Found(
                    seen._replace(role=Role.HAM, label=Role.HAM), place, source
                )

    def _unknown(self) -> Iterator[Listed]:
        """Yield the messages that must be read, and note the others as seen."""
        self._found.records = self._ledger.records()
        for number, place in enumerate(self._places):
            address = place.mailbox.address
            copies = self._found.earlier[address] = self._ledger.observations.copies(address)
            known = {
                name: copy.signature if self._is_read_already(copy, place) else ""
                for name, copy in copies.items()
            }
            for entry in place.mailbox.entries(known):
                if place.mailbox.is_unchanged(entry, known.get(entry.name)):
                    self._saw_again(place, entry, copies[entry.name])
                elif entry.flags and entry.flags & Flags.DRAFT:
                    self._count(place, "draft")
                else:
                    yield number, entry

    def _is_read_already(self, copy: Observation, place: Place) -> bool:
        """Tell whether the ledger holds all that reading this copy again would give."""
        record = self._found.records.get(copy.identity)
        if not record or copy.flags is None:
            return False
        if place.role == Role.SENT:
            return bool(record.recipients)
        return not self._learns or record.tokenizer in (tokenizer.VERSION, RETIRED)

    def _take(self, place: Place, entry: Entry, outcome: tuple[Digest, Flags] | MailError) -> None:
        if not isinstance(outcome, MailError):
            digest, flags = outcome
            seen = copy_at(place, entry._replace(flags=flags), digest.identity, digest.route)
            if flags & Flags.DRAFT:
                self._count(place, "draft")
            else:
                self._saw(place, seen, entry.source)
                self._unstored.append((digest, seen))
            if digest.keys:
                _prepare_to_fit()
            return
        self._count(place, str(outcome))
        if place.role != Role.TRASH:
            self._found.problems.append((entry.source, str(outcome)))
        # What could not be read has not gone.
        self._found.earlier[place.mailbox.address].pop(entry.name, None)
        if entry.problem and not entry.name:
            self._found.listed.discard(place.mailbox.address)

    def _saw_again(self, place: Place, entry: Entry, old: Observation) -> None:
        flags = old.flags if entry.flags is None else entry.flags
        listed = entry._replace(flags=flags, delivered=old.delivered)
        self._saw(place, copy_at(place, listed, old.identity, old.route), entry.source)

    def _saw(self, place: Place, seen: Observation, source: str) -> None:
        self._count(place, "deleted" if seen.role != place.role else "")
        self._found.copies.append(Found(seen, place, source))

    def _count(self, place: Place, why_skipped: str) -> None:
        if why_skipped and place.role != Role.TRASH:
            self._found.skipped[why_skipped] += 1
        self._found.counts[place.mailbox.path] += 1
        self._progress(1, self._total)

    def _store(self, *, is_finished: bool) -> None:
        """Keep what has been read, so that a run which is cut off need not fetch it again."""
        unstored, self._unstored = self._unstored, []
        if unstored:
            self._found.has_read = True
            with self._ledger.changing():
                recording.store(self._ledger, [(each, seen.delivered) for each, seen in unstored])
                self._ledger.observations.add(
                    seen._replace(kind=Kind.FETCHED, time=self._found.began)
                    for _digest, seen in unstored
                    if not is_finished and seen.name
                )


@cache
def _prepare_to_fit() -> None:
    """Load what the fit will need while the workers are still reading."""
    import_module("spamnb.training.fitting")
    prior.counts()
