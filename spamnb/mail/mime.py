"""The MIME tree.

Parts are offsets into one buffer, found by searching for boundaries. The `email` package
parses line by line, which costs more than all the rest of a delivery and admits no limits.
"""

import re
from collections.abc import Iterator

from spamnb import limits
from spamnb.mail.content import Content
from spamnb.mail.decoding import decode_header, decode_text, decode_transfer, parameters
from spamnb.mail.headers import Headers, Message, split_part

_MEDIA_TYPE = re.compile(rb"[\w.+-]{1,40}/[\w.+-]{1,100}")
_META_CHARSET = re.compile(rb"<meta[^>]{0,200}charset=[\"']?([\w-]+)", re.IGNORECASE)
_MESSAGES = (b"message/rfc822", b"message/global")
_AFTER_BOUNDARY = re.compile(rb"(--)?[ \t]*+(?:\n|\Z)")
_ANY_BOUNDARY = re.compile(rb"\n--.*")
_QUOTED_FROM = re.compile(r">From (?<=\n>From )")
_SOFT_BREAK = re.compile(r" (?<!\n-- )\n>*+ ?")
_LOOSE_BYTES, _LOOSE_PARTS = 1_000_000, 50  # of what lies past a limit
_FALSE_BOUNDARIES = 200_000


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
        self.is_loose = False  # found past a limit, where we cannot tell what a client shows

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

    def body(self, room: int | None = None) -> bytes:
        """Undo the transfer encoding of its content, or of `room` bytes from both ends."""
        data, start, end = self.data, self.start, self.end
        if room is None or end - start <= room:
            encoded = data[start:end]
        else:  # whole lines, which keeps base64 in step
            tail = data[end - room // 2 : end]
            head = data[start : start + room // 2]
            encoded = head[: head.rfind(b"\n") + 1 or None] + tail[tail.find(b"\n") + 1 :]
        return decode_transfer(encoded, self.headers.first(b"content-transfer-encoding"))

    def opening(self) -> bytes:
        """Return about the first kilobyte of its content."""
        encoded = self.data[self.start : min(self.start + 1400, self.end)]
        return decode_transfer(encoded, self.headers.first(b"content-transfer-encoding"))

    def filename(self) -> str:
        """Return its decoded file name, empty if it has none."""
        disposition = parameters(self.headers.first(b"content-disposition"))
        return decode_header(disposition.get(b"filename") or self.parameters.get(b"name", b""))

    def text(self, room: int | None = None) -> str:
        """Return its decoded content."""
        body = self.body(room)
        if not body or body.isspace():  # the empty line after the headers was left out
            body = b"\n".join(self.headers.stray_lines)
        charset = self.parameters.get(b"charset", b"")
        if not charset and self.media_type == b"text/html":
            meta = _META_CHARSET.search(body, 0, 2048)
            # Markup that can be read as ASCII is not in UTF-16, whatever it says.
            charset = meta[1] if meta and not re.match(rb"(?i)utf-16|unicode|ucs", meta[1]) else b""
        text = decode_text(body, charset)
        text = _QUOTED_FROM.sub("From ", text.replace("\r\n", "\n") if "\r" in text else text)
        flow = self.parameters.get(b"format", b""), self.parameters.get(b"delsp", b"")
        return _SOFT_BREAK.sub("", text) if b" ".join(flow).lower() == b"flowed yes" else text

    def leaves(self) -> Iterator["Part"]:
        """Yield every part below that has content of its own."""
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


def attached_messages(part: Part) -> list[bytes]:
    """Return the messages that were forwarded in a part, without those inside them."""
    if part.is_message:
        return [part.body()]
    return [found for child in part.children for found in attached_messages(child)]


def parse(message: Message, content: Content) -> Part:
    """Build the tree of a message. What lies past a limit is noted, and cut up more roughly."""
    root = Part(message.data, message.headers, message.body_start, len(message.data), b"text/plain")
    builder = _Builder(content)
    pending = [(root, 0)]
    while pending:
        part, depth = pending.pop()
        builder.split(part, depth)
        pending.extend(
            (child, depth + 1) for child in reversed(part.children) if not child.is_loose
        )
    return root


class _Builder:
    """Holds what is left of the limits, which all parts of a message share."""

    def __init__(self, content: Content) -> None:
        self._content, self._parts = content, 0
        self._header_room, self._decoding_room = limits.HEADER_SIZE.most, limits.ENCODED_SIZE.most
        self._loose_room, self._false_boundaries = _LOOSE_BYTES, _FALSE_BOUNDARIES

    def split(self, part: Part, depth: int) -> None:
        """Give a part its children."""
        default = b"message/rfc822" if part.media_type == b"multipart/digest" else b"text/plain"
        for data, start, end in self._contents(part):
            self._parts += 1
            is_within = self._content.is_within
            if is_within(limits.MIME_DEPTH, depth) and is_within(limits.MIME_PARTS, self._parts):
                part.children.append(self._part(data, start, end, default))
            else:
                part.children += self._loose(data, start, part.end if data is part.data else end)
                return

    def _part(self, data: bytes, start: int, end: int, default_type: bytes) -> Part:
        headers, body_start = split_part(data, start, end, self._header_room)
        self._header_room = max(self._header_room - (body_start - start), 0)
        return Part(data, headers, body_start, end, default_type)

    def _loose(self, data: bytes, start: int, end: int) -> Iterator[Part]:
        """Yield the largest stretches between lines that could be boundaries, from both ends."""
        half = min(end - start, self._loose_room // 2)
        self._loose_room -= half
        rest = data[start : start + half] + data[max(start + half, end - half) : end]
        pieces = sorted(_ANY_BOUNDARY.split(rest), key=len, reverse=True) if half else []
        for piece in pieces[:_LOOSE_PARTS]:
            part = self._part(piece := piece.removeprefix(b"\n"), 0, len(piece), b"text/plain")
            # A chain of messages, each inside the last, has the next headers for its body.
            while part.is_message and part.start < part.end:
                part = self._part(piece, part.start, part.end, b"text/plain")
            part.is_loose = True
            yield part

    def _contents(self, part: Part) -> Iterator[tuple[bytes, int, int]]:
        if part.is_message:
            encoding = part.headers.first(b"content-transfer-encoding").lower()
            if encoding in (b"base64", b"quoted-printable"):
                data = part.body(self._decoding_room // 2).replace(b"\r\n", b"\n")
                self._decoding_room -= len(data)
                yield data, 0, len(data)
            else:
                yield part.data, part.start, part.end
        boundary = part.parameters.get(b"boundary", b"").rstrip()
        if part.media_type.startswith(b"multipart/") and boundary:
            yield from self._between(part, b"\n--" + boundary)

    def _between(self, part: Part, delimiter: bytes) -> Iterator[tuple[bytes, int, int]]:
        data, position, start = part.data, max(part.start - 1, 0), None
        while self._false_boundaries and (found := data.find(delimiter, position, part.end)) >= 0:
            position = found + len(delimiter)
            if not (line_end := _AFTER_BOUNDARY.match(data, position, part.end)):
                self._false_boundaries -= 1
                continue
            if start is not None:
                yield data, min(start, found), found
            if line_end[1]:
                return
            start = line_end.end()
        if start is not None:
            yield data, start, part.end
