"""Finding the mailboxes at a path, whatever their kind."""

import os
import re
from collections.abc import Iterator, Mapping

from spamnb.errors import SpamnbError
from spamnb.mailboxes import files, mbox, names
from spamnb.mailboxes.mailbox import Entry, Mailbox, signature_of
from spamnb.mailboxes.maildir import Maildir, is_maildir

_NOT_FOLDERS = re.compile(r"tmp|Attachments|.*\.mozmsgs")

# The signatures of files known to be one message, by folder and name. They spare looking inside.
Known = Mapping[str, Mapping[str, str]]


def discover(path: str, known: Known | None = None) -> list[Mailbox]:
    """Return the mailboxes at and below `path`, or the one message that it names."""
    if path != files.STDIN and not os.path.exists(path):
        raise SpamnbError(f"{path}: no such file or folder; check the path")
    if path != files.STDIN and os.path.isdir(path):
        return list(_walk(path, (), set(), known or {}, in_maildir=False))
    if path != files.STDIN and os.path.isfile(path) and mbox.is_mbox(path):
        return [mbox.Mbox(path, ())]
    return [files.OneMessage(path)]


def is_one_message(mailboxes: list[Mailbox]) -> bool:
    """Tell whether the user named a single message."""
    return len(mailboxes) == 1 and isinstance(mailboxes[0], files.OneMessage)


def _walk(
    path: str, levels: tuple[str, ...], visited: set[str], known: Known, *, in_maildir: bool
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
        yield from _loose_files(path, levels, entries, known.get(real_path, {}))
    for entry in entries:
        if entry.is_dir() and not _NOT_FOLDERS.fullmatch(entry.name):
            is_own = maildir and entry.name in ("cur", "new")
            if not is_own and (not entry.name.startswith(".") or _may_be_maildir(entry.path)):
                below = (*levels, *names.levels(entry.name))
                yield from _walk(
                    entry.path, below, visited, known, in_maildir=in_maildir or bool(maildir)
                )


def _may_be_maildir(path: str) -> bool:
    return not os.access(path, os.R_OK | os.X_OK) or is_maildir(path)


def _loose_files(
    path: str, levels: tuple[str, ...], entries: list[os.DirEntry[str]], known: Mapping[str, str]
) -> list[Mailbox]:
    messages = []
    mboxes: list[Mailbox] = []
    for entry in entries:
        if entry.is_file() and not names.CONTROL_FILE.fullmatch(entry.name):
            signature = signature_of(entry.path)
            if known.get(entry.name) == signature or not mbox.is_mbox(entry.path):
                messages.append(Entry(entry.path, entry.name, signature))
            else:
                own = [] if entry.name == "mbox" else names.levels(entry.name)
                mboxes.append(mbox.Mbox(entry.path, (*levels, *own)))
    return [files.Files(path, levels, messages), *mboxes] if messages or not entries else mboxes
