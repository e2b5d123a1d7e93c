"""Writes the man page from the commands' own help: `make man`."""

import inspect

import click

from spamnb import __version__
from spamnb.cli.app import HOMES, spamnb

COMMANDS = {name: spamnb.get_command(None, name) for name in HOMES}
ENDING = """.SH ENVIRONMENT
SPAMNB_MODEL names the model. XDG_DATA_HOME and XDG_CONFIG_HOME move the files below.
NO_COLOR turns colour off.
.SH FILES
~/.local/share/spamnb/model.npz and model.ledger; ~/.config/spamnb/config.toml
.SH EXIT STATUS
3 for any error. See classify and filter for their other codes.
.SH SEE ALSO
procmailrc(5), maildropfilter(7), spamc(1)
"""


def roff(text):
    lines = text.replace("\\", "\\e").replace("-", "\\-").splitlines()
    return "\n".join("\\&" + line if line else ".PP" for line in lines)


def man_page():
    lines = [
        f'.TH SPAMNB 1 "" "spamnb {__version__}"',
        ".SH NAME\nspamnb \\- a naive Bayes spam filter for people who run their own mail",
        ".SH SYNOPSIS\n.B spamnb\nCOMMAND [OPTIONS]\n.SH COMMANDS",
    ]
    for name, command in COMMANDS.items():
        context = click.Context(command)
        lines += [f".SS spamnb {name} {' '.join(command.collect_usage_pieces(context))}"]
        lines += [roff(inspect.cleandoc(command.help))]
        for option in command.params:
            if isinstance(option, click.Option):
                usage, text = option.get_help_record(context)
                lines += [".TP", ".B " + roff(usage), roff(text)]
        lines += [".PP\n.nf", roff(command.epilog.lstrip("\b\n")), ".fi"]
    return "\n".join([*lines, ENDING])


if __name__ == "__main__":
    print(man_page(), end="")
