"""Random sequences of what users, servers and spamnb do, against a plain model of the user."""

import os
import random
from contextlib import closing, suppress
from dataclasses import dataclass

import pytest
from imapclient import IMAPClient

import spamnb
from spamnb.judging.classifier import Classifier, Result
from spamnb.labels import Verdict
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.mailboxes.accounts import AccountFinder
from spamnb.settings import Login, model_path
from spamnb.storage import ledger
from spamnb.storage.ledger import Ledger
from spamnb.storage.model_file import ledger_beside
from tests import accounts
from tests.bench.sweeps import CAPABILITIES
from tests.support import mail, put, require, state, swept

SIDES = {"Inbox": "ham", "Archive": "ham", "Junk": "spam"}


class Killed(BaseException):
    pass


@dataclass
class Letter:
    """One message, as its user knows it."""

    raw: bytes
    verdict: str
    folder: str | None
    is_read: bool = False
    known_side: str | None = None  # where spamnb last saw it, or put it
    meant: str | None = None  # the last move of the user's that spamnb could see
    is_restless: bool = False  # it has moved since the last run
    was_filed: bool = False  # the user has read it or put it away, and may have brought it back
    is_ours: bool = False  # we moved it, and the user has not read it since

    def look(self):
        if side := SIDES.get(self.folder):
            self.meant = side if self.known_side not in (None, side) else self.meant
            self.known_side = side


def story(letter):
    """Return what the ledger has of a message, to show beside a failure."""
    identity = identify(Message(letter.raw))
    with ledger.opened(ledger_beside(model_path())) as opened:
        history = opened.observations.of([identity])[identity]
    return "\n".join(
        f"{o.kind.name} {o.folder[-8:]} {o.name} {o.role} {o.flags} {o.time} {o.until}"
        for o in history
    )


class OnDisk:
    def __init__(self, home):
        self.root, self.names = home / "Maildir", {"Inbox": ""}
        for name in ("Archive", "Junk", "Trash"):
            self.names[name] = "." + name
        for name in self.names.values():
            for part in ("cur", "new"):
                (self.root / name / part).mkdir(parents=True)
        self.address, self.count = str(self.root), 0

    def paths(self):
        return [
            (folder, path)
            for folder, name in self.names.items()
            for part in ("cur", "new")
            for path in (self.root / name / part).iterdir()
        ]

    def contents(self):
        return sorted((path.read_bytes(), folder) for folder, path in self.paths())

    def path_of(self, letter):
        return next(path for _folder, path in self.paths() if path.read_bytes() == letter.raw)

    def deliver(self, letter):
        self.count += 1
        put(self.root / self.names[letter.folder], f"new/{self.count}", letter.raw)

    def read(self, letter):
        path = self.path_of(letter)
        path.rename(path.parent.parent / "cur" / (path.name.partition(":")[0] + ":2,S"))

    def move(self, letter, folder):
        self.count += 1
        name = f"cur/{self.count}:2,{'S' * letter.is_read}"
        path = self.path_of(letter)
        path.rename(self.root / self.names[folder] / name) if folder else path.unlink()

    def rename(self, folder, name):
        (self.root / self.names[folder]).rename(self.root / f".{name}")
        self.names[folder] = f".{name}"

    def renumber(self, _choose):
        for path in self.root.glob("new/*"):  # as Dovecot does when a client connects
            path.rename(self.root / "cur" / f"{path.name}:2,")


class OnServer:
    def __init__(self, account):
        self.account, self.validity = account, 100
        self.connect()
        self.address = f"imap://user@127.0.0.1:{account.plain_port}"
        self.names = {"Inbox": "INBOX"} | {name: name for name in ("Archive", "Junk", "Trash")}
        for name in list(self.names.values())[1:]:
            self.client.create_folder(name)

    def live(self, folder):
        self.client.select_folder(self.names[folder])
        rows = self.client.fetch(self.client.search("UNDELETED"), ["BODY.PEEK[]"])
        return {uid: row[b"BODY[]"].replace(b"\r\n", b"\n") for uid, row in rows.items()}

    def contents(self):
        return sorted((raw, folder) for folder in self.names for raw in self.live(folder).values())

    def uid_of(self, letter):
        return [uid for uid, raw in self.live(letter.folder).items() if raw == letter.raw]

    def deliver(self, letter):
        self.client.append(self.names[letter.folder], letter.raw.replace(b"\n", b"\r\n"))

    def read(self, letter):
        self.client.add_flags(self.uid_of(letter), ["\\Seen"])

    def move(self, letter, folder):
        uids = self.uid_of(letter)
        if folder:
            self.client.copy(uids, self.names[folder])
        self.client.delete_messages(uids)
        self.client.uid_expunge(uids)

    def rename(self, folder, name):
        self.client.select_folder("Trash")
        self.client.rename_folder(self.names[folder], name)
        self.names[folder] = name

    def renumber(self, choose):
        self.validity += 1
        self.client.logout()
        self.account.renumber(self.names[choose.choice(list(SIDES))], self.validity)
        self.connect()

    def connect(self):
        self.client = IMAPClient("127.0.0.1", self.account.plain_port, ssl=False)
        self.client.login("user", "s3cr3t")


