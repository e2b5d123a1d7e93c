"""Writing lines that hold text from mail or from file names."""

import json
import sys
from contextlib import suppress

from spamnb.labels import Verdict
from spamnb.text import printable

EXIT_CODES = {Verdict.SPAM: 0, Verdict.HAM: 1, Verdict.UNSURE: 2}
EXIT_ERROR = 3


def say(line: str = "") -> None:
    """Write a line to standard output."""
    print(printable(line))


def say_json(value: object) -> None:
    """Write one JSON object on a line, in ASCII so that it needs no locale."""
    print(json.dumps(value))


def warn(line: str) -> None:
    """Write a line to standard error. A closed one must not cost a delivery."""
    with suppress(OSError, AttributeError):
        sys.stderr.write(f"spamnb: {printable(line)}\n")
        sys.stderr.flush()
