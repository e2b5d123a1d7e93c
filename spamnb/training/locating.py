"""Finding again the messages that the ledger knows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from spamnb.errors import MailError, SpamnbError
from spamnb.labels import ID, Role
from spamnb.mail.headers import Message, checked_mail
from spamnb.mail.identity import identify
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.mailbox import Entry, Flags, Mailbox
from spamnb.mailboxes.roles import Place, Sources, assign
from spamnb.storage.ledger import Ledger


class Located(NamedTuple):
    """A message, and where it lies now."""

    mailbox: Mailbox
    entry: Entry
    message: Message


def locate(ledger: Ledger, identities: Iterable[bytes], finder: Finder) -> dict[bytes, Located]:
    """Read those of the messages that still lie where they were last seen."""
    by_folder: dict[str, set[str]] = defaultdict(set)
    for history in ledger.observations.of(identities).values():
        # Of several copies, the one that counts is neither deleted nor in a folder of all mail.
        copies = (each for each in history if each.is_there)
        for copy in sorted(copies, key=lambda each: each.role in (Role.TRASH, Role.ALL))[:1]:
            by_folder[copy.folder].add(copy.name)
    found: dict[bytes, Located] = {}
    for folder, names in by_folder.items():
        if mailbox := finder.mailbox_at(folder):
            found |= _read(mailbox, mailbox.named(names))
    return found


def by_id(ledger: Ledger, given: str, finder: Finder) -> Located:
    """Return the message that has an id, wherever it now lies."""
    identities = ledger.identities_from(given) if ID.fullmatch(given) else []
    if len(identities) != 1:
        cause = "several messages have" if identities else "there is no file, and no message has"
        raise SpamnbError(f"{given}: {cause} this id; see `spamnb history`")
    (identity,) = identities
    found = locate(ledger, identities, finder).get(identity)
    if found and not (found.entry.flags or Flags.NONE) & Flags.DELETED:
        return found
    for place in places_around(ledger, identity, finder):
        mailbox, copies = place.mailbox, ledger.observations.copies(place.mailbox.address)
        known = {name: c.signature for name, c in copies.items() if c.identity != identity}
        unknown = (
            entry
            for entry in mailbox.entries(known)
            if not mailbox.is_unchanged(entry, known.get(entry.name))
            and not (entry.flags or Flags.NONE) & Flags.DELETED
        )
        for other, located in _read(mailbox, unknown):
            if other == identity:
                return located
    if not found:
        raise SpamnbError(f"the message {given} is no longer in your mail")
    return found


def places_around(ledger: Ledger, identity: bytes, finder: Finder) -> Iterator[Place]:
    """Yield the folders of the stores that a message may be in, the likeliest first."""
    folders = [each.folder + "/" for each in ledger.observations.of([identity])[identity]]
    stores = [store for store in ledger.stores() if not finder.is_gone(store)]
    own = [store for store in stores if any(f.startswith(store + "/") for f in folders)]
    for store in own or stores:
        places = assign(Sources([store]), finder, ledger.roles()).places
        yield from sorted(
            places,
            key=lambda p: (p.role not in (Role.SPAM, Role.UNSURE), not p.is_inbox, not p.teaches),
        )


def _read(mailbox: Mailbox, entries: Iterable[Entry]) -> Iterator[tuple[bytes, Located]]:
    for entry in entries:
        with suppress(MailError):
            message = checked_mail(mailbox.read(entry).data)
            yield identify(message), Located(mailbox, entry, message)
