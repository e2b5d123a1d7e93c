"""The commands that change the model."""

from collections import Counter
from typing import Any

import click

from spamnb import settings
from spamnb.cli import options
from spamnb.cli.output import EXIT_ERROR, say, warn
from spamnb.labels import SPAM_CLASSES, Role
from spamnb.mailboxes.discovery import Finder, is_one_message
from spamnb.mailboxes.names import decode
from spamnb.mailboxes.roles import Place
from spamnb.training import history, runs
from spamnb.training.inspection import status
from spamnb.training.summary import Summary

_MOST_NAMED = 10


@options.command(
    "train ~/Maildir",
    "train imaps://me@imap.example.org --password-command 'pass show mail'",
    "train --ham saved.mbox --spam junk/",
    "train --ham - < message",
    "train --models /var/lib/spamnb --users '/var/vmail/%d/%n/Maildir'",
    "train --folders ~/Maildir --model sort.npz",
)
@click.argument("stores", nargs=-1, type=options.PATH, metavar="[MAILDIR]...")
@options.model
@options.models
@options.value("--users PATTERN", "With --models: where each user's mail is, by %u, or %n and %d.")
@options.labelled
@options.account
@options.mbox
@options.flag("--forwarded", "Learn the messages attached to these, and not their covering notes.")
@options.value("--moved-to FOLDER", "Learn standard input as this folder's name says.")
@options.flag("--folders", "Make each kept folder a class, for `spamnb sort`.")
@options.path("--base SITE.npz", "Use this site model as the prior.")
@options.flag("--no-base", "Stop using a site model.")
@options.value(
    "--ledger-limit N",
    f"Messages to remember in each class. [default: {settings.Settings().ledger_limit}]",
    int,
)
@options.flag("--dry-run", "Show each folder's role, and learn nothing.")
@options.quiet
@options.jobs
def train(model: str, moved_to: str | None, folders: bool, quiet: bool, **given: Any) -> int:
    """Learn from a mail store, or from mail that you label.

    Junk is learned as spam, and the Inbox and other kept folders as ham. Sent teaches only whom
    you write to, and Trash nothing. Roles that you give are remembered. A message counts once, so
    run this as often as you like. One message given alone is a correction, which gets the weight
    that it needs.
    """
    models, users = given.pop("models"), given.pop("users")
    if models or users:
        return _train_users(models, users, quiet, given)
    finder = click.get_current_context().with_resource(options.finder(given))
    sources = options.sources(given, finder)
    stores, dry_run = given.pop("stores"), given.pop("dry_run")
    if moved_to is not None and (any(sources) or dry_run):
        raise click.UsageError("--moved-to takes its one message from standard input.")
    chosen = settings.load(ledger_limit=given.pop("ledger_limit"))
    given |= {"base": ""} if given.pop("no_base") else {}
    if dry_run:
        for place in runs.plan(sources, finder, model, sorts=folders).places:
            say(f"{_role(place):5} {_folder_name(place)}")
        return 0
    if moved_to is not None:
        summary = runs.learn_moved(moved_to, model=model, settings=chosen)
    elif (
        not stores and len(named := [*sources.ham, *sources.spam]) == 1 and options.is_id(named[0])
    ):
        raw = history.message(model, named[0], finder).message.data
        summary = runs.learn(raw, "ham" if sources.ham else "spam", model=model, settings=chosen)
    else:
        with options.progress_bar("Reading", quiet=quiet) as progress:
            summary = runs.train(
                *stores,
                model=model,
                sorts=folders,
                settings=chosen,
                finder=finder,
                progress=progress,
                **given,
            )
    _warn_of([f"skipped {source}: {cause}" for source, cause in summary.problems])
    outcome = "is in several folders" if folders else "is under both labels, and counts as ham"
    _warn_of([f"{source} {outcome}" for source in summary.conflicts])
    for place in summary.held:
        spam, ham = (
            options.shown(model, "train", role, place.mailbox.path) for role in ("--spam", "--ham")
        )
        warn(f"{place.mailbox.path} seems to hold spam, so it was not learned. If it does, run")
        warn(f"`{spam}` (or --skip for a wastebasket); if it is good mail, `{ham}`")
    if summary.disputed:
        audit = options.shown(model, "audit")
        warn(
            f"about {summary.disputed:,} labels disagree with the rest of your mail; run `{audit}`"
        )
    if not quiet:
        _show(summary, model)
        if base := given["base"]:
            say(f"{model} now builds on the site model {base}")
    return 0


