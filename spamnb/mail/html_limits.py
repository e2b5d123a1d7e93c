"""Refusing HTML that would cost a standard parser more than linear time or memory.

The parser walks its stack of open elements at each tag, and copies unclosed formatting
elements into each new block. Both are estimated from above, before it runs.
"""

import re
from collections import Counter
from collections.abc import Container
from itertools import islice

from spamnb import limits

_TAG = re.compile(
    r"""<!--(?:-?>|.*?(?:--!?>|\Z)) | <[!?][^>]*+
      | <(script|style|title|textarea|xmp|iframe|noembed|noframes)(?=[\s/>])(.*?)(?:</\1|\Z)
      | <(/?)([a-z][^\s/>]*+)((?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>=]++|=)*+)""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""[^\s/=]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|\S*+))?""")
_NEVER_NESTED = frozenset(
    """area base body br col embed head hr html img input link meta param source wbr
    p option td th tr tbody thead tfoot""".split()
)
_FORMATTING = frozenset("b big code em font i nobr s small strike strong tt u".split())
_INLINE = _FORMATTING | {"a", "span"}
_ITEMS = {"li": ("li",), "dd": ("dd", "dt"), "dt": ("dd", "dt")}  # and the open ones each ends
_ENDED_BY_PARENT = _INLINE.union(_ITEMS)
_HARMLESS_SIZE, _HARMLESS_TAGS = 30_000, 500


def check(html: str, tags: int) -> None:
    """Raise MailError if `html`, which has so many "<", nests past the limits."""
    if len(html) <= _HARMLESS_SIZE and tags <= _HARMLESS_TAGS:
        return
    nesting, formatting = _Nesting(), _Formatting()
    merged_attributes = 0
    for _raw_name, raw_text, closing, name, attributes in _TAG.findall(html):
        name = name.lower()
        if name in ("html", "body"):  # every such tag adds its attributes to the first
            merged_attributes += _count(attributes)
            limits.HTML_ATTRIBUTES.check(merged_attributes)
        elif len(attributes) > limits.HTML_ATTRIBUTES.most:
            limits.HTML_ATTRIBUTES.check(_count(attributes))
        formatting.meet(name, attributes, is_closing=bool(closing))
        if raw_text:
            nesting.meet_raw_text(raw_text)
        elif name and name not in _NEVER_NESTED:
            (nesting.close if closing else nesting.open)(name)
    limits.HTML_REOPENED.check(formatting.reopened)


def _count(attributes: str) -> int:
    return sum(1 for _ in islice(_ATTRIBUTE.finditer(attributes), limits.HTML_ATTRIBUTES.most + 1))


class _Nesting:
    """The stack of open elements."""

    def __init__(self) -> None:
        self._stack: list[str] = []
        self._open: Counter[str] = Counter()

    def open(self, name: str) -> None:
        for item in _ITEMS.get(name, ()):
            self._close_past(item, _INLINE)
        self._stack.append(name)
        self._open[name] += 1
        limits.HTML_DEPTH.check(len(self._stack))

    def close(self, name: str) -> None:
        # An end tag reaches past inline elements and list items only; a table's reaches past all.
        self._close_past(name, self._open if name == "table" else _ENDED_BY_PARENT)

    def meet_raw_text(self, text: str) -> None:
        # Inside SVG or MathML, the tags in a style or a script are real.
        if self._open["svg"] or self._open["math"]:
            for _ in range(text.count("<")):
                self.open("")

    def _close_past(self, name: str, passable: Container[str]) -> None:
        while self._open[name] and (self._stack[-1] == name or self._stack[-1] in passable):
            closed = self._stack.pop()
            self._open[closed] -= 1
            if closed == name:
                break


class _Formatting:
    """The bytes of unclosed formatting tags, added up over every later tag."""

    def __init__(self) -> None:
        self.reopened = self._unclosed = 0
        self._open: dict[str, list[str]] = {name: [] for name in _FORMATTING}
        self._copies: Counter[tuple[str, str]] = Counter()

    def meet(self, name: str, attributes: str, *, is_closing: bool) -> None:
        self.reopened += self._unclosed
        if name not in _FORMATTING or (is_closing and not self._open[name]):
            return
        if is_closing:
            attributes = self._open[name].pop()
            self._copies[name, attributes] -= 1
        if self._copies[name, attributes] < 3:  # the parser keeps identical ones three times over
            self._unclosed += (len(attributes) + 30) * (-1 if is_closing else 1)
        if not is_closing:
            self._open[name].append(attributes)
            self._copies[name, attributes] += 1
