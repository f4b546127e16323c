"""Another process that watches a run and may give it orders: the console's server, or the ROS 2 node."""

import math
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dmctrl.core.worker import Channel
from dmctrl.runtime.recorder import Event
from dmctrl.runtime.session import Session

# An order's first word. After STOP comes a reason. After OBEY comes what the session is to obey, or its pickle's path,
# and a note.
STOP, ARM, OBEY, KEEP_ALIVE = "stop", "arm", "obey", "keep alive"
HUNG_S = 10.0  # with no order for so long, the one in charge hangs, and no STOP would get through
_LISTEN_S, _DESCRIBE_S = 0.1, 10.0


class Remote:
    """It is sent the log's events, and never waited for.

    One that is `in_charge` says when to arm, and the run stops when it is gone or hangs. Any other can only stop it.
    """

    def __init__(self, channel: Channel, in_charge: bool, describe: Callable[[Any], object]) -> None:
        """`describe` says what the estimate of a Compensator means."""
        self._channel, self._in_charge, self._describe = channel, in_charge, describe
        self._lapses_at = math.inf

    def _send(self, events: list[Event]) -> None:
        described = [place for place, event in enumerate(events) if event[0] == "described"]
        for place in described:
            events[place] = (*events[place][:2], self._describe(events[place][2]))
        self._channel.send(events)
        if described:  # before arming, when no later event would push the rest along
            self._channel.flush(_DESCRIBE_S)

    @contextmanager
    def commanding(self, session: Session) -> Iterator[None]:
        """From a thread that sleeps, so that an order to stop also ends a long solve or the wait for a trigger."""
        session.subscribe(self._send)
        if not self._in_charge:
            session.allow_arming()
        done = threading.Event()

        def listen() -> None:
            try:
                while not done.is_set():
                    for order in self._channel.receive(_LISTEN_S):
                        self._take(session, *order)
                    if time.monotonic() > self._lapses_at:
                        self._lapses_at = math.inf
                        session.stop("terminated")
            except EOFError:
                if self._in_charge:
                    session.stop("terminated")

        thread = threading.Thread(target=listen, daemon=True)
        try:
            thread.start()
            yield
        finally:
            done.set()
            if thread.is_alive():
                thread.join()

    def _take(self, session: Session, order: str, detail: Any = None, note: str = "") -> None:
        if self._in_charge:
            self._lapses_at = time.monotonic() + HUNG_S
        if order == STOP:
            session.stop(detail)
        elif order == ARM and self._in_charge:
            session.allow_arming()
        elif order == OBEY and self._in_charge and isinstance(detail, Path):
            session.order(pickle.loads(detail.read_bytes()), note)
            detail.unlink()
        elif order == OBEY and self._in_charge:
            session.order(detail, note)
