"""Ordinary good mail that every model starts from, so that no honest kind is known only as spam.

The texts beside this file are model-written and model-labelled, and name no real sender. Each
starts `== kind | sender | subject`, and is put into an envelope of its kind.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from importlib import resources
from string import Template

from spamnb.bayes import formula
from spamnb.bayes.model import Table
from spamnb.mail.headers import Message
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import FIELD_NAMES

_LANGUAGES = ("english", "european", "asian")
_LEFT_TO_THE_USER = ("header", "format")  # recipients and media types mark no kind of mail


def messages() -> Iterator[bytes]:
    """Yield each text as a whole message."""
    envelopes = defaultdict(list)
    for kind, text in _sections("envelopes"):
        envelopes[kind].append(Template(text))
    texts = (section for name in _LANGUAGES for section in _sections(name))
    for number, (heading, text) in enumerate(texts):
        kind, name, subject = heading.split(" | ")
        envelope = envelopes[kind][number % len(envelopes[kind])]
        host = f"sender{number}.example"
        yield envelope.substitute(name=name, subject=subject, text=text, host=host).encode()


@cache
def counts() -> Table:
    """Return the pseudo-counts of good mail that these messages give."""
    found: Counter[int] = Counter()
    for raw in messages():
        for field, tokens in enumerate(tokenizer.tokenize(Message(raw))):
            if FIELD_NAMES[field] not in _LEFT_TO_THE_USER:
                found.update(tokenizer.keys_of(tokens, field))
    keys = sorted(found)
    return Table(array("Q", keys), array("f", (formula.prior_count(found[key]) for key in keys)), 1)


def _sections(name: str) -> Iterator[tuple[str, str]]:
    text = resources.files(__package__).joinpath(name + ".txt").read_text(encoding="utf-8")
    pieces = re.split(r"^== (.*)\n", text, flags=re.MULTILINE)
    return zip(pieces[1::2], pieces[2::2], strict=True)
