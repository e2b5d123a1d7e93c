"""Text beyond ASCII: seeing through disguises while leaving real languages their words."""

import re
import unicodedata
from functools import lru_cache, partial
from string import ascii_letters

from spamnb.tokens import characters
from spamnb.tokens.characters import AS_LATIN, KINDS, SPACED, UNSPACED, UNSTYLED

# Up to the next control of direction: one inside would turn the text back.
_REVERSED = re.compile("\u202e([^\n\u202a-\u202e\u2066-\u2069]+)")
_FROM_FIRST_ODD_CHARACTER = re.compile(r"([^\0-\x7f][^ \n]*)")
# These two read text that has been written as KINDS.
_HIDDEN_INSIDE_WORD = re.compile(r"[afl]i+[afl]|ui+u")
_FOREIGN_WORD = re.compile(r"(?<![aflm])a*+[flm][aflm]*+")


def plain_words(text: str, tricks: dict[str, None]) -> str:
    """Undo disguises, naming them in `tricks`, and set words apart with spaces."""
    if "\u202e" in text:
        text = _REVERSED.sub(partial(_turned_back, tricks), text)
    if text.isascii():
        return text
    # Most mail is nearly all ASCII, so only the other words are looked at, all in one string.
    pieces = _FROM_FIRST_ODD_CHARACTER.split(text.replace("\0", " "))
    for index in range(0, len(pieces) - 1, 2):
        before = pieces[index].rstrip(ascii_letters)
        pieces[index + 1] = pieces[index][len(before) :] + pieces[index + 1]
        pieces[index] = before
    odd = "\0".join(pieces[1::2])
    pieces[1::2] = _plain(odd, len(odd) * 2 < len(text), tricks).split("\0")
    return "".join(pieces)


def _turned_back(tricks: dict[str, None], found: re.Match[str]) -> str:
    directions = set(map(unicodedata.bidirectional, found[1]))
    if directions & {"R", "AL"} or not any(map(str.isalpha, found[1])):
        return found[1]
    tricks["reversed text"] = None
    return found[1][::-1]


def rejoined(token: str) -> str:
    """Write a pair of characters from an unspaced script as it stood in the text."""
    return characters.pattern(f"(?<={UNSPACED}) ++(?={UNSPACED})").sub("", token)


def _plain(text: str, mostly_ascii: bool, tricks: dict[str, None]) -> str:
    kinds = text.translate(KINDS)
    if "i" in kinds and _HIDDEN_INSIDE_WORD.search(kinds.replace("s", "a")):
        tricks["invisible characters inside words"] = None
    # Full-width letters are ordinary beside Chinese or Japanese.
    if "ss" in kinds and "u" not in kinds:
        tricks["styled letters"] = None
    if "s" in kinds and "ǫ" in text:  # there is no small capital Q in most fonts
        text = text.replace("ǫ", "q")
    text = text.translate(UNSTYLED)
    kinds = text.translate(KINDS)
    if "m" in kinds or "n" in kinds:  # normalising a long run of marks takes quadratic time
        text = characters.pattern(r"\p{Mark}{8}\K\p{Mark}+").sub("", text)
    if len(text) != len(kinds) or not unicodedata.is_normalized("NFC", text):
        text = unicodedata.normalize("NFC", text)
        kinds = text.translate(KINDS)
    if "l" in kinds or "f" in kinds or "m" in kinds:
        text = _unmask_words(text, kinds, mostly_ascii, tricks)
    return text.translate(SPACED).replace(" \1", "")


def _unmask_words(text: str, kinds: str, mostly_ascii: bool, tricks: dict[str, None]) -> str:
    # A word wholly of look-alikes is honest if its script is really in use around it.
    all_latin = "f" not in kinds and (mostly_ascii or "a" in kinds)
    pieces: list[str] = []
    position = 0
    for span in _FOREIGN_WORD.finditer(kinds):
        word = text[span.start() : span.end()]
        plain, trick = _unmask(word, span[0], all_latin) if len(word) < 400 else (word, "")
        if trick:
            tricks[trick] = None
            pieces += text[position : span.start()], plain
            position = span.end()
    return "".join(pieces) + text[position:]


@lru_cache(maxsize=8192)
def _unmask(word: str, kinds: str, all_latin: bool) -> tuple[str, str]:
    trick = ""
    # Honest accents compose with their letter, but for a stress or tone mark here and there.
    if kinds.count("m") > 1 or "am" in kinds:
        bare = characters.pattern(characters.GENERIC_MARK).sub(
            "", unicodedata.normalize("NFD", word)
        )
        if bare and characters.script(bare[0]) in ("LATIN", "CYRILLIC", "GREEK"):
            word, trick = bare, "stacked accents"
    if "f" not in kinds:
        if "l" in kinds and ("a" in kinds or (all_latin and len(word) > 1)):
            return word.translate(AS_LATIN), "look-alike letters"
    elif "a" in kinds:
        script = characters.script(next((char for char in word if KINDS[ord(char)] == "f"), " "))
        native = word.translate(characters.from_latin(script))
        if native != word and "a" not in native.translate(KINDS):
            return native, "look-alike letters"
    return word, trick
