"""Judging mail that is already delivered, and moving the spam."""

import time
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from spamnb.errors import MailError, ServerError, SpamnbError
from spamnb.labels import Label, Verdict
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.mailbox import Entry, Flags, Mail, Mailbox
from spamnb.mailboxes.roles import Place, Sources, assign
from spamnb.settings import Settings
from spamnb.storage.ledger import Copy, Ledger
from spamnb.training import store

if TYPE_CHECKING:
    from spamnb.judging.classifier import Result

_HANDLED = Flags.FLAGGED | Flags.ANSWERED | Flags.NOT_JUNK | Flags.DELETED | Flags.DRAFT
_LONGEST_WAIT = 300  # seconds. Providers cut an idle connection after about twice this.
_FIRST_RETRY, _LAST_RETRY = 1, 300
_REST_AFTER_TRAINING = 10  # times as long as it took


class Options(NamedTuple):
    """How to sweep."""

    moves: bool = True
    records: bool = True
    read_too: bool = False
    jobs: int | None = None


class Judged(NamedTuple):
    """A message with its result. Its text comes from mail."""

    result: "Result"
    identity: bytes
    was_stamped_spam: bool
    sender: str
    subject: str
    notmuch_id: str


class Swept(NamedTuple):
    """What became of one message."""

    source: str
    judged: Judged | None
    junk: str | None = None  # where it went, or would have gone
    problem: str | None = None


def sweep(
    path: str, finder: Finder, model: str, settings: Settings, options: Options
) -> Iterator[Swept]:
    """Judge the new mail in each Inbox of a store."""
    with store.opened(model, settings, sorts=False, checks_model=False) as opened:
        places = assign(Sources([path]), finder, opened.ledger.roles()).places
        for inbox in _inboxes(places, path):
            junk = _junk_beside(inbox, places) if options.moves else inbox
            yield from _sweep_inbox(opened.ledger, inbox, junk, model, settings, options)
        history = options.records and opened.published()
        if history and history.stepped < opened.ledger.state().generation:
            opened.refit()  # some that were guessed to be ham have gone


def _inboxes(places: list[Place], path: str) -> list[Mailbox]:
    found = [place.mailbox for place in places if place.is_inbox and place.label == Label.HAM]
    if not found:
        raise SpamnbError(f"{path} has no Inbox; give the whole Maildir or account")
    return found


def _junk_beside(inbox: Mailbox, places: list[Place]) -> Mailbox:
    """Return the junk folder of an Inbox's account: the plainest, if it has several."""
    top = inbox.levels[:-1]
    found = [p for p in places if p.label == Label.SPAM and p.mailbox.levels[: len(top)] == top]
    if not found:
        raise SpamnbError(f"{inbox.path} has no junk folder beside it; make one named Junk")
    return min(
        found,
        key=lambda p: (
            p.remembered,
            not p.mailbox.is_special,
            len(p.mailbox.levels),
            len(p.mailbox.path),
        ),
    ).mailbox


def _sweep_inbox(
    ledger: Ledger, inbox: Mailbox, junk: Mailbox, model: str, settings: Settings, options: Options
) -> Iterator[Swept]:
    left_alone = _HANDLED if options.read_too else _HANDLED | Flags.SEEN
    entries = inbox.new_entries(ledger.swept(inbox.address), left_alone)
    # The listing ends before the first move, since an account has only one connection.
    outcomes = list(_judge(inbox, iter(entries), left_alone, model, settings, options.jobs))
    if not outcomes:
        return
    spam: list[tuple[Entry, Judged]] = []
    others: list[tuple[Entry, Judged]] = []
    for entry, judged in outcomes:
        if isinstance(judged, MailError):
            yield Swept(entry.source, None, problem=str(judged))
        elif judged and not _is_rescued(ledger, inbox, entry, judged):
            (spam if judged.result.verdict == Verdict.SPAM else others).append((entry, judged))
    yield from (Swept(entry.source, judged) for entry, judged in others)
    if not options.records:
        yield from (Swept(entry.source, judged, junk.path) for entry, judged in spam)
        return
    # Noted before it moves, with its place. So a sweep that is cut off leaves no spam in Junk that
    # training would take for the user's, and none in the Inbox that it would take for a rescue.
    pending = {entry.name for entry, _judged in spam} if options.moves else set()
    with ledger.changing():
        ledger.add_verdicts((judged.identity, judged.result.verdict) for _, judged in spam + others)
        for _entry, judged in spam + others:
            if record := ledger.record(judged.identity):
                ledger.put(record._replace(verdict=judged.result.verdict))
        ledger.change_copies(
            [], [_copy(inbox, entry.name, judged, Label.HAM) for entry, judged in spam]
        )
        ledger.add_swept(inbox.address, {entry.name for entry, _ in outcomes} - pending)
    moved: list[tuple[Entry, Judged]] = []
    try:
        for entry, judged in spam:
            try:
                remark = inbox.move(entry, junk) if options.moves else None
            except MailError as error:
                yield Swept(entry.source, judged, problem=str(error))
                continue
            moved += [(entry, judged)] * options.moves
            yield Swept(entry.source, judged, junk.path, remark)
    finally:
        _note_moves(ledger, inbox, junk, moved)


