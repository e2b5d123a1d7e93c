"""Passing a message through with its verdict. Whatever fails, the mail comes out whole."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from spamnb import limits
from spamnb.errors import describe
from spamnb.labels import Verdict
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.mail.stamp import HEADER, head_of, stamp, tag

if TYPE_CHECKING:
    from spamnb.judging.classifier import Classifier, Result


FAILED = f"{HEADER}: {Verdict.ERROR}"


def header_line(result: "Result", identity: bytes, secret: int) -> str:
    """Return our header. Its tag lets training tell it from one that a sender wrote."""
    proof = tag(secret, identity, result.verdict)
    return f"{HEADER}: {result.verdict}; p={result.probability:.4f}; tag={proof}"


def stamped(raw: bytes, open_classifier: Callable[[], "Classifier"]) -> tuple[bytes, str]:
    """Return the message with our header, and the cause if that header says error."""
    try:
        classifier, message = open_classifier(), Message(raw)
        line = header_line(classifier.judge(message)[0], identify(message), classifier.secret)
    except Exception as error:
        return stamp(raw, [FAILED]), describe(error)
    return stamp(raw, [line]), ""


def pass_through(source: int, sink: int, open_classifier: Callable[[], "Classifier"]) -> str:
    """Mark the message on one file descriptor and write it to another. Return any cause."""
    with open(source, "rb", closefd=False) as reader, open(sink, "wb", closefd=False) as writer:
        pieces, size = [], 0
        while size <= limits.MESSAGE_SIZE.most and (piece := os.read(source, 1 << 20)):
            pieces.append(piece)
            size += len(piece)
        raw = b"".join(pieces)
        pieces.clear()
        if size > limits.MESSAGE_SIZE.most and len(head_of(raw)) == size:
            raw += reader.read()  # a forged header could still follow
        marked, cause = stamped(raw, open_classifier)
        writer.write(marked)
        # The rest of a message that is over the limit is copied without being held.
        while size > limits.MESSAGE_SIZE.most and (piece := reader.read(1 << 20)):
            writer.write(piece)
    return cause
