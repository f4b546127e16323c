"""Ctrl-C and SIGTERM as one exception, raised once, so that nothing can interrupt the disarming that follows."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

from typing_extensions import Self

_CTRL_CLOSE_EVENT = 2  # those of a log-off and a shutdown come after it
_CLOSING_S = 30  # longer than Windows waits


class StopRequested(KeyboardInterrupt):
    pass


class _Unbroken(threading.local):
    """`with unbroken:` puts StopRequested off to the block's end. For short work that must not be left half done."""

    entered = False
    stop_is_due = False

    def __enter__(self) -> None:
        self.entered = True

    def __exit__(self, *_: object) -> None:
        self.entered = False
        if self.stop_is_due:
            self.stop_is_due = False
            raise StopRequested


unbroken = _Unbroken()


def handle_termination(handler: Callable[[int, FrameType | None], None]) -> dict[int, Any]:
    """For SIGTERM, a closed terminal and Ctrl-Break. Returns the handlers that it displaced."""
    numbers = [signal.SIGTERM]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
        _console_handler()
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        numbers.append(signal.SIGHUP)
    return {number: signal.signal(number, handler) for number in numbers}


if sys.platform == "win32":
    import ctypes

    @cache  # which also keeps the callback alive
    def _console_handler() -> object:
        """When its console closes, Windows ends a process as soon as the handler returns, or after 5 s.

        Python's own returns at once, before the main thread has heard of it.
        """

        def handle(event: int) -> bool:
            if event >= _CTRL_CLOSE_EVENT and callable(signal.getsignal(signal.SIGBREAK)):
                _thread.interrupt_main(signal.SIGBREAK)
                time.sleep(_CLOSING_S)
            return False

        callback = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(handle)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(callback, True)
        return callback


@contextmanager
def on_ctrl_z(stop: Callable[[], object], then_suspend: bool) -> Iterator[None]:
    """For a process whose run is in another one, which would go on where no STOP or Ctrl-C reaches it."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(*_: object) -> None:
        stop()
        if then_suspend:
            signal.raise_signal(signal.SIGSTOP)

    displaced = signal.signal(signal.SIGTSTP, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL if displaced is None else displaced)


class StopSignals:
    """While entered (on the main thread), the first stop signal raises StopRequested; later ones are only noted."""

    def __init__(self) -> None:
        self.reason: str | None = None  # "interrupted" or "terminated" once a signal has come, or a request's
        self._raising = True
        self._displaced: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            interrupt = signal.signal(signal.SIGINT, self._handle)
            self._displaced = {signal.SIGINT: interrupt, **handle_termination(self._handle)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._displaced.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def request(self, reason: str) -> None:
        """From another thread, which must have ended before this is left: stop as a signal would."""
        self.reason = self.reason or reason
        if self._displaced and hasattr(signal, "pthread_kill"):  # unlike interrupt_main, it ends a system call's wait
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        elif self._displaced:
            _thread.interrupt_main(signal.SIGINT)

    def hold(self) -> None:
        """From now on, only note signals."""
        self._raising = False

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.reason = self.reason or ("interrupted" if number == signal.SIGINT else "terminated")
        if self._raising:
            self.hold()
            if not unbroken.entered:
                raise StopRequested
            unbroken.stop_is_due = True
