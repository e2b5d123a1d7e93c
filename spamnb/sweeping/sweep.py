"""One pass over a store's Inboxes."""

import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from spamnb.errors import MailError, SpamnbError
from spamnb.labels import Label, Role, Verdict
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.mailbox import Flags
from spamnb.mailboxes.roles import Place, Sources, assign
from spamnb.settings import Settings
from spamnb.training import store
from spamnb.training.store import Store

if TYPE_CHECKING:
    from spamnb.sweeping.judging import Judged

_HANDLED = Flags.FLAGGED | Flags.ANSWERED | Flags.DELETED | Flags.DRAFT


class Options(NamedTuple):
    """How to sweep."""

    moves: bool = True
    records: bool = True
    read_too: bool = False
    jobs: int | None = None


class Swept(NamedTuple):
    """What became of one message."""

    source: str
    judged: "Judged | None"
    moved_to: str | None = None  # or where it would have gone
    problem: str | None = None


def sweep(
    path: str, finder: Finder, model: str, settings: Settings, options: Options
) -> Iterator[Swept]:
    """Judge the new mail in each Inbox of a store."""
    with store.opened(
        model, settings, sorts=False, checks_model=False, rehearsing=not options.records
    ) as opened:
        places = assign(Sources([path]), finder, opened.ledger.roles()).places
        for inbox in inboxes(places, path):
            yield from _sweep_inbox(opened, inbox, places, finder, options)
        history = options.records and opened.published()
        if history and history.stepped < opened.ledger.state().generation:
            opened.refit()  # some that were presumed to be ham have gone


def inboxes(places: list[Place], path: str) -> list[Place]:
    """Return the Inbox of each account in a store."""
    found = [place for place in places if place.is_inbox and place.label == Label.HAM]
    if not found:
        raise SpamnbError(f"{path} has no Inbox; give the whole Maildir or account")
    return found


def _junk_beside(inbox: Place, places: list[Place]) -> Place:
    """Return the junk folder of an Inbox's account: the plainest, if it has several."""
    top = inbox.mailbox.levels[:-1]
    found = [p for p in places if p.role == Role.SPAM and p.mailbox.levels[: len(top)] == top]
    if not found:
        raise SpamnbError(f"{inbox.mailbox.path} has no junk folder beside it; make one named Junk")
    return min(
        found,
        key=lambda p: (
            p.remembered,
            not p.mailbox.is_special,
            len(p.mailbox.levels),
            len(p.mailbox.path),
        ),
    )


def _sweep_inbox(
    opened: Store, inbox: Place, places: list[Place], finder: Finder, options: Options
) -> Iterator[Swept]:
    targets = {Verdict.SPAM: _junk_beside(inbox, places) if options.moves else inbox}
    mailbox, left_alone = inbox.mailbox, _HANDLED if options.read_too else _HANDLED | Flags.SEEN
    began, waiting = time.time(), mailbox.names(left_alone)
    new = waiting - opened.ledger.observations.judged_names(mailbox.address)
    entries = iter(mailbox.named(new) if new else ())
    if not (first := list(islice(entries, 1))):
        return  # the usual case, which need not pay for the imports below
    from spamnb.judging.classifier import Classifier
    from spamnb.sweeping.judging import Judged, Passed, judged
    from spamnb.sweeping.moving import Mover

    classifier = Classifier.open(opened.path, opened.settings)
    # The listing ends before the first move, since an account has only one connection.
    outcomes = list(judged(mailbox, chain(first, entries), left_alone, classifier, options.jobs))
    for entry, outcome in outcomes:
        problem = outcome.problem if isinstance(outcome, Passed) else outcome
        if problem and not isinstance(problem, Judged):
            yield Swept(entry.source, None, problem=str(problem))
    mover = Mover(opened.ledger, inbox, places, finder, began)
    copies = mover.not_chosen_by_user([(e, o) for e, o in outcomes if isinstance(o, Judged)])
    bound = [(copy, targets.get(copy.judged.result.verdict)) for copy in copies]
    is_moving = options.moves and options.records
    staying = [(copy, target) for copy, target in bound if not (target and is_moving)]
    passed = [entry.name for entry, outcome in outcomes if isinstance(outcome, Passed)]
    mover.leave([copy for copy, _target in staying], passed, waiting)
    for copy, target in sorted(staying, key=lambda pair: bool(pair[1])):
        yield Swept(copy.entry.source, copy.judged, target.mailbox.path if target else None)
    for copy, target in bound if is_moving else ():
        try:
            for remark in mover.move(copy, target) if target else ():
                yield Swept(copy.entry.source, copy.judged, target and target.mailbox.path, remark)
        except MailError as error:
            yield Swept(copy.entry.source, copy.judged, problem=str(error))
