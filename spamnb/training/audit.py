"""Finding the mail that most needs the user's eye: doubtful labels, and what we were unsure of."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from spamnb import settings
from spamnb.bayes import formula
from spamnb.bayes.scorer import SpamScorer
from spamnb.errors import MailError, SpamnbError
from spamnb.labels import SPAM_CLASSES, Label, Verdict
from spamnb.mail.headers import Message, checked_mail
from spamnb.mail.identity import identify
from spamnb.mail.reader import heading
from spamnb.mailboxes.discovery import mailbox_at
from spamnb.mailboxes.mailbox import Mailbox
from spamnb.storage.ledger import Copy, Ledger, Record
from spamnb.training import fitting, screening, store
from spamnb.training.store import Store

_FOLDS = 5
_RECENT = 30 * settings.DAY
_UNSURE_IS_WORTH = 2.0  # as much as a label that is doubted by these log-odds


class Suspect(NamedTuple):
    """A message that may be mislabelled. Sender and subject are empty if its file is gone."""

    label: str
    probability: float  # of spam, from a model that never saw it
    folder: str = ""
    source: str = ""
    in_mbox: bool = False
    sender: str = ""
    subject: str = ""


class Located(NamedTuple):
    """A message that is still where the ledger saw it."""

    folder: str
    source: str
    message: Message


def audit(path: str, top: int) -> list[Suspect]:
    """Return the most doubtful messages, worst first."""
    with store.opened(path, settings.load(), sorts=False) as opened:
        doubts = ((_doubt(*pair), *pair) for pair in _held_out_scores(opened))
        ranked = sorted((each for each in doubts if each[0] > 0), reverse=True)[:top]
        located = locate(opened.ledger, [record for _doubt, record, _log_odds in ranked])
        last_folders = {copy.identity: copy.folder for copy in opened.ledger.copies()}
    suspects = []
    for _, record, log_odds in ranked:
        suspect = Suspect(
            record.label or "", formula.sigmoid(log_odds), last_folders.get(record.identity, "")
        )
        if found := located.get(record.identity):
            in_mbox = not os.path.exists(found.source)
            suspect = Suspect(
                *suspect[:2], found.folder, found.source, in_mbox, *heading(found.message)
            )
        suspects.append(suspect)
    return suspects


def worth_asking(opened: Store) -> list[Record]:
    """Return the doubtful labels and the recent unsure mail, most useful first."""
    ham, spam = opened.settings.cutoff_log_odds()
    since, ranked = time.time() - _RECENT, []
    for record, log_odds in _held_out_scores(opened):
        worth = _doubt(record, log_odds)
        is_open = not record.label or record.is_guess
        is_unsure = record.verdict == Verdict.UNSURE or (is_open and ham < log_odds < spam)
        # What the user has put in Junk needs no question.
        if (
            is_unsure
            and record.delivered > since
            and record.label != Label.SPAM
            and not record.corrected
        ):
            worth = max(worth, _UNSURE_IS_WORTH + formula.sigmoid(log_odds))
        if worth > 0:
            ranked.append((worth, record))
    return [record for _worth, record in sorted(ranked, reverse=True)]


def _doubt(record: Record, log_odds: float) -> float:
    if not record.label or record.corrected:  # the user has looked at a correction
        return 0.0
    return log_odds if record.label == Label.HAM else -log_odds


def _held_out_scores(opened: Store) -> Iterator[tuple[Record, float]]:
    """Score each fifth of the mail by a model of the rest. Mail that is left out has no label."""
    records = list(opened.ledger.records().values())
    left_out = screening.left_out(records, opened.ledger.keys)
    records = [r._replace(label=None) if r.identity in left_out else r for r in records]
    for fold in range(_FOLDS):
        rest = (record for number, record in enumerate(records) if number % _FOLDS != fold)
        model = fitting.build(SPAM_CLASSES, opened.examples(rest, SPAM_CLASSES), {})[0].model
        scorer = SpamScorer(model)
        scorer.preload()
        for record in records[fold::_FOLDS] if all(model.messages) else ():
            if keys := opened.ledger.keys(record):
                yield record, scorer.log_odds(scorer.tally(keys))


def locate(
    ledger: Ledger, records: Sequence[Record], mailboxes: Sequence[Mailbox] = ()
) -> dict[bytes, Located]:
    """Read those of the messages that can still be found, on disk or in `mailboxes`."""
    wanted, found = {record.identity for record in records}, {}
    by_folder: dict[str, list[Copy]] = defaultdict(list)
    for copy in ledger.copies():
        by_folder[copy.folder].append(copy)
    given = {mailbox.address: mailbox for mailbox in mailboxes}
    for folder, copies in by_folder.items():
        names = {copy.name for copy in copies if copy.identity in wanted}
        with suppress(SpamnbError):
            mailbox = names and (given.get(folder) or mailbox_at(folder))
            known = {copy.name: "" if copy.name in names else copy.signature for copy in copies}
            for entry in mailbox.entries(known) if mailbox else ():
                with suppress(MailError):
                    if mailbox and entry.name in names:
                        message = checked_mail(mailbox.read(entry).data)
                        found[identify(message)] = Located(folder, entry.source, message)
    return found
