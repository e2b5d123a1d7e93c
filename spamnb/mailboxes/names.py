"""What a folder's name says about the mail in it."""

import os
import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

from spamnb.labels import Role

CONTROL_FILE = re.compile(
    r"""[.,\#].* | dovecot[.-].* | courier.* | subscriptions | maildirfolder | maildirsize
      | table_of_contents | filterlog\.html | cmds | index
      | .*\.(msf|dat|index|idx|json|plist|sqlite|lock|toc|summary|cmeta|emlxpart|npz|ledger)""",
    re.IGNORECASE | re.VERBOSE,
)


def _key(name: str) -> str:
    """Reduce a name to its letters, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


@cache
def _names() -> dict[str, set[str]]:
    """Return each section of the list of names."""
    with open(
        os.path.join(os.path.dirname(__file__), "folder_names.txt"), encoding="utf-8"
    ) as file:
        pieces = re.split(r"\[(\w+)\]", re.sub("#.*", "", file.read()))
    return {
        section: {"^" * ("^" in name) + _key(name) for name in re.split("[,\n]", names)} - {""}
        for section, names in zip(pieces[1::2], pieces[2::2], strict=True)
    }


# Beside Spam, these hold only views such as Important and Starred, in whatever language.
_GMAIL = ("[gmail]", "[google mail]")
_SHIFTED = re.compile(r"&([A-Za-z0-9+,]*)-")
_CONTAINER = re.compile(r"(\.(sbd|mbox|mbx))?(\.(gz|bz2|xz|zst|lz4))?$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+(?![^\W\d_A-Z])|[^\W\d_]+")
_STORES = ("maildir", "mail", "email")


def decode(name: str) -> str:
    """Decode IMAP's modified UTF-7."""

    def unshift(match: re.Match[str]) -> str:
        shifted = f"+{match[1].replace(',', '/')}-".encode()
        return shifted.decode("utf-7", "replace") if match[1] else "&"

    return _SHIFTED.sub(unshift, name)


def levels(file_name: str) -> list[str]:
    """Return the folder levels that one file name stands for: ".A.B" is two."""
    stem = file_name if file_name.startswith(".") else _CONTAINER.sub("", file_name, count=1)
    return [decode(level) for level in stem.split(".") if level]


def is_container(file_name: str) -> bool:
    """Tell a name such as old.mbox or old.gz, which is not that of a subfolder of "old"."""
    return bool(_CONTAINER.sub("", file_name, count=1) != file_name)


def role_of(path: Sequence[str]) -> Role | None:
    """Return the role that a folder's name gives it, else the nearest ancestor's."""
    role, is_top = None, True
    for level in path:
        # What lies in the Trash is deleted, whatever it is called.
        role = role if role in (Role.SKIP, Role.TRASH) else _own_role(level, is_top) or role
        is_top &= is_inbox([level]) or is_gmails(level)
    if any(map(is_gmails, path)):
        return Role.SKIP if role in (None, Role.HAM) else role
    if role == Role.ALL:  # anywhere else, it is only a view
        return Role.SKIP
    return role or (Role.HAM if is_inbox(path) else None)


@lru_cache(maxsize=4096)
def _own_role(name: str, is_top: bool) -> Role | None:
    words = [_key(word) for word in _WORD.findall(unicodedata.normalize("NFC", name))]
    for key in (_key(name), "".join(word for word in words if word not in _names()["filler"])):
        for role in Role:
            named = _names().get(role, ())
            if key in named or (is_top and "^" + key in named):
                return role
    return None


def is_gmails(level: str) -> bool:
    """Tell the folder under which Gmail keeps its own."""
    return level.lower() in _GMAIL


def is_inbox(path: Sequence[str]) -> bool:
    """Tell whether a folder is called Inbox."""
    return bool(path) and _key(path[-1]) in _names()["inbox"]


def is_store(name: str) -> bool:
    """Tell whether a name is one that people give to all of their mail."""
    return _key(name) in _STORES or is_inbox([name])


def means_unread(label: str) -> bool:
    """Tell Gmail's label for unread mail."""
    return _key(label) in _names()["unread"]
