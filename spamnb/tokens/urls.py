"""Finding and splitting links. Nothing is ever fetched."""

import re
from typing import NamedTuple

from spamnb import limits
from spamnb.mail.content import Content

# ASCII and the European alphabets only: Chinese text follows a link without a space.
_IN_TEXT = re.compile(r"://[!#-&(-;=?-~\xc0-\u052f]{1,500}")
_URL = re.compile(rb"(?:[a-z]{0,20}:)?//(?:([^/?#]*)@)?([^/?#:]*)(?::\d*)?(.*)", re.DOTALL)


class Url(NamedTuple):
    """The pieces of a link, in lower case."""

    user: bytes
    host: bytes
    path: bytes


def parse(target: str) -> Url | None:
    """Split a link that names a host."""
    match = _URL.match(target[:500].lower().encode())
    return Url(match[1] or b"", match[2].rstrip(b".,)")[:100], match[3]) if match else None


def found_in(content: Content) -> list[Url]:
    """Return the distinct links and image sources, those in plain text too."""
    targets = dict.fromkeys([link.target for link in content.links] + content.images)
    for text in content.texts:
        for match in _IN_TEXT.finditer(text):
            targets[match[0]] = None
            limits.LINKS.check(len(targets))
    return [url for url in map(parse, targets) if url]
