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
from spamnb.tokens import hosts, likeness, style, words
from spamnb.tokens.view import View

_SENDER = (b"from", b"reply-to", b"sender")
_RECIPIENTS = (b"to", b"cc")
_OTHER = tuple(b"organization x-mailer user-agent x-mimeole list-id precedence x-priority".split())
_STRUCTURAL = frozenset(
    b"""date subject message-id in-reply-to references errors-to importance x-msmail-priority
    list-unsubscribe list-post x-originating-ip x-sender thread-index x-accept-language
    mail-followup-to content-language dkim-signature feedback-id auto-submitted
    disposition-notification-to""".split()
).union(_SENDER, _RECIPIENTS, _OTHER)

_MIXED_RUN = re.compile(rb"[9Aa]+")
_SELECTOR = re.compile(rb"(?:^|;)\s*+s=([\w.-]+)")
_SIGNERS = {
    b"dkim-signature": re.compile(rb"(?:^|;)\s*+d=([\w.-]+)"),
    b"return-path": re.compile(rb"^[^@]*+@([\w.-]+)"),
    b"list-unsubscribe": re.compile(rb"(?://|@)([\w.-]+)"),
}


def sender(view: View) -> list[bytes]:
    """Return the names, addresses and domains of whoever claims to have sent it."""
    return _named(view.headers, _SENDER)


def other(view: View) -> list[bytes]:
    """Return the mailing list and the mail program."""
    return _named(view.headers, _OTHER)


def recipients(view: View) -> list[bytes]:
    """Return the names, addresses and domains that it is addressed to."""
    return _named(view.headers, _RECIPIENTS)


def domain(view: View) -> list[bytes]:
    """Return the form of the sender's address, which says something even of a new sender."""
    return _FORMS[view.author + b" " + view.headers.first(b"from")]


def _form(sender: bytes) -> Iterator[bytes]:
    author, _, mailbox = sender.partition(b" ")
    local, _, host = author.partition(b"@")
    if not host:
        return
    registered = hosts.owner(host)
    label, _, ending = registered.partition(b".")
    yield b"ends in ." + ending
    yield b"%d subdomains" % min(host.count(b".") - registered.count(b"."), 2)
    yield b"from %d letters" % (min(len(label) // 4, 4) * 4)
    yield b"domain like " + style.squeeze(style.shape(label))[:4]
    yield b"user like " + style.squeeze(style.shape(local))[:4]
    if host != registered:
        yield b"starts with " + host.partition(b".")[0]
    name, brand = addresses.display_name(mailbox), likeness.of_domain(registered)
    outlines = likeness.in_name(name)
    if not name or brand in outlines:
        yield b"named as its domain" if name else b"no name"
    else:
        is_akin = any(len(each) > 3 and each in brand for each in outlines)
        yield b"named like its domain" if is_akin else b"named unlike its domain"


_FORMS: Memo[bytes, list[bytes]] = Memo(lambda sender: list(_form(sender)))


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
    # A document's type is left out, since it is among the attachments, which earn no credit.
    kinds = (text.media_type for text in view.content.texts if text.media_type.startswith(b"text/"))
    return [*kinds, b"mime-version:" + version]


def signers(view: View) -> Iterator[bytes]:
    """Yield who signed it and takes its bounces and unsubscriptions, and if that is its author."""
    headers = view.headers
    author = view.author.partition(b"@")[2]
    for name, pattern in _SIGNERS.items():
        for host in pattern.findall(b";".join(headers.values.get(name, ()))[:8000].lower())[:4]:
            if not view.route.is_own(host):
                yield from (name + b":" + domain for domain in hosts.with_parents(host)[:-1])
                yield name + (b" agrees" if hosts.same_owner(host, author) else b" differs")
    signatures = b";".join(headers.values.get(b"dkim-signature", ()))[:8000].lower()
    yield from (b"selector " + name for name in _SELECTOR.findall(signatures)[:4])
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
