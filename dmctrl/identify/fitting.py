"""Fitting a linear model's values to a record of its forces and readings."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array, Progress
from dmctrl.identify.output_error import OutputError
from dmctrl.identify.unknowns import DELAY, Unknowns, channel_keys
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.plant.plant import Plant
from dmctrl.systems.modes import BATCHES, Modes

_CYCLES = 3, 12, 48  # of the fundamental, in a segment: for the scan, and for each fit after it
_SCANNED_FACTORS, _SCANNED_MODES = np.geomspace(0.4, 2.5, 93), 16
_MOST_SEGMENT, _MOST_SAMPLES = 4000, 60_000
UNDETERMINED = 0.3  # a standard error, over the value's scale
POOR_FIT = 0.2  # the residual's rms, over the readings'
_STEP = 1e-6
_NO_EFFECT = 1e-5  # a singular value of the scaled Jacobian that finite differences cannot tell from zero
_LEAST_NOISE = 1e-6


class Record(NamedTuple):
    """At the rig's period and in its order, through the calibration `gains` (by key) that it was taken with."""

    forces: Array
    readings: Array
    gains: Mapping[str, float]
    on_grid: bool = False  # it is from a simulation of the planner's own grid


class Fit(NamedTuple):
    values: dict[str, float]
    errors: dict[str, float]
    undetermined: list[str]
    residual: Array  # samples x sensors
    misfit: float  # its rms, over the readings'
    changes: dict[tuple[str, ...], Any]  # for the rig file
    warnings: list[str]
    frequencies_hz: list[float]  # the fitted model's lowest that are not zero
    damping_ratios: list[float | None]


