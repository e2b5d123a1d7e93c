"""Reading spamd requests and writing their replies."""

import re
import socket
import time
from collections.abc import Sequence
from typing import NamedTuple

from spamnb import limits

EX_USAGE, EX_DATAERR, EX_UNAVAILABLE = 64, 65, 69
EX_TEMPFAIL, EX_PROTOCOL, EX_NOPERM, EX_TIMEOUT = 75, 76, 77, 79

VERBS = "PING SKIP CHECK SYMBOLS REPORT REPORT_IFSPAM PROCESS HEADERS TELL".split()
_REQUEST_LINE = re.compile(r"([A-Z_]+) SPAMC/(\d)\.(\d)")
_LARGEST_HEAD = 8192


class RefusalError(Exception):
    """A request that gets one status line for its reply."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.reply = f"SPAMD/1.0 {code} {ascii(reason)[1:-1]}\r\n".encode()


class Request(NamedTuple):
    """One request. Header names are in lower case."""

    verb: str
    version: tuple[int, int]
    headers: dict[str, str]
    message: bytes


class Receiver:
    """Reads a request before one deadline, however slowly its bytes come."""

    def __init__(self, connection: socket.socket, seconds: float) -> None:
        self._connection, self._deadline = connection, time.monotonic() + seconds
        self._buffer = bytearray()

    def request(self) -> Request:
        """Return the request, or raise RefusalError."""
        first_line = _REQUEST_LINE.fullmatch(self._line())
        if not first_line or first_line[1] not in VERBS:
            raise RefusalError(EX_PROTOCOL, "Bad request line")
        verb, version = first_line[1], (int(first_line[2]), int(first_line[3]))
        if verb in ("PING", "SKIP"):
            return Request(verb, version, {}, b"")
        headers, size = {}, 0
        while line := self._line():
            name, colon, value = line.partition(":")
            size += len(line)
            if not colon or size > _LARGEST_HEAD:
                raise RefusalError(EX_PROTOCOL, "Bad header line")
            headers[name.strip().lower()] = value.strip()
        if "compress" in headers:
            raise RefusalError(EX_PROTOCOL, "Compression is not supported; leave out spamc's -z")
        return Request(verb, version, headers, self._message(headers.get("content-length")))

    def _line(self) -> str:
        while (end := self._buffer.find(b"\n", 0, _LARGEST_HEAD)) < 0:
            if len(self._buffer) >= _LARGEST_HEAD or not self._receive():
                raise RefusalError(EX_PROTOCOL, "Incomplete request")
        line = self._buffer[:end].decode("latin-1")
        del self._buffer[: end + 1]
        return line.removesuffix("\r")

    def _message(self, declared: str | None) -> bytes:
        if declared is not None and not re.fullmatch(r"[0-9]{1,18}", declared):
            raise RefusalError(EX_PROTOCOL, "Bad Content-length")
        most = limits.MESSAGE_SIZE.most
        length = most + 1 if declared is None else int(declared)
        while (declared is None or length <= most) and len(self._buffer) < length:
            if not self._receive():
                if declared is not None:
                    raise RefusalError(EX_PROTOCOL, "Message is shorter than its Content-length")
                length = len(self._buffer)
        if length > most:
            raise RefusalError(EX_DATAERR, f"Message is over the limit of {most} bytes")
        if len(self._buffer) > length and self._buffer[length:].strip():
            raise RefusalError(EX_PROTOCOL, "Message is longer than its Content-length")
        return bytes(memoryview(self._buffer)[:length])

    def _receive(self) -> bool:
        try:
            remaining = self._deadline - time.monotonic()
            if remaining <= 0:
                raise TimeoutError
            self._connection.settimeout(remaining)
            data = self._connection.recv(1 << 16)
        except TimeoutError:
            raise RefusalError(EX_TIMEOUT, "Timeout waiting for the request") from None
        self._buffer += data
        return bool(data)


def reply(request: Request, headers: Sequence[str], body: bytes | None = None) -> bytes:
    """Return a successful reply. Exim speaks 1.2, and cannot take a Content-length."""
    length = (
        [f"Content-length: {len(body)}"] if body is not None and request.version >= (1, 3) else []
    )
    return "\r\n".join(("SPAMD/1.1 0 EX_OK", *length, *headers, "", "")).encode() + (body or b"")
