"""Sockets, a thread for each connection, and a clean stop."""

import os
import selectors
import signal
import socket
import stat
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from spamnb.errors import SpamnbError
from spamnb.server.protocol import EX_TEMPFAIL, Receiver, RefusalError
from spamnb.server.verbs import Service

_MOST_CONNECTIONS = 512


class Options(NamedTuple):
    """Where and how to listen."""

    socket_path: str | None
    socket_mode: str  # in octal
    host: str
    port: int | None
    allow_tell: bool
    timeout: float


def serve(service: Service, options: Options, announce: Callable[[str], None]) -> None:
    """Answer requests until SIGTERM or SIGINT, then finish those under way."""
    slots = threading.Semaphore(_MOST_CONNECTIONS)

    def handle(connection: socket.socket, may_tell: bool) -> None:
        try:
            try:
                request = Receiver(connection, options.timeout).request()
                answer = service.answer(request, may_tell=may_tell)
            except RefusalError as refusal:
                answer = refusal.reply
            connection.settimeout(options.timeout)
            connection.sendall(answer)
            _finish(connection)
        except OSError:
            pass  # the client went away
        finally:
            connection.close()
            slots.release()

    with ThreadPoolExecutor(_MOST_CONNECTIONS) as threads, ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        stop = stack.enter_context(_stop_signal())
        selector.register(stop, selectors.EVENT_READ)
        for listening, may_tell in _listeners(options, stack):
            listening.setblocking(False)
            selector.register(listening, selectors.EVENT_READ, (listening, may_tell))
            name = listening.getsockname()
            announce(name if isinstance(name, str) else f"{name[0]}:{name[1]}")
        stopping = False
        while not stopping:
            for key, _events in selector.select():
                if key.fileobj is stop:
                    stopping = True
                    continue
                for connection in _waiting(key.data[0]):
                    if slots.acquire(blocking=False):
                        threads.submit(handle, connection, key.data[1])
                        continue
                    with connection, suppress(OSError):
                        connection.send(RefusalError(EX_TEMPFAIL, "Too many connections").reply)


def _waiting(listening: socket.socket) -> Iterator[socket.socket]:
    with suppress(OSError):
        for _ in range(_MOST_CONNECTIONS):
            yield listening.accept()[0]


def _finish(connection: socket.socket) -> None:
    """Closing on unread input would reset the connection, and could lose the reply."""
    connection.shutdown(socket.SHUT_WR)
    connection.setblocking(False)
    for _ in range(64):
        if not connection.recv(1 << 16):
            break


def _listeners(options: Options, stack: ExitStack) -> Iterator[tuple[socket.socket, bool]]:
    if options.socket_path:
        mode = int(options.socket_mode, 8)
        yield stack.enter_context(_unix_socket(options.socket_path, mode)), True
    if options.port is not None:
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        tcp = socket.create_server(
            (options.host, options.port), family=family, backlog=socket.SOMAXCONN
        )
        yield stack.enter_context(tcp), options.allow_tell


@contextmanager
def _unix_socket(path: str, mode: int) -> Iterator[socket.socket]:
    if os.path.lexists(path):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise SpamnbError(f"{path} exists and is not a socket; give another --socket")
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.unlink(path)
            else:
                raise SpamnbError(f"a server already listens on {path}; stop it first")
    with socket.socket(socket.AF_UNIX) as listening:
        try:
            listening.bind(path)
        except OSError as error:
            raise SpamnbError(f"cannot listen on {path}: {error.strerror or error}") from None
        try:
            os.chmod(path, mode)  # nobody can connect before listen()
            listening.listen(socket.SOMAXCONN)
            yield listening
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)


@contextmanager
def _stop_signal() -> Iterator[socket.socket]:
    """Yield a socket that becomes readable at SIGTERM or SIGINT."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    with reader, writer:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda _number, _frame: None)
        signal.set_wakeup_fd(writer.fileno())
        try:
            yield reader
        finally:
            signal.set_wakeup_fd(-1)
