"""The quickest way to follow `control.reference` that leaves feedback room, found by rehearsing on the model."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from dmctrl.channels.formula import Formula, FormulaOptions
from dmctrl.channels.naming import named
from dmctrl.channels.recorded import Recorded, RecordedOptions
from dmctrl.channels.signal import Signal, SignalContext
from dmctrl.control.following.preview import Preview
from dmctrl.control.following.track import Fade, Generator, Goal
from dmctrl.control.headroom import SHARE, headroom
from dmctrl.control.weights import regulator_weights, state_weights
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.core.values import is_table
from dmctrl.models.model_set import FULL_MODES, ModelSet
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.sampled import SampledModel

KEY = ("control", "reference")
_EFFORTS = 1e-4 * 8.0 ** np.arange(8)  # the weight c, tried in turn
_FADES = 0.5 * 2.0 ** np.arange(8)  # cycles of the fundamental, likewise
_REHEARSED, _MOST_VALUES = 2**14, 2**22  # periods, unless a table is longer; and periods x states
_NOTABLE = 0.05  # an rms error, over the reference's own


def signals_of(plant: Plant, references: Mapping[str, str | float]) -> dict[str, Signal]:
    signals: dict[str, Signal] = {}
    for name, text in references.items():
        sensor = named(plant.sensors, name, plant.source, (*KEY, name))
        context = SignalContext(name, sensor.unit, plant.model.description.parameters, plant.period)
        with plant.source.blaming(*KEY, name):
            if is_table(str(text)):
                signals[name] = Recorded(RecordedOptions(file=str(text)), context)
            else:
                signals[name] = Formula(FormulaOptions(expression=str(text)), context)
    return signals


class Follower:
    def __init__(self, plant: Plant, models: ModelSet, is_nonlinear: bool, signals: Mapping[str, Signal]) -> None:
        """For a law on those `models`."""
        self._plant, self._model, self.warnings = plant, models.nominal, list[str]()
        self.sensors = [list(plant.sensors).index(name) for name in signals]
        linear = plant.model_set(FULL_MODES) if is_nonlinear and plant.model.has_large_motion else models
        self._linear, self._energy = linear.nominal, regulator_weights(linear, state_weights(plant, linear, None), None)
        self._to_linear = _to_linear(plant, self._model, self._linear) if is_nonlinear else None
        self.start = self._start()
        goal, standing = Goal(signals, plant.period), (self._model.readings + self._model.C @ self.start)[self.sensors]
        step = goal.values(0, 1)[0] - standing
        self.goal = self._quickest(goal, step)

    def _start(self) -> Array:
        """A structure starts at rest. A linkage starts still, with those sensors as they are in its first pose."""
        plant, model = self._plant, self._model
        if not plant.model.has_large_motion:
            return 0 * model.rest
        readings = model.readings.copy()
        readings[self.sensors] = plant.readings(plant.initial_state)[self.sensors]
        if self._to_linear is None:
            return self._preview(self._linear, 1.0).static.states @ (readings - model.readings)[self.sensors]
        with plant.source.blaming(*KEY):
            return model.projected(plant.system.settled(plant.model.still_at(readings)))

    def _preview(self, model: LinearSystem, c: float) -> Preview:
        preview = Preview(self._plant, model, self._energy, self.sensors, c)
        if np.abs(preview.static.readings - np.eye(len(self.sensors))).max() > 1e-4:
            raise self._plant.source.error(
                KEY,
                "steady forces cannot set these readings at will. Name no more sensors than there are actuators, and "
                "only ones that a steady force moves, such as a displacement or a joint's angle.",
            )
        return preview

    def _quickest(self, goal: Goal, step: Array) -> Goal:
        plant, start = self._plant, self.start if self._to_linear is None else self._to_linear @ self.start
        shortest_s = min(signal.duration_s for signal in goal.signals.values())
        periods = _REHEARSED if shortest_s == math.inf else round(shortest_s / plant.period) + 1
        periods = min(periods, _MOST_VALUES // len(start))
        for self._c in _EFFORTS:
            self._nominal = self._preview(self._linear, self._c)
            slowest = goal._replace(fades=(Fade(0, math.ceil(_FADES[-1] * plant.cycle), step),))
            problem, error = self._rehearsed(slowest, start, periods)
            if problem is None:
                break
        else:
            raise plant.source.error(KEY, f"to follow it, {problem}. Ask less.")
        if error > _NOTABLE:
            self.warnings.append(
                f"within the limits, even the model follows control.reference with an rms error of {error:.0%} of it. "
                "Make it slower or smaller."
            )
        return self._faded(goal, step, start, periods)

    def _faded(self, goal: Goal, step: Array, start: Array, periods: int) -> Goal:
        for cycles in _FADES:
            fade = Fade(0, math.ceil(cycles * self._plant.cycle), step)
            rehearsed = min(periods, fade.periods + round(4 * self._plant.cycle))
            if (problem := self._rehearsed(goal._replace(fades=(fade,)), start, rehearsed)[0]) is None:
                return goal._replace(fades=(fade,))
        raise self._plant.source.error(KEY, f"on the way there {problem}. Ask less.")

    def _rehearsed(self, goal: Goal, start: Array, periods: int) -> tuple[str | None, float]:
        """The first obstacle, in words; and the rms error over the reference's own."""
        plant, model, preview = self._plant, self._linear, self._nominal
        values = goal.values(0, periods + preview.length - 1) - model.readings[self.sensors]
        states, forces = preview.motion(values, start)
        forces, values = forces + model.rest_force, values[:periods]
        errors, sizes = (np.linalg.norm(part, axis=0) for part in (states @ preview.rows.T - values, values))
        return _obstacle(plant, model, states, forces), float((errors / (sizes + 1e-300)).max())

    def generator(self, model: LinearSystem) -> Generator:
        """For the law's model, perhaps at another stiffness."""
        preview = self._nominal if model is self._model else self._preview(model, self._c)
        to_force = None
        if self._to_linear is not None:
            weighted = preview.model.B.T @ self._energy.Q
            to_force = np.linalg.pinv(weighted @ preview.model.B, 1e-9) @ weighted
        return Generator(preview, self.sensors, self._plant.limits, self._to_linear, to_force)

    def redirection(self, before: Mapping[str, float], values: Mapping[str, float]) -> tuple[dict[str, Signal], int]:
        """The arguments of `Track.redirect` for a step from one steady value of each sensor to another."""
        if not all(abs(value) < 1e30 for value in values.values()):
            raise InputError("a reference must be a finite number.")
        signals = signals_of(self._plant, {name: float(values[name]) for name in self.goal.signals})
        first = np.array([before[name] for name in signals])
        start = self._nominal.static.states @ (first - self._linear.readings[self.sensors])
        step = np.array([values[name] for name in signals]) - first
        return signals, self._faded(Goal(signals, self._plant.period), step, start, _REHEARSED).fades[0].periods


