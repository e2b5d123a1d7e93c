"""Sockets, a worker process for each core, and a clean stop."""

import os
import signal
import socket
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from spamnb.errors import SpamnbError
from spamnb.parallel import cores
from spamnb.server.verbs import Service
from spamnb.server.worker import Listening, Worker

_MOST_WORKERS = 4  # by default. Each may have to hold the largest message.
_BACKLOG = 4096  # the system lowers it to what it allows. Some builds say SOMAXCONN is 128.
_STOPS = {signal.SIGTERM, signal.SIGINT}


class Options(NamedTuple):
    """Where and how to listen."""

    socket_path: str | None
    socket_mode: str  # in octal
    host: str
    port: int | None
    allow_tell: bool
    timeout: float
    jobs: int | None


def serve(service: Service, options: Options, announce: Callable[[str], None]) -> None:
    """Answer requests until SIGTERM or SIGINT, then finish those under way."""
    count = options.jobs or min(cores(), _MOST_WORKERS)
    signal.pthread_sigmask(signal.SIG_BLOCK, {*_STOPS, signal.SIGCHLD})
    signal.signal(signal.SIGCHLD, lambda *_: None)  # an ignored signal could not be waited for
    with ExitStack() as stack:
        listeners = list(_listeners(options, stack))
        # The workers stop when this pipe closes, which it does however we end.
        ending, alive = os.pipe()
        workers: set[int] = set()
        for listening, _may_tell in listeners:
            listening.setblocking(False)
            name = listening.getsockname()
            announce(name if isinstance(name, str) else f"{name[0]}:{name[1]}")
        while True:
            while len(workers) < count:
                if not (worker := os.fork()):
                    os.close(alive)
                    Worker(service, options.timeout, count).run_and_exit(listeners, ending)
                workers.add(worker)
            if signal.sigwait({*_STOPS, signal.SIGCHLD}) in _STOPS:
                break
            workers = {worker for worker in workers if not os.waitpid(worker, os.WNOHANG)[0]}
            time.sleep(0.1)  # one that cannot start must not make us spin
        os.close(alive)
        for worker in workers:
            os.waitpid(worker, 0)


def _listeners(options: Options, stack: ExitStack) -> Iterator[Listening]:
    if options.socket_path:
        mode = int(options.socket_mode, 8)
        yield stack.enter_context(_unix_socket(options.socket_path, mode)), True
    if options.port is not None:
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        address = options.host, options.port
        tcp = socket.create_server(address, family=family, backlog=_BACKLOG)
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
            listening.listen(_BACKLOG)
            yield listening
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)
