"""A model as numpy arrays, for whoever handles many messages."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes import formula
from spamnb.bayes.formula import Field
from spamnb.bayes.model import Keys, Model, Table, Tally

KeyArray = NDArray[np.uint64]
Floats = NDArray[np.float32]
Rows = NDArray[np.intp]
Rated = tuple[NDArray[np.bool_], NDArray[np.float64]]
Ratio = Callable[..., NDArray[np.float64]]  # of counts, given a function for the logarithm


def arrays(table: Table) -> tuple[KeyArray, Floats]:
    """Return the keys, and the counts in the shape (tokens, classes)."""
    keys, counts, width = table
    return np.asarray(keys, np.uint64), np.asarray(counts, np.float32).reshape(-1, width)


def rows(model: Model) -> Floats:
    """Return each token's weighted and plain counts, side by side."""
    return np.hstack([arrays(table)[1] for table in (model.table, model.plain)])


def _with_arrays(model: Model, keys: KeyArray, counts: Floats, frequencies: Floats) -> Model:
    """Return the model with other keys and counts, which it shares rather than copies."""
    flat = (np.ascontiguousarray(each).reshape(-1).data for each in (counts, frequencies))
    return model._replace(keys=keys.data, counts=next(flat), frequencies=next(flat))


def key_array(message: Keys) -> KeyArray:
    """View a message's keys."""
    return np.frombuffer(message.values, np.uint64)


def find(keys: KeyArray, wanted: KeyArray) -> tuple[Rows, NDArray[np.bool_]]:
    """Return where each wanted key belongs among sorted keys, and whether it is there."""
    rows = keys.searchsorted(wanted)
    return rows, keys.take(rows, mode="clip") == wanted if len(keys) else rows < 0


def counts_of(table: Table, wanted: KeyArray) -> Floats:
    """Return the counts of some tokens, in the shape (tokens, classes)."""
    keys, counts = arrays(table)
    rows, is_there = find(keys, wanted)
    found = np.zeros((len(wanted), table.width), np.float32)
    found[is_there] = counts[rows[is_there]]
    return found


def with_room(model: Model, messages: Sequence[Keys]) -> tuple[Model, list[Rows]]:
    """Return a copy of a model with a row for every key of these messages, and each one's rows."""
    keys = arrays(model.table)[0]
    all_keys, rows = _distinct(np.concatenate([keys, *map(key_array, messages)]))
    ends = list(accumulate((len(message.values) for message in messages), initial=len(keys)))
    old_rows, *own_rows = np.split(rows, ends[:-1])
    counts = np.zeros((2, len(all_keys), len(model.classes)), np.float32)
    counts[0, old_rows], counts[1, old_rows] = arrays(model.table)[1], arrays(model.plain)[1]
    return _with_arrays(model, all_keys, *counts), own_rows


def only(model: Model, chosen: NDArray[np.bool_]) -> Model:
    """Return a copy of a model with only some of its rows."""
    counts = (arrays(table)[1].compress(chosen, axis=0) for table in (model.table, model.plain))
    return _with_arrays(model, arrays(model.table)[0][chosen], *counts)


def total(counts: Floats) -> Floats:
    """Add up each row. einsum is many times faster than `sum` on short rows."""
    return np.asarray(np.einsum("rc->r", counts))


def has_counts(counts: Floats) -> NDArray[np.bool_]:
    """Mark the rows that hold a count."""
    return total(counts) > 0


def _distinct(keys: KeyArray) -> tuple[KeyArray, Rows]:
    """Do what np.unique does with return_inverse, faster: sorting values beats sorting indexes."""
    low_bits = np.uint64((1 << len(keys).bit_length()) - 1)
    tagged = keys & ~low_bits | np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    order = (tagged & low_bits).astype(np.intp)
    ordered = keys[order]
    if (ordered[1:] < ordered[:-1]).any():  # keys that differ in the low bits alone
        return np.unique(keys, return_inverse=True)
    is_first = np.ones(len(keys), np.bool_)
    is_first[1:] = ordered[1:] != ordered[:-1]
    rows = np.empty(len(keys), np.int32)  # scattering waits on memory, so half the size is faster
    rows[order] = is_first.cumsum(dtype=np.int32) - 1
    return ordered[is_first], rows.astype(np.intp)


