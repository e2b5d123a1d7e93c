"""Finding the mailboxes at a path, whatever their kind."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from spamnb.errors import SpamnbError
from spamnb.labels import INBOX
from spamnb.mailboxes import files, mbox, names, takeout
from spamnb.mailboxes.mailbox import Mailbox, file_entry
from spamnb.mailboxes.maildir import Maildir, is_maildir

_NOT_FOLDERS = re.compile(r"tmp|Attachments|.*\.mozmsgs")
_DBOX_FILE = re.compile(r"[mu]\.\d+")
_DBOX_START = re.compile(rb"\d M[0-9a-f]+ C[0-9a-f]+\n")


class Finder:
    """Turns the paths that the user gave into mailboxes."""

    def __init__(self, *, is_mbox: bool = False) -> None:
        self._is_mbox = is_mbox  # whether standard input, and any file named, is one

    def mailboxes(self, path: str) -> list[Mailbox]:
        """Return the mailboxes at and below `path`, or the one message that it names."""
        if path == files.STDIN:
            return [mbox.Mbox(path, ()) if self._is_mbox else files.OneMessage(path)]
        if not os.path.exists(path):
            raise SpamnbError(f"{path}: no such file or folder; check the path")
        if os.path.isdir(path):
            return list(_walk(path, (), set(), in_maildir=False))
        _refuse_dbox(path)
        is_mbox = self._is_mbox or (os.path.isfile(path) and mbox.is_mbox(path))
        return [mbox.Mbox(path, ()) if is_mbox else files.OneMessage(path)]

    def folders(self, path: str) -> list[Mailbox]:
        """Return the same as the user knows them: a Takeout file is several folders."""
        found: list[Mailbox] = []
        for box in self.mailboxes(path):
            found += (isinstance(box, mbox.Mbox) and takeout.folders_of(box)) or [box]
        return found

    def store(self, path: str) -> tuple[list[Mailbox], tuple[str, ...]]:
        """Return the folders of a store, and its own name with those of the folders around it."""
        parent, name = os.path.split(os.path.abspath(path))
        if name in ("cur", "new", "tmp") and os.path.isdir(path) and is_maildir(parent):
            mailboxes, around = self.store(os.path.normpath(os.path.join(path, os.pardir)))
            return mailboxes[:1], around
        above = names.levels(name)
        while name and _is_mail_folder(parent):
            parent, name = os.path.split(parent)
            above[:0] = [INBOX] if names.is_store(name) else names.levels(name)
        return self.folders(path), tuple(above)

    def resolve(self, path: str, stores: Sequence[str]) -> str:
        """Let the user name a folder of a store, as well as a path."""
        inside = (
            os.path.join(s, name) for s in stores for name in (path, "." + path.replace("/", "."))
        )
        for candidate in (path, *inside):
            if candidate == files.STDIN or os.path.exists(candidate):
                return candidate
        raise SpamnbError(f"{path}: no such file or folder; check the path")

    def mailbox_at(self, address: str) -> Mailbox | None:
        """Return the mailbox that has this address, if it is still there."""
        path = address if os.path.exists(address) else address.rpartition("#")[0]
        found = Finder().folders(path) if os.path.isabs(path) and os.path.exists(path) else []
        return next((mailbox for mailbox in found if mailbox.address == address), None)

    def is_gone(self, address: str) -> bool:
        """Tell whether a folder is known to be there no more, without connecting to find out."""
        candidates = (address, address.rpartition("#")[0])
        return os.path.isabs(address) and not any(map(os.path.exists, candidates))

    def create(self, name: str, store: str) -> str:
        """Make a Maildir folder in a store, as that store names them, and return its path."""
        is_dotted = is_maildir(store) and not name.startswith(".")
        path = os.path.join(store, "." + name.replace("/", ".") if is_dotted else name)
        owner = os.stat(store)
        for folder in (path, *(os.path.join(path, part) for part in ("cur", "new", "tmp"))):
            os.mkdir(folder, 0o700)
            if os.geteuid() == 0:
                os.chown(folder, owner.st_uid, owner.st_gid)
        return path

    def leave_to_parent(self) -> None:
        """In a forked process, let go of any server without ending the connection."""

    def close(self) -> None:
        """Let go of any server."""

    def address_of(self, path: str) -> str:
        """Return the address of what a path names."""
        return os.path.realpath(path)


def discover(path: str) -> list[Mailbox]:
    """Return the mailboxes at and below `path`, or the one message that it names."""
    return Finder().mailboxes(path)


def _is_mail_folder(path: str) -> bool:
    with suppress(OSError):
        return path.endswith((".sbd", ".mbox")) or is_maildir(path)
    return False


def _refuse_dbox(path: str) -> None:
    if _DBOX_FILE.fullmatch(os.path.basename(path)) and _DBOX_START.match(mbox.first_bytes(path)):
        raise SpamnbError(
            f"{path} is in Dovecot's mdbox or sdbox format, which only Dovecot reads; give "
            "imaps://USER@HOST instead, or a copy made with `doveadm backup maildir:DIR`"
        )


def is_one_message(mailboxes: list[Mailbox]) -> bool:
    """Tell whether the user named a single message."""
    return len(mailboxes) == 1 and isinstance(mailboxes[0], files.OneMessage)


def _walk(
    path: str, levels: tuple[str, ...], visited: set[str], *, in_maildir: bool
) -> Iterator[Mailbox]:
    real_path = os.path.realpath(path)
    if real_path in visited:
        return
    visited.add(real_path)
    try:
        # Links come last, so that a folder goes by its own name and not by an alias.
        entries = sorted(os.scandir(path), key=lambda entry: (entry.is_symlink(), entry.name))
        maildir = Maildir(path, levels) if is_maildir(path) else None
    except OSError as error:
        yield files.unreadable(path, levels, error.strerror or "cannot be read")
        return
    if maildir:
        yield maildir
    elif not in_maildir:
        yield from _loose_files(path, levels, entries)
    for entry in entries:
        if entry.is_dir() and not _NOT_FOLDERS.fullmatch(entry.name):
            is_own = maildir and entry.name in ("cur", "new")
            if not is_own and (not entry.name.startswith(".") or _may_be_maildir(entry.path)):
                below = (*levels, *names.levels(entry.name))
                yield from _walk(entry.path, below, visited, in_maildir=in_maildir or bool(maildir))


def _may_be_maildir(path: str) -> bool:
    return not os.access(path, os.R_OK | os.X_OK) or is_maildir(path)


def _loose_files(
    path: str, levels: tuple[str, ...], entries: list[os.DirEntry[str]]
) -> list[Mailbox]:
    messages = []
    mboxes: list[Mailbox] = []
    for entry in entries:
        if entry.is_file() and not names.CONTROL_FILE.fullmatch(entry.name):
            _refuse_dbox(entry.path)
            if not mbox.is_mbox(entry.path):
                messages.append(file_entry(entry.path, entry.name))
            else:
                own = [] if entry.name == "mbox" else names.levels(entry.name)
                mboxes.append(mbox.Mbox(entry.path, (*levels, *own)))
    return [files.Files(path, levels, messages), *mboxes] if messages or not entries else mboxes
