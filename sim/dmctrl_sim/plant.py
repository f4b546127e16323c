"""The simulated rig: the structure, its lags, and the converters that a board would have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dmctrl.mechanics.lags import LaggedSystem
from dmctrl.mechanics.line import LineModel
from dmctrl.mechanics.line_ports import Port
from dmctrl.types import Array
from dmctrl_bridge.settings import Calibration, Converter


class Transducer(NamedTuple):
    """An actuator or a sensor as it really is."""

    port: Port
    bandwidth_hz: float
    converter: Converter
    noise: float = 0.0  # rms, in its own unit


class Disturbance(NamedTuple):
    sample: int  # it comes just before this sample
    change: Array  # in the structure's state


@dataclass(frozen=True)
class PlantDescription:
    """Plain values, from which another process builds the plant."""

    model: LineModel  # with the plant's parameters, at the model's step
    substeps: int
    steps_per_period: int  # of the model's step
    start: Array  # the structure's state at sample 0
    start_s: float  # the model's time there
    actuators: tuple[Transducer, ...]
    sensors: tuple[Transducer, ...]
    disturbances: tuple[Disturbance, ...]
    seed: int

    @property
    def period_s(self) -> float:
        return self.model.step_s * self.steps_per_period


def channel_count(transducers: Sequence[Transducer]) -> int:
    return max((each.converter.channel + 1 for each in transducers), default=0)


class Plant:
    def __init__(self, description: PlantDescription) -> None:
        self._description = description
        actuators, sensors = description.actuators, description.sensors
        model = replace(description.model, step_s=description.model.step_s / description.substeps)
        self._system = LaggedSystem(
            model.build([each.port for each in actuators], [each.port for each in sensors]),
            [each.bandwidth_hz for each in actuators],
            [each.bandwidth_hz for each in sensors],
        )
        self._outputs = Calibration([each.converter for each in actuators])
        self._inputs = Calibration([each.converter for each in sensors])
        self._noise = np.array([each.noise for each in sensors])
        self._quanta = np.array([each.converter.quantum for each in sensors])
        self._tops = np.array([each.converter.top for each in sensors])
        self._random = np.random.default_rng(description.seed)
        self.restart()
        self.energy()  # derives and factorises now, rather than in the first period
        self._system.step(self.state, np.zeros(len(actuators)))

    def restart(self) -> None:
        """Back to the initial state."""
        self.state = self._system.settled(self._description.start)
        self._sample = 0
        self._disturb()

    def energy(self) -> float:
        return float(self._system.energy(self.state, self._time))

    @property
    def _time(self) -> float:
        return self._description.start_s + self._sample * self._description.period_s

    def forces(self, outputs: Sequence[int]) -> Array:
        """What the device's output codes, by channel, ask of each actuator (N)."""
        channels = (each.converter.channel for each in self._description.actuators)
        return self._outputs.values([outputs[channel] if channel < len(outputs) else 0 for channel in channels])

    def read(self) -> list[int]:
        """The code on each of the device's inputs."""
        sensors = self._description.sensors
        values = self._system.sensor_map @ self.state + self._noise * self._random.standard_normal(len(sensors))
        codes = np.rint(self._inputs.codes(values) / self._quanta) * self._quanta
        inputs = [0] * channel_count(sensors)
        for sensor, code in zip(sensors, np.minimum(np.maximum(codes, -self._tops), self._tops), strict=True):
            inputs[sensor.converter.channel] = int(code)
        return inputs

    def advance(self, forces: Array) -> None:
        """One period."""
        state, t, system = self.state, self._time, self._system
        for step in range(self._description.steps_per_period * self._description.substeps):
            state = system.step(state, forces, t + step * system.step_s)
        if not np.abs(state).max() < 1e50:
            raise system.overflow(t)
        self.state = state
        self._sample += 1
        self._disturb()

    def _disturb(self) -> None:
        for disturbance in self._description.disturbances:
            if disturbance.sample == self._sample:
                self.state = self._system.jolted(self.state, disturbance.change)
