"""`filter` and `classify` on one message: all that a delivery imports."""

import sys
from typing import TYPE_CHECKING

from spamnb.cli.output import EXIT_CODES, say, warn
from spamnb.errors import SpamnbError, describe
from spamnb.judging import delivery

if TYPE_CHECKING:
    from spamnb.judging.classifier import Classifier

EXIT_TEMPFAIL = 75


def open_classifier(model: str | None, **options: float | str | None) -> "Classifier":
    """Open a model with the configured settings."""
    # Imported here, so that even a broken installation lets `filter` pass the mail on.
    from spamnb.judging.classifier import Classifier
    from spamnb.settings import load

    return Classifier.open(model, load(**options))


def run_filter(model: str | None, mistake: str = "", **options: float | str | None) -> int:
    """Copy standard input to standard output with our header. `mistake` is a usage error."""

    def classifier() -> "Classifier":
        if mistake:
            raise SpamnbError(mistake)
        return open_classifier(model, **options)

    try:
        cause = delivery.pass_through(0, 1, classifier)
    except Exception as error:
        warn(f"the message could not be passed on: {describe(error)}")
        return EXIT_TEMPFAIL
    if cause:
        warn(cause)
    return 0


def run_classify(model: str | None) -> int:
    """Print the verdict on standard input."""
    from spamnb.mailboxes.opening import read_all

    raw = read_all(sys.stdin.buffer)
    result = open_classifier(model).classify(raw)
    say(str(result))
    return EXIT_CODES[result.verdict]
