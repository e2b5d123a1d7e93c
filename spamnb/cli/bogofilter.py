"""`spamnb-bogofilter`: the command lines that mail clients send to bogofilter."""

import getopt
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NoReturn

from spamnb import __version__
from spamnb.cli import main as entry
from spamnb.cli.output import EXIT_CODES, warn
from spamnb.errors import SpamnbError, describe
from spamnb.judging.classifier import Classifier, Result
from spamnb.labels import Label, Verdict
from spamnb.mail.stamp import stamp
from spamnb.mailboxes.opening import read_all, read_file
from spamnb.settings import model_path
from spamnb.storage.model_file import MissingModelError

_VERSION = "1.2.5"  # of bogofilter, whose output this is
_UNSURE = Result(Verdict.UNSURE, 0.52, 0.0)  # as bogofilter scores mail that it knows nothing of
_LONG = {"--register-spam": "-s", "--register-ham": "-n"}
_MOST_CORRECTIONS = 20  # more at once are a folder being learned, and not mistakes being put right


def main() -> NoReturn:
    """Run as bogofilter would."""
    entry.run_safely(_run)


def _run(arguments: list[str]) -> int:
    try:
        found, rest = getopt.gnu_getopt(
            arguments, "TbI:snSNpeV", ["unicode=", *(n[2:] for n in _LONG)]
        )
    except getopt.GetoptError as error:
        raise SpamnbError(
            f"{error.msg}; spamnb-bogofilter takes only what mail clients send"
        ) from None
    flags = {_LONG.get(name, name): value for name, value in found}
    if rest or {"-s", "-n"} <= flags.keys() or {"-p", "-b"} <= flags.keys():
        raise SpamnbError(f"cannot take `{' '.join(arguments)}`; give one action, and a file by -I")
    if "-V" in flags:
        print(f"bogofilter version {_VERSION}\n    as spoken by spamnb {__version__}")
    elif not flags.keys().isdisjoint(("-s", "-n", "-S", "-N")):
        _learn(flags)
    else:
        code = _classify(flags)
        return 0 if "-e" in flags else code
    return 0


def _paths() -> Iterator[str]:
    return (os.fsdecode(line.rstrip(b"\r\n")) for line in sys.stdin.buffer if line.strip())


def _learn(flags: dict[str, str]) -> None:
    from spamnb.training import runs

    label = Label.SPAM if "-s" in flags else Label.HAM if "-n" in flags else None
    paths = list(_paths()) if "-b" in flags else [flags.get("-I", "-")]
    if label and len(paths) > _MOST_CORRECTIONS:
        runs.train(ham=paths * (label == Label.HAM), spam=paths * (label == Label.SPAM))
        return
    for path in paths:
        raw = read_all(sys.stdin.buffer) if path == "-" else read_file(path)
        if label:
            runs.learn(raw, label)
        elif os.path.exists(model_path()):
            runs.forget_message(raw)


def _classify(flags: dict[str, str]) -> int:
    if "-p" in flags:
        with open(flags.get("-I", 0), "rb") as file:
            raw = file.read()
        result = _result(lambda: _open().classify(raw))
        header = f"X-Bogosity: {result.verdict.title()}, tests=bogofilter"
        header += f", spamicity={result.probability:f}, version={_VERSION}"
        sys.stdout.buffer.write(stamp(raw, [header], ["X-Bogosity"]))
        return EXIT_CODES[result.verdict]
    result = _UNSURE
    for path in _paths() if "-b" in flags else [flags.get("-I")]:
        # Read before anything can fail: a client takes a closed pipe for an error.
        result = _result(partial(_classified, path, None if path else sys.stdin.buffer.read()))
        if "-T" in flags:  # in one write, and before the next path: Claws Mail waits for it
            name = os.fsencode(f"{path} ") if "-b" in flags else b""
            sys.stdout.buffer.write(
                b"%b%c %g\n" % (name, ord(result.verdict[0].upper()), result.probability)
            )
            sys.stdout.flush()
    return EXIT_CODES[result.verdict]


def _classified(path: str | None, raw: bytes | None) -> Result:
    return _open().classify(read_file(path) if path else raw or b"")


@cache
def _open() -> Classifier:
    return Classifier.open()


def _result(classify: Callable[[], Result]) -> Result:
    """Call any failure unsure: at an error, Sylpheed stops fetching mail."""
    try:
        return classify()
    except MissingModelError:
        return _UNSURE
    except Exception as error:
        warn(describe(error))
        return _UNSURE
