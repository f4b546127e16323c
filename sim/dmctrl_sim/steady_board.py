"""A Board whose uneventful periods run in C, so that it keeps up with the clock at several kHz."""

import math
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from dmctrl.core import c_core, native
from dmctrl.core.types import Array
from dmctrl.runtime.link import Strike
from dmctrl.systems import compiled
from dmctrl_bridge.frames import MAX_FRAME
from dmctrl_bridge.waiting import SHORTEST_SLEEPING_PERIOD_S
from dmctrl_sim.board import Board, BoardDescription, OnHold, no_trace
from dmctrl_sim.device import WINDOW, Running, VirtualDevice
from dmctrl_sim.dynamics import BLOWN_UP, LinearDynamics
from dmctrl_sim.truth import MOST_SAMPLES

_ROWS = 2 * MOST_SAMPLES  # periods whose states are kept, for a Witness
_RETRY = 16  # periods


def real_time_board(description: BoardDescription, on_hold: OnHold = no_trace) -> Board:
    plant, faults = description.plant, description.faults
    times = faults.stall[0], faults.unplug, faults.reboot, faults.emergency_stop, faults.stuck_sensor[0]
    is_sound = min(*times, faults.reversed_actuator[0]) == math.inf and not any(faults.frames[:4]) and faults.batch <= 1
    is_plain = description.device == "virtual" and isinstance(plant.dynamics, LinearDynamics) and on_hold is no_trace
    if is_sound and is_plain and plant.period_s < SHORTEST_SLEEPING_PERIOD_S and (library := _library()):
        return SteadyBoard(description, library)
    return Board(description, on_hold)


def _library() -> native.Library | None:
    shared, here = Path(compiled.__file__).parent, Path(__file__).parent
    paths = shared / "structs.h", shared / "algebra.h", here / "steady_period.h", here / "steady_period.c"
    files = {path.name: path.read_text("ascii") for path in paths}
    return native.load("steady", files | c_core.frame_codec(), files["structs.h"] + files["steady_period.h"])


def _sparse(matrix: Array) -> dict[str, Any]:
    rows, columns = matrix.nonzero()
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1)).astype(np.intc)
    return {"rows": len(matrix), "starts": starts, "columns": columns.astype(np.intc), "values": matrix[rows, columns]}


class SteadyBoard(Board):
    """C borrows the running device's state, and hands it back for anything but a sound command or a plain sample."""

    _device: VirtualDevice

    def __init__(self, description: BoardDescription, library: native.Library) -> None:
        super().__init__(description)
        rig, self._c, self._memory = description.plant, library.c, c_core.Memory(library)
        assert isinstance(rig.dynamics, LinearDynamics)
        size, frame = len(rig.dynamics.start), np.zeros(MAX_FRAME, np.uint8)
        self._noise, self._frame = np.zeros(len(rig.sensors)), frame.data
        maps = {"period_map": _sparse(rig.dynamics.period_map), "sensor_map": _sparse(rig.dynamics.sensor_map)}
        self._steady = self._memory.new("steady", **maps, blown_up=BLOWN_UP**2, noise=self._noise, frame=frame)
        traces = np.ones((_ROWS, size + len(rig.actuators) + 1))
        self._rows = [(self._memory.pointer(trace), trace, trace[:size], trace[size:-1]) for trace in traces]
        self._row, self._periods_left = 0, 0.0  # in C

    def _borrow(self) -> None:
        rig, steady = self._description.plant, self._steady
        running = self._device.running(rig.actuators, rig.sensors)
        if running is None or (periods := self.plant.undisturbed_periods()) < _RETRY:
            return
        steady.actuator_count, steady.sensor_count = len(rig.actuators), len(rig.sensors)
        for place, sensor in enumerate(rig.sensors):
            steady.sensors[place] = [sensor.per_code, sensor.at_zero, sensor.quantum, sensor.top]
        for place, (actuator, codes) in enumerate(zip(rig.actuators, running.actuators, strict=True)):
            steady.actuators[place] = [actuator.per_code, actuator.at_zero, *codes, self.peak_force[place]]
        for name, value in running.counts.items():
            setattr(steady, name, value)
        steady.is_loaded = [False] * WINDOW
        for period, forces in running.window.items():
            steady.is_loaded[period % WINDOW], steady.window[period % WINDOW] = True, forces
        self._row = (self._row + 1) % _ROWS
        self._rows[self._row][2][:], self._periods_left = self.plant.state, periods

    def _hand_back(self) -> None:
        steady, self._periods_left = self._steady, 0
        channels, first = list(steady.actuators[0 : steady.actuator_count]), steady.index
        actuators = list(map(attrgetter("quantum", "limit", "slew", "level", "output"), channels))
        periods = (period for period in range(first, first + WINDOW) if steady.is_loaded[period % WINDOW])
        window = {period: tuple(steady.window[period % WINDOW][0 : len(channels)]) for period in periods}
        self._device.resume(Running({name: getattr(steady, name) for name in Running.COUNTS}, actuators, window))
        self.peak_force = [channel.peak for channel in channels]

    def receive(self, data: bytes) -> bytes:
        if self._periods_left:
            if (taken := self._c.steady_receive(self._steady, data, len(data))) == len(data):
                return b""
            self._hand_back()
            data = data[taken:]
        return super().receive(data)

    def sample(self) -> bytes:
        if self._periods_left:
            self._noise[...] = self.plant.noise
            if length := self._c.steady_sample(self._steady, self._rows[self._row][0]):
                self.plant.draw_noise()
                return bytes(self._frame[:length])
            self._hand_back()
        return super().sample()

    def hold(self) -> None:
        if not self._periods_left or self.index is None:
            super().hold()
            if self.armed and self.index is not None and self.index % _RETRY == 0:
                self._borrow()
            return
        (now, trace, _, self.force), self._row = self._rows[self._row], (self._row + 1) % _ROWS
        later, _, state, _ = self._rows[self._row]
        self.driven = self._c.steady_hold(self._steady, now, later)
        self.plant.moved(state, trace)
        self.index, self._periods_left = self.index + 1, self._periods_left - 1
        if not self._periods_left:
            self._hand_back()

    def strike(self, order: Strike) -> None:
        if self._periods_left:
            self._hand_back()
        super().strike(order)

    def close(self) -> None:
        if self._periods_left:
            self._hand_back()
        super().close()
