"""A model that everyone on a server may read, because it holds nothing particular to anyone.

A count is published only if it comes from several correspondents and threads. A token is
published only if it is public: the built-in mail has it, or much spam does, or the good mail of
several users. So a guess at a name or a secret finds nothing, even for a user who plants it.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamnb import prior, settings
from spamnb.bayes import arrays
from spamnb.bayes.arrays import KeyArray
from spamnb.bayes.fit import USUAL_OF, with_usual
from spamnb.bayes.model import NO_PRIOR, Example, Model
from spamnb.bayes.scorer import SpamScorer
from spamnb.errors import SpamnbError
from spamnb.judging.classifier import LEAST_SPAM
from spamnb.labels import SPAM_CLASSES, Label
from spamnb.storage import files, model_file
from spamnb.storage.ledger import Ledger, Record
from spamnb.storage.model_file import History, Trained, ledger_beside
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import BODY
from spamnb.tokens.vocabulary import Vocabulary
from spamnb.training import fitting, screening, store
from spamnb.training.correspondents import read_claim

MOST_MESSAGES = 5000  # of each class, shared equally between the users
SPREAD = 2  # the correspondents, threads and subjects over which one user must have a token
SPAM_SPREAD = 4  # likewise for all the spam together
HAM_USERS, SPAM_USERS = 3, 2
_FOLDS = 3


class Shared(NamedTuple):
    """A message that a user's ledger lends to the site."""

    identity: bytes
    user: int
    origins: tuple[object, ...]  # its correspondent, thread and subject
    example: Example


def lent(ledger: Ledger, user: int = 0, most: int = MOST_MESSAGES) -> list[Shared]:
    """Return a fair sample of a user's mail, without the unread mail that looks like spam."""
    learned = [record for record in ledger.records().values() if record.learned_as]
    ham, spam = screening.sample(learned, most)
    sample = ham + spam
    left_out = screening.left_out(sample, ledger.keys, lambda _record: False)
    return [
        Shared(each.identity, user, _origins(each), Example(int(each.label == Label.SPAM), keys))
        for each in sample
        if each.identity not in left_out and (keys := ledger.keys(each))
    ]


def _origins(record: Record) -> tuple[object, ...]:
    """Return a message's correspondent, thread and subject.

    A migrated message whose file is gone has none of them. All such messages count as coming from
    one origin, so together they cannot make a token public.
    """
    if not record.sender:
        return 0, 0, 0
    author = read_claim(record.sender).author
    return tuple(each or record.identity for each in (author, record.thread, record.topic))


def export(path: str, target: str) -> Trained:
    """Write the shareable part of the model at `path`, and return it."""
    target = os.path.realpath(target)
    if os.path.exists(ledger_beside(target)) or target == ledger_beside(path):
        raise SpamnbError(f"{target} is a model in training; give --site a file of its own")
    with store.opened(path, settings.load(), sorts=False, only_looking=True) as opened:
        site = shareable(lent(opened.ledger), opened.ledger.words())
    publish(site, target)
    return site


def publish(site: Trained, target: str) -> None:
    """Write a site model, which anyone who can reach its folder may read."""
    with files.locked(os.path.dirname(target)), files.replacing(target, 0o644) as file:
        model_file.write(file, site)


def shareable(mail: Sequence[Shared], words: Mapping[int, bytes]) -> Trained:
    """Fit a model to the mail of one or more users, and keep what is public."""
    mail = _agreed(mail)
    model = _fitted(mail)
    keys = arrays.arrays(model.table)[0]
    ham, spam = ([each for each in mail if each.example.label == label] for label in (0, 1))
    ham_users, spam_users = _users_who_spread(keys, ham), _users_who_spread(keys, spam)
    spam_spread = _spread(keys, spam)
    is_usual_in_spam = spam_spread >= SPAM_SPREAD
    is_usual_in_spam &= spam_users >= min(SPAM_USERS, len({each.user for each in spam}))
    is_built_in = arrays.find(arrays.arrays(prior.counts())[0], keys)[1]
    is_public = is_built_in | is_usual_in_spam | (ham_users >= HAM_USERS)
    is_shown = np.stack([ham_users > 0, spam_spread >= SPREAD], axis=1)
    counts, plain = (arrays.arrays(table)[1] * is_shown for table in (model.table, model.plain))
    model = model._replace(counts=counts.ravel().data, frequencies=plain.ravel().data)
    model = arrays.only(model, is_public & is_shown.any(axis=1))
    usual = [(each.example.keys, 0.0) for each in spam[:USUAL_OF]]
    model = with_usual(model, usual, lambda rows: (rows[:, 2] > 0) | (rows[:, 3] >= SPREAD))
    readable = (words.get(key) for key in model.keys)
    listed = {
        word: list(map(int, found))
        for word in filter(None, readable)
        if any(found := model.plain.counts_of(tokenizer.keys_of([word], BODY)[0]))
    }
    site = model._replace(prior=NO_PRIOR)
    return Trained(site, Vocabulary.build(listed), History(tokenizer.VERSION))


def _fitted(mail: Iterable[Shared]) -> Model:
    distinct = {each.identity: each.example for each in mail}
    return fitting.fitted(SPAM_CLASSES, map(distinct.__getitem__, sorted(distinct))).model


def _agreed(mail: Sequence[Shared]) -> list[Shared]:
    """Leave out the spam that is only one user's taste.

    That is mail from a sender whom another user keeps, and what the other users' mail calls good.
    """
    keepers: dict[object, set[int]] = defaultdict(set)
    for each in mail:
        if not each.example.label and each.origins[0]:
            keepers[each.origins[0]].add(each.user)
    found = [m for m in mail if not m.example.label or keepers[m.origins[0]] <= {m.user}]
    folds = {user: n % _FOLDS for n, user in enumerate(sorted({each.user for each in mail}))}
    odd: set[bytes] = set()
    for fold in set(folds.values()) if len(folds) > 1 else ():
        others = _fitted(each for each in found if folds[each.user] != fold)
        if min(others.messages) >= LEAST_SPAM:
            scorer = SpamScorer(others)
            odd.update(
                identity
                for identity, user, _origins, (label, keys) in found
                if label and folds[user] == fold and scorer.log_odds(scorer.tally(keys)) < 0
            )
    agreed = (each for each in found if not (each.example.label and each.identity in odd))
    return sorted(agreed, key=lambda each: each.identity)


def _spread(keys: KeyArray, mail: Sequence[Shared]) -> NDArray[np.intp]:
    """Count each key's correspondents, threads and subjects, and return the least of the three."""
    rows = []
    for each in mail:
        positions, is_there = arrays.find(keys, arrays.key_array(each.example.keys))
        rows.append(positions[is_there])
    counts = np.zeros((3, len(keys)), np.intp)
    for kind, count in enumerate(counts):
        groups = defaultdict(list)
        for each, found in zip(mail, rows, strict=True):
            groups[each.origins[kind]].append(found)
        for group in groups.values():
            count[np.concatenate(group)] += 1  # once for each row, however often it is named
    return np.asarray(counts.min(axis=0))


def _users_who_spread(keys: KeyArray, mail: Sequence[Shared]) -> NDArray[np.intp]:
    by_user = defaultdict(list)
    for each in mail:
        by_user[each.user].append(each)
    found = (_spread(keys, own) >= SPREAD for own in by_user.values())
    return np.asarray(sum(found, np.zeros(len(keys), np.intp)))
