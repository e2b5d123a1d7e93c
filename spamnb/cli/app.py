"""The `spamnb` command and its subcommands."""

import os
import sys
from importlib import import_module

import click

from spamnb import __version__
from spamnb.cli import options
from spamnb.cli.one_message import run_filter
from spamnb.cli.output import EXIT_ERROR
from spamnb.errors import SpamnbError

# Each command's module, in the order of use. A command does not pay for the others' imports.
HOMES = {"train": "training", "classify": "classifying", "explain": "classifying"}
HOMES |= {"sweep": "sweeping", "history": "history", "rescue": "history"}
HOMES |= {"recipe": "setting_up", "filter": "classifying", "doctor": "setting_up"}
HOMES |= {"status": "inspecting", "review": "reviewing", "audit": "inspecting"}
HOMES |= {"forget": "training", "eval": "evaluating", "sort": "classifying"}
HOMES |= {"serve": "setting_up", "export": "inspecting", "rebuild": "training"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        found = vars(import_module(f"spamnb.cli.{HOMES.get(cmd_name, 'options')}")).values()
        return next((c for c in found if isinstance(c, click.Command) and c.name == cmd_name), None)


@click.group(
    "spamnb",
    _Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=options.examples(
        "spamnb train ~/Maildir", "spamnb classify < message", "spamnb recipe procmail"
    ),
)
@click.version_option(__version__, message="spamnb %(version)s")
def spamnb() -> None:
    """A naive Bayes spam filter for people who run their own mail."""


def run(arguments: list[str]) -> int:
    """Run a command and return its exit code. click's own codes would read as verdicts."""
    if os.environ.get("_SPAMNB_COMPLETE"):
        spamnb.main(arguments, "spamnb")
    try:
        with spamnb.make_context("spamnb", arguments[:] or ["--help"], obj=arguments) as context:
            return int(spamnb.invoke(context) or 0)
    except click.exceptions.Exit as stop:
        return stop.exit_code if arguments else EXIT_ERROR
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "spamnb"
        mistake = f"{error.format_message()} See `{command} --help`."
        if arguments[0] == "filter" and not sys.stdin.isatty():
            return run_filter(None, mistake)
        raise SpamnbError(" ".join(mistake.split())) from None
