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
from pathlib import Path

from spamnb.bayes import formula
from spamnb.bayes.model import Example, Model
from spamnb.bayes.scorer import class_scorers
from spamnb.bayes.site import balanced, spam_scorer
from spamnb.errors import ModelError
from spamnb.judging import models
from spamnb.labels import INBOX, SPAM_CLASSES, Label
from spamnb.settings import Settings
from spamnb.storage import files, model_file
from spamnb.storage import ledger as ledger_file
from spamnb.storage.ledger import Ledger, Record
from spamnb.storage.model_file import History, Trained
from spamnb.tokens import tokenizer

GROWTH_BEFORE_REFIT = 1.25
_SITE_SAMPLE = 2000


@contextmanager
def opened(
    path: str,
    settings: Settings,
    *,
    sorts: bool | None = None,
    create: bool = False,
    repair: bool = False,
    checks_model: bool = True,
) -> Iterator["Store"]:
    """Open a model for training. `sorts` demands a kind; `repair` accepts a damaged model."""
    real_path, ledger_path = os.path.realpath(path), model_file.ledger_beside(path)
    has_model = os.path.exists(real_path)
    if has_model and checks_model:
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
    draft = Path(files.draft_of(real_path))
    with ledger_file.opened(ledger_path) as ledger:
        if ledger.is_blank:
            if has_model or not create:
                raise missing
            ledger.create(sorts=bool(sorts))
        if sorts is not None:
            models.require_kind(path, is_sorting=ledger.state().sorts, wanted=sorts)
        if os.path.exists(ledger_path + "-journal") or draft.exists():
            with ledger.changing():  # remove what a killed run left
                ledger.stamp_format()
                draft.unlink(missing_ok=True)
        yield Store(real_path, ledger, settings)


