"""A model with its ledger, and how the model follows the ledger.

The ledger is committed first, and the model records the generation that it reflects. So a
run that is killed leaves a model that is merely behind, and the next run catches up.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

from spamnb.bayes.model import SPAM_CLASSES, Model
from spamnb.errors import ModelError
from spamnb.mailboxes.roles import INBOX
from spamnb.storage import files, model_file
from spamnb.storage import ledger as ledger_file
from spamnb.storage.ledger import Ledger, Record
from spamnb.storage.model_file import History, Trained
from spamnb.tokens import tokenizer
from spamnb.usecases import models

if TYPE_CHECKING:
    from spamnb.bayes.fit import Example

_SITE_SAMPLE = 2000


@contextmanager
def opened(
    path: str, *, sorts: bool | None = None, create: bool = False, repair: bool = False
) -> Iterator["Store"]:
    """Open a model for training. `sorts` demands a kind; `repair` accepts a damaged model."""
    real_path, ledger_path = os.path.realpath(path), ledger_file.path_beside(path)
    has_model = os.path.exists(real_path)
    if has_model:
        try:
            models.open_model(path, whole=True)
        except ModelError as error:
            if not repair or isinstance(error, model_file.NewerFormatError):
                raise
    missing = ModelError(
        f"the ledger {ledger_path} is gone; restore it, or move {path} away and train anew"
        if has_model
        else f"no model at {path}; run `spamnb train MAILDIR` first"
    )
    if not os.path.exists(ledger_path):
        if has_model or not create:
            raise missing
        files.make_folder(os.path.dirname(real_path))
        files.create_private(ledger_path)
    with ledger_file.opened(ledger_path) as ledger:
        if ledger.is_blank:
            if has_model or not create:
                raise missing
            ledger.create(sorts=bool(sorts))
        if sorts is not None:
            models.require_kind(path, is_sorting=ledger.state().sorts, wanted=sorts)
        yield Store(real_path, ledger)


class Store:
    """Fits without the lock, which is held only for short changes and to publish."""

    def __init__(self, path: str, ledger: Ledger) -> None:
        self.path, self.ledger = path, ledger
        self._folder = os.path.dirname(path)

    def tidy(self) -> None:
        """Remove what a killed run left."""
        self.ledger.tidy()
        with files.locked(self._folder):
            files.discard_draft(self.path)

    def published(self) -> History | None:
        """Return the history of the model on disk, if it can be read."""
        try:
            return model_file.read(self.path).history
        except ModelError:
            return None

    def is_behind(self) -> bool:
        """Tell whether the model differs from what a refit would give."""
        history = self.published()
        current = (self.ledger.state().generation, tokenizer.VERSION)
        return history is None or (history.generation, history.tokenizer) != current

    def retire_oldest(self, limit: int) -> int:
        """Bound each class: the oldest mail leaves first, corrections last. Return how many."""
        if max(self.ledger.class_sizes().values(), default=0) <= limit:
            return 0
        with self.ledger.changing():
            by_label: dict[str, list[Record]] = defaultdict(list)
            for record in self.ledger.records().values():
                by_label[record.label].append(record)
            leaving = [
                record.identity
                for records in by_label.values()
                for record in sorted(records, key=lambda r: (r.corrected, r.arrived))[:-limit]
            ]
            self.ledger.remove(leaving, with_copies=False)
            self.ledger.advance()
        return len(leaving)

    def refit(self) -> None:
        """Fit the model anew from the ledger, and publish it."""
        from spamnb.bayes import steps
        from spamnb.bayes.site import balanced
        from spamnb.usecases import fitting

        with self.ledger.snapshot():
            state, records, words = self.ledger.state(), self.ledger.records(), self.ledger.words()
        classes: tuple[str, ...] = SPAM_CLASSES
        if state.sorts:
            classes = (INBOX, *sorted({record.label for record in records.values()} - {INBOX}))
            if len(classes) == 1:
                classes += (
                    INBOX,
                )  # the scorer needs a rival, though nothing is left to tell apart
        trained, used = fitting.build(classes, self.examples(records.values(), classes), words)
        corrections = list(self.examples((r for r in records.values() if r.corrected), classes))
        model, site = trained.model, _site(state.base)
        if site is not None:
            ordinary = (record for record in records.values() if not record.corrected)
            sample = self.examples(islice(ordinary, _SITE_SAMPLE), classes)
            model = balanced(model, trained.history.data_bits, site, sample)
        model = steps.correct(model, site, corrections)
        generation = state.generation
        history = trained.history._replace(
            generation=generation, stepped=generation, base=state.base
        )
        with files.locked(self._folder):
            on_disk = self.published()
            # A run that started later may have finished first.
            if not (on_disk and generation < on_disk.generation <= self.ledger.state().generation):
                self._publish(self._stepped(Trained(model, trained.vocabulary, history)))
        self._drop_words(words.keys() - used, generation)

    def follow_corrections(self) -> None:
        """Bring the single messages trained since into the model, provisionally."""
        with files.locked(self._folder):
            trained = model_file.read(self.path, whole=True)
            if (stepped := self._stepped(trained)) is not trained:
                self._publish(stepped)

    def examples(self, records: Iterable[Record], classes: tuple[str, ...]) -> Iterator["Example"]:
        """Stream the keys of messages from the ledger."""
        from spamnb.usecases.fitting import example

        for record in records:
            if record.label in classes and (tokens := self.ledger.tokens(record.identity)):
                yield example(classes.index(record.label), tokens)

    def _stepped(self, trained: Trained) -> Trained:
        from spamnb.bayes import steps

        model, vocabulary, history = trained
        pending = self.ledger.corrections_since(history.stepped)
        if not pending:
            return trained
        for message in self.examples(
            (r for r in pending if r.added > history.stepped), model.classes
        ):
            model = steps.step(model, message)
        sizes = self.ledger.class_sizes(history.generation)
        model = model._replace(messages=tuple(sizes.get(name, 0) for name in model.classes))
        model = steps.correct(
            model, _site(history.base), list(self.examples(pending, model.classes))
        )
        history = history._replace(stepped=pending[-1].corrected, trained_at=int(time.time()))
        return Trained(model, vocabulary, history)

    def _publish(self, trained: Trained) -> None:
        with files.replacing(self.path) as file:
            model_file.write(file, trained)

    def _drop_words(self, unused: set[int], generation: int) -> None:
        """Remove the words that no message has any more."""
        if unused:
            with self.ledger.changing():
                for record in self.ledger.records().values():
                    if record.added > generation and (
                        tokens := self.ledger.tokens(record.identity)
                    ):
                        unused.difference_update(memoryview(tokens.keys).cast("q"))
                self.ledger.remove_words(unused)


def _site(base: str) -> Model | None:
    site = models.site_if_usable(base, whole=True)
    return site.model if site else None
