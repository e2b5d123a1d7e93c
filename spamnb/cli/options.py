"""Options and terminal helpers that several commands share."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, reduce
from typing import Any

import click

from spamnb.labels import ID
from spamnb.mailboxes.accounts import AccountFinder
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.roles import Sources, check_not_a_slip
from spamnb.parallel import Progress, no_progress
from spamnb.settings import Login, Settings, load, model_path

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Unchecked, so that our own errors, which name the remedy, are the ones shown.
PATH = click.Path(readable=False, allow_dash=True)
_DEFAULTS = Settings()


def value(usage: str, text: str, kind: Any = str, **more: Any) -> Decorator:
    """Return an option that takes a value, from its usage such as "--top N"."""
    *names, metavar = usage.split()
    more.setdefault("show_default", "default" in more)
    return click.option(*names, metavar=metavar, help=text, type=kind, **more)


def path(usage: str, text: str, **more: Any) -> Decorator:
    """Return an option that takes a path."""
    return value(usage, text, PATH, **more)


def flag(name: str, text: str) -> Decorator:
    """Return an option that takes no value."""
    return click.option(*name.split(), is_flag=True, help=text)


def together(*decorators: Decorator) -> Decorator:
    """Return several options as one."""
    return lambda command: reduce(lambda inner, add: add(inner), reversed(decorators), command)


def command(*lines: str) -> Callable[[Callable[..., object]], click.Command]:
    """Return a command, given the arguments of its examples. The first word is its name."""
    shown = examples(*(f"spamnb {line}" for line in lines))
    return click.command(lines[0].split()[0], epilog=shown)


model = path(
    "--model PATH",
    "The model. [default: $SPAMNB_MODEL, else ~/.local/share/spamnb/model.npz]",
    callback=lambda _context, _parameter, given: model_path(given),
)
models = path("--models DIR", "A folder with a model for each user, in place of --model.")
jobs = value("--jobs N", "Processes to use. [default: every core]", click.IntRange(min=1))
as_json = flag("--json as_json", "Print JSON, an object a line.")
quiet = flag("--quiet", "Print only problems, as suits cron.")
mbox = flag("--mbox", "Read standard input, and any file named, as an mbox.")
account = together(
    value("--password-command CMD", "For IMAP: a command that prints the password."),
    value("--token-command CMD", "For IMAP: a command that prints an OAuth2 token."),
)
labelled = together(
    path("--ham PATH", "Take as ham this message, folder or mbox. Repeatable.", multiple=True),
    path("--spam PATH", "Take as spam this message, folder or mbox. Repeatable.", multiple=True),
    path("--skip PATH", "Leave out this message, folder or mbox. Repeatable.", multiple=True),
)
verdicts = together(
    value(
        "--spam-cutoff P", f"Spam at this probability or above. [default: {_DEFAULTS.spam_cutoff}]"
    ),
    value("--ham-cutoff P", f"Ham at this probability or below. [default: {_DEFAULTS.ham_cutoff}]"),
    value("--prior P", f"The share of spam to expect, or 'learned'. [default: {_DEFAULTS.prior}]"),
)


def settings(given: dict[str, Any]) -> Settings:
    """Return the configured settings, with those among a command's options over them."""
    return load(**{name: given.get(name) for name in Settings._fields})


def finder(given: dict[str, Any]) -> "closing[AccountFinder]":
    """Return what turns a command's paths into mailboxes, and take its options out of `given`."""
    login = Login("", given.pop("password_command", None), given.pop("token_command", None))
    return closing(AccountFinder(load(), login, is_mbox=given.pop("mbox", False)))


def refuse_beside_models(*allowed: str) -> None:
    """Refuse the options and arguments that make no sense with --models."""
    context = click.get_current_context()
    for each in context.command.params:
        source = context.get_parameter_source(each.name or "")
        is_given = source == click.core.ParameterSource.COMMANDLINE
        if is_given and each.name not in ("models", *allowed):
            name = each.opts[0] if isinstance(each, click.Option) else "a MAILDIR"
            raise click.UsageError(f"--models and {name} exclude each other.")


def is_id(path: str) -> bool:
    """Tell a message's id from a path."""
    return bool(ID.fullmatch(path)) and not os.path.exists(path)


def sources(given: dict[str, Any], finder: Finder) -> Sources:
    """Return the mail that a command was given."""
    words = click.get_current_context().find_root().obj or []
    for option, labelled, store in zip(words, words[1:], words[2:], strict=False):
        if option in ("--spam", "--skip") and store in given["stores"]:
            check_not_a_slip(labelled, store, finder)
    return Sources(*(given[name] for name in Sources._fields))


def examples(*lines: str) -> str:
    """Return the epilog of a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def shown(model: str, name: str, *words: str) -> str:
    """Return one of our commands as the user could type it."""
    chosen = [] if model == model_path() else ["--model", model]
    return shlex.join(["spamnb", name, *chosen, *words])


def has_colour() -> bool:
    """Tell a terminal whose user has not asked for no colour."""
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def paint(text: str, is_positive: bool) -> str:
    """Colour text for spam or for ham, where there is colour."""
    return click.style(text, fg="red" if is_positive else "green") if has_colour() else text


@contextmanager
def progress_bar(doing: str, *, quiet: bool = False) -> Iterator[Progress]:
    """Show on a terminal how many messages are done."""
    if quiet or not sys.stderr.isatty():
        yield no_progress
        return
    from threading import RLock

    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread, since workers are forked
    # Its own lock is a semaphore, of which Python 3.14 would complain after our exit.
    tqdm.set_lock(RLock())
    with ExitStack() as stack:
        # It appears with the first message, so that it cannot run into a prompt for a password.
        bar = cache(
            lambda: stack.enter_context(
                tqdm(desc=f"{doing} messages", unit=" messages", leave=False)
            )
        )

        def advance(done: int, total: int | None) -> None:
            bar().total = total
            bar().update(done)

        yield advance
