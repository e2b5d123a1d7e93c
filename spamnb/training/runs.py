"""Training, forgetting and rebuilding."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from spamnb import settings as configuration
from spamnb.errors import MailError, ModelError, SpamnbError
from spamnb.judging import models
from spamnb.judging.classifier import Classifier, Result
from spamnb.labels import INBOX, SPAM_CLASSES, Basis, Role
from spamnb.mail import mime
from spamnb.mail.content import Content
from spamnb.mail.headers import checked_mail
from spamnb.mail.identity import identify
from spamnb.mailboxes import mbox, names, reading, roles
from spamnb.mailboxes.accounts import AccountFinder
from spamnb.mailboxes.discovery import Finder, is_one_message
from spamnb.mailboxes.files import STDIN, OneMessage
from spamnb.mailboxes.mailbox import Mailbox
from spamnb.mailboxes.roles import Place, Plan, Sources
from spamnb.parallel import Progress, no_progress
from spamnb.settings import Settings, model_path
from spamnb.storage.model_file import ledger_beside
from spamnb.storage.observations import Kind, Observation
from spamnb.tokens import tokenizer
from spamnb.training import recording, store
from spamnb.training.digest import Digester
from spamnb.training.scan import Scan
from spamnb.training.settling import settle
from spamnb.training.store import Store
from spamnb.training.summary import Summary, summarised

Path = str | os.PathLike[str]


_MANY_DISPUTED, _SHARE_DISPUTED = 10, 0.015  # clean mail has about a third of this share


def plan(sources: Sources, finder: Finder, model: str, *, sorts: bool = False) -> Plan:
    """Return each folder with what it would teach. Nothing is created."""
    remembered = {}
    if os.path.exists(model) or os.path.exists(ledger_beside(model)):
        with (
            suppress(store.BlankLedgerError),
            store.opened(model, Settings(), sorts=sorts, only_looking=True) as opened,
        ):
            remembered = opened.ledger.roles()
    found = roles.assign(sources, finder, remembered)
    return found._replace(places=roles.by_folder(found.places)) if sorts else found


def train(
    *stores: Path,
    ham: Sequence[Path] = (),
    spam: Sequence[Path] = (),
    skip: Sequence[Path] = (),
    model: Path | None = None,
    sorts: bool = False,
    base: Path | None = None,
    forwarded: bool = False,
    settings: Settings | None = None,
    finder: Finder | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
    stepwise: bool = False,
) -> Summary:
    """Learn mail stores by their folders' names, and `ham` and `spam` paths by those labels.

    `sorts` makes each kept folder a class. `base` records a site model; "" removes it.
    `forwarded` learns the messages attached to those in `ham` and `spam`.
    `stepwise` adds a little new mail to the model without fitting it anew.
    """
    path, settings = model_path(model), settings or configuration.load()
    sources = Sources(*([os.fspath(item) for item in paths] for paths in (stores, ham, spam, skip)))
    if sorts and (spam or base):
        raise SpamnbError("--folders learns kept folders only; leave out --spam and --base")
    if forwarded and stores:
        raise SpamnbError("--forwarded needs a label; put --ham or --spam before each path")
    if base is None and not any(sources):
        raise SpamnbError("nothing to learn; give a Maildir, or --ham PATH and --spam PATH")
    base = _checked_base(base, path)
    finder = finder or AccountFinder(settings)
    places, given = plan(sources, finder, path, sorts=sorts)
    if forwarded:
        # The forwards themselves are the user's own notes, and no later run may learn them.
        places = [each for place in places for each in _attached(place)]
        given = dict.fromkeys(given, Role.SKIP)
    if sorts and not {place.label for place in places} - {None, INBOX}:
        named = ", ".join([*sources.stores, *sources.ham])
        raise SpamnbError(f"{named} has no kept folder besides the Inbox; file some mail first")
    for place in places:
        _refuse_piped_mbox(place.mailbox)
    if base is None and not sorts and is_one_message([place.mailbox for place in places]):
        (place,) = places
        try:
            (entry,) = place.mailbox.entries({})
            return learn(
                place.mailbox.read(entry).data, place.label or "", model=path, settings=settings
            )
        except MailError as error:
            raise MailError(f"{place.mailbox.path}: {error}; nothing was learned") from None
    with store.opened(path, settings, sorts=sorts, create=True) as opened:
        with opened.ledger.changing():
            opened.ledger.set_roles(given)
        if base is not None:
            opened.lean_on(base)
        opened.ledger.remember_stores(finder.address_of(s) for s in sources.stores if s != STDIN)
        summary = observe(opened, places, finder, jobs, progress)
        return update_model(opened, summary, stepwise=stepwise)


def observe(
    opened: Store,
    places: list[Place],
    finder: Finder,
    jobs: int | None,
    progress: Progress = no_progress,
) -> Summary:
    """Bring the ledger up to date with some folders."""
    ledger = opened.ledger
    if opened.settings.ledger_limit > ledger.noted("limit"):
        with ledger.changing():
            ledger.readmit()
            ledger.note("limit", opened.settings.ledger_limit)
    found = Scan(ledger, places, progress).run(jobs)
    held = settle(ledger, found, finder)
    summary = summarised(places, found, held, ledger.records())
    summary.retired = opened.retire_oldest()
    return summary


def update_model(opened: Store, summary: Summary, *, stepwise: bool = False) -> Summary:
    """Bring the model up to date with the ledger, and complete the summary."""
    if opened.is_behind():
        if stepwise and not opened.is_far_behind():
            opened.take_steps()
        else:
            opened.refit()
    ledger, history = opened.ledger, opened.published()
    summary.class_sizes = opened.class_sizes(history)
    if history and not ledger.state().sorts:
        summary.left_out = history.left_out
        many = max(_MANY_DISPUTED, _SHARE_DISPUTED * history.fitted_messages)
        # The warning is given once. It returns when many more are disputed, or after few were.
        with ledger.changing():
            if history.disputed >= many + ledger.noted("disputed"):
                summary.disputed = history.disputed
            if summary.disputed or history.disputed < many / 2:
                ledger.note("disputed", summary.disputed)
    return summary


def _attached(place: Place) -> Iterator[Place]:
    """Yield each message that was forwarded in a folder's mail as a place of its own."""
    for entry in place.mailbox.entries({}) if place.teaches else ():
        found = mime.attached_messages(
            mime.parse(checked_mail(place.mailbox.read(entry).data), Content())
        )
        if not found:
            remedy = "forward the message as an attachment, not inline; nothing was learned"
            raise MailError(f"{entry.source} has no message attached; {remedy}")
        yield from (place._replace(mailbox=OneMessage(entry.source, data)) for data in found)


