"""The evidence on a message, gathered into the few reasons that a person would give."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamnb.judging.evidence import Evidence, word_of
from spamnb.tokens import hosts
from spamnb.tokens.fields import KINDS, Kind

_LOPSIDED = 4.0  # a word tells only if one class has it this many times as often
_COMMONPLACE = 0.08  # nor if over this share of the other class has it
_SHORTEST_WORD, _LONG_WORD, _MOST_PHRASES = 4, 5, 2


class Reason(NamedTuple):
    """Some pieces of evidence, added up."""

    kind: Kind
    name: str  # the word, host or trick, where a kind has several
    log_odds: float
    messages: tuple[int, int] | None = None
    typed: str = ""
    pieces: Sequence[Evidence] = ()


def gathered(evidence: Sequence[Evidence], linked: Sequence[bytes]) -> list[Reason]:
    """Return reasons that together hold all the evidence, strongest first."""
    # A host stands for its parent domains.
    host_of = {
        name.decode(errors="replace"): host
        for host in reversed(linked)
        for name in hosts.with_parents(host)
    }
    groups: dict[tuple[Kind, str], list[Evidence]] = defaultdict(list)
    for piece in evidence:
        kind = KINDS.get(piece.field, Kind.RULE)
        name = word_of(piece) if kind in (Kind.WORD, Kind.TRICK, Kind.RULE) else ""
        if kind == Kind.LINK:
            name = host_of.get(piece.token, b"").decode(errors="replace")
        groups[kind, name].append(piece)
    reasons = (
        Reason(
            *key,
            sum(piece.log_odds for piece in pieces),
            next(filter(None, (piece.messages for piece in pieces)), None),
            max(piece.typed for piece in pieces),
            pieces,
        )
        for key, pieces in groups.items()
    )
    return sorted(reasons, key=lambda reason: -abs(reason.log_odds))


def in_brief(reasons: Sequence[Reason]) -> list[Reason]:
    """Return the same total as a few reasons, strongest first: all words are one, and all links.

    Padding only takes back what words gave, and likeness only strengthens what leans to spam, so
    each is counted with what it changes.
    """
    shares = {r.pieces[0].field: r.log_odds for r in reasons if r.kind == Kind.RULE and r.pieces}
    found = [
        reason
        for reason in reasons
        if reason.kind not in (Kind.WORD, Kind.LINK)
        and not any(piece.field in ("padding", "likeness") for piece in reason.pieces)
    ]
    words, links = ([r for r in reasons if r.kind == kind] for kind in (Kind.WORD, Kind.LINK))
    if words:
        found.append(
            Reason(Kind.WORD, "", sum(r.log_odds for r in words) + shares.get("padding", 0))
        )
    if links:
        total = sum(link.log_odds for link in links)
        leading = max(links, key=lambda link: (bool(link.name), link.log_odds * total))
        found.append(leading._replace(log_odds=total))
    leaning = [r for r in found if r.kind != Kind.RULE and r.log_odds > 0]
    factor = 1 + shares.get("likeness", 0) / (sum(r.log_odds for r in leaning) or 1)
    found = [r._replace(log_odds=r.log_odds * factor) if r in leaning else r for r in found]
    return sorted(found, key=lambda reason: -abs(reason.log_odds))


def telling(reasons: Sequence[Reason], sign: int, learned: tuple[int, int]) -> Iterator[Reason]:
    """Yield the words and phrases that weigh one way and would mean something to a person.

    `learned` counts the messages of the class that a positive share favours, and of the other.
    """
    taken = {"http", "https", "www"}.union(
        *(r.name.split(".") for r in reasons if r.kind == Kind.LINK)
    )
    phrases = _MOST_PHRASES
    for reason in reasons:
        if reason.kind != Kind.WORD or reason.log_odds * sign <= 0:
            continue
        is_unspaced = (
            not reason.name.isascii() and min(reason.name) >= "\u0e00" and " " not in reason.name
        )
        parts = list(reason.name) if is_unspaced and len(reason.name) <= 2 else reason.name.split()
        letters = [sum(map(str.isalpha, part)) for part in parts]
        if is_unspaced:
            is_readable = sum(letters) > 1
        elif len(parts) > 1:  # a phrase must speak for itself
            is_readable = (
                phrases > 0 and min(letters) >= _SHORTEST_WORD and max(letters) >= _LONG_WORD
            )
        else:
            is_readable = letters[0] >= _SHORTEST_WORD
        if reason.messages:
            rates = [
                count / max(total, 1) for count, total in zip(reason.messages, learned, strict=True)
            ]
            is_readable &= rates[sign < 0] >= _LOPSIDED * rates[sign > 0]
            is_readable &= rates[sign > 0] <= _COMMONPLACE
        if is_readable and taken.isdisjoint(parts):
            taken.update(parts)
            phrases -= " " in reason.name
            yield reason
