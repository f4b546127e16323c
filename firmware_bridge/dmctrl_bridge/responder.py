"""The C core on the line itself: a sample's command leaves before Python has decoded the sample."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import TYPE_CHECKING

import numpy as np

from dmctrl.core.c_core import Memory
from dmctrl.core.types import Array
from dmctrl.runtime.link import Sample
from dmctrl_bridge.frames import MAX_FRAME
from dmctrl_bridge.port import Port
from dmctrl_bridge.samples import SampleDecoder
from dmctrl_bridge.settings import LinkSettings

if TYPE_CHECKING:
    from dmctrl.control.core.core import Core


class Sequence:
    """Of a link's commands."""

    def __init__(self) -> None:
        self.next = 1

    def take(self) -> int:
        number, self.next = self.next, (self.next + 1) % 2**16
        return number


class SerialResponder:
    def __init__(
        self,
        core: "Core",
        trips: Array,
        settings: LinkSettings,
        decoder: SampleDecoder,
        port: Port,
        sequence: Sequence,
        read: Callable[[], list[Sample]],
    ) -> None:
        self._port, self._sequence, self._read = port, sequence, read
        self._core, self._c = core, core.library.c
        self._memory, frame = Memory(core.library), np.zeros(MAX_FRAME, "B")
        sensors, actuators = (
            {"per_code": calibration.per_code, "at_zero": calibration.at_zero}
            for calibration in (decoder.sensors, decoder.actuators)
        )
        self._state = self._memory.new(
            "dm_responder",
            loop=core.loop,
            sensors=sensors,
            actuators=actuators,
            tops=np.array([sensor.top for sensor in settings.sensors], float),
            limits=np.array(settings.limit_codes, float),
            trips=trips,
            parser=np.zeros(core.library.c.dm_parser_size(), "B"),
            frame=frame,
        )
        self._frame, self._index, self._row = frame.data, 0, 0
        self.timing: tuple[int, int] | None = None

    def read(self, index: int, row: int) -> list[Sample]:
        self._index, self._row, self.timing, self._port.on_bytes = index % 2**32, row, None, self._hear
        try:
            return self._read()
        finally:
            self._port.on_bytes = None

    def answer(self, sample: Sample, row: int, moves: int) -> bool:
        began, core = perf_counter_ns(), self._core
        core.readings[...], core.applied[...] = sample.sensors, sample.applied
        return self._send(began, self._c.dm_respond(self._state, sample.index % 2**32, row, moves, self._sequence.next))

    def _hear(self, data: bytes) -> None:
        began = perf_counter_ns()
        self._send(began, self._c.dm_hear(self._state, data, len(data), self._index, self._row, self._sequence.next))

    def _send(self, began: int, length: int) -> bool:
        if length:
            self._port.send_frame(bytes(self._frame[:length]))
            self._sequence.take()
            self.timing = began, self._state.compute_ns
        return length > 0
