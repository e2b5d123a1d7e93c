"""Sorting into folders, with the same counts and scorer as spam."""

import os
from typing import NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.scorer import Scorer, class_scorers
from spamnb.errors import ModelError
from spamnb.judging import models
from spamnb.judging.evidence import Evidence, Seen, gather, seen
from spamnb.labels import INBOX
from spamnb.mail import reader
from spamnb.mail.headers import Message
from spamnb.mailboxes.roles import is_safe_class_name
from spamnb.settings import model_path
from spamnb.storage.model_file import Trained

CUTOFF = 0.55


class Sorted(NamedTuple):
    """Where a message belongs, and each folder's probability, most probable first."""

    folder: str
    probabilities: dict[str, float]


class Contrast(NamedTuple):
    """What sets the most probable folder apart from the next."""

    result: Sorted
    winner: str
    runner_up: str
    log_odds: float
    evidence: list[Evidence]


class Sorter:
    """A sorting model ready for use."""

    def __init__(self, trained: Trained, cutoff: float = CUTOFF) -> None:
        self._model, self._vocabulary, self._cutoff = trained.model, trained.vocabulary, cutoff
        self._scorers = class_scorers(trained.model)
        self._speller = models.speller_for(trained)

    @classmethod
    def open(cls, model: str | os.PathLike[str] | None = None, cutoff: float = CUTOFF) -> "Sorter":
        """Open a model made by `train --folders`."""
        path = model_path(model)
        trained = models.open_model(path)
        models.require_kind(path, is_sorting=models.sorts(trained.model), wanted=True)
        if not all(map(is_safe_class_name, trained.model.classes)):
            raise ModelError(f"{path} names a folder that is unsafe to deliver to; train it anew")
        return cls(trained, cutoff)

    def sort(self, raw: bytes) -> Sorted:
        """Return the most probable folder, or INBOX when none is probable enough."""
        return self._sorted(self._read(raw))

    def explain(self, raw: bytes) -> Contrast:
        """Return the evidence for the most probable folder against the runner-up."""
        return self.examine(raw)[0]

    def examine(self, raw: bytes) -> tuple[Contrast, Seen]:
        """Return the same, with the message as it was read."""
        reading = self._read(raw)
        result = self._sorted(reading)
        if len(result.probabilities) < 2:
            raise ModelError("the model knows no folder besides the Inbox", "file some mail first")
        winner, runner_up, *_ = result.probabilities
        scorer = Scorer(self._model, *map(self._model.classes.index, (winner, runner_up)))
        log_odds = scorer.log_odds(scorer.tally(reading.keys))
        evidence = gather(scorer, reading, self._vocabulary)
        return Contrast(result, winner, runner_up, log_odds, evidence), seen(scorer, reading)

    def _read(self, raw: bytes) -> models.Reading:
        return models.Reading(message := Message(raw), reader.read(message), self._speller)

    def _sorted(self, reading: models.Reading) -> Sorted:
        probabilities = formula.softmax(
            [0.0, *(s.log_odds(s.tally(reading.keys)) for s in self._scorers)]
        )
        ranked = sorted(
            zip(self._model.classes, probabilities, strict=True), key=lambda item: -item[1]
        )
        folder, probability = ranked[0]
        return Sorted(folder if probability >= self._cutoff else INBOX, dict(ranked))