def _judge(
    inbox: Mailbox,
    entries: Iterator[Entry],
    left_alone: Flags,
    model: str,
    settings: Settings,
    jobs: int | None,
) -> Iterator[tuple[Entry, Judged | MailError | None]]:
    if not (first := list(islice(entries, 1))):
        return  # the usual case, which need not pay for what follows
    from spamnb.judging.classifier import WORTH_PRELOADING, Classifier
    from spamnb.mail import identity, reader, stamp
    from spamnb.mail.headers import checked_mail
    from spamnb.mailboxes.reading import read_each

    classifier = Classifier.open(model, settings)
    first += islice(entries, WORTH_PRELOADING)
    if len(first) > WORTH_PRELOADING:
        classifier.preload()

    def judge(_number: int, mail: Mail) -> Judged | None:
        if mail.flags & left_alone:
            return None
        message = checked_mail(mail.data)
        names = *reader.heading(message), identity.notmuch_id(message, mail.data)
        is_stamped = stamp.stamped_verdict(message) == Verdict.SPAM
        return Judged(
            classifier.classify(mail.data), identity.identify(message), is_stamped, *names
        )

    listed = ((0, entry) for entry in chain(first, entries))
    for _number, entry, outcome in read_each(judge, [inbox], listed, jobs):
        yield entry._replace(data=None), outcome


def _is_rescued(ledger: Ledger, inbox: Mailbox, entry: Entry, judged: Judged) -> bool:
    """Tell mail that the user has called good, or has brought back from Junk."""
    record = ledger.record(judged.identity)
    if judged.was_stamped_spam or (record and record.label == Label.HAM and record.corrected):
        return True
    copies = ledger.copies_of(judged.identity)
    was_here = any((copy.folder, copy.name) == (inbox.address, entry.name) for copy in copies)
    was_junked = any(copy.label == Label.SPAM for copy in copies)
    return not was_here and (was_junked or ledger.verdict(judged.identity) == Verdict.SPAM)


def _note_moves(
    ledger: Ledger, inbox: Mailbox, junk: Mailbox, moved: list[tuple[Entry, Judged]]
) -> None:
    if not moved:
        return
    with ledger.changing():
        ledger.change_copies(
            [_copy(inbox, entry.name, judged, Label.HAM) for entry, judged in moved],
            [
                _copy(junk, judged.identity.hex(), judged, Label.SPAM)._replace(is_there=False)
                for _, judged in moved
            ],
        )
        ledger.add_swept(inbox.address, [entry.name for entry, _judged in moved])
        records = (ledger.record(judged.identity) for _entry, judged in moved)
        # It was learned as ham for lying in the Inbox, and that has not become the user's word.
        if guessed := [record for record in records if record and record.label == Label.HAM]:
            for record in guessed:
                ledger.put(record._replace(label=None, is_guess=False))
            ledger.advance()


def _copy(mailbox: Mailbox, name: str, judged: Judged, label: Label) -> Copy:
    return Copy(mailbox.address, name, "", judged.identity, label, Flags.NONE)


def watch(
    path: str,
    finder: Finder,
    model: str,
    settings: Settings,
    options: Options,
    complain: Callable[[str], None],
) -> Iterator[Swept]:
    """Sweep whenever mail comes, and train in between, until stopped."""
    from spamnb.training import runs

    retry, next_training, has_worked = _FIRST_RETRY, 0.0, False
    while True:
        try:
            inbox = _inboxes(assign(Sources([path]), finder).places, path)[0]
            inbox.notice()
            yield from sweep(path, finder, model, settings, options)
            retry, has_worked = _FIRST_RETRY, True
            if (began := time.monotonic()) < next_training:
                inbox.wait(next_training - began)  # what woke us may have been a move
                continue
            for place in runs.train(
                path, model=model, settings=settings, finder=finder, jobs=options.jobs
            ).held:
                complain(f"{place.mailbox.path} seems to hold spam; `spamnb train` says what to do")
            next_training = time.monotonic() + _REST_AFTER_TRAINING * (time.monotonic() - began)
            inbox.wait(_LONGEST_WAIT)
        except SpamnbError as error:
            if not has_worked and not isinstance(error, ServerError):
                raise
            complain(f"{error}; trying again in {retry} s")
            finder.close()
            time.sleep(retry)
            retry = min(2 * retry, _LAST_RETRY)
