"""The ledger's one record of what happened to each message. Every label is worked out from it."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from spamnb.labels import Basis
from spamnb.mailboxes.mailbox import Flags


class Kind(IntEnum):
    """What was observed. The ledger stores these numbers."""

    SEEN = 1  # a copy lay at a place, with these flags, from `time` to `until`
    JUDGED = 2  # we gave a verdict: on the copy at a place, or during delivery
    MOVED = 3  # we gave a verdict, and set out to move the copy to a folder of this `role`
    FILED = 4  # the delivery must have put it in Junk, though no run saw it there
    TOLD = 5  # the user gave this label, with this basis
    FETCHED = 6  # a run that has not finished read this copy, so the next need not


class Observation(NamedTuple):
    """One thing that is known about a message."""

    identity: bytes
    kind: Kind
    folder: str = ""  # its address
    name: str = ""
    role: str = ""
    label: str = ""  # what the folder teaches, or what the user said
    is_inbox: bool = False
    flags: Flags | None = None  # None if an earlier release saw it
    signature: str = ""  # changes when the copy must be read again
    route: int | None = None  # tells one delivery of a message from another
    delivered: float = 0.0  # when it came into the store
    is_carried: bool = False  # it came here with its whole folder, which was renamed
    verdict: str = ""
    basis: Basis = Basis.NONE
    note: str = ""  # for `history`, as JSON
    time: float = 0.0  # what one run saw of a message has one time, later than all before it
    until: float | None = None

    @property
    def place(self) -> tuple[str, str]:
        """The folder and the name in it."""
        return self.folder, self.name

    @property
    def is_there(self) -> bool:
        """Whether it is a copy that has not been seen to leave."""
        return self.kind == Kind.SEEN and self.until is None

    def is_same_as(self, seen: "Observation") -> bool:
        """Tell whether it is a copy that still lies there, with the same flags, as `seen` does."""
        end = self._fields.index("signature")
        return self.until is None and self[:end] == seen[:end]


_PLACEHOLDERS = ", ".join("?" * len(Observation._fields))
_FLAGS = {None: None} | {value: Flags(value) for value in range((~Flags.NONE).value + 1)}
_KINDS, _BASES = {int(kind): kind for kind in Kind}, list(Basis)
_THERE = f"kind = {Kind.SEEN} AND until IS NULL"


class Observations:
    """The queries on that table."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run, self._run_many = database.execute, database.executemany

    def _where(self, condition: str, *values: object) -> list[Observation]:
        rows = self._run(f"SELECT * FROM observations WHERE {condition}", values).fetchall()
        return list(map(_observation, rows))

    def of(self, identities: Iterable[bytes]) -> dict[bytes, list[Observation]]:
        """Return all that is known of some messages, oldest first."""
        found = defaultdict(list)
        for identity in identities:
            found[identity] = self._where("identity = ? ORDER BY time, rowid", identity)
        return found

    def copies(self, folder: str) -> dict[str, Observation]:
        """Return, by name, the copies that lay in a folder when it was last listed."""
        condition = f"folder = ? AND ({_THERE} OR kind = {Kind.FETCHED}) ORDER BY kind"
        return {each.name: each for each in self._where(condition, os.fsencode(folder))}

    def folders(self) -> set[str]:
        """Return the folders that hold a copy, as far as is known."""
        rows = self._run(f"SELECT DISTINCT folder FROM observations WHERE {_THERE}").fetchall()
        return {os.fsdecode(folder) for (folder,) in rows}

    def judged_names(self, folder: str) -> set[str]:
        """Return the names of the copies in a folder that a sweep has judged and left there."""
        query = f"""SELECT CAST(group_concat(name, '/') AS BLOB) FROM observations
            WHERE folder = ? AND kind = {Kind.JUDGED}"""
        names = self._run(query, (os.fsencode(folder),)).fetchone()[0]
        return set(os.fsdecode(names).split("/")) if names else set()

    def latest_verdicts(self, most: int, verdict: str | None) -> list[Observation]:
        """Return the verdicts that have a note, newest first: all, or those of one kind."""
        condition = "note != '' AND verdict = coalesce(?, verdict)"
        order = "iif(delivered, delivered, time) DESC, rowid DESC"
        return self._where(f"{condition} ORDER BY {order} LIMIT ?", verdict, most)

    def has_moves_from(self, folders: Iterable[str]) -> bool:
        """Tell whether a sweep has moved mail out of one of these folders."""
        condition = f"folder = ? AND kind = {Kind.MOVED} LIMIT 1"
        return any(self._where(condition, os.fsencode(folder)) for folder in folders)

    def add(self, observations: Iterable[Observation]) -> None:
        """Append observations."""
        self._run_many(
            f"INSERT INTO observations VALUES ({_PLACEHOLDERS})", map(_row, observations)
        )

    def end(self, copies: Iterable[Observation]) -> None:
        """Write the `until` of copies that have left their places."""
        self._change(f"UPDATE observations SET until = ?1 WHERE {_THERE}", copies, "until")

    def refresh(self, copies: Iterable[Observation]) -> None:
        """Write the new signature of copies of which nothing else has changed."""
        self._change(f"UPDATE observations SET signature = ?1 WHERE {_THERE}", copies, "signature")

    def _change(self, statement: str, copies: Iterable[Observation], field: str) -> None:
        rows = ((getattr(c, field), c.identity, *map(os.fsencode, c.place)) for c in copies)
        self._run_many(f"{statement} AND identity = ?2 AND +folder = ?3 AND +name = ?4", rows)

    def withdraw(self, observation: Observation) -> None:
        """Take back what the user has undone, or a move that did not happen."""
        query = "DELETE FROM observations WHERE identity = ? AND kind = ? AND time = ?"
        self._run(query, (observation.identity, observation.kind, observation.time))

    def drop_fetched(self, folders: Iterable[str]) -> None:
        """Remove what unfinished runs noted about folders that have now been listed."""
        query = f"DELETE FROM observations WHERE folder = ? AND kind = {Kind.FETCHED}"
        self._run_many(query, zip(map(os.fsencode, folders)))

    def remove(self, identities: Collection[bytes]) -> None:
        """Remove all that is known of some messages."""
        # The messages of an mbox share its signature, and it is read again only once that changes.
        # We spoil the signature on the other messages, so that training finds these ones anew.
        shared = {
            (os.fsencode(each.folder), each.signature)
            for found in self.of(identities).values()
            for each in found
            if each.is_there
        }
        self._run_many("DELETE FROM observations WHERE identity = ?", zip(identities))
        if shared:
            rows = self._run(f"SELECT rowid, folder, signature FROM observations WHERE {_THERE}")
            stale = [row[:1] for row in rows.fetchall() if row[1:] in shared]
            self._run_many("UPDATE observations SET signature = 'stale' WHERE rowid = ?", stale)

    def let_lapse(self, folder: str, waiting: Collection[str], before: float) -> None:
        """End the old copies that only sweeps have seen, and that no sweep would look at again.

        A sweep does not list read mail, so where nothing trains, nothing else would end them.
        """
        query = """SELECT rowid, name FROM observations WHERE folder = ? AND time < ?
            AND until IS NULL AND identity NOT IN (SELECT identity FROM messages WHERE tokenizer)"""
        rows = self._run(query, (os.fsencode(folder), before)).fetchall()
        lapsed = [row[:1] for row in rows if os.fsdecode(row[1]) not in waiting]
        self._run_many("DELETE FROM observations WHERE rowid = ?", lapsed)


def _observation(row: Any) -> Observation:
    identity, kind, folder, name, role, label, is_inbox, flags, *rest = row
    rest[5] = _BASES[rest[5]]
    place = os.fsdecode(folder), os.fsdecode(name)
    return Observation(identity, _KINDS[kind], *place, role, label, is_inbox, _FLAGS[flags], *rest)


def _row(each: Observation) -> tuple[Any, ...]:
    flags = None if each.flags is None else each.flags.value
    return *each[:2], *map(os.fsencode, each.place), *each[4:7], flags, *each[8:]
