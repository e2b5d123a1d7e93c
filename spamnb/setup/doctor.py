"""Checks for what silently breaks a filter."""

import os
import pwd
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import NamedTuple

from spamnb import settings
from spamnb.errors import MailError, SpamnbError, describe
from spamnb.judging import claims, models
from spamnb.labels import Role, Verdict
from spamnb.mail.headers import checked_mail
from spamnb.mail.identity import identify
from spamnb.mail.stamp import claimed_verdict
from spamnb.mailboxes import names
from spamnb.mailboxes.accounts import AccountFinder
from spamnb.mailboxes.discovery import discover
from spamnb.mailboxes.mailbox import Flags
from spamnb.mailboxes.reading import read_one
from spamnb.mailboxes.roles import Sources, assign
from spamnb.setup import procmail
from spamnb.storage.ledger import Ledger
from spamnb.tokens import tokenizer
from spamnb.training import inspection, store

_STALE_DAYS, _RECENT_DAYS, _NEWEST = 30, 7, 5


class Finding(NamedTuple):
    """One check's result. A fault's text ends with its remedy."""

    text: str
    is_fault: bool = False


_fault = partial(Finding, is_fault=True)


def examine(
    model: str,
    maildir: str | None,
    procmailrc: str | None,
    user: str | None,
    login: settings.Login | None = None,
) -> Iterator[Finding]:
    """Run every check that applies. Paths that are None are looked for in the home folder."""
    maildir = maildir or _if_exists("~/Maildir")
    procmailrc = procmailrc or _if_exists("~/.procmailrc")
    checks: list[Callable[[], Iterator[Finding]]] = [_check_settings, lambda: _check_model(model)]
    if os.path.exists(model):
        checks += [lambda: _check_ledger(model), lambda: _check_access(model, maildir, user)]
    if procmailrc:
        checks.append(lambda: _check_procmail(procmailrc, model))
    if maildir:
        checks.append(lambda: _check_mail(maildir, model, login))
    checks.append(lambda: _check_accounts(maildir, model))
    for check in checks:
        try:
            yield from check()
        except (SpamnbError, OSError) as error:
            yield _fault(describe(error))


def _if_exists(path: str) -> str | None:
    path = os.path.expanduser(path)
    return path if os.path.exists(path) else None


def _check_settings() -> Iterator[Finding]:
    settings.load()
    if os.path.exists(settings.config_path()):
        yield Finding(f"{settings.config_path()} is valid")


def _check_model(path: str) -> Iterator[Finding]:
    status = inspection.status(path)
    history = status.trained.history
    yield Finding(f"{path} is intact")
    yield Finding(f"training is {status.readiness}", not status.is_ready)
    days = int(time.time() - history.trained_at) // settings.DAY
    if days > _STALE_DAYS:
        yield _fault(
            f"training is stale: nothing learned for {days} days; see `spamnb recipe cron`"
        )
    if history.tokenizer != tokenizer.VERSION:
        yield _fault("the model comes from another version's tokenizer; run `spamnb train`")
    chosen = settings.load().trusted_servers
    servers = sorted(set(map(claims.server_of, status.trained.senders.reporters)))
    if trusted := ", ".join(servers if chosen is None else chosen):
        source = "as your mail shows" if chosen is None else "as trusted_servers says"
        yield Finding(f"senders are proven by the Authentication-Results of {trusted}, {source}")
    else:
        yield Finding("no server's Authentication-Results are trusted, so no sender is proven")
    if history.base:
        models.open_site(history.base)
        yield Finding(f"site model {history.base} is intact")


def _check_ledger(path: str) -> Iterator[Finding]:
    with store.opened(path, settings.Settings(), repair=True, only_looking=True) as opened:
        opened.ledger.check()
        yield Finding(f"{opened.ledger.path} is intact")
        history = opened.published()
        if history is None and models.open_model(path):
            remedy = "one of them was restored from a backup; run `spamnb rebuild`"
            yield _fault(f"{path} did not come from its ledger as it is now; {remedy}")
        elif history and history.stepped < opened.ledger.state().generation:
            yield _fault("a training run has not finished; if none is under way, run it again")


