"""A Kalman filter that does not know where the rig starts."""

import numpy as np

from dmctrl.control.controller import Measurement
from dmctrl.control.observers.kalman_filter import KalmanObserver
from dmctrl.core.types import Array
from dmctrl.systems.riccati import Weights
from dmctrl.systems.sampled import SampledModel

_PRIOR = 1e6  # the variance of the first readings, over the sensors' own
_CONVERGED = 1e-3  # what is left of the prior in any state's variance, over its steady value


class TransientKalmanObserver(KalmanObserver):
    """The time-varying filter, until its covariance has fallen to the steady one's.

    The steady filter takes its start as known, so it follows a rig that starts elsewhere only at its own slow rate.
    `prior` is the shape of the start's covariance.
    """

    def __init__(self, model: SampledModel, noise: Weights, start: Array, prior: Array) -> None:
        super().__init__(model, noise, start)
        seen = np.trace(np.linalg.solve(noise.R, model.sensors @ prior @ model.sensors.T))
        prior = np.pad(prior, (0, len(noise.Q) - len(prior))) * _PRIOR / (seen or 1.0)
        self._transient: Array | None = self._covariance + prior  # before the next sample

    def update(self, measurement: Measurement) -> Array:
        if (covariance := self._transient) is None:
            return super().update(measurement)
        (A, B, C), estimate = self.matrices, self._estimate
        if measurement.index > 0:
            estimate = A @ estimate + B @ (measurement.applied - self._model.rest_force)
        if measurement.sensors is not None:
            seen = C @ covariance
            gain = np.linalg.solve(seen @ C.T + self._noise.R, seen).T
            self._error = measurement.sensors - self._at_rest - C @ estimate
            estimate, covariance = estimate + gain @ self._error, covariance - gain @ seen
        covariance = A @ (covariance + covariance.T) @ A.T / 2 + self._noise.Q
        is_converged = (covariance.diagonal() <= (1 + _CONVERGED) * self._covariance.diagonal()).all()
        self._estimate, self._transient = estimate, None if is_converged else covariance
        return estimate[: self._size]
