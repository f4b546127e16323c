"""Where a controller gets the state from."""

from typing import Protocol

import numpy as np

from dmctrl.control.controller import Measurement
from dmctrl.control.riccati import Weights, solve_riccati
from dmctrl.control.sampled import SampledModel
from dmctrl.types import Array


class Observer(Protocol):
    error_dynamics: Array  # the estimate's error, from one sample to the next

    def update(self, measurement: Measurement) -> Array:
        """The state, less the model's `rest`, at this sample. Called for every sample in turn."""


class KalmanObserver:
    """A steady-state Kalman filter, fed by the sensors and by the forces that the device really applied."""

    def __init__(self, model: SampledModel, noise: Weights, start: Array) -> None:
        self._model, self._estimate = model, start
        self._at_rest = model.sensors @ model.rest
        C = model.sensors
        covariance = solve_riccati(model.A.T, C.T, noise).cost_to_go
        self._gain = np.linalg.solve(C @ covariance @ C.T + noise.R, C @ covariance).T
        self.error_dynamics: Array = model.A - self._gain @ C @ model.A

    def update(self, measurement: Measurement) -> Array:
        model, estimate = self._model, self._estimate
        if measurement.index > 0:
            estimate = model.A @ estimate + model.B @ measurement.applied
        if measurement.sensors is not None:
            estimate = estimate + self._gain @ (measurement.sensors - self._at_rest - model.sensors @ estimate)
        self._estimate = estimate
        return estimate


class ExactObserver:
    """The simulated plant's true state."""

    def __init__(self, model: SampledModel) -> None:
        self._rest = model.rest
        self.error_dynamics = np.zeros_like(model.A)

    def update(self, measurement: Measurement) -> Array:
        if measurement.true_state is None:  # a lost sample, which is never solved for
            return np.full_like(self._rest, np.nan)
        return measurement.true_state - self._rest
