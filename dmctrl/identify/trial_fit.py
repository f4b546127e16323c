"""A model of a rig, fitted to trials that all start from one known state.

On a lightly damped rig, learning diverges unless the model has each resonance in its place. So the stiffness is
scanned, and then fitted with the gains, the damping and each low mode's own frequency. Priors hold whatever the trials
say nothing of.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from scipy import fft, sparse
from scipy.optimize import least_squares

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.core.errors import DmctrlError
from dmctrl.core.types import Array, no_progress
from dmctrl.identify import nonlinear_fit
from dmctrl.identify.fitting import Record
from dmctrl.identify.simulation import Simulation
from dmctrl.identify.unknowns import Unknowns, channel_keys
from dmctrl.planning.known_loads import KnownLoads, known_loads
from dmctrl.planning.learning import Trial, TrialModel, clipped
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.linear_step import LinearStep

_SCANNED = np.linspace(np.log(0.5), np.log(2), 71)  # the stiffness, on a logarithmic scale
_SCANNED_CYCLES, _GROWTH = 6, 3  # of the fundamental, once the rig moves; and each stage's length over the last
_MODES, _SHIFTED_MODES = 50, 12
# Standard deviations: of the log of the stiffness, an added damping ratio, the inharmonicity (as the shift of a mode at
# half the sample rate), a gain, and a mode's own frequency.
_STIFFNESS, _DAMPING, _INHARMONICITY, _GAIN, _SHIFT = 0.3, 0.003, 0.02, 0.3, 0.01
_INDEPENDENT = 300  # a model's error is not white noise: the residual counts as so many values
_REPEATING = 0.2  # the weight on what all trials' residuals share, which may be an offset or a load
_GOOD_FIT = 0.03


class LinearTrialFit:
    def __init__(self, plant: Plant, start: Array, on_grid: bool) -> None:
        """`on_grid` is for a rig that is known to be the planner's own grid, as the simulator is under a replay."""
        model_set = plant.grid_model_set if on_grid else plant.model_set
        self._plant, self._models = plant, model_set(_MODES, with_loads=True)
        self._start, self._matrices = self._models.nominal.projected(start), lru_cache(4)(self._models.matrices)
        turns = self._models.omegas * plant.period
        modes = np.flatnonzero((turns > 0) & (turns < 2 * np.pi))
        self._pairs = np.array([np.flatnonzero(self._models.mode_of == mode) for mode in modes], int).reshape(-1, 2)
        self._turns, shifts = turns[modes], min(len(modes), _SHIFTED_MODES)
        self._width = len(plant.actuators) + len(plant.loads)  # a known load is one more input, with a gain of its own
        channels = self._width + len(plant.sensors)
        self._gains, self._shared = slice(3, 3 + channels), 3 + channels
        self._priors = np.array([_STIFFNESS, _DAMPING, _INHARMONICITY, *[_GAIN] * channels, *[_SHIFT] * shifts])
        self._values: Array | None = None  # each less its nominal value

    def _model(self, values: Array) -> LinearSystem:
        stiff = self._matrices(float(np.exp(values[0])))
        A, blocks = stiff.A.copy(), (self._pairs[:, :, None], self._pairs[:, None, :])
        poles, vectors = np.linalg.eig(A[blocks])
        ways = np.sign((vectors[:, 1] * vectors[:, 0].conj()).imag)  # in which each turns, even if it is aliased
        shifts = values[2] * (self._turns / np.pi) ** 2
        shifts[: len(values) - self._shared] += values[self._shared :]
        moved = poles * np.exp(self._turns[:, None] * (1j * ways * shifts[:, None] - values[1] * np.abs(ways)))
        A[blocks] = (vectors * moved[:, None] @ np.linalg.inv(vectors)).real
        driving, sensing = np.split(1 + values[self._gains], [self._width])
        return LinearSystem(A, stiff.B * driving, sensing[:, None] * stiff.C)

    def _parts(self, values: Array, forces: Array) -> tuple[Array, Array]:
        """The free motion's readings, and each input's share of them: trials x samples x sensors x inputs."""
        model, count = self._model(values), forces.shape[1] + 1
        seen, power = model.C, model.A
        while len(seen) < count * len(model.C):  # C A^k, by doubling
            seen, power = np.vstack([seen, seen @ power]), power @ power
        seen, size = seen.reshape(-1, *model.C.shape)[:count], fft.next_fast_len(2 * count)
        impulses = fft.rfft(np.pad(seen @ model.B, ((1, 0), (0, 0), (0, 0))), size, axis=0)
        driven = fft.irfft(impulses * fft.rfft(forces, size, axis=1)[:, :, None], size, axis=1)[:, :count]
        return self._models.nominal.readings + seen @ self._start, driven

    def _weighted(self, errors: Array, readings: Array) -> Array:
        """A reading that is NaN does not count."""
        errors = np.where(np.isnan(readings.T), 0, errors.T).T
        shared = errors.mean(axis=0) * (1 - _REPEATING) * (len(errors) > 1)
        return np.nan_to_num((errors - shared)[:, :, self._plant.motion_sensors], nan=1e6).clip(-1e6, 1e6)

    def _residual(self, values: Array, forces: Array, readings: Array) -> Array:
        free, driven = self._parts(values, forces)
        return self._weighted(readings - free - driven.sum(axis=-1), readings).ravel()

    def _refined(self, values: Array, count: int, forces: Array, readings: Array) -> Array:
        """The first `count` of them."""

        def whole(scaled: Array) -> Array:
            return np.concatenate([scaled * self._priors[:count], values[count:]])

        residual = self._residual(values, forces, readings)
        size = np.linalg.norm(residual) / np.sqrt(min(_INDEPENDENT, residual.size)) or 1.0

        def misfit(scaled: Array) -> Array:
            return np.concatenate([self._residual(whole(scaled), forces, readings) / size, scaled])

        # SciPy's first trust region is as large as the start, and its differences are relative to it.
        start = (values / self._priors)[:count]
        solution = least_squares(
            lambda x: misfit(start + x - 1), np.ones(count), ftol=1e-2, diff_step=1e-6, max_nfev=10
        )
        return whole(start + solution.x - 1)

    def _scanned(self, forces: Array, readings: Array) -> Array:
        """The stiffness with the least misfit, each with its own best gains of the inputs."""
        motion = self._weighted(readings - self._models.nominal.readings, readings)
        size, candidates = np.linalg.norm(motion) / np.sqrt(_INDEPENDENT) or 1.0, []
        for stiffness in _SCANNED:
            values = np.pad([stiffness], (0, len(self._priors) - 1))
            free, driven = self._parts(values, forces)
            shares = self._weighted(driven, readings).reshape(-1, self._width)
            columns = np.vstack([shares / size, np.eye(self._width) / _GAIN])
            errors = self._weighted(readings - free - driven.sum(axis=-1), readings)
            errors = np.pad(errors.ravel() / size, (0, self._width))
            values[self._gains][: self._width] = gains = np.linalg.lstsq(columns, errors)[0]
            candidates.append((np.sum((errors - columns @ gains) ** 2) + (stiffness / _STIFFNESS) ** 2, values))
        return min(candidates, key=lambda candidate: candidate[0])[1]

    def _from_afar(self, forces: Array, readings: Array) -> Array:
        """A wrong frequency spoils a long record's misfit, so it starts on the beginning and takes in ever more."""
        moved = np.abs(readings - self._models.nominal.readings)[:, :, self._plant.motion_sensors]
        moved = np.nan_to_num(moved).max(axis=(0, 2))
        onset, span = int((moved >= 0.2 * moved.max()).argmax()), max(round(_SCANNED_CYCLES * self._plant.cycle), 20)
        values = None
        while True:
            part = forces[:, : onset + span], readings[:, : onset + span + 1]
            values = self._refined(self._scanned(*part) if values is None else values, self._shared, *part)
            if onset + span >= forces.shape[1]:
                return self._refined(values, len(values), *part)
            span *= _GROWTH

    def fitted(self, trials: Sequence[Trial]) -> TrialModel:
        plant, periods, hold = self._plant, len(trials[0].forces), self._plant.steps_per_period
        loads = plant.inputs(np.zeros((periods * hold, 0)), plant.start_time, known_only=True)
        loads = loads.reshape(periods, hold, len(plant.loads)).mean(axis=1)
        forces = np.array([np.hstack([trial.forces, loads]) for trial in trials])
        readings = np.array([np.where(clipped(plant, trial.readings), np.nan, trial.readings) for trial in trials])

        def misfit(values: Array) -> float:
            return float(np.linalg.norm(self._residual(values, forces, readings)))

        with np.errstate(all="ignore"):
            fits = [] if self._values is None else [self._refined(self._values, len(self._priors), forces, readings)]
            if not fits or misfit(fits[0]) > _GOOD_FIT * np.linalg.norm(np.nan_to_num(readings)):
                fits.append(self._from_afar(forces, readings))
            self._values = min(fits, key=misfit)
        nominal, model, width = self._models.nominal, self._model(self._values), len(plant.actuators)
        limits, at_rest = plant.state_limits, plant.state_limits.rows @ nominal.lifted(0 * self._start)
        rows = sparse.csr_array(limits.rows @ nominal.lift)
        limits = limits._replace(rows=rows, lower=limits.lower - at_rest, upper=limits.upper - at_rest)
        system = LinearStep(LinearSystem(model.A, model.B[:, :width], model.C), plant.period)
        known = KnownLoads(LinearStep(model, plant.period), loads) if loads.any() else None
        force_map = sparse.csr_array(plant.system.force_map @ nominal.lift)
        return TrialModel(system, self._start, 1, force_map, np.ones(width), limits, known)

    def parameters(self) -> dict[str, float]:
        """Values for those of `model.parameters` that give the fitted stiffness, if it has any such."""
        model, unknowns = self._plant.model, Unknowns(self._plant)
        stiffening = {key: value for key, value in model.values.items() if unknowns.stiffness_power(key) > 0}
        if self._values is None or not stiffening:
            return {}
        doubled = unknowns.structure({key: 2 * value for key, value in stiffening.items()})
        power = 2 * np.log2(model.modes_of(doubled).frequencies_hz[-1] / model.modes.frequencies_hz[-1])
        factor = float(np.exp(self._values[0] / power)) if power > 0.5 else 1.0  # a frequency's power is 2
        return _named({key: factor * value for key, value in stiffening.items()})


