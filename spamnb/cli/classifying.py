"""The commands that judge messages."""

import click

from spamnb.cli import options
from spamnb.cli.one_message import open_classifier, run_filter
from spamnb.cli.output import EXIT_CODES, EXIT_ERROR, say, say_json, warn
from spamnb.usecases import bulk, explanation_text, models, sorter
from spamnb.usecases.evidence import Evidence
from spamnb.usecases.sorter import Sorter


@click.command(
    epilog=options.examples("spamnb classify < message", "spamnb classify --json ~/Maildir")
)
@click.argument("paths", nargs=-1, type=options.PATH, metavar="[PATH]...")
@options.model
@options.verdicts
@options.as_json
@options.jobs
def classify(
    paths: tuple[str, ...], model: str, as_json: bool, jobs: int | None, **cutoffs: str | None
) -> int:
    """Print the verdict and the probability of spam.

    For one message, on standard input or in a file, the exit code is 0 for spam, 1 for ham,
    2 for unsure and 3 for any error. For folders or several paths there is a line for each
    message, and the exit code is 0, or 3 if one could not be read.
    """
    folders = bulk.find_all(paths or ["-"])
    is_single, code = bulk.is_one_message(folders), 0
    for source, result, problem in bulk.classify_all(
        open_classifier(model, **cutoffs), folders, jobs
    ):
        if result is None:
            warn(f"{source}: {problem}")
            code = EXIT_ERROR
            continue
        if as_json:
            say_json({"source": source, **result._asdict()})
        else:
            say(str(result) if is_single else f"{result} {source}")
        if is_single:
            code = EXIT_CODES[result.verdict]
    return code


@click.command("filter", epilog=options.examples("spamnb filter < message > marked"))
@options.model
@options.verdicts
def filter_(model: str, **cutoffs: str | None) -> int:
    """Copy a message through with an X-Spamnb header.

    Whatever fails, the mail comes out whole, marked `X-Spamnb: error`. The exit code is 0, or 75
    if the output could not be written.
    """
    return run_filter(model, "", **cutoffs)


@click.command(
    epilog=options.examples("spamnb explain message.eml", "spamnb explain --top 3 < message")
)
@click.argument("path", default="-", type=options.PATH)
@options.model
@options.verdicts
@click.option(
    "--top",
    default=8,
    type=click.IntRange(min=0),
    metavar="N",
    help="Tokens to show each way. [default: 8]",
)
@options.as_json
def explain(path: str, model: str, top: int, as_json: bool, **cutoffs: str | None) -> None:
    """Show the words behind a verdict, or behind a folder."""
    raw = bulk.read_one(path)
    if models.sorts(models.open_model(model).model):
        contrast = Sorter.open(model).explain(raw)
        figures = contrast._asdict() | contrast.result._asdict() | {"prior": 0.0}
        del figures["result"]
        evidence, lines = (
            contrast.evidence,
            explanation_text.for_folder(contrast, top, options.paint),
        )
    else:
        classifier = open_classifier(model, **cutoffs)
        why = classifier.explain(raw)
        figures, evidence = why.result._asdict() | {"prior": why.prior}, why.evidence
        lines = explanation_text.for_verdict(
            why, top, with_site=classifier.has_site, paint=options.paint
        )
    if as_json:
        say_json({"source": path, **figures, "evidence": list(map(Evidence._asdict, evidence))})
    else:
        print(*lines, sep="\n")


@click.command(epilog=options.examples("spamnb sort --model sort.npz < message"))
@click.argument("path", default="-", type=options.PATH)
@options.model
@click.option(
    "--cutoff",
    default=sorter.CUTOFF,
    type=click.FloatRange(0, 1),
    metavar="P",
    help=f"Below this probability, answer INBOX. [default: {sorter.CUTOFF}]",
)
@options.as_json
def sort(path: str, model: str, cutoff: float, as_json: bool) -> None:
    """Print the folder that a message most probably belongs in.

    The model comes from `spamnb train --folders`.
    """
    raw = bulk.read_one(path)
    result = Sorter.open(model, cutoff).sort(raw)
    if as_json:
        say_json({"source": path, **result._asdict()})
    else:
        say(result.folder)


COMMANDS = (classify, filter_, explain, sort)
