"""Reading ahead of the network, in order and in bounded memory."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_order(items: Iterable[T], work: Callable[[T], R], workers: int) -> Iterator[R]:
    """`map`, on several threads, and never more than a few items ahead of the caller."""
    if workers == 1:
        return map(work, items)
    return (future.result() for (future,) in read_ahead(items, work, 1, workers))


def read_ahead(items: Iterable[T], load: Callable[[T], R], most: int, workers: int) -> Iterator[list[Future[R]]]:
    """Groups of up to `most` loaded items. A group never waits for more, so a live source is answered at once.

    `items` is iterated on another thread. An error in it arrives after all that came before it.
    """
    ready: queue.Queue[Future[R] | BaseException | None] = queue.Queue(most + workers)
    stopped = threading.Event()

    def produce() -> None:
        ending: BaseException | None = None
        try:
            for item in items:
                ready.put(pool.submit(load, item))
                if stopped.is_set():
                    return
        except BaseException as error:
            ending = error
        ready.put(ending)

    with ThreadPoolExecutor(workers, "edgetext-load") as pool:
        threading.Thread(target=produce, name="edgetext-read", daemon=True).start()
        try:
            while True:
                group, entry = [], ready.get()
                while isinstance(entry, Future):
                    group.append(entry)
                    if len(group) == most or ready.empty():
                        break
                    entry = ready.get()
                if group:
                    yield group
                if entry is None:
                    return
                if isinstance(entry, BaseException):
                    raise entry
        finally:
            stopped.set()
            # Make room, in case the producer is waiting for it.
            with suppress(queue.Empty):
                while True:
                    ready.get_nowait()
