"""Who a message is from and to, and what the receiving servers made of that claim."""

import re

from spamnb.mail.headers import Headers
from spamnb.memo import Memo

_LONGEST_HEADER = 20_000
# A display name or a comment can hold anything, an address or a verdict included.
_NOT_SYNTAX = re.compile(rb'"(?:[^"\\]|\\.)*+"?|\((?:[^()\\]|\\.|\((?:[^()\\]|\\.)*+\)?)*+\)?')
_ADDRESS = re.compile(rb"\s*+([^\s<>@,;:]{1,200}@[^\s<>@,;:]{1,255})\s*")
_ANGLED = re.compile(rb"<([^<>]*)>")
_CHECK = re.compile(rb"(?:^|[;\s])(spf|dkim|dmarc)(?:result)?\s*+=\s*+(?:hard)?([a-z]+)")
_FAILURE = re.compile(rb";\s*+(spf|dkim|dmarc)=(fail)\b")
_FAILURES = (b"fail", b"softfail")


def addresses(headers: Headers, *names: bytes) -> list[bytes]:
    """Return the addresses in every header of these names, in lower case."""
    return [address for value in _values(headers, names) for address in _ADDRESSES[value]]


def _in_value(value: bytes) -> list[bytes]:
    found = []
    for mailbox in _NOT_SYNTAX.sub(b" ", value.lower()).replace(b";", b",").split(b","):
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


def checks(headers: Headers) -> list[list[tuple[bytes, bytes]]]:
    """Return each Authentication-Results header as pairs such as (b"spf", b"fail")."""
    values = headers.values.get(b"authentication-results", ())
    # A sender's address is quoted in it, and a bracket there must not hide the failure after it.
    return [
        _CHECK.findall(_NOT_SYNTAX.sub(b" ", value)) + _FAILURE.findall(value)
        for value in map(bytes.lower, values)
    ]


def is_forged(headers: Headers) -> bool:
    """Tell whether sender checks say that From is false.

    Forwarding breaks SPF, so a pass excuses a failure, but only in the same header: a sender can
    add headers of their own.
    """
    for results in checks(headers):
        failed = {check for check, result in results if result in _FAILURES}
        is_excused = (b"dkim", b"pass") in results or (b"dmarc", b"pass") in results
        if b"dmarc" in failed or (failed and not is_excused):
            return True
    return False


def _values(headers: Headers, names: tuple[bytes, ...]) -> list[bytes]:
    return [value[:_LONGEST_HEADER] for name in names for value in headers.values.get(name, ())[:9]]
