"""The entry point: exit codes, and a short way in for deliveries."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from spamnb.cli import one_message
from spamnb.cli.output import EXIT_ERROR, warn
from spamnb.errors import describe

EXIT_INTERRUPTED = 130


def main() -> NoReturn:
    """Run spamnb."""
    run_safely(_run)


def run_safely(run: Callable[[list[str]], int]) -> NoReturn:
    """Run a command. No failure may end in 0, 1 or 2, which are verdicts."""
    # Our arrays are small, and idle BLAS threads would take cores from the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # we make many small objects, and next to no cycles
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = run(sys.argv[1:])
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGPIPE)
        code = EXIT_ERROR
    except KeyboardInterrupt:
        warn("interrupted")
        code = EXIT_INTERRUPTED
    except Exception as error:
        warn(describe(error))
        code = EXIT_ERROR
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):  # closed, or the failure just reported
            stream.flush()
    os._exit(code)  # all files are closed, and taking the interpreter apart would only cost time


def _run(arguments: list[str]) -> int:
    # Importing click takes as long as the rest of a delivery, so the plain forms skip it.
    match arguments:
        case ["filter" | "classify" as command]:
            model = None
        case ["filter" | "classify" as command, "--model", model]:
            pass
        case _:
            from spamnb.cli.app import run

            return run(arguments)
    return one_message.run_filter(model) if command == "filter" else one_message.run_classify(model)
