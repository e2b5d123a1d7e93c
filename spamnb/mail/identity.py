"""What makes two files the same message, and when it arrived."""

import hashlib
import re
from zlib import crc32

from spamnb.mail.headers import Message

_NAMING_HEADERS = (b"from", b"date", b"subject", b"message-id")
_LONGEST_NOTMUCH_ID = 199  # of a longer Message-ID, notmuch keeps a hash


def identify(message: Message) -> bytes:
    """Hash the body and the headers that the author wrote and delivery leaves alone."""
    digest = hashlib.sha256()
    for name in _NAMING_HEADERS:
        digest.update(b" ".join(message.headers.first(name).split()) + b"\n")
    body = message.data[message.body_start :].rstrip()
    digest.update(body or b"\n".join(message.headers.stray_lines))
    return digest.digest()[:16]


def route(message: Message) -> int:
    """Hash the last hop. A move leaves it alone, and a second delivery has its own."""
    return crc32(b"".join(message.headers.first(b"received").split()))


def arrival(message: Message, now: int) -> int:
    """Return when the last server received it, else when it says it was sent, else `now`."""
    from email.utils import mktime_tz, parsedate_tz  # a delivery need not pay for the import

    received = message.headers.first(b"received").rpartition(b";")[2]
    for stamp in (received, message.headers.first(b"date")):
        try:
            if parsed := parsedate_tz(stamp[:100].decode("latin-1")):
                return max(0, min(mktime_tz(parsed), now))
        except (ValueError, OverflowError, IndexError):
            continue
    return now


def notmuch_query(message: Message, raw: bytes) -> str:
    """Return the query by which `notmuch tag --batch` finds a message, and no other."""
    value = message.headers.first(b"message-id")
    # As notmuch reads it: after any comments, up to the bracket and without white space.
    found = re.match(rb"(?:[^<(]|\((?:[^()]|\([^()]*+\))*+\))*+<([^>]*+)>", value)
    name = re.sub(rb"[ \t]", b"", found[1]) if found else value
    if len(name) > _LONGEST_NOTMUCH_ID or not name:
        name = b"notmuch-sha1-" + hashlib.sha1(name + b"\0" if name else raw).hexdigest().encode()
    return 'id:"{}"'.format(name.decode(errors="replace").replace('"', '""'))