class _Fitter:
    def __init__(self, plant: Plant, record: Record, progress: Progress) -> None:
        self._plant, self._record, self._progress = plant, record, progress
        self.unknowns, self._evaluations = Unknowns(plant, record.on_grid), 0
        least = 3 * len(self.unknowns.models({}).nominal.A) // len(plant.sensors)
        if len(record.readings) < max(least, _CYCLES[0] * plant.vibration_period_s / plant.period):
            raise InputError(
                f"the record has {len(record.readings)} samples, too few for this model. Record at least "
                f"{max(least * plant.period, _CYCLES[-1] * plant.vibration_period_s):.2g} s."
            )
        lengths = (min(round(cycles * plant.vibration_period_s / plant.period), _MOST_SEGMENT) for cycles in _CYCLES)
        self.stages = [OutputError(record.forces, record.readings, max(length, least)) for length in lengths]

    def _ratios(self, values: Mapping[str, float], kind: str) -> Array:
        """Each channel's gain, over the one that the record was taken with."""
        keys = channel_keys(self._plant, kind)
        return np.array([values.get(key, self.unknowns.by_key[key].value) / self._record.gains[key] for key in keys])

    def _parts(self, error: OutputError, values: Mapping[str, float], *reduced: Any) -> tuple[Array, Array]:
        self._evaluations += 1
        self._progress(1 - math.exp(-self._evaluations / 100))
        model = self.unknowns.models(values).matrices(*reduced)
        C = self._ratios(values, "sensors")[:, None] * model.C
        return error.parts(model.A, model.B, C, values.get(DELAY, 0.0) / self._plant.period)

    def residual(self, error: OutputError, values: Mapping[str, float]) -> Array:
        try:
            readings, responses = self._parts(error, values)
        except (InputError, NoSolutionError, np.linalg.LinAlgError):  # these values make no model
            return np.full(error.measured.size, 1e3)
        return readings - self._ratios(values, "actuators") @ responses

    def start(self, keys: Sequence[str]) -> dict[str, float]:
        """The misfit has a dip wherever any two resonances meet, so the stiffness is scanned on short segments."""
        values = {key: self.unknowns.by_key[key].value for key in keys}
        powers = {key: self.unknowns.stiffness_power(key) for key in keys}
        scaled = [key for key in keys if powers[key] > 0] or [key for key in keys if powers[key] < 0]

        def best_gains(factor: float) -> tuple[float, float, Array]:
            try:
                readings, responses = self._parts(self.stages[0], {}, factor, _SCANNED_MODES)
            except np.linalg.LinAlgError:
                return math.inf, factor, np.ones(len(self._plant.actuators))
            gains = np.linalg.lstsq(responses.T, readings)[0]
            return float(np.linalg.norm(readings - gains @ responses)), factor, gains

        _, factor, gains = min(map(best_gains, _SCANNED_FACTORS if scaled else [1.0]), key=lambda trial: trial[0])
        values |= {key: values[key] * factor ** powers[key] for key in scaled}
        for name, gain in zip(self._plant.actuators, gains, strict=True):
            if (key := f"actuators.{name}.gain") in values and gain:
                values[key] = gain * self._record.gains[key] / (factor if scaled and powers[scaled[0]] < 0 else 1)
        return values

    def _jacobian(self, error: OutputError, values: dict[str, float], ways: tuple[int, int]) -> Array:
        """By each value over its scale. `ways` are the two points of the difference, in steps."""
        columns, here = [], self.residual(error, values)
        for key, value in values.items():
            is_parameter = key.startswith("model.") and not key.startswith("model.damping")
            step = _STEP if is_parameter else 100 * _STEP  # a frequency's effect piles up
            change = step * self.unknowns.by_key[key].scale
            low, high = (self.residual(error, values | {key: value + way * change}) if way else here for way in ways)
            columns.append((high - low) / (step * (ways[1] - ways[0])))
        return np.column_stack(columns)

    def refine(self, error: OutputError, start: dict[str, float]) -> dict[str, float]:
        scales, lowest, highest = np.array([self.unknowns.by_key[key][2:] for key in start]).T
        first = np.clip(list(start.values()), lowest + 1e-3 * scales, highest - 1e-3 * scales)

        def values(x: Array) -> dict[str, float]:
            return dict(zip(start, (first + scales * (x - 1)).tolist(), strict=True))

        solution = least_squares(
            lambda x: self.residual(error, values(x)),
            np.ones(len(start)),
            lambda x: self._jacobian(error, values(x), (0, 1)),
            (1 + (lowest - first) / scales, 1 + (highest - first) / scales),
            ftol=1e-3,
            xtol=1e-7,
            x_scale="jac",
            max_nfev=20,
        )
        return values(solution.x)

    def standard_errors(self, values: dict[str, float]) -> Array:
        """Over the values' scales."""
        jacobian, residual = self._jacobian(self.stages[-1], values, (-1, 1)), self.residual(self.stages[-1], values)
        return standard_errors(jacobian, residual, len(self._plant.sensors))


def fit(plant: Plant, record: Record, names: Sequence[str] | None, progress: Progress) -> Fit:
    """A value that the record cannot determine stays as the rig has it, and the others are fitted without it."""
    record = record._replace(forces=record.forces[:_MOST_SAMPLES], readings=record.readings[:_MOST_SAMPLES])
    fitter = _Fitter(plant, record, progress)
    keys, values = fitter.unknowns.chosen(names), dict[str, float]()
    idle = [] if record.forces.any() else [DELAY, *channel_keys(plant, "actuators")]  # each would cost a whole fit
    undetermined, keys = [key for key in reversed(keys) if key in idle], [key for key in keys if key not in idle]
    with np.errstate(all="ignore"):
        while keys:
            values = values or fitter.start(keys)
            for stage in fitter.stages[1:]:
                values = fitter.refine(stage, values)
            if (errors := fitter.standard_errors(values)).max() <= UNDETERMINED:
                break
            undetermined.append(keys.pop(len(keys) - 1 - int(errors[::-1].argmax())))  # of equals, the last named
            values = {} if np.isinf(errors.max()) else {key: values[key] for key in keys}
        else:
            raise NoSolutionError(
                f"the record determines none of {', '.join(undetermined)}. Record with --controller excite."
            )
        residual = fitter.residual(fitter.stages[-1], values)
    misfit = float(np.sqrt((residual**2).mean()))  # each reading has an rms of 1
    warnings = doubts({key: fitter.unknowns.by_key[key].value for key in undetermined}, misfit, "the channels' places")
    scaled = {key: float(error * fitter.unknowns.by_key[key].scale) for key, error in zip(keys, errors, strict=True)}
    changes = _changes(plant, fitter.unknowns, values, scaled, warnings)
    structure, left = fitter.unknowns.models(values).structure, fitter.stages[-1].as_readings(residual)
    assert isinstance(structure, VariationalSystem)
    modes = structure.vibration.modes(BATCHES[0])
    vibrating = vibrating_modes(modes, structure.damping_ratios(modes))
    return Fit(values, scaled, undetermined, left, misfit, changes, warnings, *vibrating)


