"""Testing presumed labels, and folders whose names say nothing, against the rest of the mail."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from spamnb.bayes import formula
from spamnb.bayes.fit import Fit
from spamnb.bayes.model import Example, Keys
from spamnb.bayes.scorer import SpamScorer
from spamnb.labels import SPAM_CLASSES, Basis, Label
from spamnb.mailboxes.roles import Place
from spamnb.settings import Settings
from spamnb.storage.ledger import Record
from spamnb.training.fitting import fitted

SAMPLE = 1500  # messages of each class that the judge learns
ENOUGH_HAM = 200  # with less certain ham, the judge also learns plainly good unread mail
PLAINLY_HAM = -2.0  # the log-odds below which unread mail is plainly good
LIKELY_SPAM = 3.9  # the log-odds from which deleted mail is taken for deleted spam
CONTRADICTED = formula.logit(Settings().spam_cutoff)
UNSURE_FOR_EACH_SURE = 0.2  # for each sure spam in the Inbox, leave out this many unsure ones
_JUDGED_IN_FOLDER = 200
_LEAST_SPAM = 3  # fewer in a folder may well be rescued mail
_EMPTIED_JUNK = 20  # so many at once are no rescue, whatever else the folder holds

KeysOf = Callable[[Record], Keys | None]


def left_out(
    records: Iterable[Record], keys_of: KeysOf, is_protected: Callable[[Record], bool]
) -> set[bytes]:
    """Return the messages whose presumed labels are not to be learned.

    Those are unread mail in the Inbox that looks like spam, and the mail of a protected sender
    that another filter has put in Junk.
    """
    certain, presumed = _by_certainty(records)
    misfiled = {
        record.identity
        for record in certain
        if record.basis == Basis.PRESUMED and is_protected(record)
    }
    certain = [record for record in certain if record.identity not in misfiled]
    return misfiled | contradicted(certain, presumed, keys_of)


def _by_certainty(records: Iterable[Record]) -> tuple[list[Record], list[Record]]:
    """Set the presumed ham apart from the rest of the learned mail."""
    both: tuple[list[Record], list[Record]] = [], []
    for record in records:
        if record.learned_as:
            both[(record.label, record.basis) == (Label.HAM, Basis.PRESUMED)].append(record)
    return both


def folders_of_spam(
    inside: Mapping[Place, list[Record]], records: Mapping[bytes, Record], keys_of: KeysOf
) -> list[Place]:
    """Return those of the folders that hold mostly spam, by the mail of all other folders."""
    inside = {place: found for place, found in inside.items() if len(found) >= _LEAST_SPAM}
    in_question = {record.identity: record for found in inside.values() for record in found}
    certain, presumed = _by_certainty(r for key, r in records.items() if key not in in_question)
    # If Junk was emptied into the folder, the rest may know too little spam to judge by.
    junked = [record for record in in_question.values() if record.label == Label.SPAM]
    if len(junked) > sum(record.label == Label.SPAM for record in certain):
        certain += junked
    samples = {
        place: (
            found[:_JUDGED_IN_FOLDER],
            [record for record in found if record.label != Label.HAM][:_JUDGED_IN_FOLDER],
        )
        for place, found in inside.items()
    }
    judged = {record for pair in samples.values() for sample in pair for record in sample}
    spam = contradicted(sorted(certain), sorted(judged.union(presumed)), keys_of) if judged else ()

    def is_mostly_spam(sample: list[Record], least: int) -> bool:
        count = sum(record.identity in spam for record in sample)
        return count >= least and 2 * count > len(sample)

    return [
        place
        for place, (whole, new) in samples.items()
        if is_mostly_spam(whole, _LEAST_SPAM) or is_mostly_spam(new, _EMPTIED_JUNK)
    ]


def sample(records: Sequence[Record], most: int) -> tuple[list[Record], list[Record]]:
    """Return the first so many of the ham, and of the spam.

    The ledger gives its records in the order of their hashes, so the first are a fair sample.
    """
    ham, spam = ([r for r in records if r.label == label][:most] for label in SPAM_CLASSES)
    return ham, spam


def contradicted(
    certain: Sequence[Record], guessed: Sequence[Record], keys_of: KeysOf
) -> set[bytes]:
    """Return those guesses of ham that a model of the other mail would junk.

    Mail that is merely unlike the rest is not among them: it is the ham that we need most.
    """
    ham, spam = sample(certain, SAMPLE)
    if not guessed or not spam:
        return set()
    scores = _scores(_fit(ham, spam, keys_of), guessed, keys_of) if ham else {}
    if len(ham) < ENOUGH_HAM:
        # With so little ham, doubt holds even plain spam just under the cut-off. Two copies of
        # such a spam must not vouch for each other.
        rest = [r for r in guessed if scores.get(r.identity, 0.0) < LIKELY_SPAM][:SAMPLE]
        early = zip(sorted(ham + rest + spam), _fit(ham + rest, spam, keys_of).scores, strict=False)
        plain = {record for record, score in early if score < PLAINLY_HAM}.intersection(rest)
        later = _scores(_fit(ham + list(plain), spam, keys_of), guessed, keys_of)
        scores = {key: max(score, scores.get(key, score)) for key, score in later.items()}
    sure = sum(score >= CONTRADICTED for score in scores.values())
    ranked = sorted(
        (key for key in scores if scores[key] > 0), key=scores.__getitem__, reverse=True
    )
    return set(ranked[: int(sure * (1 + UNSURE_FOR_EACH_SURE))])


def harmless_deleted(
    records: Sequence[Record], keys_of: KeysOf, regulars: set[bytes]
) -> Iterator[Keys]:
    """Return the mail that the user read and deleted, but for what looks like their spam.

    That from `regulars`, the senders who have written for some time, is taken on trust.
    """
    deleted = [record for record in records if record.is_read_and_deleted]
    trusted = [record for record in deleted if record.identity in regulars]
    if others := [record for record in deleted if record.identity not in regulars]:
        ham, spam = sample(list(chain(*_by_certainty(records))), SAMPLE)
        scores = _scores(_fit(ham, spam, keys_of, trusted), others, keys_of)
        trusted += [record for record in others if scores.get(record.identity, 0) < LIKELY_SPAM]
    return filter(None, map(keys_of, trusted))


def _fit(
    ham: list[Record], spam: list[Record], keys_of: KeysOf, deleted: Iterable[Record] = ()
) -> Fit:
    labelled = sorted([(record, 0) for record in ham] + [(record, 1) for record in spam])
    examples = (Example(label, keys) for record, label in labelled if (keys := keys_of(record)))
    return fitted(SPAM_CLASSES, examples, filter(None, map(keys_of, deleted)))


def _scores(judge: Fit, records: Iterable[Record], keys_of: KeysOf) -> dict[bytes, float]:
    scorer = SpamScorer(judge.model)
    scorer.preload()
    found = ((record.identity, keys_of(record)) for record in records)
    return {identity: scorer.log_odds(scorer.tally(keys)) for identity, keys in found if keys}
