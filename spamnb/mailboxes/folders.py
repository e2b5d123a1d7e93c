"""Finding the folders of a mail store, whatever its kind."""

import os
import re
from collections.abc import Callable, Iterator
from enum import Enum
from typing import NamedTuple

from spamnb.errors import SpamnbError
from spamnb.mailboxes import mbox, names

STDIN = "-"

_CONTROL_FILE = re.compile(
    r"""[.,\#].* | dovecot[.-].* | courier.* | subscriptions | maildirfolder | maildirsize
      | table_of_contents | filterlog\.html | cmds | index
      | .*\.(msf|dat|index|idx|json|plist|sqlite|lock|toc|summary|cmeta|emlxpart|npz|ledger)""",
    re.IGNORECASE | re.VERBOSE,
)
_ONE_MESSAGE = re.compile(r".*\.emlx?|.*:2,[A-Za-z]*", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_NOT_FOLDERS = re.compile(r"tmp|Attachments|.*\.mozmsgs")


class Kind(Enum):
    """How a folder keeps its messages."""

    MAILDIR = "Maildir"
    MBOX = "mbox"
    FILES = "files"  # MH, .eml, .emlx, or a corpus
    MESSAGE = "message"


class File(NamedTuple):
    """A file that may hold a message."""

    path: str
    name: str  # lasts through the renaming that marks a Maildir message as read
    signature: str


class Folder(NamedTuple):
    """One folder, without its subfolders."""

    path: str  # as the user would write it
    real_path: str
    levels: tuple[str, ...]  # its decoded name, from the top of the store down
    kind: Kind
    files: list[File]
    problem: str = ""


# Says whether a file in a folder is known to be one message, which spares looking inside.
Known = Callable[[str, File], bool]


def discover(path: str, known: Known = lambda _folder, _file: False) -> list[Folder]:
    """Return the folders at and below `path`, or the one message that it names."""
    if path == STDIN:
        return [Folder(path, path, (), Kind.MESSAGE, [File(path, "", "")])]
    if not os.path.exists(path):
        raise SpamnbError(f"{path}: no such file or folder; check the path")
    if os.path.isdir(path):
        return list(_walk(path, (), set(), known, in_maildir=False))
    file = File(path, "", _signature(path))
    is_mbox = os.path.isfile(path) and _is_mbox(path, os.path.basename(path))
    return [
        Folder(path, os.path.realpath(path), (), Kind.MBOX if is_mbox else Kind.MESSAGE, [file])
    ]


def _walk(
    path: str, levels: tuple[str, ...], visited: set[str], known: Known, *, in_maildir: bool
) -> Iterator[Folder]:
    real_path = os.path.realpath(path)
    if real_path in visited:
        return
    visited.add(real_path)
    try:
        # Links come last, so that a folder goes by its own name and not by an alias.
        entries = sorted(os.scandir(path), key=lambda entry: (entry.is_symlink(), entry.name))
        is_maildir = _is_maildir(path)
        files = _maildir_files(path) if is_maildir else []
    except OSError as error:
        yield Folder(path, real_path, levels, Kind.FILES, [], error.strerror or "cannot be read")
        return
    if is_maildir:
        yield Folder(path, real_path, levels, Kind.MAILDIR, files)
    elif not in_maildir:
        yield from _loose_files(Folder(path, real_path, levels, Kind.FILES, []), entries, known)
    for entry in entries:
        if entry.is_dir() and not _NOT_FOLDERS.fullmatch(entry.name):
            is_own = is_maildir and entry.name in ("cur", "new")
            if not is_own and (not entry.name.startswith(".") or _may_be_maildir(entry.path)):
                below = (*levels, *names.levels(entry.name))
                yield from _walk(
                    entry.path, below, visited, known, in_maildir=in_maildir or is_maildir
                )


def _is_maildir(path: str) -> bool:
    # A folder that is merely called "new" does not make its parent a Maildir.
    cur, new, tmp = (os.path.isdir(os.path.join(path, name)) for name in ("cur", "new", "tmp"))
    return cur or (new and (tmp or all(entry.is_dir() for entry in os.scandir(path))))


def _may_be_maildir(path: str) -> bool:
    return not os.access(path, os.R_OK | os.X_OK) or _is_maildir(path)


def _maildir_files(path: str) -> list[File]:
    files: list[File] = []
    # new/ first: a message that moves on to cur/ meanwhile is then seen there.
    for folder in filter(os.path.isdir, (os.path.join(path, "new"), os.path.join(path, "cur"))):
        for entry in os.scandir(folder):
            if (entry.is_file() or entry.is_symlink()) and not _CONTROL_FILE.fullmatch(entry.name):
                files.append(File(entry.path, entry.name.partition(":")[0], _signature(entry.path)))
    return sorted(files)


def _loose_files(folder: Folder, entries: list[os.DirEntry[str]], known: Known) -> Iterator[Folder]:
    mboxes = []
    for entry in entries:
        if not entry.is_file() or _CONTROL_FILE.fullmatch(entry.name):
            continue
        file = File(entry.path, entry.name, _signature(entry.path))
        if known(folder.real_path, file) or not _is_mbox(entry.path, entry.name):
            folder.files.append(file)
        else:
            levels = (*folder.levels, *([] if entry.name == "mbox" else names.levels(entry.name)))
            mboxes.append(
                Folder(entry.path, os.path.realpath(entry.path), levels, Kind.MBOX, [file])
            )
    if folder.files or not entries:
        yield folder
    yield from mboxes


def _is_mbox(path: str, name: str) -> bool:
    if _ONE_MESSAGE.fullmatch(name):
        return False
    if "mbox" in name.lower().split(".") or os.access(path + ".msf", os.F_OK):
        return True
    count = mbox.count_up_to_two(path)
    is_named_as_folder = not _DIGIT.search(name) and names.role_of(names.levels(name))
    return count > 1 or bool(is_named_as_folder and (count or not os.path.getsize(path)))


def _signature(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
