"""A copy of a model that everyone on a server may read."""

import os
from collections.abc import Iterable
from itertools import islice

from spamnb import settings
from spamnb.bayes.arrays import arrays, only, total
from spamnb.bayes.fit import with_usual
from spamnb.bayes.model import NO_PRIOR, Example
from spamnb.errors import SpamnbError
from spamnb.judging import models
from spamnb.labels import SPAM_CLASSES
from spamnb.storage import files, model_file
from spamnb.storage.model_file import History, Trained, ledger_beside
from spamnb.tokens.vocabulary import Vocabulary
from spamnb.training import store

MINIMUM = 5  # messages
_SAMPLE = 2000


def export(path: str, target: str) -> Trained:
    """Write the shareable part of the model at `path`, and return it."""
    target = os.path.realpath(target)
    if os.path.exists(ledger_beside(target)) or target == ledger_beside(path):
        raise SpamnbError(f"{target} is a model in training; give --site a file of its own")
    with store.opened(path, settings.load(), sorts=False) as opened:
        if opened.is_behind():
            opened.refit()
        # Records come in the order of their hashes, so the first are a fair sample.
        messages = opened.examples(opened.ledger.records().values(), SPAM_CLASSES)
        site = shareable(models.open_model(path), messages)
    with files.locked(os.path.dirname(target)), files.replacing(target, 0o644) as file:
        model_file.write(file, site)
    return site


def shareable(trained: Trained, messages: Iterable[Example]) -> Trained:
    """Keep only the tokens and words that enough of the messages have."""
    model, vocabulary, history, _private = trained
    shared = total(arrays(model.plain)[1]) >= MINIMUM
    spam = [(keys, 0.0) for keys in islice((k for label, k in messages if label), _SAMPLE)]
    model = with_usual(model, spam, lambda rows: total(rows[:, 2:]) >= MINIMUM)
    model = model._replace(prior=NO_PRIOR)
    common = {
        word: counts for word, counts in vocabulary.frequencies().items() if sum(counts) >= MINIMUM
    }
    return Trained(
        only(model, shared),
        Vocabulary.build(common),
        History(history.tokenizer, history.trained_at),
    )
