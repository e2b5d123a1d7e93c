"""The commands that show what was done to mail, and undo it."""

import time
from typing import Any

import click

from spamnb.cli import options
from spamnb.cli.columns import cell
from spamnb.cli.output import say, say_json
from spamnb.mail.reader import heading
from spamnb.mailboxes import names
from spamnb.training import history as record


@options.command("history", "history --json --top 500")
@options.model
@options.value("--top N", "Messages to list.", click.IntRange(min=1), default=50)
@options.as_json
def history(model: str, top: int, as_json: bool) -> None:
    """List the mail that was judged and where it went, newest first."""
    events = record.events(model, top)
    for event in events:
        if as_json:
            say_json(event._asdict())
            continue
        when = time.strftime("%m-%d %H:%M", time.localtime(event.time))
        folder = names.decode((event.moved_to or "").rpartition("/")[2].lstrip("."))
        outcome = f"-> {folder}" * bool(folder)
        if event.label not in (None, event.verdict):
            outcome += f" (now {event.label}: {event.basis})"
        heading = f"{cell(event.sender, 24)} {cell(event.subject, 30)}"
        say(f"{event.id} {when} {event.verdict:6} {heading} {outcome.strip()}".rstrip())
    if not events and not as_json:
        say("No verdict is recorded yet. Those of `filter` appear after the next `train`.")


@options.command("rescue 3fa9c01b7e")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@options.model
@options.account
def rescue(ids: tuple[str, ...], model: str, **given: Any) -> None:
    """Move a message back to the Inbox, and learn that it is good.

    ID is as `history`, `review`, `audit` and `status` show it.
    """
    with options.finder(given) as finder:
        for each in ids:
            found, inbox = record.rescue(model, each, finder)
            outcome = f"moved to {inbox}" if inbox else "is in the Inbox already"
            say(f"{each} {outcome}, and is learned as good mail: {heading(found.message)[1]}")
