"""Training, forgetting and rebuilding."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from spamnb import models
from spamnb import settings as configuration
from spamnb.classifier import Classifier, Result
from spamnb.errors import MailError, ModelError, SpamnbError
from spamnb.labels import INBOX, SPAM_CLASSES, Label, Role
from spamnb.mail.headers import checked_mail
from spamnb.mail.identity import identify
from spamnb.mailboxes import names, reading, roles
from spamnb.mailboxes.discovery import discover, is_one_message
from spamnb.mailboxes.files import STDIN
from spamnb.mailboxes.roles import Place, Sources
from spamnb.parallel import Progress, no_progress
from spamnb.settings import Settings, model_path
from spamnb.storage.ledger import Copy
from spamnb.storage.model_file import ledger_beside
from spamnb.training import store
from spamnb.training.scan import Scan, Summary
from spamnb.training.study import Student

Path = str | os.PathLike[str]


def plan(sources: Sources, *, sorts: bool = False, copies: Sequence[Copy] = ()) -> list[Place]:
    """Return each folder with what it would teach."""
    known: dict[str, dict[str, str]] = defaultdict(dict)
    for copy in copies:
        known[copy.folder][copy.name] = copy.signature
    places = roles.assign(sources, known)
    return roles.by_folder(places) if sorts else places


def train(
    *stores: Path,
    ham: Sequence[Path] = (),
    spam: Sequence[Path] = (),
    skip: Sequence[Path] = (),
    model: Path | None = None,
    sorts: bool = False,
    base: Path | None = None,
    settings: Settings | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Summary:
    """Learn mail stores by their folders' names, and `ham` and `spam` paths by those labels.

    `sorts` makes each kept folder a class. `base` records a site model; "" removes it.
    """
    path, settings = model_path(model), settings or configuration.load()
    sources = Sources(*([os.fspath(item) for item in paths] for paths in (stores, ham, spam, skip)))
    if sorts and (spam or base):
        raise SpamnbError("--folders learns kept folders only; leave out --spam and --base")
    base = _checked_base(base, path)
    labelled = [*sources.ham, *sources.spam]
    is_single = not stores and len(labelled) == 1 and not os.path.isdir(labelled[0])
    copies, knows_spam = ([], True) if is_single else _remembered(path, settings, sorts)
    summary = Summary(plan(sources, sorts=sorts, copies=copies))
    mailboxes = [place.mailbox for place in summary.folders]
    if is_single and base is None and not sorts and is_one_message(mailboxes):
        (entry,) = mailboxes[0].entries({})
        try:
            raw = mailboxes[0].read(entry).data
            return learn(raw, summary.folders[0].label or "", model=path, settings=settings)
        except MailError as error:
            raise MailError(f"{entry.source}: {error}; nothing was learned") from None
    if base is None:
        _require_something_to_learn(summary.folders, sources, sorts, knows_spam)
    with store.opened(path, settings, sorts=sorts, create=True) as opened:
        ledger = opened.ledger
        if base is not None and base != ledger.state().base:
            with ledger.changing():
                ledger.set_base(base)
                ledger.advance()
        Scan(ledger, ledger.copies() if is_single else copies, summary, progress).run(jobs)
        summary.retired = opened.retire_oldest()
        if opened.is_behind():
            opened.refit()
        summary.class_sizes = ledger.class_sizes()
    return summary


def learn(
    raw: bytes, label: str, *, model: Path | None = None, settings: Settings | None = None
) -> Summary:
    """Learn one message as a correction: it gets the weight that it needs, and keeps it."""
    if label not in SPAM_CLASSES:
        raise SpamnbError(f"the label must be ham or spam, not {label!r}")
    path, settings = model_path(model), settings or configuration.load()
    lesson, summary = Student().study(checked_mail(raw)), Summary()
    with store.opened(path, settings, sorts=False, create=True) as opened:
        ledger = opened.ledger
        summary.before = _result(raw, path, settings)
        with ledger.changing():
            old = ledger.record(lesson.identity) or lesson.record()
            if old.label is None:
                summary.new, generation = 1, ledger.advance()
                new = lesson.record()._replace(label=label, added=generation, corrected=generation)
                ledger.put(new, lesson.keys)
                ledger.add_words(lesson.words)
            else:
                summary.known, summary.relabelled = int(old.label == label), int(old.label != label)
                if old.label != label or not old.corrected:
                    ledger.put(old._replace(label=label, corrected=ledger.advance()))
        if opened.has_outgrown_its_fit():
            summary.retired = opened.retire_oldest()
            opened.refit()
        opened.follow_corrections()
        summary.class_sizes = ledger.class_sizes()
    summary.after = _result(raw, path, settings)
    return summary


def learn_moved(
    folder: str, *, model: Path | None = None, settings: Settings | None = None
) -> Summary:
    """Learn standard input as the name of the IMAP folder that it was moved to says."""
    raw = reading.read_one(STDIN)
    role = names.role_of([names.decode(level) for level in re.split("[./]", folder)]) or Role.HAM
    if role in (Role.SKIP, Role.SENT):
        return Summary(skipped=Counter({f"{folder} teaches nothing": 1}))
    return learn(raw, role, model=model, settings=settings)


class Forgotten(NamedTuple):
    """How many messages were removed and how many were not known, and what could not be read."""

    removed: int
    unknown: int
    problems: list[tuple[str, str]]


def forget(*paths: Path, model: Path | None = None) -> Forgotten:
    """Remove messages, and every word that only they had."""
    identities, problems = set(), []
    mailboxes = [mailbox for path in paths for mailbox in discover(os.fspath(path))]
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
        return opened.ledger.class_sizes()


def _forget(identities: set[bytes], path: str) -> int:
    with store.opened(path, configuration.load()) as opened:
        ledger = opened.ledger
        with ledger.changing():
            sent = set(filter(ledger.remove_sent, identities))
            records = [record for record in map(ledger.record, identities) if record]
            ledger.remove(identities, with_copies=True)
            if records or sent:
                ledger.advance()
        # Always a full refit: only that takes the message's words out of the model.
        if opened.is_behind():
            opened.refit()
        ledger.compact()
    return len(sent | {record.identity for record in records if record.label})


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
    models.open_site(base, whole=True)
    return base


def _remembered(path: str, settings: Settings, sorts: bool) -> tuple[list[Copy], bool]:
    """Return the places that the ledger knows, and whether any spam is known, creating nothing."""
    if not os.path.exists(path) and not os.path.exists(ledger_beside(path)):
        return [], False
    with store.opened(path, settings, sorts=sorts, create=True) as opened:
        ledger = opened.ledger
        return ledger.copies(), Label.SPAM in ledger.class_sizes() or bool(ledger.state().base)


def _require_something_to_learn(
    places: list[Place], sources: Sources, sorts: bool, knows_spam: bool
) -> None:
    given = ", ".join([*sources.stores, *sources.ham, *sources.spam])
    found = {place.label for place in places if place.label}
    if not given:
        raise SpamnbError("nothing to learn; give a Maildir, or --ham PATH and --spam PATH")
    if sorts and not found - {INBOX}:
        raise SpamnbError(f"{given} has no kept folder besides the Inbox; file some mail first")
    if sources.stores and not sorts and not knows_spam and Label.SPAM not in found:
        remedy = "move some spam into a folder named Junk, or name yours with --spam PATH"
        raise SpamnbError(f"{given} has no junk folder and no spam is known yet; {remedy}")
