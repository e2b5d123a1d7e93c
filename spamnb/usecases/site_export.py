"""A copy of a model that everyone on a server may read."""

import os
from collections.abc import Iterable
from statistics import median

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes.fit import Example, arrays, with_arrays
from spamnb.bayes.model import SPAM_CLASSES
from spamnb.errors import SpamnbError
from spamnb.storage import files, model_file
from spamnb.storage.ledger import path_beside
from spamnb.storage.model_file import Trained
from spamnb.tokens.vocabulary import Vocabulary
from spamnb.usecases import models, store

MINIMUM = 5  # messages
_SAMPLE = 2000


def export(path: str, target: str) -> Trained:
    """Write the shareable part of the model at `path`, and return it."""
    target = os.path.realpath(target)
    if os.path.exists(path_beside(target)) or target == path_beside(path):
        raise SpamnbError(f"{target} is a model in training; give --site a file of its own")
    with store.opened(path, sorts=False) as opened:
        if opened.is_behind():
            opened.refit()
        # Records come in the order of their hashes, so the first are a fair sample.
        messages = opened.examples(opened.ledger.records().values(), SPAM_CLASSES)
        site = shareable(models.open_model(path, whole=True), messages)
    with files.locked(os.path.dirname(target)), files.replacing(target, 0o644) as file:
        model_file.write(file, site)
    return site


def shareable(trained: Trained, messages: Iterable[Example]) -> Trained:
    """Keep only the tokens and words that enough of the messages have."""
    model, vocabulary, history = trained
    keys, counts = arrays(model)
    frequency = np.zeros(len(keys), np.int64)
    sample: list[tuple[NDArray[np.intp], int]] = []
    for message in messages:
        rows = keys.searchsorted(message.keys)
        rows = rows[keys.searchsorted(message.keys, "right") > rows]
        frequency[rows] += 1
        if len(sample) < _SAMPLE:
            sample.append((rows, max(len(message.keys), 1)))
    shared = frequency >= MINIMUM
    known = median([shared[rows].sum() / size for rows, size in sample] or [0])
    model = model._replace(calibration=model.calibration._replace(usually_known=float(known)))
    common = {word: count for word, count in vocabulary.frequencies().items() if count >= MINIMUM}
    model = with_arrays(model, keys[shared], counts[shared])
    return Trained(model, Vocabulary.build(common), history._replace(base=""))
