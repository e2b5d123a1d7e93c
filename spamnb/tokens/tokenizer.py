"""The tokens of a message, field by field, and their 64-bit keys."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

from xxhash import xxh3_64_intdigest

from spamnb import limits
from spamnb.mail import reader
from spamnb.mail.content import Content
from spamnb.mail.headers import Message
from spamnb.tokens import headers, links, style, warning_signs, words
from spamnb.tokens.fields import FIELD_NAMES

# Raise this whenever a message would give other tokens; training then reads the mail again.
VERSION = 1

# The distinct tokens of each field, in the order found.
Tokens = list[dict[bytes, None]]

_OTHER_FILTERS_TAG = re.compile(
    r"[\[{(*]{1,5} ?(?:(?:possible|probable|suspected) )?(?:spam|junk)\b"
    r"[\d .:?%/-]{0,12}[\]})*]{1,5} ?",
    re.IGNORECASE,
)
_OPENING_WORDS, _CLOSING_WORDS = 30, 20

# Given distinct words, returns the intended word for each misspelt one.
Respell = Callable[[dict[bytes, None]], dict[bytes, bytes]]


def tokenize(message: Message, respell: Respell | None = None) -> Tokens:
    """Return the tokens of a message, in the order of FIELDS."""
    content = reader.read(message)
    subject = words.plain(_OTHER_FILTERS_TAG.sub("", content.subject), content.tricks)
    subject_words = _read_words(subject, respell)[0]
    fields = _text_fields(content, respell)
    fields["capitals"] |= dict.fromkeys(words.capitals(subject))
    urls = links.urls(content)
    warnings = (
        *warning_signs.in_headers(message.headers),
        *warning_signs.in_links(content, urls),
        *warning_signs.in_body(content, len(fields["body"])),
    )
    others: dict[str, Iterable[bytes]] = {
        "subject": (*subject_words, *words.pairs(subject_words)),
        "subject-shape": style.subject_shapes(subject),
        "link": links.link_tokens(urls),
        "sender": headers.sender(message.headers),
        "route": headers.route(message.headers),
        "header": headers.other(message.headers),
        "structure": headers.structure(message.headers),
        "format": (*content.text_types, *headers.mime_version(message.headers)),
        "html": (markup.lower().encode() for markup in content.markup),
        "attachment": _attachment_tokens(content),
        "warning": map(str.encode, warnings),
        "disguise": map(str.encode, warning_signs.disguises(content)),
    }
    return [fields[name] if name in fields else dict.fromkeys(others[name]) for name in FIELD_NAMES]


def keys_of(tokens: Iterable[bytes], field: int) -> list[int]:
    """Return the keys of one field's tokens."""
    # Under neighbouring seeds, short inputs that differ by a bit or two hash alike.
    seed = xxh3_64_intdigest(b"%d" % field)
    return list(map(xxh3_64_intdigest, tokens, repeat(seed)))


def all_keys(tokens: Tokens) -> list[list[int]]:
    """Return the keys of every field."""
    return [keys_of(found, field) for field, found in enumerate(tokens)]


def _read_words(text: bytes, respell: Respell | None) -> tuple[list[bytes], dict[bytes, None]]:
    """Return the words of a text in order, and the distinct ones."""
    found = words.lower_words(text)
    distinct = dict.fromkeys(found)
    if respell and (intended := respell(distinct)):
        found = list(map(intended.get, found, found))
        distinct = dict.fromkeys(found)
    return found, distinct


def _text_fields(content: Content, respell: Respell | None) -> dict[str, dict[bytes, None]]:
    fields: dict[str, dict[bytes, None]] = {
        name: {} for name in ("body", "phrase", "capitals", "word-shape", "layout")
    }
    opening: list[bytes] = []
    closing: list[bytes] = []
    for text, media_type in zip(content.texts, content.text_types, strict=True):
        for chunk in words.chunks(text):
            plain = words.plain(chunk, content.tricks)
            found, distinct = _read_words(plain, respell)
            _extend(fields, "body", distinct)
            _extend(fields, "phrase", dict.fromkeys(words.pairs(found)))
            _extend(fields, "capitals", dict.fromkeys(words.capitals(plain)))
            shaped = style.shape(plain)
            _extend(fields, "word-shape", style.word_shapes(shaped))
            if media_type != b"text/html":  # the lines of HTML source are not what is shown
                _extend(fields, "layout", style.layout(shaped))
            opening += found[: _OPENING_WORDS - len(opening)]
            closing = (closing + found[-_CLOSING_WORDS:])[-_CLOSING_WORDS:]
    fields["layout"][b"under %d words" % (1 << len(fields["body"]).bit_length())] = None
    edges = (*opening, *words.pairs(opening), *[b"... " + word for word in closing])
    return fields | {"edges": dict.fromkeys(edges)}


def _extend(fields: dict[str, dict[bytes, None]], name: str, more: dict[bytes, None]) -> None:
    if fields[name]:
        fields[name].update(more)
    else:
        fields[name] = more
    limits.FIELD_TOKENS.check(len(fields[name]))


def _attachment_tokens(content: Content) -> Iterator[bytes]:
    for attachment in content.attachments:
        yield attachment.media_type.encode()
        stem, dot, extension = attachment.name[-100:].lower().rpartition(".")
        if dot:
            yield f".{extension}".encode()
        yield from words.of(stem)
