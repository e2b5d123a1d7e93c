"""Refusing HTML that would cost a standard parser more than linear time or memory.

The parser walks its stack of open elements at each tag, and copies unclosed formatting
elements into each new block. Both are estimated from above, before it runs.
"""

import re
from collections import Counter

from spamnb import limits

_TAG = re.compile(
    r"""<!--(?:-?>|.*?(?:--!?>|\Z))
      | <(script|style|title|textarea|xmp)\b.*?(?:</\1|\Z)
      | <(/?)([a-z][^\s/>]*+)((?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+)""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""[^\s/=]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|\S*+))?""")
_NEVER_NESTED = frozenset(
    """area base body br col embed head hr html img input link meta param source wbr
    p li dd dt option td th tr tbody thead tfoot""".split()
)
_FORMATTING = frozenset("b big code em font i nobr s small strike strong tt u".split())
_INLINE = _FORMATTING | {"a", "span"}
_HARMLESS_SIZE, _HARMLESS_TAGS = 30_000, 500


def check(html: str, tags: int) -> None:
    """Raise MailError if `html`, which has so many "<", nests past the limits."""
    if len(html) <= _HARMLESS_SIZE and tags <= _HARMLESS_TAGS:
        return
    stack: list[str] = []
    open_count: Counter[str] = Counter()
    formatting: dict[str, list[str]] = {name: [] for name in _FORMATTING}
    copies: Counter[tuple[str, str]] = Counter()
    unclosed = reopened = 0
    for _raw_text, closing, name, attributes in _TAG.findall(html):
        name = name.lower()
        if len(attributes) > limits.HTML_ATTRIBUTES.most:
            limits.HTML_ATTRIBUTES.check(sum(1 for _ in _ATTRIBUTE.finditer(attributes)))
        reopened += unclosed
        if name in _FORMATTING:
            # The parser keeps identical formatting elements only three times over.
            if not closing:
                formatting[name].append(attributes)
                copies[name, attributes] += 1
                unclosed += (len(attributes) + 30) * (copies[name, attributes] <= 3)
            elif formatting[name]:
                attributes = formatting[name].pop()
                unclosed -= (len(attributes) + 30) * (copies[name, attributes] <= 3)
                copies[name, attributes] -= 1
        if not name or name in _NEVER_NESTED:
            continue
        if not closing:
            stack.append(name)
            open_count[name] += 1
            limits.HTML_DEPTH.check(len(stack))
        elif open_count[name]:
            # An end tag reaches past inline elements only; a table's reaches past all.
            while stack[-1] != name and (name == "table" or stack[-1] in _INLINE):
                open_count[stack.pop()] -= 1
            if stack[-1] == name:
                open_count[stack.pop()] -= 1
    limits.HTML_REOPENED.check(reopened)
