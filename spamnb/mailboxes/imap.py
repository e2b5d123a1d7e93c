"""An IMAP account's folders. Reading marks nothing as read, and a move never loses a message."""

import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from imapclient.response_parser import parse_fetch_response

from spamnb import limits
from spamnb.errors import MailError
from spamnb.labels import Role
from spamnb.mailboxes import names
from spamnb.mailboxes.imap_account import Account, Listed
from spamnb.mailboxes.mailbox import OUT_OF_SIGHT, Entry, Flags, Mail, Mailbox, any_of, keyword_flag
from spamnb.parallel import batches

_SPECIAL_USE = {b"\\junk": Role.SPAM, b"\\sent": Role.SENT, b"\\archive": Role.HAM}
_SPECIAL_USE |= {b"\\trash": Role.TRASH, b"\\all": Role.ALL}
_SPECIAL_USE |= dict.fromkeys(rb"\drafts \flagged \important".split(), Role.SKIP)
_UNSELECTABLE = {b"\\noselect", b"\\nonexistent"}
_FLAGS = {b"\\seen": Flags.SEEN, b"\\deleted": Flags.DELETED, b"\\draft": Flags.DRAFT}
_FLAGS |= {b"\\answered": Flags.ANSWERED, b"\\flagged": Flags.FLAGGED}
_UID, _FLAG_LIST = re.compile(rb"[( ]UID (\d+)"), re.compile(rb"FLAGS \(([^)]*)\)")
_SIGNATURE = "imap"
_LISTED_AT_ONCE, _FETCHED_AT_ONCE, _BYTES_AT_ONCE = 2000, 80, 8 << 20  # 80 UIDs fit a short line
_LONGEST_IDLE = 60  # seconds
_SMALLEST_WINDOW = 10  # messages
_ONLY_ARCHIVED = "has:nouserlabels -in:inbox -in:sent -in:drafts"  # in Gmail's own search
# Exchange lists these as mail folders, and gives a stub in place of each item.
_NOT_MAIL = frozenset("calendar|contacts|tasks|journal|notes|sync issues".split("|"))
_STUB = re.compile(rb"(?im)^subject:\s+retrieval\s+using\s+the\s+imap4\s+protocol\s+failed")
_ENOUGH_STUBS = 10


def folders(account: Account, below: tuple[str, ...]) -> list["Folder"]:
    """Return a folder and those in it, or all that are the user's own."""
    listed = account.listing()
    uses: dict[tuple[str, ...], Role | None] = {
        each.levels: next((role for m, role in _SPECIAL_USE.items() if m in each.marks), None)
        for each in listed
    }
    tops = {levels[0].lower(): levels[:1] for levels in uses}
    if {"calendar", "contacts"} <= tops.keys():
        uses |= {tops[name]: Role.SKIP for name in _NOT_MAIL & tops.keys()}
    # Where archived mail has a folder of its own, a folder of all mail is only a view.
    if Role.HAM in uses.values() and not any(map(names.is_gmails, tops)):
        uses |= {levels: Role.SKIP for levels, role in uses.items() if role == Role.ALL}
    found = []
    for each in listed:
        is_wanted = each.levels[: len(below)] == below and (each.is_personal or bool(below))
        if is_wanted and _UNSELECTABLE.isdisjoint(each.marks):
            upwards = (uses.get(each.levels[:n]) for n in range(len(each.levels), 0, -1))
            roles = uses[each.levels], next(filter(None, upwards), None)
            found.append(Folder(account, each, len(below), roles))
    return found


