"""Sweeping whenever mail comes, and training in between."""

import time
from collections.abc import Callable, Iterator

from spamnb.errors import ServerError, SpamnbError
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.roles import Sources, assign
from spamnb.settings import Settings
from spamnb.sweeping.sweep import Options, Swept, inboxes, sweep

_LONGEST_WAIT = 300  # seconds. Providers cut an idle connection after about twice this.
_FIRST_RETRY, _LAST_RETRY = 1, 300
_REST_AFTER_TRAINING = 10  # times as long as it took


def watch(
    path: str,
    finder: Finder,
    model: str,
    settings: Settings,
    options: Options,
    complain: Callable[[str], None],
) -> Iterator[Swept]:
    """Sweep whenever mail comes, and train in between, until stopped."""
    from spamnb.training import runs

    retry, next_training, has_worked = _FIRST_RETRY, 0.0, False
    while True:
        try:
            inbox = inboxes(assign(Sources([path]), finder).places, path)[0].mailbox
            inbox.notice()
            yield from sweep(path, finder, model, settings, options)
            retry, has_worked = _FIRST_RETRY, True
            if (began := time.monotonic()) < next_training:
                inbox.wait(next_training - began)  # what woke us may have been a move
                continue
            for place in runs.train(
                path, model=model, settings=settings, finder=finder, jobs=options.jobs
            ).held:
                complain(f"{place.mailbox.path} seems to hold spam; `spamnb train` says what to do")
            next_training = time.monotonic() + _REST_AFTER_TRAINING * (time.monotonic() - began)
            inbox.wait(_LONGEST_WAIT)
        except SpamnbError as error:
            if not has_worked and not isinstance(error, ServerError):
                raise
            complain(f"{error}; trying again in {retry} s")
            finder.close()
            time.sleep(retry)
            retry = min(2 * retry, _LAST_RETRY)
