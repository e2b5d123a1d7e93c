"""What a model holds: its state and its words."""

import math
import os
from collections.abc import Iterator
from typing import NamedTuple

from spamnb import models
from spamnb.bayes.model import Calibration
from spamnb.bayes.scorer import Scorer
from spamnb.errors import ModelError
from spamnb.storage.model_file import Trained, ledger_beside
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import FIELD_NAMES, WORD_FIELDS

_ENOUGH_HAM, _ENOUGH_SPAM = 200, 50


class Word(NamedTuple):
    """A readable word of the model."""

    word: str
    field: str
    messages: int
    counts: tuple[float, ...]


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
    trained = models.open_model(path, whole=True)
    messages, site = trained.model.messages, trained.history.base
    if site:
        try:
            theirs = models.open_site(site, whole=True).model.messages
            messages = (messages[0] + theirs[0], messages[1] + theirs[1])
            site += f" ({theirs[0]:,} ham, {theirs[1]:,} spam)"
        except ModelError as error:
            site = f"NOT IN USE. {error}"
    ledger_size = os.path.getsize(ledger) if os.path.exists(ledger := ledger_beside(path)) else None
    readiness = (True, "ready to sort") if models.sorts(trained.model) else readiness_of(*messages)
    bits = 64 * len(trained.model.keys) + 32 * len(trained.model.counts)
    return Status(trained, os.path.getsize(path), bits, ledger_size, site, *readiness)


def readiness_of(ham: int, spam: int) -> tuple[bool, str]:
    """Say whether so much training is enough, and what more is needed."""
    if not ham or not spam:
        lacking = " or ".join(name for name, count in (("ham", ham), ("spam", spam)) if not count)
        remedy = "keep some good mail" if spam else "move spam into a folder named Junk"
        return (
            False,
            f"not ready: no {lacking} is learned, so all is unsure; {remedy} and train again",
        )
    short = {"ham": _ENOUGH_HAM - ham, "spam": _ENOUGH_SPAM - spam}
    needs = [f"{count} more {name}" for name, count in short.items() if count > 0]
    if needs:
        return False, f"thin: much spam will be called unsure; train on {' and '.join(needs)}"
    return True, "ready"


def words(trained: Trained) -> Iterator[Word]:
    """Yield the readable words that have counts, in alphabetical order."""
    for word, messages in sorted(trained.vocabulary.frequencies().items()):
        for field in WORD_FIELDS:
            if any(counts := trained.model.table.counts_of(tokenizer.keys_of([word], field)[0])):
                yield Word(word.decode(errors="replace"), FIELD_NAMES[field], messages, counts)


def most_telling(trained: Trained, top: int) -> dict[str, list[str]]:
    """Return, for each class, the words that most set it apart from every other."""
    model = trained.model
    plain = model._replace(calibration=Calibration())
    scorers = [Scorer(plain, target) for target in range(len(model.classes))]
    ranked: dict[str, list[tuple[float, str]]] = {name: [] for name in model.classes}
    for word in words(trained) if len(scorers) > 1 else ():
        ratios = [scorer.ratio((0.0, *word.counts), math.log) for scorer in scorers]
        second, first = sorted(ratios)[-2:]
        ranked[model.classes[ratios.index(first)]].append((first - second, word.word))
    return {
        name: list(dict.fromkeys(word for _ratio, word in sorted(found, reverse=True)))[:top]
        for name, found in ranked.items()
    }
