"""Tokens from headers.

Only the headers named here are evidence. That keeps out every other filter's verdict and
whatever delivery agents and mail clients add, including the ones not yet invented.
"""

import re
from collections.abc import Iterator

from spamnb.mail import addresses
from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Headers
from spamnb.memo import Memo
from spamnb.tokens import hosts, style, words
from spamnb.tokens.view import View

_SENDER = (b"from", b"reply-to", b"sender")
_OTHER = tuple(
    b"to cc organization x-mailer user-agent x-mimeole list-id precedence x-priority".split()
)
_STRUCTURAL = frozenset(
    b"""date subject message-id in-reply-to references errors-to importance x-msmail-priority
    list-unsubscribe list-post x-originating-ip x-sender thread-index x-accept-language
    mail-followup-to content-language dkim-signature feedback-id auto-submitted
    disposition-notification-to""".split()
).union(_SENDER, _OTHER)

_MIXED_RUN = re.compile(rb"[9Aa]+")
_SIGNERS = {
    b"dkim-signature": re.compile(rb"(?:^|;)\s*+d=([\w.-]+)"),
    b"return-path": re.compile(rb"^[^@]*+@([\w.-]+)"),
    b"list-unsubscribe": re.compile(rb"(?://|@)([\w.-]+)"),
}


def sender(view: View) -> list[bytes]:
    """Return the names, addresses and domains of whoever claims to have sent it."""
    return _named(view.headers, _SENDER)


def other(view: View) -> list[bytes]:
    """Return the recipients, mailing list and mail program."""
    return _named(view.headers, _OTHER)


def _named(headers: Headers, names: tuple[bytes, ...]) -> list[bytes]:
    found: list[bytes] = []
    for name in names:
        if name in headers.values:
            found += _LINE_TOKENS[name + b":" + headers.first(name)]
    return found


def _line_tokens(line: bytes) -> list[bytes]:
    name, _, value = line.partition(b":")
    found = words.of(decode_header(value))
    for address in hosts.ADDRESS.finditer(value.lower()):
        found += address[0], b"@" + address[1]
    prefix = name + b":"
    return [prefix + token for token in found or [b""]]


_LINE_TOKENS = Memo(_line_tokens)


def formats(view: View) -> list[bytes]:
    """Return the types of the parts shown, and the MIME-Version, which some programs sign."""
    version = view.headers.first(b"mime-version")[:60].lower()
    return [*(text.media_type for text in view.content.texts), b"mime-version:" + version]


def signers(view: View) -> Iterator[bytes]:
    """Yield who signed it and takes its bounces and unsubscriptions, and if that is its author."""
    headers = view.headers
    author = (addresses.author(headers) or b"").partition(b"@")[2]
    for name, pattern in _SIGNERS.items():
        for host in pattern.findall(b";".join(headers.values.get(name, ()))[:8000].lower())[:4]:
            if not view.route.is_own(host):
                yield from (name + b":" + domain for domain in hosts.with_parents(host)[:-1])
                yield name + (b" agrees" if hosts.same_owner(host, author) else b" differs")
    if view.urls and author:
        agrees = any(hosts.same_owner(url.host, author) for url in view.urls[:50])
        yield b"links agree" if agrees else b"links differ"


def structure(view: View) -> Iterator[bytes]:
    """Yield the marks of the sending program: which headers, their order, their shapes."""
    headers = view.headers
    names = [name for name in headers.values if name in _STRUCTURAL]
    yield from names
    yield from words.pairs(names)
    if message_id := headers.first(b"message-id")[:200]:
        local, _, host = message_id.partition(b"@")
        shape = style.shape(local)
        yield b"message-id like " + shape
        yield b"message-id roughly " + _MIXED_RUN.sub(lambda run: b"%d" % len(run[0]), shape)
        for domain in hosts.with_parents(host.rstrip(b">").lower()):
            yield b"message-id at " + domain
    if date := headers.first(b"date")[:60]:
        yield b"date like " + style.shape(date)
        yield b"date zone " + date.rpartition(b":")[2][2:].strip()
    for name in (b"from", b"to"):
        if value := headers.first(name)[:80]:
            yield name + b" like " + _MIXED_RUN.sub(b"a", style.shape(value))[:20]
