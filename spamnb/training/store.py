"""A model with its ledger, and how the model follows the ledger.

The ledger is committed first, and the model records the generation that it reflects. So a
run that is killed leaves a model that is merely behind, and the next run catches up.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from spamnb.bayes import formula
from spamnb.bayes.model import Example, Keys, Model
from spamnb.bayes.scorer import class_scorers
from spamnb.bayes.site import balanced, spam_scorer
from spamnb.errors import ModelError
from spamnb.judging import models
from spamnb.labels import INBOX, SPAM_CLASSES, Basis, Label, Verdict, short_id
from spamnb.settings import Settings
from spamnb.storage import files, model_file
from spamnb.storage import ledger as ledger_file
from spamnb.storage.ledger import Ledger, Record
from spamnb.storage.model_file import History, Trained
from spamnb.tokens import tokenizer
from spamnb.training.correspondents import Correspondents

GROWTH_BEFORE_REFIT = 1.25
_CHANGE_BEFORE_REFIT, _MOST_STEPS = 0.05, 2000  # for a sweep that keeps running
_MISFILED_NAMED = 5
_SITE_SAMPLE = 2000


class BlankLedgerError(ModelError):
    """A ledger that a first run has created, and has not laid out yet."""


@contextmanager
def opened(
    path: str,
    settings: Settings,
    *,
    sorts: bool | None = None,
    create: bool = False,
    repair: bool = False,
    checks_model: bool = True,
    only_looking: bool = False,
    rehearsing: bool = False,
) -> Iterator["Store"]:
    """Open a model for training. `sorts` demands a kind; `repair` accepts a damaged model.

    No file changes if we are `only_looking`, or `rehearsing` changes to the ledger.
    """
    real_path, ledger_path = os.path.realpath(path), model_file.ledger_beside(path)
    has_model = os.path.exists(real_path)
    if has_model and checks_model:
        try:
            models.open_model(path)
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
    with ledger_file.opened(
        ledger_path, only_looking=only_looking, rehearsing=rehearsing
    ) as ledger:
        if not ledger.format():
            if has_model or not create:
                raise missing if has_model else BlankLedgerError(str(missing))
            ledger.create(sorts=bool(sorts))
        if sorts is not None:
            models.require_kind(path, is_sorting=ledger.state().sorts, wanted=sorts)
        is_littered = os.path.exists(ledger_path + "-journal") or draft.exists()
        if is_littered and not (only_looking or rehearsing):
            with ledger.changing():  # remove what a killed run left
                ledger.touch()
                draft.unlink(missing_ok=True)
        yield Store(real_path, ledger, settings)


class Store:
    """Fits without the lock, which is held only for short changes and to publish."""

    def __init__(self, path: str, ledger: Ledger, settings: Settings) -> None:
        self.path, self.ledger, self.settings = path, ledger, settings
        self._cutoffs = f"{settings.ham_cutoff} {settings.spam_cutoff} {settings.prior}"
        self._cutoffs += f" {settings.trusted_servers}"
        self._folder = os.path.dirname(path)

    def published(self) -> History | None:
        """Return the history of the model on disk, if it can be read and came from this ledger."""
        try:
            history = model_file.read(self.path).history
        except ModelError:
            return None
        return history if self.ledger.nonce(history.stepped) == history.nonce else None

    def lean_on(self, site: str) -> None:
        """Record the site model, or "" for none."""
        if site != self.ledger.state().base:
            with self.ledger.changing():
                self.ledger.set_base(site)
                self.ledger.advance()

    def is_behind(self) -> bool:
        """Tell whether the model differs from what a refit would give."""
        history = self.published()
        current = (self.ledger.state().generation, tokenizer.VERSION, self._cutoffs)
        return not history or (history.generation, history.tokenizer, history.cutoffs) != current

    def has_outgrown_its_fit(self) -> bool:
        """Tell whether single steps have added so much that a refit is due."""
        history = self.published()
        size = sum(self.class_sizes(history, history.generation).values()) if history else 0
        if not history or history.tokenizer != tokenizer.VERSION:
            return True
        return size >= history.fitted_messages * GROWTH_BEFORE_REFIT

    def is_far_behind(self) -> bool:
        """Tell whether so much has changed since the last fit that steps no longer serve."""
        history = self.published()
        current = tokenizer.VERSION, self._cutoffs
        if not history or (history.tokenizer, history.cutoffs) != current:
            return True
        changes = len(self.ledger.changed_since(history.generation))
        return changes > min(_CHANGE_BEFORE_REFIT * history.fitted_messages, _MOST_STEPS)

    def class_sizes(self, history: History | None, generation: int | None = None) -> dict[str, int]:
        """Count the messages of each class that a model holds."""
        sizes = self.ledger.class_sizes(generation)
        for label, count in history.left_out.items() if history else ():
            sizes[label] = max(sizes.get(label, 0) - count, 0)
        return sizes

    def retire_oldest(self) -> int:
        """Bound each class: the oldest mail leaves first, corrections last. Return how many."""
        limit = self.settings.ledger_limit
        by_label: dict[str | None, list[Record]] = defaultdict(list)
        for record in self.ledger.records().values() if self.ledger.is_over(limit) else ():
            if record.tokenizer > 0 and (record.label or record.is_deleted):
                by_label[record.label].append(record)
        most = dict.fromkeys(by_label, limit) | {None: min(limit, ledger_file.MOST_DELETED)}
        leaving = [
            record
            for label, records in by_label.items()
            for record in sorted(records, key=lambda r: (r.corrected, r.arrived))[: -most[label]]
        ]
        if leaving:
            with self.ledger.changing():
                self.ledger.retire([record.identity for record in leaving])
                self.ledger.note("limit", limit)
                self.ledger.advance()
        return sum(bool(record.label) for record in leaving)

    def refit(self) -> None:
        """Fit the model anew from the ledger, and publish it."""
        from spamnb.storage.older_formats import made_up_for
        from spamnb.training import fitting, screening

        with self.ledger.snapshot():
            state, records, words = self.ledger.state(), self.ledger.records(), self.ledger.words()
        classes: tuple[str, ...] = SPAM_CLASSES
        if state.sorts:
            found = {record.learned_as for record in records.values() if record.learned_as}
            classes = (INBOX, *sorted(found - {INBOX}))
        correspondents = Correspondents(records.values(), self.settings)
        left_out = screening.left_out(
            records.values(), self.ledger.keys, correspondents.is_protected
        )
        misfiled = [short_id(key) for key in sorted(left_out) if records[key].label == Label.SPAM]
        doubted = Counter(records.pop(identity).label or "" for identity in left_out)
        deleted = screening.harmless_deleted(
            list(records.values()), self.ledger.keys, correspondents.regulars
        )
        deleted = chain(deleted, filter(None, map(self.ledger.keys, correspondents.templates)))
        examples = self.examples(records.values(), classes)
        trained, unused = fitting.build(classes, examples, words, deleted, self._junked(records))
        model, site = trained.model, _site(state.base)
        if learned := [record for record in records.values() if record.learned_as]:
            model = model._replace(calibration=made_up_for(model.calibration, learned))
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
            left_out=dict(doubted),
            misfiled=" ".join(misfiled[:_MISFILED_NAMED]),
            deleted=sum(r.is_deleted_unlabelled for r in records.values()),
        )
        with files.locked(self._folder):
            on_disk = self.published()
            # A run that started later may have finished first.
            if not on_disk or on_disk.generation <= generation:
                self._publish(
                    self._stepped(Trained(model, trained.vocabulary, history, correspondents.known))
                )
        self._drop_words(unused, generation)

    def _junked(self, records: Mapping[bytes, Record]) -> list[Keys]:
        """Return the spam that we junked and nobody read, sampled as the learned spam is."""
        from spamnb.bayes.fit import USUAL_OF

        junked = [r for r in records.values() if r.verdict == Verdict.SPAM and not r.label]
        learned = sum(record.learned_as == Label.SPAM for record in records.values())
        share = USUAL_OF / max(learned, USUAL_OF)
        sample = junked[: min(int(share * len(junked)), 5 * USUAL_OF)]
        return list(filter(None, map(self.ledger.keys, sample)))

    def take_steps(self) -> None:
        """Bring the messages that were learned since into the model, provisionally."""
        with files.locked(self._folder):
            trained = model_file.read(self.path)
            if (stepped := self._stepped(trained)) is not trained:
                self._publish(stepped)

    def examples(self, records: Iterable[Record], classes: tuple[str, ...]) -> Iterator[Example]:
        """Stream the keys of messages from the ledger."""
        for record in records:
            if record.label in classes and (keys := self.ledger.keys(record)):
                yield Example(classes.index(record.label), keys)

    def _stepped(self, trained: Trained) -> Trained:
        from spamnb.bayes.fit import step

        model, vocabulary, history, _senders = trained
        with self.ledger.snapshot():
            if (generation := self.ledger.state().generation) == history.stepped:
                return trained
            pending, records = self.ledger.changed_since(history.stepped), self.ledger.records()
        correspondents = Correspondents(records.values(), self.settings)
        corrections = [record for record in pending if record.corrected > history.stepped]
        # Very many changes come from a bulk run, which will refit, so only corrections are taken.
        # Presumed ham always waits for a refit, which tests it against the other mail.
        is_bulk = len(pending) > _MOST_STEPS
        new = [
            record
            for record in (corrections if is_bulk else pending)
            if record.added > history.stepped
            and (
                record.basis > Basis.PRESUMED
                or (record.label == Label.SPAM and not correspondents.is_protected(record))
            )
        ]
        model = step(model, list(self.examples(new, model.classes)))
        sizes = self.class_sizes(history, history.generation if is_bulk else None)
        model = model._replace(messages=tuple(sizes.get(name, 0) for name in model.classes))
        model = self._corrected(model, _site(history.base), corrections)
        history = history._replace(stepped=generation, trained_at=int(time.time()))
        return Trained(model, vocabulary, history, correspondents.known)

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
        history = trained.history._replace(
            nonce=self.ledger.nonce(trained.history.stepped) or 0,
            secret=self.ledger.noted("secret"),
        )
        with files.replacing(self.path) as file:
            model_file.write(file, trained._replace(history=history))

    def _drop_words(self, unused: set[int], generation: int) -> None:
        """Remove the words that no message has any more."""
        if unused:
            with self.ledger.changing():
                for record in self.ledger.records().values():
                    was_fitted = record.basis > Basis.PRESUMED and record.added <= generation
                    if not was_fitted and (keys := self.ledger.keys(record)):
                        unused.difference_update(keys.values)
                self.ledger.remove_words(unused)


def _site(base: str) -> Model | None:
    site = models.site_if_usable(base)
    return site.model if site else None
