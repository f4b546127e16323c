"""Where a controller gets the state from."""

from copy import copy
from typing import Protocol, Self

import numpy as np

from dmctrl.control.controller import Measurement
from dmctrl.control.weights import with_biases
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.systems.riccati import Weights, solve_riccati
from dmctrl.systems.sampled import Matrices, SampledModel

_DOUBT = 100.0  # the variance of the first readings, over the sensors' own
_MEMORY, _LOST = 10, 2.0  # samples; and how much larger a mean square error means that the motion is lost


class Observer(Protocol):
    matrices: Matrices  # its model, and its steady gain on that
    correction: Array

    def update(self, measurement: Measurement) -> Array:
        """The state, less the model's `rest`, at this sample. Called for every sample in turn."""

    @property
    def biases(self) -> Array:
        """The sensors', as last estimated. They follow the model's state in `matrices`."""
        return np.zeros(0)

    def fresh(self) -> Self:
        """Of one that has seen no sample: a copy that runs by itself."""
        return copy(self)


def _gain(sensors: Array, covariance: Array, sensor_noise: Array) -> Array:
    seen = sensors @ covariance
    return np.linalg.solve(seen @ sensors.T + sensor_noise, seen).T


def steady_gain(model: Matrices, noise: Weights) -> tuple[Array, Array]:
    """The Kalman gain, and the estimate's covariance before a sample."""
    covariance = solve_riccati(model.A.T, model.C.T, noise).cost_to_go
    return _gain(model.C, covariance, noise.R), covariance


class KalmanObserver(Observer):
    """A steady-state Kalman filter, fed by the sensors and by the forces that the device really applied.

    Where `noise` covers more states than the model has, the others are the sensors' biases.
    """

    def __init__(self, model: SampledModel, noise: Weights, start: Array) -> None:
        self._model, self._noise, self._size = model, noise, len(model.A)
        self.matrices = with_biases(model.matrices, len(noise.Q) - self._size)
        self.correction, self._covariance = steady_gain(self.matrices, noise)
        self._estimate, self._at_rest = np.pad(start, (0, len(noise.Q) - self._size)), model.readings

        # One product takes (estimate, force, readings) to (the next estimate, the error in the predicted readings).
        A, B, C = self.matrices
        predicted = np.hstack([A, B, np.zeros(self.correction.shape)])
        error = np.eye(len(C), predicted.shape[1], len(A) + B.shape[1]) - C @ predicted
        self._filter = np.vstack([predicted + self.correction @ error, error])

    @property
    def biases(self) -> Array:
        return self._estimate[self._size :]

    def update(self, measurement: Measurement) -> Array:
        estimate, readings, applied = self._estimate, measurement.sensors, measurement.applied - self._model.rest_force
        if readings is None:
            if measurement.index > 0:
                estimate = self.matrices.A @ estimate + self.matrices.B @ applied
        elif measurement.index > 0:
            both = self._filter.dot(np.concatenate((estimate, applied, readings - self._at_rest)))
            estimate, self._error = both[: len(estimate)], both[len(estimate) :]
        else:
            self._error = readings - self._at_rest - self.matrices.C @ estimate
            estimate = estimate + self.correction @ self._error
        self._estimate = estimate
        return estimate[: self._size]


class ExtendedKalmanObserver(KalmanObserver):
    """It predicts with the nonlinear model, and carries the covariance along its linearisation.

    `doubt` is the shape of the start's covariance, beyond the steady filter's. An extended filter can lose the motion
    for good, so the steady one runs beside it and takes over whenever that predicts the readings far better.
    """

    def __init__(self, model: SampledModel, noise: Weights, start: Array, start_s: float, doubt: Array) -> None:
        super().__init__(model, noise, start)
        self._start_s, self._steady_covariance = start_s, self._covariance
        self._steady = KalmanObserver(model, noise, start)
        self._surprises = np.zeros(2)  # the mean square error in the readings: this filter's, and the steady one's
        seen = np.trace(np.linalg.solve(noise.R, model.sensors @ doubt @ model.sensors.T))
        self._covariance = self._covariance + np.pad(doubt, (0, len(noise.Q) - self._size)) * _DOUBT / (seen or 1.0)

    def fresh(self) -> Self:
        other = copy(self)
        other._steady, other._surprises = self._steady.fresh(), self._surprises.copy()
        return other

    def update(self, measurement: Measurement) -> Array:
        self._steady.update(measurement)
        with np.errstate(all="ignore"):
            try:
                if measurement.index > 0:
                    self._predict(measurement.applied, self._start_s + (measurement.index - 1) * self._model.period_s)
                if measurement.sensors is not None:
                    self._correct(measurement.sensors - self._at_rest)
                    errors = np.array([self._error, self._steady._error])
                    self._surprises += ((errors**2 / self._noise.R.diagonal()).sum(axis=1) - self._surprises) / _MEMORY
                is_lost = not (np.isfinite(self._estimate).all() and self._surprises[0] <= _LOST * self._surprises[1])
            except (NoSolutionError, np.linalg.LinAlgError):
                is_lost = True
        if is_lost:
            self._estimate, self._covariance = self._steady._estimate, self._steady_covariance
            self._surprises[0] = self._surprises[1]
        return self._estimate[: self._size]

    def _predict(self, force: Array, t: float) -> None:
        model, size, covariance = self._model, self._size, self._covariance.copy()
        states = model.roll(self._estimate[:size] + model.rest, force[None], t)
        steps = model.system.linearize_along(states, np.tile(force, (model.steps_per_period, 1)), t)
        for transition in steps.transitions[..., :size]:
            covariance[:size] = transition @ covariance[:size]
            covariance[:, :size] = covariance[:, :size] @ transition.T
        self._estimate = np.concatenate([states[-1] - model.rest, self._estimate[size:]])
        self._covariance = covariance + self._noise.Q

    def _correct(self, readings: Array) -> None:
        C = self.matrices.C
        gain = _gain(C, self._covariance, self._noise.R)
        self._error = readings - C @ self._estimate
        self._estimate = self._estimate + gain @ self._error
        rest = self._model.rest
        self._estimate[: self._size] = self._model.system.on_constraints(self._estimate[: self._size] + rest) - rest
        covariance = self._covariance - gain @ (C @ self._covariance)
        self._covariance = (covariance + covariance.T) / 2


class ExactObserver(Observer):
    """The simulated plant's true state."""

    def __init__(self, model: SampledModel) -> None:
        self._model, self._rest = model, model.rest
        self._is_whole = np.array_equal(model.projection, np.eye(len(model.A)))
        self.correction: Array = np.eye(len(model.A))
        self.matrices = Matrices(model.A, model.B, self.correction)

    def update(self, measurement: Measurement) -> Array:
        if measurement.true_state is None:  # a lost sample, which is never solved for
            return np.full_like(self._rest, np.nan)
        return measurement.true_state - self._rest if self._is_whole else self._model.projected(measurement.true_state)
