"""A message's keys, and per-class counts under sorted keys."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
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


class Tally(NamedTuple):
    """For each field of a message: its tokens, those with counts, and the sum of their ratios."""

    sizes: Sequence[int]
    known: Sequence[int]
    sums: Sequence[float]
    ratios: Sequence[float]  # of each token
    is_unchecked: bool = False  # some of its words may be hidden, and so none earns credit


class Calibration(NamedTuple):
    """What the user's own mail says about the settings."""

    plain_share: float = 0.0  # of the plain counts in each ratio
    text_scale: float = 1.0
    header_scale: float = 1.0
    # The weights of these counts and of a site model's, when one is in use.
    own_weight: float = 1.0
    site_weight: float = 1.0
    wariness: float = 0.0  # how far unfamiliar mail is doubted: under a site's or an old model
    ordinary: float = 0.0  # the evidence of spam that these counts find in the built-in good mail
    usual_evidence: float = 0.0  # what three in four new spams get at least
    usual_sizes: tuple[int, ...] = ()  # of each field in spam: its upper quartile
    # The share of a new spam's tokens that it usually knows: of all, and of those outside the body.
    usually_known: tuple[float, float] | None = None


class Table(NamedTuple):
    """Counts under sorted keys. A delivery uses the file's bytes as they are, without numpy."""

    keys: Sequence[int]
    counts: Sequence[float]  # row by row
    width: int

    def counts_of(self, key: int) -> tuple[float, ...]:
        """Return a token's row."""
        keys, counts, width = self
        row = bisect_left(keys, key)
        if row == len(keys) or keys[row] != key:
            return (0.0,) * width
        return tuple(counts[row * width : (row + 1) * width])


NO_PRIOR = Table((), (), 1)


class Model(NamedTuple):
    """What has been learned."""

    classes: tuple[str, ...]
    fields: tuple[Field, ...]
    keys: Sequence[int]
    counts: Sequence[float]  # weighted by surprise: row by row, a column for each class
    frequencies: Sequence[float]  # likewise the plain counts, which are numbers of messages
    totals: tuple[float, ...]
    messages: tuple[int, ...]
    calibration: Calibration = Calibration()
    prior: Table = NO_PRIOR  # pseudo-counts of the first class, which are not the user's mail

    @property
    def table(self) -> Table:
        """The weighted counts."""
        return Table(self.keys, self.counts, len(self.classes))

    @property
    def plain(self) -> Table:
        """The plain counts."""
        return Table(self.keys, self.frequencies, len(self.classes))
