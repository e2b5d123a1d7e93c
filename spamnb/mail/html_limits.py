"""Bounding what HTML could cost a standard parser, before the parser sees it.

For each tag the parser may walk all open elements, compare each attribute with every other, and
copy each unclosed formatting element. The bounds assume that it does, so no trick of nesting can
slip past them.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from spamnb import limits
from spamnb.mail.content import Content
from spamnb.memo import Memo

# As the parser reads a tag. One inside a comment or a script is counted too, to be safe.
TAG = re.compile(
    r"""</?[a-zA-Z][^\s/>]*+(?:[^>=]++|=\s*+"[^"]*+"?|=\s*+'[^']*+'?|=[^\s>]*+)*+>?""", re.ASCII
)
_TAG_OR_COMMENT = re.compile(TAG.pattern + "|<[!?/]", re.ASCII)
_START = re.compile(r"<(?=/?[a-zA-Z])")
_VALUE = re.compile(r"""=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+)|[/>]""", re.ASCII)
_FORMATTING = re.compile(r"(?i)</?(a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/>]")
_MERGED = re.compile(r"(?i)<(?:html|body)")  # these add their attributes to the first of their kind
_NODE_BYTES = 150  # of an element or an attribute
_COPIES = 3  # of each attribute: as parsed, as written out with its style, and as parsed again
_ESCAPED, _LONGEST_ESCAPE = '&<>"\xa0', 5  # when written out, these grow by at most so much
_HARMLESS_SIZE, _HARMLESS_TAGS = 5_000, 100


def affordable(html: str, earlier: int, content: Content) -> tuple[str, int] | None:
    """Return the HTML to parse and its tags, unless with `earlier` tags it could cost too much."""
    if len(html) <= _HARMLESS_SIZE and earlier + (count := html.count("<")) <= _HARMLESS_TAGS:
        return html, count
    if html.count("<") > limits.HTML_TAGS.most - earlier:
        count = sum(1 for _ in islice(_START.finditer(html), limits.HTML_TAGS.most + 1))
        if not content.is_within(limits.HTML_TAGS, earlier + count):
            return None
    tags = TAG.findall(html)
    if (joined := "".join(tags)).count("<") > len(tags) < len(_START.findall(joined)):
        # A tag that starts inside another is real if that other lies in a comment. Now it is not.
        html = TAG.sub(lambda tag: "<" + _START.sub("&lt;", tag[0][1:]), html)
    distinct = Counter(tags)
    long = (_name_size(tag) for tag in distinct if len(tag) > limits.HTML_ATTRIBUTES.most)
    merged = sum(_name_size(tag) * distinct[tag] for tag in filter(_MERGED.match, distinct))
    if not content.is_within(limits.HTML_ATTRIBUTES, max(merged, max(long, default=0))):
        return None
    count = earlier + len(tags)
    if count * _open_bytes(distinct) <= limits.HTML_COPIES.most or content.is_within(
        limits.HTML_COPIES, count * _open_bytes(Counter(_not_plainly_closed(html)))
    ):
        return html, len(tags)
    return None


def _name_size(tag: str) -> int:
    return len("".join(_VALUE.sub("", tag).split()))


def _open_bytes(tags: Counter[str]) -> int:
    """Return the most that the parser could hold open: one link, and three of any other."""
    link = others = 0
    for found in filter(None, map(_FORMATTING.match, tags)):
        if found[1] in "aA":
            link = max(link, _SIZES[found.string])
        elif found.string[1] != "/":
            others += _SIZES[found.string] * min(tags[found.string], 3)
    return link + others


def _size(tag: str) -> int:
    written = len(tag) + _LONGEST_ESCAPE * sum(map(tag.count, _ESCAPED))
    return _COPIES * written + _NODE_BYTES * len(_VALUE.sub(" ", tag).split())


_SIZES = Memo(_size)


def _not_plainly_closed(html: str) -> Iterable[str]:
    """Return the tags without those formatting elements that end with nothing else open in them."""
    stack: list[str] = []
    for tag in _TAG_OR_COMMENT.findall(html):
        found = _FORMATTING.match(tag)
        opened = found and tag[1] == "/" and stack and _FORMATTING.match(stack[-1])
        if found and opened and opened[0][:-1].lower() == "<" + found[1].lower():
            stack.pop()
        elif tag[:4].lower() not in ("<br>", "<br/", "<br ", "<img"):
            stack.append(tag)
    return stack
