"""A Kalman filter that predicts with the nonlinear model, and carries the covariance along its linearisation."""

from typing import NamedTuple

import numpy as np

from dmctrl.control.controller import Measurement
from dmctrl.control.observers.kalman_filter import SteadyKalmanFilter
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.systems.riccati import Weights
from dmctrl.systems.sampled import SampledModel

_PRIOR = 100.0  # the variance of the first readings, over the sensors' own
_MEMORY, _LOST = 10, 2.0  # samples; and how much larger a mean square error means that the motion is lost


class _State(NamedTuple):
    estimate: Array
    covariance: Array
    steady_estimate: Array
    surprises: Array  # the mean square innovation: this filter's, and the steady one's


class ExtendedKalmanFilter(SteadyKalmanFilter):
    """`prior` is the shape of the start's covariance, beyond the steady filter's.

    An extended filter can lose the motion for good, so the steady one runs beside it and takes over whenever that
    predicts the readings far better.
    """

    def __init__(self, model: SampledModel, noise: Weights, start: Array, start_s: float, prior: Array) -> None:
        super().__init__(model, noise, start)
        self._start_s, self._size, self._prior = start_s, len(model.A), self._with_prior(prior, _PRIOR)

    def init(self) -> _State:
        return _State(self._start, self._prior, self._start, np.zeros(2))

    def step(self, state: _State, measurement: Measurement) -> tuple[_State, Array]:
        (estimate, covariance, steady, surprises), model, size = state, self._model, self._size
        steady, steady_error = self._steady(steady, measurement)
        with np.errstate(all="ignore"):
            try:
                if measurement.index > 0:
                    t = self._start_s + (measurement.index - 1) * model.period
                    estimate, covariance = self._rolled(estimate, covariance.copy(), measurement.applied, t)
                if measurement.sensors is not None:
                    estimate, covariance, error = self._corrected(estimate, covariance, measurement.sensors)
                    estimate[:size] = model.system.on_constraints(estimate[:size] + model.rest) - model.rest
                    squares = (np.array([error, steady_error]) ** 2 / self._noise.R.diagonal()).sum(axis=1)
                    surprises = surprises + (squares - surprises) / _MEMORY
                is_lost = not (np.isfinite(estimate).all() and surprises[0] <= _LOST * surprises[1])
            except (NoSolutionError, np.linalg.LinAlgError):
                is_lost = True
        if is_lost:
            estimate, covariance, surprises = steady, self._covariance, surprises[[1, 1]]
        return _State(estimate, covariance, steady, surprises), estimate

    def _rolled(self, estimate: Array, covariance: Array, force: Array, t: float) -> tuple[Array, Array]:
        model, size = self._model, self._size
        states = model.roll(estimate[:size] + model.rest, force[None], t)
        steps = model.system.linearize_along(states, np.tile(force, (model.steps_per_period, 1)), t)
        for transition in steps.transitions[..., :size]:
            covariance[:size] = transition @ covariance[:size]
            covariance[:, :size] = covariance[:, :size] @ transition.T
        return np.concatenate([states[-1] - model.rest, estimate[size:]]), covariance + self._noise.Q
