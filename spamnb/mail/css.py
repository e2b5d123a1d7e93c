"""What a declaration does to the chance that text is seen.

Anything that we do not know to be harmless puts the text in doubt, so a trick that we have never
met gains nothing.
"""

import math
import re
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from spamnb.memo import Memo

Colour = tuple[float, ...]  # red, green, blue and alpha, from 0 to 1
Declarations = dict[str, str]

DOUBT = "doubt"  # our own property: something here may hide text
IMPORTANT = " !important"

_KEYWORDS = {
    "display": re.compile(
        "none|contents|flow-root|list-item|(?:inline-)?(?:block|table|flex|grid)|inline"
        "|table-(?:cell|row|caption|(?:row|header|footer)-group)|initial|unset|inherit"
    ),
    "visibility": re.compile("visible|hidden|collapse|initial|unset|inherit"),
    "overflow": re.compile("(?:(?:visible|hidden|clip|auto|scroll|initial|unset|inherit) ?)+"),
    "position": re.compile("static|relative|initial|unset"),
    "direction": re.compile("ltr|rtl|inherit"),
    "unicode-bidi": re.compile("[a-z-]+"),
}
_ALIASES = {"overflow-x": "overflow", "overflow-y": "overflow", "max-height": "height"}
_FOLLOWED = frozenset(
    "color background-color background-image font-size line-height opacity".split()
).union(_KEYWORDS, (DOUBT,))
_HARMLESS = re.compile(  # by how their names start
    r"""mso- | -(?!webkit-|moz-) | (?:-webkit-|-moz-)? (?:
        nbsp-mode | print-color | border-.*-spacing | scroll | valign | bgcolor | font-(?!size)
        | text-(?:align|deco|transform|size-adj|render|un|overflow|wrap|auto|justify)
        | vertical-align | word-(?:break|wrap) | white-space | overflow-wrap | hyphens | line-break
        | list-style | table-layout | box-sizing | float | clear | align | justify | z-index
        | flex-(?:dir|wrap) | border-(?:collapse|.*(?:radius|color|style)) | outline-(?:color|style)
        | background-(?:[pras]|origin) | object- | interpolation | color-scheme | supported-color
        | cursor | transition | user-select | tap-high | caret | touch | appearance | pointer
        | orphans | widows | page | osx-font | panose | tab-s
    )""",
    re.VERBOSE,
)
# These are harmless while their lengths are of a size that a page has.
_GEOMETRY = re.compile(
    r"(?:margin|padding|border|outline)(?!-image).*|(?:m(?:in|ax)-)?(?:width|height)"
    r"|(?:letter|word)-spacing|text-indent|top|left|right|bottom|(?:row-|column-)?gap"
    r"|(?:-\w+-)?box-shadow"
)
_NOISE = re.compile(r"""/\*.*?(?:\*/|\Z)|url\([^()]*+\)|"[^"\n]*+"|'[^'\n]*+'""", re.DOTALL)
_STAND_INS = {"u": "url()", "/": " "}
_OPENERS = frozenset("{}\"'\\")
_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,5})\s?|([a-z]))")
_NUMBER = r"[-+]?(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})(?:e[-+]?\d{1,2})?"
_LENGTH = re.compile(rf"(?<![\w.#])({_NUMBER})([a-z%]*)")
_FONT = re.compile(
    rf"(?:(?:[a-z-]+|[1-9]00) )*?({_NUMBER}[a-z%]+|0|[a-z-]*(?:small|medium|large)r?)"
    r" ?(?:/ ?(\S+))? .+"
)
_PAINT = re.compile(r"#\w+|[a-z-]+(?:\([^()]*\))?")
_RGB = re.compile(rf"rgba?\( ?(\d+), ?(\d+), ?(\d+)(?:, ?({_NUMBER}))? ?\)")
_NAMED = {"white": "#fff", "black": "#000", "transparent": "#0000", "blue": "#00f", "none": "#0000"}
_NOT_PAINT = re.compile(
    "(?:no-)?repeat.*|top|left|right|bottom|center|cover|contain|auto|fixed|scroll|px"
)
_PIXELS = {"": 1.0, "px": 1.0, "pt": 4 / 3, "pc": 16.0, "in": 96.0, "cm": 37.8, "mm": 3.78}
_PIXELS |= {"rem": 16.0, "vw": 10.0, "vh": 8.0, "vmin": 8.0, "vmax": 10.0}
_RELATIVE = {"em": 1.0, "ex": 0.5, "ch": 0.5, "%": 0.01}
_SIZES = {
    "smaller": "0.83em",
    "larger": "1.2em",
    "inherit": "1em",
    "unset": "1em",
    "initial": "16px",
}
_LONGEST_DECLARATION, _LONGEST_VALUE, _LONGEST_STYLE = 500, 200, 20_000
_LEAST_OFFSET, _MOST_OFFSET = -30.0, 1000.0  # in pixels
_LEAST_SPACING = -2.0
_HIDDEN_PIXELS, _LEGIBLE_PIXELS = 3.0, 6.0
_LEGIBLE_CONTRAST = 0.12
_SMALL_BOX = 100.0


