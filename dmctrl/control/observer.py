"""Where a controller gets the state from."""

from typing import Protocol

import numpy as np

from dmctrl.control.controller import Measurement
from dmctrl.control.riccati import Weights, solve_riccati
from dmctrl.control.sampled import SampledModel
from dmctrl.errors import NoSolutionError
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
        self._noise, self._covariance = noise, covariance  # before a sample
        self._gain = self._gain_for(covariance)
        self.error_dynamics: Array = model.A - self._gain @ C @ model.A

    def _gain_for(self, covariance: Array) -> Array:
        seen = self._model.sensors @ covariance
        return np.linalg.solve(seen @ self._model.sensors.T + self._noise.R, seen).T

    def update(self, measurement: Measurement) -> Array:
        model, estimate = self._model, self._estimate
        if measurement.index > 0:
            estimate = model.A @ estimate + model.B @ measurement.applied
        if measurement.sensors is not None:
            estimate = estimate + self._gain @ (measurement.sensors - self._at_rest - model.sensors @ estimate)
        self._estimate = estimate
        return estimate


class ExtendedKalmanObserver(KalmanObserver):
    """It predicts with the nonlinear model, and carries the covariance along its linearisation.

    `doubt` is the covariance of the start, beyond the steady filter's. Without it the estimate can overshoot to
    where the linearisation misleads.
    """

    def __init__(self, model: SampledModel, noise: Weights, start: Array, start_s: float, doubt: Array) -> None:
        super().__init__(model, noise, start)
        self._start_s = start_s
        self._first_covariance = self._covariance = self._covariance + doubt

    def update(self, measurement: Measurement) -> Array:
        model = self._model
        with np.errstate(all="ignore"):
            try:
                if measurement.index > 0:
                    self._predict(measurement.applied, self._start_s + (measurement.index - 1) * model.period_s)
                if measurement.sensors is not None:
                    gain = self._gain_for(self._covariance)
                    self._estimate = self._estimate + gain @ (
                        measurement.sensors - self._at_rest - model.sensors @ self._estimate
                    )
                    covariance = self._covariance - gain @ (model.sensors @ self._covariance)
                    self._covariance = (covariance + covariance.T) / 2
                if np.isfinite(self._estimate).all():
                    return self._estimate
            except (NoSolutionError, np.linalg.LinAlgError):
                pass
        # The estimate has blown up. This tick fails, and the next starts afresh.
        self._estimate, self._covariance = np.zeros(len(model.A)), self._first_covariance
        return np.full(len(model.A), np.nan)

    def _predict(self, force: Array, t: float) -> None:
        model, covariance = self._model, self._covariance
        states = model.roll(self._estimate + model.rest, force[None], t)
        steps = model.system.linearize_along(states, np.tile(force, (model.steps_per_period, 1)), t)
        for transition in steps.transitions[..., : len(covariance)]:
            covariance = transition @ covariance @ transition.T
        self._estimate, self._covariance = states[-1] - model.rest, covariance + self._noise.Q


class ExactObserver:
    """The simulated plant's true state."""

    def __init__(self, model: SampledModel) -> None:
        self._rest = model.rest
        self.error_dynamics = np.zeros_like(model.A)

    def update(self, measurement: Measurement) -> Array:
        if measurement.true_state is None:  # a lost sample, which is never solved for
            return np.full_like(self._rest, np.nan)
        return measurement.true_state - self._rest