def by_field(fields: Sequence[Field], sizes: Sequence[int], ratios: NDArray[Any]) -> NDArray[Any]:
    """Return each field's sum of `ratios`, whose last axis is the tokens.

    The ratios of one-sided fields are changed in place.
    """
    for field, size, end in zip(fields, sizes, accumulate(sizes), strict=True):
        if size and (field.suspicion is not None or field.never_accuses):
            span = ratios[..., end - size : end]
            span[...] = formula.one_sided(span, field)
    return _sums(sizes, ratios, np.float64)


def _sums(sizes: Sequence[int], values: NDArray[Any], kind: type) -> NDArray[Any]:
    # reduceat cannot take an empty span, so only the others are added up.
    used = (lengths := np.asarray(sizes)).nonzero()[0]
    sums: NDArray[Any] = np.zeros((*values.shape[:-1], len(sizes)), kind)
    starts = (lengths.cumsum(dtype=np.intp) - lengths)[used]
    sums[..., used] = np.add.reduceat(values, starts, axis=-1, dtype=kind)
    return sums


def union(tables: Sequence[Table]) -> KeyArray:
    """Return the keys that any of some tables has. np.union1d is many times slower."""
    return _distinct(np.concatenate([arrays(table)[0] for table in tables]))[0]


class Index:
    """Finds many keys at once. They are hashes, so their top bits say nearly where each lies."""

    def __init__(self, keys: KeyArray) -> None:
        self._keys = np.append(keys, np.uint64(2**64 - 1))  # so that every search ends
        bits = len(keys).bit_length() + 1
        self._shift = np.uint64(64 - bits)
        sizes = np.bincount((keys >> self._shift).astype(np.intp), minlength=1 << bits)
        self._first_rows = (sizes.cumsum() - sizes).astype(np.int32)

    def find(self, wanted: KeyArray) -> tuple[Rows, NDArray[np.bool_]]:
        """Return where each key belongs, and whether it is there."""
        rows = self._first_rows.take((wanted >> self._shift).view(np.int64)).astype(np.intp)
        found = self._keys.take(rows)
        behind = (found < wanted).nonzero()[0]
        while len(behind):
            rows[behind] += 1
            found[behind] = further = self._keys.take(rows[behind])
            behind = behind[further < wanted[behind]]
        return rows, found == wanted


def rows_of(tables: Sequence[Table], wanted: KeyArray) -> Floats:
    """Return the counts of some tokens in several tables, side by side."""
    order = wanted.argsort()  # searching in order is several times faster
    ordered = wanted[order]
    rows = np.empty((len(wanted), sum(table.width for table in tables)), np.float32)
    rows[order] = np.hstack([counts_of(table, ordered) for table in tables])
    return rows


def rated(counts: Floats, ratio: Ratio) -> Rated:
    """Return which rows are known, and their ratios. The prior alone makes no token known."""
    return has_counts(counts[:, 1:]), ratio(counts.T.astype(np.float64, order="C"), np.log)


def tallied(fields: Sequence[Field], sizes: Sequence[int], found: Rated) -> Tally:
    """Add up the known tokens and the ratios of each field."""
    is_known, ratios = found
    sums = by_field(fields, sizes, ratios).tolist()
    return Tally(sizes, _sums(sizes, is_known, np.intp).tolist(), sums, ratios.data)


class Search:
    """Scores messages with numpy, working out their tokens' ratios anew."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = tables

    def tally(self, fields: Sequence[Field], message: Keys, ratio: Ratio) -> Tally:
        """Look a message's tokens up."""
        return tallied(fields, message.sizes, self._rated(key_array(message), ratio))

    def _rated(self, wanted: KeyArray, ratio: Ratio) -> Rated:
        return rated(rows_of(self._tables, wanted), ratio)


class RatioTable(Search):
    """Every token's ratio, worked out once, in arrays small enough for the processor's cache."""

    def __init__(self, tables: Sequence[Table], ratio: Ratio) -> None:
        keys = union(tables[1::2])
        is_known, ratios = rated(rows_of(tables, keys), ratio)
        self._index, self._ratios = Index(keys[is_known]), np.append(ratios[is_known], 0.0)

    def _rated(self, wanted: KeyArray, ratio: Ratio) -> Rated:
        rows, is_known = self._index.find(wanted)
        return is_known, self._ratios.take(rows) * is_known
