"""Training, forgetting and rebuilding."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from spamnb.bayes.model import SPAM
from spamnb.errors import MailError, ModelError, SpamnbError
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.mailboxes import names, roles
from spamnb.mailboxes.compression import read_standard_input
from spamnb.mailboxes.entries import Entry, entries, load
from spamnb.mailboxes.folders import File, Kind, discover
from spamnb.mailboxes.roles import Assigned, Sources
from spamnb.storage import ledger as ledger_file
from spamnb.storage.ledger import Copy
from spamnb.usecases import models, store
from spamnb.usecases import settings as configuration
from spamnb.usecases.bulk import data_of, mail_of
from spamnb.usecases.classifier import Classifier, Result
from spamnb.usecases.lessons import Words, study
from spamnb.usecases.parallel import Progress, no_progress
from spamnb.usecases.scan import Scan
from spamnb.usecases.settings import Settings, model_path
from spamnb.usecases.store import Store
from spamnb.usecases.summary import Summary

Path = str | os.PathLike[str]


def plan(sources: Sources, *, sorts: bool = False, copies: Sequence[Copy] = ()) -> list[Assigned]:
    """Return each folder with what it would teach."""
    known = {(copy.folder, copy.name, copy.signature) for copy in copies}

    def is_known(folder: str, file: File) -> bool:
        return (folder, file.name, file.signature) in known

    assigned = roles.assign(sources, is_known)
    return roles.by_folder(assigned) if sorts else assigned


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
    copies, knows_spam = ([], True) if is_single else _remembered(path, sorts)
    summary = Summary(plan(sources, sorts=sorts, copies=copies))
    if is_single and base is None and not sorts and summary.folders[0].folder.kind is Kind.MESSAGE:
        (place,) = summary.folders
        entry = load(next(entries(place.folder)))
        try:
            return learn(data_of(entry), place.label or "", model=path, settings=settings)
        except MailError as error:
            raise MailError(f"{entry.source}: {error}; nothing was learned") from None
    if base is None:
        _require_something_to_learn(summary.folders, sources, sorts, knows_spam)
    with store.opened(path, sorts=sorts, create=True) as opened:
        ledger = opened.ledger
        opened.tidy()
        if base is not None and base != ledger.state().base:
            with ledger.changing():
                ledger.set_base(base)
                ledger.advance()
        Scan(ledger, ledger.copies() if is_single else copies, summary, progress).run(jobs)
        summary.retired = opened.retire_oldest(settings.ledger_limit)
        if opened.is_behind():
            opened.refit()
        summary.class_sizes = ledger.class_sizes()
    return summary


def learn(
    raw: bytes, label: str, *, model: Path | None = None, settings: Settings | None = None
) -> Summary:
    """Learn one message as a correction: it gets the weight that it needs, and keeps it."""
    if label not in ("ham", "spam"):
        raise SpamnbError(f"the label must be ham or spam, not {label!r}")
    path, settings = model_path(model), settings or configuration.load()
    words, summary = Words(), Summary()
    lesson = study(_mail(raw), words)
    with store.opened(path, sorts=False, create=True) as opened:
        ledger = opened.ledger
        opened.tidy()
        summary.before = _result(raw, path, settings)
        with ledger.changing():
            old = ledger.record(lesson.identity)
            summary.new = int(old is None)
            summary.relabelled = int(old is not None and old.label != label)
            summary.known = 1 - summary.new - summary.relabelled
            if old is None:
                generation = ledger.advance()
                ledger.put(
                    lesson.record(label, generation)._replace(corrected=generation), lesson.tokens
                )
                ledger.add_words(Words().take_new(words))
            elif old.label != label or not old.corrected:
                ledger.put(old._replace(label=label, corrected=ledger.advance()))
        if _has_outgrown_its_fit(opened):
            summary.retired = opened.retire_oldest(settings.ledger_limit)
            opened.refit()
        opened.follow_corrections()
        summary.class_sizes = ledger.class_sizes()
    summary.after = _result(raw, path, settings)
    return summary


def learn_moved(
    folder: str, *, model: Path | None = None, settings: Settings | None = None
) -> Summary:
    """Learn standard input as the name of the IMAP folder that it was moved to says."""
    raw = read_standard_input()
    role = names.role_of([names.decode(level) for level in re.split("[./]", folder)]) or names.HAM
    if role == names.SKIP:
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
    for folder in [folder for path in paths for folder in discover(os.fspath(path))]:
        for entry in entries(folder):
            try:
                identities.add(identify(mail_of(entry)))
            except MailError as error:
                problems.append((entry.source, str(error)))
    removed = _forget(identities, model_path(model))
    return Forgotten(removed, len(identities) - removed, problems)


def forget_message(raw: bytes, *, model: Path | None = None) -> bool:
    """Remove one message. Return whether it had been learned."""
    return bool(_forget({identify(_mail(raw))}, model_path(model)))


def rebuild(model: Path | None = None) -> dict[str, int]:
    """Fit the model anew from its ledger. Return the messages in each class."""
    with store.opened(model_path(model), repair=True) as opened:
        opened.tidy()
        opened.ledger.check()
        opened.refit()
        return opened.ledger.class_sizes()


def _forget(identities: set[bytes], path: str) -> int:
    with store.opened(path) as opened:
        ledger = opened.ledger
        opened.tidy()
        with ledger.changing():
            learned = sum(ledger.record(identity) is not None for identity in identities)
            ledger.remove(list(identities), with_copies=True)
            if learned:
                ledger.advance()
        # Always a full refit: only that takes the message's words out of the model.
        if opened.is_behind():
            opened.refit()
        ledger.compact()
    return learned


def _mail(raw: bytes) -> Message:
    return mail_of(Entry("", "", "", data=raw))


def _has_outgrown_its_fit(opened: Store) -> bool:
    from spamnb.usecases.fitting import GROWTH_BEFORE_REFIT

    history = opened.published()
    if history is None:
        return True
    size = sum(opened.ledger.class_sizes(history.generation).values())
    return size >= history.fitted_messages * GROWTH_BEFORE_REFIT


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


def _remembered(path: str, sorts: bool) -> tuple[list[Copy], bool]:
    """Return the places that the ledger knows, and whether any spam is known, creating nothing."""
    if not os.path.exists(path) and not os.path.exists(ledger_file.path_beside(path)):
        return [], False
    with store.opened(path, sorts=sorts, create=True) as opened:
        ledger = opened.ledger
        return ledger.copies(), SPAM in ledger.class_sizes() or bool(ledger.state().base)


def _require_something_to_learn(
    places: list[Assigned], sources: Sources, sorts: bool, knows_spam: bool
) -> None:
    given = ", ".join([*sources.stores, *sources.ham, *sources.spam])
    found = {place.label for place in places if place.label}
    if not given:
        raise SpamnbError("nothing to learn; give a Maildir, or --ham PATH and --spam PATH")
    if sorts and not found - {roles.INBOX}:
        raise SpamnbError(f"{given} has no kept folder besides the Inbox; file some mail first")
    if sources.stores and not sorts and not knows_spam and SPAM not in found:
        remedy = "move some spam into a folder named Junk, or name yours with --spam PATH"
        raise SpamnbError(f"{given} has no junk folder and no spam is known yet; {remedy}")
