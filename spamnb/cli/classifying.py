"""The commands that judge messages."""

from typing import Any

import click

from spamnb.cli import options
from spamnb.cli.one_message import open_classifier, run_filter
from spamnb.cli.output import EXIT_CODES, EXIT_ERROR, say, say_json, warn
from spamnb.errors import MailError
from spamnb.judging import bulk, models, sorter
from spamnb.judging.sorter import Sorter
from spamnb.labels import Verdict
from spamnb.mail.headers import Message
from spamnb.mailboxes.discovery import Finder, is_one_message
from spamnb.mailboxes.reading import read_one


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


@options.command("explain message.eml", "explain 3fa9c01b7e", "explain --text < message")
@click.argument("path", default="-", type=options.PATH, metavar="[PATH | ID]")
@options.model
@options.account
@options.verdicts
@options.value("--top N", "Words to show each way. [default: what fits]", click.IntRange(min=0))
@options.flag("--all everything", "Show every token.")
@options.flag("--text", "Show the message as it was read, with the telling words marked.")
@options.as_json
def explain(path: str, model: str, top: int | None, **given: Any) -> None:
    """Show the words behind a verdict, or behind a folder."""
    from spamnb.cli import columns, explanation

    as_json, everything, text = (given.pop(name) for name in ("as_json", "everything", "text"))
    with options.finder(given) as finder:
        if options.is_id(path):
            from spamnb.training.history import message

            raw = message(model, path, finder).message.data
        else:
            raw = read_one(path)
    if models.sorts(models.open_model(model).model):
        contrast, seen = Sorter.open(model).examine(raw)
        figures = contrast._asdict() | contrast.result._asdict() | {"prior": 0.0}
        del figures["result"]
        evidence = contrast.evidence
        lines = explanation.for_folder(contrast, seen, top, options.paint)
    else:
        classifier = open_classifier(model, **given)
        why, seen = classifier.examine(Message(raw))
        figures, evidence = why.result._asdict() | {"prior": why.prior}, why.evidence
        advice = _advice(why.result.verdict, path, model, columns.WIDTH)
        lines = (
            explanation.for_verdict(why, seen, classifier.settings, top, options.paint, len(advice))
            + advice
        )
    if as_json:
        pieces = [{k: v for k, v in piece._asdict().items() if v is not None} for piece in evidence]
        say_json({"source": path, **figures, "evidence": pieces})
    elif text:
        paint = options.paint if options.has_colour() else None
        print(lines[0], *explanation.marked_text(evidence, seen, paint), sep="\n")
    elif everything:
        print(*lines[:3], *explanation.every_token(evidence, options.paint), sep="\n")
    else:
        print(*lines, sep="\n")


def _advice(verdict: Verdict, path: str, model: str, width: int) -> list[str]:
    """Return the command that corrects a verdict. A long path gives way to standard input."""
    wrong = {Verdict.SPAM: "good mail", Verdict.HAM: "spam"}.get(verdict, "spam (else --ham)")
    option = "--ham" if verdict == Verdict.SPAM else "--spam"
    commands = [options.shown(model, "train", option, path)] * (path != "-" and path.isprintable())
    commands += [
        options.shown(each, "train", option, "-") + " < MESSAGE" for each in (model, "MODEL")
    ]
    if options.is_id(path) and verdict == Verdict.SPAM:
        commands.insert(0, options.shown(model, "rescue", path))
    command = next(each for each in commands if len(each) <= width)
    line = f"If it is {wrong}: {command}"
    return [line] if len(line) <= width else [f"If it is {wrong}:", command]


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
