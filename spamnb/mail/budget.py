"""One budget of work for the close look at a message, whatever its markup.

A step is about a microsecond. Steps are counted and never timed, so that a message gets the same
score on every machine. Our own code pays as it goes. The parser cannot be stopped once it has
begun, so the most that it could cost is paid in advance.
"""

import re
from collections import Counter
from collections.abc import Iterable

from spamnb import limits

_STEPS_FOR_ANY, _STEPS_FOR_CHARACTER = 30_000, 4
_STEPS_FOR_TAG = 8  # to parse it and to visit its nodes
_STEPS_FOR_NAME = 2  # each attribute is a node too, so this also bounds the memory
_CHARACTERS_IN_STEP = 20  # that a pattern or the parser passes over
_PAIRS_IN_STEP = 300  # the parser may compare each tag with each open one, and so with attributes
_COPIED_IN_STEP = 100  # bytes. After each tag, it may copy every unclosed formatting element.
_NODE_BYTES = 150  # of an element or an attribute

# As the parser reads a tag. One inside a comment or a script is counted too, to be safe.
_TAG = re.compile(
    r"""</?[a-zA-Z][^\s/>]*+(?:[^>=]++|=\s*+"[^"]*+"?|=\s*+'[^']*+'?|=[^\s>]*+)*+>?""", re.ASCII
)
_TAG_OR_COMMENT = re.compile(_TAG.pattern + "|<[!?/]", re.ASCII)
_START = re.compile(r"<(?=/?[a-zA-Z])")
_NAME = re.compile(  # of a tag or an attribute, with any value after it
    r"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?""", re.ASCII
)
_FORMATTING = re.compile(r"(?i)</?(a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/>]")
_MERGED = re.compile(r"(?i)<(?:html|body)")  # these add their attributes to the first of their kind
_LONG_TAG = 2000


class OverBudgetError(Exception):
    """The close look would cost more than the message's size allows."""


class Budget:
    """The steps that are left for the pages of one message."""

    def __init__(self, characters: int) -> None:
        self.left = min(_STEPS_FOR_ANY + _STEPS_FOR_CHARACTER * characters, limits.CLOSE_LOOK.most)

    def spend(self, steps: int) -> None:
        """Take some steps, or raise OverBudgetError."""
        self.left -= steps
        if self.left < 0:
            raise OverBudgetError

    def pay_for_parsing(self, html: str) -> str:
        """Pay the most that parsing a page could cost, and return the HTML to parse."""
        count = html.count("<")
        self.spend(_STEPS_FOR_TAG * (count + 20) + count * count // _PAIRS_IN_STEP)
        self.spend(len(html) // _CHARACTERS_IN_STEP + html.count("&"))
        tags = _TAG.findall(html)
        joined = "".join(tags)
        self.spend(_STEPS_FOR_NAME * _NAME.subn("", joined, self.left // _STEPS_FOR_NAME + 1)[1])
        if joined.count("<") > len(tags) < len(_START.findall(joined)):
            # A tag that starts inside another would be real if that other lay in a comment.
            html = _TAG.sub(lambda tag: "<" + _START.sub("&lt;", tag[0][1:]), html)
        distinct = Counter(tags)
        sizes = [_name_size(tag) for tag in tags if len(tag) > _LONG_TAG]
        sizes.append(
            sum(_name_size(tag) * distinct[tag] for tag in filter(_MERGED.match, distinct))
        )
        self.spend(sum(size * size for size in sizes) // _PAIRS_IN_STEP)
        # The rough bound is cheaper to work out, and only a costly page needs the tight one.
        steps = count * _open_bytes(distinct) // _COPIED_IN_STEP
        if steps > self.left // 2:
            steps = count * _open_bytes(Counter(_not_plainly_closed(html))) // _COPIED_IN_STEP
        self.spend(steps)
        return html


def _name_size(tag: str) -> int:
    return sum(map(len, _NAME.findall(tag)))


def _open_bytes(tags: Counter[str]) -> int:
    """Return the most that the parser could hold open: one link, and three of any other."""
    link = others = 0
    for found in filter(None, map(_FORMATTING.match, tags)):
        tag = found.string
        size = len(tag) + _NODE_BYTES * len(_NAME.findall(tag))
        if found[1] in "aA":
            link = max(link, size)
        elif tag[1] != "/":
            others += size * min(tags[tag], 3)
    return link + others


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
