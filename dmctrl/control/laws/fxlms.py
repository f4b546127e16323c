"""Adaptive feedforward from the sensors on loads: normalised filtered-x LMS, with leakage.

    f = planned force + w . x,    w' = (1 - leakage mu / 2) w - mu (S x) . e / |S x|^2

Here x holds the loads' last readings, e is the error at the other sensors, and S is the model's secondary path from
the forces to those. S is a state-space model, since a lightly damped one would need thousands of taps.

The weights converge at the rate mu / 2 a period. A mode that decays at the rate s a period lags their effect by 1 / s,
and beside its resonance they take their own rate from s. So mu must stay below 2 s, and is s by default.

Against windup, e also holds the path's response to what the limits or the monitor took off the forces. The weights
then adapt as if all had been applied.
"""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.control.closed_loop import close, is_stable
from dmctrl.control.controller import ControllerError, Measurement
from dmctrl.control.laws.law import TAIL, LawFindings
from dmctrl.control.laws.output_feedback import OutputFeedback
from dmctrl.control.observers.observer import Observer
from dmctrl.control.options import RobustOptions
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.options import key
from dmctrl.core.types import Array
from dmctrl.core.values import Number, Whole
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem

_MOST_TAPS, _HALVINGS = 512, 10
_LINES_OF_A_BAND = 4  # that holds no mode
_QUIET = 0.01  # of a load's stated power. Below it the step shrinks, so that noise does not move the weights
_CYCLES = 8  # of the lowest line: the shortest time over which anything is averaged
_GROWN, _STEADY, _WORSE = 4.0, 0.9, 2.0  # ratios of mean squares
_FIRST_BLOCKS, _PAUSED_BLOCKS, _STRIKES = 2, 3, 2


class _Line(NamedTuple):
    """A tone, or what a band of noise gives to one mode."""

    turn: float  # rad a period
    power: float  # a share of its load's


class _DivergenceTest:
    """It needs no model. If the error stays far above its first level, the forces are paused to see if it falls."""

    def __init__(self, block: int) -> None:
        self._block, self._samples, self._error, self._load = block, 0, 0.0, 0.0
        self._levels, self._baseline, self._strikes = deque([0.0] * 3, 3), 0.0, 0
        self._blocks = self._pause = 0
        self._suspect = 0.0

    @property
    def is_paused(self) -> bool:
        return self._pause > 0

    def add(self, error_square: float, load_square: float) -> None:
        """Raises ControllerError."""
        self._samples, self._error, self._load = self._samples + 1, self._error + error_square, self._load + load_square
        if self._samples == self._block:
            self._levels.append(self._error / (self._load + _QUIET * self._block))
            self._samples, self._error, self._load, self._blocks = 0, 0.0, 0.0, self._blocks + 1
            self._review(*self._levels)

    def _review(self, oldest: float, last: float, level: float) -> None:
        was_paused, self._pause = self._pause > 0, max(self._pause - 1, 0)
        if self._pause:
            return
        if was_paused and self._suspect > _WORSE * level:
            self._strikes += 1
        elif was_paused or self._blocks <= _FIRST_BLOCKS:
            self._baseline = max(self._baseline, level)
        elif max(oldest, last, level) < self._baseline / _WORSE:
            self._strikes = 0
        elif min(oldest, last, level) > _GROWN * self._baseline and level > _STEADY * max(oldest, last):
            self._pause, self._suspect = _PAUSED_BLOCKS, level
        if self._strikes == _STRIKES:
            raise ControllerError(
                "'fxlms' diverges: twice the motion grew under its forces, and fell without them. The model's phase "
                "is over 90 degrees off at the load's frequency, as with a reversed channel or a shifted resonance"
            )


class _State:
    """A tick changes it in place, since copies of its buffers would cost more than its arithmetic."""

    def __init__(self, path: LinearSystem, references: int, taps: int, delay: int, power: float, block: int) -> None:
        (size, width), errors = path.B.shape, len(path.C)
        self.weights = np.zeros((taps * references, width))
        self.loads = np.zeros((max(taps, delay + 2), references))  # the newest first
        self.filtered = np.zeros((errors, taps, references * width))
        self.paths = np.zeros((size, references * width + 1))  # under each load at each actuator, and the shortfall
        self.wanted = deque([np.zeros(width)] * (delay + 1), delay + 1)  # from the period just ended on
        self.power, self.index, self.test = power, -1, _DivergenceTest(block)


