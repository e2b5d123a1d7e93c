"""Showing what spamnb has done, and undoing it."""

import json
from typing import NamedTuple

from spamnb import settings
from spamnb.errors import MailError, SpamnbError
from spamnb.labels import Label, short_id
from spamnb.mail.identity import identify
from spamnb.mailboxes.discovery import Finder
from spamnb.storage.observations import Kind
from spamnb.training import locating, runs, store
from spamnb.training.locating import Located


class Event(NamedTuple):
    """A verdict, and what has become of the message. Sender and subject are text from mail."""

    id: str
    time: int
    verdict: str
    sender: str
    subject: str
    moved_to: str | None
    label: str | None  # what it is learned as by now
    basis: str


def events(model: str, most: int, verdict: str | None = None) -> list[Event]:
    """Return our latest verdicts, newest first."""
    with store.opened(
        model, settings.Settings(), sorts=False, checks_model=False, only_looking=True
    ) as opened:
        latest = opened.ledger.observations.latest_verdicts(most, verdict)
        histories = opened.ledger.observations.of(each.identity for each in latest)
        records = {identity: opened.ledger.record(identity) for identity in histories}
    found = []
    for each in latest:
        note, record = json.loads(each.note), records[each.identity]
        # A sweep that was cut off may have set out to move it, and not have done so.
        copies = (
            c for c in histories[each.identity] if c.kind == Kind.SEEN and c.time <= each.time
        )
        has_stayed = any(copy.is_there and copy.place == each.place for copy in copies)
        when = int(each.delivered or each.time)
        moved_to = None if has_stayed else note.get("moved_to")
        shown = note["sender"], note["subject"], moved_to, record.label, str(record.basis)
        found.append(Event(short_id(each.identity), when, each.verdict, *shown))
    return found


def message(model: str, given: str, finder: Finder) -> Located:
    """Return the message that has an id."""
    with store.opened(model, settings.Settings(), checks_model=False, only_looking=True) as opened:
        return locating.by_id(opened.ledger, given, finder)


def rescue(model: str, given: str, finder: Finder) -> tuple[Located, str | None]:
    """Learn a message as ham, and move it to the Inbox. Return it, and that Inbox if it moved."""
    with store.opened(model, settings.Settings(), sorts=False, only_looking=True) as opened:
        found = locating.by_id(opened.ledger, given, finder)
        places = list(locating.places_around(opened.ledger, identify(found.message), finder))
    # It is learned first, so that no sweep can junk it again as it arrives.
    runs.learn(found.message.data, Label.HAM, model=model)
    here = next((p for p in places if p.mailbox.address == found.mailbox.address), None)
    inboxes = [
        place.mailbox
        for place in places
        if here
        and place.is_inbox
        and here.mailbox.levels[: len(top := place.mailbox.levels[:-1])] == top
    ]
    if here and here.is_inbox:
        return found, None
    if not inboxes:
        raise SpamnbError(f"{given} is learned as good mail, but no Inbox is known to move it to")
    inbox = max(inboxes, key=lambda mailbox: len(mailbox.levels))
    try:
        found.mailbox.move(found.entry, inbox)
    except MailError as error:
        raise SpamnbError(f"{given} is learned as good mail, but was not moved: {error}") from None
    return found, inbox.path
