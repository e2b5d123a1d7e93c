"""mbox: a folder in one file, with each message's flags in its headers."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import IO

from xxhash import xxh3_128_hexdigest

from spamnb import limits
from spamnb.errors import MailError
from spamnb.mailboxes import names
from spamnb.mailboxes.compression import cause_of, unpacked
from spamnb.mailboxes.mailbox import Entry, Flags, Mail, Mailbox, signature_of

# Not every writer quotes "From " in bodies, so a separator must look like one and lead to a header.
_SEPARATOR = re.compile(
    rb"\nFrom (?:[^\n]{0,200}\d:\d\d[^\n]{0,80}|\S{0,200} ?\r?)\n(?=>?[!-9;-~]{1,80}:|>From )"
)
_LONGEST_SEPARATOR = 400
_START = (b"From ", b"\xef\xbb\xbfFrom ")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATE = re.compile(
    rb"^(status|x-status|x-mozilla-status2?|x-imap):[ \t]*(\w*)", re.IGNORECASE | re.MULTILINE
)
_ONE_MESSAGE = re.compile(r".*\.emlx?|.*:2,[A-Za-z]*", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_CHUNK = 1 << 20


class Mbox(Mailbox):
    """One file, which is streamed."""

    def __init__(self, path: str, levels: tuple[str, ...]) -> None:
        self.path, self.address, self.levels = path, os.path.realpath(path), levels

    def entries(self, known: Mapping[str, str]) -> Iterator[Entry]:
        """List the messages by their content, since offsets shift when the file is compacted."""
        signature = signature_of(self.path)
        if set(known.values()) == {signature}:
            yield from (Entry(self.path, name, signature) for name in known)
            return
        try:
            with unpacked(self.path) as stream:
                for number, data in enumerate(messages(stream), 1):
                    name = xxh3_128_hexdigest(data)
                    source = f"{self.path}#{number}"
                    yield Entry(source, name, signature, flags_in(data), data)
        except (OSError, MailError) as error:
            yield Entry(self.path, problem=cause_of(error))

    def is_unchanged(self, entry: Entry, signature: str | None) -> bool:
        """The name vouches for the content, whatever happened to the rest of the file."""
        return bool(signature)

    def read(self, entry: Entry) -> Mail:
        """Return what the listing read."""
        if entry.data is None:
            raise MailError(entry.problem)
        return Mail(entry.data, entry.flags or Flags.NONE)


def is_mbox(path: str) -> bool:
    """Tell an mbox from one message that starts with a "From " line."""
    name = os.path.basename(path)
    if _ONE_MESSAGE.fullmatch(name):
        return False
    if "mbox" in name.lower().split(".") or os.access(path + ".msf", os.F_OK):
        return True
    count = _count_up_to_two(path)
    is_named_as_folder = not _DIGIT.search(name) and names.role_of(names.levels(name))
    return count > 1 or bool(is_named_as_folder and (count or not os.path.getsize(path)))


def _count_up_to_two(path: str) -> int:
    """Return how many messages a file holds as an mbox: none, one, or two and more."""
    try:
        with unpacked(path) as stream:
            if not stream.read(8).startswith(_START):
                return 0
            window = b""
            while chunk := stream.read(1 << 16):
                window = window[-_LONGEST_SEPARATOR:] + chunk
                # Past the limit, only reading it as an mbox can save the messages that follow.
                if _SEPARATOR.search(window) or stream.tell() > limits.MESSAGE_SIZE.most:
                    return 2
            return 1
    except (OSError, MailError):
        return 0  # reading it as a message will report the cause


def messages(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each message with its "From " line. One over the size limit comes cut short."""
    message, window = bytearray(), b""
    while True:
        chunk = stream.read(_CHUNK)
        window += chunk
        start = 0
        for separator in _SEPARATOR.finditer(window):
            message += window[start : separator.start() + 1]
            yield bytes(message)
            message, start = bytearray(), separator.start() + 1
        # A separator may straddle two chunks, so the tail is searched again.
        end = max(start, len(window) - _LONGEST_SEPARATOR) if chunk else len(window)
        if len(message) <= limits.MESSAGE_SIZE.most:
            message += window[start:end]
        window = window[end:]
        if not chunk:
            break
    if message.strip():
        yield bytes(message)


def flags_in(message: bytes) -> Flags:
    """Return the flags that mail programs write into a message's headers."""
    blank = _END_OF_HEAD.search(message)
    head = message[: blank.start() if blank else limits.HEADER_SIZE.most]
    found = {name.lower(): value for name, value in reversed(_STATE.findall(head))}
    mozilla, mozilla2 = (
        _hex(found.get(name, b"")) for name in (b"x-mozilla-status", b"x-mozilla-status2")
    )
    flags, letters = Flags.NONE, found.get(b"x-status", b"")
    if mozilla & 0x0001 or b"R" in found.get(b"status", b""):
        flags |= Flags.SEEN
    # X-IMAP marks a server's own bookkeeping message.
    if mozilla & 0x0008 or mozilla2 & 0x00200000 or b"D" in letters or b"x-imap" in found:
        flags |= Flags.DELETED
    return flags | Flags.DRAFT if b"T" in letters else flags


def _hex(value: bytes) -> int:
    return int(value, 16) if re.fullmatch(rb"[0-9a-fA-F]{1,8}", value) else 0
