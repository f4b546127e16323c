"""The simulated rig: the structure, its lags, and the converters that a board would have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from dmctrl.mechanics.equations import DENSE_STATES
from dmctrl.mechanics.lags import LaggedSystem
from dmctrl.mechanics.line import LineModel
from dmctrl.mechanics.line_ports import Port
from dmctrl.types import Array
from dmctrl_bridge.settings import Calibration, Converter

_NOISE_BLOCK = 256
_BLOWN_UP = 1e50
_ONE = np.ones(1)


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


def _noise(seed: int, levels: Array) -> Iterator[Array]:
    random = np.random.default_rng(seed)
    while True:
        yield from levels * random.standard_normal((_NOISE_BLOCK, len(levels)))


def _period_map(system: LaggedSystem, steps: int) -> Array | None:
    """For a small linear model: (state, forces, 1) to the state that many steps on, in Fortran's order."""
    if not system.is_linear or system.state_size > DENSE_STATES:
        return None
    step = np.eye(system.state_size + system.actuator_count + 1)
    step[: system.state_size] = np.column_stack(system.at_rest.explicit)
    with np.errstate(all="ignore"):
        return np.asfortranarray(np.linalg.matrix_power(step, steps)[: system.state_size])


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
        self._sensors = [(each.converter.channel, each.converter.quantum, each.converter.top) for each in sensors]
        self._channels, self._sensor_map = channel_count(sensors), self._system.sensor_map.toarray()
        self._noise = _noise(description.seed, np.array([each.noise for each in sensors]))
        self._steps = description.steps_per_period * description.substeps
        self._period_map = _period_map(self._system, self._steps)
        self.restart()
        self.energy(self.state[None], np.zeros(1))  # derives and factorises now, rather than in the first period
        self._system.step(self.state, np.zeros(len(actuators)))

    def restart(self) -> None:
        """Back to the initial state."""
        self.state = self._system.settled(self._description.start)
        self._sample = 0
        self._disturb()

    def energy(self, states: Array, times: Array) -> Array:
        return self._system.energy(states, times)

    @property
    def time(self) -> float:
        return self._description.start_s + self._sample * self._description.period_s

    def forces(self, outputs: Sequence[int]) -> Array:
        """What the device's output codes, by channel, ask of each actuator (N)."""
        channels = (each.converter.channel for each in self._description.actuators)
        return self._outputs.values([outputs[channel] if channel < len(outputs) else 0 for channel in channels])

    def read(self) -> list[int]:
        """The code on each of the device's inputs."""
        codes = self._inputs.codes(self._sensor_map.dot(self.state) + next(self._noise))
        inputs = [0] * self._channels
        for (channel, quantum, top), code in zip(self._sensors, codes.tolist(), strict=True):
            inputs[channel] = round(max(-top, min(code, top)) / quantum) * quantum
        return inputs

    def advance(self, forces: Array) -> None:
        """One period."""
        state, t, system = self.state, self.time, self._system
        if self._period_map is not None:
            state = blas.dgemv(1.0, self._period_map, np.concatenate((state, forces, _ONE)))
        else:
            for step in range(self._steps):
                state = system.step(state, forces, t + step * system.step_s)
        if not blas.dasum(state) < _BLOWN_UP:
            raise system.overflow(t)
        self.state = state
        self._sample += 1
        self._disturb()

    def _disturb(self) -> None:
        for disturbance in self._description.disturbances:
            if disturbance.sample == self._sample:
                self.state = self._system.jolted(self.state, disturbance.change)
