"""Waiting for a byte on a file descriptor: asleep, or awake where waking up would cost too much of a period."""

import os
import select
import time

SHORTEST_SLEEPING_PERIOD_S = 0.004
_STALL_S = 0.002  # another program had the core for a whole turn
_STALLS, _WITHIN_S = 3, 0.05
_FIRST_REST_S = 0.5


class Waiter:
    """A core that went idle can take a millisecond to wake, in a virtual machine or from a power-saving state.

    Staying awake is the worse choice on a busy computer, where the scheduler favours a sleeper. So after a few stalls
    in a row it sleeps for a while, and for twice as long the next time.
    """

    def __init__(self, descriptor: int) -> None:
        self._sources = (descriptor,)
        self._awake_from, self._rest_s = float("inf"), _FIRST_REST_S
        self._stalls = [0.0] * _STALLS

    def stay_awake(self) -> None:
        """Not under a real-time policy, where it would starve the kernel's own work on the port."""
        if hasattr(os, "sched_getscheduler") and os.sched_getscheduler(0) == os.SCHED_OTHER:
            self._awake_from = 0.0

    def is_ready(self, timeout_s: float) -> bool:
        now = time.monotonic()
        deadline = now + timeout_s
        while self._awake_from <= now < deadline:
            if select.select(self._sources, (), (), 0)[0]:
                return True
            os.sched_yield()  # the kernel's worker that delivers the bytes may be waiting for this core
            before, now = now, time.monotonic()
            if now - before > _STALL_S:
                self._note_stall(now)
        return bool(select.select(self._sources, (), (), max(deadline - now, 0))[0])

    def _note_stall(self, now: float) -> None:
        self._stalls = [*self._stalls[1:], now]
        if now - self._stalls[0] < _WITHIN_S:
            has_recovered = now - self._awake_from > self._rest_s
            self._rest_s = _FIRST_REST_S if has_recovered else 2 * self._rest_s
            self._awake_from = now + self._rest_s
