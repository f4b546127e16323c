"""A progress line on stderr, written by a thread that sleeps nearly always, so that the loop never prints."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dmctrl.core.types import Progress

_TERMINAL_S, _FILE_S = 0.5, 5.0  # between updates


@contextmanager
def progress_line(label: str, detail: Callable[[], str] = str) -> Iterator["Progress"]:
    """`detail` gives live values to show, more often. Work that ends before the first update shows nothing."""
    on_terminal, started = sys.stderr.isatty(), time.monotonic()
    finished = threading.Event()
    done = 0.0

    def update(fraction: float) -> None:
        nonlocal done
        done = fraction

    def show() -> None:
        text = ""
        with suppress(OSError):
            while not finished.wait((_TERMINAL_S if on_terminal else _FILE_S) / (1 if detail is str else 5)):
                share = f"{done:.0%}, " if done else ""
                text = f"{label}: {share}{time.monotonic() - started:.0f} s{detail()}".ljust(len(text))
                print(text, end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)
            if on_terminal and text:
                print(" " * len(text), end="\r", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield update
    finally:
        finished.set()
        thread.join()