class Store:
    """Fits without the lock, which is held only for short changes and to publish."""

    def __init__(self, path: str, ledger: Ledger, settings: Settings) -> None:
        self.path, self.ledger, self.settings = path, ledger, settings
        self._cutoffs = f"{settings.ham_cutoff} {settings.spam_cutoff} {settings.prior}"
        self._folder = os.path.dirname(path)

    def published(self) -> History | None:
        """Return the history of the model on disk, if it can be read and came from this ledger."""
        try:
            history = model_file.read(self.path).history
        except ModelError:
            return None
        return history if self.ledger.mark(history.stepped) == history.mark else None

    def is_behind(self) -> bool:
        """Tell whether the model differs from what a refit would give."""
        history = self.published()
        current = (self.ledger.state().generation, tokenizer.VERSION, self._cutoffs)
        return not history or (history.generation, history.tokenizer, history.cutoffs) != current

    def has_outgrown_its_fit(self) -> bool:
        """Tell whether single steps have added so much that a refit is due."""
        history = self.published()
        size = sum(self.class_sizes(history, history.generation).values()) if history else 0
        return not history or size >= history.fitted_messages * GROWTH_BEFORE_REFIT

    def class_sizes(self, history: History | None, generation: int | None = None) -> dict[str, int]:
        """Count the messages of each class that a model holds."""
        sizes = self.ledger.class_sizes(generation)
        if history and history.left_out:
            sizes[Label.HAM] = max(sizes.get(Label.HAM, 0) - history.left_out, 0)
        return sizes

    def retire_oldest(self) -> int:
        """Bound each class: the oldest mail leaves first, corrections last. Return how many."""
        limit = self.settings.ledger_limit
        if max(self.ledger.class_sizes().values(), default=0) <= limit:
            return 0
        with self.ledger.changing():
            by_label: dict[str, list[Record]] = defaultdict(list)
            for record in self.ledger.records().values():
                if record.label:
                    by_label[record.label].append(record)
            leaving = [
                record.identity
                for records in by_label.values()
                for record in sorted(records, key=lambda r: (r.corrected, r.arrived))[:-limit]
            ]
            self.ledger.remove(leaving, with_copies=False)
            self.ledger.note("limit", limit)
            self.ledger.advance()
        return len(leaving)

    def refit(self) -> None:
        """Fit the model anew from the ledger, and publish it."""
        from spamnb.training import fitting, screening

        with self.ledger.snapshot():
            state, records, words = self.ledger.state(), self.ledger.records(), self.ledger.words()
        classes: tuple[str, ...] = SPAM_CLASSES
        if state.sorts:
            found = {record.label for record in records.values() if record.label}
            classes = (INBOX, *sorted(found - {INBOX}))
        left_out = screening.left_out(records.values(), self.ledger.keys)
        records = {key: record for key, record in records.items() if key not in left_out}
        trained, unused = fitting.build(classes, self.examples(records.values(), classes), words)
        model, site = trained.model, _site(state.base)
        if site is not None:
            ordinary = (record for record in records.values() if not record.corrected)
            sample = self.examples(islice(ordinary, _SITE_SAMPLE), classes)
            model = balanced(model, trained.history.data_bits, site, sample)
        model = self._corrected(model, site, [r for r in records.values() if r.corrected])
        generation = state.generation
        history = trained.history._replace(
            generation=generation,
            stepped=generation,
            base=state.base,
            cutoffs=self._cutoffs,
            left_out=len(left_out),
        )
        with files.locked(self._folder):
            on_disk = self.published()
            # A run that started later may have finished first.
            if not on_disk or on_disk.generation <= generation:
                self._publish(self._stepped(Trained(model, trained.vocabulary, history)))
        self._drop_words(unused, generation)

    def follow_corrections(self) -> None:
        """Bring the single messages trained since into the model, provisionally."""
        with files.locked(self._folder):
            trained = model_file.read(self.path, whole=True)
            if (stepped := self._stepped(trained)) is not trained:
                self._publish(stepped)

    def examples(self, records: Iterable[Record], classes: tuple[str, ...]) -> Iterator[Example]:
        """Stream the keys of messages from the ledger."""
        for record in records:
            if record.label in classes and (keys := self.ledger.keys(record)):
                yield Example(classes.index(record.label), keys)

    def _stepped(self, trained: Trained) -> Trained:
        from spamnb.bayes.fit import step

        model, vocabulary, history, _correspondents = trained
        pending = self.ledger.corrections_since(history.stepped)
        if not pending:
            return trained
        new = (record for record in pending if record.added > history.stepped)
        model = step(model, list(self.examples(new, model.classes)))
        sizes = self.class_sizes(history, history.generation)
        model = model._replace(messages=tuple(sizes.get(name, 0) for name in model.classes))
        model = self._corrected(model, _site(history.base), pending)
        history = history._replace(stepped=pending[-1].corrected, trained_at=int(time.time()))
        return Trained(model, vocabulary, history)

    def _corrected(self, model: Model, site: Model | None, records: list[Record]) -> Model:
        from spamnb.bayes.corrections import correct

        examples = list(self.examples(records, model.classes))
        if models.sorts(model):
            return correct(model, examples, class_scorers, [0.0] * len(model.classes))
        prior = formula.logit(self.settings.prior_for(*spam_scorer(model, site).messages))
        ham, spam = self.settings.cutoff_log_odds()
        cutoffs = prior - ham, spam - prior
        return correct(model, examples, lambda own: [spam_scorer(own, site)], cutoffs)

    def _publish(self, trained: Trained) -> None:
        history = trained.history._replace(mark=self.ledger.mark(trained.history.stepped) or 0)
        with files.replacing(self.path) as file:
            model_file.write(file, Trained(*trained[:2], history, self.ledger.correspondents()))

    def _drop_words(self, unused: set[int], generation: int) -> None:
        """Remove the words that no message has any more."""
        if unused:
            with self.ledger.changing():
                for record in self.ledger.records().values():
                    was_fitted = record.label and record.added <= generation and not record.is_guess
                    if not was_fitted and (keys := self.ledger.keys(record)):
                        unused.difference_update(keys.values)
                self.ledger.remove_words(unused)


def _site(base: str) -> Model | None:
    site = models.site_if_usable(base, whole=True)
    return site.model if site else None
