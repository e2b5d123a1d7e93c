"""What the ledger keeps of a message: its identity, its keys, and its readable words."""

import json
import re
import time
from itertools import filterfalse
from typing import NamedTuple
from zlib import crc32

from spamnb.bayes.model import Keys
from spamnb.judging import claims
from spamnb.mail import addresses, identity, reader, stamp
from spamnb.mail.headers import Message
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import BODY, PHRASE, WORD_FIELDS
from spamnb.tokens.words import LONGEST_WORD
from spamnb.training.correspondents import as_text

_MOST_KEYS_IN_FIELD = 5000
_CHARACTER = re.compile(rb"[\xe3-\xe9]..")  # of Chinese or Japanese, where two are a word
_TWO_CHARACTERS = re.compile(b" ".join([_CHARACTER.pattern] * 2))
_PREFIXES = re.compile(r"^(?:\s*(?:\w{1,4}:|\[[^]]*\]))*\s*")
_REMEMBERED_WORDS = 500_000


class Digest(NamedTuple):
    """A message that has been read. It has no keys if it was not read for learning."""

    identity: bytes
    route: int
    arrived: int
    verdict: str = ""  # the one in its header, if that is provably ours
    note: str = ""  # its sender and subject, if it has such a verdict
    sender: str = ""
    recipients: str = ""
    thread: int = 0
    topic: int = 0
    keys: Keys | None = None
    words: dict[int, bytes] | None = None  # by key: those that this process had not met before


def note_on(message: Message) -> str:
    """Return what `history` shows of a message."""
    sender, subject = reader.heading(message)
    return json.dumps({"sender": sender, "subject": subject})


class Digester:
    """Reads messages for the ledger, and for evaluation. Each process gets a copy."""

    def __init__(self, secret: int = 0) -> None:
        self._secret = secret
        self._met: dict[int, set[bytes]] = {field: set() for field in (*WORD_FIELDS, PHRASE)}

    def identified(self, message: Message) -> Digest:
        """Read only what tells a message from others."""
        name = identity.identify(message)
        verdict = stamp.proven_verdict(message, name, self._secret)
        arrived = identity.arrival(message, int(time.time()))
        note = note_on(message) if verdict else ""
        return Digest(name, identity.route(message), arrived, verdict, note)

    def sent(self, message: Message) -> Digest:
        """Read whom the user sent a message to."""
        recipients = as_text(claims.recipients_of(message))
        return self.identified(message)._replace(recipients=recipients)

    def tokenized(self, message: Message) -> Digest:
        """Read a message for learning."""
        tokens = tokenizer.tokenize(message)
        for field, found in enumerate(tokens):
            if len(found) > _MOST_KEYS_IN_FIELD:
                # The smallest keys are a fair sample, so one vast message cannot swamp the ledger.
                ranked = sorted(zip(tokenizer.keys_of(found, field), found, strict=True))
                tokens[field] = {token: None for _key, token in ranked[:_MOST_KEYS_IN_FIELD]}
        ids = addresses.message_ids(message.headers, b"references", b"in-reply-to", b"message-id")
        subject = _PREFIXES.sub("", reader.heading(message)[1]).lower()
        return self.identified(message)._replace(
            thread=crc32(b"".join(ids[:1])),
            topic=crc32(subject.encode(errors="replace")),
            sender=as_text(claims.claim_of(message)),
            keys=tokenizer.all_keys(tokens),
            words=self._new_words(tokens),
        )

    def _new_words(self, tokens: tokenizer.Tokens) -> dict[int, bytes]:
        words: dict[int, bytes] = {}
        for field, met in self._met.items():
            if len(met) > _REMEMBERED_WORDS:
                met.clear()
            if field == PHRASE and not _CHARACTER.search(b"".join(tokens[BODY])):
                continue
            new = list(filterfalse(met.__contains__, tokens[field]))
            if field == PHRASE:
                new = list(filter(_TWO_CHARACTERS.fullmatch, new))
            met.update(new)
            readable = [
                w for w in new if len(w) <= LONGEST_WORD and (field == PHRASE or b" " not in w)
            ]
            joined = (word.replace(b" ", b"") for word in readable)
            words.update(zip(tokenizer.keys_of(readable, field), joined, strict=True))
        return words
