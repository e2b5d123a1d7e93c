"""Reading HTML that is too costly to parse, by taking its tags out."""

import re
from collections.abc import Iterable
from html import unescape
from itertools import islice

from spamnb import limits
from spamnb.mail.content import Link
from spamnb.mail.html_limits import TAG

_NOT_TEXT = re.compile(r"(?is)<!--.*?(?:-->|\Z)|<(script|style|title)\b.*?(?:</\1\s*>|\Z)")
_TARGET = re.compile(r"""(?i)\s(?:href|src)\s*+=\s*+["']?([^"'>]{1,2000})""")
_HALF = limits.TEXT_SIZE.most * 3


def strip(html: str, blocks: Iterable[str]) -> tuple[str, list[Link]]:
    """Return the text, with a break at each of these elements, and the links."""
    html = _NOT_TEXT.sub("", html)
    html = html if len(html) <= 2 * _HALF else f"{html[:_HALF]}\"'> {html[-_HALF:]}"
    targets = islice(_TARGET.finditer(html), limits.LINKS.most)
    links = [Link(unescape(target[1]), "", "", False) for target in targets]
    text = TAG.sub("", re.sub(rf"(?i)<(?=/?(?:{'|'.join(blocks)})\b)", "\n<", html))
    # Python refuses to convert a number of thousands of digits.
    return unescape(re.sub(r"&#\d{9,}", "", text)), links
