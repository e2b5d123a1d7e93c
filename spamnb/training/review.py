"""Asking the user about the mail that would teach the most."""

from typing import NamedTuple

from spamnb.labels import Label
from spamnb.mail.headers import Message
from spamnb.mailboxes.discovery import Finder
from spamnb.settings import Settings
from spamnb.storage.observations import Kind
from spamnb.training import audit, recording, runs, store
from spamnb.training.locating import locate

_MOST_QUESTIONS = 200


class Question(NamedTuple):
    """A message, and what is made of it so far."""

    identity: bytes
    state: str
    message: Message


class Review:
    """Each answer is learned at once, so nothing is lost if the user stops."""

    def __init__(self, model: str, settings: Settings, finder: Finder) -> None:
        self._model, self._settings = model, settings
        with store.opened(model, settings, sorts=False, only_looking=True) as opened:
            states = {record.identity: state for record, state in audit.worth_asking(opened)}
            histories = opened.ledger.observations.of(states)
            present = [key for key in states if any(each.is_there for each in histories[key])]
            located = locate(opened.ledger, present[:_MOST_QUESTIONS], finder)
        self.questions = [
            Question(identity, state, located[identity].message)
            for identity, state in states.items()
            if identity in located
        ]
        self.answers: list[Label | None] = []  # None for one that was skipped

    def answer(self, label: Label | None) -> None:
        """Take the answer to the next question as a correction."""
        if label:
            raw = self.questions[len(self.answers)].message.data
            runs.learn(raw, label, model=self._model, settings=self._settings)
        self.answers.append(label)

    def undo(self) -> None:
        """Take back the last answer, if there is one."""
        if self.answers and self.answers.pop():
            identity = self.questions[len(self.answers)].identity
            with store.opened(self._model, self._settings, sorts=False) as opened:
                with opened.ledger.changing():
                    history = opened.ledger.observations.of([identity])[identity]
                    for told in [each for each in history if each.kind == Kind.TOLD][-1:]:
                        recording.withdraw(opened.ledger, told)
                opened.refit()
