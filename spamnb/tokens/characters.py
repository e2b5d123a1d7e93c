"""What Unicode says of one character, as tables for `str.translate`."""

import json
import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from spamnb.memo import Memo

if TYPE_CHECKING:
    import regex

# Scripts written without spaces: each character is a word, so pairs are its bigrams.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
GENERIC_MARK = r"[\p{Mark}&&\p{Script=Inherited}]"
_IGNORABLE = r"\p{Default_Ignorable_Code_Point}"
# Most newsletters have these, and need not pay for importing the patterns.
_USUAL_IGNORABLES = "\xad\u034f\u200b\u200c\u200d\u2060\ufe0f\ufeff"
_SMALL_CAPITAL = re.compile(r"LATIN (?:LETTER SMALL CAPITAL|SMALL CAPITAL LETTER) ([A-Z])")
_RARE_LATIN = {"ĸ": "k", "ʍ": "m"}


@cache
def pattern(source: str) -> "regex.Pattern[str]":
    """Compile a pattern that names Unicode's properties. Most mail need not pay for the import."""
    import regex

    return regex.compile(source, regex.V1)


def _is(source: str, char: str) -> bool:
    """Match one of the classes above, which hold no capitals, small letters or signs."""
    is_everyday = unicodedata.category(char).startswith(("Lu", "Ll", "P", "S", "Z", "Cc"))
    return not is_everyday and not char.isascii() and pattern(source).match(char) is not None


def script(char: str) -> str:
    """Return a letter's alphabet, such as "LATIN"."""
    return unicodedata.name(char, "").partition(" ")[0]


def _as_latin(char: str) -> str:
    """Return the ASCII letter that a letter of another alphabet looks like, else the letter."""
    is_phonetic = "\u0250" <= char <= "\u02af"
    is_alphabetic = char.lower() != char.upper() and (is_phonetic or script(char) != "LATIN")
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
def from_latin(alphabet: str) -> dict[int, str]:
    """Return the table that writes Latin letters as their look-alikes in another alphabet."""
    letters = (char for char in map(chr, range(0x58F, 0x36F, -1)) if script(char) == alphabet)
    return {ord(latin): char for char in letters if (latin := _as_latin(char)) != char}


def _unstyled(char: str) -> str:
    """Map a full-width, mathematical, circled or otherwise styled form to the plain one."""
    if char in _USUAL_IGNORABLES or _is(_IGNORABLE, char):
        return ""
    if small_capital := _SMALL_CAPITAL.fullmatch(unicodedata.name(char, "")):
        return small_capital[1].lower()
    plain = unicodedata.normalize("NFKC", char)
    # Symbols such as the trade mark sign would otherwise join the word before them.
    if (len(plain) > 1 and not char.isalpha()) or len(plain) > 4:
        return char
    return plain


def _kind(char: str) -> str:
    """Class a character by one letter.

    Latin (a), styled (s), look-alike (l), foreign (f), unspaced (u), another letter (o),
    invisible (i), a mark of any script (m), or one of its own script (n).
    """
    if not (plain := _unstyled(char)):
        return "i"
    if unicodedata.category(char)[0] == "M":
        return "m" if _is(GENERIC_MARK, char) else "n"
    if _is(UNSPACED, char):
        return "u"
    if plain != char and plain.isascii() and plain.isalpha():
        return "s"
    if not char.isalpha():
        return " "
    if _as_latin(char) != char:
        return "l"
    return {"LATIN": "a", "CYRILLIC": "f", "GREEK": "f", "ARMENIAN": "f"}.get(script(char), "o")


def _spaced(char: str) -> str:
    if char.isascii():
        return char
    category = unicodedata.category(char)[0]
    if _is(UNSPACED, char):
        # A mark eats the space that follows its letter.
        return f"\1{char} " if category == "M" else f" {char} "
    if category in "LMN":
        return char
    if category in "SP" and char not in "\ufffd’":
        return f" {char} "
    return "'" if char == "’" else " "


def _table(rule: Callable[[str], str]) -> Memo[int, str]:
    return Memo(lambda code: rule(chr(code)))


KINDS, UNSTYLED, SPACED, AS_LATIN = map(_table, (_kind, _unstyled, _spaced, _as_latin))
