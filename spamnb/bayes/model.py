"""Per-class counts under sorted keys, and the few numbers that go with them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

HAM, SPAM = "ham", "spam"
SPAM_CLASSES = (HAM, SPAM)

# The token keys of one message, field by field.
FieldKeys = Sequence[list[int]]


class Field(NamedTuple):
    """How one kind of token is weighed."""

    weight: float
    # If set, the field never favours ham, and its tokens start from this lean towards spam.
    suspicion: float | None = None
    from_headers: bool = False


class Calibration(NamedTuple):
    """What the user's own mail says about the settings."""

    smoothing_weights: Sequence[float] = (1.0, 0.0, 0.0)
    text_scale: float = 1.0
    header_scale: float = 1.0
    # The weights of these counts and of a site model's, when one is in use.
    own_weight: float = 1.0
    site_weight: float = 1.0
    # In a model exported for a site: how much of a message it usually knows, from 0 to 1.
    usually_known: float = 0.0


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

    def find(self, key: int) -> Sequence[float] | None:
        """Return a token's count in each class, or None for a token that the model lacks."""
        keys = self.keys
        row = bisect_left(keys, key)
        # If both neighbours are intact, then damage elsewhere has not misled the search.
        self.check_rows(row - 1, row + 1)
        if row == len(keys) or keys[row] != key:
            return None
        width = len(self.classes)
        return self.counts[row * width : (row + 1) * width]
