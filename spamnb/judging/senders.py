"""What the user's mail and settings say about a sender, and what that does to a verdict."""

import re
import time
from enum import Enum, auto
from typing import NamedTuple

from spamnb.judging import claims
from spamnb.judging.claims import Claim, Proof
from spamnb.mail import addresses
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.settings import DAY, Settings
from spamnb.storage.model_file import Senders, message_key
from spamnb.tokens import hosts, likeness

ANSWERS_LAST = 365  # days. Old Message-IDs lie in public archives, where anyone can cite them.
BARRED = -1.0

_QUOTED_ID = re.compile(rb"\nmessage-id:\s*+(<[^<>\s]{1,900}>)", re.IGNORECASE)
_SEARCHED_IN_BOUNCE, _MOST_IDS = 200_000, 50


class Facts(NamedTuple):
    """One row of what is known: of an address, a domain, a name, a brand or a Message-ID."""

    written: float = 0  # the day on which the user last wrote to it, or BARRED
    kept: float = 0  # proven messages that the user keeps, if they have junked none
    is_known: float = 0  # the user has written to it, or keeps mail from it
    is_checked: float = 0  # a domain that proves its mail, or a server that checks senders


class Effect(Enum):
    """What a rule does."""

    ALLOWS = auto()  # the message is ham
    DENIES = auto()  # it is spam
    PROTECTS = auto()  # it is at worst unsure
    ACCUSES = auto()  # it is never ham, and nearer to spam
    WARNS = auto()  # the same, but this alone junks nothing: friends do change their addresses


class Standing(NamedTuple):
    """A rule that holds for a message."""

    rule: str
    reason: str
    effect: Effect


def standing(message: Message, known: Senders, settings: Settings) -> Standing | None:
    """Return the strongest rule that holds for a message, if any."""
    if not (settings.allow or settings.deny or len(known.table.keys)):
        return None
    claim = claims.claim_of(message)
    author = addresses.author(message.headers) or b""
    proof = proof_of(claim, known, settings)
    return (
        _listed(author.decode(errors="replace"), proof, settings)
        or _corrected(facts(known, message_key(identify(message))))
        or _protected(message, author, claim, proof, known)
        or _posing(message, author, claim, proof, known)
    )


def facts(known: Senders, key: int) -> Facts:
    """Return what is known under a key."""
    return Facts(*known.table.counts_of(key)) if key else Facts()


def proof_of(claim: Claim, known: Senders, settings: Settings) -> Proof:
    """Return what the user's server says of a claim."""
    is_checked = bool(facts(known, claim.receiver).is_checked)
    return claims.proof_of(claim, known.reporters, settings.trusted_servers, is_checked=is_checked)


def is_believed(claim: Claim, proof: Proof, known: Senders) -> bool:
    """Tell whether to believe that a message is from the sender that it names.

    One without proof is believed, unless its domain usually proves its mail.
    """
    if proof == Proof.UNPROVEN:
        return not facts(known, claim.domain).is_checked
    return proof != Proof.FAILED


def _listed(address: str, proof: Proof, settings: Settings) -> Standing | None:
    labels = address.partition("@")[2].split(".")
    # The narrowest entry wins.
    for entry in (address, *("@" + ".".join(labels[start:]) for start in range(len(labels)))):
        if entry in settings.allow and proof in (Proof.PROVEN, Proof.UNCHECKED):
            return Standing("allow", f"{entry} is on your allow list", Effect.ALLOWS)
        if entry in settings.deny:
            return Standing("deny", f"{entry} is on your deny list", Effect.DENIES)
    return None


def _corrected(message: Facts) -> Standing | None:
    if message.is_known:
        return Standing("correction", "you have said that this message is good", Effect.ALLOWS)
    if message.written == BARRED:
        return Standing("correction", "you have said that this message is spam", Effect.DENIES)
    return None


def _protected(
    message: Message, author: bytes, claim: Claim, proof: Proof, known: Senders
) -> Standing | None:
    def protects(reason: str, rule: str = "correspondent") -> Standing:
        return Standing(rule, reason, Effect.PROTECTS)

    def is_recent(message_ids: list[bytes]) -> bool:
        days = (facts(known, claims.key_of(each)).written for each in message_ids[-_MOST_IDS:])
        return max(days, default=0) > time.time() / DAY - ANSWERS_LAST

    if is_recent(_bounced(message, author)):
        return protects("it reports on a message that you sent")
    sender, headers = facts(known, claim.address), message.headers
    is_own = author in addresses.addresses(headers, b"delivered-to", b"x-original-to")
    if not author or is_own or sender.written == BARRED or not is_believed(claim, proof, known):
        return None
    if sender.written and not claim.is_list:
        return protects(f"you have written to {author.decode(errors='replace')}")
    if is_recent(addresses.message_ids(headers, b"references", b"in-reply-to")):
        return protects("it answers a message of yours")
    if proof == Proof.PROVEN and not claim.is_list:
        domain = hosts.owner(author.partition(b"@")[2])
        for name, kept in ((domain, facts(known, claim.domain).kept), (author, sender.kept)):
            if kept:
                count = f"{kept:,.0f} message" + "s" * (kept > 1)
                reason = (
                    f"signed by {name.decode(errors='replace')}, from which you have kept {count}"
                )
                return protects(reason, "known-sender")
    return None


def _bounced(message: Message, author: bytes) -> list[bytes]:
    """Return the Message-IDs that a report of failed delivery quotes."""
    headers = message.headers
    is_report = (
        headers.first(b"return-path") == b"<>"
        or headers.first(b"content-type").lower().startswith(b"multipart/report")
        or author.startswith((b"mailer-daemon@", b"postmaster@"))
    )
    start = message.body_start - 1
    return _QUOTED_ID.findall(message.data, start, start + _SEARCHED_IN_BOUNCE) if is_report else []


def _posing(
    message: Message, author: bytes, claim: Claim, proof: Proof, known: Senders
) -> Standing | None:
    def is_known(key: int) -> bool:
        return bool(facts(known, key).is_known)

    def poses(reason: str, effect: Effect = Effect.ACCUSES) -> Standing:
        return Standing("posing", reason, effect)

    # Lists and services that the user keeps mail from pass on other people's names honestly.
    if is_known(claim.address):
        return None
    name = addresses.display_name(message.headers.first(b"from"))
    for named in hosts.ADDRESS.finditer(name.lower().encode()):
        if named[0] != author and is_known(claims.key_of(named[0])):
            return poses(f"shows {named[0].decode()} as its name, but is not from that address")
    if is_known(claim.person) and not claim.is_list:
        return poses(f"uses {name}'s name, but is not from their address", Effect.WARNS)
    host = author.partition(b"@")[2]
    if is_known(claim.domain) and facts(known, claim.domain).kept:
        return None
    own = likeness.of_domain(hosts.owner(host)) if is_known(claim.domain) else b""
    if any(is_known(claims.brand_key(each)) for each in likeness.in_name(name) - {own}):
        # Honest firms have second domains, named after themselves.
        effect = Effect.WARNS if claim.likenesses else Effect.ACCUSES
        return poses(f'calls itself "{name}", but is not from that sender\'s domain', effect)
    outlines = likeness.in_host(host).union(
        likeness.with_slips(likeness.of_domain(hosts.owner(host)))
    )
    if not own and any(is_known(claims.brand_key(each)) for each in outlines):
        return poses(f"is from {host.decode(errors='replace')}, which imitates a known sender")
    return None
