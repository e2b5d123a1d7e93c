"""The npz model, read without numpy. docs/formats.md describes it."""

import json
import math
import os
import stat
import struct
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

from spamnb.bayes.model import Calibration, Model, Table
from spamnb.errors import ModelError
from spamnb.storage.zip_index import Member, npy_members
from spamnb.tokens.fields import weighing
from spamnb.tokens.vocabulary import Vocabulary

FORMAT = 3
_LARGEST_FILE, _LARGEST_HEADER, _MOST_CLASSES = 1 << 28, 1 << 20, 1000


class NewerFormatError(ModelError):
    """A file that a later release wrote."""

    def __init__(self, path: str, version: int) -> None:
        super().__init__(f"{path} has the newer format {version}", "upgrade spamnb to use it")


class MissingModelError(ModelError):
    """No file where the model should be."""


class History(NamedTuple):
    """Where a model came from."""

    tokenizer: int
    trained_at: int = 0
    generation: int = 0  # of the ledger, when it was fitted
    stepped: int = 0  # the generation of the last single message added since
    fitted_messages: int = 0
    dropped_tokens: int = 0
    data_bits: float = 0.0
    base: str = ""  # the site model
    nonce: int = 0  # the ledger's, for the generation `stepped`
    cutoffs: str = ""  # the settings that it was fitted for
    disputed: int = 0  # labels that the fit did not expect
    left_out: Mapping[str, int] = {}  # by label: presumed ones that other mail contradicts
    misfiled: str = ""  # the ids of a few of those that lie in Junk
    deleted: int = 0  # messages that the user threw away without giving them a label
    secret: int = 0  # keys the tag in our header


class Senders(NamedTuple):
    """What is known of senders. judging/senders.py reads it."""

    table: Table = Table((), (), 4)
    reporters: tuple[str, ...] = ()  # who writes the user's Authentication-Results


class Trained(NamedTuple):
    """All that a model file holds."""

    model: Model
    vocabulary: Vocabulary
    history: History
    senders: Senders = Senders()


def message_key(identity: bytes) -> int:
    """Return the key under which `Senders` holds the user's correction of a message."""
    return int.from_bytes(identity[:8]) >> 1


def ledger_beside(path: str) -> str:
    """Return the path of a model's ledger."""
    return os.path.realpath(path).removesuffix(".npz") + ".ledger"


def write(file: IO[bytes], trained: Trained) -> None:
    """Write an uncompressed npz."""
    import numpy as np

    from spamnb.bayes.arrays import arrays

    model, vocabulary, history, senders = trained
    header = {name: getattr(model, name) for name in ("classes", "messages", "totals")}
    header |= {"calibration": model.calibration._asdict(), "history": history._asdict()}
    described = json.dumps({"format": FORMAT, **header, "reporters": senders.reporters})
    members: dict[str, Any] = {
        "header": np.frombuffer(described.encode(), np.uint8),
        "words": np.frombuffer(vocabulary.lines, np.uint8),
        "word_groups": np.asarray(vocabulary.bounds, np.uint32),
    }
    for prefix, table in (("", model.table), ("prior_", model.prior), ("sender_", senders.table)):
        members[prefix + "keys"], members[prefix + "counts"] = arrays(table)
    members["frequencies"] = arrays(model.plain)[1].clip(0, 2**16 - 1).astype(np.uint16)
    np.savez(file, **members)


def read(path: str) -> Trained:
    """Open a model, and check all of it."""
    damaged = ModelError(f"{path} is damaged or is not a spamnb model", "run `spamnb rebuild`")
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= _LARGEST_FILE:
                raise damaged
            data = file.read()
    except FileNotFoundError:
        raise MissingModelError(f"no model at {path}", "run `spamnb train MAILDIR` first") from None
    except IsADirectoryError:
        raise ModelError(f"{path} is a folder", "name a file, such as model.npz in it") from None
    except OSError as error:
        cause = f"cannot read {path}: {error.strerror}"
        raise ModelError(cause, "check its owner and mode") from None
    try:
        return _parse(path, npy_members(memoryview(data)))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError, struct.error):
        raise damaged from None


def _parse(path: str, members: dict[str, Member]) -> Trained:
    _require(len(members["header"].data) <= _LARGEST_HEADER)
    _require(all(member.is_intact() for member in members.values()))
    data = {name: member.data for name, member in members.items()}
    header = json.loads(bytes(data["header"]))
    if header["format"] > FORMAT:
        raise NewerFormatError(path, header["format"])
    classes = tuple(map(str, header["classes"]))
    fields = weighing(classes)
    if header["format"] < FORMAT:
        from spamnb.storage.older_formats import upgrade_model

        fields = upgrade_model(path, header, data, fields)

    def table(prefix: str, width: int) -> Table:
        keys, counts = data[prefix + "keys"].cast("Q"), data[prefix + "counts"].cast("f")
        _require(len(counts) == len(keys) * width)
        return Table(keys, counts, width)

    *amounts, usual_sizes, shares = map(header["calibration"].__getitem__, Calibration._fields)
    overall, outside = map(_amount, shares or (0, 0))
    calibration = Calibration._make(
        (
            *map(_amount, amounts),
            tuple(int(_amount(size)) for size in usual_sizes),
            (overall, outside) if overall and outside else None,
        )
    )
    model = Model(
        classes,
        fields,
        *table("", len(classes))[:2],
        data["frequencies"].cast("H"),
        tuple(map(_amount, header["totals"])),
        tuple(int(_amount(count)) for count in header["messages"]),
        calibration,
        table("prior_", 1),
    )
    _require(0 < len(classes) == len(model.totals) == len(model.messages) <= _MOST_CLASSES)
    _require(len(model.frequencies) == len(model.counts) and len(usual_sizes) in (0, len(fields)))
    _require(len(word_groups := data["word_groups"].cast("I")) > 1)
    blank = History(0)._asdict()
    history = History(
        *(type(blank[name])(header["history"].get(name, blank[name])) for name in blank)
    )
    senders = Senders(table("sender_", Senders().table.width), tuple(map(str, header["reporters"])))
    return Trained(model, Vocabulary(data["words"], word_groups), history, senders)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _amount(value: float) -> float:
    _require(math.isfinite(value) and 0 <= value < 1e12)
    return float(value)
