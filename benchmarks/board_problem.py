"""A saturating regulation problem as plain arrays, so that a peer's own environment can close its loop too."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TICKS = 300
COST_ERROR = 1e-3  # over the exact solutions' closed-loop cost, within which two controllers count as the same


class Sample(NamedTuple):
    readings: np.ndarray
    present: np.ndarray  # the forces of the period that begins
    predicted: np.ndarray  # the state at its end, by a Kalman filter that costs the controller nothing


class Problem(NamedTuple):
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    limit: np.ndarray
    horizon: int
    start: np.ndarray
    filter_A: np.ndarray  # the model, with the sensors' biases
    filter_B: np.ndarray
    filter_C: np.ndarray
    correction: np.ndarray

    def close_loop(self, tick: Callable[[Sample], np.ndarray]) -> tuple[float, np.ndarray]:
        """Its cost and its forces, with a delay of one sample."""
        state, prior, present = self.start, np.zeros(len(self.filter_A)), np.zeros(len(self.limit))
        cost, forces = 0.0, []
        for _ in range(TICKS):
            readings = self.C @ state
            estimate = prior + self.correction @ (readings - self.filter_C @ prior)
            prior = self.filter_A @ estimate + self.filter_B @ present
            forces.append(np.clip(tick(Sample(readings, present, prior[: len(state)])), -self.limit, self.limit))
            cost += state @ self.Q @ state + present @ self.R @ present
            state, present = self.A @ state + self.B @ present, forces[-1]
        return cost, np.array(forces)
