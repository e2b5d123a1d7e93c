"""A copy of a model that everyone on a server may read."""

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from spamnb import settings
from spamnb.bayes import formula
from spamnb.bayes.arrays import Rows, arrays, find, key_array, only
from spamnb.bayes.fit import usual
from spamnb.bayes.model import NO_PRIOR, Example, Keys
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
    keys = arrays(model)[0]
    frequency = np.zeros(len(keys), np.int64)
    sample: list[tuple[Keys, Rows, NDArray[np.bool_]]] = []
    for label, message in messages:
        rows, is_there = find(keys, key_array(message))
        frequency[rows[is_there]] += 1
        if label and len(sample) < _SAMPLE:
            sample.append((message, rows, is_there))
    shared = frequency >= MINIMUM
    shares = []
    for message, rows, is_there in sample if len(keys) else ():
        is_known = is_there & shared.take(rows, mode="clip")
        known = [int(is_known[span].sum()) for span in message.spans()]
        shares.append(formula.known_shares(model.fields, message.sizes, known))
    calibration = model.calibration._replace(usually_known=usual(shares))
    model = model._replace(calibration=calibration, prior=NO_PRIOR)
    common = {
        word: counts for word, counts in vocabulary.frequencies().items() if sum(counts) >= MINIMUM
    }
    return Trained(
        only(model, shared),
        Vocabulary.build(common),
        History(history.tokenizer, history.trained_at),
    )
