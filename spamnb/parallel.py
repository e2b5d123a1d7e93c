"""Spreading work over the cores, in order and in bounded memory."""

import gc
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# Told how many more messages are done, and how many there are in all if that is known.
Progress = Callable[[int, int | None], None]

# Set in workers only.
_work: Callable[[Any], Any]
_stopping: Any = None


def no_progress(_done: int, _total: int | None) -> None:
    """Show nothing."""


def cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batches(items: Iterable[Task], share: Callable[[Task], float]) -> Iterator[list[Task]]:
    """Group items, given the share of a batch that each fills."""
    batch: list[Task] = []
    filled = 0.0
    for item in items:
        batch.append(item)
        filled += share(item)
        if filled >= 1:
            yield batch
            batch, filled = [], 0.0
    if batch:
        yield batch


def ordered_map(
    work: Callable[[Task], Outcome],
    tasks: Iterable[Task],
    jobs: int | None,
    rescue: Callable[[Task], Outcome] | None = None,
) -> Iterator[Outcome]:
    """Yield work(task) for each task. Workers are forked, so they share what `work` refers to.

    If a worker dies, `rescue` does the tasks that were under way, and new workers do the rest.
    """
    jobs, tasks = jobs or cores(), iter(tasks)
    while len(first := list(islice(tasks, jobs))) > 1:
        from concurrent.futures import BrokenExecutor

        pending: deque[Task] = deque()
        futures: deque[Future[Outcome]] = deque()
        try:
            with workers(work, len(first)) as submit:
                for task in chain(first, tasks):
                    pending.append(task)
                    futures.append(submit(task))
                    if len(futures) > 4 * len(first):
                        yield futures.popleft().result()
                        pending.popleft()
                while futures:
                    yield futures.popleft().result()
                    pending.popleft()
        except BrokenExecutor:
            if rescue is None:
                raise
            yield from map(rescue, pending)
    yield from map(work, chain(first, tasks))


@contextmanager
def workers(
    work: Callable[[Task], Outcome], count: int
) -> "Iterator[Callable[[Task], Future[Outcome]]]":
    """Yield a function that hands a task to one of so many processes."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork")
    stopping = context.RawValue("b", 0)
    pool = ProcessPoolExecutor(count, context, _start_worker, (work, stopping))
    try:
        yield lambda task: pool.submit(_run, task)
    finally:
        stopping.value = 1
        pool.shutdown(cancel_futures=True)


def check_not_stopped() -> None:
    """End a long task early, in a worker whose results are no longer wanted."""
    if _stopping is not None and _stopping.value:
        raise InterruptedError


def _start_worker(work: Callable[[Any], Any], stopping: Any) -> None:
    import multiprocessing
    import threading

    global _work, _stopping
    _work, _stopping = work, stopping
    gc.freeze()  # a collection would touch, and so copy, every page shared with the parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()

    def end_with_parent() -> None:
        if parent:
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _run(task: Any) -> Any:
    return _work(task)
