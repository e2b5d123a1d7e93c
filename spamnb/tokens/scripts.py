"""Text beyond ASCII: seeing through disguises while leaving real languages their words."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from string import ascii_letters

import regex

from spamnb.tokens.memo import Memo

_CYRILLIC = "аеорсухіјѕԁһԛԝӏкАВЕКМНОРСТХУІЈЅ"
_CYRILLIC_AS_LATIN = "aeopcyxijsdhqwlkABEKMHOPCTXYIJS"
_GREEK = "αεικνορτυχϲΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
_GREEK_AS_LATIN = "aeikvoptuxcABEZHIKMNOPTYX"
_LOOK_ALIKES = _CYRILLIC + _GREEK + "օսոհɡɑ"
_AS_LATIN = str.maketrans(_LOOK_ALIKES, _CYRILLIC_AS_LATIN + _GREEK_AS_LATIN + "ounhga")
_FROM_LATIN = {
    "CYRILLIC": str.maketrans(_CYRILLIC_AS_LATIN, _CYRILLIC),
    "GREEK": str.maketrans(_GREEK_AS_LATIN, _GREEK),
}

_FROM_FIRST_ODD_CHARACTER = re.compile(r"([^\0-\x7f][^ \n]*)")
_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_MARK = regex.compile(r"\p{Mark}")
_EXCESS_MARKS = regex.compile(r"\p{Mark}{8}\K\p{Mark}+")
_GENERIC_MARK = regex.compile(r"[\p{Mark}&&\p{Script=Inherited}]", regex.V1)
# Scripts written without spaces: each character is a word, so pairs are its bigrams.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]")
# One letter a character, as _kind() assigns them.
_HIDDEN_INSIDE_WORD = re.compile(r"[afl]i+[afl]|ui+u")
_FOREIGN_WORD = re.compile(r"(?<![aflm])a*+[flm][aflm]*+")


def plain_words(text: str, tricks: dict[str, None]) -> str:
    """Undo disguises, naming them in `tricks`, and set words apart with spaces."""
    # Most mail is nearly all ASCII, so only the other words are looked at, all in one string.
    pieces = _FROM_FIRST_ODD_CHARACTER.split(text.replace("\0", " "))
    for index in range(0, len(pieces) - 1, 2):
        before = pieces[index].rstrip(ascii_letters)
        pieces[index + 1] = pieces[index][len(before) :] + pieces[index + 1]
        pieces[index] = before
    odd = "\0".join(pieces[1::2])
    pieces[1::2] = _plain(odd, len(odd) * 2 < len(text), tricks).split("\0")
    return "".join(pieces)


def rejoined(token: str) -> str:
    """Write a pair of characters from an unspaced script as it stood in the text."""
    return regex.sub(rf"(?<={_UNSPACED.pattern}) (?={_UNSPACED.pattern})", "", token)


def _plain(text: str, mostly_ascii: bool, tricks: dict[str, None]) -> str:
    kinds = text.translate(_KINDS)
    if "i" in kinds:
        if _HIDDEN_INSIDE_WORD.search(kinds.replace("s", "a")):
            tricks["invisible characters inside words"] = None
        text = _IGNORABLE.sub("", text)
    # Full-width letters are ordinary beside Chinese or Japanese.
    if "ss" in kinds and "u" not in kinds:
        tricks["styled letters"] = None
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
        native = word.translate(_FROM_LATIN.get(script, {}))
        if native != word and "a" not in native.translate(_KINDS):
            return native, "look-alike letters"
    return word, trick


def _script(char: str) -> str:
    return unicodedata.name(char, "").partition(" ")[0]


def _unstyled(char: str) -> str:
    """Map a full-width, mathematical, circled or otherwise styled form to the plain one."""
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
    if char in _LOOK_ALIKES:
        return "l"
    if (plain := _unstyled(char)) != char and plain.isascii() and plain.isalpha():
        return "s"
    if not char.isalpha():
        return " "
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


_KINDS, _UNSTYLED, _SPACED = _table(_kind), _table(_unstyled), _table(_spaced)
