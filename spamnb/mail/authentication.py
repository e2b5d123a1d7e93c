"""What the receiving server found when it checked a sender, from Authentication-Results.

The libraries for this header follow RFC 8601 to the letter, and so reject what Microsoft and
Yahoo write.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spamnb.mail.addresses import without_comments
from spamnb.mail.headers import Headers, Message

NAMELESS = "(no name)"  # Microsoft's header names no server

_RESULTS_OR_HOP = re.compile(
    rb"\n(authentication-results|received)[ \t]*:(.*+(?:\n[ \t].*+)*+)", re.IGNORECASE
)
_SERVER = re.compile(rb"\s*+([\w.-]++)(?:/[^\s;]*+)?+[\s\d]*+(?:;|\Z)")
_CHECK = re.compile(rb"(?:^|[;\s])(spf|dkim|dmarc)(?:result)?\s*+=\s*+(?:hard)?([a-z]+)")
_FAILURE = re.compile(rb";\s*+(spf|dkim|dmarc)=(fail)\b")
_DOMAINS = {
    method: re.compile(rb"(?:^|\s)(?:%b)=(?:[^\s@]*+@)?+([\w.-]++)(?!\S)" % properties)
    for method, properties in (
        (b"spf", rb"smtp\.mailfrom"),
        (b"dkim", rb"header\.[di]"),
        (b"dmarc", rb"header\.from"),
    )
}
_RECEIVER = re.compile(rb"from\s.*?\sby\s+([\w-]+(?:\.[\w-]+)+)(?:.*?\swith\s+(\w+))?")
_FAILURES = (b"fail", b"softfail")
_MOST_HEADERS, _LONGEST = 10, 4000


class Check(NamedTuple):
    """One result, such as a pass of DKIM for example.org."""

    server: str  # with # for each number, since providers run many alike
    is_topmost: bool
    method: str
    result: bytes
    domain: bytes


def topmost_checks(message: Message) -> Iterator[Check]:
    """Yield the results in the first run of such headers, which only the last server can start.

    A sender can add headers to the end of that run, so each method counts only where it is first.
    """
    if b"authentication-results" not in message.headers.values:
        return
    reported: set[bytes] = set()
    count = 0
    for name, value in _RESULTS_OR_HOP.findall(b"\n" + message.data[: message.body_start]):
        if name.lower() == b"received" and not count:
            continue
        if name.lower() == b"received" or (count := count + 1) > _MOST_HEADERS:
            return
        text = without_comments(value[:_LONGEST].lower())
        named = _SERVER.match(text)
        server = server_name(named[1].decode()) if named else NAMELESS
        clauses = [(found, each) for each in text.split(b";") if (found := _CHECK.search(each))]
        for found, clause in clauses:
            if found[1] not in reported:
                domain = _DOMAINS[found[1]].search(clause)
                yield Check(
                    server, count == 1, found[1].decode(), found[2], domain[1] if domain else b""
                )
        reported.update(found[1] for found, _clause in clauses)


def server_name(name: str) -> str:
    """Return a server's name without the numbers that tell it from its twins."""
    return re.sub(r"\d+", "#", name.lower())


def receiver(headers: Headers) -> bytes:
    """Return the host that last took a message from another, unless the sender had logged in."""
    for value in headers.values.get(b"received", ())[:_MOST_HEADERS]:
        found = _RECEIVER.match(value[:1000].lower())
        if found and not (protocol := found[2] or b"").startswith(b"lmtp"):
            return b"" if protocol in (b"esmtpa", b"esmtpsa") else found[1]
    return b""


def all_results(headers: Headers) -> list[list[tuple[bytes, bytes]]]:
    """Return each such header, whoever wrote it, as pairs such as (b"spf", b"fail")."""
    values = headers.values.get(b"authentication-results", ())
    # A sender's address is quoted in it, and a bracket there must not hide the failure after it.
    return [
        _CHECK.findall(without_comments(value)) + _FAILURE.findall(value)
        for value in map(bytes.lower, values)
    ]


def is_failure(result: bytes) -> bool:
    """Tell a result that speaks against the sender from one that only lacks an answer."""
    return result in _FAILURES


def is_reported_forged(headers: Headers) -> bool:
    """Tell whether any such header says that From is false. It serves where none is trusted.

    Forwarding breaks SPF, so a pass excuses a failure, but only in the same header.
    """
    for results in all_results(headers):
        failed = {check for check, result in results if is_failure(result)}
        is_excused = (b"dkim", b"pass") in results or (b"dmarc", b"pass") in results
        if b"dmarc" in failed or (failed and not is_excused):
            return True
    return False
