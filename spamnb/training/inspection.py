"""What a model holds: its state and its words."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from spamnb.bayes.model import Calibration
from spamnb.bayes.scorer import class_scorers
from spamnb.errors import ModelError
from spamnb.judging import models
from spamnb.judging.classifier import LEAST_SPAM
from spamnb.labels import Label, Verdict
from spamnb.settings import DAY
from spamnb.storage import ledger
from spamnb.storage.model_file import Trained, ledger_beside
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import FIELD_NAMES, PHRASE, WORD_FIELDS

_MAY_BE_TELLING = 10_000  # of the commonest words
ENOUGH_HAM, ENOUGH_SPAM = 200, 50


class Word(NamedTuple):
    """A readable word of the model."""

    word: str
    field: str
    messages: int
    counts: tuple[float, ...]  # weighted


class Status(NamedTuple):
    """The state of a model."""

    trained: Trained
    size: int
    model_bits: int
    ledger_size: int | None
    site: str  # the site model and its state, or empty
    is_ready: bool
    readiness: str


def status(path: str) -> Status:
    """Read and check the whole model."""
    trained = models.open_model(path)
    messages, site = trained.model.messages, trained.history.base
    if site:
        try:
            theirs = models.open_site(site).model.messages
            messages = (messages[0] + theirs[0], messages[1] + theirs[1])
            site += f" ({theirs[0]:,} ham, {theirs[1]:,} spam)"
        except ModelError as error:
            site = f"NOT IN USE. {error}"
    beside = ledger_beside(path)
    ledger_size = os.path.getsize(beside) if os.path.exists(beside) else None
    readiness = (
        (True, "ready to sort")
        if models.sorts(trained.model)
        else readiness_of(*messages, deleted=trained.history.deleted)
    )
    bits = 64 * len(trained.model.keys) + 48 * len(trained.model.counts)
    return Status(trained, os.path.getsize(path), bits, ledger_size, site, *readiness)


class Week(NamedTuple):
    """What became of the last week's mail, as far as training saw."""

    judged: int
    junked: int
    unsure: int
    rescued: int
    missed: int


def last_week(path: str) -> Week:
    """Count our verdicts, and the user's corrections of them."""
    with ledger.opened(ledger_beside(path), only_looking=True) as opened:
        records = opened.judged_since(time.time() - 7 * DAY) if opened.format() else []
    verdicts = Counter(record.verdict for record in records)
    outcomes = Counter((record.verdict == Verdict.SPAM, record.label) for record in records)
    junked, unsure = verdicts[Verdict.SPAM], verdicts[Verdict.UNSURE]
    return Week(
        len(records), junked, unsure, outcomes[True, Label.HAM], outcomes[False, Label.SPAM]
    )


def readiness_of(ham: int, spam: int, *, deleted: int) -> tuple[bool, str]:
    """Say whether so much training is enough, and what more is needed."""
    is_ready, state = _readiness(ham, spam)
    if spam < min(ENOUGH_SPAM, deleted / 2):
        state += f". You have deleted {deleted:,} messages, and deleting teaches nothing: put spam"
        state += " in Junk instead, or run `spamnb review` to pick it out of Trash"
    return is_ready, state


def _readiness(ham: int, spam: int) -> tuple[bool, str]:
    if not ham or not spam:
        lacking = " or ".join(name for name, count in (("ham", ham), ("spam", spam)) if not count)
        remedy = "keep some good mail" if spam else "move spam into a folder named Junk"
        return (
            False,
            f"not ready: no {lacking} is learned, so all is unsure; {remedy} and train again",
        )
    short = {"ham": ENOUGH_HAM - ham, "spam": ENOUGH_SPAM - spam}
    needs = [f"{count} more {name}" for name, count in short.items() if count > 0]
    if needs:
        effect = (
            "nearly all mail will be unsure" if spam < LEAST_SPAM else "much spam will get through"
        )
        return False, f"thin: {effect}; train on {' and '.join(needs)}"
    return True, "ready"


def words(trained: Trained, commonest: int | None = None) -> Iterator[Word]:
    """Yield the readable words that have counts, in alphabetical order."""
    found = sorted(trained.vocabulary.frequencies().items(), key=lambda item: -max(item[1]))
    for word, messages in sorted(found[:commonest]):
        text = word.decode(errors="replace")
        tokens = dict.fromkeys(WORD_FIELDS, word)
        if len(text) == 2 and word[0] >= 0xE3:  # in the model, a pair of characters is a phrase
            tokens[PHRASE] = " ".join(text).encode()
        for field, token in tokens.items():
            if any(counts := trained.model.table.counts_of(tokenizer.keys_of([token], field)[0])):
                yield Word(text, FIELD_NAMES[field], sum(messages), counts)


def most_telling(trained: Trained, top: int) -> dict[str, list[str]]:
    """Return, for each class, the words that most set it apart from every other."""
    model = trained.model
    scorers = class_scorers(model._replace(calibration=Calibration()))
    ranked: dict[str, list[tuple[float, str]]] = {name: [] for name in model.classes}
    for word in words(trained, _MAY_BE_TELLING) if scorers else ():
        row = (0.0, *word.counts, *[0.0] * len(word.counts))  # no prior, and no plain counts
        ratios = [0.0, *(scorer.ratio(row, math.log) for scorer in scorers)]
        second, first = sorted(ratios)[-2:]
        if len(word.word) > 1:
            ranked[model.classes[ratios.index(first)]].append((first - second, word.word))
    return {
        name: list(dict.fromkeys(word for _ratio, word in sorted(found, reverse=True)))[:top]
        for name, found in ranked.items()
    }
