"""Tokens from headers.

Only the headers named here are evidence. That keeps out every other filter's verdict and
whatever delivery agents and mail clients add, including the ones not yet invented.
"""

import re
from collections.abc import Iterator

from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Headers
from spamnb.tokens import hosts, style, words
from spamnb.tokens.memo import Memo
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
_PROTOCOL = re.compile(rb" with ([a-z]{1,12})")
_HOST_CHARACTERS = bytes(c if bytes([c]).isalnum() or c in b".-" else 32 for c in range(256))
_DOT = ord(".")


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
    return [*view.content.text_types, b"mime-version:" + version]


def route(view: View) -> list[bytes]:
    """Return the hosts that relayed it, with their domains and networks."""
    # A hop by LMTP is the delivery agent's own.
    hops = [hop for hop in view.headers.values.get(b"received", ()) if b"LMTP" not in hop]
    text = b" ".join(hops).lower()
    found = [b"with " + protocol for protocol in dict.fromkeys(_PROTOCOL.findall(text))]
    for name in dict.fromkeys(text.translate(_HOST_CHARACTERS).split()):
        if _DOT in name:
            found += hosts.with_parents(name)
    return found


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
