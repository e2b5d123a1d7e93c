"""The SQLite record of what was learned, from which a model can always be refitted."""

import os
import sqlite3
import time
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from spamnb.bayes.model import Keys
from spamnb.errors import ModelError
from spamnb.judging.senders import Correspondents, Sent
from spamnb.labels import Role, Verdict
from spamnb.mailboxes.mailbox import Flags
from spamnb.settings import DAY
from spamnb.storage import files, schema
from spamnb.storage.model_file import NewerFormatError
from spamnb.tokens import tokenizer

FORMAT = len(schema.FORMATS)
_VERDICTS_LAST = 90 * DAY
# Junking a sender's mail bars them, until the user writes to them again.
_BARRED = """SELECT key FROM sent WHERE is_own UNION SELECT author FROM messages AS junked
    WHERE label = 'spam' AND author NOT NULL AND NOT EXISTS (
        SELECT 1 FROM sent WHERE key = junked.author AND arrived > junked.arrived
        AND added >= max(junked.added, junked.corrected)
    ) ORDER BY 1"""


class State(NamedTuple):
    """What holds for the whole ledger."""

    generation: int  # rises with each change that a model must follow
    sorts: bool  # whether the classes are folders
    base: str


class Record(NamedTuple):
    """One message that has been read."""

    identity: bytes
    label: str | None  # None while nothing says what it is
    added: int  # a generation
    corrected: int  # the generation of the user's correction, or 0
    arrived: int
    tokenizer: int
    author: int | None = None  # the key of its From address
    verdict: Verdict | None = None  # ours, from its header or from a sweep
    delivered: int = 0
    is_guess: bool = False  # the user has neither read nor marked it


class Copy(NamedTuple):
    """A place where a message was last seen, and the label that the place gave it."""

    folder: str
    name: str
    signature: str
    identity: bytes
    label: str
    flags: Flags | None  # None if a run of the first release saw it
    is_there: bool = True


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
    return ModelError(f"{path} is damaged ({cause})", remedy)


