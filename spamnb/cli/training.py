"""The commands that change the model."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from spamnb.cli import options
from spamnb.cli.output import EXIT_ERROR, say, warn
from spamnb.mailboxes.folders import Kind
from spamnb.mailboxes.names import decode
from spamnb.mailboxes.roles import Sources
from spamnb.usecases import settings

if TYPE_CHECKING:
    from spamnb.usecases.summary import Summary

_MOST_NAMED = 10
_quiet = click.option("--quiet", is_flag=True, help="Print only problems, as suits cron.")


@click.command(
    epilog=options.examples(
        "spamnb train ~/Maildir",
        "spamnb train --ham saved.mbox --spam junk/",
        "spamnb train --ham - < message",
        "spamnb train --folders ~/Maildir --model sort.npz",
    )
)
@click.argument("stores", nargs=-1, type=options.PATH, metavar="[MAILDIR]...")
@options.model
@options.labelled
@click.option(
    "--moved-to", metavar="FOLDER", help="Learn standard input as this folder's name says."
)
@click.option("--folders", is_flag=True, help="Make each kept folder a class, for `spamnb sort`.")
@click.option(
    "--base", type=options.PATH, metavar="SITE.npz", help="Use this site model as the prior."
)
@click.option("--no-base", is_flag=True, help="Stop using a site model.")
@click.option(
    "--ledger-limit",
    type=int,
    metavar="N",
    help=f"Messages to remember in each class. [default: {settings.Settings().ledger_limit}]",
)
@click.option("--dry-run", is_flag=True, help="Show each folder's role, and learn nothing.")
@_quiet
@options.jobs
def train(
    stores: tuple[str, ...],
    model: str,
    ham: tuple[str, ...],
    spam: tuple[str, ...],
    skip: tuple[str, ...],
    moved_to: str | None,
    folders: bool,
    base: str | None,
    no_base: bool,
    ledger_limit: int | None,
    dry_run: bool,
    quiet: bool,
    jobs: int | None,
) -> None:
    """Learn from a mail store, or from mail that you label.

    Junk is learned as spam, and the Inbox and other kept folders as ham. Trash, Drafts and Sent
    teach nothing. A message counts once, so run this as often as you like. One message given
    alone is a correction, which gets the weight that it needs.
    """
    from spamnb.usecases import training

    if moved_to is not None and (stores or ham or spam or dry_run):
        raise click.UsageError("--moved-to takes its one message from standard input.")
    chosen = settings.load(ledger_limit=ledger_limit)
    if dry_run:
        for place in training.plan(Sources(stores, ham, spam, skip), sorts=folders):
            say(f"{place.label or 'skip':5} {_folder_name(place.folder.path)}")
        return
    if moved_to is not None:
        summary = training.learn_moved(moved_to, model=model, settings=chosen)
    else:
        with options.progress_bar(quiet=quiet) as progress:
            summary = training.train(
                *stores,
                ham=ham,
                spam=spam,
                skip=skip,
                model=model,
                sorts=folders,
                base="" if no_base else base,
                settings=chosen,
                jobs=jobs,
                progress=progress,
            )
    _warn_of([f"skipped {source}: {cause}" for source, cause in summary.problems])
    outcome = "is in several folders" if folders else "is under both labels, and counts as ham"
    _warn_of([f"{source} {outcome}" for source in summary.conflicts])
    if not quiet:
        _show(summary, model)
        if base and not no_base:
            say(f"{model} now builds on the site model {base}")


def _folder_name(path: str) -> str:
    return path if decode(path) == path else f"{path} ({decode(path).rpartition('/')[2]})"


def _warn_of(lines: list[str]) -> None:
    for line in lines[:_MOST_NAMED]:
        warn(line)
    if len(lines) > _MOST_NAMED:
        warn(f"and {len(lines) - _MOST_NAMED:,} more like these")


def _show(summary: "Summary", model: str) -> None:
    from spamnb.usecases.inspection import status

    width = max((len(place.label or "skip") for place in summary.folders), default=0)
    rows: Counter[tuple[str | None, str]] = Counter()
    for folder, label, _outright in summary.folders:
        name = "(message files)" if folder.kind is Kind.MESSAGE else _folder_name(folder.path)
        rows[label, name] += summary.found[folder.path]
    for (label, name), found in rows.items():
        say(f"{label or 'skip':{width}} {f'{found:,}' if label else '-':>7}  {name}")
    skipped = summary.skipped.total() + summary.waiting
    say(
        f"{summary.new:,} new, {summary.relabelled:,} relabelled, "
        f"{summary.known:,} already known, {skipped:,} skipped"
    )
    for count, why in (
        *((count, f"skipped: {cause}") for cause, count in summary.skipped.most_common()),
        (summary.waiting, "skipped: waiting to be read, since spamnb itself filed them"),
        (
            summary.corrections_kept,
            "kept as you corrected them, though their folder says otherwise",
        ),
        (summary.retired, "left the ledger, which is at its limit"),
    ):
        if count:
            say(f"  {count:,} {why}")
    if summary.after:
        say(f"before: {summary.before or 'no model'}")
        say(f"after:  {summary.after}")
    if summary.class_sizes:
        say(f"{model} now holds {_sizes(summary.class_sizes)}")
    if summary.folders and not (state := status(model)).is_ready:
        say(f"training is {state.readiness}")


def _sizes(class_sizes: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {label}" for label, count in class_sizes.items()) or "no mail"


@click.command(epilog=options.examples("spamnb forget message.eml", "spamnb forget - < message"))
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@options.model
@_quiet
def forget(paths: tuple[str, ...], model: str, quiet: bool) -> int:
    """Remove learned messages, and the words that only they had."""
    from spamnb.usecases import training

    forgotten, unknown, problems = training.forget(*paths, model=model)
    _warn_of([f"skipped {source}: {cause}" for source, cause in problems])
    if not quiet:
        say(f"{forgotten:,} forgotten, {unknown:,} not known")
    return EXIT_ERROR if problems else 0


@click.command(epilog=options.examples("spamnb rebuild"))
@options.model
def rebuild(model: str) -> None:
    """Restore a damaged or lost model from its ledger."""
    from spamnb.usecases import training

    say(f"{model} now holds {_sizes(training.rebuild(model))}")


COMMANDS = (train, forget, rebuild)
