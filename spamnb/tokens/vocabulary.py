"""The user's words and how many messages have each, grouped by how they could be misspelt."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, filterfalse
from zlib import crc32

from spamnb.memo import Memo
from spamnb.tokens.style import squeeze

_LOOK_ALIKES = bytes.maketrans(b"01l3457$89", b"oiieastsbg")
_WORDS_IN_GROUP = 6
_WORTH_PRELOADING = 2000  # words searched for

Alike = dict[bytes, list[tuple[bytes, bytes, int]]]


def without_accents(word: bytes) -> bytes:
    """Return the ASCII letters beneath a word's accents, or the word if it has other letters."""
    if word.isascii():
        return word
    decomposed = unicodedata.normalize("NFD", word.decode(errors="replace"))
    bare = "".join(char for char in decomposed if not unicodedata.combining(char))
    return bare.encode() if bare.isascii() else word


def folded(word: bytes) -> bytes:
    """Write a word with look-alike characters merged and doubled letters single."""
    return squeeze(without_accents(word).translate(_LOOK_ALIKES))


def skeleton(word: bytes) -> bytes:
    """Return what most misspellings leave alone: the first letter and the set of consonants."""
    plain = without_accents(word).translate(_LOOK_ALIKES)
    return plain[:1] + bytes(sorted(set(plain.translate(None, b"aeiou"))))


class Vocabulary:
    """Lines of "word count,count" with a count for each class.

    They lie in groups by skeleton, so that a look-up reads one group.
    """

    def __init__(self, lines: bytes | memoryview, bounds: Sequence[int]) -> None:
        def read(first: int, end: int) -> dict[bytes, bytes]:
            items = bytes(lines[bounds[first] : bounds[end]]).split()
            return dict(zip(items[::2], items[1::2], strict=False))

        self.lines, self.bounds, self._read, self._groups = lines, bounds, read, len(bounds) - 1
        self._plain: Memo[int, Alike] = Memo(lambda group: _plain_words(read(group, group + 1)))
        self._all: frozenset[bytes] | None = None
        self._searched = 0

    @classmethod
    def build(cls, frequencies: Mapping[bytes, Sequence[int]]) -> "Vocabulary":
        """Pack words and their counts."""
        groups: list[list[bytes]] = [[] for _ in range(1 + len(frequencies) // _WORDS_IN_GROUP)]
        for word in sorted(frequencies):
            counts = ",".join(map(str, frequencies[word])).encode()
            groups[crc32(skeleton(word)) % len(groups)].append(b"%b %b\n" % (word, counts))
        packed = [b"".join(group) for group in groups]
        return cls(b"".join(packed), list(accumulate(map(len, packed), initial=0)))

    def preload(self) -> None:
        """Hold the words in memory, which makes `unknown` faster."""
        if self._all is None:
            self._all = frozenset(self._read(0, self._groups))

    def unknown(self, words: Collection[bytes]) -> list[bytes]:
        """Return those of the words that are not listed."""
        self._searched += len(words)
        if self._searched > _WORTH_PRELOADING:
            self.preload()
        if self._all is not None:
            return list(filterfalse(self._all.__contains__, words))
        return [word for word in words if word not in self._group_with(word)]

    def alike(self, typed: bytes) -> Sequence[tuple[bytes, bytes, int]]:
        """Return the words that have its skeleton, commonest first, each folded and counted."""
        outline = skeleton(typed)
        return self._plain[crc32(outline) % self._groups].get(outline, ())

    def frequencies(self) -> dict[bytes, list[int]]:
        """Return every word, with the number of messages that have it in each class."""
        return {word: _counts(text) for word, text in self._read(0, self._groups).items()}

    def by_class(self, word: bytes) -> list[int] | None:
        """Return how many messages of each class have a word. Format 1 knew only their sum."""
        text = self._group_with(word).get(word, b"")
        return _counts(text) if b"," in text else None

    def _group_with(self, word: bytes) -> dict[bytes, bytes]:
        group = crc32(skeleton(word)) % self._groups
        return self._read(group, group + 1)


def _plain_words(group: dict[bytes, bytes]) -> Alike:
    """Return the words that are all letters, by skeleton."""
    counts = {w: sum(_counts(text)) for w, text in group.items() if without_accents(w).isalpha()}
    found: Alike = {}
    for word in sorted(counts, key=counts.__getitem__, reverse=True):
        found.setdefault(skeleton(word), []).append((word, folded(word), counts[word]))
    return found


def _counts(text: bytes) -> list[int]:
    return list(map(int, text.split(b",")))
