"""What a model holds: its state and its words."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from spamnb.bayes import formula
from spamnb.errors import ModelError
from spamnb.storage.ledger import path_beside
from spamnb.storage.model_file import Trained
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import FIELD_NAMES
from spamnb.usecases import models
from spamnb.usecases.lessons import WORD_FIELDS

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
    ledger = path_beside(path)
    ledger_size = os.path.getsize(ledger) if os.path.exists(ledger) else None
    readiness = (True, "ready to sort") if models.sorts(trained.model) else readiness_of(*messages)
    bits = 64 * len(trained.model.keys) + 32 * len(trained.model.counts)
    return Status(trained, os.path.getsize(path), bits, ledger_size, site, *readiness)


def readiness_of(ham: int, spam: int) -> tuple[bool, str]:
    """Say whether so much training is enough, and what more is needed."""
    if not ham or not spam:
        lacking = " or ".join(name for name, count in (("ham", ham), ("spam", spam)) if not count)
        return False, f"not ready: no {lacking} is learned yet, so every verdict is unsure"
    needs = [
        f"{enough - count} more {name}"
        for name, count, enough in (("ham", ham, _ENOUGH_HAM), ("spam", spam, _ENOUGH_SPAM))
        if count < enough
    ]
    if needs:
        return False, f"thin: much spam will be called unsure; train on {' and '.join(needs)}"
    return True, "ready"


def words(trained: Trained) -> Iterator[Word]:
    """Yield the readable words that have counts, in alphabetical order."""
    for word, messages in sorted(trained.vocabulary.frequencies().items()):
        for field in WORD_FIELDS:
            if counts := trained.model.find(tokenizer.keys_of([word], field)[0]):
                yield Word(
                    word.decode(errors="replace"), FIELD_NAMES[field], messages, tuple(counts)
                )


def most_telling(trained: Trained, top: int) -> dict[str, list[str]]:
    """Return, for each class, the words that most set it apart from every other."""
    model = trained.model
    scales = formula.class_scales(model.totals, model.messages)
    smoothing = formula.SMOOTHINGS[0]
    ranked: dict[str, list[tuple[float, str]]] = {name: [] for name in model.classes}
    for word in words(trained):
        scaled = [count * scale for count, scale in zip(word.counts, scales, strict=True)]
        second, first = sorted(scaled)[-2:]
        ranked[model.classes[scaled.index(first)]].append(
            ((first + smoothing) / (second + smoothing), word.word)
        )
    return {
        name: list(dict.fromkeys(word for _ratio, word in sorted(found, reverse=True)))[:top]
        for name, found in ranked.items()
    }
