"""Statistics of the ticks' compute times, in constant memory."""

import gc
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

_BIN_RATIO = 1.01
_BINS = 2600  # up to two minutes, in nanoseconds


class ComputeTimes:
    """The mean and the maximum are exact; the percentiles come from a histogram, to 1 %."""

    def __init__(self) -> None:
        self._counts = [0] * _BINS
        self._total_ns = self._longest_ns = 0

    def add(self, nanoseconds: int) -> None:
        self._counts[min(int(math.log(max(nanoseconds, 1), _BIN_RATIO)), _BINS - 1)] += 1
        self._total_ns += nanoseconds
        self._longest_ns = max(self._longest_ns, nanoseconds)

    def summary_us(self) -> dict[str, float]:
        running = np.cumsum(self._counts)
        count = int(running[-1])

        def percentile(fraction: float) -> float:
            return min(_BIN_RATIO ** (int(np.searchsorted(running, fraction * count)) + 0.5), self._longest_ns)

        times = {"mean": self._total_ns / max(count, 1), "p50": percentile(0.5), "p99": percentile(0.99)}
        return {name: round(value / 1000, 1) for name, value in {**times, "max": self._longest_ns}.items()}


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """A tick makes no cycles, so counting references frees all that it leaves."""
    with ExitStack() as afterwards:
        if gc.isenabled():
            gc.collect(0)
            gc.disable()
            afterwards.callback(gc.enable)
        yield
