"""What the loop may ask of Linux while it is active: a real-time priority, a core of its own, and locked memory."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from dmctrl.core.errors import InputError, log_warnings

_MCL_CURRENT, _MCL_FUTURE = 1, 2


class Privileges:
    """A request that is turned down is a warning, told before arming. Everything is given back afterwards."""

    def __init__(self, priority: int | None = None, cpu: int | None = None, lock_memory: bool = False) -> None:
        if priority is not None and not 1 <= priority <= 99:
            raise InputError(f"the priority is {priority}. Give 1 to 99; 40 stays below the kernel's own interrupts.")
        if cpu is not None and sys.platform == "linux" and cpu not in (cores := os.sched_getaffinity(0)):
            raise InputError(
                f"this program may not run on core {cpu}. Give one of {', '.join(map(str, sorted(cores)))}."
            )
        self._priority, self._cpu, self._lock_memory = priority, cpu, lock_memory
        self.granted: dict[str, Any] = {"priority": None, "cpu": None, "lock_memory": False}
        self.warnings: list[str] = []

    @contextmanager
    def keeping_the_core_free(self) -> Iterator[None]:
        """Processes that start meanwhile stay off the loop's core."""
        with ExitStack() as undo:
            if self._cpu is not None and sys.platform == "linux":
                with suppress(OSError):  # it is the only core
                    _pin(os.sched_getaffinity(0) - {self._cpu}, undo)
            yield

    def claim(self, undo: ExitStack) -> None:
        cpu, priority = self._cpu, self._priority
        if cpu is not None:
            self._ask("cpu", cpu, lambda: _pin({cpu}, undo), "Check the limits of its container or cgroup.")
        if self._lock_memory:
            fix = "Set memlock to unlimited in /etc/security/limits.conf."
            self._ask("lock_memory", True, lambda: _lock(undo), fix)
        if priority is not None:
            fix = f"Set rtprio to {priority} or more in /etc/security/limits.conf."
            self._ask("priority", priority, lambda: _schedule(priority, undo), fix)

    def _ask(self, name: str, value: int, take: Callable[[], None], fix: str) -> None:
        try:
            take()
        except OSError as error:
            advice = fix if sys.platform == "linux" else "It needs Linux."
            self.warnings.append(
                f"--{name.replace('_', '-')} was not granted ({error.strerror}), and the run goes on without. {advice}"
            )
            log_warnings(self.warnings[-1])
        else:
            self.granted[name] = value


def _pin(cores: set[int], undo: ExitStack) -> None:
    if sys.platform != "linux":
        raise OSError(0, "not supported")
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    undo.callback(os.sched_setaffinity, 0, before)


def _schedule(priority: int, undo: ExitStack) -> None:
    if sys.platform != "linux":
        raise OSError(0, "not supported")
    before = os.sched_getscheduler(0), os.sched_getparam(0)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
    undo.callback(os.sched_setscheduler, 0, *before)


def _lock(undo: ExitStack) -> None:
    if sys.platform != "linux":
        raise OSError(0, "not supported")
    import resource

    # Under a limit, locking future pages too would make an allocation fail in the middle of the run.
    is_unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    library = ctypes.CDLL(None, use_errno=True)
    if library.mlockall(_MCL_CURRENT | (_MCL_FUTURE if is_unlimited else 0)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    undo.callback(library.munlockall)
