"""Options and terminal helpers that several commands share."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import click

from spamnb.usecases.parallel import Progress, no_progress
from spamnb.usecases.settings import Settings, model_path

Command = TypeVar("Command", bound=Callable[..., object])

# Unchecked, so that our own errors, which name the remedy, are the ones shown.
PATH = click.Path(readable=False, allow_dash=True)
_DEFAULTS = Settings()

model = click.option(
    "--model",
    type=PATH,
    metavar="PATH",
    callback=lambda _context, _parameter, value: model_path(value),
    help="The model. [default: $SPAMNB_MODEL, else ~/.local/share/spamnb/model.npz]",
)
jobs = click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Processes to use. [default: every core]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, an object a line.")


def labelled(command: Command) -> Command:
    """Add --ham, --spam and --skip."""
    for name, effect in (("skip", "Leave out"), ("spam", "Take as spam"), ("ham", "Take as ham")):
        text = f"{effect} this message, folder or mbox. Repeatable."
        command = click.option(f"--{name}", type=PATH, metavar="PATH", multiple=True, help=text)(
            command
        )
    return command


def verdicts(command: Command) -> Command:
    """Add the options that turn a score into a verdict."""
    for name, text, default in (
        ("prior", "The share of spam to expect, or 'learned'.", _DEFAULTS.prior),
        ("ham-cutoff", "Ham at this probability or below.", _DEFAULTS.ham_cutoff),
        ("spam-cutoff", "Spam at this probability or above.", _DEFAULTS.spam_cutoff),
    ):
        command = click.option(f"--{name}", metavar="P", help=f"{text} [default: {default}]")(
            command
        )
    return command


def examples(*lines: str) -> str:
    """Return the epilog of a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def paint(bar: str, is_positive: bool) -> str:
    """Colour a bar, on a terminal whose user has not asked for none."""
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return bar
    return click.style(bar, fg="red" if is_positive else "green")


@contextmanager
def progress_bar(*, quiet: bool = False) -> Iterator[Progress]:
    """Show progress on a terminal."""
    if quiet or not sys.stderr.isatty():
        yield no_progress
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread, since workers are forked
    with tqdm(unit=" messages", leave=False) as bar:

        def advance(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done)

        yield advance
