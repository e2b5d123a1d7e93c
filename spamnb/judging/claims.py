"""Who a message says it is from, and whether the user's server has proved that.

The ledger keeps a claim for each message. Addresses, names and domains are in it only as keys.
"""

import re
from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from spamnb.mail import addresses, authentication
from spamnb.mail.headers import Headers, Message
from spamnb.tokens import hosts, likeness

_SHORTEST_BRAND = 4  # letters. A shorter one is part of too many honest names.
_AUTOMATIC = re.compile(rb"auto-(?:replied|generated|notified)|auto_reply|multipart/report")
_LEAVING = re.compile(
    rb"(?:re:\s*)?(?:unsub|d\S{1,2}s(?:inscri|abonne)|abmeld|abbestell|(?:remove(?: me)?|stop)\W*$)"
)
_LEAVING_ADDRESS = re.compile(rb"unsub|opt-?out|(?:^|[-+.])(?:leave|remove)[-+@]")


class Proof(Enum):
    """What the user's server says of a claim."""

    PROVEN = auto()  # a check passed, for the domain in From
    UNPROVEN = auto()  # it was checked, and nothing passed for that domain
    FAILED = auto()
    UNCHECKED = auto()  # the server that took it in does no checks


class Claim(NamedTuple):
    """The sender of one message. A key of 0 stands for something that the message lacks."""

    address: int
    domain: int = 0  # the registered one, so that mail.example.org is example.org
    person: int = 0  # the display name, if it could be a person's
    likenesses: tuple[int, ...] = ()  # of the domain, if the display name is the domain's own
    is_list: bool = False  # a mailing list has put its own address in From
    is_reported_forged: bool = False
    receiver: int = 0  # the domain of the server that took it in
    envelope: int = 0  # the domain that takes its bounces
    # For each check: who reports it, and "proof", or else its result.
    checks: tuple[tuple[str, str], ...] = ()

    @property
    def author(self) -> int:
        """The domain, if it writes under its own name as a shop does, and otherwise the address."""
        return self.domain if self.likenesses else self.address


class Recipients(NamedTuple):
    """What is kept of a message that the user sent."""

    own: tuple[int, ...]
    addresses: tuple[int, ...] = ()
    people: tuple[int, ...] = ()
    message_ids: tuple[int, ...] = ()


def key_of(name: bytes, kind: bytes = b"") -> int:
    """Return the key of an address or a Message-ID, or of another kind of name."""
    return xxh3_64_intdigest(kind + name) >> 1 if name else 0


def domain_key(host: bytes) -> int:
    """Return the key of a host's registered domain."""
    return key_of(host and hosts.owner(host), b"domain ")


def person_key(name: str) -> int:
    """Return the key of a display name that could be a person's, in either order."""
    return key_of(likeness.of_person(name), b"person ")


def brand_key(outline: bytes) -> int:
    """Return the key of a brand's outline."""
    return key_of(outline, b"brand ") if len(outline) >= _SHORTEST_BRAND else 0


def claim_of(message: Message) -> Claim:
    """Return what a message claims. One with several addresses in From claims nothing."""
    headers = message.headers
    author = addresses.author(headers) or b""
    host, name = author.partition(b"@")[2], addresses.display_name(headers.first(b"from"))
    brand = likeness.of_domain(hosts.owner(host)) if host else b""
    is_own_name = len(brand) >= _SHORTEST_BRAND and brand in likeness.in_name(name)
    envelope = b"".join(addresses.addresses(headers, b"return-path")[:1]) or author
    return Claim(
        key_of(author),
        domain_key(host),
        person_key(name),
        tuple(map(brand_key, likeness.with_slips(brand))) if is_own_name else (),
        _is_list(headers, author),
        authentication.is_reported_forged(headers),
        key_of(hosts.ending(authentication.receiver(headers)), b"server "),
        key_of(hosts.ending(envelope.partition(b"@")[2])),
        tuple(
            dict.fromkeys(_summary(each, host) for each in authentication.topmost_checks(message))
        ),
    )


def _summary(check: authentication.Check, host: bytes) -> tuple[str, str]:
    """Return who reports a check, and what it found.

    Below the topmost header, the reporter is a server together with a method, as in "mx dkim".
    A sender can add headers there, so a server is trusted only for the methods it often reports.
    """
    reporter = check.server if check.is_topmost else f"{check.server} {check.method}"
    domain = check.domain or host * (check.method == "dmarc")
    if check.result == b"pass":
        return reporter, "proof" if domain and hosts.same_owner(domain, host) else "pass"
    return reporter, "fail" if authentication.is_failure(check.result) else "none"


def _is_list(headers: Headers, author: bytes) -> bool:
    """Tell a post whose From is the very address that it was posted to."""
    is_post = b"list-id" in headers.values or b"list-post" in headers.values
    return is_post and (
        author in addresses.addresses(headers, b"to", b"cc", b"x-beenthere")
        or b"mailto:%b" % author in headers.first(b"list-post").lower()
    )


def server_of(reporter: str) -> str:
    """Return a reporter's name without its method."""
    return re.sub(r" (?:spf|dkim|dmarc)$", "", reporter)


def proof_of(
    claim: Claim, learned: Collection[str], chosen: Collection[str] | None, *, is_checked: bool
) -> Proof:
    """Weigh a claim by the reporters that were `learned`, unless the user has `chosen` servers.

    `is_checked` says that the server which took this message in is known to check senders.
    """

    def is_trusted(reporter: str) -> bool:
        if chosen is None:
            return reporter in learned
        server = "." + server_of(reporter)
        return server.endswith(tuple("." + authentication.server_name(name) for name in chosen))

    results = {result for reporter, result in claim.checks if is_trusted(reporter)}
    if "proof" in results:
        return Proof.PROVEN
    if "fail" in results or claim.is_reported_forged:
        return Proof.FAILED
    return Proof.UNPROVEN if results or (is_checked and chosen != ()) else Proof.UNCHECKED


def recipients_of(message: Message) -> Recipients:
    """Note whom the user wrote to. An automatic reply or a request to leave is not writing."""
    headers = message.headers
    own = tuple(map(key_of, addresses.addresses(headers, b"from")))
    kinds = b" ".join(map(headers.first, (b"auto-submitted", b"precedence", b"content-type")))
    is_automatic = _AUTOMATIC.search(kinds.lower()) or b"x-autoreply" in headers.values
    opening = message.data[message.body_start :][:200].strip().partition(b"\n")[0]
    if is_automatic or any(_LEAVING.match(t.lower()) for t in (headers.first(b"subject"), opening)):
        return Recipients(own)
    named = [
        (name, address)
        for name, address in addresses.named(headers, b"to", b"cc", b"bcc")
        if not _LEAVING_ADDRESS.search(address)
    ]
    return Recipients(
        own,
        tuple(key_of(address) for _name, address in named),
        tuple(filter(None, (person_key(name) for name, _address in named))),
        tuple(map(key_of, addresses.message_ids(headers, b"message-id"))),
    )
