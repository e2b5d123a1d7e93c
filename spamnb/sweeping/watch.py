"""Sweeping whenever mail comes, while another process learns from the user's moves."""

import os
import signal
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

from spamnb.errors import LoginError, ServerError, describe
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.roles import Sources, assign
from spamnb.settings import Settings
from spamnb.sweeping.sweep import Options, Swept, inboxes, sweep

_LONGEST_WAIT = 300  # seconds between sweeps, when no new mail is noticed
_FIRST_RETRY, _LAST_RETRY = 1.0, 300.0
_REST_AFTER_TRAINING = 10  # times as long as it took
_LONGEST_REST = 600


class Log(NamedTuple):
    """Where to say what was done, and what went wrong."""

    tell: Callable[[str], None]
    complain: Callable[[str], None]


def watch(
    path: str, finder: Finder, model: str, settings: Settings, options: Options, log: Log
) -> Generator[Swept, None, None]:
    """Sweep until stopped. Once it has worked, only a login that is refused twice ends it."""
    trainer = _Trainer(partial(_train, path, finder, model, settings, options.jobs, log))
    retry, has_worked, was_refused = _FIRST_RETRY, False, False
    before_retry = _FIRST_RETRY / 2  # seconds. It is doubled before its first use.
    try:
        while True:
            try:
                inbox = inboxes(assign(Sources([path]), finder).places, path)[0].mailbox
                inbox.notice()
                is_unfinished = False
                for swept in sweep(path, finder, model, settings, options._replace(refits=False)):
                    is_unfinished |= bool(swept.problem)
                    yield swept
                if not has_worked:
                    log.tell(f"watching {inbox.path}")
                retry, has_worked, was_refused = _FIRST_RETRY, True, False
                trainer.wake()
                # What the server refused is tried again soon, and then less and less often.
                before_retry = (
                    min(2 * before_retry, _LONGEST_WAIT) if is_unfinished else _FIRST_RETRY / 2
                )
                inbox.wait(before_retry if is_unfinished else _LONGEST_WAIT)
            except Exception as error:
                # The first refusal may be of a token that had just lapsed.
                is_refused = isinstance(error, LoginError)
                if (is_refused and was_refused) or not (
                    has_worked or isinstance(error, ServerError)
                ):
                    raise
                was_refused, wait = is_refused, _pause(error, retry)
                log.complain(f"{describe(error)}; trying again in {wait:.0f} s")
                finder.close()
                time.sleep(wait)
                retry = min(2 * retry, _LAST_RETRY)
    finally:
        trainer.stop()


def _pause(error: Exception, retry: float) -> float:
    """Return the seconds to wait, which are at least as many as a server has asked for."""
    return max(retry, min(error.wait, _LONGEST_REST) if isinstance(error, ServerError) else 0)


def _train(
    path: str, finder: Finder, model: str, settings: Settings, jobs: int | None, log: Log
) -> bool:
    """Learn what the user has done since the last time, and return whether that worked."""
    from spamnb.training import runs

    finder.leave_to_parent()
    try:
        summary = runs.train(
            path, model=model, settings=settings, finder=finder, jobs=jobs, stepwise=True
        )
    except Exception as error:
        log.complain(f"training failed: {describe(error)}; trying again later")
        time.sleep(_pause(error, 0))
        return False
    finally:
        finder.close()
    if summary.new or summary.relabelled or summary.unlearned:
        counts = summary.new, summary.relabelled, summary.unlearned
        log.tell("learned {:,} new, relabelled {:,}, unlearned {:,}".format(*counts))
    for place in summary.held:
        log.complain(f"{place.mailbox.path} seems to hold spam; `spamnb train` says what to do")
    for source, cause in summary.problems[:1]:
        log.complain(f"training skipped {len(summary.problems):,}, such as {source}: {cause}")
    return True


class _Trainer:
    """A process that trains when it is woken, so that no sweep has to wait for that."""

    def __init__(self, train: Callable[[], bool]) -> None:
        self._train, self._process, self._bell = train, 0, -1

    def wake(self) -> None:
        """Ask for a run. If one is under way, another follows it."""
        if not self._process or os.waitpid(self._process, os.WNOHANG)[0]:
            self._start()
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self._bell, b".")

    def _start(self) -> None:
        with suppress(OSError):
            os.close(self._bell)
        heard, self._bell = os.pipe()
        if not (process := os.fork()):
            os.close(self._bell)
            self._serve(heard)
        os.close(heard)
        os.set_blocking(self._bell, False)
        os.setpgid(process, process)  # so that its own children can be stopped with it
        self._process = process

    def _serve(self, heard: int) -> NoReturn:
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            retry, parent = 0.0, os.getppid()
            while (retry and os.getppid() == parent) or os.read(heard, 1 << 16):
                began = time.monotonic()
                # Each run is a process of its own, which gives all its memory back.
                if not (run := os.fork()):
                    os._exit(not self._train())
                has_failed = os.waitpid(run, 0)[1] != 0
                retry = min(max(2 * retry, _FIRST_RETRY), _LAST_RETRY) * has_failed
                rest = min(_REST_AFTER_TRAINING * (time.monotonic() - began), _LONGEST_REST)
                time.sleep(retry or rest)
        finally:
            os._exit(1)

    def stop(self) -> None:
        """End it. A run that is cut off loses nothing."""
        if self._process:
            with suppress(ProcessLookupError, ChildProcessError):
                os.killpg(self._process, signal.SIGTERM)
                os.waitpid(self._process, 0)
            os.close(self._bell)
