"""Asking the user about the mail that would teach the most."""

from collections.abc import Sequence
from typing import NamedTuple

from spamnb.labels import Label
from spamnb.mailboxes.mailbox import Mailbox
from spamnb.settings import Settings
from spamnb.storage.ledger import Record
from spamnb.training import audit, runs, store

_MOST_QUESTIONS = 200


class Question(NamedTuple):
    """A message, with its record as it was before any answer."""

    record: Record
    raw: bytes


class Review:
    """Each answer is learned at once, so nothing is lost if the user stops."""

    def __init__(self, model: str, settings: Settings, mailboxes: Sequence[Mailbox]) -> None:
        self._model, self._settings = model, settings
        with store.opened(model, settings, sorts=False) as opened:
            records = audit.worth_asking(opened)[:_MOST_QUESTIONS]
            located = audit.locate(opened.ledger, records, mailboxes)
        self.questions = [
            Question(record, found.message.data)
            for record in records
            if (found := located.get(record.identity))
        ]
        self.answers: list[Label | None] = []  # None for one that was skipped

    def answer(self, label: Label | None) -> None:
        """Take the answer to the next question as a correction."""
        if label:
            raw = self.questions[len(self.answers)].raw
            runs.learn(raw, label, model=self._model, settings=self._settings)
        self.answers.append(label)

    def undo(self) -> None:
        """Take back the last answer, if there is one."""
        if self.answers and self.answers.pop():
            with store.opened(self._model, self._settings, sorts=False) as opened:
                with opened.ledger.changing():
                    opened.ledger.put(self.questions[len(self.answers)].record)
                    opened.ledger.advance()
                opened.refit()
