"""Signs of deceit. They can count against a message, never for it."""

import re
from collections.abc import Iterator
from itertools import chain

from spamnb import limits
from spamnb.mail import authentication
from spamnb.mail.content import Content
from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Headers
from spamnb.tokens import hosts, urls
from spamnb.tokens.view import View

_NO_PASS = (b"fail", b"softfail", b"none", b"neutral", b"permerror", b"temperror")
_HOST_AS_TEXT = re.compile(rb"(https?://|(?=www\.))?((?:[a-z0-9-]+\.)+[a-z]{2,20})(?:[/:?]\S*)?")
_NAMED_HOST = re.compile(rb"(?:[a-z0-9-]{2,63}\.){1,5}[a-z]{2,20}")
_LONGEST_PREVIEW = 250  # newsletters hide a line about this long for the inbox list
_FEW_WORDS = 20


def warnings(view: View) -> Iterator[bytes]:
    """Yield the signs in the headers, the links and the body."""
    signs = (
        *_in_headers(view.headers),
        *_in_links(view.content, view.urls),
        *_in_body(view.content, len(view.body_words)),
        *(f"cut short: {limit}" for limit in view.content.cut_short),
    )
    return map(str.encode, signs)


def _in_headers(headers: Headers) -> Iterator[str]:
    """Yield failed sender checks, and names at odds with the sender's address."""
    # Anyone can write "pass", so only failures are evidence.
    for check, result in chain.from_iterable(authentication.all_results(headers)):
        if result in _NO_PASS:
            yield f"{check.decode()}={result.decode()}"
    name, sender = _name_and_host(headers.first(b"from"))
    if not sender:
        return
    if b"." in name:
        local = headers.first(b"from").lower().rpartition(b"<")[2].partition(b"@")[0]
        for host in _NAMED_HOST.findall(name.rpartition(b"@")[2]):
            is_host = b"@" in name or (hosts.has_public_suffix(host) and host not in local)
            if is_host and not hosts.same_owner(host, sender):
                yield "display name names another domain"
    reply_to = _name_and_host(headers.first(b"reply-to"))[1]
    if reply_to and not hosts.same_owner(reply_to, sender) and b"list-id" not in headers.values:
        yield "reply-to in another domain"
    if _is_international(sender):
        yield "sender at an IDN host"


def _name_and_host(value: bytes) -> tuple[bytes, bytes]:
    name, _, address = value[:500].rpartition(b"<")
    host = address.partition(b"@")[2].partition(b">")[0].partition(b" ")[0]
    return decode_header(name).lower().encode(), host.lower()


def _in_links(content: Content, found: list[urls.Url]) -> Iterator[str]:
    """Yield the ways in which links hide where they go."""
    for link in content.links[: limits.LINKS.most]:
        shown = "." in link.text and _HOST_AS_TEXT.fullmatch(link.text[:300].lower().encode())
        if shown and (shown[1] is not None or hosts.has_public_suffix(shown[2])):
            steps = urls.resolve(link.target, link.base)
            # A file may well be linked by its own name, such as notes.md.
            is_file = shown[1] is None and any(url.path.endswith(b"/" + shown[2]) for url in steps)
            if (
                steps
                and not is_file
                and not any(hosts.same_owner(shown[2], url.host) for url in steps)
            ):
                yield "link text names another host"
    for url in found:
        if _is_international(url.host):
            yield "link to an IDN host"
        if url.host.replace(b".", b"").isdigit():
            yield "link to an IP address"
        if url.is_disguised:
            yield "link with a disguised host"


def _is_international(host: bytes) -> bool:
    return b"xn--" in host or not host.isascii()


def disguises(view: View) -> Iterator[bytes]:
    """Yield the ways in which the text reads differently to a person and to a program."""
    yield from map(str.encode, view.content.tricks)
    if view.content.split_words > 2:
        yield b"words split by tags"


def _in_body(content: Content, word_count: int) -> Iterator[str]:
    """Yield the ways in which the body keeps its message from a filter."""
    if content.hidden_length > _LONGEST_PREVIEW:
        yield "hidden text"
    if word_count < _FEW_WORDS and (
        content.has_image
        or any(part.media_type.startswith("image/") for part in content.attachments)
    ):
        yield "image with little text"
