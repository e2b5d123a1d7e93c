"""Testing guessed labels against the rest of the mail."""

from collections.abc import Callable, Iterable, Sequence

from spamnb import prior
from spamnb.bayes import formula
from spamnb.bayes.fit import Fit, fit
from spamnb.bayes.model import Example, Keys
from spamnb.bayes.scorer import SpamScorer
from spamnb.labels import SPAM_CLASSES
from spamnb.settings import Settings
from spamnb.storage.ledger import Record
from spamnb.tokens.fields import weighing

SAMPLE = 1500  # messages of each class that the judge learns
ENOUGH_HAM = 200  # with less that is certain, the likeliest guesses must stand in
PLAINLY_HAM = -2.0  # the log-odds at which they do
CONTRADICTED = formula.logit(Settings().spam_cutoff)
UNSURE_FOR_EACH_SURE = 0.2  # where there is spam that the judge is sure of, there is this much more

KeysOf = Callable[[Record], Keys | None]


def left_out(records: Iterable[Record], keys_of: KeysOf) -> set[bytes]:
    """Return the ledger's guesses that are not to be learned."""
    certain: list[Record] = []
    guessed: list[Record] = []
    for record in records:
        (guessed if record.is_guess and not record.corrected else certain).append(record)
    return contradicted(certain, guessed, keys_of)


def contradicted(
    certain: Sequence[Record], guessed: Sequence[Record], keys_of: KeysOf
) -> set[bytes]:
    """Return those guesses of ham that a model of the other mail would junk.

    Mail that is merely unlike the rest is not among them: it is the ham that we need most.
    """
    ham, spam = ([r for r in certain if r.label == label][:SAMPLE] for label in SPAM_CLASSES)
    if not guessed or not spam:
        return set()
    scores = _scores(_fit(ham, spam, keys_of), guessed, keys_of) if ham else {}
    if len(ham) < ENOUGH_HAM:
        rest = [r for r in guessed if scores.get(r.identity, 0.0) < CONTRADICTED][:SAMPLE]
        early = zip(sorted(ham + rest + spam), _fit(ham + rest, spam, keys_of).scores, strict=False)
        plain = {record for record, score in early if score < PLAINLY_HAM}.intersection(rest)
        later = _scores(_fit(ham + list(plain), spam, keys_of), guessed, keys_of)
        scores = {key: max(score, scores.get(key, score)) for key, score in later.items()}
    sure = sum(score >= CONTRADICTED for score in scores.values())
    ranked = sorted(
        (key for key in scores if scores[key] > 0), key=scores.__getitem__, reverse=True
    )
    return set(ranked[: int(sure * (1 + UNSURE_FOR_EACH_SURE))])


def _fit(ham: list[Record], spam: list[Record], keys_of: KeysOf) -> Fit:
    labelled = sorted([(record, 0) for record in ham] + [(record, 1) for record in spam])
    examples = (Example(label, keys) for record, label in labelled if (keys := keys_of(record)))
    return fit(SPAM_CLASSES, weighing(SPAM_CLASSES), examples, prior.counts())


def _scores(judge: Fit, records: Iterable[Record], keys_of: KeysOf) -> dict[bytes, float]:
    scorer = SpamScorer(judge.model)
    scorer.preload()
    found = ((record.identity, keys_of(record)) for record in records)
    return {identity: scorer.log_odds(scorer.tally(keys)) for identity, keys in found if keys}