class FxLms(OutputFeedback):
    follows_plan, has_constraints = False, True  # it needs its whole force, so the monitor must not start it gently
    if_unstable = "this FxLMS is unstable on the full model. Lower control.step_size, or remove it to have it chosen."

    class Options(RobustOptions):
        step_size: Number | None = key(
            "The normalised step of `fxlms`. By default at most half of that which the modes' damping allows.",
            gt=0,
            le=1,
        )
        leakage: Number = key(
            "How fast its weights fade, over how fast they converge. About that share of a tone remains.",
            0.01,
            ge=0,
            le=10,
        )
        taps: Whole | None = key(
            "The length of its filters (periods). By default enough to tell the loads' tones or modes apart.",
            ge=2,
            le=_MOST_TAPS,
        )

    def __init__(self, plant: Plant, **keys: Any) -> None:
        super().__init__(plant, **keys)
        if all(sensor.load is None for sensor in plant.sensors.values()):
            example = f"{{load: {next(iter(plant.loads), 'NAME')}, range: 1}}"
            raise plant.source.error(
                "sensors", f"'fxlms' needs a sensor on a load of the rig. Add one, such as reference: {example}."
            )
        model, is_motion = self.models.nominal, plant.motion_sensors
        self._to_errors = np.eye(len(is_motion))[is_motion] / plant.scale.per_metre[is_motion, None]
        self._path = LinearSystem(model.A, model.B, self._to_errors @ model.C)
        poles = np.log(np.linalg.eigvals(model.A) + 0j + 1e-300)
        if not -poles.real.max() > 1e-7 * plant.scale.omega * plant.period:
            raise plant.source.error(
                "control.type", "'fxlms' adds no damping, so every mode must decay by itself. Give the model damping."
            )
        self._modes = poles[poles.imag > 0] if poles.imag.any() else poles
        self._to_loads, self._lines = self._references()
        turns = np.array([line.turn for line in self._lines])
        self._responses = [self._response(turn) for turn in turns]
        self._power = sum(line.power * np.vdot(s, s).real for line, s in zip(self._lines, self._responses, strict=True))
        resolution = np.diff(np.unique([*turns, -turns.min()])).min()
        self._taps = self.options.taps or int(np.clip(math.ceil(2 * np.pi / resolution), 2, _MOST_TAPS))
        nearest = self._modes[np.abs(np.abs(self._modes[:, None]) - turns).argmin(axis=0)]
        self._memory = max(1 / (-nearest.real).min(), _CYCLES * 2 * np.pi / turns.min())  # periods
        self._step = self.options.step_size or self._stable_step()
        self._warn()

    def _references(self) -> tuple[Array, list[_Line]]:
        """Rows that take the readings to each load over its stated rms, and the lines of them all."""
        plant, rows, lines, to_turn = self.plant, [], list[_Line](), 2 * np.pi * self.plant.period
        for row, (name, sensor) in zip(np.eye(len(plant.sensors)), plant.sensors.items(), strict=True):
            if sensor.load is None:
                continue
            tones_hz, amplitudes, band_hz, rms = plant.signals[sensor.load].spectrum
            powers = np.square(amplitudes) / 2
            if not (total := powers.sum() + rms**2):
                raise plant.source.error(
                    ("sensors", name, "load"), "this load is constant. 'fxlms' needs one that shakes."
                )
            rows.append(row / math.sqrt(total))
            lines += map(_Line, to_turn * np.array(tones_hz), powers / total)
            if band_hz is not None:
                low, high = to_turn * np.array(band_hz)
                inside = self._modes[(low < self._modes.imag) & (self._modes.imag < high)]
                inside = inside[-inside.real < (high - low) / np.pi]  # a resonance passes a band of pi times its decay
                lines += [_Line(mode.imag, -np.pi * mode.real / (high - low)) for mode in inside]
                spread = np.linspace(low, high, 2 * _LINES_OF_A_BAND + 1)[1::2]
                lines += [_Line(turn, 1 / _LINES_OF_A_BAND) for turn in spread if not len(inside)]
        return np.array(rows), lines

    def _response(self, turn: float) -> Array:
        A, B, C, z = self._path.A, self._path.B, self._path.C, np.exp(1j * turn)
        return C @ np.linalg.solve(z * np.eye(len(A)) - A, B) / z**self.plant.delay

    def _averaged(self, step: float) -> LinearSystem:
        """Under a steady tone the weights act, on average, as a resonant filter from the errors to the forces."""
        same, kept = np.eye(len(self.plant.actuators)), 1 - self.options.leakage * step / 2
        turns = ([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]] for turn, _ in self._lines)
        A = kept * linalg.block_diag(*(np.kron(turn, same) for turn in turns))
        B = np.vstack([part for s in self._responses for part in (s.real.T, -s.imag.T)]) @ self._to_errors
        C = -step / self._power * np.hstack([np.kron([line.power, 0], same) for line in self._lines])
        return LinearSystem(A, B, C @ A, C @ B)

    def _is_stable(self, step: float, stiffness: float = 1.0) -> bool:
        return is_stable(close(self.models.matrices(stiffness), self._averaged(step), self.plant.delay))

    def _stable_step(self) -> float:
        for step in 0.5 ** np.arange(_HALVINGS) / self._memory:
            if self._is_stable(1.9 * step):
                return float(step)
        raise NoSolutionError(
            "no step of 'fxlms' is stable: at the load's frequency the sensors hardly feel the actuators. Move one."
        )

    def _warn(self) -> None:
        errors = np.linspace(-1, 1, 8) * self.options.uncertainty
        failing = (error for error in errors[np.abs(errors).argsort()] if not self._is_stable(self._step, 1 + error))
        if (error := next(failing, None)) is not None:
            self._warnings.append(
                f"the load is near a resonance, so 'fxlms' may diverge if the stiffness is {error:+.1%} off. Fit the "
                "model with 'dmctrl identify', or raise control.leakage."
            )

    def linearize(self, observer: Observer | None) -> LinearSystem:
        return self._averaged(self._step)

    def init(self) -> _State:
        sizes = len(self._to_loads), self._taps, self.plant.delay
        return _State(self._path, *sizes, self._taps * self._power, round(self._memory))

    def _advance(self, state: _State, loads: Array, applied: Array) -> Array:
        """To the next sample. Returns what the shortfall in the forces has taken from the errors."""
        path, paths = self._path, state.paths
        state.loads[1:], state.loads[0] = state.loads[:-1], loads
        paths[:] = path.A.dot(paths)
        paths[:, :-1] += (state.loads[self.plant.delay + 1, :, None] * path.B[:, None]).reshape(len(paths), -1)
        paths[:, -1] += path.B.dot(state.wanted[0] - applied)
        responses = path.C.dot(paths)
        state.filtered[:, 1:], state.filtered[:, 0] = state.filtered[:, :-1], responses[:, :-1]
        state.index += 1
        return responses[:, -1]

    def _answer(self, state: _State) -> Array:
        state.wanted.append(state.loads[: self._taps].ravel().dot(state.weights))
        return state.wanted[-1]

    def step(self, state: _State, estimate: Array, measurement: Measurement) -> tuple[_State, Array]:
        index, readings = measurement.index, np.asarray(measurement.sensors)
        loads, errors = self._to_loads.dot(readings), self._to_errors.dot(readings - self.expected(index))
        while (gap := index - state.index) > 1:  # a missed sample's loads lie on a line, and its forces were zero
            self._advance(state, state.loads[0] + (loads - state.loads[0]) / gap, state.wanted[0])
            self._answer(state)
        applied = measurement.applied - self.reference.planned(index - 1, 1)[0] if index else state.wanted[0]
        shortfall, filtered = self._advance(state, loads, applied), state.filtered.reshape(len(errors), -1)
        present = np.vdot(filtered, filtered)
        state.power += (present - state.power) / self._memory
        step = self._step / max(present, state.power, _QUIET * self._taps * self._power)
        state.test.add(errors.dot(errors), loads.dot(loads))
        state.weights *= 1 - self.options.leakage * self._step / 2
        state.weights -= step * (errors + shortfall).dot(filtered).reshape(state.weights.shape)
        if state.test.is_paused:
            state.weights[:] = 0
        forces = self.reference.planned(index + len(measurement.pending), TAIL)
        forces[0] += self._answer(state)
        return state, forces

    def findings(self) -> LawFindings:
        keys = {"step_size": self._step, "leakage": self.options.leakage, "taps": self._taps}
        return {"gains": {name: dict.fromkeys(self.plant.actuators, value) for name, value in keys.items()}}
