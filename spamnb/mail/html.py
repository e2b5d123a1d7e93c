"""The quick look at HTML: all of its text and links, hidden or not, found without a parser."""

import re
from html import unescape
from itertools import compress, islice, repeat

from spamnb import limits
from spamnb.mail.content import Content, Link, Text

MEDIA_TYPE = b"text/html"
BREAKS_WORDS = frozenset(
    """address article aside blockquote body br button caption center dd details div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr img input li main
    marquee nav ol option p pre section select summary table td text textarea th tr ul""".split()
)

_NOT_TEXT = re.compile(
    r"<(?:!--.*?(?:-->|\Z)|(?i:(script|style|title)\b.*?(?:</\1\s*+>|\Z)))", re.DOTALL
)
_TAG = re.compile(r"<(/?[a-zA-Z]\w*+|[!?/])([^>]*+)>?", re.ASCII)
_TARGET = re.compile(r"""[\s/"'](?:href|src)\s*+=\s*+(?:"([^"]*+)|'([^']*+)|(\S*+))""", re.I)
_GAPS = {slash + name: "\n" for name in BREAKS_WORDS for slash in ("", "/")}
_JOINT = "\0"  # stands for a tag that does not break a word
_SPLIT_WORD = re.compile(r"\0(?<=[^\W\d_]\0)\0*+[a-z]")
_LETTER_ENTITY = re.compile(
    r"&#(?:0*(?:6[5-9]|[78]\d|90|9[7-9]|1[01]\d|12[0-2])(?!\d)|[xX]0*[4-7][1-9](?![\da-fA-F]))"
)
_LONG_NUMBER = re.compile(r"&#\d{9,}")  # Python refuses to convert thousands of digits
_MOST_TAGS = 400_000  # far beyond the close look's budget. Any more are read as they are written.
_LONGEST_TARGET, _PIECES_IN_LINK = 2000, 8


def read(html: str, content: Content, *, is_certain: bool) -> Text:
    """Return a page's text and links, and note its tricks in `content`."""
    pieces = _TAG.split(_NOT_TEXT.sub("", html.replace(_JOINT, "")), _MOST_TAGS)
    texts, names = pieces[::3], " ".join(pieces[1::3]).lower().split()
    links = _links(names, pieces[2::3], texts)
    content.has_image |= "img" in names
    joined = [""] * (2 * len(texts) - 1)
    joined[::2], joined[1::2] = texts, map(_GAPS.get, names, repeat(_JOINT))
    text = "".join(joined)
    if _LETTER_ENTITY.search(text):
        content.tricks["letters written as entities"] = None
    content.split_words += len(_SPLIT_WORD.findall(text))
    text = _unescaped(text.replace(_JOINT, ""))
    return Text(MEDIA_TYPE, text, is_certain, tuple(links), html)


def _links(names: list[str], attributes: list[str], texts: list[str]) -> list[Link]:
    def target(number: int) -> str:
        found = _TARGET.search(attributes[number])
        return _unescaped(found[found.lastindex or 1][:_LONGEST_TARGET]) if found else ""

    base = target(names.index("base")) if "base" in names else ""
    linking = compress(range(len(names)), map({"a", "img"}.__contains__, names))
    links = []
    for number in islice(linking, 4 * limits.LINKS.most):
        inside = names[number : number + _PIECES_IN_LINK] if names[number] == "a" else []
        end = number + inside.index("/a") + 1 if "/a" in inside else 0
        links.append(Link(target(number), "".join(texts[number + 1 : end]).strip(), base))
    return links


def _unescaped(text: str) -> str:
    return unescape(_LONG_NUMBER.sub("", text.replace("&nbsp;", " "))) if "&" in text else text
