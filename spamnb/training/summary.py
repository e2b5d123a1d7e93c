"""What a training run tells its user."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from spamnb.judging.classifier import Result
from spamnb.labels import Basis, Label, Role
from spamnb.mailboxes.roles import Place
from spamnb.storage.ledger import RETIRED, Record
from spamnb.training import policy
from spamnb.training.scan import Findings, Found


@dataclass
class Summary:
    """Every message outside Sent and Trash is one of new, relabelled, known, waiting, skipped."""

    folders: list[Place] = field(default_factory=list)
    found: Counter[str] = field(default_factory=Counter)  # messages, by folder path
    new: int = 0
    relabelled: int = 0
    known: int = 0
    waiting: int = 0  # lying where our own verdict sent it
    skipped: Counter[str] = field(default_factory=Counter)  # by cause
    problems: list[tuple[str, str]] = field(default_factory=list)  # source and cause
    conflicts: list[str] = field(default_factory=list)  # sources found under two labels
    held: list[Place] = field(default_factory=list)  # folders without a role that seem to hold spam
    corrections_kept: int = 0
    presumed: int = 0  # unread in the Inbox, and taken for ham
    left_out: Mapping[str, int] = field(default_factory=dict)  # presumed labels that are doubted
    unlearned: int = 0  # deleted soon after we had doubted them, or never read
    disputed: int = 0  # labels that disagree with the model, if they are many and that is news
    retired: int = 0
    class_sizes: dict[str, int] = field(default_factory=dict)
    # For a single message: its result before and after, where there was a model to give one.
    before: Result | None = None
    after: Result | None = None


def summarised(
    places: list[Place], found: Findings, held: list[Place], records: Mapping[bytes, Record]
) -> Summary:
    """Count what became of the mail that a scan found, given the records as they are now."""
    summary = Summary(
        places, found.counts, skipped=found.skipped, problems=found.problems, held=held
    )
    by_message: dict[bytes, list[Found]] = defaultdict(list)
    for each in found.copies:
        if each.seen.label:
            by_message[each.seen.identity].append(each)
        elif each.seen.role == Role.SKIP:
            summary.skipped["in a folder that seems to hold spam"] += 1
        summary.waiting += each.seen.role == Role.UNSURE
    for identity, copies in by_message.items():
        old, new = (each.get(identity) or Record(identity) for each in (found.records, records))
        _count(summary, copies, old, new)
    summary.unlearned = sum(
        bool(old.learned_as) and (new := records.get(identity, old)).is_deleted and not new.label
        for identity, old in found.records.items()
    )
    return summary


def _count(summary: Summary, copies: list[Found], old: Record, new: Record) -> None:
    if new.label is None and new.tokenizer != RETIRED:
        summary.waiting += len(copies)
        return
    summary.known += len(copies) - (new.learned_as != old.learned_as)
    summary.new += old.learned_as is None and new.learned_as is not None
    summary.relabelled += old.learned_as not in (None, new.learned_as)
    summary.presumed += (new.learned_as, new.basis) == (Label.HAM, Basis.PRESUMED)
    against = [
        each
        for each in copies
        if each.seen.label != new.label
        and (not each.place.is_inbox or policy.is_read(each.seen.flags))
    ]
    if len(against) == len(copies) or (against and new.label == Label.SPAM):
        summary.corrections_kept += bool(new.corrected)
    else:
        summary.conflicts += [each.source for each in against]
