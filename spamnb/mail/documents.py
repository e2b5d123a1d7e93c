"""The text and links of attached PDF files, and the body inside Outlook's winmail.dat.

Their libraries take no limits, and a small file can keep them busy for ever. So they run in a
child process, which the system ends when it has had its time or its memory.
"""

import io
import json
import logging
import os
import resource
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from spamnb import limits
from spamnb.mail.decoding import decode_text

Found = tuple[str, str]  # "text", "html" or "link", and what it says

_MOST_PAGES = 5
_LONGEST_WAIT = 10  # seconds, for a child that is not given the processor


def _pdf(data: bytes) -> Iterator[Found]:
    from pypdf import PdfReader

    for page in PdfReader(io.BytesIO(data)).pages[:_MOST_PAGES]:
        for annotation in page.annotations or ():
            with suppress(KeyError):
                yield "link", str(annotation.get_object()["/A"]["/URI"])
        yield "text", page.extract_text()


def _tnef(data: bytes) -> Iterator[Found]:
    from striprtf.striprtf import rtf_to_text
    from tnefparse import TNEF

    found = TNEF(data, do_checksum=False)
    for kind, body in (("html", found.htmlbody), ("text", found.body)):
        if body:
            yield kind, body if isinstance(body, str) else decode_text(body)
    if found.rtfbody:
        yield "text", rtf_to_text(found.rtfbody.decode("latin-1"), errors="replace")


# By media type: its reader, and the library to load beforehand, so that no child has to.
READERS: dict[bytes, tuple[Callable[[bytes], Iterator[Found]], str]] = {
    b"application/pdf": (_pdf, "pypdf"),
    b"application/ms-tnef": (_tnef, "tnefparse"),
}


def read(documents: list[tuple[bytes, bytes]]) -> tuple[list[Found], bool]:
    """Return what was found in some files, each after its type, and whether they kept to limits."""
    for kind, _data in documents:
        import_module(READERS[kind][1])
    source, sink = os.pipe()
    if not (child := os.fork()):
        _read_and_exit(documents, sink)
    os.close(sink)
    with open(source, "rb") as pipe:
        lines = pipe.read().split(b"\n")[:-1]  # the last may have been cut off
    found = [(kind, text) for kind, text in map(json.loads, lines)]
    return found, os.waitpid(child, 0)[1] == 0


def _read_and_exit(documents: list[tuple[bytes, bytes]], sink: int) -> NoReturn:
    code, room = 1, limits.TEXT_SIZE.most
    try:
        os.dup2(sink, 1)
        os.closerange(2, 4096)  # it must hold no lock and no connection
        logging.disable()
        _limit_ourselves()
        with open(1, "wb") as pipe:
            for kind, data in documents:
                try:
                    for what, text in READERS[kind][0](data):
                        # A damaged font can give half of a character, which no encoding takes.
                        text = text[:room].encode(errors="replace").decode()
                        room = max(room - len(text) - 1, 0)
                        pipe.write(json.dumps([what, text]).encode() + b"\n" if room else b"")
                        pipe.flush()
                except MemoryError:
                    raise
                except Exception:  # a damaged file gives what it has given so far
                    continue
        code = 0
    finally:
        os._exit(code)


def _limit_ourselves() -> None:
    timers = {signal.SIGPROF: (signal.ITIMER_PROF, limits.DOCUMENT_TIME.most / 1000)}
    timers[signal.SIGALRM] = signal.ITIMER_REAL, _LONGEST_WAIT
    for number, timer in timers.items():
        signal.signal(number, signal.SIG_DFL)
        signal.setitimer(*timer)
    # Only Linux says how much is in use already, and only Linux enforces this limit.
    with suppress(OSError, ValueError), open("/proc/self/statm") as sizes:
        most = int(sizes.read().split()[0]) * resource.getpagesize() + limits.DOCUMENT_MEMORY.most
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
