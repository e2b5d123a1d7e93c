"""Opening a mail file. It may be compressed, which only its first bytes tell."""

import io
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import IO

from spamnb import limits
from spamnb.errors import MailError

_DOVECOT_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"
_MODULES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
    b"\x04\x22\x4d\x18": "lz4.frame",
}
_SIGNATURES = (_DOVECOT_LZ4, *_MODULES)
_owners: list[int] = []


@contextmanager
def only_files_of(owner: int) -> Iterator[None]:
    """Refuse everyone else's files meanwhile, in this process and in those that it forks."""
    _owners.append(owner)
    try:
        yield
    finally:
        _owners.pop()


@contextmanager
def unpacked(path: str) -> Iterator[IO[bytes]]:
    """Open a file as a stream of its unpacked bytes."""
    with open(path, "rb") as file:
        # The open file is checked, and not its path, so no link can be swapped in between.
        if _owners and os.fstat(file.fileno()).st_uid != _owners[-1]:
            raise MailError("the file belongs to another user than the store does")
        start = file.peek(len(_DOVECOT_LZ4))
        if not start.startswith(_SIGNATURES):
            yield file
            return
        try:
            if start.startswith(_DOVECOT_LZ4):
                yield _dovecot_lz4(file)
            else:
                module = next(name for magic, name in _MODULES.items() if start.startswith(magic))
                with import_module(module).open(file, "rb") as stream:
                    yield stream
        except MailError:
            raise
        except ModuleNotFoundError as error:
            raise MailError(f"install the Python package {error.name} to unpack it") from None
        except Exception as error:  # each decompressor has exceptions of its own
            raise MailError("the compressed file is damaged") from error


def _dovecot_lz4(file: IO[bytes]) -> IO[bytes]:
    """Unpack Dovecot's own framing: the largest chunk size, then each block after its length."""
    import lz4.block

    file.read(len(_DOVECOT_LZ4))
    (chunk_size,) = struct.unpack(">I", file.read(4))
    limits.check_size(chunk_size)
    output = io.BytesIO()
    while prefix := file.read(4):
        (size,) = struct.unpack(">I", prefix)
        limits.check_size(max(size, output.tell()))
        output.write(lz4.block.decompress(file.read(size), uncompressed_size=chunk_size))
    output.seek(0)
    return output


def read_file(path: str) -> bytes:
    """Read the one message in a file."""
    try:
        with unpacked(path) as stream:
            return read_all(stream)
    except OSError as error:
        raise MailError(cause_of(error)) from None


def cause_of(error: OSError | MailError) -> str:
    """Say why a file could not be read."""
    if isinstance(error, FileNotFoundError):
        return "the file vanished"
    return f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)


def read_all(stream: IO[bytes]) -> bytes:
    """Read a message, or enough of it to show that it is over the limit."""
    first = stream.read(1 << 16)
    if len(first) < 1 << 16:
        return first
    return first + stream.read(limits.MESSAGE_SIZE.most + 1 - len(first))
