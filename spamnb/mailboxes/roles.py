"""Deciding what each folder teaches, from its name and from what the user said."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from spamnb.errors import SpamnbError
from spamnb.labels import INBOX, Role
from spamnb.mailboxes import names
from spamnb.mailboxes.discovery import Finder, is_one_message
from spamnb.mailboxes.files import STDIN
from spamnb.mailboxes.mailbox import Mailbox

_UNSAFE_IN_RECIPES = frozenset('"`$\\')

Lineage = tuple[str, ...]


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
    is_given: bool = False  # the user gave the label in this very command
    remembered: bool = False  # or in an earlier one
    is_guess: bool = False  # neither its name nor the user says what it holds
    is_inbox: bool = False
    sorts: bool = False  # the label is the folder itself

    @property
    def role(self) -> Role:
        """What it is for."""
        return Role.HAM if self.sorts and self.label else Role(self.label or Role.SKIP)

    @property
    def teaches(self) -> str:
        """The label that it gives to the mail in it, if any."""
        return (self.label or "") if self.role in (Role.HAM, Role.SPAM) else ""


class Plan(NamedTuple):
    """Every folder with its label, and the roles that the user has just given, by address."""

    places: list[Place]
    given: dict[str, Role]


def assign(sources: Sources, finder: Finder, remembered: Mapping[str, Role] | None = None) -> Plan:
    """Decide what each folder teaches."""
    if [*sources.stores, *sources.ham, *sources.spam].count(STDIN) > 1:
        raise SpamnbError("standard input can be read only once; give `-` only once")
    given = [
        (finder.resolve(path, sources.stores), role)
        for role, paths in (
            (Role.SPAM, sources.spam),
            (Role.HAM, sources.ham),
            (Role.SKIP, sources.skip),
        )
        for path in paths
    ]
    said = {_lineage(finder.address_of(path)): role for path, role in given}
    overrides = {_lineage(address): role for address, role in (remembered or {}).items()} | said
    places: dict[tuple[str, str | None], Place] = {}
    for store in sources.stores:
        for place in _named(store, finder):
            lineage = _lineage(place.mailbox.address)
            if source := _override(lineage, overrides):
                role, is_now = overrides[source], source in said
                # If ham was only said earlier, and of a parent folder, it is still a guess.
                is_guess = place.is_guess and role == Role.HAM and not is_now and source != lineage
                place = place._replace(
                    label=role, is_given=is_now, remembered=not is_now, is_guess=is_guess
                )
            places[place.mailbox.address, place.label] = place
    placed = {address for address, _label in places}
    folders: dict[str, Role] = {
        finder.address_of(path): role for path, role in given if role == Role.SKIP
    }
    for path, role in (pair for pair in given if pair[1] != Role.SKIP):
        mailboxes, top = finder.folders(path), _lineage(finder.address_of(path))
        if path != STDIN and not is_one_message(mailboxes):
            folders[finder.address_of(path)] = said[top]
        nearest = overrides | ({} if said[top] == Role.SKIP else {top: role})
        for mailbox in mailboxes:
            own = _lineage(mailbox.address)
            source = _override(own if own[: len(top)] == top else (*top, *mailbox.levels), nearest)
            label = nearest[source] if source and len(source) >= len(top) else Role.SKIP
            if mailbox.address not in placed or (label != Role.SKIP and not mailbox.levels):
                places.setdefault((mailbox.address, label), Place(mailbox, label, is_given=True))
    found = [p._replace(label=None) if p.label == Role.SKIP else p for p in places.values()]
    return Plan(found, folders)


def _named(store: str, finder: Finder) -> Iterator[Place]:
    """Yield the folders of a store with the roles that their names give them."""
    mailboxes, above = finder.store(store)
    if is_one_message(mailboxes):
        raise SpamnbError(f"{store} is one message; put --ham or --spam before each such path")
    # A store's own name counts when it is one folder, and not a whole account.
    is_account = any(box.role() in (Role.SPAM, Role.HAM) for box in mailboxes)
    above = () if is_account and not above[:-1] else above
    is_top = not above[:-1] and names.is_store("".join(above))
    above = () if is_top else above
    # Accounts may lie side by side in one store. Each begins where its Inbox lies.
    tops = _account_tops(mailboxes)
    for box in mailboxes:
        depth = max((len(top) for top in tops if box.levels[: len(top)] == top), default=0)
        role = box.role(above) or names.role_of(box.levels[depth:])
        levels = (*above, *box.levels)
        is_inbox = names.is_inbox(levels) or not (box.levels or above[:-1] or role)
        is_inbox &= not box.levels or box.levels[:-1] in tops
        is_guess = not role and not (is_inbox and (is_account or is_top))
        yield Place(box, role or Role.HAM, is_guess=is_guess, is_inbox=is_inbox)


def _account_tops(mailboxes: list[Mailbox]) -> set[Lineage]:
    """Return where each account begins. Within an account, Archive/Inbox is just a folder."""
    inboxes = [box for box in mailboxes if names.is_inbox(box.levels)]
    tops = {box.levels[:-1] for box in inboxes}
    folders = {box.levels for box in mailboxes}
    outer = tops | (folders & {()})
    with_junk = {box.levels[:-1] for box in mailboxes if box.role() == Role.SPAM}
    # Mail/work/Inbox is an account's, even beside Mail/Inbox, if it has a junk folder of its own.
    apart = {
        box.levels[:-1]
        for box in inboxes
        if os.path.exists(box.path) and len(names.levels(os.path.basename(box.path))) == 1
    }
    nested = {top for top in tops if any(top[:depth] in outer for depth in range(len(top)))}
    return tops - nested | (apart & with_junk) - folders


def check_not_a_slip(labelled: str, store: str, finder: Finder) -> None:
    """Refuse `--spam a b` where b looks like the rest of a pattern that the shell expanded."""
    folders = {os.path.dirname(os.path.normpath(path)) for path in (labelled, store)}
    if len(folders) == 1 and os.path.exists(labelled) and os.path.exists(store):
        places = list(_named(store, finder))
        is_account = len(places) > 1 or names.is_store(os.path.basename(os.path.abspath(store)))
        if not is_account and all(place.label == Role.HAM for place in places):
            raise SpamnbError(
                f"{store} would be learned as ham, since an option takes only the first path "
                "after it; repeat the option before each path, or name the folder above them"
            )


def by_folder(places: list[Place]) -> list[Place]:
    """Make each kept folder its own class, named as it is on disk."""
    return [Place(place.mailbox, _class_name(place), sorts=True) for place in places]


def _class_name(place: Place) -> str | None:
    folder = place.mailbox
    if place.label != Role.HAM:
        return None
    if not folder.levels or (names.is_inbox(folder.levels) and len(folder.levels) == 1):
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


def _lineage(address: str) -> Lineage:
    """Split an address so that a folder's starts with that of each folder that it lies in."""
    if not os.path.isabs(address):
        return tuple(address.split("/"))
    levels: list[str] = []
    for part in address.replace("#", "/").split("/"):
        name = part.removesuffix(".sbd")  # Thunderbird's subfolders of the mbox `name`
        first, *others = [name] if names.is_container(name) else names.levels(name) or [""]
        levels += ["." * name.startswith(".") + first, *others]
    return tuple(levels)


def _override(lineage: Lineage, overrides: Mapping[Lineage, Role]) -> Lineage | None:
    """Return the nearest override above a folder, unless a name on the way down says otherwise."""
    for depth in range(len(lineage), 0, -1):
        if role := overrides.get(lineage[:depth]):
            below = [level for name in lineage[depth:] for level in names.levels(name)]
            agrees = role == Role.SKIP or names.role_of(below) in (None, role)
            return lineage[:depth] if agrees else None
    return None
