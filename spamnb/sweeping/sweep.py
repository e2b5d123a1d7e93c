"""One pass over a store's Inboxes."""

import time
from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from spamnb.errors import MailError, ServerError, SpamnbError
from spamnb.labels import Label, Role
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.mailbox import Flags
from spamnb.mailboxes.roles import Place, Sources, assign
from spamnb.settings import Settings
from spamnb.storage.ledger import Ledger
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
    unsure: str | None = None  # the folder for unsure mail
    refits: bool = True


class Swept(NamedTuple):
    """What became of one message."""

    source: str
    judged: "Judged | None"
    moved_to: str | None = None  # or where it would have gone
    problem: str | None = None


def sweep(
    path: str, finder: Finder, model: str, settings: Settings, options: Options
) -> Generator[Swept, None, None]:
    """Judge the new mail in each Inbox of a store."""
    with store.opened(
        model, settings, sorts=False, checks_model=False, rehearsing=not options.records
    ) as opened:
        ledger = opened.ledger
        address = options.unsure and options.moves and _unsure_folder(ledger, path, finder, options)
        places = assign(Sources([path]), finder, ledger.roles()).places
        found = inboxes(places, path)
        ledger.remember_stores([finder.address_of(path)])
        unsure = next((place for place in places if place.mailbox.address == address), None)
        if unsure and len(found) > 1:
            raise SpamnbError(f"{path} holds several accounts; for --unsure, sweep each by itself")
        for inbox in found:
            yield from _sweep_inbox(opened, inbox, unsure, places, finder, options)
        history = options.records and options.refits and opened.published()
        if history and history.stepped < opened.ledger.state().generation:
            opened.refit()  # some that were presumed to be ham have gone


def _unsure_folder(ledger: Ledger, path: str, finder: Finder, options: Options) -> str:
    """Return the address of the folder for unsure mail, which training will not take for kept."""
    name = options.unsure or ""
    try:
        folder = finder.resolve(name, [path])
    except ServerError:
        raise
    except SpamnbError:
        if not options.records:
            raise SpamnbError(f"there is no folder {name} yet; a real sweep makes it") from None
        folder = finder.create(name, path)
    address = finder.address_of(folder)
    places = assign(Sources([path]), finder, ledger.roles()).places
    place = next((each for each in places if each.mailbox.address == address), None)
    if not place or place.is_inbox or place.role not in (Role.HAM, Role.SKIP, Role.UNSURE):
        raise SpamnbError(f"{name} cannot take unsure mail; give it a folder of its own in {path}")
    if place.role != Role.UNSURE or not place.remembered:
        with ledger.changing():
            ledger.set_roles({address: Role.UNSURE})
    return address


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
    opened: Store,
    inbox: Place,
    unsure: Place | None,
    places: list[Place],
    finder: Finder,
    options: Options,
) -> Iterator[Swept]:
    junk = _junk_beside(inbox, places) if options.moves else inbox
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
    for entry in mover.postponed:
        yield Swept(entry.source, None, problem="the junk folder cannot be read just now")
    targets = {Role.SPAM: junk, Role.UNSURE: unsure, Role.HAM: None}
    bound = [(copy, targets[copy.judged.belongs_in]) for copy in copies]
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
