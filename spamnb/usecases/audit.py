"""Finding the learned messages whose labels the rest of the mail contradicts."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from spamnb.bayes import formula
from spamnb.bayes.model import SPAM_CLASSES
from spamnb.bayes.scorer import Scorer
from spamnb.errors import MailError, SpamnbError
from spamnb.mail.identity import identify
from spamnb.mailboxes.entries import entries
from spamnb.mailboxes.folders import Kind, discover
from spamnb.storage.ledger import Copy, Record
from spamnb.usecases import fitting, store
from spamnb.usecases.bulk import mail_of
from spamnb.usecases.replay import heading
from spamnb.usecases.store import Store

_FOLDS = 5


class Suspect(NamedTuple):
    """A message that may be mislabelled. Sender and subject are empty if its file is gone."""

    label: str
    probability: float  # of spam, from a model that never saw it
    folder: str = ""
    source: str = ""
    in_mbox: bool = False
    sender: str = ""
    subject: str = ""


def audit(path: str, top: int) -> list[Suspect]:
    """Return the most doubtful messages, worst first."""
    with store.opened(path, sorts=False) as opened:
        ranked = sorted(_doubts(opened), reverse=True)[:top]
        places: dict[bytes, list[Copy]] = defaultdict(list)
        for copy in opened.ledger.copies():
            places[copy.identity].append(copy)
    wanted = [copy for _doubt, record, _p in ranked for copy in places[record.identity]]
    located = dict(_locate(wanted))
    suspects = []
    for _doubt, record, probability in ranked:
        last_folder = next((copy.folder for copy in places[record.identity]), "")
        details = located.get(record.identity, (last_folder, "", False, "", ""))
        suspects.append(Suspect(record.label, probability, *details))
    return suspects


def _doubts(opened: Store) -> Iterator[tuple[float, Record, float]]:
    """Score each fifth of the mail by a model of the rest. Yield those on the wrong side."""
    records = list(opened.ledger.records().values())
    for fold in range(_FOLDS):
        rest = (record for number, record in enumerate(records) if number % _FOLDS != fold)
        model = fitting.build(SPAM_CLASSES, opened.examples(rest, SPAM_CLASSES), {})[0].model
        if not all(model.messages):
            continue
        scorer = Scorer(model)
        scorer.preload()
        for record in records[fold::_FOLDS]:
            for message in opened.examples([record], SPAM_CLASSES):
                log_odds = scorer.evidence(message.field_keys())
                doubt = -log_odds if message.label else log_odds
                if doubt > 0:
                    yield doubt, record, formula.sigmoid(log_odds)


def _locate(copies: list[Copy]) -> Iterator[tuple[bytes, tuple[str, str, bool, str, str]]]:
    """Find the files that still hold these messages."""
    names = {(copy.folder, copy.name) for copy in copies}
    for path in filter(os.path.exists, {copy.folder for copy in copies}):
        try:
            folders = discover(path, lambda _folder, _file: True)[:1]
        except SpamnbError:
            continue
        for folder in folders:
            for entry in entries(folder):
                if (path, entry.name) in names:
                    try:
                        message = mail_of(entry)
                    except MailError:
                        continue
                    yield (
                        identify(message),
                        (path, entry.source, folder.kind is Kind.MBOX, *heading(message)),
                    )
