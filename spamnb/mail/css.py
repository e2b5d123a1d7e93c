"""As much of CSS as decides whether text can be seen."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from tinycss2.color3 import parse_color

from spamnb import limits

Colour = tuple[float, float, float, float]
# For each property: whether it is !important, and its value.
Declarations = dict[str, tuple[bool, str]]

_SIMPLE_SELECTOR = re.compile(r"(\*|[a-z][a-z0-9]*)?([.#][\w-]+)?")
_LENGTH = re.compile(r"(?<![\w.])([-+]?(?:\d{1,12}(?:\.\d*)?|\.\d+))([a-z%]*)")
_PIXELS = {"pt": 1.33, "pc": 16.0, "in": 96.0, "cm": 37.8, "mm": 3.78, "rem": 16.0}
_RELATIVE = {"em": 1.0, "ex": 0.5, "%": 0.01}
_SHORTHANDS = {"background-color": "background", "overflow-x": "overflow", "overflow-y": "overflow"}
_BOX = ("width", "height", "max-width", "max-height")
_OFFSETS = ("left", "top", "text-indent", "margin-left", "margin-top")
_PROPERTIES = frozenset(
    "display visibility opacity overflow font font-size color background background-image".split()
).union(_BOX, _OFFSETS)
_SMALLEST_LEGIBLE_PIXELS = 3.0
_LEAST_CONTRAST = 0.07
_EVERY_SCREEN = ("all", "screen", "only screen")  # other media queries may not apply


class Look(NamedTuple):
    """What an element passes down to its content."""

    colour: Colour = (0.0, 0.0, 0.0, 1.0)
    background: Colour | None = (1.0, 1.0, 1.0, 1.0)  # None over an image
    font_pixels: float = 16.0
    invisible: bool = False
    removed: bool = False  # unlike the rest, no descendant can undo this
    legible: bool = True


class Styles:
    """The style rules of one message."""

    def __init__(self) -> None:
        self._rules: dict[str, Declarations] = {}
        self._inline: dict[str, Declarations] = {}
        self._size = 0

    def add_sheet(self, css: str) -> None:
        """Take in the rules that have a tag, a class or an id as their whole selector."""
        self._count(css)
        pending = tinycss2.parse_stylesheet(css, skip_comments=True)[::-1]
        while pending:
            rule = pending.pop()
            if rule.type == "qualified-rule":
                declarations = _declarations(rule.content)
                for selector in _flat_text(rule.prelude).split(","):
                    if _SIMPLE_SELECTOR.fullmatch(selector.strip()):
                        known = self._rules.setdefault(selector.strip().lstrip("*"), {})
                        _cascade(known, declarations)
            elif rule.type == "at-rule" and _flat_text(rule.prelude) in _EVERY_SCREEN:
                pending += tinycss2.parse_rule_list(rule.content or [])[::-1]

    def look(self, parent: Look, tag: str, attributes: Mapping[str, str | None]) -> Look:
        """Return the look of an element inside `parent`."""
        style = _presentation(tag, attributes) if attributes else {}
        if self._rules:
            names = ["." + name for name in (attributes.get("class") or "")[:2000].lower().split()]
            identifier = "#" + (attributes.get("id") or "").lower()
            for selector in ("", tag, *names, *(tag + name for name in names), identifier):
                if selector in self._rules:
                    _cascade(style, self._rules[selector])
            _cascade(style, self._rules.get(tag + identifier, {}))
        if inline := attributes.get("style"):
            if inline not in self._inline:
                self._count(inline)
                self._inline[inline] = (
                    _short_inline(inline) if len(inline) < 500 else _declarations(inline)
                )
            _cascade(style, self._inline[inline])
        return _inherit(parent, tuple(style.items())) if style else parent

    def _count(self, css: str) -> None:
        self._size += len(css)
        limits.STYLE_SIZE.check(self._size)


def _presentation(tag: str, attributes: Mapping[str, str | None]) -> Declarations:
    """Translate HTML's own attributes, which any rule overrides."""
    style: Declarations = {}
    if "hidden" in attributes:
        style["display"] = False, "none"
    if tag == "a" and "href" in attributes:
        style["color"] = False, "blue"
    elif tag == "font":
        if colour := attributes.get("color"):
            style["color"] = False, _legacy_colour(colour)
        if "size" in attributes:
            style["font-size"] = False, "medium"
    elif tag in ("body", "table", "tbody", "tr", "td", "th"):
        if colour := attributes.get("bgcolor"):
            style["background"] = False, _legacy_colour(colour)
        if attributes.get("background"):
            style["background-image"] = False, "url()"
        if tag == "body" and (colour := attributes.get("text")):
            style["color"] = False, _legacy_colour(colour)
    return style


