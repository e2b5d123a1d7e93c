"""An IMAP account's folders. Reading marks nothing as read, and a move never loses a message."""

import ipaddress
import ssl
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from spamnb import limits
from spamnb.errors import MailError, ServerError, SpamnbError
from spamnb.labels import Role
from spamnb.mailboxes.mailbox import Entry, Flags, Mail, Mailbox, Secret, any_of, keyword_flag
from spamnb.parallel import batches

_SPECIAL_USE = {b"\\junk": Role.SPAM, b"\\sent": Role.SENT, b"\\archive": Role.HAM}
_SPECIAL_USE |= {b"\\trash": Role.TRASH}
_SPECIAL_USE |= dict.fromkeys(rb"\drafts \all \flagged \important".split(), Role.SKIP)
_FLAGS = {b"\\seen": Flags.SEEN, b"\\deleted": Flags.DELETED, b"\\draft": Flags.DRAFT}
_FLAGS |= {b"\\answered": Flags.ANSWERED, b"\\flagged": Flags.FLAGGED}
_SIGNATURE = "imap"  # a UID's message never changes
_LISTED_AT_ONCE, _FETCHED_AT_ONCE, _BYTES_AT_ONCE = 1000, 200, 8 << 20
_PORTS = {"imap": 143, "imaps": 993}
_TIMEOUT = 60


class Location(NamedTuple):
    """An address such as imaps://USER@HOST:PORT/FOLDER, in pieces."""

    scheme: str
    user: str
    host: str
    port: int
    levels: tuple[str, ...]

    @classmethod
    def of(cls, url: str) -> "Location":
        """Split an address. An error never repeats it, since it may hold a password."""
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.password is not None:
                raise SpamnbError("an address must not hold a password; use --password-command")
            if parts.username and parts.hostname:
                port = parts.port or _PORTS[parts.scheme]
                levels = tuple(unquote(level) for level in parts.path.split("/") if level)
                return cls(parts.scheme, unquote(parts.username), parts.hostname, port, levels)
        raise SpamnbError("an account is written imaps://USER@HOST, or imaps://USER@HOST:PORT")

    @property
    def account(self) -> str:
        """The address without its folder."""
        return str(self._replace(levels=()))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        levels = (
            level.translate({ord(c): f"%{ord(c):X}" for c in "%/#?"}) for level in self.levels
        )
        return "/".join((f"{self.scheme}://{self.user}@{host}{port}", *levels))


class Account:
    """One connection, which all the folders of an account share."""

    def __init__(self, location: Location, secret: Callable[[], Secret]) -> None:
        self.location = location._replace(levels=())
        self.addresses: set[str] = set()  # of the folders in the latest listing
        with self.talking():
            self.client = _connect(self.location)
        try:
            self._log_in(secret())
        except BaseException:
            self.close()
            raise

    def _log_in(self, secret: Secret) -> None:
        client, user = self.client, self.location.user
        with self.talking():
            try:
                if secret.is_token and client.has_capability("AUTH=XOAUTH2"):
                    client.oauth2_login(user, secret.text)
                elif secret.is_token:
                    client.oauthbearer_login(user, secret.text)
                elif (user + secret.text).isascii():
                    client.login(user, secret.text)
                else:
                    client.plain_login(user, secret.text)
            except IMAPClientAbortError:
                raise
            except (IMAPClientError, UnicodeError):
                # In our own words, which cannot hold the secret.
                remedy = "check the user and the secret; many providers need an app password"
                raise SpamnbError(f"{self.location} refused the login; {remedy}") from None

    @contextmanager
    def talking(self) -> Iterator[None]:
        """Turn what the network and the server can do wrong into one error."""
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            cause = (
                f"{self.location} has a certificate that is not trusted ({error.verify_message})"
            )
            raise SpamnbError(f"{cause}; name your own authority in SSL_CERT_FILE") from None
        except (OSError, IMAPClientError) as error:
            raise ServerError(
                f"{self.location}: {getattr(error, 'strerror', '') or error}"
            ) from None

    def folders(self, below: tuple[str, ...]) -> list["Folder"]:
        """Return a folder and those in it, or all of them."""
        with self.talking():
            listed = sorted(self.client.list_folders(), key=lambda row: str(row[2]))
        found = []
        uses: dict[tuple[str, ...], Role | None] = {}
        for attributes, delimiter, name in listed:
            marks = [attribute.lower() for attribute in attributes]
            levels = tuple(str(name).split(delimiter.decode()) if delimiter else [str(name)])
            own = next((_SPECIAL_USE[mark] for mark in marks if mark in _SPECIAL_USE), None)
            uses[levels] = own
            around = next(
                filter(None, (uses.get(levels[:n]) for n in range(len(levels), 0, -1))), None
            )
            if levels[: len(below)] == below and {b"\\noselect", b"\\nonexistent"}.isdisjoint(
                marks
            ):
                found.append(Folder(self, str(name), levels, len(below), (own, around)))
        self.addresses = {str(self.location._replace(levels=levels)) for levels in uses}
        return found

    def close(self) -> None:
        """Leave without CLOSE, which would expunge."""
        with suppress(OSError, IMAPClientError):
            self.client.shutdown()