def _check_access(path: str, maildir: str | None, user: str | None) -> Iterator[Finding]:
    try:
        owner = os.stat(maildir).st_uid if maildir and os.path.exists(maildir) else os.geteuid()
        account = pwd.getpwnam(user) if user else pwd.getpwuid(owner)
    except KeyError:
        if user:
            raise SpamnbError(f"there is no user {user}; check --user") from None
        account = pwd.struct_passwd((str(owner), "", owner, -1, "", "", ""))
    groups = os.getgrouplist(account.pw_name, account.pw_gid) if account.pw_gid >= 0 else []
    base = ""
    with suppress(SpamnbError):
        base = models.open_model(path).history.base
    for file in filter(os.path.exists, (path, base)):
        barrier = _barrier(os.path.realpath(file), account.pw_uid, groups)
        remedy = f"change the owner or mode of {barrier}"
        verb = f"cannot read {file}; {remedy}" if barrier else f"can read {file}"
        yield Finding(f"the delivering user {account.pw_name} {verb}", bool(barrier))


def _barrier(path: str, uid: int, groups: list[int]) -> str:
    """Return the file or folder whose mode keeps a user from reading `path`, if any."""
    needed = stat.S_IROTH
    while uid != 0:
        status = os.stat(path)
        shift = 6 if status.st_uid == uid else 3 if status.st_gid in groups else 0
        if not status.st_mode & needed << shift:
            return path
        if path == os.path.dirname(path):
            break
        path, needed = os.path.dirname(path), stat.S_IXOTH
    return ""


def _check_procmail(path: str, model: str) -> Iterator[Finding]:
    faults = procmail.faults(path, model)
    yield from (_fault(f"{path}: {fault}") for fault in faults)
    if not faults:
        yield Finding(f"{path} calls the filter safely, and files spam apart from good mail")


def _check_accounts(given: str | None, model: str) -> Iterator[Finding]:
    for name, _login in () if given else settings.load().accounts:
        yield from _check_mail(name, model, None)


def _check_mail(path: str, model: str, login: settings.Login | None) -> Iterator[Finding]:
    """Check that new mail gets a verdict: by a sweep, by the server, or in a header."""
    with closing(AccountFinder(settings.load(), login)) as finder, ExitStack() as stack:
        ledger = None
        with suppress(SpamnbError):  # that has been reported already
            ledger = stack.enter_context(
                store.opened(model, settings.Settings(), only_looking=True)
            ).ledger
        places = assign(Sources([path]), finder, ledger.roles() if ledger else None).places
        inboxes = [place.mailbox for place in places if place.is_inbox]
        judged = {box: ledger.observations.judged_names(box.address) for box in inboxes if ledger}
        is_swept = any(judged.values()) or (
            ledger and ledger.observations.has_moves_from([box.address for box in inboxes])
        )
        if not is_swept and not finder.location(path):
            yield from _check_recent_mail(path, ledger)
            return
        if not any(place.label == Role.SPAM for place in places):
            yield _fault(f"{path} has no junk folder for `sweep`; make one named Junk")
        unjudged = (
            entry
            for box in inboxes
            for entry in box.named(box.names(~Flags.NONE) - judged.get(box, set()))
        )
        waiting = sum((entry.delivered or 0) < time.time() - settings.DAY for entry in unjudged)
        if waiting or not is_swept:
            remedy = "run `spamnb sweep`, and see `spamnb recipe systemd` or `mbsync`"
            yield _fault(f"unread mail in {path} is not being swept; {remedy}")
        else:
            yield Finding(f"{path} can be read, and its new mail is being swept")


def _check_recent_mail(maildir: str, ledger: Ledger | None) -> Iterator[Finding]:
    """Look at the newest few deliveries only: older ones may predate the set-up."""
    recent = []
    for folder in discover(maildir):
        if not folder.levels or names.is_inbox(folder.levels) or folder.role() == Role.SPAM:
            for entry in folder.entries({}):
                with suppress(OSError):  # a message in an mbox has no time of its own
                    recent.append((os.path.getmtime(entry.source), entry.source))
    verdicts = []
    for modified, path in sorted(recent)[-_NEWEST:]:
        if modified > time.time() - _RECENT_DAYS * settings.DAY:
            with suppress(MailError):
                message = checked_mail(read_one(path))
                noted = ledger.record(identify(message)).verdict if ledger else None
                verdicts.append(noted or claimed_verdict(message))
    newest = f"of the {len(verdicts)} newest messages in {maildir}"
    if "" in verdicts:
        remedy = "have delivery call `spamnb filter`, or run `spamnb sweep` (see `spamnb recipe`)"
        yield _fault(f"{verdicts.count('')} {newest} lack the X-Spamnb header; {remedy}")
    elif Verdict.ERROR in verdicts:
        remedy = "run `spamnb classify` on one, as the delivering user, to see why"
        yield _fault(f"{verdicts.count(Verdict.ERROR)} {newest} are marked as errors; {remedy}")
    elif verdicts:
        yield Finding(f"all {newest} carry a verdict")
