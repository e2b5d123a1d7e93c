"""Reading an unknown word as the known word w that maximises P(w) x P(typed | w)."""

import re
from collections.abc import Callable
from functools import partial

from spamnb.memo import Memo
from spamnb.tokens.view import Respell
from spamnb.tokens.vocabulary import Vocabulary, folded, without_accents

# P(typed | w), for each look-alike or accent, each doubled or halved letter, and one other slip.
_LOOK_ALIKE, _DOUBLING, _SLIP = 0.05, 0.005, 0.0002
# P(a new word): the share of words that are new, and the probability of each character.
_NEW_WORD, _LETTER, _OTHER_CHARACTER = 0.05, 1 / 12, 1 / 500
_CLEARLY = 20
_WORDS_IN_MESSAGE = 150
_MOST_UNKNOWN_WORDS = 2000
_MOST_CANDIDATES = 20

_CANDIDATE = re.compile(rb"(?=(?:[^a-z]*+[a-z]){2})[a-z0-9$\x80-\xff]{4,30}")
_LETTERS = bytes(range(ord("a"), ord("z") + 1))


class Speller:
    """Recovers spellings from a vocabulary drawn from so many messages."""

    def __init__(
        self, vocabulary: Vocabulary, messages: int, has_counts: Callable[[bytes], bool]
    ) -> None:
        self._vocabulary = vocabulary
        total_words = _WORDS_IN_MESSAGE * max(messages, 1)
        self._readings = Memo(partial(_best_reading, vocabulary, total_words, has_counts))

    def preload(self) -> None:
        """Prepare for many messages. No reading changes."""
        self._vocabulary.preload()

    def for_message(self, recovered: dict[bytes, bytes]) -> Respell:
        """Return a function that reads one message's words, and notes in `recovered` how."""
        budget = _MOST_UNKNOWN_WORDS

        def respell(words: dict[bytes, None]) -> dict[bytes, bytes]:
            nonlocal budget
            unknown = self._vocabulary.unknown(words)
            if len(unknown) > budget:
                # Padding must not use up the budget, so words with digits in them go first.
                unknown = sorted(unknown, key=bytes.isalpha)[:budget]
            budget -= len(unknown)
            for typed in filter(self._readings.__getitem__, unknown):
                recovered[typed] = self._readings[typed]
            return recovered

        return respell


def _best_reading(
    vocabulary: Vocabulary, total_words: int, has_counts: Callable[[bytes], bool], typed: bytes
) -> bytes:
    """Return the intended word, or nothing if it is best left as typed."""
    if not _CANDIDATE.fullmatch(typed) or not (candidates := vocabulary.alike(typed)):
        return b""
    bare, typed_form = without_accents(typed), folded(typed)
    others = len(bare.translate(None, _LETTERS)) + (bare != typed)
    new_word = _NEW_WORD * _LETTER ** (len(bare) - others) * _OTHER_CHARACTER**others
    best, best_probability = b"", _CLEARLY * new_word
    for word, form, count in candidates[:_MOST_CANDIDATES]:
        prior = count / total_words
        if prior * _LOOK_ALIKE <= best_probability:
            break
        may_be_slip = prior * _SLIP > best_probability and abs(len(form) - len(typed_form)) < 2
        if form == typed_form or (may_be_slip and _one_slip_apart(typed_form, form)):
            probability = prior * _likelihood(typed, typed_form, word, form)
            if probability > best_probability:
                best, best_probability = word, probability
    return best if best and not has_counts(typed) else b""


def _likelihood(typed: bytes, typed_form: bytes, word: bytes, form: bytes) -> float:
    """Return P(typed | word), where their folded forms are at most one slip apart."""
    bare, bare_word = without_accents(typed), without_accents(word)
    doublings = abs((len(bare) - len(typed_form)) - (len(bare_word) - len(form)))
    if form == typed_form:
        look_alikes = max(len(set(typed) - set(word)), not doublings)
        return _LOOK_ALIKE**look_alikes * _DOUBLING**doublings
    return _SLIP * _LOOK_ALIKE ** len(bare.translate(None, _LETTERS)) * _DOUBLING**doublings


def _one_slip_apart(one: bytes, other: bytes) -> bool:
    """Tell whether one letter was changed, added, dropped, or swapped with its neighbour."""
    same, shorter = 0, min(len(one), len(other))
    while same < shorter and one[same] == other[same]:
        same += 1
    one, other = one[same:], other[same:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return swapped or one[1:] in (other, other[1:]) or one == other[1:]