def vibrating_modes(modes: Modes, ratios: Sequence[float | None]) -> tuple[list[float], list[float | None]]:
    """The frequencies that are not zero, and their damping ratios."""
    return modes.frequencies_hz[modes.frequencies_hz > 0].tolist(), list(compress(ratios, modes.frequencies_hz))


def doubts(undetermined: Mapping[str, float], misfit: float, to_check: str) -> list[str]:
    warnings = [
        f"the record cannot determine {key}, alone or apart from the other values. It stays at {value:g}."
        for key, value in undetermined.items()
    ]
    if misfit > POOR_FIT:
        warnings.append(
            f"the fitted model misses {misfit:.0%} of the readings, so do not trust these values. Check {to_check} "
            "and the model's type, start nearer, or record a larger motion."
        )
    return warnings


def _changes(
    plant: Plant, unknowns: Unknowns, values: dict[str, float], errors: dict[str, float], warnings: list[str]
) -> dict[tuple[str, ...], Any]:
    changes: dict[tuple[str, ...], Any] = {unknowns.by_key[key].path: values[key] for key in values if key != DELAY}
    changes |= {(*path[:2], "node"): None for path in changes if path[0] != "model" and path[2] == "at"}
    delay_s = values.get(DELAY, 0.0)
    if abs(delay_s) > max(3 * errors.get(DELAY, 0.0), 0.02 * plant.period):
        # Below its bandwidth a lag is a delay of 1 / omega, and a lag is what every planner and controller knows.
        for name, actuator in plant.actuators.items():
            key = ("actuators", name, "bandwidth")
            lag_s = 1 / (2 * math.pi * changes.get(key, actuator.bandwidth or math.inf)) + delay_s
            changes[key] = 1 / (2 * math.pi * lag_s) if lag_s > 0 else None
        if delay_s > plant.period / 2:
            warnings.append(
                f"the delay of {1e3 * delay_s:.3g} ms goes into the actuators' bandwidth, which matches it only below "
                f"about {0.1 / delay_s:.3g} Hz. Look for a filter in an amplifier or a sensor."
            )
    return {path: value and float(f"{value:.6g}") for path, value in changes.items()}


def standard_errors(jacobian: Array, residual: Array, channels: int) -> Array:
    """Infinite for a parameter that has no effect, or the same effect as others. The residual lists `channels` in turn.

    A model's error is not white noise. Neighbouring residuals that are alike count as fewer.
    """
    series = residual.reshape(-1, channels)
    alike = np.clip((series[1:] * series[:-1]).sum() / ((series**2).sum() or 1.0), 0, 0.99)
    variance = max((residual**2).mean(), _LEAST_NOISE**2) * (1 + alike) / (1 - alike)
    sizes = np.linalg.norm(jacobian, axis=0)
    _, values, vectors = np.linalg.svd(jacobian / np.where(sizes > 0, sizes, 1.0), full_matrices=False)
    seen = values > _NO_EFFECT
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(variance * ((vectors[seen] / values[seen, None]) ** 2).sum(axis=0)) / sizes
    return np.where((np.abs(vectors[~seen]).max(axis=0, initial=0) > 0.01) | (sizes == 0), np.inf, errors)
