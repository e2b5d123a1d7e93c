"""The command that asks about doubtful mail, a key for each message."""

import sys
import textwrap
from itertools import islice
from typing import Any

import click

from spamnb import settings
from spamnb.cli import explanation, options
from spamnb.cli.columns import WIDTH, cell
from spamnb.cli.output import say
from spamnb.errors import SpamnbError
from spamnb.judging.classifier import Classifier
from spamnb.judging.reasons import gathered, telling
from spamnb.labels import Label, short_id
from spamnb.text import printable
from spamnb.training import runs
from spamnb.training.review import Question, Review

_ANSWERS = {"s": Label.SPAM, "h": Label.HAM, "k": None, " ": None}
_RULE = "\N{BOX DRAWINGS LIGHT HORIZONTAL}"
_OPENING_LINES, _WORDS = 6, 6


@options.command("review", "review ~/Maildir")
@click.argument("stores", nargs=-1, type=options.PATH, metavar="[MAILDIR]...")
@options.model
@options.account
def review(stores: tuple[str, ...], model: str, **given: Any) -> None:
    """Put doubtful labels and unsure mail right, one key for each.

    MAILDIR is trained on first. Without one, the mail is as the last training saw it. Each answer
    is a correction, kept at once. No message is moved.
    """
    if not sys.stdin.isatty():
        raise SpamnbError("review needs a terminal; in a script, use `spamnb audit --json`")
    chosen = settings.load()
    with options.finder(given) as finder:
        if stores:
            with options.progress_bar("Reading") as progress:
                runs.train(*stores, model=model, finder=finder, progress=progress)
        say("Looking for doubtful mail...")
        asking = Review(model, chosen, finder)
    classifier = Classifier.open(model, chosen)
    while (number := len(asking.answers)) < len(asking.questions):
        question = asking.questions[number]
        title = (
            f"{_RULE} {number + 1} of {len(asking.questions)}, id {short_id(question.identity)} "
        )
        say(title.ljust(WIDTH, _RULE))
        _show(question, classifier)
        print("[s]pam  [h]am (good mail)  s[k]ip  [u]ndo  [q]uit: ", end="", flush=True)
        while (key := _key()) not in (*_ANSWERS, "u", "q"):
            pass
        say({"u": "undo", "q": "quit"}.get(key) or _ANSWERS[key] or "skip")
        if key == "q":
            break
        if key == "u":
            asking.undo()
        else:
            asking.answer(_ANSWERS[key])
    spam, ham = map(asking.answers.count, (Label.SPAM, Label.HAM))
    say(
        f"Learned {spam} as spam and {ham} as good mail."
        if asking.questions
        else "Nothing to review."
    )


def _key() -> str:
    try:
        return click.getchar().lower() or "q"
    except EOFError:
        return "q"


def _show(question: Question, classifier: Classifier) -> None:
    why, seen = classifier.examine(question.message)
    print(*explanation.heading(seen), "", sep="\n")
    opening = " ".join(seen.text[:5000].split())
    for line in textwrap.wrap(opening, WIDTH - 4)[:_OPENING_LINES]:
        print("  " + cell(line, WIDTH - 2).rstrip())
    reasons, state = gathered(why.evidence, seen.hosts), question.state
    say()
    print(textwrap.fill(printable(f"{state}. {explanation.sentence(why, seen, reasons)}"), WIDTH))
    for name, sign in (("spam", 1), ("good mail", -1)):
        if words := [
            reason.name for reason in islice(telling(reasons, sign, seen.learned), _WORDS)
        ]:
            line = cell(f"Towards {name}: {', '.join(words)}", WIDTH)
            print(options.paint(line.rstrip(), sign > 0))