class Folder(Mailbox):
    """A message's name is UIDVALIDITY:UID, so after a renumbering none is taken for another."""

    def __init__(
        self, account: Account, listed: Listed, depth: int, uses: tuple[Role | None, Role | None]
    ) -> None:
        self.path = self.address = str(account.location._replace(levels=listed.levels))
        self.levels, self._name = listed.levels[depth:], listed.name
        self._account, self._client, self._uses = account, account.client, uses
        self.is_special = uses[0] is not None
        self._noticed: object = None

    def role(self, above: tuple[str, ...] = ()) -> Role | None:
        """The server's word for it counts before its name, and that before its parent's."""
        return self._uses[0] or super().role(above) or self._uses[1]

    def is_unchanged(self, entry: Entry, signature: str | None) -> bool:
        """A UID's message never changes."""
        return bool(signature) and not entry.problem

    def entries(self, known: Mapping[str, str]) -> Iterator[Entry]:
        """List every message, and fetch those that are not known."""
        try:
            with self._account.asking():
                state = self._select()
                uids = sorted(self._search()) if state.get(b"EXISTS", 1) else []
        except MailError as error:
            yield Entry(self.path, problem=str(error))
            return
        yield from self._listed(state[b"UIDVALIDITY"], uids, known)
        yield from self._out_of_sight(state[b"UIDVALIDITY"], uids, known)

    def _search(self) -> Any:
        if self.role() == Role.ALL and self._client.has_capability("X-GM-EXT-1"):
            with suppress(MailError), self._account.asking():  # so nothing is fetched twice
                return self._client.gmail_search(_ONLY_ARCHIVED)
        return self._client.search(["ALL"])

    def _out_of_sight(
        self, validity: int, uids: list[int], known: Mapping[str, str]
    ) -> Iterator[Entry]:
        """Yield what may have slid out of a server's window, which shows only the newest mail."""
        shown_before = sum(signature == _SIGNATURE for signature in known.values())
        if len(uids) >= max(shown_before, _SMALLEST_WINDOW):
            for uid in _uids(validity, known):
                if uid < uids[0] and known[name := f"{validity}:{uid}"]:
                    yield Entry(f"{self.path};UID={uid}", name, OUT_OF_SIGHT)

    def names(self, unless: Flags = Flags.NONE) -> set[str]:
        """Let the server leave out what has these flags."""
        criteria = [f"UN{flag.name}" for flag in _FLAGS.values() if flag & unless] or ["ALL"]
        with self._account.talking():
            validity = self._select()[b"UIDVALIDITY"]
            return {f"{validity}:{uid}" for uid in self._client.search(criteria)}

    def named(self, names: Collection[str]) -> Iterator[Entry]:
        """Fetch the messages that have these names."""
        with self._account.talking():
            validity = self._select()[b"UIDVALIDITY"]
        yield from self._listed(validity, sorted(_uids(validity, names)), {})

    def _select(self, *, readonly: bool = True) -> dict[bytes, Any]:
        return dict(self._client.select_folder(self._name, readonly))

    def _fetch(self, uids: Sequence[int], items: str, refused: dict[int, str]) -> list[Any]:
        """Return the server's lines on some messages. Halving finds those that it refuses."""
        # Flags cost so little that it does no harm to get those of the messages in between.
        named = f"{uids[0]}:{uids[-1]}" if items == "FLAGS" else ",".join(map(str, uids))
        try:
            with self._account.asking():
                return self._account.command("uid", "FETCH", named, f"(UID {items})")
        except MailError as error:
            if len(uids) == 1:
                refused[uids[0]] = str(error)
                return []
        halves = uids[: len(uids) // 2], uids[len(uids) // 2 :]
        return [line for half in halves for line in self._fetch(half, items, refused)]

    def _rows(self, uids: Sequence[int], items: str, refused: dict[int, str]) -> dict[int, Any]:
        lines = self._fetch(uids, items, refused)
        with self._account.talking():
            return dict(parse_fetch_response(lines))

    def _flags(self, uids: Sequence[int], refused: dict[int, str]) -> dict[int, Flags]:
        lines = (line for line in self._fetch(uids, "FLAGS", refused) if isinstance(line, bytes))
        found = ((_UID.search(line), _FLAG_LIST.search(line)) for line in lines)
        return {int(uid[1]): _flags(flags[1]) for uid, flags in found if uid and flags}

    def _listed(self, validity: int, uids: list[int], known: Mapping[str, str]) -> Iterator[Entry]:
        def entry(uid: int, flags: Flags | None = None) -> Entry:
            return Entry(f"{self.path};UID={uid}", f"{validity}:{uid}", _SIGNATURE, None, flags)

        wanted: dict[int, Entry] = {}
        refused: dict[int, str] = {}
        for some in batches(uids, lambda _uid: 1 / _LISTED_AT_ONCE):
            flags = self._flags(some, refused)
            for uid in filter(flags.__contains__, some):  # the others were expunged meanwhile
                listed = entry(uid, flags[uid])
                if known.get(listed.name) or flags[uid] & Flags.DRAFT:
                    yield listed
                else:
                    wanted[uid] = listed
        stubs = 0
        for number, fetched in enumerate(self._fetched(wanted, refused)):
            head = (fetched.data or b"")[:4000].partition(b"\r\n\r\n")[0]
            if not _STUB.search(head) or b"received:" in head.lower():
                yield fetched
            elif (stubs := stubs + 1) == number + 1 == _ENOUGH_STUBS:
                break
        yield from (entry(uid)._replace(problem=problem) for uid, problem in refused.items())

    def _fetched(self, wanted: dict[int, Entry], refused: dict[int, str]) -> Iterator[Entry]:
        for some in batches(wanted, lambda _uid: 1 / _FETCHED_AT_ONCE):
            rows = self._rows(some, "RFC822.SIZE", refused)
            sizes = {uid: rows[uid].get(b"RFC822.SIZE", 0) for uid in some if uid in rows}
            for uid in [uid for uid in sizes if sizes[uid] > limits.MESSAGE_SIZE.most]:
                refused[uid] = f"message is {limits.MESSAGE_SIZE}"
                del sizes[uid]
            for sized in batches(sizes.items(), lambda pair: pair[1] / _BYTES_AT_ONCE):
                batch = [uid for uid, _size in sized]
                rows = self._rows(batch, "INTERNALDATE BODY.PEEK[]", refused)
                for uid in batch:
                    if uid not in refused and (data := rows.get(uid, {}).get(b"BODY[]")):
                        date = rows[uid].get(b"INTERNALDATE")
                        yield wanted[uid]._replace(data=data, delivered=date and date.timestamp())

    def read(self, entry: Entry) -> Mail:
        """Return what the listing fetched."""
        if entry.data is None:
            raise MailError(entry.problem or "it is a draft")
        return Mail(entry.data, entry.flags or Flags.NONE)

    def move(self, entry: Entry, target: Mailbox, *, is_copied: bool = False) -> str | None:
        """Move a message. The original goes only once the server has confirmed the copy."""
        assert isinstance(target, Folder)
        client, (validity, uid) = self._client, map(int, entry.name.split(":"))
        with self._account.asking():
            if self._select(readonly=False)[b"UIDVALIDITY"] != validity:
                raise MailError("its folder was renumbered meanwhile")
            if self._flags([uid], {}).get(uid) != entry.flags:
                raise MailError("it was read or moved meanwhile")
            if client.has_capability("MOVE"):
                client.move([uid], target._name)
                return None
            if not is_copied:
                client.copy([uid], target._name)
        with self._account.talking():  # from here on, a failure leaves the move half done
            client.delete_messages([uid], silent=True)
            if not client.has_capability("UIDPLUS"):
                outcome = "spam is copied and marked as deleted, but stays there"
                return f"{self.path} cannot expunge one message alone, so {outcome}"
            client.uid_expunge([uid])
        return None

    def notice(self) -> None:
        """Note how many messages have come, and how many are there."""
        self._noticed = self._state()

    def _state(self) -> object:
        with self._account.talking():
            state = self._select()
        return state.get(b"UIDNEXT"), state.get(b"EXISTS")

    def wait(self, seconds: float) -> None:
        """Return when something happens in the folder, or after so long."""
        # IMAPClient misses news that comes with the answer to IDLE, so we look again now and then.
        end, spell = time.monotonic() + seconds, 1.0
        with self._account.talking():
            while (left := end - time.monotonic()) > 0 and self._state() == self._noticed:
                if not self._client.has_capability("IDLE"):
                    super().wait(left)
                    return
                self._client.idle()
                news = self._client.idle_check(min(spell, left))
                self._client.idle_done()
                if news:
                    return
                spell = min(2 * spell, _LONGEST_IDLE)


def _uids(validity: int, names: Collection[str]) -> list[int]:
    pieces = (name.partition(":") for name in names)
    return [int(uid) for prefix, _, uid in pieces if prefix == str(validity)]


@lru_cache(maxsize=1024)
def _flags(listed: bytes) -> Flags:
    return any_of(
        _FLAGS.get(flag.lower()) or keyword_flag(flag.decode("latin-1")) for flag in listed.split()
    )
