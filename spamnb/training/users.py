"""Training every user of a server, and the site model that they lean on."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple, TypeVar

from spamnb.errors import ModelError, SpamnbError, describe
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.opening import only_files_of
from spamnb.mailboxes.roles import Sources
from spamnb.parallel import ordered_map
from spamnb.settings import Settings
from spamnb.storage import files, ledger, model_file
from spamnb.storage.users import Models
from spamnb.training import inspection, runs, store
from spamnb.training.summary import Summary

Done = TypeVar("Done")

_VARIABLE = re.compile("(%[und])")
_HELD = "it seems to hold spam, so it was not learned"
_LEAST_LENT = 5  # messages of each class, however many users there are


class Line(NamedTuple):
    """How one user stands."""

    user: str
    text: str
    is_fault: bool = False


def stores(pattern: str) -> dict[str, str]:
    """Return the store of each user, by a path with Dovecot's %u, or %n and %d."""
    pieces = _VARIABLE.split(os.path.abspath(os.path.expanduser(pattern)))
    if not {"%u", "%n"} & set(pieces):
        raise SpamnbError(f"{pattern} names no user; put %u or %n where the user's name stands")
    wildcard = "*".join(map(glob.escape, pieces[::2]))
    matcher = "".join(
        (f"(?P={piece[1]})" if piece in pieces[:number] else f"(?P<{piece[1]}>[^/]+)")
        if number % 2
        else re.escape(piece)
        for number, piece in enumerate(pieces)
    )
    found = {}
    for path in sorted(glob.glob(wildcard)):
        if (match := re.fullmatch(matcher, path)) and os.path.exists(path):
            parts = match.groupdict()
            name = parts.get("u") or parts["n"]
            found[f"{name}@{parts['d']}" if "d" in parts and "@" not in name else name] = path
    if not found:
        raise SpamnbError(f"nothing matches {pattern}; check the path, and that you may read it")
    return found


def train(folder: str, pattern: str, settings: Settings, jobs: int | None) -> Iterator[Line]:
    """Read everyone's new mail, renew the site model, and then each model that is behind."""
    models, found = Models(folder), stores(pattern)
    files.make_folder(models.folder)
    jobs_each = jobs if len(found) == 1 else 1

    def observe(user: str) -> Summary | str:
        def work(opened: store.Store) -> Summary:
            opened.ledger.remember_stores([Finder().address_of(found[user])])
            # A user must not get a model of someone else's mail by linking to it.
            with only_files_of(_owner_of(found[user])):
                places = runs.plan(Sources([found[user]]), Finder(), opened.path).places
                summary = runs.observe(opened, places, Finder(), jobs_each)
            # The summary is sent to the parent process, which has no use for the mailboxes.
            summary.folders = []
            summary.problems += [(each.mailbox.path, _HELD) for each in summary.held]
            summary.held = []
            return summary

        return _for_user(models, user, settings, work)

    def update(user: str) -> Line:
        read = summaries[user]
        # A user whose mail cannot be read still gets a model, which leans on the site's.
        so_far = Summary() if isinstance(read, str) else read
        summary = _for_user(models, user, settings, lambda own: runs.update_model(own, so_far))
        if isinstance(read, str):
            return Line(user, read, is_fault=True)
        if isinstance(summary, str):
            return Line(user, summary, is_fault=True)
        text = f"{summary.new:,} new, {summary.relabelled:,} relabelled, {summary.known:,} known"
        for source, cause in summary.problems[:1]:
            return Line(user, f"{text}; skipped {len(summary.problems):,}: {source}: {cause}", True)
        return Line(user, text)

    summaries = dict(zip(found, ordered_map(observe, found, jobs), strict=True))
    _renew_site(models, list(found))
    yield from ordered_map(update, found, jobs)


def _for_user(
    models: Models, user: str, settings: Settings, work: Callable[[store.Store], Done]
) -> Done | str:
    """Return what the work gives, or why it failed. One user's trouble must stop nobody else."""
    if not (path := models.path_of(user)):
        return "this cannot be a user's name"
    try:
        with store.opened(path, settings, sorts=False, create=True, repair=True) as opened:
            opened.lean_on(models.site)
            return work(opened)
    except Exception as error:
        return describe(error)


def _owner_of(path: str) -> int:
    """Return the owner of a store, unless it is reached by a link that a third user made."""
    owner, link = os.stat(path).st_uid, path
    while link != os.path.dirname(link):
        if os.path.islink(link) and os.lstat(link).st_uid not in (0, owner, os.geteuid()):
            raise SpamnbError(f"{link} is a link to another user's mail")
        link = os.path.dirname(link)
    return owner


def _renew_site(models: Models, users: list[str]) -> None:
    paths = [model_file.ledger_beside(path) for path in map(models.path_of, users) if path]
    paths, states = list(filter(os.path.exists, paths)), []
    for path in paths:
        with suppress(ModelError), ledger.opened(path, only_looking=True) as opened:
            states.append((path, opened.nonce(opened.state().generation)))
    version = int.from_bytes(sha256(repr(states).encode()).digest()[:7])
    with suppress(ModelError):
        if model_file.read(models.site).history.nonce == version:
            return
    from spamnb.training import site_export

    mail: list[site_export.Shared] = []
    words: dict[int, bytes] = {}
    most = max(site_export.MOST_MESSAGES // max(len(paths), 1), _LEAST_LENT)
    for number, path in enumerate(paths):
        with suppress(ModelError), ledger.opened(path, only_looking=True) as opened:
            mail += (own := site_export.lent(opened, number, most))
            known = opened.words()
            used = (key for each in own for key in each.example.keys.values)
            words |= {key: known[key] for key in known.keys() & used}
    site = site_export.shareable(mail, words)
    site_export.publish(site._replace(history=site.history._replace(nonce=version)), models.site)


def states(folder: str, *, is_thorough: bool = False) -> Iterator[Line]:
    """Yield a line for the site, and one for each user. A thorough look checks the ledgers too."""
    models = Models(folder)
    if not (users := models.all()):
        raise SpamnbError(f"{folder} has no users; run `spamnb train --models DIR --users PATTERN`")
    for user, path in ({"(site)": models.site} | users).items():
        try:
            state = inspection.status(path)
            if is_thorough and user in users:
                with store.opened(path, Settings(), only_looking=True) as opened:
                    opened.ledger.check()
            ham, spam = state.trained.model.messages
            yield Line(user, f"{ham:,} ham, {spam:,} spam; {state.readiness.partition(':')[0]}")
        except (SpamnbError, OSError) as error:
            yield Line(user, describe(error), is_fault=True)
