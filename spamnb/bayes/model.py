"""A message's keys, and per-class counts under sorted keys."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

from spamnb.bayes.formula import Field


class Keys(NamedTuple):
    """The token keys of one message, field after field, and how many each field has."""

    values: "array[int]"
    sizes: "array[int]"

    def spans(self) -> list[slice]:
        """Return where each field's keys lie."""
        return list(starmap(slice, pairwise(accumulate(self.sizes, initial=0))))


class Example(NamedTuple):
    """A message to learn, with the number of its class."""

    label: int
    keys: Keys


class Calibration(NamedTuple):
    """What the user's own mail says about the settings."""

    smoothing_weights: Sequence[float] = (1.0, 0.0, 0.0)
    text_scale: float = 1.0
    header_scale: float = 1.0
    # The weights of these counts and of a site model's, when one is in use.
    own_weight: float = 1.0
    site_weight: float = 1.0
    # In a model exported for a site: how much of a message it usually knows, from 0 to 1.
    usually_known: float | None = None


def _trusted(_first_row: int, _end_row: int) -> None:
    """Check nothing: these rows are in memory."""


class Model(NamedTuple):
    """Needs no numpy, so that a delivery can read it straight from a mapped file."""

    classes: tuple[str, ...]
    fields: tuple[Field, ...]
    keys: Sequence[int]
    counts: Sequence[float]  # row by row, a column for each class
    totals: tuple[float, ...]
    messages: tuple[int, ...]
    calibration: Calibration = Calibration()
    check_rows: Callable[[int, int], None] = _trusted

    def counts_of(self, key: int) -> tuple[float, ...]:
        """Return a token's count in each class."""
        keys, width = self.keys, len(self.classes)
        row = bisect_left(keys, key)
        # If both neighbours are intact, then damage elsewhere has not misled the search.
        self.check_rows(row - 1, row + 1)
        if row == len(keys) or keys[row] != key:
            return (0.0,) * width
        return tuple(self.counts[row * width : (row + 1) * width])
