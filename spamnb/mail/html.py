"""HTML as it is rendered: the text and links that are shown, or may be, and the tricks met."""

import re
from itertools import islice

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamnb.mail import css, html_limits, sheets
from spamnb.mail.content import Content, Link, Text
from spamnb.mail.css import Look

_MEDIA_TYPE = b"text/html"
_NOT_RENDERED = frozenset("script style title template iframe noembed noframes datalist".split())
# One client shows what is in these, and another does not, or not at first.
_UNCERTAIN = frozenset(
    """audio canvas details dialog marquee math meter noscript object progress rp select svg
    textarea video""".split()
)
_BREAKS_WORDS = frozenset(
    """address article aside blockquote body br button caption center dd details div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr img input li main
    marquee nav ol option p pre section select summary table td text textarea th tr ul""".split()
)
_PAINTED = frozenset("body table tbody thead tfoot tr td th".split())
_STYLED = _UNCERTAIN | {"a", "bdo", "small", "sub", "sup"}
_PRESENTATION = frozenset("hidden popover dir color size bgcolor background text".split())
_WITHOUT_EVENTS = LexborDocumentOptions.WO_EVENTS  # with them, a long <select> takes quadratic time
_LETTER_ENTITY = re.compile(
    r"&#(?:0*(?:6[5-9]|[78]\d|90|9[7-9]|1[01]\d|12[0-2])(?!\d)|[xX]0*[4-7][1-9](?![\da-fA-F]))"
)
_ATTRIBUTE_COLOUR = re.compile("([0-9a-fA-F]{6})|#?[a-zA-Z0-9]+")


class HtmlReader:
    """Reads the HTML parts of one message into its content."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._tags = 0

    def read(self, html: str, *, is_certain: bool) -> bool:
        """Add one part. Return whether it has anything to show."""
        content = self._content
        # Inside a tag they are an honest way to keep an address from harvesters.
        starts = (entity.start() for entity in islice(_LETTER_ENTITY.finditer(html), 20))
        if any(html.rfind("<", 0, start) <= html.rfind(">", 0, start) for start in starts):
            content.tricks["letters written as entities"] = None
        links = len(content.links)
        if affordable := html_limits.affordable(html, self._tags, content):
            html, tags = affordable
            self._tags += tags + 1
            document = LexborHTMLParser(html, options=_WITHOUT_EVENTS)
            styled = sheets.applied(html, document, self._tags, content)
            if styled not in (None, html):
                document = LexborHTMLParser(styled or "", options=_WITHOUT_EVENTS)
            walk = _Walk(content, document, is_certain=is_certain, is_styled=styled is not None)
            whole, certain = walk.run()
            content.texts.append(Text(_MEDIA_TYPE, whole, certain if is_certain else None))
        else:
            from spamnb.mail.html_stripping import strip

            text, found = strip(html, _BREAKS_WORDS)
            content.links += found
            content.add(_MEDIA_TYPE, text, is_certain=False)
        return bool(content.texts[-1].whole.strip()) or len(content.links) > links


class _Walk:
    """One pass over a document."""

    def __init__(
        self, content: Content, document: LexborHTMLParser, *, is_certain: bool, is_styled: bool
    ) -> None:
        self._content, self._root = content, document.root
        # With its sheets unread, nothing in it is surely shown or surely hidden.
        self._is_certain = is_certain and is_styled
        self._every_style = "" if is_styled else f"{css.MAYBE}:1;"
        bases = (base.attributes for base in document.tags("base"))
        self._base = next((each["href"] for each in bases if "href" in each), None) or ""
        self._pieces = ["\n"]
        self._uncertain: set[int] = set()  # positions in the pieces

    def run(self) -> tuple[str, str]:
        """Return all text that may be shown, and that which surely is."""
        content, pieces = self._content, self._pieces
        node, look = self._root, Look()
        # For each open element: itself, its tag, the look around it, and the text before it.
        open_elements: list[tuple[LexborNode, str, Look, int]] = []
        link: tuple[int, str, int] | None = None  # the outermost: depth, target, links before it
        while node is not None or open_elements:
            if node is None:
                inner = look
                node, tag, look, start = open_elements.pop()
                if tag in _BREAKS_WORDS:
                    pieces.append("\n")
                elif link and link[0] == len(open_elements):
                    if (text := "".join(pieces[start:]).strip()) or len(content.links) > link[2]:
                        is_seen = inner.is_shown is not None and start not in self._uncertain
                        self._add_link(link[1], text, is_seen)
                    link = None
                if inner is not look and inner.is_reversed != look.is_reversed:
                    pieces.append("\u202e" if look.is_reversed else "\u202c")
            elif source := node.text_content:
                if source.isspace():
                    pieces.append(" ")
                else:
                    self._add_text(source, look)
            elif (tag := node.tag or "-")[0] != "-" and tag not in _NOT_RENDERED:
                attributes = node.attributes
                style = attributes.get("style") or ""
                if tag in _STYLED or not _PRESENTATION.isdisjoint(attributes):
                    style = _presentation(tag, attributes) + style
                inner = css.inherit(look, self._every_style + style) if style else look
                if inner.is_removed:
                    self._hide(node.text())
                else:
                    if tag in _BREAKS_WORDS:
                        pieces.append("\n")
                    if tag == "img":
                        content.has_image = True
                        self._add_link(attributes.get("src") or "", "", not inner.is_doubted)
                    elif tag == "a" and not link and (target := attributes.get("href")):
                        link = len(open_elements), target, len(content.links)
                    open_elements.append((node, tag, look, len(pieces)))
                    if inner is not look and inner.is_reversed != look.is_reversed:
                        pieces.append("\u202e" if inner.is_reversed else "\u202c")
                    node, look = node.first_child, inner
                    continue
            node = node.next
        whole = "".join(pieces)
        if not self._is_certain or not self._uncertain:
            return whole, whole if self._is_certain else ""
        return whole, "".join(p for number, p in enumerate(pieces) if number not in self._uncertain)

    def _add_text(self, text: str, look: Look) -> None:
        if look.is_shown is False:
            self._hide(text)
            return
        if look.is_shown is None:
            self._uncertain.add(len(self._pieces))
        elif text[0].islower() and self._pieces[-1][-1].isalpha():
            self._content.split_words += 1
        self._pieces.append(text.replace("\n", " "))

    def _hide(self, text: str) -> None:
        self._content.hidden_length += sum(map(str.isalnum, "".join(text[:5000].split())))

    def _add_link(self, target: str, text: str, is_seen: bool) -> None:
        self._content.links.append(Link(target, text, self._base, is_seen and self._is_certain))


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
