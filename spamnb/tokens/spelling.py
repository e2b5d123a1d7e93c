"""Reading an unknown word as the known word w that maximises P(w) x P(typed | w)."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import filterfalse
from os.path import commonprefix

from spamnb.tokens.tokenizer import Respell
from spamnb.tokens.vocabulary import Vocabulary, folded, without_accents

# P(typed | w), for each look-alike or accent, each doubled or halved letter, and one other slip.
_LOOK_ALIKE, _DOUBLING, _SLIP = 0.05, 0.005, 0.0002
# P(a new word): the share of words that are new, and the probability of each character.
_NEW_WORD, _LETTER, _OTHER_CHARACTER = 0.05, 1 / 12, 1 / 500
_CLEARLY = 20
_WORDS_IN_MESSAGE = 150
_MOST_UNKNOWN_WORDS = 2000
_MOST_CANDIDATES = 200
_WORTH_PRELOADING = 2000

_CANDIDATE = re.compile(rb"(?=(?:[^a-z]*+[a-z]){2})[a-z0-9$\x80-\xff]{4,30}")
_LETTERS = bytes(range(ord("a"), ord("z") + 1))


class Speller:
    """Recovers spellings from a vocabulary drawn from so many messages."""

    def __init__(
        self, vocabulary: Vocabulary, messages: int, has_counts: Callable[[bytes], bool]
    ) -> None:
        self._vocabulary, self._has_counts = vocabulary, has_counts
        self._total_words = _WORDS_IN_MESSAGE * max(messages, 1)
        self._is_known: Callable[[bytes], bool] = self._is_listed
        self._recover = lru_cache(maxsize=1 << 16)(self._best_reading)

    def preload(self) -> None:
        """Hold the known words in memory. Readings stay the same; many of them cost less."""
        if self._is_known == self._is_listed:
            self._is_known = frozenset(self._vocabulary.words()).__contains__

    def _is_listed(self, word: bytes) -> bool:
        return word in self._vocabulary.neighbours(word)

    def for_message(self, recovered: dict[bytes, bytes]) -> Respell:
        """Return a function that reads one message's words, and notes in `recovered` how."""
        budget = _MOST_UNKNOWN_WORDS

        def respell(words: dict[bytes, None]) -> dict[bytes, bytes]:
            nonlocal budget
            if len(words) > _WORTH_PRELOADING:
                self.preload()
            unknown = list(filterfalse(self._is_known, words))
            if len(unknown) > budget:
                # Padding must not use up the budget, so words with digits in them go first.
                unknown = sorted(unknown, key=bytes.isalpha)[:budget]
            budget -= len(unknown)
            recovered.update((typed, word) for typed in unknown if (word := self._recover(typed)))
            return recovered

        return respell

    def _best_reading(self, typed: bytes) -> bytes | None:
        if not _CANDIDATE.fullmatch(typed):
            return None
        neighbours = self._vocabulary.neighbours(typed)
        bare = without_accents(typed)
        others = len(bare.translate(None, _LETTERS)) + (bare != typed)
        new_word = _NEW_WORD * _LETTER ** (len(bare) - others) * _OTHER_CHARACTER**others
        best, best_probability = None, _CLEARLY * new_word
        form = folded(typed)
        for word in list(neighbours)[:_MOST_CANDIDATES]:
            prior = int(neighbours[word]) / self._total_words
            if prior * _LOOK_ALIKE > best_probability and abs(len(word) - len(typed)) <= 6:
                probability = prior * _likelihood(typed, form, word)
                if probability > best_probability:
                    best, best_probability = word, probability
        return None if best is None or self._has_counts(typed) else best


def _likelihood(typed: bytes, typed_form: bytes, word: bytes) -> float:
    """Return P(typed | word)."""
    form = folded(word)
    if form != typed_form and not _one_slip_apart(typed_form, form):
        return 0.0
    bare, bare_word = without_accents(typed), without_accents(word)
    if not bare_word.isalpha():
        return 0.0
    doublings = abs((len(bare) - len(typed_form)) - (len(bare_word) - len(form)))
    if form == typed_form:
        look_alikes = max(len(set(typed) - set(word)), not doublings)
        return _LOOK_ALIKE**look_alikes * _DOUBLING**doublings
    return _SLIP * _LOOK_ALIKE ** len(bare.translate(None, _LETTERS)) * _DOUBLING**doublings


def _one_slip_apart(one: bytes, other: bytes) -> bool:
    """Tell whether one letter was changed, added, dropped, or swapped with its neighbour."""
    if abs(len(one) - len(other)) > 1:
        return False
    same = len(commonprefix([one, other]))
    one, other = one[same:], other[same:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return swapped or one[1:] in (other, other[1:]) or one == other[1:]
