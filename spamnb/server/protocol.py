"""Reading spamd requests and writing their replies."""

import asyncio
import re
import socket
import time
from collections.abc import Sequence
from typing import NamedTuple

from spamnb import limits

EX_USAGE, EX_DATAERR, EX_UNAVAILABLE = 64, 65, 69
EX_PROTOCOL, EX_NOPERM, EX_TIMEOUT = 76, 77, 79

VERBS = "PING SKIP CHECK SYMBOLS REPORT REPORT_IFSPAM PROCESS HEADERS TELL".split()
_REQUEST_LINE = re.compile(r"([A-Z_]+) SPAMC/(\d)\.(\d)")
_LARGEST_HEAD = 8192


class RefusalError(Exception):
    """A request that gets one status line for its reply."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Request(NamedTuple):
    """One request. Header names are in lower case."""

    verb: str
    version: tuple[int, int]
    headers: dict[str, str]
    message: bytes = b""


def length_of(request: Request) -> int:
    """Return the most bytes that a request's message can take."""
    declared = request.headers.get("content-length")
    if request.verb in ("PING", "SKIP"):
        return 0
    if declared is not None and not re.fullmatch(r"[0-9]{1,18}", declared):
        raise RefusalError(EX_PROTOCOL, "Bad Content-length")
    return limits.MESSAGE_SIZE.most if declared is None else int(declared)


class Receiver:
    """Reads a request within so many seconds in all, however slowly its bytes come."""

    def __init__(self, connection: socket.socket, seconds: float) -> None:
        self._connection, self._seconds, self._seconds_left = connection, seconds, seconds
        self._loop, self._buffer = asyncio.get_running_loop(), bytearray()

    async def head(self) -> Request:
        """Return the request without its message, or raise RefusalError."""
        first_line = _REQUEST_LINE.fullmatch(await self._line())
        if not first_line or first_line[1] not in VERBS:
            raise RefusalError(EX_PROTOCOL, "Bad request line")
        verb, version = first_line[1], (int(first_line[2]), int(first_line[3]))
        headers, size = {}, 0
        while verb not in ("PING", "SKIP") and (line := await self._line()):
            name, colon, value = line.partition(":")
            size += len(line)
            if not colon or size > _LARGEST_HEAD:
                raise RefusalError(EX_PROTOCOL, "Bad header line")
            headers[name.strip().lower()] = value.strip()
        if "compress" in headers:
            raise RefusalError(EX_PROTOCOL, "Compression is not supported; leave out spamc's -z")
        return Request(verb, version, headers)

    async def message(self, request: Request) -> bytes:
        """Return the request's message, or raise RefusalError."""
        length, most = length_of(request), limits.MESSAGE_SIZE.most
        is_declared = "content-length" in request.headers or not length
        while len(self._buffer) < length + (not is_declared) and await self._receive():
            if length > most:  # it is read all the same: a client that cannot send gives up
                length -= len(self._buffer)
                most = -1
                self._buffer.clear()
        buffer, self._buffer = self._buffer, bytearray()
        if max(length, len(buffer)) > most:
            raise RefusalError(EX_DATAERR, f"Message is {limits.MESSAGE_SIZE}")
        if is_declared and length and (len(buffer) < length or buffer[length:].strip()):
            raise RefusalError(EX_PROTOCOL, "Message is not as long as its Content-length")
        return bytes(memoryview(buffer)[:length])

    async def send(self, answer: bytes) -> None:
        """Send the reply."""
        async with asyncio.timeout(self._seconds):
            await self._loop.sock_sendall(self._connection, answer)
        # Closing on unread input would reset the connection, and could lose the reply.
        self._connection.shutdown(socket.SHUT_WR)
        for _ in range(64):
            if not self._connection.recv(1 << 16):
                break

    async def _line(self) -> str:
        while (end := self._buffer.find(b"\n", 0, _LARGEST_HEAD)) < 0:
            if len(self._buffer) >= _LARGEST_HEAD or not await self._receive():
                raise RefusalError(EX_PROTOCOL, "Incomplete request")
        line = self._buffer[:end].decode("latin-1")
        del self._buffer[: end + 1]
        return line.removesuffix("\r")

    async def _receive(self) -> bool:
        try:
            data = self._connection.recv(1 << 16)
        except BlockingIOError:
            # Only waiting for the client counts, and not the time that other messages take.
            began = self._loop.time() - time.thread_time()
            try:
                async with asyncio.timeout(self._seconds_left):
                    data = await self._loop.sock_recv(self._connection, 1 << 16)
            except TimeoutError:
                raise RefusalError(EX_TIMEOUT, "Timeout waiting for the request") from None
            self._seconds_left -= self._loop.time() - time.thread_time() - began
        self._buffer += data
        return bool(data)


def refusal(request: Request | None, error: RefusalError) -> bytes:
    """Return one status line. Exim would defer the mail for ever, so it is told of no spam."""
    if request and request.verb == "REPORT" and request.version < (1, 3):
        return reply(
            request, ["Spam: False ; 0.0 / 5.0"], f"error: {ascii(str(error))[1:-1]}\n".encode()
        )
    return f"SPAMD/1.0 {error.code} {ascii(str(error))[1:-1]}\r\n".encode()


def reply(request: Request, headers: Sequence[str], body: bytes | None = None) -> bytes:
    """Return a successful reply. Exim speaks 1.2, and cannot take a Content-length."""
    length = (
        [f"Content-length: {len(body)}"] if body is not None and request.version >= (1, 3) else []
    )
    return "\r\n".join(("SPAMD/1.1 0 EX_OK", *length, *headers, "", "")).encode() + (body or b"")