class Ledger:
    """Reads are single short statements, so that none keeps a writer waiting."""

    def __init__(self, path: str, database: sqlite3.Connection) -> None:
        self.path, self._database = path, database
        self._run, self._run_many = database.execute, database.executemany
        self._run("PRAGMA synchronous = EXTRA")
        self._run("PRAGMA secure_delete = ON")
        self._run("PRAGMA cache_size = -32000")
        with self.snapshot():
            version = self._value("PRAGMA user_version")
            self.is_blank = not self._value("PRAGMA schema_version")
            if not self.is_blank and self._value("PRAGMA application_id") != schema.APPLICATION_ID:
                raise _damaged(path, "not a spamnb ledger")
        if version > FORMAT:
            raise NewerFormatError(path, version)
        if version < FORMAT and not self.is_blank:
            self._migrate()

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
        self._migrate(sorts=sorts)

    def _migrate(self, **values: object) -> None:
        with self.changing():
            for statements in schema.FORMATS[self._value("PRAGMA user_version") :]:
                for statement in statements:
                    self._run(statement, values)
            self.stamp_format()

    def stamp_format(self) -> None:
        """Write the format's number. Any write makes SQLite clear the journal of a killed run."""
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
        self._run("INSERT INTO marks SELECT generation, random() FROM state")
        return self.state().generation

    def mark(self, generation: int) -> int | None:
        """Return what tells this generation from one of the same number in a restored ledger."""
        query = "SELECT mark FROM marks WHERE generation >= ? ORDER BY generation LIMIT 1"
        return next((int(mark) for (mark,) in self._run(query, (generation,)).fetchall()), None)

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

    def noted(self, name: str) -> int:
        """Return a number that an earlier run noted, or 0."""
        return int(
            self._run("SELECT total(value) FROM notes WHERE name = ?", (name,)).fetchone()[0]
        )

    def note(self, name: str, value: int) -> None:
        """Note a number for later runs."""
        if value != self.noted(name):
            self._run("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))

    def records(self) -> dict[bytes, Record]:
        """Return every message, in the order of their identities."""
        rows = self._run("SELECT * FROM messages ORDER BY identity").fetchall()
        return {row[0]: _record(row) for row in rows}

    def record(self, identity: bytes) -> Record | None:
        """Return one message, if it is known."""
        rows = self._run("SELECT * FROM messages WHERE identity = ?", (identity,)).fetchall()
        return _record(rows[0]) if rows else None

    def corrections_since(self, generation: int) -> list[Record]:
        """Return the later corrections, oldest first."""
        query = "SELECT * FROM messages WHERE corrected > ? ORDER BY corrected, identity"
        return [_record(row) for row in self._run(query, (generation,)).fetchall()]

    def class_sizes(self, generation: int | None = None) -> dict[str, int]:
        """Count the messages by label: all, or the corrections and those up to a generation."""
        query = """SELECT label, count(*) FROM messages
            WHERE label != '' AND (?1 IS NULL OR added <= ?1 OR corrected) GROUP BY label"""
        return dict(self._run(query, (generation,)).fetchall())

    def outcomes(self, since: int) -> list[tuple[str, str, int]]:
        """Count the mail delivered since a time, by our verdict and then by its label."""
        query = """SELECT verdict, label, count(*) FROM messages
            WHERE delivered >= ? AND verdict NOT NULL GROUP BY 1, 2"""
        return self._run(query, (since,)).fetchall()

    def add_verdicts(self, verdicts: Iterable[tuple[bytes, Verdict]]) -> None:
        """Note verdicts that no header carries, for long enough that training finds them."""
        now = int(time.time())
        self._run("DELETE FROM verdicts WHERE time < ?", (now - _VERDICTS_LAST,))
        self._run_many(f"INSERT OR REPLACE INTO verdicts VALUES (?, ?, {now})", verdicts)

    def verdict(self, identity: bytes) -> Verdict | None:
        """Return the verdict that a sweep or the server gave a message."""
        rows = self._run("SELECT verdict FROM verdicts WHERE identity = ?", (identity,)).fetchall()
        return Verdict(rows[0][0]) if rows else None

    def swept(self, folder: str) -> set[str]:
        """Return the names of the messages in a folder that a sweep has judged."""
        query = "SELECT CAST(group_concat(name, '/') AS BLOB) FROM swept WHERE folder = ?"
        return set(
            os.fsdecode(self._run(query, (os.fsencode(folder),)).fetchone()[0] or b"").split("/")
        )

    def add_swept(self, folder: str, names: Iterable[str]) -> None:
        """Note that a sweep has judged these messages."""
        rows = ((os.fsencode(folder), os.fsencode(name)) for name in names)
        self._run_many("INSERT OR IGNORE INTO swept VALUES (?, ?)", rows)

    def keys(self, record: Record) -> Keys | None:
        """Return a message's keys, unless it was removed meanwhile."""
        query = "SELECT keys, sizes FROM tokens WHERE identity = ?"
        rows = self._run(query, (record.identity,)).fetchall()
        keys = Keys(array("Q", rows[0][0]), array("I", rows[0][1])) if rows else None
        return tokenizer.from_version_1(keys) if keys and record.tokenizer == 1 else keys

    def put(self, record: Record, keys: Keys | None = None) -> None:
        """Add or change a message."""
        row = record._replace(label=str(record.label or ""))
        self._run("INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        if keys:
            query = "INSERT OR REPLACE INTO tokens VALUES (?, ?, ?)"
            self._run(query, (record.identity, keys.sizes, keys.values))

    def remove(self, identities: Collection[bytes], *, with_copies: bool) -> None:
        """Remove messages. Copies left behind keep their files from being learned again."""
        rows = [(identity,) for identity in identities]
        self._run_many("DELETE FROM messages WHERE identity = ?", rows)
        self._run_many("DELETE FROM tokens WHERE identity = ?", rows)
        if with_copies:
            self._run_many("DELETE FROM copies WHERE identity = ?", rows)
            self._run_many("DELETE FROM verdicts WHERE identity = ?", rows)

    def drop_unlabelled(self, delivered_before: int) -> None:
        """Remove old mail that is gone and never got a label."""
        query = """SELECT identity FROM messages WHERE label = '' AND delivered < ?
            AND identity NOT IN (SELECT identity FROM copies WHERE is_there)"""
        if rows := self._run(query, (delivered_before,)).fetchall():
            self.remove([identity for (identity,) in rows], with_copies=True)

    def readmit(self) -> None:
        """Let the next run read the mail again that has left the ledger."""
        self._run(
            """DELETE FROM copies WHERE label != 'sent' AND signature != ''
            AND identity NOT IN (SELECT identity FROM messages)"""
        )

    def add_sent(self, identity: bytes, sent: Sent, arrived: int, generation: int) -> bool:
        """Note a message that the user sent. Return whether it was new."""
        keys = [(key, False) for key in sent.written] + [(key, True) for key in sent.authors]
        rows = [(key, identity, is_own, arrived, generation) for key, is_own in keys]
        return (
            self._run_many("INSERT OR IGNORE INTO sent VALUES (?, ?, ?, ?, ?)", rows).rowcount > 0
        )

    def remove_sent(self, identity: bytes) -> bool:
        """Forget a message that the user sent. Return whether it was known."""
        return self._run("DELETE FROM sent WHERE identity = ?", (identity,)).rowcount > 0

    def correspondents(self) -> Correspondents:
        """Return whom the user has written to, and who is barred."""
        written = self._run(
            "SELECT DISTINCT key FROM sent WHERE NOT is_own ORDER BY key"
        ).fetchall()
        barred = self._run(_BARRED).fetchall() if written else []
        return Correspondents([key for (key,) in written], [key for (key,) in barred])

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

    def copies(self) -> list[Copy]:
        """Return every known place."""
        return [_copy(row) for row in self._run("SELECT * FROM copies").fetchall()]

    def copies_of(self, identity: bytes) -> list[Copy]:
        """Return the known places of one message."""
        rows = self._run("SELECT * FROM copies WHERE identity = ?", (identity,)).fetchall()
        return list(map(_copy, rows))

    def signatures(self) -> dict[str, dict[str, str]]:
        """Return what each file was like when it was last seen, by folder and name."""
        found: dict[str, dict[str, str]] = {}
        for folder, name, signature in self._run(
            "SELECT folder, name, signature FROM copies"
        ).fetchall():
            found.setdefault(os.fsdecode(folder), {})[os.fsdecode(name)] = signature
        return found

    def change_copies(self, gone: Iterable[Copy], found: Iterable[Copy]) -> None:
        """Remove some places and record others."""
        rows = [_copy_row(copy)[:2] for copy in gone]
        self._run_many("DELETE FROM copies WHERE folder = ? AND name = ?", rows)
        query = "INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._run_many(query, map(_copy_row, found))


def _record(row: Any) -> Record:
    verdict = row[7] and Verdict(row[7])
    return Record._make((row[0], row[1] or None, *row[2:7], verdict, row[8], bool(row[9])))


def _copy(row: Any) -> Copy:
    flags = None if row[5] is None else Flags(row[5])
    return Copy._make((os.fsdecode(row[0]), os.fsdecode(row[1]), *row[2:5], flags, bool(row[6])))


def _copy_row(copy: Copy) -> tuple[Any, ...]:
    flags = None if copy.flags is None else copy.flags.value
    return os.fsencode(copy.folder), os.fsencode(copy.name), *copy[2:5], flags, copy.is_there


def _signed(keys: Iterable[int]) -> "array[int]":
    """Reinterpret keys as SQLite's signed integers."""
    return array("q", array("Q", keys).tobytes())
