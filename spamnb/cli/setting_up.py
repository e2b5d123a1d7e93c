"""The commands that connect spamnb to a mail system."""

import re

import click

from spamnb.cli import options
from spamnb.cli.output import EXIT_ERROR, say, warn
from spamnb.errors import ModelError
from spamnb.usecases import settings


@click.command(epilog=options.examples("spamnb recipe procmail >> ~/.procmailrc"))
@click.argument(
    "program", type=click.Choice(["procmail", "maildrop", "sieve", "mutt", "cron", "systemd"])
)
@options.model
@click.option(
    "--maildir", default="~/Maildir", type=options.PATH, metavar="PATH", help="[default: ~/Maildir]"
)
def recipe(program: str, model: str, maildir: str) -> None:
    """Print configuration to paste. No file is changed."""
    from spamnb.usecases import recipes

    print(recipes.recipe(program, model, maildir), end="")


@click.command(epilog=options.examples("spamnb doctor", "spamnb doctor /var/vmail/me --user vmail"))
@click.argument("maildir", required=False, type=options.PATH)
@options.model
@click.option("--procmailrc", type=options.PATH, metavar="PATH", help="[default: ~/.procmailrc]")
@click.option("--user", metavar="NAME", help="The delivering user. [default: the Maildir's owner]")
def doctor(maildir: str | None, model: str, procmailrc: str | None, user: str | None) -> int:
    """Find what silently breaks the filter, and say how to mend it.

    MAILDIR is ~/Maildir unless given. The exit code is 3 if something is wrong.
    """
    from spamnb.usecases.doctor import examine

    findings = list(dict.fromkeys(examine(model, maildir, procmailrc, user)))
    for is_fault, text in findings:
        say(f"{'PROBLEM' if is_fault else 'ok':8}{text}")
    return EXIT_ERROR if any(finding.is_fault for finding in findings) else 0


@click.command(epilog=options.examples('spamnb serve --socket "$XDG_RUNTIME_DIR/spamnb.sock"'))
@options.model
@click.option(
    "--socket", "socket_path", type=options.PATH, metavar="PATH", help="Listen on this Unix socket."
)
@click.option(
    "--socket-mode", default="600", metavar="OCTAL", help="Who may use the socket. [default: 600]"
)
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Listen on this TCP port.")
@click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", help="For --port. [default: 127.0.0.1]"
)
@click.option("--allow-tell", is_flag=True, help="Let TCP clients train the model.")
@click.option(
    "--timeout",
    default=10.0,
    type=click.FloatRange(0, 86400, min_open=True),
    metavar="SECONDS",
    help="Time for a client to send its request. [default: 10]",
)
@options.verdicts
def serve(
    model: str,
    socket_path: str | None,
    socket_mode: str,
    port: int | None,
    host: str,
    allow_tell: bool,
    timeout: float,
    **cutoffs: str | None,
) -> None:
    """Stay resident, and answer spamc and Exim as spamd would."""
    from spamnb.server import listener
    from spamnb.server.verbs import Service

    if not socket_path and port is None:
        raise click.UsageError("Give --socket PATH or --port N.")
    if not re.fullmatch("0?[0-7]{3}", socket_mode):
        raise click.UsageError("--socket-mode takes three octal digits, such as 660.")
    service = Service(model, settings.load(**cutoffs))
    try:
        service.current.get()
    except ModelError as error:
        warn(str(error))  # it is picked up as soon as it is trained
    where = listener.Options(socket_path, int(socket_mode, 8), host, port, allow_tell, timeout)
    listener.serve(service, where, lambda address: warn(f"listening on {address}"))


COMMANDS = (recipe, doctor, serve)
