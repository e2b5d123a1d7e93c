"""Finding mail in IMAP accounts as well as on disk, and getting each account's secret."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spamnb.errors import SpamnbError
from spamnb.labels import INBOX
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.mailbox import Mailbox, Secret
from spamnb.settings import Login, Settings, is_url

if TYPE_CHECKING:
    from spamnb.mailboxes.imap_account import Account, Location


class AccountFinder(Finder):
    """Also takes an account's address, or its name in the configuration file, as a path."""

    def __init__(
        self, settings: Settings, login: Login | None = None, *, is_mbox: bool = False
    ) -> None:
        super().__init__(is_mbox=is_mbox)
        self._named, self._login = dict(settings.accounts), login or Login()
        self._open: dict[str, Account] = {}
        self._typed: dict[str, Secret] = {}  # so that reconnecting need not ask again

    def location(self, path: str) -> "Location | None":
        """Return the account and folder that a path names, unless it is on disk."""
        if path in self._named and not os.path.exists(path):
            path = self._named[path].url
        if not is_url(path):
            return None
        from spamnb.mailboxes.imap_account import Location

        return Location.of(path)

    def mailboxes(self, path: str) -> list[Mailbox]:
        """Return the mailboxes at and below `path`, or the one message that it names."""
        if not (location := self.location(path)):
            return super().mailboxes(path)
        if not (found := self._folders(location)):
            raise SpamnbError(f"{location}: no such folder; see `spamnb train --dry-run`")
        return found

    def store(self, path: str) -> tuple[list[Mailbox], tuple[str, ...]]:
        """Return the folders of a store, and its own name with those of the folders around it."""
        location = self.location(path)
        return (self.mailboxes(path), location.levels) if location else super().store(path)

    def resolve(self, path: str, stores: Sequence[str]) -> str:
        """Let the user name a folder of a store, as well as a path."""
        if self.location(path):
            return path
        for location in filter(None, map(self.location, () if os.path.exists(path) else stores)):
            # Some servers keep every folder under INBOX.
            for top in (location.levels, (*location.levels, INBOX)):
                if self._folders(inside := location._replace(levels=(*top, *path.split("/")))):
                    return str(inside)
        return super().resolve(path, stores)

    def address_of(self, path: str) -> str:
        """Return the address of what a path names."""
        return str(self.location(path) or super().address_of(path))

    def mailbox_at(self, address: str) -> Mailbox | None:
        """Return the mailbox that has this address, if it is still there."""
        if not (location := self.location(address)):
            return super().mailbox_at(address)
        found = self._folders(location)
        return next((folder for folder in found if folder.address == address), None)

    def is_gone(self, address: str) -> bool:
        """Tell whether a folder is known to be there no more, without connecting to find out."""
        if (location := self.location(address)) and location.account in self._open:
            return bool(location.levels) and address not in self._open[location.account].addresses
        return super().is_gone(address)

    def create(self, name: str, store: str) -> str:
        """Make a folder in a store, and return its path."""
        if not (location := self.location(store)):
            return super().create(name, store)
        levels = self._account(location).create((*location.levels, *name.split("/")))
        return str(location._replace(levels=levels))

    def configured(self, path: str) -> Login:
        """Return the settings of the account that a path is in, if the configuration has any."""
        account = (location := self.location(path)) and location.account
        found = (each for each in self._named.values() if self.address_of(each.url) == account)
        return next(found, Login())

    def leave_to_parent(self) -> None:
        """In a forked process, let go of the connections without ending them."""
        self._open = {}

    def close(self) -> None:
        """Hang up. The next use connects again."""
        while self._open:
            self._open.popitem()[1].close()

    def _folders(self, location: "Location") -> list[Mailbox]:
        from spamnb.mailboxes.imap import folders

        return list(folders(self._account(location), location.levels))

    def _account(self, location: "Location") -> "Account":
        from spamnb.mailboxes.imap_account import Account

        if (name := location.account) not in self._open:
            self._open[name] = Account(location, lambda: self._secret(name))
        return self._open[name]

    def _secret(self, account: str) -> Secret:
        login = self._login if any(self._login) else self.configured(account)
        if command := login.token_command or login.password_command:
            return Secret(_first_line_of(command), bool(login.token_command))
        if account not in self._typed:
            if not os.isatty(0):
                raise SpamnbError(
                    f"{account} needs a secret; give --password-command or --token-command"
                )
            from getpass import getpass

            self._typed[account] = Secret(getpass(f"Password for {account}: "), False)
        return self._typed[account]


def _first_line_of(command: str) -> str:
    import subprocess

    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE)
    lines = done.stdout.decode("utf-8-sig", "replace").splitlines()
    if done.returncode or not lines:
        raise SpamnbError("the command for the secret failed or printed nothing; try it by hand")
    return lines[0]