def _to_linear(plant: Plant, model: SampledModel, linear: SampledModel) -> Array:
    """A linkage's goes through its joints' own coordinates, which hold far from rest too."""
    if linear is model:
        return np.eye(len(model.A))
    size = plant.structure.coordinate_count
    chosen = np.array(list(plant.model.independent_coordinates(linear.origin[:size])))
    rows = np.concatenate([chosen, size + chosen, np.arange(2 * size, len(linear.lift))])
    return np.linalg.solve(linear.lift[rows], model.lift[rows])


def _obstacle(plant: Plant, model: SampledModel, states: Array, forces: Array) -> str | None:
    limits = plant.limits
    for what, values, bounds in (
        ("limit", np.abs(forces).max(axis=0), limits.force),
        ("slew limit", np.abs(np.diff(forces, axis=0)).max(axis=0, initial=0), limits.change),
        (
            "rms_limit",
            np.sqrt(ndimage.uniform_filter1d(forces**2, plant.rms_window, axis=0).max(axis=0)),
            plant.rms_limits,
        ),
    ):
        for name, share in zip(plant.actuators, values / bounds, strict=True):
            if not share <= SHARE:
                return f"actuator '{name}' would need {share:.0%} of its {what}, and feedback leaves it {SHARE:.0%}"
    for name, least, most in zip(plant.sensors, *headroom(plant, model.readings + states @ model.C.T), strict=True):
        if least > 0 or most < 0:
            return f"sensor '{name}' would pass its range or trip level"
    rows, times = plant.state_limits.rows, plant.period * np.arange(len(states))
    breach = plant.state_limits.breach(
        rows @ model.lifted(0 * model.rest) + states @ (rows @ model.lift).T, times, 1e-3
    )
    return breach and f"the rig would pass {breach}"
