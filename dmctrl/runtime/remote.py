"""Another process that watches a run and may give it orders: the live page's server, or the ROS 2 node."""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dmctrl.control.controller import Controller
from dmctrl.core.worker import Channel

STOP, ARM, ADOPT = "stop", "arm", "adopt"  # an order's first word; then a reason, nothing, or the path of a pickled law
_LISTEN_S = 0.1


class Remote:
    """It is sent the log's events, and never waited for.

    One that is `in_charge` says when to arm, and the run stops when it is gone. Any other can only stop the run.
    """

    def __init__(self, channel: Channel, controller: Controller, in_charge: bool) -> None:
        self._channel, self._controller, self._in_charge = channel, controller, in_charge
        self._laws: deque[Any] = deque()
        self.may_arm = not in_charge

    def tell(self, events: list[tuple[object, ...]]) -> None:
        estimate = self._controller.estimate
        self._channel.send(events if estimate is None else [*events, ("estimate", estimate.tobytes())])

    def follow(self, controller: Controller, events: list[tuple[object, ...]]) -> None:
        """Before arming, another controller takes the first one's place. `events` say so."""
        self._controller = controller
        self._channel.send(events)

    def between_ticks(self) -> None:
        while self._laws:
            self._controller.adopt(self._laws.popleft())

    @contextmanager
    def listening(self, stop: Callable[[str], None]) -> Iterator[None]:
        """In a thread that sleeps, so that an order to stop also ends a long solve or the wait for a trigger."""
        done = threading.Event()

        def listen() -> None:
            try:
                while not done.is_set():
                    for order in self._channel.receive(_LISTEN_S):
                        self._take(stop, *order)
            except EOFError:
                if self._in_charge:
                    stop("terminated")

        thread = threading.Thread(target=listen, daemon=True)
        try:
            thread.start()
            yield
        finally:
            done.set()
            if thread.is_alive():
                thread.join()

    def _take(self, stop: Callable[[str], None], order: str, detail: Any = None) -> None:
        if order == STOP:
            stop(detail)
        elif order == ARM and self._in_charge:
            self.may_arm = True
        elif order == ADOPT and self._in_charge:
            self._laws.append(pickle.loads(detail.read_bytes()))
            detail.unlink()
