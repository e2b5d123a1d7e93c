"""Giving verdicts."""

import math
import os
from operator import attrgetter
from typing import NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.model import Tally
from spamnb.bayes.site import spam_scorer
from spamnb.errors import ModelError
from spamnb.judging import models, senders
from spamnb.judging.evidence import Evidence, Seen, gather, seen
from spamnb.judging.senders import Effect, Standing
from spamnb.labels import Verdict
from spamnb.mail import reader
from spamnb.mail.headers import Message
from spamnb.settings import Settings, load, model_path
from spamnb.storage.model_file import Trained

LEAST_SPAM = 10  # with fewer spams learned, new spam looks like ham, so nothing is called ham
WORTH_PRELOADING = 100  # messages that are about to be shared out between processes
THIN_HAM = "too little good mail has been learned to be sure"
LIKENESS = "it is of a kind that you get often, and no good mail of that kind leans to spam"
PADDING = "good words do not count in what is otherwise spam"
_CHEAP_PAGES = 5000  # characters of HTML, at which the close look costs next to nothing
_POSING = 2.0  # the log-odds that posing as a known sender adds
_RULE_MARGIN = 2.0  # in log-odds: how far past a cut-off a rule about the sender puts a message
_PLAINLY_HAM, _PLAINLY_SPAM = -3.0, 5.0


class _Scored(NamedTuple):
    log_odds: float
    reading: models.Reading
    tally: Tally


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
        self._cutoffs = self.settings.cutoff_log_odds()
        self.base, self.secret = trained.history.base, trained.history.secret
        self._scorer = spam_scorer(trained.model, site.model if site else None)
        self._senders, self._vocabulary = trained.senders, trained.vocabulary
        self._speller = models.speller_for(trained, site)
        ham, spam = self._scorer.messages
        self._may_junk, self.may_clear = ham > 0 and spam > 0, ham > 0 and spam >= LEAST_SPAM
        self.prior = formula.logit(self.settings.prior_for(ham, spam))

    @classmethod
    def open(
        cls,
        model: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
    ) -> "Classifier":
        """Open a model, by default the user's."""
        path = model_path(model)
        trained = models.open_model(path)
        models.require_kind(path, is_sorting=models.sorts(trained.model), wanted=False)
        site = models.site_if_usable(trained.history.base)
        return cls(trained, site, settings or load())

    def preload(self, *, is_changing: bool = False) -> None:
        """Prepare now for many messages, as it would after a few dozen. No result changes."""
        self._scorer.preload(is_changing=is_changing)
        self._speller.preload()

    def classify(self, raw: bytes) -> Result:
        """Return the verdict on a message."""
        return self.judge(Message(raw))[0]

    def judge(self, message: Message) -> tuple[Result, Standing | None]:
        """Return the verdict on a message, and any rule about its sender."""
        standing = senders.standing(message, self._senders, self.settings)
        return self._result(self._worst_reading(message, standing).log_odds, standing), standing

    def explain(self, raw: bytes) -> Explanation:
        """Return the verdict on a message with all of its evidence."""
        return self.examine(Message(raw))[0]

    def examine(self, message: Message) -> tuple[Explanation, Seen]:
        """Return the same, with the message as it was read."""
        standing = senders.standing(message, self._senders, self.settings)
        log_odds, reading, tally = self._worst_reading(message, standing)
        result = self._result(log_odds, standing)
        ruled = result.log_odds - log_odds
        evidence = [Evidence(standing.reason, standing.rule, ruled)] if standing else []
        _total, *shares = self._scorer.reckon(tally)
        named = map(
            Evidence, (PADDING, LIKENESS, THIN_HAM), ("padding", "likeness", "doubt"), shares
        )
        evidence += [piece for piece in named if piece.log_odds]
        evidence += gather(self._scorer, reading, self._vocabulary)
        evidence.sort(key=lambda piece: -abs(piece.log_odds))
        return Explanation(result, self.prior, evidence), seen(self._scorer, reading)

    def _worst_reading(self, message: Message, standing: Standing | None) -> _Scored:
        """Score all of the text, and then what is surely shown. The worse of the two stands.

        So text that may be hidden counts towards spam, and never towards ham. Opening documents
        and styling a large page cost the most. They are skipped for a message that is settled, and
        styling also for one that is ham whichever of its words and links are hidden.
        """
        content = reader.skim(message)
        quick = self._scored(models.Reading(message, content, self._speller))
        if content.documents and not self._is_settled(quick.log_odds, standing):
            quick = self._scored(quick.reading.of(content := reader.with_documents(content)))
        pages = sum(len(text.page) for text in content.texts)
        if pages > _CHEAP_PAGES and (
            self._is_settled(quick.log_odds, standing) or self._is_surely_ham(quick)
        ):
            return quick
        if not pages and all(text.is_certain for text in content.texts):
            return quick
        if shown := reader.surely_shown(content):
            return max(self._scored(quick.reading.of(shown)), quick, key=attrgetter("log_odds"))
        return self._scored(quick.reading.of(content), is_unchecked=True)

    def _is_settled(self, log_odds: float, standing: Standing | None) -> bool:
        """Tell whether the quick score is so clear that a closer look is not worth its cost.

        That is plain spam. From a protected sender, who is never junked, it is plainly good mail.
        """
        ham, spam = self._cutoffs
        if standing and standing.effect == Effect.PROTECTS:
            return log_odds < min(ham, _PLAINLY_HAM)
        return log_odds > max(spam, _PLAINLY_SPAM)

    def _is_surely_ham(self, quick: _Scored) -> bool:
        """Tell whether a message would be ham whichever of its text turned out to be hidden."""
        ham = self._cutoffs[0]
        return quick.log_odds < ham and self.prior + self._scorer.most_log_odds(quick.tally) < ham

    def _scored(self, reading: models.Reading, *, is_unchecked: bool = False) -> _Scored:
        tally = self._scorer.tally(reading.keys)._replace(is_unchecked=is_unchecked)
        return _Scored(self.prior + self._scorer.log_odds(tally), reading, tally)

    def _result(self, log_odds: float, standing: Standing | None) -> Result:
        """Return the result, once any rule about the sender has had its say."""
        if not math.isfinite(log_odds):
            raise ModelError("the model holds impossible counts; run `spamnb rebuild`")
        (ham, spam), verdict = self._cutoffs, None
        match standing and standing.effect:
            case Effect.ALLOWS:
                log_odds, verdict = min(log_odds, ham - _RULE_MARGIN), Verdict.HAM
            case Effect.DENIES:
                log_odds, verdict = max(log_odds, spam + _RULE_MARGIN), Verdict.SPAM
            case Effect.PROTECTS:
                log_odds = min(log_odds, spam - _RULE_MARGIN, 0.0)
            case Effect.ACCUSES | Effect.WARNS as effect:
                most = max(log_odds, spam - 0.1) if effect == Effect.WARNS else math.inf
                log_odds = min(max(log_odds + _POSING, ham + 0.5), most)
        return Result(verdict or self._verdict(log_odds), formula.sigmoid(log_odds), log_odds)

    def _verdict(self, log_odds: float) -> Verdict:
        probability = formula.sigmoid(log_odds)
        # A cut-off of 1 must mean never, though a probability can round to it.
        if self._may_junk and probability >= self.settings.spam_cutoff != 1:
            return Verdict.SPAM
        if self.may_clear and probability <= self.settings.ham_cutoff != 0:
            return Verdict.HAM
        return Verdict.UNSURE
