"""A Link to a device that closes the loop itself."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dmctrl.channels.converter import FULL_SCALE, Converter
from dmctrl.control.controller import Command
from dmctrl.control.on_board.capacity import Capacity
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array, Progress, no_progress
from dmctrl.runtime.link import Fault, LinkTiming, Sample, Strike
from dmctrl.runtime.on_board import Bounds
from dmctrl_bridge.backend import SerialLink
from dmctrl_bridge.loading import ask_capacity, load_design
from dmctrl_bridge.protocol import Permit
from dmctrl_bridge.settings import Calibration, LinkSettings

_MOVES = 16  # that the host's copy of the controller remembers


class OnBoardLink:
    """In place of each command it sends a Permit. From the period `end` on, that leaves only the command's forces."""

    capacity: Capacity  # once open
    window, moves_per_command = 2 * _MOVES, _MOVES

    def __init__(self, line: SerialLink, settings: LinkSettings, end: int | None) -> None:
        self._line, self._settings, self._end = line, settings, math.inf if end is None else end
        self._actuators, self._newest = Calibration(settings.actuators), 0
        self.port_name, self.is_simulator, self.cautions = line.port_name, False, list[str]()

    @property
    def findings(self) -> dict[str, Any]:
        return self._line.findings

    @property
    def sensors(self) -> Sequence[Converter]:
        zeros = self.findings["sensor_zeros"] or [0.0] * len(self._settings.sensors)
        pairs = zip(self._settings.sensors, zeros, strict=True)
        return [sensor._replace(at_zero=sensor.at_zero - zero) for sensor, zero in pairs]

    def open(self) -> None:
        line = self._line
        line.open()
        self.is_simulator, self.cautions = line.is_simulator, line.cautions
        try:
            self.capacity = ask_capacity(line.port, line.session)
        except Fault as fault:
            raise InputError(str(fault)) from None

    def load(self, design: bytes, bounds: Bounds) -> None:
        self._bounds = bounds
        load_design(self._line.port, self._line.session, design)

    def arm(self, opening: Array, waiting: Progress = no_progress) -> None:
        self._line.arm(opening[:0], waiting)

    def read(self) -> list[Sample]:
        samples = self._line.read()
        self._newest = max([self._newest, *(sample.index for sample in samples)])
        return samples

    def write(self, command: Command) -> Command:
        if command.first > self._newest:  # of a burst, only the newest is worth an answer
            bounds = self._bounds() if command.first < self._end else command.forces[[0, 0]]
            largest = self._settings.limits.force  # the device's own limit also leaves room for an offset
            codes = self._actuators.codes(np.clip(bounds, -largest, largest))
            if np.isnan(codes).any():
                raise ValueError("refusing to send a bound that is not a number")
            pairs = np.sort(np.rint(codes.clip(-FULL_SCALE, FULL_SCALE)).T)  # a reversed actuator swaps them
            self._line.port.send(Permit((command.first - 1) % 2**32, tuple(pairs.astype(int).ravel().tolist())))
        return command

    def responder(self, core: object, trips: Array) -> None:
        """One would send forces."""

    def measure_timing(self, compute_s: float) -> LinkTiming:
        return self._line.measure_timing(compute_s)

    def read_sensors(self) -> Array:
        return self._line.read_sensors()

    def set_delay(self, delay: int) -> None:
        self._line.set_delay(delay)

    def catch_up(self) -> None:
        self._line.catch_up()

    def idle(self) -> None:
        self._line.idle()

    def strike(self, order: Strike) -> None:
        self._line.strike(order)

    def disarm(self) -> list[Sample] | None:
        return self._line.disarm()

    def close(self) -> None:
        self._line.close()
