"""The close look at HTML: styling it as a browser does, to find what is surely shown."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamnb.mail import css, selectors
from spamnb.mail.budget import Budget
from spamnb.mail.content import Link, Text
from spamnb.mail.css import Look
from spamnb.mail.html import BREAKS_WORDS
from spamnb.mail.sheets import Sheets

_NOT_RENDERED = frozenset("script style title template iframe noembed noframes datalist".split())
# One client shows what is in these, and another does not, or not at first.
_UNCERTAIN = frozenset(
    """audio canvas details dialog marquee math meter noscript object progress rp select svg
    textarea video""".split()
)
_PAINTED = frozenset("body table tbody thead tfoot tr td th".split())
_STYLED = _UNCERTAIN | {"a", "bdo", "small", "sub", "sup"}
_PRESENTATION = frozenset("hidden popover dir color size bgcolor background text".split())
_WITHOUT_EVENTS = LexborDocumentOptions.WO_EVENTS  # with them, a long <select> takes quadratic time
_ATTRIBUTE_COLOUR = re.compile("([0-9a-fA-F]{6})|#?[a-zA-Z0-9]+")


def shown(text: Text, budget: Budget) -> Text:
    """Return a part with only the text and links that are surely shown."""
    html = budget.pay_for_parsing(text.page)
    document = LexborHTMLParser(html, options=_WITHOUT_EVENTS)
    # Without a doctype, browsers match classes and ids in any letter case.
    sheets = Sheets(document, budget, ignores_case=html.lstrip()[:9].lower() != "<!doctype")
    bases = (base.attributes for base in document.tags("base"))
    walk = _Walk(sheets, budget, next((b["href"] for b in bases if "href" in b), None) or "")
    walk.run(document.root)
    return Text(text.media_type, "".join(walk.pieces), True, tuple(walk.links))


class _Walk:
    """One pass over a document."""

    def __init__(self, sheets: Sheets, budget: Budget, base: str) -> None:
        self._sheets, self._budget, self._base = sheets, budget, base
        self.pieces: list[str] = []
        self.links: list[Link] = []
        self._path: list[selectors.Element] = []  # to the last element met, if there are rules
        self._styles: set[str] = set()

    def run(self, node: LexborNode | None) -> None:
        """Gather the text and links below a node."""
        pieces, links, look = self.pieces, self.links, Look()
        # For each open element: itself, its tag, the look around it, and the text before it.
        open_elements: list[tuple[LexborNode, str, Look, int]] = []
        link: tuple[int, str, int] | None = None  # the outermost: depth, target, links before it
        while node is not None or open_elements:
            if node is None:
                inner: Look | None = look
                node, tag, look, start = open_elements.pop()
                if tag in BREAKS_WORDS:
                    pieces.append("\n")
                elif link and link[0] == len(open_elements):
                    if (text := "".join(pieces[start:]).strip()) or len(links) > link[2]:
                        links.append(Link(link[1], text, self._base))
                    link = None
                if inner and inner.is_reversed != look.is_reversed:
                    pieces.append("\u202e" if look.is_reversed else "\u202c")
            elif source := node.text_content:
                if look.is_shown or source.isspace():
                    pieces.append(source.replace("\n", " "))
            elif (tag := node.tag or "-")[0] != "-":
                attributes = node.attributes
                if inner := self._look(tag, attributes, look, len(open_elements)):
                    if tag in BREAKS_WORDS:
                        pieces.append("\n")
                    if tag == "img":
                        links.append(Link(attributes.get("src") or "", "", self._base))
                    elif tag == "a" and not link and (target := attributes.get("href")):
                        link = len(open_elements), target, len(links)
                    open_elements.append((node, tag, look, len(pieces)))
                    if inner.is_reversed != look.is_reversed:
                        pieces.append("\u202e" if inner.is_reversed else "\u202c")
                    node, look = node.first_child, inner
                    continue
            node = node.next

    def _look(
        self, tag: str, attributes: dict[str, str | None], around: Look, depth: int
    ) -> Look | None:
        style = attributes.get("style") or ""
        if (sheets := self._sheets).by_key:
            self._budget.spend(len(attributes.get("class") or "") // 4)
            keys = selectors.keys_of(tag, attributes, ignores_case=sheets.ignores_case)
            previous = self._path[depth].keys if depth < len(self._path) else frozenset()
            self._path[depth:] = [selectors.Element(keys, attributes, previous)]
            style = sheets.style_of(self._path) + style
        if tag in _NOT_RENDERED:
            return None
        if tag in _STYLED or not _PRESENTATION.isdisjoint(attributes):
            style = _presentation(tag, attributes) + style
        if not style:
            return around
        # A style is parsed only once, but the parser may have copied its element many times.
        self._budget.spend(10 + (len(style) // 50 if style in self._styles else len(style)))
        self._styles.add(style)
        return css.inherit(around, style)


def _presentation(tag: str, attributes: dict[str, str | None]) -> str:
    """Translate a tag and its own attributes into a style, which any rule overrides."""
    style = "display:none;" if "hidden" in attributes else ""
    if (tag in _UNCERTAIN and "open" not in attributes) or "popover" in attributes:
        style += f"{css.DOUBT}:1;"
    if direction := attributes.get("dir"):
        style += "direction:rtl;" if direction.lower() == "rtl" else "direction:ltr;"
    if tag == "bdo":
        style += "unicode-bidi:bidi-override;"
    elif tag in ("small", "sub", "sup"):
        style += "font-size:smaller;"
    elif tag == "a" and "href" in attributes:
        style += "color:blue;"
    elif tag == "font":
        style += _paint("color", attributes.get("color")) + "font-size:medium;" * (
            "size" in attributes
        )
    elif tag in _PAINTED:
        style += _paint("background-color", attributes.get("bgcolor"))
        style += _paint("color", attributes.get("text")) * (tag == "body")
        style += "background-image:url();" * bool(attributes.get("background"))
    return style


def _paint(name: str, value: str | None) -> str:
    if not (value := value and value.strip()[:30]):
        return ""
    found = _ATTRIBUTE_COLOUR.fullmatch(value)
    return f"{name}:{'unknown' if not found else '#' * bool(found[1]) + value};"
