"""The Kalman filters (steady, from an unknown start, and extended), and the observer that suits a plant."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from typing_extensions import Self

from dmctrl.control.controller import Measurement
from dmctrl.control.observers.disturbances import Disturbances, sensor_biases
from dmctrl.control.observers.observer import ExactObserver, Observer
from dmctrl.control.options import ObserverOptions
from dmctrl.control.weights import Noise
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.models.model_set import ModelSet
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.riccati import Weights, solve_riccati
from dmctrl.systems.sampled import SampledModel

_PRIOR = 1e6  # the variance of the first readings, over the sensors' own
_EXTENDED_PRIOR = 100.0  # the same, in the extended filter
_CONVERGED = 1e-3  # what is left of the prior in any state's variance, over its steady value
_MEMORY, _LOST = 10, 2.0  # samples; and how much larger a mean square error means that the motion is lost
_NOISE = 25.0  # a mean square error, over the noise's, below which neither filter is the better
_RATE = 0.5  # the observer's, over the fundamental's omega, where it is neither given nor tuned
_TOPPLING_RATE = 8.0  # the same on a rigid linkage that topples, over its growth rate


def kalman_gain(sensors: Array, covariance: Array, sensor_noise: Array) -> Array:
    seen = sensors @ covariance
    return np.linalg.solve(seen @ sensors.T + sensor_noise, seen).T


def steady_gain(model: LinearSystem, noise: Weights) -> tuple[Array, Array]:
    """The Kalman gain, and the estimate's covariance before a sample."""
    covariance = solve_riccati(model.A.T, model.C.T, noise).cost_to_go
    return kalman_gain(model.C, covariance, noise.R), covariance


class FilterModel(NamedTuple):
    model: SampledModel
    noise: Weights  # on its own states, and on its readings
    disturbances: Disturbances
    loads: Array  # their columns of B


class SteadyKalmanFilter(Observer):
    """It is fed by the sensors, and by the forces that the device really applied. Its estimate ends with the
    disturbances.
    """

    _further: tuple[Any, ...] = ()  # a subclass's own arguments

    def __init__(self, design: FilterModel, start: Array) -> None:
        self.design, (self._model, noise, disturbances, loads) = design, design
        self._noise = noise._replace(Q=linalg.block_diag(noise.Q, disturbances.Q))
        self._augmented = disturbances.added_to(self._model, loads)
        self._start = np.pad(start, (0, len(disturbances.A)))
        self._correction, self._covariance = steady_gain(self._augmented, self._noise)

        # One product takes (estimate, force, readings) to (the next estimate, the error in the predicted readings).
        A, B, C = self._augmented.A, self._augmented.B, self._augmented.C
        predicted = np.hstack([A, B, np.zeros(self._correction.shape)])
        error = np.eye(len(C), predicted.shape[1], len(A) + B.shape[1]) - C @ predicted
        self._filter = np.vstack([predicted + self._correction @ error, error])

    def on(self, design: FilterModel) -> Self:
        """The same kind of filter, from the same start."""
        return type(self)(design, self._start[: len(self._model.A)], *self._further)

    @property
    def innovation_covariance(self) -> Array:
        return self._augmented.C @ self._covariance @ self._augmented.C.T + self._noise.R

    def linearize(self) -> tuple[LinearSystem, Array]:
        return self._augmented, self._correction

    def init(self) -> Any:
        return self._start

    def step(self, state: Any, measurement: Measurement) -> tuple[Any, Array]:
        estimate = self._steady(state, measurement)[0]
        return estimate, estimate

    def _steady(self, estimate: Array, measurement: Measurement) -> tuple[Array, Array | None]:
        """Also the innovation, unless the sample was lost."""
        readings, model = measurement.sensors, self._model
        if readings is None:
            return self._predicted(estimate, measurement), None
        if measurement.index == 0:
            error = readings - model.readings - self._augmented.C @ estimate
            return estimate + self._correction @ error, error
        both = self._filter.dot(
            np.concatenate((estimate, measurement.applied - model.rest_force, readings - model.readings))
        )
        return both[: len(estimate)], both[len(estimate) :]

    def _predicted(self, estimate: Array, measurement: Measurement) -> Array:
        if measurement.index == 0:
            return estimate
        return self._augmented.A @ estimate + self._augmented.B @ (measurement.applied - self._model.rest_force)

    def _corrected(self, estimate: Array, covariance: Array, readings: Array) -> tuple[Array, Array, Array]:
        """By the time-varying gain. Also the innovation."""
        C = self._augmented.C
        seen, error = C.dot(covariance), readings - self._model.readings - C.dot(estimate)
        _, _, gain, is_singular = lapack.dgesv(seen.dot(C.T) + self._noise.R, seen)  # NumPy's solve is slow to call
        if is_singular:
            raise np.linalg.LinAlgError
        covariance = covariance - gain.T.dot(seen)
        return estimate + error.dot(gain), (covariance + covariance.T) / 2, error

    def _with_prior(self, shape: Array, variance: float) -> Array:
        """The steady covariance, plus one of that `shape` which gives the readings `variance` times their own."""
        seen = np.trace(np.linalg.solve(self._noise.R, self._model.C @ shape @ self._model.C.T))
        return self._covariance + linalg.block_diag(
            shape * variance / (seen or 1.0), np.diag(self.design.disturbances.prior)
        )


