"""The npz model, read through a memory map without numpy. docs/formats.md describes it."""

import json
import math
import mmap
import os
import stat
import struct
from array import array
from collections.abc import Sequence
from typing import IO, Any, NamedTuple
from zlib import crc32

from spamnb.bayes.formula import SMOOTHINGS
from spamnb.bayes.model import Calibration, Model, Table
from spamnb.errors import ModelError
from spamnb.judging.senders import Correspondents
from spamnb.storage.zip_index import Member, npy_members
from spamnb.tokens.fields import weighing
from spamnb.tokens.vocabulary import Vocabulary

FORMAT = 2
_PAGE = 4096
_PAGED = ("keys", "counts", "words", "word_groups")
_CHECKED_AT_ONCE = 2 << 20  # one message touches nearly every page of a file this small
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
    mark: int = 0  # the ledger's, for the generation `stepped`
    cutoffs: str = ""  # those that its corrections aim past
    disputed: int = 0  # labels that the fit did not expect
    left_out: int = 0  # guesses of ham that the rest of the mail contradicts


class Trained(NamedTuple):
    """All that a model file holds."""

    model: Model
    vocabulary: Vocabulary
    history: History
    correspondents: Correspondents = Correspondents()


def ledger_beside(path: str) -> str:
    """Return the path of a model's ledger."""
    return os.path.realpath(path).removesuffix(".npz") + ".ledger"


def write(file: IO[bytes], trained: Trained) -> None:
    """Write an uncompressed npz."""
    import numpy as np

    from spamnb.bayes.arrays import arrays

    model, vocabulary, history, correspondents = trained
    keys, counts = arrays(model)
    paged: dict[str, Any] = {
        "keys": keys,
        "counts": counts,
        "words": np.frombuffer(vocabulary.lines, np.uint8),
        "word_groups": np.asarray(vocabulary.bounds, np.uint32),
    }
    checksums = array("I")
    for name in _PAGED:
        data = paged[name].tobytes()
        checksums.extend(crc32(data[start : start + _PAGE]) for start in range(0, len(data), _PAGE))
    header = {name: getattr(model, name) for name in ("classes", "messages", "totals")}
    header |= {"calibration": model.calibration._asdict(), "history": history._asdict()}
    described = np.frombuffer(json.dumps({"format": FORMAT} | header).encode(), np.uint8)
    small: dict[str, Any] = {
        "prior_keys": np.asarray(model.prior.keys, np.uint64),
        "prior_counts": np.asarray(model.prior.counts, np.float32),
        **{name: np.asarray(keys, np.uint64) for name, keys in correspondents._asdict().items()},
    }
    np.savez(file, header=described, checksums=np.asarray(checksums, np.uint32), **paged, **small)


def read(path: str, *, whole: bool = False) -> Trained:
    """Open a model. Each page is checked when first used or, if `whole`, read and checked now."""
    damaged = ModelError(f"{path} is damaged or is not a spamnb model", "run `spamnb rebuild`")
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= _LARGEST_FILE:
                raise damaged
            whole = whole or status.st_size <= _CHECKED_AT_ONCE
            data = file.read() if whole else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except FileNotFoundError:
        raise MissingModelError(f"no model at {path}", "run `spamnb train MAILDIR` first") from None
    except IsADirectoryError:
        raise ModelError(f"{path} is a folder", "name a file, such as model.npz in it") from None
    except OSError as error:
        cause = f"cannot read {path}: {error.strerror}"
        raise ModelError(cause, "check its owner and mode") from None
    try:
        return _parse(path, npy_members(memoryview(data)), damaged, whole)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError, struct.error):
        raise damaged from None


def _parse(path: str, members: dict[str, Member], damaged: ModelError, whole: bool) -> Trained:
    _require(len(members["header"].data) <= _LARGEST_HEADER and members["header"].is_intact())
    header = json.loads(bytes(members["header"].data))
    if header["format"] > FORMAT:
        raise NewerFormatError(path, header["format"])
    checked = (member for name, member in members.items() if whole or name not in _PAGED)
    _require(all(member.is_intact() for member in checked))

    def small(name: str, kind: Any) -> Sequence[Any]:
        return members[name].data.cast(kind) if header["format"] > 1 else ()

    classes = tuple(map(str, header["classes"]))
    pages = _Pages(members, len(classes), damaged)
    calibration = header["calibration"]
    smoothing_weights = tuple(map(_amount, calibration["smoothing_weights"]))
    text, headers, own, site = (_amount(calibration[name]) for name in Calibration._fields[1:-1])
    # Format 1 has one share, which is 0 but in a site's export.
    shares = calibration["usually_known"] or 0
    overall, outside = map(_amount, shares if isinstance(shares, list) else [shares] * 2)
    usual = (overall, outside) if overall and outside else None
    model = Model(
        classes,
        weighing(classes),
        members["keys"].data.cast("Q"),
        members["counts"].data.cast("f"),
        tuple(map(_amount, header["totals"])),
        tuple(int(_amount(count)) for count in header["messages"]),
        Calibration(smoothing_weights, text, headers, own, site, usual),
        Table(small("prior_keys", "Q"), small("prior_counts", "f"), 1),
    )
    _require(0 < len(classes) == len(model.totals) == len(model.messages) <= _MOST_CLASSES)
    _require(len(model.prior.keys) == len(model.prior.counts))
    _require(len(model.counts) == len(model.keys) * len(classes))
    _require(len(model.calibration.smoothing_weights) == len(SMOOTHINGS))
    _require(len(pages.word_groups) > 1)
    recorded = History._field_defaults | header["history"]
    history = History(*(kind(recorded[name]) for name, kind in History.__annotations__.items()))
    words = Vocabulary(
        members["words"].data, pages.word_groups, None if whole else pages.check_groups
    )
    correspondents = Correspondents(*(small(name, "Q") for name in Correspondents._fields))
    model = model if whole else model._replace(check_rows=pages.check_rows)
    return Trained(model, words, history, correspondents)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _amount(value: float) -> float:
    _require(math.isfinite(value) and 0 <= value < 1e12)
    return float(value)


class _Pages:
    """Checks each page of the large arrays against its checksum, once."""

    def __init__(self, members: dict[str, Member], width: int, damaged: ModelError) -> None:
        self._members, self._row_bytes, self._damaged = members, 4 * width, damaged
        self._checksums: Sequence[int] = members["checksums"].data.cast("I")
        self.word_groups: Sequence[int] = members["word_groups"].data.cast("I")
        self._first_page, pages = {}, 0
        for name in _PAGED:
            self._first_page[name] = pages
            pages += -(-len(members[name].data) // _PAGE)
        _require(pages == len(self._checksums))
        self._checked = bytearray(pages)

    def check_rows(self, first: int, end: int) -> None:
        """Check these tokens."""
        self._check("keys", 8 * first, 8 * end)
        self._check("counts", self._row_bytes * first, self._row_bytes * end)

    def check_groups(self, first: int, end: int) -> None:
        """Check these groups of words."""
        self._check("word_groups", 4 * first, 4 * (end + 1))
        self._check("words", self.word_groups[first], self.word_groups[end])

    def _check(self, name: str, start: int, end: int) -> None:
        data, first_page = self._members[name].data, self._first_page[name]
        for page in range(max(start, 0) // _PAGE, -(-min(end, len(data)) // _PAGE)):
            number, start = first_page + page, page * _PAGE
            if not self._checked[number]:
                if crc32(data[start : start + _PAGE]) != self._checksums[number]:
                    raise self._damaged
                self._checked[number] = True
