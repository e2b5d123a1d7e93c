"""Finding again the messages that the ledger knows."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from spamnb.errors import MailError, SpamnbError
from spamnb.mail.headers import Message, checked_mail
from spamnb.mail.identity import identify
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.mailbox import Entry, Mailbox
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
        for copy in (each for each in history if each.is_there):
            by_folder[copy.folder].add(copy.name)
    found = {}
    for folder, names in by_folder.items():
        with suppress(SpamnbError):
            mailbox = finder.mailbox_at(folder)
            for entry in mailbox.named(names) if mailbox else ():
                with suppress(MailError):
                    if mailbox:
                        message = checked_mail(mailbox.read(entry).data)
                        found[identify(message)] = Located(mailbox, entry, message)
    return found
