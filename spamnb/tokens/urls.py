"""Finding links, and resolving them as a browser would. Nothing is ever fetched."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from spamnb import limits
from spamnb.mail.content import Content
from spamnb.tokens import hosts

# ASCII and the European alphabets only: Chinese text follows a link without a space.
_REST = r"[!#-&(-;=?-~\xc0-\u052f]{1,1000}"
_WITH_SCHEME = re.compile(rf"://{_REST}")
_WWW = re.compile(rf"www\.(?<![\w/.@-]....){_REST}")
_BEFORE_PATH = re.compile(r"\.[a-z]{2,12}/")
_BARE = re.compile(rf"(?<![\w/.:@=-])(?:[a-z0-9-]++\.)++[a-z]++(?:/(?:{_REST})?|$)", re.IGNORECASE)
_PLAIN = re.compile(r"https?://((?:[a-z0-9-]++\.)++[a-z]++)([/?#].*)?")
_AUTHORITY = re.compile(r"[^/\\]*+[/\\]*+([^/?#\\]*+)")
_WRAPPED = re.compile(r"(?:[=/]|/__)(https?:/.*?)(?:__;|&|$)", re.IGNORECASE)
_NOWHERE = "nowhere.invalid"
_MOST_WRAPPERS, _LONGEST = 3, 2000


class Url(NamedTuple):
    """The pieces of a link, in lower case."""

    host: bytes
    path: bytes
    is_disguised: bool = False  # by a user name, or by escapes in the host


def resolve(target: str, base: str = "") -> list[Url]:
    """Return where a link goes, and then each target that is wrapped in it."""
    return _resolve(target[:_LONGEST], base[:_LONGEST])


@lru_cache(maxsize=512)
def _resolve(target: str, base: str) -> list[Url]:
    found: list[Url] = []
    target = target.strip().lower()
    while len(found) <= _MOST_WRAPPERS and (url := _parse(target, base)):
        found.append(url)
        if b"http" not in url.path:
            break
        from urllib.parse import unquote

        path = url.path.decode()
        if "-3a__" in path:  # urldefense writes its escapes this way
            path = path.replace("-", "%").replace("_", "/")
        wrapped = _WRAPPED.search(path.replace("%3a", ":", 1).replace("%2f", "/"))
        target, base = unquote(wrapped[1]) if wrapped else "", ""
    return found


def _parse(target: str, base: str) -> Url | None:
    if plain := _PLAIN.fullmatch(target):  # most links, and they need no library
        return Url(plain[1].encode(), (plain[2] or "").encode())
    if not target or target.startswith(("mailto:", "tel:", "cid:", "data:", "#")):
        return None
    from upa_url import URL

    # A message has no address of its own, so clients take what looks like a host for one.
    bare = not base and _BARE.match(target)
    is_host = bare and (
        target.startswith("www.") or hosts.has_public_suffix(target.partition("/")[0].encode())
    )
    url = URL.parse("//" * bool(is_host) + target, base or f"https://{_NOWHERE}")
    if url is None or (host := url.hostname.rstrip(".")) in ("", _NOWHERE):
        return None
    authority = _AUTHORITY.match(target)
    is_disguised = bool(url.username or (authority and "%" in authority[1] and host not in base))
    return Url(host[:100].encode(), (url.pathname + url.search).lower().encode(), is_disguised)


def found_in(content: Content) -> list[Url]:
    """Return the distinct links and image sources, those in plain text too."""
    targets = dict.fromkeys((link.target, link.base) for link in content.links)
    for text in content.texts:
        written = islice(_written_in(text.whole), max(limits.LINKS.most + 1 - len(targets), 0))
        targets.update(((target.rstrip(".,;:!?)]"), ""), None) for target in written)
    content.is_within(limits.LINKS, len(targets))
    return [url for target in islice(targets, limits.LINKS.most) for url in resolve(*target)]


def _written_in(text: str) -> Iterator[str]:
    yield from ("http" + found[0] for found in _WITH_SCHEME.finditer(text))
    yield from (found[0] for found in _WWW.finditer(text))
    for ending in islice(_BEFORE_PATH.finditer(text), limits.LINKS.most):
        start = max(ending.start() - 100, 0)
        before = text[start : ending.end()].rsplit(maxsplit=1)[-1]
        if "://" not in before and (
            found := _BARE.search(text, ending.end() - len(before), ending.end() + 100)
        ):
            yield found[0]
