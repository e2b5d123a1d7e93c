"""The tokens of a message, field by field, and their 64-bit keys."""

from array import array
from collections.abc import Iterable
from itertools import chain, repeat

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from spamnb.bayes.model import Keys
from spamnb.mail import reader
from spamnb.mail.headers import Message
from spamnb.tokens.fields import FIELDS
from spamnb.tokens.view import View

# Raise this whenever a message would give other tokens; training then reads the mail again.
VERSION = 3
# Under neighbouring seeds, short inputs that differ by a bit or two hash alike.
_SEEDS = [xxh3_64_intdigest(b"%d" % row.number) for row in FIELDS]

# The distinct tokens of each field, in the order found.
Tokens = list[dict[bytes, None]]


def tokenize(message: Message) -> Tokens:
    """Return the tokens of all that a message may show, in the order of FIELDS."""
    return tokens_of(View(message.headers, reader.read(message)))


def tokens_of(view: View, earlier: Tokens | None = None) -> Tokens:
    """Return the tokens of one reading of a message. An `earlier` reading lends its headers'."""
    return [
        earlier[number] if earlier and row.is_of_headers else dict.fromkeys(row.extract(view))
        for number, row in enumerate(FIELDS)
    ]


def keys_of(tokens: Iterable[bytes], field: int) -> list[int]:
    """Return the keys of one field's tokens."""
    return list(map(xxh3_64_intdigest, tokens, repeat(_SEEDS[field])))


def all_keys(tokens: Tokens) -> Keys:
    """Return the keys of every field."""
    sizes = array("I", map(len, tokens))
    seeds = chain.from_iterable(map(repeat, _SEEDS, sizes))
    # As bytes, since making each key a Python number costs a third as much again.
    values = array("Q", b"".join(map(xxh3_64_digest, chain.from_iterable(tokens), seeds)))
    values.byteswap()
    return Keys(values, sizes)
