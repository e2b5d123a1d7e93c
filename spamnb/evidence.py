"""The scorer's shares, in words that a person can read."""

from collections.abc import Iterable
from typing import NamedTuple

from spamnb.bayes.scorer import Scorer
from spamnb.models import Reading
from spamnb.tokens.fields import BODY, FIELD_NAMES, SUBJECT

_WORD_FIELDS = ("body", "subject", "edges")


class Evidence(NamedTuple):
    """One token's share of the log-odds. Its text comes from mail: escape it before showing it."""

    token: str
    field: str
    log_odds: float
    from_site: float = 0.0  # the part of log_odds that the site model alone would give
    counts: tuple[float, float] = (
        0.0,
        0.0,
    )  # the user's, in spam and ham, or in the two likeliest folders
    typed: str = ""  # the misspelling that was read as this token


def gather(scorer: Scorer, reading: Reading) -> list[Evidence]:
    """Return every token that has a share, strongest first."""
    tokens = [list(field) for field in reading.tokens]
    typed = {word: spelling for spelling, word in reading.recovered.items()}
    found = []
    for field, position, log_odds, from_site, counts in scorer.shares(reading.keys):
        token = tokens[field][position]
        spelling = typed.get(token, b"") if field in (BODY, SUBJECT) else b""
        name, text = FIELD_NAMES[field], _text(token)
        found.append(Evidence(text, name, log_odds, from_site, counts, _text(spelling)))
    return sorted(found, key=lambda piece: -abs(piece.log_odds))


def totals_by_field(evidence: list[Evidence]) -> dict[str, float]:
    """Add up the shares of each field, strongest first."""
    return _totals((piece.field, piece.log_odds) for piece in evidence)


def totals_by_word(evidence: list[Evidence]) -> dict[str, float]:
    """Add up each single word's shares over the fields of the text, strongest first."""
    return _totals(
        (piece.token.removeprefix("... ").lower(), piece.log_odds)
        for piece in evidence
        if piece.field in _WORD_FIELDS and " " not in piece.token.removeprefix("... ")
    )


def _totals(shares: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for name, share in shares:
        totals[name] = totals.get(name, 0.0) + share
    return dict(sorted(totals.items(), key=lambda item: -abs(item[1])))


def _text(token: bytes) -> str:
    text = token.decode(errors="replace")
    if text.isascii():
        return text
    from spamnb.tokens.scripts import rejoined

    return rejoined(text)
