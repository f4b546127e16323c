"""Fitting a nonlinear model to a record, by simulating it from `initial` and descending its adjoint gradient.

A wrong frequency spoils a long record's misfit, so the fit starts on the record's beginning and takes in ever more.
"""

import math
import warnings
from collections.abc import Iterable, Mapping

import numpy as np
from scipy.optimize import minimize

from dmctrl.core.errors import DmctrlError, NoSolutionError
from dmctrl.core.types import Array, Progress
from dmctrl.identify.fitting import UNDETERMINED, Fit, Record, doubts, standard_errors, vibrating_modes
from dmctrl.identify.simulation import Simulation
from dmctrl.identify.unknowns import channel_keys, typical_damping
from dmctrl.plant.plant import Plant

_FIRST_CYCLES, _GROWTH = 1.5, 3  # of the fundamental; and each stage's length over the last one's
_MOST_STEPS = 6000
_NUDGE, _ITERATIONS = 1e-6, 25


def fittable(plant: Plant) -> dict[str, float]:
    keys = channel_keys(plant, "actuators") + channel_keys(plant, "sensors")
    gains = (channel.gain for channel in (*plant.actuators.values(), *plant.sensors.values()))
    return plant.model.values | dict(zip(keys, gains, strict=True))


class _Misfit:
    """The mean square error in the readings, each over its own rms, and less its bias."""

    def __init__(self, plant: Plant, record: Record, keys: Iterable[str], progress: Progress) -> None:
        self._plant, self._record, self.keys, self._progress, self._evaluations = plant, record, list(keys), progress, 0
        self._weights = 1 / np.where(record.readings.std(axis=0) > 0, record.readings.std(axis=0), 1.0)
        self._nominal, typical = fittable(plant), typical_damping(plant)
        self.scales = {key: max(abs(value), typical.get(key, 0.0)) or 1.0 for key, value in self._nominal.items()}

    def values(self, x: Array) -> dict[str, float]:
        scaled = {key: float(share * self.scales[key]) for key, share in zip(self.keys, x, strict=True)}
        return {key: abs(value) if key.startswith("model.damping") else value for key, value in scaled.items()}

    def _simulated(self, x: Array, count: int) -> tuple[Simulation, Array, Array, Array]:
        """With the readings, the sensors' gains over the record's, and the residual."""
        self._evaluations += 1
        self._progress(1 - math.exp(-self._evaluations / 60))
        plant, values = self._plant, self._nominal | self.values(x)
        driving, sensing = (
            np.array([values[key] / self._record.gains[key] for key in channel_keys(plant, kind)])
            for kind in ("actuators", "sensors")
        )
        forces = np.repeat(driving * self._record.forces[: count - 1], plant.steps_per_period, axis=0)
        simulation = Simulation(plant, {key: values[key] for key in plant.model.values}, forces)
        readings = simulation.states[:: plant.steps_per_period] @ simulation.system.sensor_map.T
        errors = (self._record.readings[:count] - sensing * readings) * self._weights
        return simulation, readings, sensing, errors - errors.mean(axis=0)

    def residual(self, x: Array, count: int) -> Array:
        return self._simulated(x, count)[-1]

    def as_readings(self, residual: Array) -> Array:
        return residual / self._weights

    def jacobian(self, x: Array, count: int, here: Array) -> Array:
        changes = (self.residual(x + _NUDGE * direction, count) - here for direction in np.eye(len(x)))
        return np.column_stack([change.ravel() / _NUDGE for change in changes])

    def with_gradient(self, x: Array, count: int) -> tuple[float, Array]:
        plant, hold, gains = self._plant, self._plant.steps_per_period, self._record.gains
        try:
            simulation, readings, sensing, residual = self._simulated(x, count)
        except DmctrlError:  # these values make no model
            return 1e6, np.zeros(len(x))
        by_readings, by_states = -2 * residual * self._weights / residual.size, np.zeros(simulation.states.shape)
        by_states[::hold] = (by_readings * sensing) @ simulation.system.sensor_map
        gradient, by_forces = simulation.gradient(by_states)
        by_gains = by_forces * np.repeat(self._record.forces[: count - 1], hold, axis=0), by_readings * readings
        for kind, changes in zip(("actuators", "sensors"), by_gains, strict=True):
            keys = channel_keys(plant, kind)
            gradient |= {key: change / gains[key] for key, change in zip(keys, changes.sum(axis=0), strict=True)}
        signs = np.where([key.startswith("model.damping") for key in self.keys], np.sign(x), 1)
        return float((residual**2).mean()), np.array([gradient[key] * self.scales[key] for key in self.keys]) * signs

    def descended(self, x: Array, count: int) -> Array:
        """By BFGS, from Gauss-Newton's curvature, stiffened so that no value moves by much more than its size."""
        here = self.residual(x, count)
        jacobian, misfit = self.jacobian(x, count, here), float((here**2).mean())
        curvature = 2 * jacobian.T @ jacobian / here.size
        sizes, ways = np.linalg.eigh(curvature + (misfit + 1e-12 * curvature.trace() + 1e-30) * np.eye(len(x)))
        whitening = ways * np.sqrt((misfit or 1.0) / sizes)

        def scaled(step: Array) -> tuple[float, Array]:
            value, gradient = self.with_gradient(x + whitening @ step, count)
            return value / (misfit or 1.0), gradient @ whitening / (misfit or 1.0)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            step = minimize(scaled, 0 * x, jac=True, method="BFGS", options={"maxiter": _ITERATIONS, "gtol": 1e-4}).x
        return x + whitening @ step


