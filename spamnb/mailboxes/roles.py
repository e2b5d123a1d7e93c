"""Deciding what each folder teaches, from its name and from what the user said."""

import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spamnb.errors import SpamnbError
from spamnb.labels import INBOX, Role
from spamnb.mailboxes import names
from spamnb.mailboxes.discovery import Known, discover, is_one_message
from spamnb.mailboxes.files import STDIN
from spamnb.mailboxes.mailbox import Mailbox

_UNSAFE_IN_RECIPES = frozenset('"`$\\')


class Sources(NamedTuple):
    """The paths that the user gave."""

    stores: Sequence[str] = ()  # folders here get their roles from their names
    ham: Sequence[str] = ()
    spam: Sequence[str] = ()
    skip: Sequence[str] = ()


class Place(NamedTuple):
    """A folder and what it teaches."""

    mailbox: Mailbox
    label: str | None  # None teaches nothing
    outright: bool  # the user gave the label, so the folder's name did not
    sorts: bool = False  # the label is the folder itself

    @property
    def is_sent(self) -> bool:
        """Whether it teaches only whom the user writes to."""
        return self.label == Role.SENT and not self.sorts


def assign(sources: Sources, known: Known | None = None) -> list[Place]:
    """Return every folder with its label."""
    given = [
        (_resolve(path, sources.stores), role)
        for role, paths in (
            (Role.SPAM, sources.spam),
            (Role.HAM, sources.ham),
            (Role.SKIP, sources.skip),
        )
        for path in paths
    ]
    if [*sources.stores, *sources.ham, *sources.spam].count(STDIN) > 1:
        raise SpamnbError("standard input holds one message; give `-` only once")
    overrides = {_lineage(path): role for path, role in given}
    assigned: dict[tuple[str, str | None], Place] = {}
    for store in sources.stores:
        folders = discover(store, known)
        if is_one_message(folders):
            raise SpamnbError(f"{store} is one message; put --ham or --spam before each such path")
        top = _lineage(store)
        # A store's own name counts when it is one folder, and not a whole account.
        whole = any(folder.role() in (Role.SPAM, Role.HAM) for folder in folders)
        own_name = () if whole else names.levels(os.path.basename(os.path.abspath(store)))
        for folder in folders:
            role = _override((*top, *folder.levels), overrides)
            named = folder.role(tuple(own_name)) or Role.HAM
            label = None if (role or named) == Role.SKIP else role or named
            assigned[folder.address, label] = Place(folder, label, role is not None)
    placed = {path for path, _label in assigned}
    for path, role in given:
        for folder in discover(path, known) if role != Role.SKIP else ():
            final = _override(
                (*_lineage(path), *folder.levels), ChainMap({_lineage(path): role}, overrides)
            )
            label = None if final == Role.SKIP or overrides[_lineage(path)] == Role.SKIP else final
            if folder.address not in placed or (label and not folder.levels):
                assigned.setdefault((folder.address, label), Place(folder, label, True))
    return list(assigned.values())


def by_folder(assigned: list[Place]) -> list[Place]:
    """Make each kept folder its own class, named as it is on disk."""
    return [item._replace(label=_class_name(item), outright=False, sorts=True) for item in assigned]


def _class_name(item: Place) -> str | None:
    folder = item.mailbox
    if item.label != Role.HAM:
        return None
    if names.is_inbox(folder.levels) and len(folder.levels) <= 1:
        return INBOX
    # Climb until the file names account for all of the folder's levels.
    parts, levels = folder.path.split(os.sep), 0
    name: list[str] = []
    while levels < len(folder.levels):
        name.insert(0, parts.pop())
        levels += len(names.levels(name[0]))
    return os.sep.join(name) if is_safe_class_name(os.sep.join(name)) else None


def is_safe_class_name(name: str) -> bool:
    """Tell whether a name stays a folder below the Maildir when a recipe quotes it."""
    plain = name.isprintable() and _UNSAFE_IN_RECIPES.isdisjoint(name)
    return plain and {"", ".", ".."}.isdisjoint(name.split(os.sep))


def _resolve(path: str, stores: Sequence[str]) -> str:
    """Let an override name a folder of a store, as well as a path."""
    if path == STDIN or os.path.exists(path):
        return path
    for store in stores:
        for inside in (path, "." + path.replace("/", ".")):
            if os.path.exists(os.path.join(store, inside)):
                return os.path.join(store, inside)
    raise SpamnbError(f"{path}: no such file or folder; check the path")


def _lineage(path: str) -> tuple[str, ...]:
    parts = os.path.realpath(path).split(os.sep)
    return tuple(level for part in parts for level in names.levels(part))


def _override(lineage: tuple[str, ...], overrides: Mapping[tuple[str, ...], Role]) -> Role | None:
    """Return the nearest override above a folder, unless a name on the way down says otherwise."""
    for depth in range(len(lineage), 0, -1):
        if role := overrides.get(lineage[:depth]):
            agrees = role == Role.SKIP or names.role_of(lineage[depth:]) in (None, role)
            return role if agrees else None
    return None
