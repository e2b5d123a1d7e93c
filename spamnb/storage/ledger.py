"""The SQLite file that records what was observed and learned. A model is fitted from it."""

import os
import secrets
import sqlite3
import time
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

from spamnb.bayes.model import Keys
from spamnb.errors import ModelError
from spamnb.labels import Basis, Role
from spamnb.settings import DAY
from spamnb.storage import files, schema
from spamnb.storage.model_file import NewerFormatError
from spamnb.storage.observations import Kind, Observations

REMEMBERED = 90 * DAY  # how long a verdict is kept, if nothing is learned from its message
UNREAD, RETIRED = 0, -1  # in place of a tokenizer's version, for a message that has no tokens
MOST_DELETED = 5000  # messages that are remembered for having been thrown away
_NONCES_KEPT = 10_000
_BASES = list(Basis)


class State(NamedTuple):
    """What holds for the whole ledger."""

    generation: int  # rises with each change that a model must follow
    sorts: bool  # whether the classes are folders
    base: str


class Record(NamedTuple):
    """One message. Its label and what goes with it are the policy's latest outcome."""

    identity: bytes
    label: str | None = None
    basis: Basis = Basis.NONE
    added: int = 0  # the generation in which it was first learned
    corrected: int = 0  # the generation of the user's correction, or 0
    acted: float = 0.0  # the earliest time at which the user can have last moved or marked it
    verdict: str = ""
    is_deleted: bool = False
    was_read: bool = False
    delivered: float = 0.0  # by the store's clock
    arrived: int = 0  # by its headers
    tokenizer: int = UNREAD
    sender: str = ""  # who it says it is from, and the proof of that, as JSON
    recipients: str = ""  # likewise whom the user sent it to, if it was in Sent
    thread: int = 0  # a hash of the first Message-ID in its thread
    topic: int = 0  # and of its subject, without Re: and the like

    @property
    def learned_as(self) -> str | None:
        """Its label, if it has tokens to learn."""
        return self.label if self.tokenizer > UNREAD else None

    @property
    def is_deleted_unlabelled(self) -> bool:
        """Whether it was thrown away without a label, and has tokens that could be learned."""
        return bool(self.is_deleted and not self.label and self.tokenizer > UNREAD)

    @property
    def is_read_and_deleted(self) -> bool:
        """Whether the user read it and threw it away, which says neither ham nor spam."""
        return self.is_deleted_unlabelled and bool(self.was_read)


@contextmanager
def opened(
    path: str, *, only_looking: bool = False, rehearsing: bool = False
) -> Iterator["Ledger"]:
    """Open a ledger that exists, turning SQLite's errors into ours.

    The file is left as it is if we are `only_looking`, or `rehearsing` changes on a copy of it.
    """
    try:
        with ExitStack() as stack:
            database = stack.enter_context(_connected(path))
            is_old = 0 < _format_of(database, path) < schema.FORMAT
            if rehearsing or (only_looking and is_old):
                original, database = database, stack.enter_context(_connected(""))
                original.backup(database)
            ledger = Ledger(path, database)
            if is_old:
                from spamnb.storage.older_formats import migrate

                migrate(ledger, database)
            database.execute(f"PRAGMA query_only = {only_looking}")
            yield ledger
    except sqlite3.OperationalError as error:
        raise ModelError(
            f"cannot use {path}: {error}; check its owner and the free space"
        ) from None
    except sqlite3.DatabaseError as error:
        raise _damaged(path, str(error)) from None


def _connected(path: str) -> "closing[sqlite3.Connection]":
    """Open a database. With no path it is a private one, which is gone once it is closed."""
    return closing(sqlite3.connect(path, timeout=120, isolation_level=None))


def _format_of(database: sqlite3.Connection, path: str) -> int:
    """Return the number of a ledger's format, which is 0 for a blank one."""
    query = "SELECT * FROM pragma_user_version, pragma_schema_version, pragma_application_id"
    version, has_tables, application = database.execute(query).fetchall()[0]
    if has_tables and application != schema.APPLICATION_ID:
        raise _damaged(path, "not a spamnb ledger")
    if version > schema.FORMAT:
        raise NewerFormatError(path, version)
    return int(version)


def _damaged(path: str, cause: str) -> ModelError:
    remedy = "restore it from a backup, or move it and the model away and train again"
    return ModelError(f"{path} is damaged ({cause})", remedy)


