"""Messages that are plain files: MH, Apple's .emlx, a corpus, or one that the user named."""

import os
import re
import sys
from collections.abc import Iterator, Mapping

from spamnb.errors import MailError
from spamnb.mailboxes import maildir, opening
from spamnb.mailboxes.mailbox import Entry, Flags, Mail, Mailbox, any_of, file_entry

STDIN = "-"

_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_BITS = {0x01: Flags.SEEN, 0x02: Flags.DELETED, 0x04: Flags.ANSWERED}
_EMLX_BITS |= {0x10: Flags.FLAGGED, 0x40: Flags.DRAFT, 1 << 24: Flags.JUNK, 1 << 25: Flags.NOT_JUNK}
_MH_UNSEEN = re.compile(r"^unseen:(.*)", re.MULTILINE)
_MH_RANGE = re.compile(r"(\d+)(?:-(\d+))?")


class Files(Mailbox):
    """A folder of message files."""

    def __init__(self, path: str, levels: tuple[str, ...], files: list[Entry]) -> None:
        self.path, self.address, self.levels = path, os.path.realpath(path), levels
        self._files = files

    def size(self) -> int:
        """Count the files."""
        return len(self._files)

    def entries(self, known: Mapping[str, str]) -> Iterator[Entry]:
        """List the files."""
        unseen = _mh_unseen(self.path)
        for file in self._files:
            if file.source.lower().endswith(".emlx"):
                yield file
                continue
            flags = maildir.flags_in(file.source)
            is_unseen = file.name.isdecimal() and any(int(file.name) in span for span in unseen)
            seen = Flags.NONE if is_unseen else Flags.SEEN
            yield file._replace(flags=seen if flags is None else flags | seen)

    def read(self, entry: Entry) -> Mail:
        """Read a file."""
        if entry.problem:
            raise MailError(entry.problem)
        data = opening.read_file(entry.source) if entry.data is None else entry.data
        return _emlx(data) if entry.flags is None else Mail(data, entry.flags)


class OneMessage(Files):
    """A message that the user named, or standard input."""

    def __init__(self, path: str, data: bytes | None = None) -> None:
        if path == STDIN and data is None:
            data = opening.read_all(sys.stdin.buffer)
        super().__init__(
            path, (), [file_entry(path, "") if data is None else Entry(path, data=data)]
        )
        if data is not None:
            self.address = STDIN  # it lies nowhere


def unreadable(path: str, levels: tuple[str, ...], cause: str) -> Files:
    """Return a folder whose one entry says why it cannot be read."""
    return Files(path, levels, [Entry(path, problem=cause)])


def _emlx(data: bytes) -> Mail:
    """Unwrap Apple's format: a byte count, the message, then a property list."""
    count, _, rest = data.partition(b"\n")
    if not count.strip().isdigit() or len(count) > 20:
        return Mail(data, Flags.SEEN)
    match = _EMLX_FLAGS.search(rest, int(count))
    bits = int(match[1]) if match else 1
    return Mail(rest[: int(count)], any_of(flag for bit, flag in _EMLX_BITS.items() if bits & bit))


def _mh_unseen(path: str) -> list[range]:
    try:
        with open(os.path.join(path, ".mh_sequences"), encoding="latin-1") as file:
            listed = " ".join(_MH_UNSEEN.findall(file.read()))
    except OSError:
        return []
    return [range(int(low), int(high or low) + 1) for low, high in _MH_RANGE.findall(listed)]
