"""Creating and replacing files privately, atomically and durably."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def make_folder(folder: str) -> None:
    """Create a private folder, and any that are missing above it."""
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
            _take_owner(folder, os.stat(parent))
        _sync(parent)


def create_private(path: str) -> None:
    """Create an empty private file, unless it exists."""
    with suppress(FileExistsError), open(path, "xb", opener=open_private) as file:
        _take_owner(file.fileno(), os.stat(os.path.dirname(path)))


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Be the only writer. Locking the folder itself leaves no lock file to go stale."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def replacing(path: str, new_mode: int = 0o600) -> Iterator[IO[bytes]]:
    """Write a file that takes the place, owner and mode of `path` once whole. Hold the lock."""
    folder = os.path.dirname(path)
    Path(draft_of(path)).unlink(missing_ok=True)
    try:
        with open(draft_of(path), "xb", opener=open_private) as file:
            yield file
            file.flush()
            exists = os.path.exists(path)
            old = os.stat(path if exists else folder)
            _take_owner(file.fileno(), old, keep_group=exists)
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode) if exists else new_mode)
            os.fsync(file.fileno())
        os.replace(draft_of(path), path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        Path(draft_of(path)).unlink(missing_ok=True)
    _sync(folder)


def draft_of(path: str) -> str:
    """Return where a file is written before it takes its place."""
    return path + ".new"


def open_private(path: str, flags: int) -> int:
    """An opener for open(), which creates files that only their owner can read."""
    return os.open(path, flags, 0o600)


def _take_owner(target: int | str, like: os.stat_result, *, keep_group: bool = False) -> None:
    """What root writes for a user must stay readable at that user's deliveries."""
    if os.geteuid() == 0:
        os.chown(target, like.st_uid, like.st_gid, follow_symlinks=isinstance(target, int))
    elif keep_group:
        with suppress(PermissionError):
            os.chown(target, -1, like.st_gid)


def _sync(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