class TransientKalmanFilter(SteadyKalmanFilter):
    """The time-varying filter, until its covariance has fallen to the steady one's.

    The steady filter takes its start as known, so it follows a rig that starts elsewhere only at its own slow rate.
    `prior` is the shape of the start's covariance.
    """

    def __init__(self, design: FilterModel, start: Array, prior: Array) -> None:
        super().__init__(design, start)
        self._further, self._prior = (prior,), self._with_prior(prior, _PRIOR)

    def init(self) -> tuple[Array, Array | None]:
        return self._start, self._prior

    def step(self, state: tuple[Array, Array | None], measurement: Measurement) -> tuple[Any, Array]:
        (estimate, covariance), A = state, self._augmented.A
        if covariance is None:
            estimate = self._steady(estimate, measurement)[0]
            return (estimate, None), estimate
        estimate = self._predicted(estimate, measurement)
        if measurement.sensors is not None:
            estimate, covariance, _ = self._corrected(estimate, covariance, measurement.sensors)
        covariance = A @ covariance @ A.T + self._noise.Q
        is_converged = (covariance.diagonal() <= (1 + _CONVERGED) * self._covariance.diagonal()).all()
        return (estimate, None if is_converged else covariance), estimate


class _State(NamedTuple):
    estimate: Array
    covariance: Array
    steady_estimate: Array
    surprises: Array  # the mean square innovation: this filter's, and the steady one's


