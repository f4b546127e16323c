"""The quickest way to follow `control.reference` that leaves feedback room, found by rehearsing on the model."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from dmctrl.channels.formula import Formula, FormulaOptions
from dmctrl.channels.naming import named
from dmctrl.channels.recorded import Recorded, RecordedOptions
from dmctrl.channels.signal import Constant, Signal, SignalContext
from dmctrl.control.following.obstacles import Obstacle, first_obstacle
from dmctrl.control.following.preview import Preview
from dmctrl.control.following.track import Fade, Generator, Goal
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
_SETTLING, _ABOUT_AS_FAR = 4, 0.8  # cycles after a fade; and of the time to an obstacle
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
        standing = (self._model.readings + self._model.C @ self.start)[self.sensors]
        goal = Goal(signals, plant.period)
        self._nominal, self._c, self._obstacle = self._quickest(goal)
        step = goal.values(0, 1)[0] - standing
        start = self.start if self._to_linear is None else self._to_linear @ self.start
        self.goal = self._faded(lambda periods: goal._replace(fades=(Fade(0, periods, step),)), start, 0)

    def check_span(self, seconds: float) -> None:
        """Raises InputError unless the reference can be followed for so long. A run with no end passes infinity."""
        for name, signal in self.goal.signals.items():
            with self._plant.source.blaming(*KEY, name):
                signal.check_span(seconds)
        if self._obstacle and (t := self._obstacle.period * self._plant.period) < seconds:
            fix = "Ask less, or pass a shorter --duration."
            raise self._plant.source.error(KEY, f"at t = {t:.3g} s {self._obstacle.words}. {fix}")

    def _start(self) -> Array:
        """A structure starts at rest. A linkage starts still, with those sensors as they are in its first pose."""
        plant, model = self._plant, self._model
        if not plant.model.has_large_motion:
            return 0 * model.rest
        readings = model.readings.copy()
        readings[self.sensors] = plant.readings(plant.initial_state)[self.sensors]
        if self._to_linear is None:
            return (
                Preview(plant, self._linear, self._energy, self.sensors, 1.0).static.states
                @ (readings - model.readings)[self.sensors]
            )
        with plant.source.blaming(*KEY):
            return model.projected(plant.system.settled(plant.model.still_at(readings)))

    def _held(self, preview: Preview, goal: Goal, period: int) -> Array:
        return preview.static.states @ (goal.values(period, 1)[0] - self._linear.readings[self.sensors])

    def _quickest(self, goal: Goal) -> tuple[Preview, float, Obstacle | None]:
        """From the reference's own first value. If every c meets an obstacle, the least that gets about as far."""
        plant, tried = self._plant, []
        shortest_s = min(signal.duration_s for signal in goal.signals.values())
        periods = _REHEARSED if shortest_s == math.inf else round(shortest_s / plant.period) + 1
        periods = min(periods, _MOST_VALUES // len(self._linear.A))
        for c in _EFFORTS:
            preview = Preview(plant, self._linear, self._energy, self.sensors, c)
            obstacle, error = self._rehearsed(preview, goal, self._held(preview, goal, 0), 0, periods)
            tried.append((obstacle.period if obstacle else math.inf, error, preview, c, obstacle))
            if obstacle is None:
                break
        furthest = max(reach for reach, *_ in tried)
        _, error, preview, c, obstacle = next(trial for trial in tried if trial[0] >= _ABOUT_AS_FAR * furthest)
        if error > _NOTABLE:
            self.warnings.append(
                f"within the limits, even the model follows control.reference with an rms error of {error:.0%} of it. "
                "Make it slower or smaller."
            )
        return preview, c, obstacle

    def _faded(self, goal_of: Callable[[int], Goal], start: Array, first: int, until: float | None = None) -> Goal:
        """With the shortest last fade that is clear, from that state at period `first`."""
        cycle, until = self._plant.cycle, until or (self._obstacle.period if self._obstacle else math.inf)
        for cycles in _FADES:
            goal = goal_of(math.ceil(cycles * cycle))
            end = max(fade.first + fade.periods for fade in goal.fades) + round(_SETTLING * cycle)
            periods = min(end - first, _MOST_VALUES // len(start))
            obstacle, _ = self._rehearsed(self._nominal, goal, start, first, periods)
            if obstacle is None or (until and obstacle.period >= _ABOUT_AS_FAR * until):
                return goal
        raise self._plant.source.error(KEY, f"on the way there {obstacle and obstacle.words}. Ask less.")

    def _rehearsed(
        self, preview: Preview, goal: Goal, start: Array, first: int, periods: int
    ) -> tuple[Obstacle | None, float]:
        """Also the rms error up to any obstacle, over the reference's own rms or else a share of the sensor's range."""
        plant, model = self._plant, self._linear
        values = goal.values(first, periods + preview.length - 1) - model.readings[self.sensors]
        states, forces = preview.motion(values, start)
        obstacle = first_obstacle(plant, model, states, forces + model.rest_force, first)
        clear = obstacle.period - first if obstacle else periods
        errors, sizes = (
            np.linalg.norm(part[:clear], axis=0) for part in (states @ preview.rows.T - values[:periods], values)
        )
        least = _NOTABLE * math.sqrt(clear + 1) * np.array([plant.calibrated_sensors[at].range for at in self.sensors])
        return obstacle, float((errors / np.maximum(sizes, least)).max())

    def generator(self, model: LinearSystem) -> Generator:
        """For the law's model, perhaps at another stiffness."""
        preview = (
            self._nominal if model is self._model else Preview(self._plant, model, self._energy, self.sensors, self._c)
        )
        to_force = None
        if self._to_linear is not None:
            weighted = preview.model.B.T @ self._energy.Q
            to_force = np.linalg.pinv(weighted @ preview.model.B, 1e-9) @ weighted
        return Generator(preview, self.sensors, self._plant.limits, self._to_linear, to_force)

    def redirected(self, goal: Goal, first: int, values: Mapping[str, float]) -> Goal:
        """From period `first` on. It is rehearsed with the steps that are still under way."""
        if not all(abs(value) < 1e30 for value in values.values()):
            raise InputError("a reference must be a finite number.")
        now = dict(zip(goal.signals, goal._replace(fades=()).values(first, 1)[0].tolist(), strict=True))
        signals = {name: Constant(value) for name, value in (now | dict(values)).items()}
        shortest = goal.redirected(signals, first, 1)
        since = min(fade.first for fade in shortest.fades)
        start = self._held(self._nominal, shortest, since)
        return self._faded(partial(goal.redirected, signals, first), start, since, math.inf)


def _to_linear(plant: Plant, model: SampledModel, linear: SampledModel) -> Array:
    """A linkage's goes through its joints' own coordinates, which hold far from rest too."""
    if linear is model:
        return np.eye(len(model.A))
    size = plant.structure.coordinate_count
    chosen = np.array(list(plant.model.independent_coordinates(linear.origin[:size])))
    rows = np.concatenate([chosen, size + chosen, np.arange(2 * size, len(linear.lift))])
    return np.linalg.solve(linear.lift[rows], model.lift[rows])
