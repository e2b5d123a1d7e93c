"""Which label a message gets, from where it lies and what the user said. Touches no file."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from spamnb.labels import Label, Verdict
from spamnb.mailboxes import names
from spamnb.mailboxes.mailbox import Flags
from spamnb.mailboxes.roles import Place
from spamnb.storage.ledger import Copy, Record


class Sighting(NamedTuple):
    """A message found during a run."""

    copy: Copy
    place: Place
    source: str


def why_unlearnable(flags: Flags | None) -> str | None:
    """Return why a message is never learned, if it is not."""
    if flags and Flags.DELETED in flags:
        return "deleted"
    return "draft" if flags and Flags.DRAFT in flags else None


def waits(place: Place, flags: Flags, verdict: Verdict | None) -> bool:
    """Tell whether a message lies unread where we filed it, so that its place says nothing."""
    if verdict is None or Flags.SEEN in flags or place.outright or place.sorts:
        return False
    is_inbox = place.label == Label.HAM and names.is_inbox(place.mailbox.levels)
    return verdict == place.label or (is_inbox and verdict != Verdict.SPAM)


def winning(sightings: Sequence[Sighting]) -> Sighting:
    """Return the sighting whose label counts. Ham sorts before spam, so it wins a conflict."""
    return min(sightings, key=lambda sighting: sighting.copy.label)


def labelled(
    record: Record,
    sightings: Sequence[Sighting],
    earlier: Sequence[Copy],
    folders: Container[str],
    generation: int,
) -> Record:
    """Return the record as this run leaves it.

    `earlier` is where past runs saw the message, and `folders` are those that still exist.
    """
    if record.label is None:
        # Learned mail does not wait: if it lies elsewhere now, the user moved it.
        ready = [s for s in sightings if not waits(s.place, s.copy.flags, s.copy.verdict)]
        return (
            record._replace(label=winning(ready).copy.label, added=generation) if ready else record
        )
    found = winning(sightings)
    label = found.copy.label
    if label == record.label:
        return record
    # A correction yields only to a later move: from where it agreed, to where it does not.
    if record.corrected and {copy.label for copy in earlier} != {record.label}:
        return record
    # A folder that was renamed, or given another role, is no move.
    is_moved = (
        not found.place.outright
        and all(sighting.copy.label == label for sighting in sightings)
        and all(copy.folder != found.copy.folder and copy.folder in folders for copy in earlier)
    )
    return record._replace(label=label, corrected=generation if is_moved else 0)
