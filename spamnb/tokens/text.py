"""Tokens from the subject and the body."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from spamnb.tokens import hosts, style, words
from spamnb.tokens.view import View

_OPENING_WORDS, _CLOSING_WORDS = 30, 20


def phrases(view: View) -> Iterable[bytes]:
    """Return the pairs of neighbouring words."""
    return chain.from_iterable(words.pairs(passage.words) for passage in view.passages)


def subject(view: View) -> Iterable[bytes]:
    """Return the subject's words and pairs."""
    return *view.subject.words, *words.pairs(view.subject.words)


def word_shapes(view: View) -> Iterable[bytes]:
    """Return the outlines of the first words of each part."""
    return chain.from_iterable(style.word_shapes(passage.shaped) for passage in view.passages)


def layout(view: View) -> Iterator[bytes]:
    """Yield the look of the lines, and the length."""
    for passage, text in zip(view.passages, view.content.texts, strict=True):
        if text.media_type != b"text/html":  # the lines of HTML source are not what is shown
            yield from style.layout(passage.shaped)
    yield b"under %d words" % (1 << len(view.body_words).bit_length())


def edges(view: View) -> Iterable[bytes]:
    """Return how the text opens and closes."""
    opening = list(islice(chain.from_iterable(p.words for p in view.passages), _OPENING_WORDS))
    closing = [word for passage in view.passages for word in passage.words[-_CLOSING_WORDS:]]
    return *opening, *words.pairs(opening), *[b"... " + w for w in closing[-_CLOSING_WORDS:]]


def attachments(view: View) -> Iterator[bytes]:
    """Yield the types and names of the files attached."""
    for attachment in view.content.attachments:
        yield attachment.media_type.encode()
        stem, dot, extension = attachment.name[-100:].lower().rpartition(".")
        if dot:
            yield f".{extension}".encode()
        yield from words.of(stem)


def links(view: View) -> Iterable[bytes]:
    """Return the hosts that are linked to, with their domains."""
    return chain.from_iterable(map(hosts.with_parents, {url.host: None for url in view.urls}))