class Look(NamedTuple):
    """What an element passes down to its content. None is a value that we cannot tell."""

    colour: Colour | None = (0.0, 0.0, 0.0, 1.0)
    background: Colour | None = (1.0, 1.0, 1.0, 1.0)
    font_pixels: float | None = 16.0
    opacity: float = 1.0
    is_invisible: bool = False
    is_squashed: bool = False
    is_rtl: bool = False
    is_reversed: bool = False
    is_shown: bool = True  # whether text directly inside surely is


def _plain(css: str) -> str:
    """Return CSS without comments, strings, addresses and escaped letters, in lower case."""
    css = css.lower()
    if "\\" in css:
        css = _ESCAPE.sub(_unescaped, css)
    return _NOISE.sub(lambda found: _STAND_INS.get(found[0][0], "s"), css)


def _unescaped(escape: re.Match[str]) -> str:
    letter = escape[2] or chr(int(escape[1], 16)).lower()
    return letter if letter.isalpha() else escape[0]


def declarations(css: str) -> Declarations:
    """Return what matters to us of a style attribute or a rule. Invalid values are ignored."""
    style: Declarations = {}
    for name, value in chain.from_iterable(map(_DECLARED.__getitem__, _plain(css).split(";"))):
        if name not in style or value.endswith(IMPORTANT) or not style[name].endswith(IMPORTANT):
            style[name] = value
    return style


def _declaration(text: str) -> tuple[tuple[str, str], ...]:
    if len(text) >= _LONGEST_DECLARATION:
        return ((DOUBT, "1"),)
    name, _, value = map(str.strip, " ".join(text.split()).partition(":"))
    value, bang, priority = map(str.strip, value.partition("!"))
    is_balanced = text.count("(") == text.count(")") and text.count("[") == text.count("]")
    if not is_balanced or not _OPENERS.isdisjoint(text):
        return ((DOUBT, "1"),)  # it may swallow the declarations after it
    if not value or priority not in ("", "important") or (bang and not priority):
        return ()
    found = {
        _ALIASES.get(key, key): part[:_LONGEST_VALUE]
        for key, part in _longhands(name, value).items()
    }
    return tuple((key, part + IMPORTANT * bool(bang)) for key, part in found.items())


_DECLARED = Memo(_declaration)


def _longhands(name: str, value: str) -> Declarations:
    name = name if name == "max-height" else _ALIASES.get(name, name)
    if "var(" in value and (name in _FOLLOWED or name == "background"):
        return {DOUBT: "1"}
    if name == "background":
        paints = [
            each
            for each in _PAINT.findall(_LENGTH.sub("", value) if "(" not in value else value)
            if not _NOT_PAINT.fullmatch(each)
        ]
        has_image = "url(" in value or "gradient(" in value
        paint = next((each for each in paints if each != "none"), "none")
        return {"background-image": "url()" if has_image else "none", "background-color": paint}
    if name == "font":
        if found := _FONT.fullmatch(value):
            return {"font-size": found[1], "line-height": found[2] or "normal"}
        return {} if value == "inherit" else {"font-size": "unknown()"}
    if name in _KEYWORDS and not _KEYWORDS[name].fullmatch(value):
        return {DOUBT: "1"}  # invalid, and so ignored, unless it is newer than we are
    if name == "font-size" and "(" not in value and _font_pixels(value, 16.0) is None:
        return {DOUBT: "1"}
    if name in _FOLLOWED:
        return {name: value}
    if _HARMLESS.match(name) or (name.endswith("shadow") and value == "none"):
        return {}
    if not _GEOMETRY.fullmatch(name) or not _is_modest(name, value):
        return {DOUBT: "1"}
    return {name: value} if name.endswith(("width", "height")) and "border" not in name else {}


def _is_modest(name: str, value: str) -> bool:
    value = re.sub(r"(?:rgb|hsl)a?\([^()]*\)", "", value)
    least = _LEAST_SPACING if name.endswith("spacing") else _LEAST_OFFSET
    most = math.inf if name.startswith("max-") else _MOST_OFFSET
    lengths = [_pixels(found[0], 16.0, _MOST_OFFSET) for found in _LENGTH.finditer(value)]
    is_plain = "(" not in value and "inset" not in value
    return is_plain and all(length is not None and least <= length <= most for length in lengths)


def inherit(parent: Look, attribute: str) -> Look | None:
    """Return the look of an element with this style, or None if nothing in it is surely shown."""
    style = _STYLES[attribute]
    return _inherit(parent, style) if style else parent


