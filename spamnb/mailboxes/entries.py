"""The messages of a folder, one at a time."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from spamnb.errors import MailError
from spamnb.mailboxes import mbox
from spamnb.mailboxes.compression import read_bounded, read_standard_input, unpacked
from spamnb.mailboxes.folders import STDIN, File, Folder, Kind

_MAILDIR_FLAGS = re.compile(r"[:;!]2,([A-Za-z]*)$")
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_MH_UNSEEN = re.compile(r"^unseen:(.*)", re.MULTILINE)
_MH_RANGE = re.compile(r"(\d+)(?:-(\d+))?")


class Entry(NamedTuple):
    """A message in a folder. One that has a file of its own is read only by `load`."""

    source: str
    name: str
    signature: str
    unread: bool = False
    skip: str = ""  # why it is not to be learned
    problem: str = ""  # why it cannot be read
    data: bytes | None = None


def entries(folder: Folder) -> Iterator[Entry]:
    """Yield a folder's messages in a fixed order."""
    if folder.problem:
        yield Entry(folder.path, "", "", problem=folder.problem)
    elif folder.path == STDIN:
        yield Entry(STDIN, "", "", data=read_standard_input())
    elif folder.kind is Kind.MBOX:
        yield from _mbox_entries(folder.files[0])
    else:
        unseen = _mh_unseen(folder.path) if folder.kind is Kind.FILES else []
        for file in folder.files:
            match = _MAILDIR_FLAGS.search(file.path)
            flags = match[1] if match else ""
            if folder.kind is Kind.MAILDIR:
                unread = "S" not in flags
            else:
                unread = file.name.isdecimal() and any(int(file.name) in span for span in unseen)
            skip = "deleted" if "T" in flags else "draft" if "D" in flags else ""
            yield Entry(*file, unread, skip)


def load(entry: Entry) -> Entry:
    """Return the entry with its data, or with the problem that kept it from being read."""
    if entry.data is not None or entry.problem:
        return entry
    try:
        with unpacked(entry.source) as stream:
            data = read_bounded(stream)
    except (OSError, MailError) as error:
        return entry._replace(problem=_cause(error))
    return (
        _emlx(entry, data) if entry.source.lower().endswith(".emlx") else entry._replace(data=data)
    )


def _cause(error: OSError | MailError) -> str:
    if isinstance(error, FileNotFoundError):
        return "the file vanished"
    return f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)


def _mbox_entries(file: File) -> Iterator[Entry]:
    try:
        with unpacked(file.path) as stream:
            for number, data in enumerate(mbox.messages(stream), 1):
                # Named by content, since offsets shift when the file is compacted.
                name = xxh3_128_hexdigest(data)
                yield Entry(
                    f"{file.path}#{number}", name, file.signature, *mbox.state(data), data=data
                )
    except (OSError, MailError) as error:
        yield Entry(file.path, "", "", problem=_cause(error))


def _emlx(entry: Entry, data: bytes) -> Entry:
    """Unwrap Apple's format: a byte count, the message, then a property list."""
    count, _, rest = data.partition(b"\n")
    if not count.strip().isdigit() or len(count) > 20:
        return entry._replace(data=data)
    match = _EMLX_FLAGS.search(rest, int(count))
    flags = int(match[1]) if match else 1
    skip = "deleted" if flags & 0x02 else "draft" if flags & 0x40 else ""
    return entry._replace(data=rest[: int(count)], unread=not flags & 0x01, skip=skip)


def _mh_unseen(path: str) -> list[range]:
    try:
        with open(os.path.join(path, ".mh_sequences"), encoding="latin-1") as file:
            listed = " ".join(_MH_UNSEEN.findall(file.read()))
    except OSError:
        return []
    return [range(int(low), int(high or low) + 1) for low, high in _MH_RANGE.findall(listed)]
