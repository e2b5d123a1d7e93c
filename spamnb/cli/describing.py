"""Plain words for the evidence that is not a word."""

import re

from spamnb.judging.evidence import Evidence, Seen
from spamnb.judging.reasons import Reason
from spamnb.tokens.fields import Kind

_HOST = r"([\w-]+(?:[.:][\w-]+)+\.?)"
# A token, as "field token", and what it means. Those that name someone are worth more to a reader.
_NAMING = {
    r"sender from:(.+@.+)": r"the sender \1",
    r"sender from:@(.+)": r"a sender at \1",
    r"sender from:(\w{3,})": r'"\1" in the sender',
    r"sender (?:reply-to|sender):@?(.+\..+)": r"replies going to \1",
    rf"signer dkim-signature:{_HOST}": r"a signature by \1",
    rf"signer return-path:{_HOST}": r"bounces going to \1",
    rf"signer list-unsubscribe:{_HOST}": r"unsubscribing at \1",
    r"route ([\d.]+|.*:.*)": r"a server in the network \1",
    rf"route {_HOST}": r"a server at \1",
    rf"structure message-id at {_HOST}": r"a Message-ID made at \1",
    r"recipient (?:to|cc):(.+@.+)": r"being addressed to \1",
    r"header ([\w-]+):(.{3,})": r'"\2" in its \1 header',
    r"domain ends in (.+)": r"a sender's domain ending in \1",
    r"handover ends in (.+)": r"a server whose name ends in \1",
    r"attachment (.+)": r"an attachment: \1",
}
_GENERAL = {
    r"signer dkim-signature agrees": "a signature by the sender's domain",
    r"signer dkim-signature differs": "a signature by another domain",
    r"signer return-path agrees": "bounces going to the sender's domain",
    r"signer return-path differs": "bounces going to another domain",
    r"signer links agree": "links to the sender's domain",
    r"signer links differ": "no link to the sender's domain",
    r"signer selector (.+)": r'a signing key named "\1"',
    r"domain named (\w+) its domain": r"a sender named \1 its domain",
    r"domain no name": "a sender with no name",
    r"domain starts with (.+)": r"a sender's host starting with \1.",
    r"handover the sender's own": "coming from the sender's own server",
    r"handover another's": "coming from another domain's server",
    r"handover 0 (?:names|domains)": "a server with no name",
    r"handover 1 names": "a server with only one name",
    r"handover 2 names": "a server with two names",
    r"handover 1 domains": "a server named in one domain",
    r"handover \d+ domains": "a server whose names disagree",
    r"(?:handover|route) (\w*smtp\w*)": r"a server that spoke \1",
    r"structure ([\w-]+)": r"having the header \1",
    r"structure ([\w-]+) ([\w-]+)": r"the header \1 before \2",
    r"structure date zone (.+)": r"a date in the time zone \1",
    r"structure ([\w-]+) (?:like|roughly) .*": r"the form of its \1 header",
    r"format text/(.+)": r"a body in \1 text",
    r"layout under 1 words": "having no text",
    r"layout (under \d+ \w+)": r"a length of \1",
    r"layout (\d+) wide": r"lines about \1 characters wide",
}
_WORTH_OF_A_NAME = 4.0
_KINDS = {
    Kind.WORD: "its words",
    Kind.SENDER: "the form of the sender's address",
    Kind.LINK: "the endings of its links",
    Kind.ATTACHMENT: "its attachments",
    Kind.ROUTE: "the names of the sending servers",
    Kind.STYLE: "its capitals, punctuation and layout",
    Kind.STRUCTURE: "which headers it has",
}
_CHECKS = {
    "spf": "the check of its server",
    "dkim": "the check of its signature",
    "dmarc": "the check that the sender is genuine",
}
_TRICKS = {
    "link text names another host": "a link that goes elsewhere than it says",
    "display name names another domain": "a sender's name at odds with the address",
    "reply-to in another domain": "replies going to another domain",
    "sender at an IDN host": "a sender's domain in unusual letters",
    "link to an IDN host": "a link to a domain in unusual letters",
    "link to an IP address": "a link to a bare number, not a name",
    "link with a disguised host": "a link that disguises where it goes",
    "letters written as entities": "letters written as codes",
    "words split by tags": "words broken up by unseen markup",
}


def described(reason: Reason, seen: Seen) -> Reason:
    """Name a reason by its most telling part, and give it the counts of that part."""
    if reason.kind == Kind.LINK and reason.name:
        return reason._replace(name=f"a link to {reason.name}")
    if reason.kind in (Kind.TRICK, Kind.RULE):
        check, _, result = reason.name.partition("=")
        name = reason.name.replace("cut short: over", "not read in full: it has over")
        if check in _CHECKS:
            name = f"{_CHECKS[check]} {'failing' if 'fail' in result else 'giving no answer'}"
        return reason._replace(name=_TRICKS.get(name, name))
    parts = [
        (worth * abs(piece.log_odds), name, piece.messages)
        for piece in reason.pieces
        if piece.log_odds * reason.log_odds > 0 and _counts_agree(piece, seen.learned)
        for worth, meanings in ((_WORTH_OF_A_NAME, _NAMING), (1.0, _GENERAL))
        if (name := _meaning(piece, meanings))
    ]
    _worth, name, messages = max(
        parts, key=lambda part: part[:2], default=(0.0, _KINDS[reason.kind], None)
    )
    is_unnamed = name.startswith("a server ") and not name.startswith(
        ("a server at", "a server in")
    )
    if seen.server and is_unnamed:
        name = f"{seen.server}, {name}"
    return reason._replace(name=name, messages=messages)


def _counts_agree(piece: Evidence, learned: tuple[int, int]) -> bool:
    """Tell whether the counts that a reader is shown lean the same way as the weight."""
    if not piece.messages:
        return True
    lead = piece.messages[0] * learned[1] - piece.messages[1] * learned[0]
    return lead * piece.log_odds > 0


def _meaning(piece: Evidence, meanings: dict[str, str]) -> str:
    for pattern, meaning in meanings.items():
        if found := re.fullmatch(pattern, f"{piece.field} {piece.token[:200]}"):
            return found.expand(meaning)
    return ""
