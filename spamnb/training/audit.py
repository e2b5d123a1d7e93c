"""Finding the mail that most needs the user's eye: doubtful labels, and what we were unsure of."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from spamnb import settings
from spamnb.bayes import formula
from spamnb.bayes.scorer import SpamScorer
from spamnb.errors import SpamnbError
from spamnb.judging.classifier import LEAST_SPAM
from spamnb.labels import SPAM_CLASSES, Basis, Label, Verdict, short_id
from spamnb.mail.reader import heading
from spamnb.mailboxes.discovery import Finder
from spamnb.storage.ledger import Record
from spamnb.training import fitting, screening, store
from spamnb.training.correspondents import Correspondents
from spamnb.training.inspection import ENOUGH_SPAM
from spamnb.training.locating import locate
from spamnb.training.store import Store

_FOLDS, _MOST_LEARNED = 3, 2000  # messages of each class, by the judge of one fold
_RECENT = 30 * settings.DAY
_UNSURE_IS_WORTH = 2.0  # as much as a label that is doubted by these log-odds
_MISFILED_IS_WORTH = 1000.0  # good mail may be lying in Junk, which comes before all else


class Suspect(NamedTuple):
    """A message that may be mislabelled. Sender and subject are empty if it cannot be found."""

    label: str
    probability: float  # of spam, from a model that never saw it
    folder: str = ""
    source: str = ""
    in_mbox: bool = False
    sender: str = ""
    subject: str = ""
    basis: str = ""
    id: str = ""


def audit(path: str, top: int, finder: Finder) -> list[Suspect]:
    """Return the most doubtful messages, worst first."""
    with store.opened(path, settings.load(), sorts=False, only_looking=True) as opened:
        scores = _held_out_scores(opened, _screened(opened)[0])
        doubts = ((_doubt(*pair), *pair) for pair in scores)
        ranked = sorted((each for each in doubts if each[0] > 0), reverse=True)[:top]
        histories = opened.ledger.observations.of(record.identity for _, record, _ in ranked)
        located = {}
        with suppress(SpamnbError):  # without its secret, an account's mail is named by id alone
            located = locate(opened.ledger, histories, finder)
    suspects = []
    for _, record, log_odds in ranked:
        folders = ["", *(each.folder for each in histories[record.identity] if each.folder)]
        suspect = Suspect(record.label or "", formula.sigmoid(log_odds), folders[-1])
        if found := located.get(record.identity):
            place = found.mailbox.address, found.entry.source
            is_no_file = not os.path.exists(found.entry.source)
            suspect = Suspect(*suspect[:2], *place, is_no_file, *heading(found.message))
        suspects.append(suspect._replace(basis=str(record.basis), id=short_id(record.identity)))
    return suspects


def worth_asking(opened: Store) -> list[tuple[Record, str]]:
    """Return the mail whose label would teach the most, first, each with its present state."""
    (ham, spam), since = opened.settings.cutoff_log_odds(), time.time() - _RECENT
    records, misfiled = _screened(opened)
    state = "In Junk, but not by your hand, and from a sender whom you know"
    ranked = {each.identity: (_MISFILED_IS_WORTH, each, state) for each in misfiled}
    for record, log_odds in _held_out_scores(opened, records):
        worth, is_open = _doubt(record, log_odds), record.basis <= Basis.PRESUMED
        is_unsure = record.verdict == Verdict.UNSURE or (is_open and ham < log_odds < spam)
        # What lies in Junk needs no question, and nor does deleted mail that may well be good.
        is_settled = record.label == Label.SPAM or record.corrected
        if record.is_deleted and not record.label:
            is_unsure = log_odds > spam and record.verdict != Verdict.SPAM
        if is_unsure and record.delivered > since and not is_settled:
            worth = max(worth, _UNSURE_IS_WORTH + formula.sigmoid(log_odds))
        if worth > 0:
            ranked.setdefault(record.identity, (worth, record, _state(record)))
    # With next to no spam learned all mail is unsure, and only Trash can change that.
    is_starved = sum(record.learned_as == Label.SPAM for record in records) < LEAST_SPAM
    for record, log_odds in _likeliest_in_trash(opened, records):
        worth = 2 * _UNSURE_IS_WORTH * is_starved + log_odds / 100
        ranked[record.identity] = worth, record, _state(record)
    return [(record, state) for _worth, record, state in sorted(ranked.values(), reverse=True)]


def _state(record: Record) -> str:
    if record.label:
        return f"Learned as {record.label} ({record.basis!s})"
    return "Deleted, which teaches nothing" if record.is_deleted else "Not learned yet"


def _likeliest_in_trash(opened: Store, records: list[Record]) -> Iterator[tuple[Record, float]]:
    """While too little spam is learned to tell it by, rank deleted mail by how unlike ham it is."""
    deleted = {r.identity: r for r in records if r.is_deleted_unlabelled}
    if not deleted or sum(record.learned_as == Label.SPAM for record in records) >= ENOUGH_SPAM:
        return
    # A shop writes again and again under one name. Spam seldom does.
    times = Counter(record.sender for record in records)
    as_spam = [r._replace(label=Label.SPAM) if r.identity in deleted else r for r in records]
    for record, log_odds in _held_out_scores(opened, as_spam):
        if record.identity in deleted and log_odds > 0:
            yield deleted[record.identity], log_odds / times[record.sender]


def _doubt(record: Record, log_odds: float) -> float:
    if not record.label or record.corrected:  # the user has looked at a correction
        return 0.0
    return log_odds if record.label == Label.HAM else -log_odds


def _screened(opened: Store) -> tuple[list[Record], list[Record]]:
    """Return all messages, without the labels that are left out; and those misfiled in Junk."""
    records = list(opened.ledger.records().values())
    is_protected = Correspondents(records, opened.settings).is_protected
    left_out = screening.left_out(records, opened.ledger.keys, is_protected)
    misfiled = [r for r in records if r.identity in left_out and r.label == Label.SPAM]
    return [r._replace(label=None) if r.identity in left_out else r for r in records], misfiled


def _held_out_scores(opened: Store, records: list[Record]) -> Iterator[tuple[Record, float]]:
    """Score each third of the mail by a model of the rest."""
    for fold in range(_FOLDS):
        rest = [record for number, record in enumerate(records) if number % _FOLDS != fold]
        ham, spam = screening.sample(rest, _MOST_LEARNED)
        examples = opened.examples(sorted(ham + spam), SPAM_CLASSES)
        model = fitting.fitted(SPAM_CLASSES, examples).model
        scorer = SpamScorer(model)
        scorer.preload()
        for record in records[fold::_FOLDS] if all(model.messages) else ():
            if keys := opened.ledger.keys(record):
                yield record, scorer.log_odds(scorer.tally(keys))
