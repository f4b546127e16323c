"""The simulator in lockstep inside the host's process, for the many short runs of a sweep.

The same bytes pass in the same order as on a serial line, so the result is the same to the last bit.
"""

from collections.abc import Callable

from dmctrl.core.errors import DmctrlError
from dmctrl.runtime.link import Fault, Sample
from dmctrl_bridge.backend import SerialLink
from dmctrl_bridge.port import Port
from dmctrl_bridge.settings import LinkSettings
from dmctrl_sim.board import Board, BoardDescription
from dmctrl_sim.recent_states import RecentStates
from dmctrl_sim.stepped_port import SteppedPort
from dmctrl_sim.truth import MOST_SAMPLES, Truth, Witness


class _DirectPort(SteppedPort):
    def __init__(self, name: str, settings: LinkSettings, board: Board, on_truth: Callable[[Truth], None]) -> None:
        super().__init__(name, settings)
        self.board, self._witness, self._on_truth = board, Witness(board), on_truth
        self._unread, self._is_unplugged, self.states = b"", False, RecentStates()

    def _open(self, baud: int) -> None:
        pass

    def _write(self, data: bytes) -> None:
        if self._is_unplugged:
            raise OSError("unplugged")
        self._unread += self.board.receive(data)

    def _read(self) -> bytes:
        data, self._unread = self._unread, b""
        return b"" if self._is_unplugged else data

    def _pass_period(self) -> None:
        try:
            self.board.hold()
        except DmctrlError as error:
            self.board.armed = False
            raise Fault("simulator", str(error)) from None
        if self._periods % MOST_SAMPLES == 0:
            self._on_truth(self._witness.take(0.0))
        self._is_unplugged = self.board.unplugged
        self._unread += self.board.sample()
        self._witness.note()
        self.states.note(self.board.index, self.board.plant.on_grid(self.board.plant.state))
        Port.poll(self)

    def close(self) -> None:
        while self.board.armed:  # with the host gone, the clock runs on until the watchdog has tripped
            self.poll()
        self._on_truth(self._witness.take(0.0))
        self.board.close()


class InProcessLink(SerialLink):
    port: _DirectPort

    def __init__(
        self, name: str, settings: LinkSettings, board: BoardDescription, on_truth: Callable[[Truth], None]
    ) -> None:
        super().__init__(name, settings)
        self._board, self._on_truth = board, on_truth

    def _connect(self) -> Port:
        return _DirectPort(self.port_name, self._settings, Board(self._board), self._on_truth)

    def read(self) -> list[Sample]:
        return self.port.states.added_to(super().read())