class ExtendedKalmanFilter(SteadyKalmanFilter):
    """It predicts with the nonlinear model, and carries the covariance along its linearisation.

    `prior` is the shape of the start's covariance, beyond the steady filter's.
    An extended filter can lose the motion for good, so the steady one runs beside it and takes over whenever that
    predicts the readings far better.
    """

    def __init__(self, design: FilterModel, start: Array, start_s: float, prior: Array) -> None:
        super().__init__(design, start)
        self._further, self._start_s, self._size = (start_s, prior), start_s, len(design.model.A)
        self._prior = self._with_prior(prior, _EXTENDED_PRIOR)
        # Each is a matrix on the estimate.
        (size, width), (_, _, disturbances, loads), before = design.model.B.shape, design, ((0, 0), (self._size, 0))
        self._same, self._on_forces = np.eye(size, len(self._start)), np.pad(disturbances.inputs[:width], before)
        self._linear_part = np.pad(np.vstack([loads @ disturbances.inputs[width:], disturbances.A]), before)
        self._precisions = 1 / self._noise.R.diagonal()

    def init(self) -> _State:
        return _State(self._start, self._prior, self._start, np.zeros(2))

    def step(self, state: _State, measurement: Measurement) -> tuple[_State, Array]:
        (estimate, covariance, steady, surprises), model, size = state, self._model, self._size
        steady, steady_error = self._steady(steady, measurement)
        with np.errstate(all="ignore"):
            try:
                if measurement.index > 0:
                    t = self._start_s + (measurement.index - 1) * model.period
                    estimate, covariance = self._rolled(estimate, covariance, measurement.applied, t)
                if measurement.sensors is not None:
                    estimate, covariance, error = self._corrected(estimate, covariance, measurement.sensors)
                    estimate[:size] = model.system.on_constraints(estimate[:size] + model.rest) - model.rest
                    squares = np.square(np.array((error, steady_error))).dot(self._precisions)
                    surprises = surprises + (squares - surprises) / _MEMORY
                is_lost = not (np.isfinite(estimate).all() and surprises[0] <= _LOST * max(surprises[1], _NOISE))
            except (NoSolutionError, np.linalg.LinAlgError):
                is_lost = True
        if is_lost:
            estimate, covariance, surprises = steady, self._covariance, surprises[[1, 1]]
        return _State(estimate, covariance, steady, surprises), estimate

    def _rolled(self, estimate: Array, covariance: Array, force: Array, t: float) -> tuple[Array, Array]:
        """An actuator's offset acts through the nonlinear model, and a load through the linear one."""
        model, size = self._model, self._size
        force = (force + self._on_forces.dot(estimate))[None]
        states = model.roll(estimate[:size] + model.rest, force, t)
        by_estimate = self._same
        for transition in model.system.linearize_along(states, force.repeat(model.steps_per_period, 0), t).transitions:
            by_estimate = transition.dot(np.concatenate((by_estimate, self._on_forces)))
        whole, after = self._linear_part.copy(), self._linear_part.dot(estimate)
        whole[:size] += by_estimate
        after[:size] += states[-1] - model.rest
        return after, whole.dot(covariance).dot(whole.T) + self._noise.Q


def observer_for(
    plant: Plant, models: ModelSet, options: ObserverOptions, start: Array, start_s: float, is_nonlinear: bool
) -> Observer:
    model = models.nominal
    if options.observer == "exact":
        return ExactObserver(model)
    rate = options.observer_rate or _rate(plant)
    tilt = _tilt(plant) if options.observer_tilt is None else options.observer_tilt
    noise = Noise(plant, models).weights(rate, tilt, models.kept(None))
    size, biases = len(model.A), sensor_biases(plant, noise.Q[len(model.A) :, len(model.A) :])
    design = FilterModel(model, noise._replace(Q=noise.Q[:size, :size]), biases, np.zeros((size, len(plant.loads))))
    if not (is_nonlinear or plant.model.has_large_motion):
        return SteadyKalmanFilter(design, start)
    spread = model.projection @ unknown_start(plant)
    if is_nonlinear:
        return ExtendedKalmanFilter(design, start, start_s, spread @ spread.T)
    return TransientKalmanFilter(design, start, spread @ spread.T)


def _rate(plant: Plant) -> float:
    """An observer that is slower than the fall leaves almost no margin. A fast one would excite what bends."""
    is_rigid = plant.model.has_large_motion and not plant.model.bends
    return max(_RATE * plant.scale.omega, _TOPPLING_RATE * plant.growth * is_rigid)


def _tilt(plant: Plant) -> float:
    """Where it is neither given nor tuned. At -1 each mode is as uncertain in energy, so a stiff one hardly moves."""
    return -1.0 if plant.model.bends else 0.0


def unknown_start(plant: Plant) -> Array:
    """Columns that span it: the lowest modes, each over its number."""
    modes = plant.model.modes
    numbers = np.arange(1, len(modes.frequencies_hz) + 1)
    shapes = np.real(modes.amplitudes / np.abs(modes.amplitudes).max(axis=0)) / numbers
    omegas = 2 * np.pi * np.maximum(modes.frequencies_hz, 1 / plant.vibration_period_s)
    shapes *= (omegas / omegas[0]) ** _tilt(plant)
    motions = np.zeros((plant.structure.state_size, 2 * len(omegas)))
    motions[: 2 * len(shapes)] = linalg.block_diag(shapes, shapes * omegas)
    return np.column_stack([plant.system.settled(motion) for motion in motions.T])
