"""Recording a sweep's verdicts and moving mail, so that no move of ours passes for the user's."""

import json
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from spamnb.errors import MailError
from spamnb.labels import Basis, Label, Role, Verdict
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.mailbox import Entry
from spamnb.mailboxes.roles import Place
from spamnb.storage import files
from spamnb.storage.ledger import REMEMBERED, Ledger
from spamnb.storage.observations import Kind, Observation
from spamnb.sweeping.judging import Judged
from spamnb.training import policy, recording
from spamnb.training.recording import History
from spamnb.training.scan import Scan, copy_at
from spamnb.training.settling import settle


class JudgedCopy(NamedTuple):
    """A copy in the Inbox, and what we make of it."""

    entry: Entry
    judged: Judged
    seen: Observation


class Mover:
    """Acts on the verdicts in one Inbox."""

    def __init__(
        self, ledger: Ledger, inbox: Place, places: list[Place], finder: Finder, began: float
    ) -> None:
        self._ledger, self._inbox, self._finder, self._began = ledger, inbox, finder, began
        self._places = places
        self.postponed: list[Entry] = []  # they may be rescues, and Junk could not be listed
        self._targets = [place for place in places if place.role in (Role.SPAM, Role.UNSURE)]

    def not_chosen_by_user(self, found: list[tuple[Entry, Judged]]) -> list[JudgedCopy]:
        """Record these copies, and return those that the user has not put or kept here."""
        ledger, copies = self._ledger, []
        for entry, judged in found:
            listed = entry._replace(flags=judged.flags)
            copies.append(
                JudgedCopy(entry, judged, copy_at(self._inbox, listed, *judged.digest[:2]))
            )
        unsettled = self._catch_up(copies)
        self.postponed = [each.entry for each in copies if each.seen.identity in unsettled]
        copies = [each for each in copies if each.seen.identity not in unsettled]
        with ledger.changing():
            recording.store(ledger, [(each.judged.digest, each.seen.delivered) for each in copies])
            histories = ledger.observations.of(each.seen.identity for each in copies)
            copies = [
                c for c in copies if not self._is_outdated(c.seen, histories[c.seen.identity])
            ]
            # Whether spam that was marked at delivery has been rescued is for training to tell.
            open_to_us = [c for c in copies if not _is_marked_spam(histories[c.seen.identity])]
            recording.see(ledger, [self._with_first_verdict(each) for each in open_to_us])
            ours = [each for each in open_to_us if not self._is_wanted(each.seen)]
            places = {each.seen.place for each in ours}
            self._note_looked_at([each.seen for each in copies if each.seen.place not in places])
        return ours

    def _catch_up(self, copies: list[JudgedCopy]) -> set[bytes]:
        """Look where the known ones among these messages were, to tell a rescue from a twin.

        Return those of which that cannot be told just now.
        """
        histories = self._ledger.observations.of(each.seen.identity for each in copies)
        here = {each.seen.place for each in copies}
        earlier = [
            each
            for history in histories.values()
            for each in history
            if each.kind == Kind.MOVED or (each.is_there and each.place not in here)
        ]
        if earlier:
            folders = {each.folder for each in earlier}
            names = {
                place.mailbox.address: place.mailbox.names()
                for place in self._places
                if place.mailbox.address in folders and place not in self._targets
            }
            left = [
                c for c in earlier if c.is_there and c.name not in names.get(c.folder, [c.name])
            ]
            with self._ledger.changing():
                recording.observe(self._ledger, [], left)
            found = Scan(self._ledger, self._targets, learns=False).run(jobs=1)
            settle(self._ledger, found, self._finder)
            if len(found.listed) < len(self._targets):
                return {each.identity for each in earlier}
        return set()

    def _is_outdated(self, seen: Observation, history: History) -> bool:
        """Tell a copy that another run has moved, or seen leave, since this sweep listed it."""
        here = [each for each in history if each.place == seen.place]
        times = [each.time for each in here if each.kind == Kind.MOVED]
        times += [each.until or 0.0 for each in here if each.kind == Kind.SEEN][-1:]
        return any(recording.is_since(each, self._began) for each in times)

    def _with_first_verdict(self, copy: JudgedCopy) -> Observation:
        """Mail that we judge on sight is never presumed to be ham for lying in the Inbox."""
        is_first = not self._ledger.record(copy.seen.identity).verdict
        return copy.seen._replace(verdict=copy.judged.result.verdict) if is_first else copy.seen

    def _is_wanted(self, seen: Observation) -> bool:
        record = self._ledger.record(seen.identity)
        # Mail that was only read counts as kept, and yet `--read` must be able to sweep it.
        least = Basis.MARKED if policy.is_read(seen.flags) else Basis.KEPT
        return record.label == Label.HAM and record.basis >= least

    def _note_looked_at(self, copies: list[Observation]) -> None:
        noted = [Observation(each.identity, Kind.JUDGED, *each.place) for each in copies]
        recording.observe(self._ledger, noted)

    def leave(self, copies: list[JudgedCopy], passed: list[str], waiting: set[str]) -> None:
        """Record the verdicts on copies that stay, and the names of files that get none."""
        ledger, address = self._ledger, self._inbox.mailbox.address
        with ledger.changing():
            recording.observe(ledger, [_verdict(each, Kind.JUDGED) for each in copies])
            ledger.observations.add(
                Observation(b"", Kind.JUDGED, address, name, time=time.time()) for name in passed
            )
            ledger.observations.let_lapse(address, waiting, time.time() - REMEMBERED)

    def move(self, copy: JudgedCopy, target: Place) -> Iterator[str | None]:
        """Move a copy, and yield any remark, unless another sweep has moved it.

        The move is recorded before it is made, so that a sweep may be killed at any point.
        """
        ledger, seen = self._ledger, copy.seen
        # Two sweeps that both copied a message would leave it in Junk twice.
        with files.locked(os.path.dirname(ledger.path)):
            history = ledger.observations.of([seen.identity])[seen.identity]
            if self._is_outdated(seen, history):
                return
            begun = [e for e in history if e.kind == Kind.MOVED and e.place == seen.place]
            is_copied = any(
                each.is_there and each.folder == target.mailbox.address and each.time > move.time
                for move in begun
                for each in history
            )
            if not is_copied:
                with ledger.snapshot("BEGIN IMMEDIATE"):
                    for move in begun:
                        recording.withdraw(ledger, move)
                    move = _verdict(copy, Kind.MOVED, target)
                    begun = recording.observe(ledger, [move])[seen.identity][-1:]
            try:
                remark = self._inbox.mailbox.move(copy.entry, target.mailbox, is_copied=is_copied)
            except MailError:
                if not is_copied:
                    self._note_refusal(copy, begun[0])
                raise
            with ledger.snapshot("BEGIN IMMEDIATE"):
                recording.observe(ledger, [], [seen])
        yield remark

    def _note_refusal(self, copy: JudgedCopy, move: Observation) -> None:
        """Keep the verdict, but not under the copy's name, so that the next sweep tries again."""
        with self._ledger.snapshot("BEGIN IMMEDIATE"):
            recording.withdraw(self._ledger, move)
            if self._ledger.record(move.identity).verdict != move.verdict:
                recording.observe(self._ledger, [_verdict(copy, Kind.JUDGED)._replace(name="")])


def _is_marked_spam(history: History) -> bool:
    at_delivery = (each for each in history if each.kind == Kind.JUDGED and not each.folder)
    is_known_to_sweeps = any(each.role == Role.SPAM for each in history)
    return not is_known_to_sweeps and any(each.verdict == Verdict.SPAM for each in at_delivery)


def _verdict(copy: JudgedCopy, kind: Kind, target: Place | None = None) -> Observation:
    _entry, judged, seen = copy
    note = {"sender": judged.sender, "subject": judged.subject}
    note |= {"moved_to": target.mailbox.address} if target else {}
    return Observation(
        seen.identity,
        kind,
        *seen.place,
        role=target.role if target else "",
        verdict=judged.result.verdict,
        note=json.dumps(note),
    )
