"""The simulator's clock: it serves a board on a line, in real time or in lockstep with the host."""

import math
import select
import time
from typing import Any, NamedTuple

from dmctrl.runtime.worker import Channel
from dmctrl.types import Array, Progress, no_progress
from dmctrl_sim.board import VirtualBoard
from dmctrl_sim.lines import Line


class Truth(NamedTuple):
    """What the side channel says of each sample, from arming to the first sample after it."""

    sample: int
    armed: bool
    line_bytes: int  # written to the line so far, this sample's included
    slipped_s: float  # how far the simulator has fallen behind the wall clock while armed
    energy: float
    state: Array
    force: Array  # N, in the period just ended


class Server:
    """`side` is the channel to the host's process, if that started this one. Its end ends the serving.

    In lockstep the host says on it when its tick is done, as the count of bytes that it has written. The line
    delivers bytes a little later than they are written, so the count is what makes a run repeatable.
    """

    def __init__(self, board: VirtualBoard, line: Line, side: Channel | None = None, lockstep: bool = False) -> None:
        self._board, self._line, self._side, self._lockstep = board, line, side, lockstep
        self._orphaned = False
        self._host_bytes: int | None = None
        self.slipped_s = self.armed_s = 0.0

    def serve(self, duration_s: float = math.inf, progress: Progress = no_progress) -> None:
        board = self._board
        started = due = time.perf_counter()
        was_armed = False
        while (elapsed := time.perf_counter() - started) < duration_s and (board.armed or not self._orphaned):
            progress(elapsed / duration_s)
            due = self._wait_for_period(due)
            self._line.write(board.sample())
            if self._side is not None and (board.armed or was_armed):
                clocks = board.index, board.armed, self._line.bytes_written, self.slipped_s
                self._side.send(Truth(*clocks, board.plant.energy(), board.plant.state, board.force))
            was_armed = board.armed
            self.armed_s += board.period_s * board.armed
            self._wait_for_host()
            board.hold()

    @property
    def _in_lockstep(self) -> bool:
        return self._lockstep and self._board.armed and not self._orphaned

    def _wait_for_period(self, due: float) -> float:
        """Serve the line until `due`, and return when the next period is due."""
        while not self._in_lockstep:
            left = due - time.perf_counter()
            self._listen(max(left, 0))
            if left <= 0:
                break
        now = time.perf_counter()
        if self._in_lockstep:
            due = now
        elif now - due > self._board.period_s / 2:
            # A board never stalls. Catching up in a burst would blame the host for this process's delay.
            self.slipped_s += (now - due) * self._board.armed
            due = now
        return due + self._board.period_s

    def _wait_for_host(self) -> None:
        while self._in_lockstep and (self._host_bytes is None or self._line.bytes_read < self._host_bytes):
            if self._side is not None:
                self._side.flush(1.0)
            self._listen(1.0)
        self._host_bytes = None

    def _listen(self, timeout: float) -> None:
        sources: list[Any] = [self._line] if self._side is None or self._orphaned else [self._line, self._side]
        ready = select.select(sources, [], [], timeout)[0]
        if self._line in ready:
            self._line.write(self._board.receive(self._line.read()))
        if self._side is not None and self._side in ready:
            try:
                self._host_bytes = max(self._side.receive(0), default=self._host_bytes)
            except EOFError:
                self._orphaned = True  # the clock runs on, so the watchdog trips
