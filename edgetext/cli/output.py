"""Messages and progress, on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from edgetext.runtimes.console import say

__all__ = ["progress_bar", "say", "track"]


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Gives a function of (done, total, note). The bar shows on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (
        title,
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task("", total=None)
        yield lambda done, total, note="": progress.update(task, completed=done, total=total, description=note)


def track[T](items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    with progress_bar(title) as bar:
        for done, item in enumerate(items, 1):
            yield item
            bar(done, total)
