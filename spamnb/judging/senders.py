"""What the user has said about a sender: by writing to them, or in the configuration file."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from spamnb.labels import Verdict
from spamnb.mail import addresses
from spamnb.mail.headers import Headers
from spamnb.settings import Settings


class Correspondents(NamedTuple):
    """Sorted keys of addresses and Message-IDs."""

    written: Sequence[int] = ()  # the recipients and Message-IDs of the mail that the user sent
    barred: Sequence[int] = ()  # the user's own addresses, and those whose mail they junked


class Sent(NamedTuple):
    """What is kept of a message that the user sent."""

    authors: list[int]
    written: list[int]


class Standing(NamedTuple):
    """A rule that holds for a message, and the verdict that it allows at worst, or demands."""

    rule: str
    reason: str
    verdict: Verdict


def key_of(name: bytes) -> int:
    """Return the key of an address or a Message-ID. SQLite's integers hold 63 bits."""
    return xxh3_64_intdigest(name) >> 1


def author_key(headers: Headers) -> int | None:
    """Return the key of whoever wrote a message, unless that is unknown or forged."""
    author = addresses.author(headers)
    return key_of(author) if author and not addresses.is_forged(headers) else None


def sent(headers: Headers) -> Sent:
    """Note the addresses in a message of the user's."""
    written = addresses.addresses(headers, b"to", b"cc", b"bcc")
    written += addresses.message_ids(headers, b"message-id")
    return Sent(
        list(map(key_of, addresses.addresses(headers, b"from"))), list(map(key_of, written))
    )


def standing(headers: Headers, known: Correspondents, settings: Settings) -> Standing | None:
    """Return the rule that holds for a message, if any."""
    if not (settings.allow or settings.deny or known.written):
        return None
    if not (author := addresses.author(headers)):
        return None
    address, is_forged = author.decode(errors="replace"), addresses.is_forged(headers)
    for entry in (address, address[address.index("@") :]):  # the narrower entry wins
        if entry in settings.allow and not is_forged:
            return Standing("allow", f"{entry} is on your allow list", Verdict.HAM)
        if entry in settings.deny:
            return Standing("deny", f"{entry} is on your deny list", Verdict.SPAM)
    is_own = author in addresses.addresses(headers, b"delivered-to", b"x-original-to")
    if is_forged or is_own or _has(known.barred, author):
        return None
    if _has(known.written, author):
        return Standing("correspondent", f"you have written to {address}", Verdict.UNSURE)
    answered = addresses.message_ids(headers, b"in-reply-to", b"references")
    if any(_has(known.written, each) for each in answered):
        return Standing("correspondent", "it answers a message of yours", Verdict.UNSURE)
    return None


def _has(keys: Sequence[int], name: bytes) -> bool:
    row = bisect_left(keys, key := key_of(name))
    return row < len(keys) and keys[row] == key
