"""A threaded map in flat memory. Pillow and OpenCV release the GIL while they decode."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a decoded image, so their number bounds the memory.
WORKERS = min(8, os.cpu_count() or 1)


def map_in_threads(work: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS) -> Iterator[Result]:
    """`map(work, items)`, in order. Unlike `Executor.map`, it queues only a few items ahead.

    A sized collection is handed out in chunks. Where items or results are large, pass an iterator.
    """
    if workers <= 1:
        yield from map(work, items)
        return
    step = max(1, min(16, len(items) // (4 * workers))) if isinstance(items, Sized) else 1
    remaining = iter(items)
    pending: deque[Future[list[Result]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        while chunk := list(islice(remaining, step)):
            pending.append(pool.submit(list, map(work, chunk)))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
