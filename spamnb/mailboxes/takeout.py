"""Google Takeout: one mbox, with each message's folders in a header."""

import os
import re
from collections.abc import Iterator, Mapping

from spamnb.labels import Role
from spamnb.mailboxes import names
from spamnb.mailboxes.mailbox import Entry, Flags
from spamnb.mailboxes.mbox import Mbox, first_bytes

# Google writes these first. Anywhere else, the header could be the sender's own.
_LABELS = re.compile(
    rb"(?:\xef\xbb\xbf)?From \d+@xxx .*\n(?:X-GM-THRID:.*\n)?"
    rb"(?:X-Gmail-Labels:(.*(?:\n[ \t].*)*))?",
    re.IGNORECASE,
)
_BY_ROLE = {Role.SKIP: "Drafts", Role.TRASH: "Trash", Role.SPAM: "Spam", Role.SENT: "Sent"}
_FOLDERS = ("Inbox", "Archive", *_BY_ROLE.values())


class Takeout(Mbox):
    """The messages of a Takeout file that lay in one folder."""

    def __init__(self, whole: Mbox, folder: str) -> None:
        super().__init__(whole.path, (folder,))
        self.path, self.address = f"{whole.path}#{folder}", f"{whole.address}#{folder}"

    def role(self, above: tuple[str, ...] = ()) -> Role | None:
        """The file's name says nothing: it is "All mail Including Spam and Trash"."""
        return super().role() or Role.HAM

    def entries(self, known: Mapping[str, str]) -> Iterator[Entry]:
        """List the messages whose labels put them here."""
        for entry in super().entries(known):
            if entry.data is None:
                yield entry
                continue
            labels = _labels(entry.data)
            if _folder(labels) == self.levels[0]:
                is_unread = any(map(names.means_unread, labels))
                yield entry._replace(flags=Flags.NONE if is_unread else Flags.SEEN)


def folders_of(mbox: Mbox) -> list[Takeout]:
    """Return the folders in a Takeout file, and none for any other mbox."""
    start = os.path.isfile(mbox.path) and _LABELS.match(first_bytes(mbox.path))
    is_takeout = start and start[0].count(b"\n") + bool(start[1]) > 1
    return [Takeout(mbox, folder) for folder in _FOLDERS] if is_takeout else []


def _labels(message: bytes) -> list[str]:
    from email.errors import HeaderParseError
    from email.header import decode_header, make_header

    found = _LABELS.match(message, 0, 10_000)
    text = " ".join(((found and found[1]) or b"").decode(errors="replace").split())
    try:
        return str(make_header(decode_header(text)) if "=?" in text else text).split(",")
    except (HeaderParseError, LookupError, UnicodeError):
        return text.split(",")


def _folder(labels: list[str]) -> str:
    roles = {names.role_of(label.split("/")) for label in labels}
    for role, folder in _BY_ROLE.items():
        if role in roles:
            return folder
    return "Inbox" if any(names.is_inbox([label]) for label in labels) else "Archive"
