"""One process of the server: it waits on many connections, and scores one message at a time."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

from spamnb.errors import SpamnbError, describe
from spamnb.server import protocol
from spamnb.server.accounts import Peer
from spamnb.server.protocol import Receiver, RefusalError, Request
from spamnb.server.verbs import Service

Listening = tuple[socket.socket, bool]  # and whether its clients may train

MEMORY_BUDGET = 128 << 20  # for the messages that all workers hold at once
MOST_SECONDS = 10.0  # of CPU for one request. Only a fault of ours could take so long.
_SMALL = 128 << 10  # these never wait behind large ones
_MOST_CONNECTIONS = 256  # the rest wait to be accepted
_RECORDING_SECONDS = 1.0

log = logging.getLogger("spamnb")


def _give_up(*_signal: object) -> NoReturn:
    raise SpamnbError(f"gave up on a message after {MOST_SECONDS:g} s")


class Worker:
    """An idle connection costs no thread, and a large message waits its turn for memory."""

    def __init__(self, service: Service, timeout: float, workers: int) -> None:
        self._service, self._timeout = service, timeout
        self._room = self._budget = MEMORY_BUDGET // workers
        self._freed, self._has_verdicts = asyncio.Condition(), asyncio.Event()
        self._slots = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._handlers: set[asyncio.Task[None]] = set()
        # What needs the ledger may wait for its lock, so it runs beside the scoring.
        self._writer = ThreadPoolExecutor(1)

    def run_and_exit(self, listeners: list[Listening], ending: int) -> NoReturn:
        """Serve until `ending` becomes readable. Nothing of the parent's is tidied up."""
        signal.signal(signal.SIGVTALRM, _give_up)
        try:
            asyncio.run(self._serve(listeners, ending))
        except Exception as error:
            log.error("%s", describe(error))
        finally:
            os._exit(0)

    async def _serve(self, listeners: list[Listening], ending: int) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(ending, stop.set)
        tasks = [asyncio.create_task(self._accept(*listening)) for listening in listeners]
        tasks.append(asyncio.create_task(self._record()))
        await stop.wait()
        loop.remove_reader(ending)
        for task in tasks:
            task.cancel()
        for listening, may_tell in listeners:  # those that have connected are under way too
            with suppress(OSError):
                for _ in range(_MOST_CONNECTIONS):
                    self._start(listening.accept()[0], may_tell)
        await asyncio.gather(*self._handlers, return_exceptions=True)
        await loop.run_in_executor(self._writer, self._service.record_verdicts)

    async def _accept(self, listening: socket.socket, may_tell: bool) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._slots.acquire()
            try:
                self._start((await loop.sock_accept(listening))[0], may_tell)
            except OSError:  # out of descriptors, or the client has gone
                self._slots.release()
                await asyncio.sleep(0.1)
            await asyncio.sleep(0)  # score it before taking another, which an idle worker can have

    def _start(self, connection: socket.socket, may_tell: bool) -> None:
        connection.setblocking(False)
        self._handlers.add(handler := asyncio.create_task(self._handle(connection, may_tell)))
        handler.add_done_callback(self._handlers.discard)

    async def _handle(self, connection: socket.socket, may_tell: bool) -> None:
        receiver, request = Receiver(connection, self._timeout), None
        try:
            with connection, suppress(OSError):  # the client went away, or does not read
                try:
                    request = await receiver.head()
                    async with self._memory(protocol.length_of(request)):
                        whole = request._replace(message=await receiver.message(request))
                        peer = Peer.of(connection, may_tell)
                        await receiver.send(await self._answer(whole, peer))
                except RefusalError as refusal:
                    await receiver.send(protocol.refusal(request, refusal))
        finally:
            self._slots.release()

    async def _answer(self, request: Request, peer: Peer) -> bytes:
        if request.verb == "TELL":
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._writer, self._service.answer, request, peer)
        self._has_verdicts.set()
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
        try:
            return self._service.answer(request, peer)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    @asynccontextmanager
    async def _memory(self, length: int) -> AsyncIterator[None]:
        if length <= _SMALL:
            yield
            return
        share = min(length, self._budget)
        async with self._freed:
            await self._freed.wait_for(lambda: self._room >= share)
            self._room -= share
        try:
            yield
        finally:
            async with self._freed:
                self._room += share
                self._freed.notify_all()

    async def _record(self) -> None:
        while await self._has_verdicts.wait():
            self._has_verdicts.clear()
            await asyncio.get_running_loop().run_in_executor(
                self._writer, self._service.record_verdicts
            )
            await asyncio.sleep(_RECORDING_SECONDS)
