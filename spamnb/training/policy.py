"""Which label a message gets. docs/training.md has these rules as a table.

A label is something that the user did or said. A guess never outvotes one. Nothing here touches a
file.
"""

from collections.abc import Container, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from spamnb.labels import Label, Verdict
from spamnb.mailboxes.mailbox import Flags
from spamnb.mailboxes.roles import Place
from spamnb.settings import DAY
from spamnb.storage.ledger import Copy, Record

SOON = 14 * DAY  # mail deleted within this time of its delivery was not wanted
FILING_LASTS = 60 * DAY  # Junk may be empty, so an earlier sight of our spam in it counts this long
FILED_FOR_EACH_RESCUE = 4  # with more of our spam in the Inbox than this allows, nothing files it
RESCUES_WHILE_EMPTY = 3


class Sighting(NamedTuple):
    """A message found during a run."""

    copy: Copy
    place: Place
    source: str


class Run(NamedTuple):
    """What holds for every message of a run."""

    generation: int
    now: int
    scanned: Container[str]  # the folders that were listed to their end
    existing: Container[str]
    held: Container[str] = ()  # folders without a role that seem to hold spam
    rescues: Container[bool] = ()  # for read and for unread mail: whether Junk is where it began


@cache
def why_unlearnable(flags: Flags | None) -> str | None:
    """Return why a message is never learned, if it is not."""
    if flags and Flags.DELETED in flags:
        return "deleted"
    return "draft" if flags and Flags.DRAFT in flags else None


@cache
def mark_of(flags: Flags | None) -> Label | None:
    """Return what the user has marked a message as. Both marks at once say nothing."""
    if not flags or (Flags.JUNK in flags) == (Flags.NOT_JUNK in flags):
        return None
    return Label.SPAM if Flags.JUNK in flags else Label.HAM


def waits(place: Place, flags: Flags | None, verdict: Verdict | None) -> bool:
    """Tell whether a message lies where we put it, so that its place says nothing."""
    if verdict is None or place.outright or place.sorts:
        return False
    if verdict == Verdict.SPAM and place.is_inbox:
        return True
    return not _is_read(flags) and (verdict in (place.label, Verdict.SPAM) or place.is_inbox)


def is_filed(sighting: Sighting, record: Record) -> bool:
    """Tell whether a message shows that something files our spam."""
    return record.verdict == Verdict.SPAM and sighting.copy.label == Label.SPAM


def rescues(seen: Iterable[tuple[Sighting, Record]], filed_lately: bool) -> list[bool]:
    """Say whether our spam in a kept folder came there from Junk: if it is read, and if unread."""
    filed, strays = {True: 0, False: 0}, 0
    for sighting, record in seen:
        filed[_is_read(sighting.copy.flags)] += is_filed(sighting, record)
        strays += record.verdict == Verdict.SPAM and sighting.place.is_inbox and not record.label
    # Someone who moves tagged spam by hand has read most of what lies in Junk.
    proof = {True: filed[True] + filed[False], False: filed[False]}
    lately = {True: RESCUES_WHILE_EMPTY * filed_lately, False: 0}
    return [
        is_read
        for is_read, count in proof.items()
        if strays
        <= max(lately[is_read], count and RESCUES_WHILE_EMPTY + count // FILED_FOR_EACH_RESCUE)
    ]


def labelled(record: Record, seen: Sequence[Sighting], earlier: Sequence[Copy], run: Run) -> Record:
    """Return the record of a message as this run leaves it. Past runs saw it at `earlier`."""
    seen = [each for each in seen if each.copy.folder not in run.held]
    if not seen:
        return record
    mark = None if seen[0].place.sorts else _mark(each.copy for each in seen)
    # A mark that may be older than a correction does not overrule it.
    is_datable = earlier and all(copy.flags is not None for copy in earlier)
    mark_changed = mark != _mark(earlier) and bool(is_datable or not record.corrected)
    if mark and (mark_changed or record.label is None):
        is_rescue = mark == Label.HAM and record.verdict == Verdict.SPAM
        return _relabelled(record, mark, run, is_correction=is_rescue or record.label is not None)
    if record.label is None:
        return _first_labelled(record, seen, earlier, run)
    # Learned mail does not wait: if it lies elsewhere now, the user moved it.
    found = winning(seen)
    label, is_guess = found.copy.label, _is_guess(found)
    if label == record.label:
        # Whether spam of ours that was learned as ham had been rescued can no longer be told.
        is_stray = record.verdict == Verdict.SPAM and found.place.is_inbox and not record.corrected
        is_weak = is_stray and not mark and not found.place.outright
        return record._replace(is_guess=(record.is_guess and is_guess) or is_weak)
    # A folder that was renamed, or given another role, is no move. Nor is a second copy.
    left = run.scanned if is_guess else run.existing
    is_moved = all(each.copy.label == label for each in seen) and all(
        copy.label != label and copy.folder != found.copy.folder and copy.folder in left
        for copy in earlier
    )
    is_act = mark_changed or (is_moved and bool(earlier))
    if not is_act and (record.corrected or mark or is_guess):
        return record
    return _relabelled(record, label, run, is_correction=is_act and not found.place.outright)


def is_unwanted(record: Record, run: Run) -> bool:
    """Tell whether deleting a message shows that it was not the ham that we took it for."""
    is_said = record.corrected and not record.is_guess
    was_doubted = record.verdict in (Verdict.UNSURE, Verdict.SPAM)
    is_soon = run.now - record.delivered <= SOON
    return record.label == Label.HAM and was_doubted and is_soon and not is_said


def winning(seen: Sequence[Sighting]) -> Sighting:
    """Return the sighting whose label counts. Ham sorts before spam, so it wins a conflict."""
    return min(seen, key=lambda each: (_is_guess(each), each.copy.label))


def _first_labelled(
    record: Record, seen: Sequence[Sighting], earlier: Sequence[Copy], run: Run
) -> Record:
    found = winning(seen)
    if (
        record.verdict == Verdict.SPAM
        and found.copy.label == Label.HAM
        and not found.place.outright
    ):
        is_read, before = _is_read(found.copy.flags), {copy.label for copy in earlier}
        # Only its coming here can be a rescue. Lying here is none, whatever files spam later.
        if before == {Label.SPAM} or (not before and is_read in run.rescues):
            rescued = _relabelled(record, Label.HAM, run, is_correction=True)
            return rescued._replace(is_guess=not is_read and not before)
    ready = [each for each in seen if not waits(each.place, each.copy.flags, record.verdict)]
    if not ready:
        return record
    found = winning(ready)
    new = _relabelled(record, found.copy.label, run, is_correction=False)
    return new._replace(is_guess=_is_guess(found))


def _relabelled(record: Record, label: str, run: Run, *, is_correction: bool) -> Record:
    if label == record.label:
        return record._replace(is_guess=False)
    added = record.added if record.label else run.generation
    corrected = run.generation if is_correction else 0
    return record._replace(label=label, added=added, corrected=corrected, is_guess=False)


def _is_guess(sighting: Sighting) -> bool:
    place = sighting.place
    is_unread_inbox = place.is_inbox and not _is_read(sighting.copy.flags)
    return is_unread_inbox and place.label == Label.HAM and not place.outright


@cache
def _is_read(flags: Flags | None) -> bool:
    return bool(flags and flags & (Flags.SEEN | Flags.ANSWERED | Flags.FLAGGED))


def _mark(copies: Iterable[Copy]) -> Label | None:
    return min(filter(None, (mark_of(copy.flags) for copy in copies)), default=None)
