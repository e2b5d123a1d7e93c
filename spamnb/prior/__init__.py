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
from spamnb.bayes.model import Keys, Table
from spamnb.mail.headers import Message
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import FIELD_NAMES

_LANGUAGES = ("english", "european", "asian")
_ENDINGS = ("com", "com", "org", "com", "net", "com", "com")
_LEFT_TO_THE_USER = ("header", "recipient")


def messages() -> Iterator[bytes]:
    """Yield each text as a whole message."""
    envelopes = defaultdict(list)
    for kind, text in _sections("envelopes"):
        envelopes[kind].append(Template(text))
    texts = (section for name in _LANGUAGES for section in _sections(name))
    for number, (heading, text) in enumerate(texts):
        kind, name, subject = heading.split(" | ")
        envelope = envelopes[kind][number % len(envelopes[kind])]
        # A sender's domain is made from its name, with the endings that good mail usually has.
        label = re.sub("[^a-z]", "", name.lower()) or f"sender{number}"
        host = f"{label}.{_ENDINGS[number % len(_ENDINGS)]}"
        values = {"name": name, "subject": subject, "text": text, "host": host, "number": number}
        yield envelope.substitute(values).encode()


@cache
def tokenized() -> list[Keys]:
    """Return the keys of each message, without the fields that mark no kind of mail."""
    found = []
    for raw in messages():
        tokens = zip(FIELD_NAMES, tokenizer.tokenize(Message(raw)), strict=True)
        found.append(tokenizer.all_keys([{} if n in _LEFT_TO_THE_USER else t for n, t in tokens]))
    return found


@cache
def counts() -> Table:
    """Return the pseudo-counts of good mail that these messages give."""
    found = Counter(key for message in tokenized() for key in message.values)
    ordered = sorted(found)
    pseudo_counts = (formula.prior_count(float(found[key])) for key in ordered)
    return Table(array("Q", ordered), array("f", pseudo_counts), 1)


def _sections(name: str) -> Iterator[tuple[str, str]]:
    text = resources.files(__package__).joinpath(name + ".txt").read_text(encoding="utf-8")
    pieces = re.split(r"^== (.*)\n", text, flags=re.MULTILINE)
    return zip(pieces[1::2], pieces[2::2], strict=True)
