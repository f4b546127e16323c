"""The steady Kalman filter, and one that does not know where the rig starts."""

from typing import Any

import numpy as np

from dmctrl.control.controller import Measurement
from dmctrl.control.observers.observer import Observer
from dmctrl.control.weights import with_biases
from dmctrl.core.types import Array
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.riccati import Weights, solve_riccati
from dmctrl.systems.sampled import SampledModel

_PRIOR = 1e6  # the variance of the first readings, over the sensors' own
_CONVERGED = 1e-3  # what is left of the prior in any state's variance, over its steady value


def kalman_gain(sensors: Array, covariance: Array, sensor_noise: Array) -> Array:
    seen = sensors @ covariance
    return np.linalg.solve(seen @ sensors.T + sensor_noise, seen).T


def steady_gain(model: LinearSystem, noise: Weights) -> tuple[Array, Array]:
    """The Kalman gain, and the estimate's covariance before a sample."""
    covariance = solve_riccati(model.A.T, model.C.T, noise).cost_to_go
    return kalman_gain(model.C, covariance, noise.R), covariance


class SteadyKalmanFilter(Observer):
    """It is fed by the sensors, and by the forces that the device really applied.

    Where `noise` covers more states than the model has, the estimate ends with the sensors' biases.
    """

    def __init__(self, model: SampledModel, noise: Weights, start: Array) -> None:
        self._model, self._noise, biases = model, noise, len(noise.Q) - len(model.A)
        self._biased, self._start = with_biases(model, biases), np.pad(start, (0, biases))
        self._correction, self._covariance = steady_gain(self._biased, noise)

        # One product takes (estimate, force, readings) to (the next estimate, the error in the predicted readings).
        A, B, C = self._biased.A, self._biased.B, self._biased.C
        predicted = np.hstack([A, B, np.zeros(self._correction.shape)])
        error = np.eye(len(C), predicted.shape[1], len(A) + B.shape[1]) - C @ predicted
        self._filter = np.vstack([predicted + self._correction @ error, error])

    def linearize(self) -> tuple[LinearSystem, Array]:
        return self._biased, self._correction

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
            error = readings - model.readings - self._biased.C @ estimate
            return estimate + self._correction @ error, error
        both = self._filter.dot(
            np.concatenate((estimate, measurement.applied - model.rest_force, readings - model.readings))
        )
        return both[: len(estimate)], both[len(estimate) :]

    def _predicted(self, estimate: Array, measurement: Measurement) -> Array:
        if measurement.index == 0:
            return estimate
        return self._biased.A @ estimate + self._biased.B @ (measurement.applied - self._model.rest_force)

    def _corrected(self, estimate: Array, covariance: Array, readings: Array) -> tuple[Array, Array, Array]:
        """By the time-varying gain. Also the innovation."""
        C = self._biased.C
        gain, error = kalman_gain(C, covariance, self._noise.R), readings - self._model.readings - C @ estimate
        covariance = covariance - gain @ (C @ covariance)
        return estimate + gain @ error, (covariance + covariance.T) / 2, error

    def _with_prior(self, shape: Array, variance: float) -> Array:
        """The steady covariance, plus one of that `shape` which gives the readings `variance` times their own."""
        seen = np.trace(np.linalg.solve(self._noise.R, self._model.C @ shape @ self._model.C.T))
        return self._covariance + np.pad(shape, (0, len(self._covariance) - len(shape))) * variance / (seen or 1.0)


class TransientKalmanFilter(SteadyKalmanFilter):
    """The time-varying filter, until its covariance has fallen to the steady one's.

    The steady filter takes its start as known, so it follows a rig that starts elsewhere only at its own slow rate.
    `prior` is the shape of the start's covariance.
    """

    def __init__(self, model: SampledModel, noise: Weights, start: Array, prior: Array) -> None:
        super().__init__(model, noise, start)
        self._prior = self._with_prior(prior, _PRIOR)

    def init(self) -> tuple[Array, Array | None]:
        return self._start, self._prior

    def step(self, state: tuple[Array, Array | None], measurement: Measurement) -> tuple[Any, Array]:
        (estimate, covariance), A = state, self._biased.A
        if covariance is None:
            estimate = self._steady(estimate, measurement)[0]
            return (estimate, None), estimate
        estimate = self._predicted(estimate, measurement)
        if measurement.sensors is not None:
            estimate, covariance, _ = self._corrected(estimate, covariance, measurement.sensors)
        covariance = A @ covariance @ A.T + self._noise.Q
        is_converged = (covariance.diagonal() <= (1 + _CONVERGED) * self._covariance.diagonal()).all()
        return (estimate, None if is_converged else covariance), estimate