def fit(plant: Plant, record: Record, start: Mapping[str, float], progress: Progress) -> Fit:
    """Of the keys in `start`. One that the record cannot determine stays as the rig has it."""
    total = min(len(record.readings), _MOST_STEPS // plant.steps_per_period)
    counts, undetermined = [total], list[str]()
    while counts[0] > _GROWTH**0.5 * max(_FIRST_CYCLES * plant.vibration_period_s / plant.period, 20):
        counts.insert(0, counts[0] // _GROWTH)
    misfit, values = _Misfit(plant, record, start, progress), dict(start)
    for count in counts:
        x = np.array([values[key] / misfit.scales[key] or 1e-3 for key in misfit.keys])
        values = misfit.values(x := misfit.descended(x, count))
    while True:
        residual = misfit.residual(x, total)
        errors = standard_errors(misfit.jacobian(x, total, residual), residual.ravel(), len(plant.sensors))
        if errors.max() <= UNDETERMINED:
            break
        dropped = len(errors) - 1 - int(errors[::-1].argmax())  # of equals, the last named
        undetermined.append(misfit.keys.pop(dropped))
        if not misfit.keys:
            raise NoSolutionError(f"the record determines none of {', '.join(undetermined)}. Record a larger motion.")
        x = np.delete(x, dropped)
        for count in counts:
            values = misfit.values(x := misfit.descended(x, count))
    rms, paths = float(np.sqrt((residual**2).mean())), _paths(plant)
    modes = plant.model.modes_of(structure := plant.model.built(plant.model.with_values(values), ("model",)))
    vibrating = vibrating_modes(modes, plant.model.damping_ratios(structure, modes))
    scaled = {key: float(error * misfit.scales[key]) for key, error in zip(misfit.keys, errors, strict=True)}
    changes = {paths[key]: float(f"{value:.6g}") for key, value in values.items()}
    notes = doubts({key: fittable(plant)[key] for key in undetermined}, rms, "that 'initial' is the record's start,")
    return Fit(values, scaled, undetermined, misfit.as_readings(residual), rms, changes, notes, *vibrating)


def _paths(plant: Plant) -> dict[str, tuple[str, ...]]:
    """A channel's name may hold a dot."""
    channels = ((kind, name, "gain") for kind in ("actuators", "sensors") for name in getattr(plant, kind))
    return {".".join(path): path for path in (*(tuple(key.split(".")) for key in plant.model.values), *channels)}