class NonlinearTrialFit:
    """Of the model's own parameters and the actuators' gains, to the newest trial. Under a load it fits nothing."""

    def __init__(self, plant: Plant) -> None:
        self._plant, self._nominal, self._gains = plant, nonlinear_fit.fittable(plant), channel_keys(plant, "actuators")
        self._values = {key: self._nominal[key] for key in (*plant.model.values, *self._gains)}

    def fitted(self, trials: Sequence[Trial]) -> TrialModel:
        plant, (forces, readings) = self._plant, trials[-1]
        with suppress(DmctrlError):  # the values so far stay
            plant.check_unloaded()
            record = Record(np.pad(forces, ((0, 1), (0, 0))), readings, self._nominal)
            self._values = nonlinear_fit.fit(plant, record, self._values, no_progress).values
        values = self._nominal | self._values
        simulation = Simulation(plant, {key: values[key] for key in plant.model.values}, forces[:0])
        system: ChannelDynamics = simulation.system
        gains = np.array([values[key] / self._nominal[key] for key in self._gains])
        start, loads = simulation.states[0], known_loads(plant, len(forces) * plant.steps_per_period)
        return TrialModel(system, start, plant.steps_per_period, system.force_map, gains, plant.state_limits, loads)

    def parameters(self) -> dict[str, float]:
        return _named(self._values)


def _named(values: Mapping[str, float]) -> dict[str, float]:
    prefix = "model.parameters."
    return {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}


def trial_fit(plant: Plant, start: Array, on_grid: bool) -> LinearTrialFit | NonlinearTrialFit:
    is_linear = plant.system.is_linear and not plant.model.has_large_motion and plant.system.rest is not None
    return LinearTrialFit(plant, start, on_grid) if is_linear else NonlinearTrialFit(plant)
