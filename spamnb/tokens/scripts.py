"""Text beyond ASCII: seeing through disguises while leaving real languages their words."""

import json
import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from string import ascii_letters

import regex

from spamnb.memo import Memo

_SMALL_CAPITAL = re.compile(r"LATIN (?:LETTER SMALL CAPITAL|SMALL CAPITAL LETTER) ([A-Z])")
_RARE_LATIN = {"ĸ": "k", "ʍ": "m"}
# Up to the next control of direction: one inside would turn the text back.
_REVERSED = re.compile("\u202e([^\n\u202a-\u202e\u2066-\u2069]+)")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_FROM_FIRST_ODD_CHARACTER = re.compile(r"([^\0-\x7f][^ \n]*)")
_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_MARK = regex.compile(r"\p{Mark}")
_EXCESS_MARKS = regex.compile(r"\p{Mark}{8}\K\p{Mark}+")
_GENERIC_MARK = regex.compile(r"[\p{Mark}&&\p{Script=Inherited}]", regex.V1)
# Scripts written without spaces: each character is a word, so pairs are its bigrams.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]")
_BETWEEN_UNSPACED = regex.compile(rf"(?<={_UNSPACED.pattern}) ++(?={_UNSPACED.pattern})")
# One letter a character, as _kind() assigns them.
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
    if _RIGHT_TO_LEFT.search(found[1]) or not any(map(str.isalpha, found[1])):
        return found[1]
    tricks["reversed text"] = None
    return found[1][::-1]


def rejoined(token: str) -> str:
    """Write a pair of characters from an unspaced script as it stood in the text."""
    return _BETWEEN_UNSPACED.sub("", token)


def _plain(text: str, mostly_ascii: bool, tricks: dict[str, None]) -> str:
    kinds = text.translate(_KINDS)
    if "i" in kinds:
        if _HIDDEN_INSIDE_WORD.search(kinds.replace("s", "a")):
            tricks["invisible characters inside words"] = None
        text = _IGNORABLE.sub("", text)
    # Full-width letters are ordinary beside Chinese or Japanese.
    if "ss" in kinds and "u" not in kinds:
        tricks["styled letters"] = None
    if "s" in kinds and "ǫ" in text:  # there is no small capital Q in most fonts
        text = text.replace("ǫ", "q")
    # Normalising a long run of marks takes quadratic time.
    text = unicodedata.normalize("NFC", _EXCESS_MARKS.sub("", text.translate(_UNSTYLED)))
    kinds = text.translate(_KINDS)
    if "l" in kinds or "f" in kinds or "m" in kinds:
        text = _unmask_words(text, kinds, mostly_ascii, tricks)
    return text.translate(_SPACED).replace(" \1", "")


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
        bare = _GENERIC_MARK.sub("", unicodedata.normalize("NFD", word))
        if bare and _script(bare[0]) in ("LATIN", "CYRILLIC", "GREEK"):
            word, trick = bare, "stacked accents"
    if "f" not in kinds:
        if "l" in kinds and ("a" in kinds or (all_latin and len(word) > 1)):
            return word.translate(_AS_LATIN), "look-alike letters"
    elif "a" in kinds:
        script = _script(next((char for char in word if _KINDS[ord(char)] == "f"), " "))
        native = word.translate(_from_latin(script))
        if native != word and "a" not in native.translate(_KINDS):
            return native, "look-alike letters"
    return word, trick


def _script(char: str) -> str:
    return unicodedata.name(char, "").partition(" ")[0]


def _as_latin(char: str) -> str:
    """Return the ASCII letter that a letter of another alphabet looks like, else the letter."""
    is_phonetic = "\u0250" <= char <= "\u02af"
    is_alphabetic = char.lower() != char.upper() and (is_phonetic or _script(char) != "LATIN")
    for similar in _confusables().get(char, ()) if is_alphabetic else ():
        # Unicode files the capital I under l, and two Cyrillic letters under rare Latin ones.
        plain = _RARE_LATIN.get(similar["c"]) or _unstyled(similar["c"][0]) + similar["c"][1:]
        if len(plain) == 1 and plain.isascii() and plain.isalpha():
            return "I" if plain == "l" and char.isupper() else plain
    return char


@cache
def _confusables() -> dict[str, list[dict[str, str]]]:
    """Return Unicode's confusable characters. Importing the package would load three times more."""
    package = find_spec("confusable_homoglyphs")
    folder = os.path.dirname((package and package.origin) or "")
    with open(os.path.join(folder, "confusables.json"), encoding="utf-8") as file:
        return dict(json.load(file))


@lru_cache(maxsize=8)
def _from_latin(script: str) -> dict[int, str]:
    letters = (char for char in map(chr, range(0x58F, 0x36F, -1)) if _script(char) == script)
    return {ord(latin): char for char in letters if (latin := _as_latin(char)) != char}


def _unstyled(char: str) -> str:
    """Map a full-width, mathematical, circled or otherwise styled form to the plain one."""
    if small_capital := _SMALL_CAPITAL.fullmatch(unicodedata.name(char, "")):
        return small_capital[1].lower()
    plain = unicodedata.normalize("NFKC", char)
    # Symbols such as the trade mark sign would otherwise join the word before them.
    if (len(plain) > 1 and not char.isalpha()) or len(plain) > 4:
        return char
    return plain


def _kind(char: str) -> str:
    """Class a character: Latin (a), styled, look-alike, foreign, mark, invisible, unspaced."""
    if _IGNORABLE.match(char):
        return "i"
    if _UNSPACED.match(char) and not _MARK.match(char):
        return "u"
    if _GENERIC_MARK.match(char):
        return "m"
    if (plain := _unstyled(char)) != char and plain.isascii() and plain.isalpha():
        return "s"
    if not char.isalpha():
        return " "
    if _as_latin(char) != char:
        return "l"
    return {"LATIN": "a", "CYRILLIC": "f", "GREEK": "f", "ARMENIAN": "f"}.get(_script(char), "o")


def _spaced(char: str) -> str:
    if char.isascii():
        return char
    if _UNSPACED.match(char):
        # A mark eats the space that follows its letter.
        return f"\1{char} " if _MARK.match(char) else f" {char} "
    category = unicodedata.category(char)
    if category[0] in "LMN":
        return char
    if category[0] in "SP" and char not in "\ufffd’":
        return f" {char} "
    return "'" if char == "’" else " "


def _table(rule: Callable[[str], str]) -> Memo[int, str]:
    return Memo(lambda code: rule(chr(code)))


_KINDS, _UNSTYLED, _SPACED, _AS_LATIN = map(_table, (_kind, _unstyled, _spaced, _as_latin))
