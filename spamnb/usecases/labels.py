"""Which label a message ends up with, given where a run saw it and what the user said before."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from spamnb.bayes.model import HAM, SPAM
from spamnb.mailboxes import names
from spamnb.mailboxes.folders import Kind
from spamnb.mailboxes.roles import Assigned
from spamnb.storage.ledger import Copy, Record
from spamnb.usecases.classifier import UNSURE
from spamnb.usecases.delivery import ERROR


class Sighting(NamedTuple):
    """A message found in a folder during a run."""

    copy: Copy
    place: Assigned
    source: str


def verdicts_that_wait(place: Assigned) -> tuple[str, ...]:
    """Return the verdicts of ours under which unread mail here was filed by us, not the user."""
    if place.outright:
        return ()
    if place.label == SPAM:
        return (SPAM,)
    if place.label == HAM:
        return (HAM, UNSURE, ERROR) if names.is_inbox(place.folder.levels) else (HAM,)
    return ()


def winning(sightings: Sequence[Sighting]) -> Sighting:
    """Return the sighting whose label counts. Ham sorts before spam, so it wins a conflict."""
    return min(sightings, key=lambda sighting: sighting.copy.label)


def relabelled(
    record: Record, sightings: Sequence[Sighting], earlier: Sequence[Copy], generation: int
) -> Record:
    """Return the record as this run leaves it. `earlier` is where past runs saw the message."""
    found = winning(sightings)
    label = found.copy.label
    if label == record.label:
        return record
    # A correction yields only to a later move: from where it agreed, to where it does not.
    if record.corrected and {copy.label for copy in earlier} != {record.label}:
        return record
    is_moved = (
        found.place.folder.kind is Kind.MAILDIR
        and not found.place.outright
        and all(sighting.copy.label == label for sighting in sightings)
        and all(_was_left(copy, found.copy) for copy in earlier)
    )
    return record._replace(label=label, corrected=generation if is_moved else 0)


def _was_left(old: Copy, new: Copy) -> bool:
    """Tell a move from a folder that was renamed or given another role."""
    return old.folder != new.folder and os.path.exists(old.folder)
