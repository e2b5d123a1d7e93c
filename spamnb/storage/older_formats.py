"""All that is known of the formats of earlier releases. docs/formats.md lists the differences."""

import json
import os
import sqlite3
import time
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from spamnb.bayes.model import Keys
from spamnb.errors import ModelError
from spamnb.labels import Basis, Role
from spamnb.settings import DAY
from spamnb.storage import model_file, schema
from spamnb.storage.ledger import Ledger, Record
from spamnb.storage.observations import Kind, Observation
from spamnb.tokens.fields import FIELDS

_REPLACED = ("messages", "copies", "verdicts", "swept", "sent", "marks")


def upgrade_model(header: dict[str, Any], data: dict[str, memoryview]) -> None:
    """Change the header and the arrays of a model of format 1 or 2 into those of today."""
    history, calibration = header["history"], header["calibration"]
    history["nonce"] = history.get("mark", 0)
    history["left_out"] = {"ham": history.get("left_out", 0)}
    # Its counts are private, and so serve as a secret until the ledger has one.
    history["secret"] = int.from_bytes(sha256(data["checksums"]).digest()[:7])
    if header["format"] == 1:  # it has one share, which is 0 but in a site's export
        calibration["usually_known"] = [calibration["usually_known"] or 0] * 2
    for name in ("prior_keys", "prior_counts", "written", "barred"):
        data.setdefault(name, memoryview(b""))
    days = dict.fromkeys(data["written"].cast("Q"), history["trained_at"] // DAY)
    days |= dict.fromkeys(data["barred"].cast("Q"), -1)
    keys = sorted(days)
    facts = array("f", (fact for key in keys for fact in (days[key], 0, 0, 0)))
    data["sender_keys"] = memoryview(array("Q", keys).tobytes())
    data["sender_counts"] = memoryview(facts.tobytes())
    header["reporters"] = []


def migrate(ledger: Ledger, database: sqlite3.Connection) -> None:
    """Turn a ledger of format 1 or 2 into observations, wholly or not at all."""
    with ledger.changing():
        if ledger.format() == schema.FORMAT:  # another process was first
            return
        old = {name: _taken_out(database, name) for name in _REPLACED}
        for statement in schema.STATEMENTS:
            database.execute(statement)
        nonces = [tuple(row.values()) for row in old["marks"]] or [(ledger.state().generation, 0)]
        database.executemany("INSERT INTO nonces VALUES (?, ?)", nonces)
        ledger.note("secret", _secret_of_model(ledger.path))
        records = _records(old)
        ledger.put(records.values())
        ledger.observations.add(_observations(old, records))
        for record in records.values():
            if record.tokenizer == 1 and (keys := ledger.keys(record)):
                ledger.put_keys(record.identity, _laid_out(keys))


def _taken_out(database: sqlite3.Connection, table: str) -> list[dict[str, Any]]:
    """Drop a table, if there is one, and return its rows."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchall():
        return []
    cursor = database.execute(f"SELECT * FROM {table}")
    names = [column[0] for column in cursor.description]
    rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    database.execute(f"DROP TABLE {table}")
    return rows


def _secret_of_model(ledger_path: str) -> int:
    """Keep the secret with which the old model has tagged mail since the upgrade."""
    stem = ledger_path.removesuffix(".ledger")
    for path in (stem + ".npz", stem):
        with suppress(ModelError):
            return model_file.read(path).history.secret
    return int.from_bytes(os.urandom(7))


def _records(old: Mapping[str, list[dict[str, Any]]]) -> dict[bytes, Record]:
    records: dict[bytes, Record] = {}
    for row in old["messages"]:
        basis = Basis.PRESUMED if row.get("is_guess") else Basis.KEPT
        records[row["identity"]] = Record(
            row["identity"],
            row["label"] or None,
            Basis.TOLD if row["corrected"] else basis if row["label"] else Basis.NONE,
            row["added"],
            row["corrected"],
            verdict=row.get("verdict") or "",
            delivered=row.get("delivered", 0),
            arrived=row["arrived"],
            tokenizer=row["tokenizer"],
            sender=json.dumps([row["author"]]) if row.get("author") else "",
        )
    for row in old["verdicts"]:
        record = records.get(row["identity"]) or Record(row["identity"], delivered=row["time"])
        records[row["identity"]] = record._replace(verdict=row["verdict"])
    keys: dict[tuple[bytes, int], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for row in old["sent"]:
        keys[row["identity"], row["arrived"]][not row["is_own"]].append(row["key"])
    for (identity, arrived), recipients in keys.items():
        # Addresses and Message-IDs were not told apart. They are looked up alike.
        record = records.get(identity) or Record(identity, arrived=arrived, delivered=arrived)
        records[identity] = record._replace(recipients=json.dumps(recipients))
    return records


def _observations(
    old: Mapping[str, list[dict[str, Any]]], records: Mapping[bytes, Record]
) -> Iterator[Observation]:
    """Yield the places as they were last seen, and then each label as the old rules gave it."""
    seen_at, left_at, told_at = (time.time() - seconds for seconds in (3, 2, 1))
    is_sorting = not {record.label for record in records.values()} <= {None, Role.HAM, Role.SPAM}
    for row in old["copies"]:
        if record := records.get(row["identity"]):
            role = Role.HAM if is_sorting else row["label"] or Role.SKIP
            yield Observation(
                record.identity,
                Kind.SEEN,
                os.fsdecode(row["folder"]),
                os.fsdecode(row["name"]),
                role,
                "" if role == Role.SENT else row["label"],
                delivered=record.delivered,
                time=seen_at,
                until=None if row.get("is_there", True) else left_at,
            )
    for row in old["swept"]:
        place = map(os.fsdecode, row.values())
        yield Observation(b"", Kind.JUDGED, next(place), next(place), time=seen_at)
    for identity, label, basis, *_rest in records.values():
        if verdict := records[identity].verdict:
            yield Observation(identity, Kind.JUDGED, verdict=verdict, time=seen_at)
        if label:
            yield Observation(identity, Kind.TOLD, label=label, basis=basis, time=told_at)


def _laid_out(old: Keys) -> Keys:
    """Lay out keys that the first tokenizer gave. Its fields stood in order of number."""
    spans = dict(enumerate(old.spans()))
    fields = [old.values[spans.get(row.number, slice(0))] for row in FIELDS]
    return Keys(array("Q", b"".join(fields)), array("I", map(len, fields)))
