"""The commands that judge messages."""

import click

from spamnb import bulk, models, sorter
from spamnb.cli import options
from spamnb.cli.one_message import open_classifier, run_filter
from spamnb.cli.output import EXIT_CODES, EXIT_ERROR, say, say_json, warn
from spamnb.errors import MailError
from spamnb.evidence import Evidence
from spamnb.mailboxes.discovery import Finder, is_one_message
from spamnb.mailboxes.reading import read_one
from spamnb.sorter import Sorter


@options.command("classify < message", "classify --json ~/Maildir")
@click.argument("paths", nargs=-1, type=options.PATH, metavar="[PATH]...")
@options.model
@options.verdicts
@options.mbox
@options.as_json
@options.jobs
def classify(
    paths: tuple[str, ...],
    model: str,
    mbox: bool,
    as_json: bool,
    jobs: int | None,
    **cutoffs: str | None,
) -> int:
    """Print the verdict and the probability of spam.

    For one message, on standard input or in a file, the exit code is 0 for spam, 1 for ham,
    2 for unsure and 3 for any error. For folders or several paths there is a line for each
    message, and the exit code is 0, or 3 if one could not be read.
    """
    folders = bulk.find_all(paths or ["-"], Finder(is_mbox=mbox))
    is_single, code = is_one_message(folders), 0
    for source, result in bulk.classify_all(open_classifier(model, **cutoffs), folders, jobs):
        if isinstance(result, MailError):
            warn(f"{source}: {result}")
            code = EXIT_ERROR
            continue
        if as_json:
            say_json({"source": source, **result._asdict()})
        else:
            say(str(result) if is_single else f"{result} {source}")
        if is_single:
            code = EXIT_CODES[result.verdict]
    return code


@options.command("filter < message > marked")
@options.model
@options.verdicts
def filter_(model: str, **cutoffs: str | None) -> int:
    """Copy a message through with an X-Spamnb header.

    Whatever fails, the mail comes out whole, marked `X-Spamnb: error`. The exit code is 0, or 75
    if the output could not be written.
    """
    return run_filter(model, "", **cutoffs)


@options.command("explain message.eml", "explain --top 3 < message")
@click.argument("path", default="-", type=options.PATH)
@options.model
@options.verdicts
@options.value("--top N", "Tokens to show each way.", click.IntRange(min=0), default=8)
@options.as_json
def explain(path: str, model: str, top: int, as_json: bool, **cutoffs: str | None) -> None:
    """Show the words behind a verdict, or behind a folder."""
    from spamnb.cli import explanation

    raw = read_one(path)
    if models.sorts(models.open_model(model).model):
        contrast = Sorter.open(model).explain(raw)
        figures = contrast._asdict() | contrast.result._asdict() | {"prior": 0.0}
        del figures["result"]
        evidence, lines = contrast.evidence, explanation.for_folder(contrast, top, options.paint)
    else:
        why = open_classifier(model, **cutoffs).explain(raw)
        figures, evidence = why.result._asdict() | {"prior": why.prior}, why.evidence
        lines = explanation.for_verdict(why, top, options.paint)
    if as_json:
        say_json({"source": path, **figures, "evidence": list(map(Evidence._asdict, evidence))})
    else:
        print(*lines, sep="\n")


@options.command("sort --model sort.npz < message")
@click.argument("path", default="-", type=options.PATH)
@options.model
@options.value(
    "--cutoff P",
    "Below this probability, answer INBOX.",
    click.FloatRange(0, 1),
    default=sorter.CUTOFF,
)
@options.as_json
def sort(path: str, model: str, cutoff: float, as_json: bool) -> None:
    """Print the folder that a message most probably belongs in.

    The model comes from `spamnb train --folders`.
    """
    raw = read_one(path)
    result = Sorter.open(model, cutoff).sort(raw)
    if as_json:
        say_json({"source": path, **result._asdict()})
    else:
        say(result.folder)
