"""Reading the messages of any mailboxes, on every core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import TypeVar

from spamnb.errors import MailError, SpamnbError, describe
from spamnb.mailboxes.discovery import discover
from spamnb.mailboxes.mailbox import Entry, Mail, Mailbox
from spamnb.parallel import batches, ordered_map, workers

Outcome = TypeVar("Outcome")
Listed = tuple[int, Entry]  # the number of a mailbox, and a message in it

_BATCH_MESSAGES, _BATCH_BYTES = 128, 8 << 20
_FIRST_BATCHES, _FIRST_MESSAGES = 48, 8  # small, so that a short run is shared out evenly


def everything(mailboxes: Sequence[Mailbox]) -> Iterator[Listed]:
    """List every message."""
    return ((number, entry) for number, box in enumerate(mailboxes) for entry in box.entries({}))


def total_size(mailboxes: Iterable[Mailbox]) -> int | None:
    """Count the messages, if every mailbox knows its own before they are listed."""
    sizes = [box.size() for box in mailboxes]
    return None if None in sizes else sum(filter(None, sizes))


def read_each(
    work: Callable[[int, Mail], Outcome],
    mailboxes: Sequence[Mailbox],
    listed: Iterable[Listed],
    jobs: int | None,
) -> Iterator[tuple[int, Entry, Outcome | MailError]]:
    """Yield each listed message, in order, with what `work` made of it or why it could not."""

    def attempt(number: int, entry: Entry) -> Outcome | MailError:
        try:
            return work(number, mailboxes[number].read(entry))
        except MailError as error:
            return MailError(str(error))  # without the traceback, which holds the message
        except SpamnbError:
            raise
        except Exception as error:  # whatever one message does, the run goes on
            return MailError(describe(error))

    def attempt_all(batch: list[Listed]) -> list[Outcome | MailError]:
        return [attempt(*item) for item in batch]

    def one_by_one(batch: list[Listed]) -> list[Outcome | MailError]:
        """Find the message that killed a worker, by giving each a process of its own."""
        from concurrent.futures import BrokenExecutor

        outcomes: list[Outcome | MailError] = []
        while len(outcomes) < len(batch):
            try:
                with workers(attempt_all, 1) as submit:
                    for item in batch[len(outcomes) :]:
                        outcomes += submit([item]).result()
            except BrokenExecutor:
                outcomes.append(MailError("reading it ended the process"))
        return outcomes

    def share(item: Listed) -> float:
        most = (
            _FIRST_MESSAGES if next(numbers) < _FIRST_BATCHES * _FIRST_MESSAGES else _BATCH_MESSAGES
        )
        return 1 / most + len(item[1].data or b"") / _BATCH_BYTES

    def tasks() -> Iterator[list[Listed]]:
        for batch in batches(listed, share):
            sent.append(batch)
            yield batch

    sent: deque[list[Listed]] = deque()
    numbers = count()
    for outcomes in ordered_map(attempt_all, tasks(), jobs, one_by_one):
        for (number, entry), outcome in zip(sent.popleft(), outcomes, strict=True):
            yield number, entry, outcome


def read_one(path: str) -> bytes:
    """Return the one message that `path` names."""
    mailboxes = discover(path)
    found = everything(mailboxes)
    first = next(found, None)
    if first is None or next(found, None):
        raise SpamnbError(f"{path} does not hold exactly one message; name one message file")
    try:
        return mailboxes[first[0]].read(first[1]).data
    except MailError as error:
        raise MailError(f"{path}: {error}") from None
