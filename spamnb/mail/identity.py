"""What makes two files the same message, and when it arrived."""

import hashlib
import re
from zlib import crc32

from spamnb.mail.headers import Message

_NAMING_HEADERS = (b"from", b"date", b"subject", b"message-id")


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


def notmuch_id(message: Message, raw: bytes) -> str:
    """Return what notmuch calls a message: its Message-ID, or else a hash of its file."""
    value = re.sub(rb"\s", b"", message.headers.first(b"message-id"))
    found = re.search(rb"<([^>]*)", value)
    name = (found[1] if found else value).decode(errors="replace")
    return name if name and name.isprintable() else "notmuch-sha1-" + hashlib.sha1(raw).hexdigest()
