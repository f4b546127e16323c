"""The simulator's clock: it serves a board on a line, in real time or in lockstep with the host."""

import math
import select
import time
from typing import Any, NamedTuple

from dmctrl.runtime.worker import Channel
from dmctrl.types import Array, Progress, no_progress
from dmctrl_sim.board import Board
from dmctrl_sim.lines import Line


class Truth(NamedTuple):
    """What the side channel says at each sample."""

    sample: int | None  # None until the run begins
    armed: bool
    line_bytes: int  # written to the line so far, this sample's included
    slipped_s: float  # how far the simulator has fallen behind the wall clock while armed
    energy: float
    state: Array
    force: Array  # N, in the period just ended
    driven: bool  # some output was not zero in it


class Server:
    """`side` is the channel to the host's process, if that started this one. Its end ends the serving.

    In lockstep a period passes each time that the host asks on it, with the count of bytes that it has written.
    The line delivers bytes a little later than they are written, so the count is what makes a run repeatable.
    """

    def __init__(self, board: Board, line: Line, side: Channel | None = None, lockstep: bool = False) -> None:
        self._board, self._line, self._side, self._lockstep = board, line, side, lockstep
        self._orphaned = False
        self._host_bytes: int | None = None
        self._due = 0.0
        self.slipped_s = self.armed_s = 0.0

    def serve(self, duration_s: float = math.inf, progress: Progress = no_progress) -> None:
        board = self._board
        if self._lockstep:
            while self._wait_for_host():
                board.hold()
                self._sample()
            board.hold()
        # With the host gone, the clock runs on until the watchdog has tripped.
        started = self._due = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < duration_s and (board.armed or not self._orphaned):
            progress(elapsed / duration_s)
            self._wait_for_period()
            self._sample()
            board.hold()

    def _sample(self) -> None:
        board = self._board
        if board.unplugged:
            self._line.close()
        self._line.write(board.sample())
        self.armed_s += board.period_s * board.armed
        if self._side is not None:
            clocks = board.index, board.armed, self._line.bytes_written, self.slipped_s
            self._side.send(Truth(*clocks, board.plant.energy(), board.plant.state, board.force, board.driven))

    def _wait_for_period(self) -> None:
        while (left := self._due - time.perf_counter()) > 0:
            self._listen(left)
        self._listen(0)
        if (behind := time.perf_counter() - self._due) > self._board.period_s / 2:
            # A board never stalls. Catching up in a burst would blame the host for this process's delay.
            self.slipped_s += behind * self._board.armed
            self._due += behind
        self._due += self._board.period_s

    def _wait_for_host(self) -> bool:
        """False once the host is gone."""
        assert self._side is not None
        self._host_bytes, line = None, self._line
        while not self._orphaned and (
            self._host_bytes is None or (line.bytes_read < self._host_bytes and not line.closed)
        ):
            self._side.flush(1.0)
            self._listen(1.0)
        return not self._orphaned

    def _listen(self, timeout: float) -> None:
        sources: list[Any] = [] if self._line.closed else [self._line]
        sources += [] if self._side is None or self._orphaned else [self._side]
        if not sources:
            time.sleep(timeout)
            return
        ready = select.select(sources, [], [], timeout)[0]
        if self._line in ready:
            self._line.write(self._board.receive(self._line.read()))
        if self._side is not None and self._side in ready:
            try:
                self._host_bytes = max(self._side.receive(0), default=self._host_bytes)
            except EOFError:
                self._orphaned = True
