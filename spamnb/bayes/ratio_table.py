"""Every token's ratio worked out ahead, for scoring many messages."""

from array import array
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import accumulate, pairwise

import numpy as np

from spamnb.bayes.fit import arrays
from spamnb.bayes.model import FieldKeys, Model


class RatioTable:
    """Compact arrays, which stay in the processor's cache where a dictionary would not."""

    def __init__(
        self, models: Sequence[Model], pair: tuple[int, int], ratio: Callable[..., float]
    ) -> None:
        tables = [arrays(model) for model in models]
        keys = reduce(np.union1d, (model_keys for model_keys, _counts in tables))
        columns = []
        for model_keys, counts in tables:
            aligned = np.zeros((2, len(keys)))
            aligned[:, keys.searchsorted(model_keys)] = counts.T[[*pair]]
            columns.append(zip(*aligned.tolist(), strict=True))
        # Tokens learned from the same messages have the same counts. The last row is for misses.
        self._ratios = np.array([*map(cache(ratio), *columns), 0.0])
        self._keys = np.append(keys, np.uint64(2**64 - 1))
        # Keys are hashes, so their top bits say within a step or two where each lies.
        bits = len(keys).bit_length() + 1
        self._shift = np.uint64(64 - bits)
        slots = np.arange(1 << bits, dtype=np.uint64) << self._shift
        self._first_rows = keys.searchsorted(slots).astype(np.int32)

    def look_up(self, message: FieldKeys) -> list[list[float]]:
        """Return the ratio of each key, field by field, and 0 for an unknown one."""
        joined = array("Q")
        for keys in message:
            joined.fromlist(keys)
        wanted = np.frombuffer(joined, np.uint64)
        rows = self._first_rows[wanted >> self._shift].astype(np.intp)
        while (behind := (found := self._keys[rows]) < wanted).any():
            rows += behind
        rows[found != wanted] = -1
        ratios = self._ratios[rows].tolist()
        bounds = pairwise(accumulate(map(len, message), initial=0))
        return [ratios[start:end] for start, end in bounds]
