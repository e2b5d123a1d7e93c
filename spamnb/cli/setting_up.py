"""The commands that connect spamnb to a mail system."""

import logging
import re
from typing import Any

import click

from spamnb import settings
from spamnb.cli import options
from spamnb.cli.output import EXIT_ERROR, say, warn
from spamnb.errors import ModelError
from spamnb.setup import recipes
from spamnb.setup.doctor import Finding, examine
from spamnb.training import users


@options.command("recipe procmail", "recipe cron")
@click.argument("program", type=click.Choice(list(recipes.PROGRAMS)))
@options.model
@options.path("--maildir PATH", "Your mail, or an IMAP account.", default="~/Maildir")
@options.account
def recipe(program: str, model: str, maildir: str, **given: str | None) -> None:
    """Print configuration to paste. No file is changed."""
    print(recipes.recipe(program, model, maildir, settings.Login("", **given)), end="")


@options.command("doctor", "doctor /var/vmail/me --user vmail")
@click.argument("maildir", required=False, type=options.PATH)
@options.model
@options.models
@options.path("--procmailrc PATH", "The recipe to check. [default: ~/.procmailrc]")
@options.value("--user NAME", "The delivering user. [default: the Maildir's owner]")
@options.account
def doctor(
    maildir: str | None, model: str, procmailrc: str | None, user: str | None, **given: Any
) -> int:
    """Find what silently breaks the filter, and say how to mend it.

    MAILDIR, which may be an IMAP account, is ~/Maildir unless given.
    The exit code is 3 if something is wrong.
    """
    if models := given.pop("models"):
        options.refuse_beside_models()
        lines = users.states(models, is_thorough=True)
        findings = [Finding(f"{line.user}: {line.text}", line.is_fault) for line in lines]
    else:
        login = settings.Login("", **given)
        findings = list(dict.fromkeys(examine(model, maildir, procmailrc, user, login)))
    for text, is_fault in findings:
        say(f"{'PROBLEM' if is_fault else 'ok':8}{text}")
    return EXIT_ERROR if any(finding.is_fault for finding in findings) else 0


@options.command(
    'serve --socket "$XDG_RUNTIME_DIR/spamnb.sock"',
    "serve --models /var/lib/spamnb --socket /run/spamnb/socket",
)
@options.model
@options.models
@options.value("--trust USER", "With --models: who else may speak for any user.", multiple=True)
@options.path("--socket socket_path PATH", "Listen on this Unix socket.")
@options.value("--socket-mode OCTAL", "Who may use the socket.", default="600")
@options.value("--port N", "Listen on this TCP port.", click.IntRange(0, 65535))
@options.value("--host ADDRESS", "For --port.", default="127.0.0.1")
@options.flag("--allow-tell", "Let TCP clients train the model.")
@options.value(
    "--timeout SECONDS",
    "Time for a client to send its request.",
    click.FloatRange(0, 86400, min_open=True),
    default=10.0,
)
@options.value(
    "--jobs N", "Processes to score in. [default: every core, up to 4]", click.IntRange(min=1)
)
@options.verdicts
def serve(model: str, models: str | None, trust: tuple[str, ...], **given: Any) -> None:
    """Stay resident, and answer spamc and Exim as spamd would."""
    from spamnb.cli.explanation import for_verdict
    from spamnb.server import listener
    from spamnb.server.accounts import ModelForEach, OneModel
    from spamnb.server.verbs import Service

    if models:
        options.refuse_beside_models("trust", *given)
    where = listener.Options(*(given.pop(name) for name in listener.Options._fields))
    if not where.socket_path and where.port is None:
        raise click.UsageError("Give --socket PATH or --port N.")
    if not re.fullmatch("0?[0-7]{3}", where.socket_mode):
        raise click.UsageError("--socket-mode takes three octal digits, such as 660.")
    logging.basicConfig(format="spamnb: %(message)s")
    logging.getLogger("spamnb").setLevel(logging.INFO)
    chosen = settings.load(**given)
    source = ModelForEach(models, chosen, trust) if models else OneModel(model, chosen)
    service = Service(source, chosen, for_verdict)
    try:
        source.classifier()
    except ModelError as error:
        warn(str(error))  # it is picked up as soon as it is trained
    listener.serve(service, where, lambda address: warn(f"listening on {address}"))