class Play:
    def __init__(self, store, seed, monkeypatch):
        self.store, self.choose, self.letters = store, random.Random(seed), []
        self.fuse, snapshot = None, Ledger.snapshot

        def judge(_classifier, message):
            """The verdict is written in the message, so that training cannot change it."""
            return Result(Verdict(message.headers.first(b"subject").decode()), 0.5, 0.0), None

        def mortal(ledger, *arguments):
            """A kill between two transactions leaves all that a kill at any moment could."""
            if self.fuse is not None and arguments:
                self.fuse -= 1
                if self.fuse < 0:
                    raise Killed
            return snapshot(ledger, *arguments)

        monkeypatch.setattr(Classifier, "judge", judge)
        monkeypatch.setattr(Ledger, "snapshot", mortal)

    def finder(self):
        return closing(AccountFinder(spamnb.Settings(), Login("", "echo s3cr3t")))

    def deliver(self):
        verdict, number = self.choose.choice(["spam", "spam", "ham", "unsure"]), len(self.letters)
        raw = b"Received: by mx id %d\n" % number + mail(f"number {number}", verdict)
        self.letters.append(Letter(raw, verdict, self.choose.choice(["Inbox"] * 5 + ["Junk"])))
        self.store.deliver(self.letters[-1])

    def some_letter(self):
        return self.choose.choice([each for each in self.letters if each.folder][-6:] or [None])

    def read(self):
        if (letter := self.some_letter()) and not letter.is_read:
            self.store.read(letter)
            letter.is_read, letter.is_ours = True, False

    def move(self):
        folder = self.choose.choice(["Inbox", "Inbox", "Archive", "Junk", "Trash", None])
        # Only one move between two runs, since a move there and back leaves nothing to see.
        letter = self.some_letter()
        if letter and letter.folder != folder and not letter.is_restless:
            self.store.move(letter, folder)
            letter.folder, letter.is_restless = folder, True

    def rename(self):
        folder, other = self.choose.choice([("Junk", "Spam"), ("Archive", "Archives")])
        # Mail that moves into a folder which is then renamed cannot be told from its old mail.
        self.train()
        is_renamed = self.store.names[folder].lstrip(".") != folder
        self.store.rename(folder, folder if is_renamed else other)

    def renumber(self):
        self.store.renumber(self.choose)

    def sweep(self, fuse=None):
        read_too = self.choose.random() < 0.2
        waiting = [e for e in self.letters if e.folder == "Inbox" and (read_too or not e.is_read)]
        self.fuse = fuse
        with self.finder() as finder, suppress(Killed):
            swept(self.store.address, finder, read_too=read_too)
        is_killed, self.fuse = fuse is not None and self.fuse < 0, None
        folders = dict(self.store.contents())
        for letter in self.letters:  # a sweep may or may not look into Junk
            letter.is_restless |= letter.folder == "Junk" and letter.known_side is None
        for letter in waiting:
            was_rescued = letter.known_side == "spam" or letter.meant == "ham"
            if folders[letter.raw] == "Junk":
                assert letter.verdict == "spam" and not was_rescued
                letter.folder, letter.known_side, letter.is_ours = "Junk", "spam", True
                letter.is_restless = False
            elif letter.verdict == "spam" and not is_killed and not letter.is_read:
                assert was_rescued or letter.was_filed, story(letter)
            if letter.folder == "Inbox" and not is_killed:
                letter.look()
            # Nobody can say whether a killed sweep saw it, so it stays until training has.
            letter.is_restless |= is_killed and letter.folder == "Inbox"

    def killed_sweep(self):
        self.sweep(self.choose.randrange(7))

    def killed_training(self):
        self.fuse = self.choose.randrange(5)
        with self.finder() as finder, suppress(Killed):
            spamnb.train(self.store.address, finder=finder, jobs=1)
        self.fuse = None
        self.train()

    def train(self):
        with self.finder() as finder:
            spamnb.train(self.store.address, finder=finder, jobs=1)
        for letter in self.letters:
            letter.look()
            letter.was_filed |= letter.is_read or letter.folder in ("Archive", "Trash")
            letter.is_restless = False
            self.check(letter, state(letter.raw))

    def check(self, letter, found):
        if letter.meant:
            assert found == letter.meant + "!", story(letter)
        elif letter.is_ours:
            assert found is None, story(letter)
        elif letter.folder == "Junk":
            assert found == "spam"
        elif letter.folder in SIDES and letter.is_read and letter.verdict != "spam":
            assert found == "ham"
        else:
            assert found in (None, letter.known_side)

    def play(self, steps):
        acts = [self.deliver, self.move] * 5 + [self.read, self.sweep] * 3 + [self.train] * 2
        acts += [self.rename, self.renumber, self.killed_sweep, self.killed_training]
        for act in [*self.choose.choices(acts, k=steps), self.train]:
            act()
            expected = sorted((each.raw, each.folder) for each in self.letters if each.folder)
            assert self.store.contents() == expected
        assert any(each.meant for each in self.letters)


SEEDS = range(int(os.environ.get("SPAMNB_SEEDS", "3")))


@pytest.mark.parametrize("seed", SEEDS)
def test_on_a_maildir(model, home, monkeypatch, seed):
    Play(OnDisk(home), seed, monkeypatch).play(150)


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 3, 1)])
@pytest.mark.parametrize("capabilities", CAPABILITIES, ids=["move", "copy"])
def test_on_dovecot(model, shallow_folder, monkeypatch, capabilities, seed):
    require(os.geteuid() == 0, "root, to run Dovecot")
    with accounts.account(shallow_folder, capabilities, junk=None) as account:
        Play(OnServer(account), seed + 100, monkeypatch).play(100)
