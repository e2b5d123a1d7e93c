"""Writing observations into the ledger, and bringing their messages' labels up to date.

Nothing else sets a label. Call these within `ledger.changing()`.
"""

import time
from collections.abc import Iterable, Mapping, Sequence

from spamnb.storage.ledger import Ledger, Record
from spamnb.storage.observations import Kind, Observation
from spamnb.tokens import tokenizer
from spamnb.training import policy
from spamnb.training.digest import Digest

History = list[Observation]  # of one message, oldest first

_TICK = 1e-6  # seconds between two steps, where the clock has stood still or gone back


def is_since(moment: float, began: float) -> bool:
    """Tell whether a step was recorded after a run began, and not by a clock that was ahead."""
    return began + 100 * _TICK < moment < time.time() + 1


def extended(history: History, new: Iterable[Observation], ended: Iterable[Observation]) -> History:
    """Return a history with one more step, in which some copies have left their places."""
    latest = max((each.until or each.time for each in history), default=0.0)
    now, places = max(time.time(), latest + _TICK), {each.place for each in ended}
    return [
        *(
            each._replace(until=now) if each.is_there and each.place in places else each
            for each in history
        ),
        *(each._replace(time=now) for each in new),
    ]


def observe(
    ledger: Ledger, new: Sequence[Observation], ended: Sequence[Observation] = ()
) -> dict[bytes, History]:
    """Add one step to the history of each of these messages. Return the histories."""
    steps: dict[bytes, tuple[History, History]] = {}
    for side, observations in enumerate((new, ended)):
        for each in observations:
            steps.setdefault(each.identity, ([], []))[side].append(each)
    before = ledger.observations.of(steps)
    after = {identity: extended(before[identity], *step) for identity, step in steps.items()}
    write(ledger, before, after)
    return after


def see(ledger: Ledger, copies: Sequence[Observation]) -> None:
    """Record those of some copies that are new, or whose flags have changed."""
    known = ledger.observations.of(seen.identity for seen in copies)
    new = [c for c in copies if not any(old.is_same_as(c) for old in known[c.identity])]
    observe(ledger, new, ended=new)


def note_verdicts(ledger: Ledger, verdicts: Iterable[Observation]) -> None:
    """Record verdicts given during delivery. One that repeats the last adds nothing."""
    latest = {each.identity: each._replace(delivered=time.time()) for each in verdicts}
    observe(ledger, [v for v in latest.values() if ledger.record(v.identity).verdict != v.verdict])


def write(ledger: Ledger, before: Mapping[bytes, History], after: Mapping[bytes, History]) -> None:
    """Store histories that have been extended."""
    ledger.observations.end(
        new
        for identity, history in after.items()
        for old, new in zip(before[identity], history, strict=False)
        if old is not new
    )
    ledger.observations.add(
        each for identity, history in after.items() for each in history[len(before[identity]) :]
    )
    relabel(ledger, after)
    ledger.expire()


def withdraw(ledger: Ledger, observation: Observation) -> None:
    """Take an observation back."""
    ledger.observations.withdraw(observation)
    relabel(ledger, ledger.observations.of([observation.identity]))


def relabel(ledger: Ledger, histories: Mapping[bytes, History]) -> None:
    """Store the outcome of each history, and start a generation if the model must follow."""
    generation = ledger.state().generation + 1
    changes = [
        (old := ledger.record(identity), with_outcome(old, history, generation))
        for identity, history in histories.items()
    ]
    ledger.put(new for _old, new in changes)
    if any(_taught(old) != _taught(new) for old, new in changes):
        ledger.advance()


def with_outcome(record: Record, history: History, generation: int) -> Record:
    """Return a message's record as its history leaves it."""
    outcome = policy.label(history)
    is_same = outcome.label == record.label
    dates = (each.delivered for each in history if each.delivered)
    corrected = ((is_same and record.corrected) or generation) if outcome.corrected else 0
    return record._replace(**outcome._asdict())._replace(
        corrected=corrected,
        added=record.added if record.learned_as and outcome.label else generation,
        delivered=min(dates, default=record.delivered),
    )


def _taught(record: Record) -> object:
    """Return all that a model takes from a message's record."""
    if record.learned_as:
        return record.label, record.basis, record.corrected, record.acted
    return record.tokenizer > 0 and record.is_deleted and (record.was_read, "deleted")


def store(ledger: Ledger, digests: Sequence[tuple[Digest, float]]) -> None:
    """Keep what was read of some messages, each with the time of its delivery."""
    words: dict[int, bytes] = {}
    verdicts, is_changed, generation = [], False, ledger.state().generation + 1
    for digest, delivered in digests:
        words |= digest.words or {}
        new = old = ledger.record(digest.identity)
        if digest.verdict and not old.verdict:
            verdicts.append(
                Observation(
                    digest.identity,
                    Kind.JUDGED,
                    verdict=digest.verdict,
                    note=digest.note,
                    delivered=delivered,
                )
            )
        if digest.recipients:
            new = new._replace(arrived=digest.arrived, recipients=digest.recipients)
        if digest.keys and _improves(ledger, digest, old):
            ledger.put_keys(digest.identity, digest.keys)
            new = new._replace(
                arrived=digest.arrived,
                tokenizer=tokenizer.VERSION,
                sender=digest.sender,
                thread=digest.thread,
                topic=digest.topic,
                added=old.added if old.learned_as else generation,
                corrected=old.corrected if old.learned_as else old.corrected and generation,
            )
            is_changed |= bool(_taught(new))
        is_changed |= new.recipients != old.recipients
        ledger.put([new._replace(delivered=old.delivered or delivered)])
    ledger.add_words(words)
    if is_changed:
        ledger.advance()
    if verdicts:
        observe(ledger, verdicts)


def _improves(ledger: Ledger, digest: Digest, record: Record) -> bool:
    """Tell whether this reading of a message should replace the stored one.

    Copies that took different routes have different tokens. The one with the fewest is kept, so
    that the model does not depend on which came first.
    """
    if record.tokenizer != tokenizer.VERSION:
        return True
    new, stored = digest.keys, ledger.keys(record)
    if not (new and stored):
        return True
    return (len(new.values), new.values) < (len(stored.values), stored.values)
