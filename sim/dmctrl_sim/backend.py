"""The Hardware protocol on a simulator in another process, reached through a real serial port."""

import time
from collections.abc import Callable
from typing import Any

from dmctrl.errors import DmctrlError
from dmctrl.runtime.hardware import Fault, Sample
from dmctrl.runtime.worker import Worker
from dmctrl_bridge.backend import SerialHardware
from dmctrl_bridge.settings import LinkSettings
from dmctrl_sim.lines import line_type
from dmctrl_sim.plant import PlantDescription
from dmctrl_sim.server import Truth

_PATIENCE_S = 10


class SimulatedHardware(SerialHardware):
    """Forces and samples go by the serial port alone. A side channel carries lockstep and the true state."""

    def __init__(
        self, settings: LinkSettings, plant: PlantDescription, lockstep: bool, on_truth: Callable[[Truth], None]
    ) -> None:
        super().__init__("sim", settings)
        self._plant, self._lockstep, self._on_truth = plant, lockstep, on_truth
        self._worker: Worker | None = None
        self._owes_tick = False

    def open(self) -> None:
        self._worker = Worker("dmctrl_sim")
        self._worker.channel.send((self._plant, line_type(), self._lockstep))
        self._worker.channel.flush(_PATIENCE_S)
        (self.port_name,) = self._hear(None)
        super().open()

    def _hear(self, timeout: float | None) -> list[Any]:
        assert self._worker is not None
        try:
            messages = self._worker.channel.receive(timeout)
        except EOFError:
            raise Fault("link", "the simulator's process has ended. Run again.") from None
        self._pass_on(messages)
        if messages and isinstance(messages[-1], DmctrlError):
            raise Fault("simulator", str(messages[-1]))
        return messages

    def _pass_on(self, messages: list[Any]) -> None:
        for message in messages:
            if isinstance(message, Truth) and message.armed:
                self._on_truth(message)

    def read(self) -> list[Sample]:
        while self._lockstep:
            if samples := self._step():
                return samples
        self._hear(0)
        try:
            return super().read()
        except Fault:
            while self._hear(0.1):  # the simulator may have said why it ended
                pass
            raise

    def _step(self) -> list[Sample]:
        """Let the simulator take one sample. Empty if its frame was lost."""
        assert self._worker is not None
        if self._owes_tick:
            self._worker.channel.send(self.port.bytes_written)
        self._owes_tick = True
        truth = self._hear(None)[-1]
        self._lockstep = truth.armed  # a disarmed device keeps the wall's time
        deadline = time.monotonic() + _PATIENCE_S
        while self.port.bytes_read < truth.line_bytes and truth.armed and time.monotonic() < deadline:
            self.port.poll()
        samples = self.take_samples()
        return [each._replace(true_state=truth.state) if each.index == truth.sample else each for each in samples]

    def close(self) -> None:
        super().close()
        if self._worker is not None:
            worker, self._worker = self._worker, None
            self._pass_on(worker.finish(_PATIENCE_S))
