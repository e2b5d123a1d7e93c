"""The SQLite record of what was learned, from which a model can always be refitted."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import NamedTuple

from spamnb.errors import ModelError
from spamnb.storage import files
from spamnb.storage.model_file import NewerFormatError

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"spnb")
_SCHEMA = (
    "CREATE TABLE state (generation INTEGER NOT NULL, sorts INTEGER NOT NULL, base BLOB NOT NULL)",
    """CREATE TABLE messages (
        identity BLOB PRIMARY KEY, label TEXT NOT NULL, added INTEGER NOT NULL,
        corrected INTEGER NOT NULL, arrived INTEGER NOT NULL, tokenizer INTEGER NOT NULL
    ) WITHOUT ROWID""",
    "CREATE TABLE tokens (identity BLOB NOT NULL UNIQUE, sizes BLOB NOT NULL, keys BLOB NOT NULL)",
    "CREATE TABLE words (key INTEGER PRIMARY KEY, word BLOB NOT NULL)",
    """CREATE TABLE copies (
        folder BLOB, name BLOB, signature TEXT NOT NULL, identity BLOB NOT NULL,
        label TEXT NOT NULL, PRIMARY KEY (folder, name)
    ) WITHOUT ROWID""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


class State(NamedTuple):
    """What holds for the whole ledger."""

    generation: int  # rises with each change that a model must follow
    sorts: bool  # whether the classes are folders
    base: str


class Record(NamedTuple):
    """One learned message."""

    identity: bytes
    label: str
    added: int  # a generation
    corrected: int  # the generation of the user's correction, or 0
    arrived: int
    tokenizer: int


class Packed(NamedTuple):
    """A message's token keys as stored: uint32 field sizes, and uint64 keys."""

    sizes: bytes
    keys: bytes


class Copy(NamedTuple):
    """A place where a message was last seen, and the label that the place gave it."""

    folder: str
    name: str
    signature: str
    identity: bytes
    label: str


def path_beside(model_path: str) -> str:
    """Return the path of a model's ledger."""
    return os.path.realpath(model_path).removesuffix(".npz") + ".ledger"


@contextmanager
def opened(path: str) -> Iterator["Ledger"]:
    """Open a ledger that exists, turning SQLite's errors into ours."""
    try:
        database = sqlite3.connect(path, timeout=120, isolation_level=None)
        try:
            yield Ledger(path, database)
        finally:
            database.close()
    except sqlite3.OperationalError as error:
        raise ModelError(
            f"cannot use {path}: {error}; check its owner and the free space"
        ) from None
    except sqlite3.DatabaseError as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: str, cause: str) -> ModelError:
    remedy = "restore it from a backup, or move it and the model away and train again"
    return ModelError(f"{path} is damaged ({cause}); {remedy}")


class Ledger:
    """Reads are single short statements, so that none keeps a writer waiting."""

    def __init__(self, path: str, database: sqlite3.Connection) -> None:
        self.path, self._database = path, database
        self._run = database.execute
        self._run("PRAGMA synchronous = EXTRA")
        self._run("PRAGMA secure_delete = ON")
        self._run("PRAGMA cache_size = -32000")
        with self.snapshot():
            version = self._value("PRAGMA user_version")
            self.is_blank = not self._value("PRAGMA schema_version")
            if not self.is_blank and self._value("PRAGMA application_id") != _APPLICATION_ID:
                raise _damaged(path, "not a spamnb ledger")
        if version > FORMAT:
            raise NewerFormatError(path, version)

    def _value(self, query: str) -> int:
        return int(self._run(query).fetchone()[0])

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
            if not self._value("PRAGMA schema_version"):
                for statement in _SCHEMA:
                    self._run(statement)
                self._run("INSERT INTO state VALUES (0, ?, x'')", (sorts,))

    def tidy(self) -> None:
        """Write nothing new, which makes SQLite clear the journal of a killed run."""
        if os.path.exists(self.path + "-journal"):
            with self.changing():
                self._run(f"PRAGMA user_version = {FORMAT}")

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
        return self.state().generation

    def set_base(self, base: str) -> None:
        """Record the site model."""
        self._run("UPDATE state SET base = ?", (os.fsencode(base),))

    def records(self) -> dict[bytes, Record]:
        """Return every message, in the order of their identities."""
        rows = self._run("SELECT * FROM messages ORDER BY identity").fetchall()
        return {row[0]: Record(*row) for row in rows}

    def record(self, identity: bytes) -> Record | None:
        """Return one message, if it is known."""
        rows = self._run("SELECT * FROM messages WHERE identity = ?", (identity,)).fetchall()
        return Record(*rows[0]) if rows else None

    def corrections_since(self, generation: int) -> list[Record]:
        """Return the later corrections, oldest first."""
        query = "SELECT * FROM messages WHERE corrected > ? ORDER BY corrected, identity"
        return [Record(*row) for row in self._run(query, (generation,)).fetchall()]

    def class_sizes(self, generation: int | None = None) -> dict[str, int]:
        """Count the messages by label: all, or the corrections and those up to a generation."""
        query = """SELECT label, count(*) FROM messages
            WHERE ?1 IS NULL OR added <= ?1 OR corrected GROUP BY label"""
        return dict(self._run(query, (generation,)).fetchall())

    def tokens(self, identity: bytes) -> Packed | None:
        """Return a message's keys, unless it was removed meanwhile."""
        rows = self._run(
            "SELECT sizes, keys FROM tokens WHERE identity = ?", (identity,)
        ).fetchall()
        return Packed(*rows[0]) if rows else None

    def put(self, record: Record, tokens: Packed | None = None) -> None:
        """Add or change a message."""
        self._run("INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?)", record)
        if tokens:
            self._run("INSERT OR REPLACE INTO tokens VALUES (?, ?, ?)", (record.identity, *tokens))

    def remove(self, identities: Sequence[bytes], *, with_copies: bool) -> None:
        """Remove messages. Copies left behind keep their files from being learned again."""
        rows = [(identity,) for identity in identities]
        self._database.executemany("DELETE FROM messages WHERE identity = ?", rows)
        self._database.executemany("DELETE FROM tokens WHERE identity = ?", rows)
        if with_copies:
            gone = set(identities)
            self.change_copies([copy for copy in self.copies() if copy.identity in gone], [])

    def words(self) -> dict[int, bytes]:
        """Return the readable words by key. SQLite's integers are signed, so these are too."""
        return dict(self._run("SELECT * FROM words").fetchall())

    def add_words(self, words: Iterable[tuple[int, bytes]]) -> None:
        """Add readable words."""
        self._database.executemany(
            "INSERT OR IGNORE INTO words VALUES (?, ?)", sorted(words, key=itemgetter(0))
        )

    def remove_words(self, keys: Iterable[int]) -> None:
        """Remove readable words."""
        self._database.executemany("DELETE FROM words WHERE key = ?", zip(keys))

    def copies(self) -> list[Copy]:
        """Return every known place."""
        rows = self._run("SELECT * FROM copies").fetchall()
        return [Copy(os.fsdecode(row[0]), os.fsdecode(row[1]), *row[2:]) for row in rows]

    def change_copies(self, gone: Iterable[Copy], found: Iterable[Copy]) -> None:
        """Remove some places and record others."""
        self._database.executemany(
            "DELETE FROM copies WHERE folder = ? AND name = ?",
            ((os.fsencode(copy.folder), os.fsencode(copy.name)) for copy in gone),
        )
        self._database.executemany(
            "INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?, ?)",
            ((os.fsencode(copy.folder), os.fsencode(copy.name), *copy[2:]) for copy in found),
        )
