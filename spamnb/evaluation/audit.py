"""Finding the learned messages whose labels the rest of the mail contradicts."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from spamnb import settings
from spamnb.bayes import formula
from spamnb.bayes.scorer import SpamScorer
from spamnb.errors import MailError, SpamnbError
from spamnb.labels import SPAM_CLASSES
from spamnb.mail.headers import checked_mail
from spamnb.mail.identity import heading, identify
from spamnb.mailboxes.discovery import Finder
from spamnb.storage.ledger import Copy, Record
from spamnb.training import fitting, screening, store
from spamnb.training.store import Store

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
    with store.opened(path, settings.load(), sorts=False) as opened:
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
        suspects.append(Suspect(record.label or "", probability, *details))
    return suspects


def _doubts(opened: Store) -> Iterator[tuple[float, Record, float]]:
    """Score each fifth of the mail by a model of the rest. Yield those on the wrong side."""
    records = [
        record
        for record in opened.ledger.records().values()
        if record.label and not record.is_guess
    ]
    guessed = [r for r in opened.ledger.records().values() if r.is_guess]
    left_out = screening.contradicted(records, guessed, opened.ledger.keys)
    records = sorted(records + [record for record in guessed if record.identity not in left_out])
    for fold in range(_FOLDS):
        rest = (record for number, record in enumerate(records) if number % _FOLDS != fold)
        model = fitting.build(SPAM_CLASSES, opened.examples(rest, SPAM_CLASSES), {})[0].model
        if not all(model.messages):
            continue
        scorer = SpamScorer(model)
        scorer.preload()
        for record in records[fold::_FOLDS]:
            for message in opened.examples([record], SPAM_CLASSES):
                log_odds = scorer.log_odds(scorer.tally(message.keys))
                doubt = -log_odds if message.label else log_odds
                if doubt > 0 and not record.corrected:  # the user has looked at those
                    yield doubt, record, formula.sigmoid(log_odds)


def _locate(copies: list[Copy]) -> Iterator[tuple[bytes, tuple[str, str, bool, str, str]]]:
    """Find the files that still hold these messages."""
    names = {(copy.folder, copy.name) for copy in copies}
    for path in {copy.folder for copy in copies}:
        with suppress(SpamnbError):
            for mailbox in (
                box
                for box in Finder().folders(
                    path if os.path.exists(path) else path.rpartition("#")[0]
                )
                if box.address == path
            ):
                for entry in mailbox.entries({}):
                    if (path, entry.name) in names:
                        with suppress(MailError):
                            message = checked_mail(mailbox.read(entry).data)
                            in_mbox = not os.path.exists(entry.source)
                            yield (
                                identify(message),
                                (path, entry.source, in_mbox, *heading(message)),
                            )
