"""The connection to an IMAP account: logging in, listing folders, and telling failures apart."""

import imaplib
import ipaddress
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from spamnb.errors import LoginError, MailError, ServerError, SpamnbError
from spamnb.mailboxes import names
from spamnb.mailboxes.mailbox import Secret

# The answer to a search is one line, and imaplib's limit on that is reached at 150,000 messages.
imaplib._MAXLINE = 50_000_000  # type: ignore[attr-defined]

_PORTS = {"imap": 143, "imaps": 993}
_TIMEOUT = 60
_LISTED = re.compile(rb'\(([^)]*)\) (?:NIL|"\\?(.)") (?:"((?:[^"\\]|\\.)*)"|(.*))', re.IGNORECASE)
# A server that says one of these wants us to slow down, whatever it was asked.
_BUSY = re.compile(r"(?i)throttl|\[(?:limit|inuse)\]|too many|bandwidth|rate limit|token ?expired")
# At login, these too are no fault of the secret's.
_PASSING = re.compile(r"(?i)\[(?:unavailable|serverbug)\]|temporar|try again|not connected")
_WAIT = re.compile(r"(\d{1,7}) ?(?:ms|millisecond)")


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


class Listed(NamedTuple):
    """A folder as the server lists it."""

    name: str  # as the server spells it
    levels: tuple[str, ...]
    marks: frozenset[bytes]
    is_personal: bool  # and not shared, or another user's


class Account:
    """One connection, which all the folders of an account share."""

    def __init__(self, location: Location, secret: Callable[[], Secret]) -> None:
        self.location = location._replace(levels=())
        self.addresses: set[str] = set()  # of the folders in the latest listing
        self._delimiter = "/"
        with self.talking():
            self.client = _connect(self.location)
        try:
            self._log_in(secret())
            self._namespaces = self._introduce_ourselves()
        except BaseException:
            self.close()
            raise

    def _log_in(self, secret: Secret) -> None:
        client, user = self.client, self.location.user
        with self.talking():
            may_log_in = not client.has_capability("LOGINDISABLED")
            try:
                if secret.is_token and client.has_capability("AUTH=XOAUTH2"):
                    client.oauth2_login(user, secret.text)
                elif secret.is_token:
                    client.oauthbearer_login(user, secret.text)
                elif may_log_in and (user + secret.text).isascii():
                    client.login(user, secret.text)
                elif may_log_in or client.has_capability("AUTH=PLAIN"):
                    client.plain_login(user, secret.text)
                else:
                    remedy = "give --token-command, or use imaps://"
                    raise LoginError(f"{self.location} takes no password here; {remedy}")
            except IMAPClientAbortError:
                raise
            except (IMAPClientError, UnicodeError) as error:
                # In our own words, which cannot hold the secret.
                if _BUSY.search(said := str(error)) or _PASSING.search(said) or _is_cut_off(error):
                    cause = f"{self.location} cannot take a login just now"
                    raise ServerError(cause, _wait_in(said)) from None
                remedy = "check the user and the secret; many providers need an app password"
                raise LoginError(f"{self.location} refused the login; {remedy}") from None

    def _introduce_ourselves(self) -> dict[str, bool]:
        """Return the prefix of each namespace, and whether it is the user's own."""
        with self.talking():
            with suppress(MailError), self.asking():
                if self.client.has_capability("ID"):  # some servers open no folder without it
                    self.client.id_({"name": "spamnb"})
            kinds = self.client.namespace() if self.client.has_capability("NAMESPACE") else ()
        return {
            prefix.decode("latin-1") if isinstance(prefix, bytes) else prefix: not number
            for number, kind in reversed(list(enumerate(kinds)))
            for prefix, _delimiter in kind or ()
        }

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
            said = getattr(error, "strerror", "") or str(error)
            raise ServerError(f"{self.location}: {said}", _wait_in(said)) from None

    @contextmanager
    def asking(self) -> Iterator[None]:
        """The same, but a refusal concerns only what was asked for, and is a MailError."""
        with self.talking():
            try:
                yield
            except (IMAPClientError, UnicodeError) as error:
                if isinstance(error, IMAPClientAbortError) or _BUSY.search(str(error)):
                    raise
                raise MailError(f"the server refused: {error}") from None

    def command(self, method: str, *arguments: str) -> list[Any]:
        """Return the lines of an answer unparsed. IMAPClient fails on odd names, and on ranges."""
        outcome, lines = getattr(self.client._imap, method)(*arguments)
        if outcome != "OK":
            raise IMAPClientError(b" ".join(filter(None, lines)).decode(errors="replace"))
        return list(filter(None, lines))

    def listing(self) -> list[Listed]:
        """Return all folders, in order of name."""
        with self.talking():
            lines = self.command("list")
        found = []
        for line in lines:
            line, literal = line if isinstance(line, tuple) else (line, None)
            if parts := _LISTED.fullmatch(line):
                written = literal or parts[4] or re.sub(rb"\\(.)", rb"\1", parts[3])
                name, delimiter = written.decode(errors="replace"), (parts[2] or b"").decode()
                levels = tuple(map(names.decode, name.split(delimiter) if delimiter else [name]))
                around = (each for each in self._namespaces if (name + delimiter).startswith(each))
                is_personal = self._namespaces.get(max(around, key=len, default=""), True)
                marks = frozenset(parts[1].lower().split())
                found.append(Listed(name, levels, marks, is_personal or name.upper() == "INBOX"))
                self._delimiter = delimiter or self._delimiter
        self.addresses = {str(self.location._replace(levels=each.levels)) for each in found}
        return sorted(found)

    def create(self, levels: tuple[str, ...]) -> tuple[str, ...]:
        """Make a folder among the user's own, and return its levels."""
        from imapclient.imap_utf7 import encode

        self.listing()
        prefix = next((each for each, is_own in self._namespaces.items() if is_own), "")
        name = prefix + encode(self._delimiter.join(levels)).decode().removeprefix(prefix)
        with self.talking():
            self.client.create_folder(name)
            self.client.subscribe_folder(name)
        return tuple(map(names.decode, name.split(self._delimiter)))

    def close(self) -> None:
        """Leave without CLOSE, which would expunge."""
        with suppress(OSError, IMAPClientError):
            self.client.shutdown()


def _is_cut_off(error: BaseException) -> bool:
    """IMAPClient reports a connection that was lost during LOGIN as a failed login."""
    return isinstance(error.__context__, IMAPClientAbortError)


def _wait_in(said: str) -> float:
    """Return the seconds that a server has asked us to wait, or 0."""
    found = _WAIT.search(said)
    return int(found[1]) / 1000 if found else 0.0


def _connect(location: Location) -> Any:
    context, is_tls = ssl.create_default_context(), location.scheme == "imaps"
    client = IMAPClient(
        location.host, location.port, ssl=is_tls, ssl_context=context, timeout=_TIMEOUT
    )
    client.folder_encode = False  # a name goes back to the server just as it came
    if not is_tls and client.has_capability("STARTTLS"):
        if not _is_loopback(location.host) or client.has_capability("LOGINDISABLED"):
            client.starttls(context)
    elif not is_tls and not _is_loopback(location.host):
        client.shutdown()
        raise SpamnbError(f"{location} offers no STARTTLS, so nothing was sent; use imaps://")
    return client


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
