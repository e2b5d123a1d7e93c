"""Who a message is from and to."""

import re
from functools import lru_cache

from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Headers
from spamnb.memo import Memo

_LONGEST_HEADER = 20_000
# A display name or a comment can hold anything, an address or a verdict included.
_NOT_SYNTAX = re.compile(rb'"(?:[^"\\]|\\.)*+"?|\((?:[^()\\]|\\.|\((?:[^()\\]|\\.)*+\)?)*+\)?')
_ADDRESS = re.compile(rb"\s*+([^\s<>@,;:]{1,200}@[^\s<>@,;:]{1,255})\s*")
_ANGLED = re.compile(rb"<([^<>]*)>")
_MAILBOX = re.compile(rb'(?:%b|[^,;"(])++' % _NOT_SYNTAX.pattern)


def without_comments(value: bytes) -> bytes:
    """Return a header's value without its comments and quoted strings."""
    return _NOT_SYNTAX.sub(b" ", value)


@lru_cache(maxsize=256)
def display_name(mailbox: bytes) -> str:
    """Return the name that a mail program shows for an address."""
    return " ".join(decode_header(mailbox[:1000].rpartition(b"<")[0]).strip("\"' \t").split())


def named(headers: Headers, *names: bytes) -> list[tuple[str, bytes]]:
    """Return the addresses in these headers, each after its display name."""
    mailboxes = (each for value in _values(headers, names) for each in _MAILBOX.findall(value))
    return [(display_name(each), address) for each in mailboxes for address in _in_value(each)]


def addresses(headers: Headers, *names: bytes) -> list[bytes]:
    """Return the addresses in every header of these names, in lower case."""
    return [address for value in _values(headers, names) for address in _ADDRESSES[value]]


def _in_value(value: bytes) -> list[bytes]:
    found = []
    for mailbox in without_comments(value.lower()).replace(b";", b",").split(b","):
        for candidate in _ANGLED.findall(mailbox) or [mailbox.rpartition(b":")[2]]:
            if address := _ADDRESS.fullmatch(candidate):
                found.append(address[1].rstrip(b"."))
    return found


_ADDRESSES = Memo(_in_value)


def author(headers: Headers) -> bytes | None:
    """Return the address in From. A message that names several has no author that we trust."""
    found = set(addresses(headers, b"from"))
    return found.pop() if len(found) == 1 else None


def message_ids(headers: Headers, *names: bytes) -> list[bytes]:
    """Return the Message-IDs in these headers, with their brackets."""
    return [b"<%b>" % one for value in _values(headers, names) for one in _ANGLED.findall(value)]


def _values(headers: Headers, names: tuple[bytes, ...]) -> list[bytes]:
    return [value[:_LONGEST_HEADER] for name in names for value in headers.values.get(name, ())[:9]]
