"""After a run has read its mail: putting the policy's labels and places into the ledger."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from spamnb.judging.classifier import Result
from spamnb.labels import Label
from spamnb.mailboxes.discovery import still_exists
from spamnb.mailboxes.files import STDIN
from spamnb.mailboxes.roles import Place
from spamnb.settings import DAY
from spamnb.storage.ledger import Copy, Ledger, Record
from spamnb.training import policy
from spamnb.training.policy import Run, Sighting
from spamnb.training.study import Letter

_JUDGED_IN_FOLDER = 200
_LEAST_SPAM = 3  # fewer in a folder may well be rescued mail
_EMPTIED_JUNK = 20  # so many at once are no rescue, whatever else the folder holds


@dataclass
class Summary:
    """Every message found counts under exactly one of new, relabelled, known, waiting, skipped."""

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
    guessed: int = 0  # unread in the Inbox, and taken for ham
    left_out: int = 0  # those of them that the rest of the mail contradicts
    unlearned: int = 0  # deleted soon after we had doubted them
    disputed: int = 0  # labels that disagree with the model, if they are many and that is news
    retired: int = 0
    class_sizes: dict[str, int] = field(default_factory=dict)
    # For a single message: its result before and after, where there was a model to give one.
    before: Result | None = None
    after: Result | None = None


@dataclass
class Findings:
    """What a run saw."""

    sightings: dict[bytes, list[Sighting]] = field(default_factory=lambda: defaultdict(list))
    letters: list[Letter] = field(default_factory=list)  # newly read in Sent
    sent: list[Copy] = field(default_factory=list)
    scanned: set[str] = field(default_factory=set)  # the folders that were listed to their end


def settle(ledger: Ledger, found: Findings, summary: Summary) -> None:
    """Give every message that was seen its label, all at once."""
    summary.held = _seem_to_hold_spam(ledger, found)
    with ledger.changing():
        records, copies, now = ledger.records(), ledger.copies(), int(time.time())
        pairs = [
            (s, records[i]) for i, seen in found.sightings.items() if i in records for s in seen
        ]
        run = Run(
            ledger.state().generation + 1,
            now,
            found.scanned,
            set(filter(still_exists, {copy.folder for copy in copies})),
            {place.mailbox.address for place in summary.held},
            policy.rescues(pairs, now - ledger.noted("filed") < policy.FILING_LASTS),
        )
        if False in run.rescues and any(policy.is_filed(*pair) for pair in pairs):
            ledger.note("filed", now // DAY * DAY)
        earlier: dict[bytes, list[Copy]] = defaultdict(list)
        for copy in copies:
            earlier[copy.identity].append(copy)
        is_changed = False
        for identity, seen in found.sightings.items():
            old = records.get(identity)
            new = old and policy.labelled(old, seen, earlier[identity], run)
            if new and new != old:
                ledger.put(new)
                records[identity], is_changed = new, True
            _count(summary, seen, old, new, run)
        for identity, arrived, sent in found.letters:
            is_changed |= ledger.add_sent(identity, sent, arrived, run.generation)
        left = _update_copies(ledger, found, earlier, records, run)
        vanished = [records[identity] for identity in left if identity in records]
        unwanted = [record for record in vanished if policy.is_unwanted(record, run)]
        for record in unwanted:
            ledger.put(record._replace(label=None, corrected=0, is_guess=False))
        summary.unlearned = len(unwanted)
        ledger.drop_unlabelled(delivered_before=now - policy.SOON)
        if is_changed or unwanted:
            ledger.advance()


def _count(
    summary: Summary, seen: list[Sighting], old: Record | None, new: Record | None, run: Run
) -> None:
    held = sum(each.copy.folder in run.held for each in seen)
    if held:
        summary.skipped["in a folder that seems to hold spam"] += held
    seen = [each for each in seen if each.copy.folder not in run.held]
    if not old or not new:
        summary.known += len(seen)
    elif new.label is None:
        summary.waiting += len(seen)
    elif seen:
        summary.known += len(seen) - (new.label != old.label)
        summary.new += old.label is None
        summary.relabelled += old.label not in (None, new.label)
        summary.guessed += new.is_guess and not new.corrected
        if new.label != (label := policy.winning(seen).copy.label):
            summary.corrections_kept += bool(new.corrected)
        elif label != Label.SPAM:
            summary.conflicts += [each.source for each in seen if each.copy.label != label]


def _update_copies(
    ledger: Ledger,
    found: Findings,
    earlier: Mapping[bytes, list[Copy]],
    records: Mapping[bytes, Record],
    run: Run,
) -> set[bytes]:
    """Record where everything lies. Return the messages that have just left their last place."""
    old = {copy for copies in earlier.values() for copy in copies}
    current = set(found.sent)
    for identity, seen in found.sightings.items():
        # A message that was forgotten during the run must not be taken for one that has left.
        if identity in records or earlier[identity]:
            for copy in (each.copy for each in seen if each.copy.folder != STDIN):
                if copy.folder in run.held:  # it says nothing, so the message keeps its old label
                    copy = copy._replace(label=_label_of(records.get(identity)))
                current.add(copy if copy.folder in run.scanned else copy._replace(signature=""))
    missing = {c for c in old - current if c.folder in run.scanned or c.folder not in run.existing}
    # The last known place of a message stays, so that a later move can be told.
    unseen = (copy for copy in missing if copy.identity not in found.sightings)
    last = {copy for copy in unseen if copy.identity in records or ledger.verdict(copy.identity)}
    remembered = {copy._replace(is_there=False) for copy in last}
    ledger.change_copies(missing - remembered, (current | remembered) - old)
    elsewhere = {copy.identity for copy in old - missing if copy.is_there}
    return {
        copy.identity for copy in last if copy.is_there and copy.folder in run.scanned
    } - elsewhere


def _label_of(record: Record | None) -> str:
    return (record and record.label) or ""


def _seem_to_hold_spam(ledger: Ledger, found: Findings) -> list[Place]:
    """Return the folders without a role that have new mail, and hold mostly spam."""
    inside: dict[Place, list[bytes]] = defaultdict(list)
    for identity, seen in sorted(found.sightings.items()):
        for each in seen:
            if each.place.is_guess:
                inside[each.place].append(identity)
    records = ledger.records() if inside else {}
    arrivals = {
        place: [i for i in identities if i in records and records[i].label != Label.HAM]
        for place, identities in inside.items()
    }
    samples = {
        place: [
            [i for i in each if i in records][:_JUDGED_IN_FOLDER] for each in (inside[place], new)
        ]
        for place, new in arrivals.items()
        if new and len(inside[place]) >= _LEAST_SPAM
    }
    if not samples:
        return []
    spam = _judged(
        ledger, records, found, {i for place in samples for i in inside[place]}, samples.values()
    )
    return [
        place
        for place, (whole, new) in samples.items()
        if _is_mostly(spam, whole, _LEAST_SPAM) or _is_mostly(spam, new, _EMPTIED_JUNK)
    ]


def _is_mostly(spam: set[bytes], identities: list[bytes], least: int) -> bool:
    count = len(spam.intersection(identities))
    return count >= least and 2 * count > len(identities)


def _judged(
    ledger: Ledger,
    records: Mapping[bytes, Record],
    found: Findings,
    in_question: set[bytes],
    samples: Iterable[list[list[bytes]]],
) -> set[bytes]:
    """Return the sampled messages that are spam by the mail of all other folders."""
    from spamnb.training.screening import contradicted

    run = Run(1, 0, found.scanned, ())
    others = [
        policy.labelled(record, found.sightings.get(identity, []), [], run)
        for identity, record in records.items()
        if identity not in in_question
    ]
    certain = [record for record in others if record.label and not record.is_guess]
    # If Junk was emptied into the folder, the rest may know too little spam to judge by.
    junked = [records[i] for i in in_question if i in records and records[i].label == Label.SPAM]
    if len(junked) > sum(record.label == Label.SPAM for record in certain):
        certain += junked
    guessed = {records[i] for sample in samples for identities in sample for i in identities}
    guessed.update(record for record in others if record.is_guess)
    return contradicted(sorted(certain), sorted(guessed), ledger.keys)