def _legacy_colour(value: str) -> str:
    value = value.strip().lower()[:30]
    return "#" + value if len(value) == 6 and not value.strip("0123456789abcdef") else value


def _cascade(style: Declarations, later: Declarations) -> None:
    for name, declaration in later.items():
        if name not in style or declaration[0] >= style[name][0]:
            style[name] = declaration


def _declarations(source: object) -> Declarations:
    style: Declarations = {}
    for item in tinycss2.parse_declaration_list(source, skip_comments=True):
        if item.type == "declaration":
            name = _SHORTHANDS.get(item.lower_name, item.lower_name)
            if name in _PROPERTIES:
                _cascade(style, {name: (item.important, _flat_text(item.value)[:200])})
    return style


_short_inline = lru_cache(maxsize=4096)(_declarations)


def _flat_text(tokens: Iterable[Any], *, inside: bool = False) -> str:
    """Serialise tokens to one level of brackets, however deeply the sender nested them."""
    pieces = []
    for token in tokens:
        if token.type == "function" and not inside:
            pieces.append(f"{token.name}({_flat_text(token.arguments, inside=True)})")
        elif token.type in ("function", "error") or token.type.endswith("block"):
            pieces.append("()")
        elif token.type != "comment":
            pieces.append(token.serialize())
    return "".join(pieces).strip().lower()


@lru_cache(maxsize=4096)
def _inherit(parent: Look, declared: tuple[tuple[str, tuple[bool, str]], ...]) -> Look:
    style = {name: value for name, (_important, value) in declared}
    colour = _colour(style.get("color", "")) or parent.colour
    background = parent.background
    painted = style.get("background", "") + " " + style.get("background-image", "")
    if any(unknown in painted for unknown in ("url(", "gradient(", "var(")):
        background = None
    elif (paint := _colour(painted)) and paint[3] > 0.5:
        background = paint
    font_pixels = parent.font_pixels
    font = style.get("font-size") or style.get("font")
    if font and font not in ("inherit", "unset", "smaller", "larger"):
        font_pixels = _pixels(font, parent.font_pixels, otherwise=16.0)
    visibility = style.get("visibility")
    invisible = visibility in ("hidden", "collapse") or (
        parent.invisible and visibility != "visible"
    )
    contrast = 1.0 if background is None else max(abs(colour[i] - background[i]) for i in range(3))
    legible = font_pixels >= _SMALLEST_LEGIBLE_PIXELS and contrast * colour[3] >= _LEAST_CONTRAST
    return Look(
        colour, background, font_pixels, invisible, _is_removed(style), legible and not invisible
    )


def _is_removed(style: dict[str, str]) -> bool:
    clipped = style.get("overflow") in ("hidden", "clip", "auto", "scroll")
    return (
        style.get("display") == "none"
        or _pixels(style.get("opacity", ""), 1.0, otherwise=1.0) < _LEAST_CONTRAST
        or (
            clipped
            and any(_pixels(style.get(name, ""), 600.0, otherwise=9.0) <= 1 for name in _BOX)
        )
        or any(_pixels(style.get(name, ""), 16.0, otherwise=0.0) <= -900 for name in _OFFSETS)
    )


def _pixels(value: str, base: float, *, otherwise: float) -> float:
    length = _LENGTH.search(value)
    if not length or "(" in value:
        return otherwise
    unit = length[2]
    return float(length[1]) * (
        base * _RELATIVE[unit] if unit in _RELATIVE else _PIXELS.get(unit, 1.0)
    )


@lru_cache(maxsize=1024)
def _colour(value: str) -> Colour | None:
    for token in tinycss2.parse_component_value_list(value):
        colour = parse_color(token)
        if isinstance(colour, tuple):
            return colour[0], colour[1], colour[2], colour[3]
    return None