class Ledger:
    """Reads are single short statements, so that none keeps a writer waiting."""

    def __init__(self, path: str, database: sqlite3.Connection) -> None:
        self.path, self._database = path, database
        self._run, self._run_many = database.execute, database.executemany
        self._run("PRAGMA synchronous = EXTRA")
        self._run("PRAGMA secure_delete = ON")
        self._run("PRAGMA cache_size = -32000")
        self.observations = Observations(database)

    def format(self) -> int:
        """Return the number of its format, which is 0 while it is blank."""
        return _format_of(self._database, self.path)

    @contextmanager
    def snapshot(self, begin: str = "BEGIN") -> Iterator[None]:
        """Make several statements one transaction."""
        self._run(begin)
        with self._database:
            yield

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Wait in turn with other writers, then change the ledger wholly or not at all."""
        with files.locked(os.path.dirname(self.path)), self.snapshot("BEGIN IMMEDIATE"):
            yield

    def create(self, *, sorts: bool) -> None:
        """Lay out a blank ledger, unless another process just did."""
        self._run("PRAGMA page_size = 16384")  # a message's keys are about 6 kB
        with self.changing():
            if not self.format():
                for statement in schema.STATEMENTS:
                    self._run(statement)
                self._run("INSERT INTO state VALUES (0, ?, x'')", (sorts,))
                self._run("INSERT INTO nonces VALUES (0, 0)")
                self.note("secret", secrets.randbits(63))

    def touch(self) -> None:
        """Write without changing anything, which makes SQLite clear a killed run's journal."""
        self._run(f"PRAGMA user_version = {schema.FORMAT}")

    def compact(self) -> None:
        """Rewrite the file, so that nothing deleted lingers between its rows."""
        with files.locked(os.path.dirname(self.path)):
            self._run("VACUUM")

    def check(self) -> None:
        """Read the whole file and raise if it is damaged."""
        finding = self._run("PRAGMA integrity_check(1)").fetchall()[0][0]
        if finding != "ok":
            raise _damaged(self.path, finding.splitlines()[-1])

    def state(self) -> State:
        """Return the ledger's state."""
        generation, sorts, base = self._run("SELECT * FROM state").fetchall()[0]
        return State(generation, bool(sorts), os.fsdecode(base))

    def advance(self) -> int:
        """Start a new generation and return it."""
        self._run("UPDATE state SET generation = generation + 1")
        generation = self.state().generation
        self._run("INSERT INTO nonces VALUES (?, random())", (generation,))
        self._run("DELETE FROM nonces WHERE generation < ?", (generation - _NONCES_KEPT,))
        return generation

    def nonce(self, generation: int) -> int | None:
        """Return what tells this generation from one of the same number in a restored ledger."""
        query = "SELECT nonce FROM nonces WHERE generation >= ? ORDER BY generation LIMIT 1"
        return next((int(nonce) for (nonce,) in self._run(query, (generation,)).fetchall()), None)

    def set_base(self, base: str) -> None:
        """Record the site model."""
        self._run("UPDATE state SET base = ?", (os.fsencode(base),))

    def roles(self) -> dict[str, Role]:
        """Return the roles that the user has given, by the folder's address."""
        rows = self._run("SELECT * FROM roles").fetchall()
        return {os.fsdecode(folder): Role(role) for folder, role in rows}

    def set_roles(self, roles: Mapping[str, Role]) -> None:
        """Remember roles."""
        rows = ((os.fsencode(folder), role) for folder, role in roles.items())
        self._run_many("INSERT OR REPLACE INTO roles VALUES (?, ?)", rows)

    def stores(self) -> list[str]:
        """Return the address of each store that has been trained on or swept."""
        return [os.fsdecode(each) for (each,) in self._run("SELECT * FROM stores").fetchall()]

    def remember_stores(self, addresses: Iterable[str]) -> None:
        """Note stores, so that a message can be looked for in them by its id."""
        if new := set(addresses).difference(self.stores()):
            with self.changing():
                self._run_many(
                    "INSERT OR IGNORE INTO stores VALUES (?)", zip(map(os.fsencode, new))
                )

    def noted(self, name: str) -> int:
        """Return a number that an earlier run noted, or 0."""
        rows = self._run("SELECT value FROM notes WHERE name = ?", (name,)).fetchall()
        return int(rows[0][0]) if rows else 0

    def note(self, name: str, value: int) -> None:
        """Note a number for later runs."""
        if value != self.noted(name):
            self._run("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))

    def _where(self, condition: str, *values: object) -> list[Record]:
        rows = self._run(f"SELECT * FROM messages WHERE {condition}", values).fetchall()
        return list(map(_record, rows))

    def records(self) -> dict[bytes, Record]:
        """Return every message, in the order of their identities."""
        return {record.identity: record for record in self._where("1 ORDER BY identity")}

    def record(self, identity: bytes) -> Record:
        """Return one message, which is blank if it is not known."""
        return next(iter(self._where("identity = ?", identity)), Record(identity))

    def identities_from(self, digits: str) -> list[bytes]:
        """Return the identities that start with some hexadecimal digits."""
        ends = (bytes.fromhex(digits.ljust(32, filler)) for filler in "0f")
        return [record.identity for record in self._where("identity BETWEEN ? AND ?", *ends)]

    def changed_since(self, generation: int) -> list[Record]:
        """Return the messages that were read, labelled or corrected later, in a mixed order."""
        return self._where("max(added, corrected) > ? AND tokenizer > 0 ORDER BY 1", generation)

    def judged_since(self, time: float) -> list[Record]:
        """Return the mail delivered since a time that we gave a verdict."""
        return self._where("delivered >= ? AND verdict != ''", time)

    def class_sizes(self, generation: int | None = None) -> dict[str, int]:
        """Count the learned messages: all, or the corrections and those up to a generation."""
        query = """SELECT label, count(*) FROM messages WHERE label NOT NULL AND tokenizer > 0
            AND (?1 IS NULL OR added <= ?1 OR corrected) GROUP BY label"""
        return dict(self._run(query, (generation,)).fetchall())

    def is_over(self, limit: int) -> bool:
        """Tell whether a class, or the deleted mail, has more messages than it may."""
        query = "SELECT count(*) FROM messages WHERE label IS NULL AND is_deleted AND tokenizer > 0"
        is_trash_full = self._run(query).fetchall()[0][0] > min(limit, MOST_DELETED)
        return is_trash_full or max(self.class_sizes().values(), default=0) > limit

    def keys(self, record: Record) -> Keys | None:
        """Return a message's keys, if it has any."""
        query = "SELECT keys, sizes FROM tokens WHERE identity = ?"
        rows = self._run(query, (record.identity,)).fetchall()
        return Keys(array("Q", rows[0][0]), array("I", rows[0][1])) if rows else None

    def put(self, records: Iterable[Record]) -> None:
        """Add or change messages."""
        places = ", ".join("?" * len(Record._fields))
        self._run_many(f"INSERT OR REPLACE INTO messages VALUES ({places})", records)

    def put_keys(self, identity: bytes, keys: Keys) -> None:
        """Store a message's keys."""
        query = "INSERT OR REPLACE INTO tokens VALUES (?, ?, ?)"
        self._run(query, (identity, keys.sizes, keys.values))

    def retire(self, identities: Collection[bytes]) -> None:
        """Drop the tokens of some messages, and keep later runs from reading them again."""
        self._run_many("DELETE FROM tokens WHERE identity = ?", zip(identities))
        query = f"UPDATE messages SET tokenizer = {RETIRED} WHERE identity = ?"
        self._run_many(query, zip(identities))

    def readmit(self) -> None:
        """Let the next run read the retired messages again."""
        self._run(f"UPDATE messages SET tokenizer = {UNREAD} WHERE tokenizer = {RETIRED}")

    def remove(self, identities: Collection[bytes]) -> None:
        """Remove every trace of some messages."""
        self._run_many("DELETE FROM messages WHERE identity = ?", zip(identities))
        self._run_many("DELETE FROM tokens WHERE identity = ?", zip(identities))
        self.observations.remove(identities)

    def expire(self) -> None:
        """Once a day, remove the old messages that are gone and that teach nothing."""
        if self.noted("expired") == (today := int(time.time() // DAY)):
            return
        self.note("expired", today)
        before = time.time() - REMEMBERED
        query = f"""SELECT identity FROM messages
            WHERE (tokenizer <= 0 OR label IS NULL AND NOT was_read) AND recipients = ''
            AND identity NOT IN (SELECT identity FROM observations
                WHERE time > ?1 OR until > ?1 OR kind = {Kind.SEEN} AND until IS NULL)"""
        self.remove([identity for (identity,) in self._run(query, (before,)).fetchall()])
        self._run("UPDATE observations SET note = '' WHERE note != '' AND time < ?", (before,))

    def words(self) -> dict[int, bytes]:
        """Return the readable words by key."""
        return {key % 2**64: word for key, word in self._run("SELECT * FROM words").fetchall()}

    def add_words(self, words: Mapping[int, bytes]) -> None:
        """Add readable words."""
        keys = sorted(words)
        rows = zip(_signed(keys), map(words.get, keys), strict=True)
        self._run_many("INSERT OR IGNORE INTO words VALUES (?, ?)", rows)

    def remove_words(self, keys: Iterable[int]) -> None:
        """Remove readable words."""
        self._run_many("DELETE FROM words WHERE key = ?", zip(_signed(keys)))


def _record(row: Any) -> Record:
    return Record(row[0], row[1], _BASES[row[2]], *row[3:])


def _signed(keys: Iterable[int]) -> "array[int]":
    """Reinterpret keys as SQLite's signed integers."""
    return array("q", array("Q", keys).tobytes())
