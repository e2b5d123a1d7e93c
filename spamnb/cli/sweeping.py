"""The command that clears spam out of an Inbox."""

import signal
import sys
from collections import Counter
from typing import Any

import click

from spamnb.cli import options
from spamnb.cli.output import EXIT_ERROR, say, say_json, warn
from spamnb.sweeping import sweep as sweeping


@options.command(
    "sweep ~/Maildir",
    "sweep --watch imaps://me@imap.example.org --password-command 'pass show mail'",
    "sweep --notmuch ~/Maildir | notmuch tag --batch",
)
@click.argument("store", type=options.PATH, metavar="MAILDIR")
@options.model
@options.account
@options.verdicts
@options.flag("--watch", "Stay running: sweep as mail comes, and learn from your moves.")
@options.flag("--notmuch", "Move nothing, and print input for `notmuch tag --batch`.")
@options.flag("--read read_too", "Also sweep mail that you have read.")
@options.flag("--dry-run", "Show what would move, and change nothing.")
@options.quiet
@options.as_json
@options.jobs
def sweep(store: str, model: str, watch: bool, notmuch: bool, dry_run: bool, **given: Any) -> int:
    """Move new spam from the Inbox to the junk folder.

    MAILDIR may be an IMAP account. Nothing is deleted, changed or marked as read. Mail that you
    have read, flagged, answered or rescued stays where it is.
    """
    if watch and dry_run:
        raise click.UsageError("--watch learns and moves, so it cannot be a --dry-run.")
    chosen = options.settings(given)
    how = sweeping.Options(not notmuch, not dry_run, given["read_too"], given["jobs"])
    tally: Counter[str] = Counter()
    with options.finder(given) as finder:
        if watch:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            from spamnb.sweeping.watch import watch as watching

            swept = watching(store, finder, model, chosen, how, warn)
        else:
            swept = sweeping.sweep(store, finder, model, chosen, how)
        for source, judged, junk, problem in swept:
            tally.update(
                judged=bool(judged), moved=bool(junk), failed=bool(judged and problem and not junk)
            )
            if problem and not (junk and tally[problem]):
                tally[problem] += 1
                warn(problem if junk else f"left {source}: {problem}")
            if judged and junk and notmuch:
                print('+spam -inbox -- id:"{}"'.format(judged.notmuch_id.replace('"', '""')))
            elif judged and given["as_json"] and not notmuch:
                say_json({"source": source, **judged.result._asdict(), "moved_to": junk})
            elif judged and junk and not given["quiet"]:
                say(f"{judged.result}  {judged.sender}  {judged.subject}")
            sys.stdout.flush()
    if not (given["quiet"] or given["as_json"] or notmuch):
        moved = "would be moved" if dry_run else "moved"
        say(f"{tally['judged']:,} judged, {tally['moved']:,} {moved} to the junk folder")
    return EXIT_ERROR if tally["failed"] else 0
