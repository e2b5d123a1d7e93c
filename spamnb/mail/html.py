"""HTML as it is rendered: the visible text, links and markup, and the tricks met on the way."""

import re
from itertools import islice

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamnb import limits
from spamnb.mail import html_limits
from spamnb.mail.content import Content, Link
from spamnb.mail.css import Look, Styles

_NOT_RENDERED = frozenset(
    "head script style title template iframe noembed noframes datalist".split()
)
_BREAKS_WORDS = frozenset(
    """address article aside blockquote body br button caption center dd details div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr img input li main
    marquee nav ol option p pre section select summary table td textarea th tr ul""".split()
)
_WITHOUT_EVENTS = LexborDocumentOptions.WO_EVENTS  # with them, a long <select> takes quadratic time
_LETTER_ENTITY = re.compile(
    r"&#(?:0*(?:6[5-9]|[78]\d|90|9[7-9]|1[01]\d|12[0-2])(?!\d)|[xX]0*[4-7][1-9](?![\da-fA-F]))"
)


class HtmlReader:
    """Reads the HTML parts of one message into its content."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._styles = Styles()
        self._tags = 0
        self._pieces: list[str] = []

    def read(self, html: str) -> None:
        """Add one part."""
        tags = html.count("<")
        self._tags += tags
        limits.HTML_TAGS.check(self._tags)
        html_limits.check(html, tags)
        # Inside a tag they are an honest way to keep an address from harvesters.
        starts = (entity.start() for entity in islice(_LETTER_ENTITY.finditer(html), 20))
        if any(html.rfind("<", 0, start) <= html.rfind(">", 0, start) for start in starts):
            self._content.tricks["letters written as entities"] = None
        document = LexborHTMLParser(html, options=_WITHOUT_EVENTS)
        for sheet in document.tags("style"):
            self._styles.add_sheet(sheet.text())
        self._pieces = [" "]
        self._walk(document.root)
        self._content.texts.append("".join(self._pieces))

    def _walk(self, node: LexborNode | None) -> None:
        pieces, look = self._pieces, Look()
        images = self._content.images
        # For each open element: itself, its tag, the look around it, the text and images before it.
        open_elements: list[tuple[LexborNode, str, Look, int, int]] = []
        links_open = 0
        while node is not None or open_elements:
            if node is None:
                node, tag, look, start, earlier_images = open_elements.pop()
                if tag in _BREAKS_WORDS:
                    pieces.append(" ")
                elif tag == "a":
                    links_open -= 1
                    text = "" if links_open else "".join(pieces[start:]).strip()
                    target = node.attributes.get("href")
                    if target and (text or len(images) > earlier_images):
                        self._content.links.append(Link(target.strip(), text))
            elif (tag := node.tag or "-") == "-text":
                self._add_text(node.text_content or "", look)
            elif tag[0] != "-" and tag not in _NOT_RENDERED:
                attributes = node.attributes
                inner = self._styles.look(look, tag, attributes)
                if inner.removed:
                    self._content.hidden_length += sum(map(str.isalnum, node.text()))
                else:
                    if tag in _BREAKS_WORDS:
                        pieces.append(" ")
                    if tag == "img":
                        images.append(attributes.get("src") or "")
                    links_open += tag == "a"
                    open_elements.append((node, tag, look, len(pieces), len(images)))
                    node, look = node.first_child, inner
                    continue
            node = node.next

    def _add_text(self, text: str, look: Look) -> None:
        if look.legible:
            before = self._pieces[-1][-1]
            if text[:1].islower() and before.isalpha():
                self._content.split_words += 1
            if text:
                self._pieces.append(text)
        elif text.isspace():
            self._pieces.append(" ")
        else:
            self._content.hidden_length += sum(map(str.isalnum, text))