def _train_users(
    models: str | None, pattern: str | None, quiet: bool, given: dict[str, Any]
) -> int:
    from spamnb.training import users

    if models:
        options.refuse_beside_models("users", "quiet", "jobs", "ledger_limit")
    if not (models and pattern):
        raise click.UsageError("--models and --users go together.")
    chosen, code = settings.load(ledger_limit=given["ledger_limit"]), 0
    for user, text, is_fault in users.train(models, pattern, chosen, given["jobs"]):
        if is_fault or not quiet:
            (warn if is_fault else say)(f"{user}: {text}")
        code = EXIT_ERROR if is_fault else code
    return code


def _role(place: Place) -> str:
    """Return what a folder teaches. Trash gives no label, and so is shown as skipped."""
    return place.teaches or {Role.SENT: Role.SENT, Role.ALL: Role.HAM}.get(place.role, Role.SKIP)


def _folder_name(place: Place) -> str:
    path = place.mailbox.path
    if is_one_message([place.mailbox]):
        return "(message files)"
    name = path if decode(path) == path else f"{path} ({decode(path).rpartition('/')[2]})"
    name += " (what lies in no other folder)" * (place.role == Role.ALL)
    return f"{name} (as you said before)" if place.remembered else name


def _warn_of(lines: list[str]) -> None:
    for line in lines[:_MOST_NAMED]:
        warn(line)
    if len(lines) > _MOST_NAMED:
        warn(f"and {len(lines) - _MOST_NAMED:,} more like these")


def _show(summary: Summary, model: str) -> None:
    width = max((len(_role(place)) for place in summary.folders), default=0)
    rows: Counter[tuple[str, str]] = Counter()
    for place in summary.folders:
        role = Role.SKIP if place in summary.held else _role(place)
        rows[role, _folder_name(place)] += summary.found[place.mailbox.path]
    for (role, name), found in rows.items():
        say(f"{role:{width}} {'-' if role == Role.SKIP else f'{found:,}':>7}  {name}")
    left_out, misfiled = (summary.left_out.get(label, 0) for label in SPAM_CLASSES)
    skipped = summary.skipped.total() + summary.waiting
    say(
        f"{summary.new:,} new, {summary.relabelled:,} relabelled, "
        f"{summary.known:,} already known, {skipped:,} skipped"
    )
    notes = {f"skipped: {cause}": count for cause, count in summary.skipped.most_common()} | {
        "skipped: waiting for you to read or move them, since spamnb judged them": summary.waiting,
        "unread in the Inbox, and so only weak evidence of ham": max(
            summary.presumed - left_out, 0
        ),
        "unread in the Inbox and left out, since they look like your spam": left_out,
        "in Junk and left out, since you know their senders; see `spamnb review`": misfiled,
        "unlearned, since you deleted them without showing that they were good": summary.unlearned,
        "kept as you corrected them, though their folder says otherwise": summary.corrections_kept,
        "left the ledger, which is at its limit": summary.retired,
    }
    for why, count in notes.items():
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


@options.command("forget message.eml", "forget - < message")
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@options.model
@options.mbox
@options.quiet
def forget(paths: tuple[str, ...], model: str, mbox: bool, quiet: bool) -> int:
    """Remove learned messages, and the words that only they had."""
    forgotten, unknown, problems = runs.forget(*paths, model=model, finder=Finder(is_mbox=mbox))
    _warn_of([f"skipped {source}: {cause}" for source, cause in problems])
    if not quiet:
        say(f"{forgotten:,} forgotten, {unknown:,} not known")
    return EXIT_ERROR if problems else 0


@options.command("rebuild")
@options.model
def rebuild(model: str) -> None:
    """Restore a damaged or lost model from its ledger."""
    say(f"{model} now holds {_sizes(runs.rebuild(model))}")
