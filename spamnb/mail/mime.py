"""The MIME tree, and which of its parts a mail client shows.

Parts are offsets into one buffer, found by searching for boundaries. The `email` package
parses line by line, which costs more than all the rest of a delivery and admits no limits.
"""

import itertools
import re
from collections.abc import Iterator

from spamnb import limits
from spamnb.mail.decoding import decode_header, decode_text, decode_transfer, parameters
from spamnb.mail.headers import Headers, Message, split_part

_MEDIA_TYPE = re.compile(rb"[\w.+-]{1,40}/[\w.+-]{1,100}")
_META_CHARSET = re.compile(rb"<meta[^>]{0,200}charset=[\"']?([\w-]+)", re.IGNORECASE)
_MESSAGES = (b"message/rfc822", b"message/global")
_AFTER_BOUNDARY = re.compile(rb"--|[ \t]*+\n")


class Part:
    """One node of the tree."""

    def __init__(
        self, data: bytes, headers: Headers, start: int, end: int, default_type: bytes
    ) -> None:
        self.data, self.headers, self.start, self.end = data, headers, start, end
        content_type = headers.first(b"content-type")
        declared = _MEDIA_TYPE.match(content_type)
        self.media_type = declared[0].lower() if declared else default_type
        self.parameters = parameters(content_type)
        self.children: list[Part] = []

    @property
    def is_text(self) -> bool:
        """Whether a client can show it as text. A multipart without parts counts."""
        return not self.children and self.media_type.startswith((b"text/", b"multipart/"))

    @property
    def is_attached(self) -> bool:
        """Whether the sender asked for it to be offered, not shown."""
        return self.headers.first(b"content-disposition").lower().startswith(b"attachment")

    @property
    def is_message(self) -> bool:
        """Whether it holds a whole message. Some mail programs say so only by the file's name."""
        return self.media_type in _MESSAGES or (
            self.media_type == b"application/octet-stream"
            and self.filename().lower().endswith(".eml")
        )

    def body(self) -> bytes:
        """Return its content without the transfer encoding."""
        encoding = self.headers.first(b"content-transfer-encoding")
        return decode_transfer(self.data[self.start : self.end], encoding)

    def filename(self) -> str:
        """Return its decoded file name, empty if it has none."""
        disposition = parameters(self.headers.first(b"content-disposition"))
        return decode_header(disposition.get(b"filename") or self.parameters.get(b"name", b""))

    def text(self) -> str:
        """Return its decoded content."""
        body = self.body()
        if not body.strip():  # the empty line after the headers was left out
            body = b"\n".join(self.headers.stray_lines)
        charset = self.parameters.get(b"charset", b"")
        if not charset and self.media_type == b"text/html":
            meta = _META_CHARSET.search(body, 0, 2048)
            charset = meta[1] if meta else b""
        text = decode_text(body, charset).replace("\r\n", "\n").replace("\n>From ", "\nFrom ")
        if self.parameters.get(b"delsp", b"").lower() == b"yes":
            return text.replace(" \n", "")
        return text

    def leaves(self) -> Iterator["Part"]:
        """Yield every part below that has content of its own."""
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    def shown(self) -> list["Part"]:
        """Return the text parts that a client displays: of alternatives, only one."""
        if not self.children:
            return [self] if self.is_text and not self.is_attached else []
        shown = [child.shown() for child in self.children]
        if self.media_type == b"multipart/alternative":
            return max(reversed(shown), key=_richness)
        if self.media_type == b"multipart/related":
            names = [child.headers.first(b"content-id") for child in self.children]
            start = self.parameters.get(b"start")
            return shown[names.index(start)] if start in names else next(filter(None, shown), [])
        return [part for parts in shown for part in parts]


def attached_messages(part: Part) -> list[bytes]:
    """Return the messages that were forwarded in a part, without those inside them."""
    if part.is_message:
        return [part.body()]
    return [found for child in part.children for found in attached_messages(child)]


def _richness(parts: list[Part]) -> tuple[bool, bool, bool]:
    types = {part.media_type for part in parts if part.end - part.start > 1}
    return b"text/html" in types, b"text/plain" in types, bool(types)


def parse(message: Message) -> Part:
    """Build the tree of a message, within the limits."""
    data = message.data
    root = Part(data, message.headers, message.body_start, len(data), b"text/plain")
    pending, count = [(root, 0)], 0
    while pending:
        part, depth = pending.pop()
        limits.MIME_DEPTH.check(depth)
        default = b"message/rfc822" if part.media_type == b"multipart/digest" else b"text/plain"
        for data, start, end in _contents(part):
            count += 1
            limits.MIME_PARTS.check(count)
            headers, body_start = split_part(data, start, end)
            part.children.append(Part(data, headers, body_start, end, default))
        pending.extend((child, depth + 1) for child in part.children)
    return root


def _contents(part: Part) -> Iterator[tuple[bytes, int, int]]:
    if part.media_type in (b"message/rfc822", b"message/global"):
        encoding = part.headers.first(b"content-transfer-encoding")
        if encoding.lower() == b"base64":
            data = decode_transfer(part.data[part.start : part.end], encoding)
            data = data.replace(b"\r\n", b"\n")
            yield data, 0, len(data)
        else:
            yield part.data, part.start, part.end
    boundary = part.parameters.get(b"boundary", b"").rstrip()
    if part.media_type.startswith(b"multipart/") and boundary:
        yield from _between_boundaries(part, b"\n--" + boundary)


def _between_boundaries(part: Part, delimiter: bytes) -> Iterator[tuple[bytes, int, int]]:
    data, position, start = part.data, max(part.start - 1, 0), None
    for count in itertools.count():
        found = data.find(delimiter, position, part.end)
        if found < 0:
            break
        limits.MIME_PARTS.check(count)
        position = found + len(delimiter)
        if line_end := _AFTER_BOUNDARY.match(data, position, part.end):
            if start is not None:
                yield data, min(start, found), found
            if line_end[0] == b"--":
                return
            start = line_end.end()
    if start is not None:
        yield data, start, part.end
