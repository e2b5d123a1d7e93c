"""The scorer's shares, with the tokens that they belong to."""

from typing import NamedTuple

from spamnb.bayes.scorer import Scorer
from spamnb.judging.models import Reading
from spamnb.mail.reader import heading
from spamnb.tokens import hosts
from spamnb.tokens.fields import BODY, FIELD_NAMES, KINDS, SUBJECT, Kind
from spamnb.tokens.vocabulary import Vocabulary


class Evidence(NamedTuple):
    """One token's share of the log-odds. Its text comes from mail: escape it before showing it."""

    token: str
    field: str
    log_odds: float
    from_site: float = 0.0  # the part of log_odds that the site model alone would give
    counts: tuple[float, float] = (0.0, 0.0)  # the user's, in spam and ham, or in two folders
    typed: str = ""  # the misspelling that was read as this token
    messages: tuple[int, int] | None = None  # how many in each of those classes have it


class Seen(NamedTuple):
    """A message as it was read. All of it is text from mail."""

    sender: str
    subject: str
    text: str
    hosts: list[bytes]  # that it links to
    learned: tuple[int, int]  # the messages in each of the two classes that it was weighed between
    server: str  # the domain or address that the user's own server had it from


def gather(scorer: Scorer, reading: Reading, vocabulary: Vocabulary) -> list[Evidence]:
    """Return every token that has a share, strongest first."""
    tokens = [list(field) for field in reading.tokens]
    typed = {word: spelling for spelling, word in reading.recovered.items()}
    found = []
    for field, position, log_odds, from_site, counts, seen_in in scorer.shares(reading.keys):
        token = tokens[field][position]
        spelling = typed.get(token, b"") if field in (BODY, SUBJECT) else b""
        piece = Evidence(
            _text(token), FIELD_NAMES[field], log_odds, from_site, counts, _text(spelling)
        )
        is_word = KINDS[piece.field] == Kind.WORD
        if is_word and (messages := vocabulary.by_class(word_of(piece).encode())):
            seen_in = messages[scorer.pair[0]], messages[scorer.pair[1]]
        found.append(piece._replace(messages=seen_in) if any(seen_in) else piece)
    return sorted(found, key=lambda piece: -abs(piece.log_odds))


def word_of(piece: Evidence) -> str:
    """Return a piece's token without the mark of a closing word."""
    return piece.token.removeprefix("... ")


def seen(scorer: Scorer, reading: Reading) -> Seen:
    """Return what a person needs beside the evidence."""
    text = "\n".join(_text(passage.plain) for passage in reading.view.passages)
    linked = list(dict.fromkeys(url.host for url in reading.view.urls))
    target, rival = (scorer.messages[number] for number in scorer.pair)
    host = b"".join(reading.view.route.tokens()[:1])
    server = _text(host if host[-1:].isdigit() else hosts.owner(host)) if b"." in host else ""
    return Seen(*heading(reading.message), text, linked, (target, rival), server)


def _text(token: bytes) -> str:
    text = token.decode(errors="replace")
    if text.isascii():
        return text
    from spamnb.tokens.scripts import rejoined

    return rejoined(text)
