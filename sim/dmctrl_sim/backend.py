"""A Link to a simulator in another process, reached through a real serial port."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from dmctrl.core.errors import DmctrlError, InputError
from dmctrl.core.signals import unbroken
from dmctrl.core.worker import Channel, Worker
from dmctrl.runtime.link import Fault, Sample
from dmctrl_bridge.backend import SerialLink
from dmctrl_bridge.port import Port
from dmctrl_bridge.settings import LinkSettings
from dmctrl_sim.board import BoardDescription
from dmctrl_sim.lines import line_type
from dmctrl_sim.recent_states import RecentStates
from dmctrl_sim.stepped_port import SteppedPort
from dmctrl_sim.truth import Truth, Turn

_PATIENCE_S = 10


class SideChannel:
    """It carries lockstep and the plant's true state, and no injected fault touches it."""

    def __init__(self, channel: Channel, on_truth: Callable[[Truth], None]) -> None:
        self.channel, self._on_truth = channel, on_truth
        self.turn: Turn | None = None
        self.states = RecentStates()

    def hear(self, timeout: float | None) -> list[Any]:
        try:
            messages = self.channel.receive(timeout)
        except EOFError:
            raise Fault("link", "the simulator's process has ended. Run again.") from None
        self.pass_on(messages)
        if messages and isinstance(messages[-1], DmctrlError):
            raise Fault("simulator", str(messages[-1]))
        return messages

    def await_turn(self) -> Turn:
        while self.turn is None:
            self.hear(None)
        return self.turn

    def pass_on(self, messages: list[Any]) -> None:
        for message in messages:
            if isinstance(message, Turn):
                self.turn = message
                self.states.note(message.sample, np.frombuffer(message.state))
            elif isinstance(message, Truth):
                self._on_truth(message)


class _RealTimePort(Port):
    def __init__(self, name: str, settings: LinkSettings, side: SideChannel) -> None:
        super().__init__(name, settings.baud)
        self._side = side

    def poll(self) -> None:
        self._side.hear(0)
        try:
            super().poll()
        except Fault:
            self._side.hear(0.1)  # the simulator may be saying why it ended
            raise


class _LockstepPort(SteppedPort):
    def __init__(self, name: str, settings: LinkSettings, side: SideChannel) -> None:
        super().__init__(name, settings)
        self._side = side

    def _pass_period(self) -> None:
        self._side.turn = None
        self._side.channel.send(self.bytes_written)
        line_bytes = self._side.await_turn().line_bytes
        deadline = time.monotonic() + _PATIENCE_S
        while self.bytes_read < line_bytes and time.monotonic() < deadline:
            with unbroken:  # bytes that were read but not counted would be awaited in every later period
                Port.poll(self)


class SimulatorLink(SerialLink):
    """Forces and samples go by the serial port alone."""

    def __init__(
        self,
        name: str,
        settings: LinkSettings,
        board: BoardDescription,
        lockstep: bool,
        on_truth: Callable[[Truth], None],
    ) -> None:
        super().__init__(name, settings)
        self._board, self._lockstep, self._on_truth = board, lockstep, on_truth
        self._worker: Worker | None = None

    def _connect(self) -> Port:
        self._worker = Worker("dmctrl_sim")
        self._side = SideChannel(self._worker.channel, self._on_truth)
        self._worker.channel.send((self._board, line_type(), self._lockstep))
        self._worker.channel.flush(_PATIENCE_S)
        try:
            path = self._side.hear(None)[0]
        except Fault as fault:  # such as a toolchain that is not installed
            raise InputError(f"{self.port_name}: {fault}") from None
        port = (_LockstepPort if self._lockstep else _RealTimePort)(path, self._settings, self._side)
        port.name = self.port_name
        return port

    def read(self) -> list[Sample]:
        return self._side.states.added_to(super().read())

    def close(self) -> None:
        super().close()
        if self._worker is not None:
            worker, self._worker = self._worker, None
            self._side.pass_on(worker.finish(_PATIENCE_S))
