"""The command that clears spam out of an Inbox."""

import signal
import sys
import time
from collections import Counter
from contextlib import closing
from functools import lru_cache, partial
from typing import Any

import click

from spamnb.cli import options
from spamnb.cli.output import EXIT_ERROR, say, say_json, warn
from spamnb.labels import short_id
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
@options.value("--unsure FOLDER", "Move unsure mail to this folder, which is made if need be.")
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
    is_terse = given["quiet"] or given["as_json"] or notmuch
    tally: Counter[str] = Counter()

    def complain(line: str) -> None:
        warn(_now(watch) + line)

    said = lru_cache(maxsize=1000)(complain)  # each problem once
    with options.finder(given) as finder:
        unsure = given["unsure"] or finder.configured(store).unsure
        how = sweeping.Options(not notmuch, not dry_run, given["read_too"], given["jobs"], unsure)
        if watch:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            from spamnb.sweeping import watch as watching

            log = watching.Log(partial(_tell, is_terse), complain)
            swept = watching.watch(store, finder, model, chosen, how, log)
        else:
            swept = sweeping.sweep(store, finder, model, chosen, how)
        with closing(swept):
            for source, judged, folder, problem in swept:
                tally.update(judged=bool(judged), failed=bool(judged and problem and not folder))
                if problem:
                    said(problem if folder else f"left {source}: {problem}")
                if not judged:
                    continue
                tally[judged.result.verdict] += bool(folder)
                name = short_id(judged.digest.identity)
                if notmuch and folder:
                    print("+spam -inbox --", judged.notmuch_query)
                elif given["as_json"] and not notmuch:
                    result = judged.result._asdict()
                    say_json({"source": source, **result, "moved_to": folder, "id": name})
                elif watch:
                    outcome = (
                        f"moved to {folder.rpartition('/')[2].lstrip('.')}" if folder else "left"
                    )
                    _tell(is_terse, f"{name} {judged.result}, {outcome}: {judged.subject[:40]}")
                elif folder and not is_terse:
                    say(f"{judged.result}  {judged.sender}  {judged.subject}  {name}")
                sys.stdout.flush()
    if not is_terse:
        moved = "would be moved" if dry_run else "moved"
        apart = f", {tally['unsure']:,} to {unsure}" if unsure else ""
        say(f"{tally['judged']:,} judged, {tally['spam']:,} {moved} to the junk folder{apart}")
    return EXIT_ERROR if tally["failed"] else 0


def _now(is_wanted: bool) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S ") if is_wanted else ""


def _tell(is_quiet: bool, line: str) -> None:
    if not is_quiet:
        say(_now(True) + line)
        sys.stdout.flush()