def _connect(location: Location) -> Any:
    context, is_tls = ssl.create_default_context(), location.scheme == "imaps"
    client = IMAPClient(
        location.host, location.port, ssl=is_tls, ssl_context=context, timeout=_TIMEOUT
    )
    if not is_tls and not _is_loopback(location.host):
        if not client.has_capability("STARTTLS"):
            client.shutdown()
            raise SpamnbError(f"{location} offers no STARTTLS, so nothing was sent; use imaps://")
        client.starttls(context)
    return client


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Folder(Mailbox):
    """A message's name is UIDVALIDITY:UID, so after a renumbering none is taken for another."""

    def __init__(
        self,
        account: Account,
        name: str,
        levels: tuple[str, ...],
        depth: int,
        uses: tuple[Role | None, Role | None],
    ) -> None:
        self.path = self.address = str(account.location._replace(levels=levels))
        self.levels, self._account, self._name, self._uses = levels[depth:], account, name, uses
        self.is_special = uses[0] is not None
        self._noticed: object = None

    def role(self, above: tuple[str, ...] = ()) -> Role | None:
        """The server's word for it counts before its name, and that before its parent's."""
        return self._uses[0] or super().role(above) or self._uses[1]

    def is_unchanged(self, entry: Entry, signature: str | None) -> bool:
        """A UID's message never changes."""
        return bool(signature)

    def entries(self, known: Mapping[str, str]) -> Iterator[Entry]:
        """List every message, and fetch those that are not known."""
        with self._account.talking():
            validity = self._select()
            yield from self._listed(validity, self._account.client.search(["ALL"]), known)

    def names(self, unless: Flags = Flags.NONE) -> set[str]:
        """Let the server leave out what has these flags."""
        criteria = [f"UN{flag.name}" for flag in _FLAGS.values() if flag & unless] or ["ALL"]
        with self._account.talking():
            validity = self._select()
            return {f"{validity}:{uid}" for uid in self._account.client.search(criteria)}

    def named(self, names: Collection[str]) -> Iterator[Entry]:
        """Fetch the messages that have these names."""
        with self._account.talking():
            validity = self._select()
            pieces = (name.partition(":") for name in names)
            uids = [int(uid) for prefix, _, uid in pieces if prefix == str(validity)]
            yield from self._listed(validity, uids, {})

    def _select(self, *, readonly: bool = True) -> int:
        """Make it the connection's current folder, and return its UIDVALIDITY."""
        return int(self._account.client.select_folder(self._name, readonly)[b"UIDVALIDITY"])

    def _listed(self, validity: int, uids: list[int], known: Mapping[str, str]) -> Iterator[Entry]:
        wanted = {}
        for some in batches(sorted(uids), lambda _uid: 1 / _LISTED_AT_ONCE):
            for uid, row in sorted(self._account.client.fetch(some, ["FLAGS"]).items()):
                flags = _flags(row.get(b"FLAGS", ()))
                entry = Entry(
                    f"{self.path};UID={uid}", f"{validity}:{uid}", _SIGNATURE, None, flags
                )
                if known.get(entry.name) or flags & Flags.DRAFT:
                    yield entry
                else:
                    wanted[uid] = entry
        for some in batches(wanted, lambda _uid: 1 / _FETCHED_AT_ONCE):
            yield from self._fetched({uid: wanted[uid] for uid in some})

    def _fetched(self, wanted: dict[int, Entry]) -> Iterator[Entry]:
        client = self._account.client
        sizes = {
            uid: row.get(b"RFC822.SIZE", 0)
            for uid, row in client.fetch(list(wanted), ["RFC822.SIZE"]).items()
        }
        for uid in (uid for uid in wanted if sizes.get(uid, 0) > limits.MESSAGE_SIZE.most):
            yield wanted[uid]._replace(problem=f"message is {limits.MESSAGE_SIZE}")
        fitting = (uid for uid in wanted if uid in sizes and sizes[uid] <= limits.MESSAGE_SIZE.most)
        for batch in batches(fitting, lambda uid: sizes[uid] / _BYTES_AT_ONCE):
            rows = client.fetch(batch, ["BODY.PEEK[]", "INTERNALDATE"])
            for uid in batch:  # one that has been expunged meanwhile has no row
                if (data := rows.get(uid, {}).get(b"BODY[]")) is not None:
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
        client, (validity, uid) = self._account.client, map(int, entry.name.split(":"))
        with self._account.talking():
            if self._select(readonly=False) != validity:
                raise ServerError(f"{self.path} was renumbered during the sweep; run it again")
            flags = client.get_flags([uid]).get(uid)
            if flags is None or _flags(flags) != entry.flags:
                raise MailError("it was read or moved meanwhile")
            try:
                if client.has_capability("MOVE"):
                    client.move([uid], target._name)
                    return None
                if not is_copied:
                    client.copy([uid], target._name)
            except IMAPClientAbortError:
                raise
            except IMAPClientError as error:
                raise MailError(f"the server would not move it: {error}") from None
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
            state = self._account.client.select_folder(self._name, readonly=True)
        return state.get(b"UIDNEXT"), state.get(b"EXISTS")

    def wait(self, seconds: float) -> None:
        """Return when something happens in the folder, or after so long."""
        client = self._account.client
        with self._account.talking():
            if self._state() != self._noticed:
                return
            if not client.has_capability("IDLE"):
                super().wait(seconds)
                return
            client.idle()
            client.idle_check(seconds)
            client.idle_done()


def _flags(found: tuple[bytes, ...]) -> Flags:
    return any_of(
        _FLAGS.get(flag.lower()) or keyword_flag(flag.decode("latin-1")) for flag in found
    )
