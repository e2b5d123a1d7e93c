"""Giving verdicts."""

import math
import os
from typing import NamedTuple

from spamnb import models
from spamnb.bayes import formula
from spamnb.bayes.site import spam_scorer
from spamnb.errors import ModelError
from spamnb.evidence import Evidence, gather
from spamnb.labels import Verdict
from spamnb.settings import Settings, load, model_path
from spamnb.storage.model_file import Trained


class Result(NamedTuple):
    """A verdict, the probability of spam, and its natural log-odds."""

    verdict: Verdict
    probability: float
    log_odds: float

    def __str__(self) -> str:
        return f"{self.verdict} {self.probability:.4f}"


class Explanation(NamedTuple):
    """A result, whose log-odds are the prior's plus the shares of the evidence."""

    result: Result
    prior: float
    evidence: list[Evidence]


class Classifier:
    """A spam model ready for use. It may be shared between threads."""

    def __init__(
        self, trained: Trained, site: Trained | None = None, settings: Settings | None = None
    ) -> None:
        self.settings = settings or Settings()
        self.base = trained.history.base
        self._scorer = spam_scorer(trained.model, site.model if site else None)
        self._speller = models.speller_for(trained, site)
        ham, spam = self._scorer.messages
        self.knows_both_classes = ham > 0 and spam > 0
        self.prior = formula.logit(self.settings.prior_for(ham, spam))

    @classmethod
    def open(
        cls,
        model: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        *,
        whole: bool = False,
    ) -> "Classifier":
        """Open a model, by default the user's. `whole` reads and checks all of it at once."""
        path = model_path(model)
        trained = models.open_model(path, whole=whole)
        models.require_kind(path, is_sorting=models.sorts(trained.model), wanted=False)
        site = models.site_if_usable(trained.history.base, whole=whole)
        return cls(trained, site, settings or load())

    def preload(self) -> None:
        """Prepare for many messages. No result changes."""
        self._scorer.preload()
        self._speller.preload()

    def classify(self, raw: bytes) -> Result:
        """Return the verdict on a message."""
        return self._result(models.Reading(raw, self._speller))

    def explain(self, raw: bytes) -> Explanation:
        """Return the verdict on a message with all of its evidence."""
        reading = models.Reading(raw, self._speller)
        return Explanation(self._result(reading), self.prior, gather(self._scorer, reading))

    def _result(self, reading: models.Reading) -> Result:
        log_odds = self.prior + self._scorer.log_odds(self._scorer.tally(reading.keys))
        if not math.isfinite(log_odds):
            raise ModelError("the model holds impossible counts; run `spamnb rebuild`")
        probability = formula.sigmoid(log_odds)
        verdict = Verdict.UNSURE
        if self.knows_both_classes:
            # A cut-off of 1 must mean never, though a probability can round to it.
            if probability >= self.settings.spam_cutoff != 1:
                verdict = Verdict.SPAM
            elif probability <= self.settings.ham_cutoff != 0:
                verdict = Verdict.HAM
        return Result(verdict, probability, log_odds)
