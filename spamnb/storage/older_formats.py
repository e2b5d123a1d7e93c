"""All that is known of the formats of earlier releases. docs/formats.md lists the differences."""

import json
import math
import os
import sqlite3
import time
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from hashlib import sha256
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from spamnb.bayes import formula
from spamnb.bayes.formula import Field, Part
from spamnb.bayes.model import Calibration, Keys
from spamnb.errors import ModelError
from spamnb.labels import Basis, Role
from spamnb.settings import DAY
from spamnb.storage import model_file, schema
from spamnb.storage.ledger import Ledger, Record
from spamnb.storage.observations import Kind, Observation
from spamnb.tokens.fields import FIELDS
from spamnb.tokens.fields import Kind as FieldKind

_REPLACED = ("messages", "copies", "verdicts", "swept", "sent", "marks")


# The number of each field in the order in which it stood, and its weight, in each format.
_FIELDS = {
    1: dict(enumerate([1, 1, 1.3, 0.7, 1, 1, 1, 1, 1.3, 1, 1.5, 1, 1.5, 1.3, 1, 0.15, 1, 1])),
    2: {0: 1, 1: 1, 2: 1.8, 3: 0.7, 5: 0.5, 6: 0.7, 7: 1, 8: 0.9, 9: 1, 10: 2, 11: 1, 12: 1.8}
    | {13: 1.3, 14: 1, 16: 1, 17: 1, 18: 1},
}
# What those weights are multiplied by to give today's formula about the same evidence. The
# margin is on the side of good mail, since the tokens are not quite those that were learned.
_SCALES = {1: 1.1, 2: 1.28}
# The share of the evidence that is missing where a message has only an earlier tokenizer's keys.
_MISSING = {1: 0.3, 2: 0.12}


def upgrade_model(
    path: str, header: dict[str, Any], data: dict[str, memoryview], fields: tuple[Field, ...]
) -> tuple[Field, ...]:
    """Change the header and arrays of an old model into today's. Return its fields' weights."""
    version, history, calibration = header["format"], header["history"], header["calibration"]
    history["nonce"] = history.get("mark", 0)
    history["left_out"] = {"ham": history.get("left_out", 0)}
    # Its counts are private, and so serve as a secret until the ledger has one.
    history["secret"] = int.from_bytes(sha256(data["checksums"]).digest()[:7])
    calibration |= {"plain_share": 0, "ordinary": 0, "usual_sizes": ()}
    if version == 1:  # it has one share, which is 0 but in a site's export
        calibration["usually_known"] = [calibration["usually_known"] or 0] * 2
        header["totals"] = list(
            map(
                _total_of_format_1,
                header["totals"],
                header["messages"],
                repeat(header["messages"][0]),
            )
        )
    # An old model gets no likeness. It doubts unfamiliar mail instead, as its release did.
    calibration |= {
        "usual_evidence": 1e6,
        "wariness": 0.42 * any(calibration["usually_known"] or ()),
    }
    data["frequencies"] = memoryview(bytes(len(data["counts"]) // 2))
    for name in ("prior_keys", "prior_counts", "written", "barred"):
        data.setdefault(name, memoryview(b""))
    rows = dict.fromkeys(data["written"].cast("Q"), (history["trained_at"] // DAY, 0, 0, 0))
    rows |= dict.fromkeys(data["barred"].cast("Q"), (-1, 0, 0, 0)) | _corrections(path)
    keys = sorted(rows)
    data["sender_keys"] = memoryview(array("Q", keys).tobytes())
    data["sender_counts"] = memoryview(array("f", chain(*map(rows.__getitem__, keys))).tobytes())
    header["reporters"] = []
    # Those releases took no credit back from words, and only their tricks were one-sided.
    return tuple(
        Field(
            _SCALES[version] * _FIELDS[version].get(row.number, 0),
            max(field.part, Part.STYLE),
            field.suspicion if row.kind == FieldKind.TRICK else None,
        )
        for row, field in zip(FIELDS, fields, strict=True)
    )


def _total_of_format_1(total: float, count: int, first_count: int) -> float:
    """Return the total weight for which today's formula scales a class as format 1's did."""
    count = min(count, first_count)
    size = 0.6 * math.log1p(total) + 0.3 * math.log1p(count)
    size -= formula.MESSAGE_EXPONENT * math.log1p(max(count, first_count / formula.MOST_IMBALANCE))
    return math.expm1((size + 10) / formula.WEIGHT_EXPONENT)  # only the differences matter


def _corrections(path: str) -> dict[int, tuple[int, int, int, int]]:
    """Return the rows for corrected messages, which an old model has only in its ledger."""
    query = "SELECT identity, label FROM messages WHERE corrected AND label IN ('ham', 'spam')"
    address = Path(model_file.ledger_beside(path)).as_uri() + "?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        return {
            model_file.message_key(identity): (0, 0, 1, 0) if label == "ham" else (-1, 0, 0, 0)
            for identity, label in database.execute(query)
        }
    return {}


def made_up_for(calibration: Calibration, records: Collection[Record]) -> Calibration:
    """Scale the evidence up for the learned mail whose files went before it could be read again."""
    scale = 1 / (1 - sum(_MISSING.get(each.tokenizer, 0) for each in records) / len(records))
    return calibration._replace(
        text_scale=calibration.text_scale * scale, header_scale=calibration.header_scale * scale
    )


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
            if keys := ledger.keys(record):
                ledger.put_keys(record.identity, _laid_out(keys, record.tokenizer))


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


def _laid_out(old: Keys, version: int) -> Keys:
    """Lay out an earlier tokenizer's keys in today's fields."""
    spans = dict(zip(_FIELDS[version], old.spans(), strict=False))
    fields = [old.values[spans.pop(row.number, slice(0))] for row in FIELDS]
    return Keys(array("Q", b"".join(fields)), array("I", map(len, fields)))
