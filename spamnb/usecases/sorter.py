"""Sorting into folders, with the same counts and scorer as spam."""

import os
from typing import NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.scorer import Scorer, class_scorers, class_scores
from spamnb.errors import ModelError
from spamnb.mailboxes.roles import INBOX, is_safe_class_name
from spamnb.storage.model_file import Trained
from spamnb.usecases import models
from spamnb.usecases.evidence import Evidence, gather
from spamnb.usecases.settings import model_path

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
        self._model, self._cutoff = trained.model, cutoff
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
        return self._sorted(models.Reading(raw, self._speller))

    def explain(self, raw: bytes) -> Contrast:
        """Return the evidence for the most probable folder against the runner-up."""
        reading = models.Reading(raw, self._speller)
        result = self._sorted(reading)
        winner, runner_up, *_ = result.probabilities
        scorer = Scorer(self._model, None, *map(self._model.classes.index, (winner, runner_up)))
        return Contrast(
            result, winner, runner_up, scorer.evidence(reading.keys), gather(scorer, reading)
        )

    def _sorted(self, reading: models.Reading) -> Sorted:
        probabilities = formula.softmax(class_scores(self._scorers, reading.keys))
        ranked = sorted(
            zip(self._model.classes, probabilities, strict=True), key=lambda item: -item[1]
        )
        folder, probability = ranked[0]
        return Sorted(folder if probability >= self._cutoff else INBOX, dict(ranked))