def _style(attribute: str) -> frozenset[tuple[str, str]]:
    """Return what of a style changes the look. Few values are left, so few looks are worked out."""
    declared = declarations(attribute[:_LONGEST_STYLE])
    style = {name: value.removesuffix(IMPORTANT) for name, value in declared.items()}
    followed = {name: value for name, value in style.items() if name in _FOLLOWED}
    if _is_clipped(style) or len(attribute) > _LONGEST_STYLE:
        followed[DOUBT] = "1"
    return frozenset(followed.items())


_STYLES = Memo(_style)


@lru_cache(maxsize=1 << 12)
def _inherit(parent: Look, declared: frozenset[tuple[str, str]]) -> Look | None:
    style = dict(declared)
    colour = _colour(style["color"], parent.colour) if "color" in style else parent.colour
    background = _painted(parent.background, style, colour)
    pixels = parent.font_pixels
    if "font-size" in style:
        pixels = _font_pixels(style["font-size"], pixels)
    own_opacity = _pixels(style.get("opacity", "1"), 1.0, 1.0)
    opacity = parent.opacity * min(1.0 if own_opacity is None else own_opacity, 1.0)
    is_invisible = {"visible": False, "initial": False, "hidden": True, "collapse": True}.get(
        style.get("visibility", ""), parent.is_invisible
    )
    is_squashed = parent.is_squashed
    if (height := style.get("line-height", "inherit")) != "inherit":
        size = 1.0 if height == "normal" else _pixels(height, 16.0, 16.0)
        is_squashed = size is None or size < (_HIDDEN_PIXELS if height[-1] in "xt%m" else 0.3)
    is_rtl = {"rtl": True, "ltr": False}.get(style.get("direction", ""), parent.is_rtl)
    is_overridden = style.get("unicode-bidi", "").endswith("override")
    if own_opacity is None or DOUBT in style or style.get("display") == "none":
        return None
    contrast = 0.0
    if colour and background:
        contrast = max(abs(colour[i] - background[i]) for i in range(3)) * colour[3] * opacity
    is_legible = contrast >= _LEGIBLE_CONTRAST and (pixels or 0) >= _LEGIBLE_PIXELS
    is_reversed = is_rtl if is_overridden else parent.is_reversed
    state = is_invisible, is_squashed, is_rtl, is_reversed
    return Look(
        colour,
        background,
        pixels,
        opacity,
        *state,
        is_legible and not (is_invisible or is_squashed),
    )


def _is_clipped(style: Declarations) -> bool:
    if style.get("overflow", "visible") == "visible":
        return False
    widths = (_pixels(style[name], 16.0, 600.0) for name in ("width", "max-width") if name in style)
    is_narrow = any(width is not None and width < _SMALL_BOX for width in widths)
    return is_narrow or style.get("height", "auto") not in ("auto", "none", "inherit", "100%")


def _painted(below: Colour | None, style: Declarations, colour: Colour | None) -> Colour | None:
    if style.get("background-image", "none") != "none":
        return None
    value = style.get("background-color", "none")
    paint = below if value == "inherit" else _colour(value, colour)
    if paint is None or paint[3] == 1:
        return paint
    return below and (*(paint[i] * paint[3] + below[i] * (1 - paint[3]) for i in range(3)), 1.0)


def _font_pixels(value: str, parent: float | None) -> float | None:
    if value.endswith(("small", "medium", "large")):
        return 16.0
    pixels = _pixels(_SIZES.get(value, value), parent, parent)
    return None if pixels is None or pixels < 0 else pixels


def _pixels(value: str, font: float | None, whole: float | None) -> float | None:
    if not (length := _LENGTH.fullmatch(value)):
        return None
    number, unit = float(length[1]), length[2]
    if unit in _RELATIVE:
        base = whole if unit == "%" else font
        return None if base is None else number * _RELATIVE[unit] * base
    return number * _PIXELS[unit] if unit in _PIXELS else None


def _colour(value: str, current: Colour | None) -> Colour | None:
    return current if value in ("currentcolor", "inherit", "unset") else _parsed_colour(value)


@lru_cache(maxsize=1024)
def _parsed_colour(value: str) -> Colour | None:
    # The common forms first: the library that knows them all is slow to import.
    if digits := re.fullmatch("#([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})", _NAMED.get(value, value)):
        pairs = digits[1] if len(digits[1]) > 4 else "".join(digit * 2 for digit in digits[1])
        return tuple(byte / 255 for byte in bytes.fromhex(pairs + "ff")[:4])
    if found := _RGB.fullmatch(value):
        parts = *(int(part) / 255 for part in found.groups()[:3]), float(found[4] or 1)
    else:
        from tinycss2.color4 import parse_color

        try:
            colour = parse_color(value)
            parts = *colour.to("srgb").coordinates, colour.alpha
        except (AttributeError, NotImplementedError, ArithmeticError):
            return None
    return tuple(min(max(part or 0.0, 0.0), 1.0) for part in parts)