def _refuse_piped_mbox(mailbox: Mailbox) -> None:
    is_piped = mailbox.path == STDIN and is_one_message([mailbox])
    if is_piped and any(mbox.holds_several(entry.data or b"") for entry in mailbox.entries({})):
        raise SpamnbError("standard input is an mbox of several messages; add --mbox")


def learn(
    raw: bytes, label: str, *, model: Path | None = None, settings: Settings | None = None
) -> Summary:
    """Learn one message as a correction: it gets the weight that it needs, and keeps it."""
    if label not in SPAM_CLASSES:
        raise SpamnbError(f"the label must be ham or spam, not {label!r}")
    path, settings = model_path(model), settings or configuration.load()
    message, summary = checked_mail(raw), Summary()
    with store.opened(path, settings, sorts=False, create=True) as opened:
        ledger = opened.ledger
        digest = Digester(ledger.noted("secret")).tokenized(message)
        summary.before = _result(raw, path, settings)
        with ledger.changing():
            old = ledger.record(digest.identity)
            if old.tokenizer != tokenizer.VERSION:
                recording.store(ledger, [(digest, time.time())])
            if (old.label, old.basis) != (label, Basis.TOLD):
                told = Observation(digest.identity, Kind.TOLD, label=label, basis=Basis.TOLD)
                recording.observe(ledger, [told])
        summary.new, summary.known = int(not old.learned_as), int(old.learned_as == label)
        summary.relabelled = 1 - summary.new - summary.known
        if opened.has_outgrown_its_fit():
            summary.retired = opened.retire_oldest()
            opened.refit()
        opened.take_steps()
        summary.class_sizes = opened.class_sizes(opened.published())
    summary.after = _result(raw, path, settings)
    return summary


def learn_moved(
    folder: str, *, model: Path | None = None, settings: Settings | None = None
) -> Summary:
    """Learn standard input as the name of the IMAP folder that it was moved to says."""
    raw = reading.read_one(STDIN)
    role = names.role_of([names.decode(level) for level in re.split("[./]", folder)]) or Role.HAM
    if role not in (Role.HAM, Role.SPAM):
        return Summary(skipped=Counter({f"{folder} teaches nothing": 1}))
    return learn(raw, role, model=model, settings=settings)


class Forgotten(NamedTuple):
    """How many messages were removed and how many were not known, and what could not be read."""

    removed: int
    unknown: int
    problems: list[tuple[str, str]]


def forget(*paths: Path, model: Path | None = None, finder: Finder | None = None) -> Forgotten:
    """Remove messages, and every word that only they had."""
    identities, problems = set(), []
    mailboxes = [
        mailbox for path in paths for mailbox in (finder or Finder()).mailboxes(os.fspath(path))
    ]
    for mailbox in mailboxes:
        _refuse_piped_mbox(mailbox)
    for _number, entry, outcome in reading.read_each(
        lambda _number, mail: identify(checked_mail(mail.data)),
        mailboxes,
        reading.everything(mailboxes),
        1,
    ):
        if isinstance(outcome, MailError):
            problems.append((entry.source, str(outcome)))
        else:
            identities.add(outcome)
    removed = _forget(identities, model_path(model))
    return Forgotten(removed, len(identities) - removed, problems)


def forget_message(raw: bytes, *, model: Path | None = None) -> bool:
    """Remove one message. Return whether it had been learned."""
    return bool(_forget({identify(checked_mail(raw))}, model_path(model)))


def rebuild(model: Path | None = None) -> dict[str, int]:
    """Fit the model anew from its ledger. Return the messages in each class."""
    with store.opened(model_path(model), configuration.load(), repair=True) as opened:
        opened.ledger.check()
        opened.refit()
        return opened.class_sizes(opened.published())


def _forget(identities: set[bytes], path: str) -> int:
    with store.opened(path, configuration.load()) as opened:
        ledger = opened.ledger
        with ledger.changing():
            records = [ledger.record(identity) for identity in identities]
            ledger.remove(identities)
            if any(record.tokenizer or record.recipients for record in records):
                ledger.advance()
        # Always a full refit: only that takes the message's words out of the model.
        if opened.is_behind():
            opened.refit()
        ledger.compact()
    return sum(bool(record.tokenizer > 0 or record.recipients) for record in records)


def _result(raw: bytes, path: str, settings: Settings) -> Result | None:
    with suppress(ModelError):
        return Classifier.open(path, settings).classify(raw)
    return None


def _checked_base(base: Path | None, path: str) -> str | None:
    if not base:
        return None if base is None else ""
    base = os.path.abspath(base)
    if os.path.realpath(base) == os.path.realpath(path):
        raise SpamnbError("a model cannot be its own site model; give another --model")
    models.open_site(base)
    return base
