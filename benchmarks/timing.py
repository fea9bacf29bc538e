"""Timing that the benchmarks share."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

Call = Callable[[Any], Any]


def race(contenders: Mapping[str, Call], inputs: Iterable[Any]) -> dict[str, np.ndarray]:
    """Milliseconds on each input, the contenders taking turns, so that a busy moment falls on all alike.

    Each runs twice a turn and the second is timed, so that none pays for the cache that another has emptied.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for value in inputs:
        for name, call in contenders.items():
            call(value)
            start = time.perf_counter()
            call(value)
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: np.array(values) for name, values in times.items()}
