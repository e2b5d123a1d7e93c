"""mbox: a folder in one file, with each message's flags in its headers."""

import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from typing import IO

from xxhash import xxh3_128_hexdigest

from spamnb import limits
from spamnb.errors import MailError
from spamnb.mailboxes import names
from spamnb.mailboxes.mailbox import Entry, Flags, Mail, Mailbox, any_of, file_entry, keyword_flag
from spamnb.mailboxes.opening import cause_of, unpacked

# Not every writer quotes "From " in bodies, so a separator must look like one and lead to a header.
_SEPARATOR = re.compile(
    rb"\nFrom (?:[^\n]{0,200}\d:\d\d[^\n]{0,80}|\S{0,200} ?\r?)\n(?=>?[!-9;-~]{1,80}:|>From )"
)
_LONGEST_SEPARATOR = 400
_START = (b"From ", b"\xef\xbb\xbfFrom ")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATE = re.compile(rb"^(status|x-status|x-imap):[ \t]*(\w*)", re.IGNORECASE | re.MULTILINE)
_STATE_LETTERS = {b"D": Flags.DELETED, b"T": Flags.DRAFT, b"A": Flags.ANSWERED, b"F": Flags.FLAGGED}
# Thunderbird writes these before the message's own headers, where no sender can.
_THUNDERBIRD = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:From .*\n)?(?:X-(?:Account-Key|UIDL|Spamnb):.*\n)*"
    rb"X-Mozilla-Status: *([0-9a-f]{1,4}).*\n"
    rb"(?:X-Mozilla-Status2: *([0-9a-f]{1,8}).*\n)?(?:X-Mozilla-Keys:(.*))?",
    re.IGNORECASE,
)
_THUNDERBIRD_BITS = {0x01: Flags.SEEN, 0x02: Flags.ANSWERED, 0x04: Flags.FLAGGED}
_THUNDERBIRD_BITS |= {0x08: Flags.DELETED, 0x200000: Flags.DELETED}
_ONE_MESSAGE = re.compile(r".*\.emlx?|.*:2,.*", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_CHUNK = 1 << 20


class Mbox(Mailbox):
    """One file, which is streamed."""

    def __init__(self, path: str, levels: tuple[str, ...]) -> None:
        self.path, self.address, self.levels = path, os.path.realpath(path), levels
        self._file = path
        if path == "-":
            self.address = path

    def entries(self, known: Mapping[str, str]) -> Iterator[Entry]:
        """List the messages by their content, since offsets shift when the file is compacted."""
        signature = file_entry(self._file, "").signature or "piped"
        if set(known.values()) == {signature}:
            yield from (Entry(self._file, name, signature) for name in known)
            return
        try:
            with (
                nullcontext(sys.stdin.buffer)
                if self._file == "-"
                else unpacked(self._file) as stream
            ):
                for number, data in enumerate(messages(stream), 1):
                    name = xxh3_128_hexdigest(data)
                    source = f"{self._file}#{number}"
                    yield Entry(source, name, signature, flags=flags_in(data), data=data)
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
    is_named_as_folder = not _DIGIT.search(name) and names.role_of(names.levels(name)[-1:])
    return count > 1 or bool(is_named_as_folder and (count or not os.path.getsize(path)))


def first_bytes(path: str) -> bytes:
    """Return how a file starts, or nothing: reading it as mail will report the cause."""
    with suppress(OSError, MailError), unpacked(path) as stream:
        return next(_chunks(stream, 1024))
    return b""


def holds_several(data: bytes) -> bool:
    """Tell whether bytes are plainly an mbox of two or more messages."""
    return _count_in(io.BytesIO(data)) > 1


def _count_up_to_two(path: str) -> int:
    with suppress(OSError, MailError), unpacked(path) as stream:
        return _count_in(stream)
    return 0


def _count_in(stream: IO[bytes]) -> int:
    """Return how many messages a stream holds as an mbox: none, one, or two and more."""
    window = b""
    for chunk in _chunks(stream, 1 << 15):
        if not window and not chunk.startswith(_START):
            return 0
        window = window[-_LONGEST_SEPARATOR:] + chunk
        # Past the limit, only reading it as an mbox can save the messages that follow.
        if _SEPARATOR.search(window) or stream.tell() > limits.MESSAGE_SIZE.most:
            return 2
    return 1


def _chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Yield a stream in pieces, the last one empty. Lines that end in CR alone get LF."""
    chunk = stream.read(max(size, 1024))
    ending = b"\n" if b"\n" in chunk else b"\r"
    while chunk:
        yield chunk if ending == b"\n" else chunk.replace(ending, b"\n")
        chunk = stream.read(size)
    yield b""


def messages(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each message with its "From " line. One over the size limit comes cut short."""
    message, window = bytearray(), b""
    for chunk in _chunks(stream, _CHUNK):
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
    if message.strip():
        yield bytes(message)


def flags_in(message: bytes) -> Flags:
    """Return the flags that mail programs write into a message's headers."""
    blank = _END_OF_HEAD.search(message)
    head = message[: blank.start() if blank else limits.HEADER_SIZE.most]
    found = {name.lower(): value for name, value in reversed(_STATE.findall(head))}
    flags = [
        flag for letter, flag in _STATE_LETTERS.items() if letter in found.get(b"x-status", b"")
    ]
    flags += [Flags.SEEN] * (b"R" in found.get(b"status", b""))
    flags += [Flags.DELETED] * (b"x-imap" in found)  # a server's own bookkeeping message
    return any_of(flags) | thunderbird_flags(head + b"\n")


def thunderbird_flags(message: bytes) -> Flags:
    """Return the flags that Thunderbird keeps in a message."""
    status, more, keywords = (
        found.groups(b"0") if (found := _THUNDERBIRD.match(message)) else [b"0"] * 3
    )
    bits = int(status, 16) | int(more, 16)
    flags = [flag for bit, flag in _THUNDERBIRD_BITS.items() if bits & bit]
    return any_of(flags + [keyword_flag(word) for word in keywords.decode("latin-1").split()])
