"""Feedback while no limit binds, closed around any linear plant."""

from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array
from dmctrl.systems.sampled import Matrices

# Round-off moves the double eigenvalue of a rigid-body mode this far off the unit circle.
GROWTH_TOLERANCE = 1e-7


class Feedback(NamedTuple):
    """A steady Kalman filter, a prediction across the delay, and a gain."""

    model: Matrices  # the observer's
    correction: Array  # of the estimate, by the error in the readings
    gain: Array  # the force is minus this times the predicted state
    delay: int
    direct: Array | None = None  # and minus this times the readings themselves

    def times(self, factor: float) -> "Feedback":
        return self._replace(gain=factor * self.gain, direct=None if self.direct is None else factor * self.direct)


class ClosedLoop(NamedTuple):
    """Its state is the plant's, the estimate before the sample, and then the forces under way, oldest first."""

    A: Array
    by_noise: Array  # the next state, by what is added to the readings
    by_push: Array  # and by what is added to the forces
    forces: Array  # those of the period that begins, by the state


def close(plant: Matrices, feedback: Feedback, gain: float = 1.0, extra_delay: float = 0.0) -> ClosedLoop:
    """The plant gets `gain` times each force, `extra_delay` periods late. The controller knows of neither."""
    model, width, late = feedback.model, plant.B.shape[1], int(np.ceil(extra_delay))
    cuts = np.cumsum([len(plant.A), len(model.A), *[width] * (late + feedback.delay)])
    state, prior, *queue, noise = np.vsplit(np.eye(cuts[-1] + len(plant.C)), cuts)
    readings = plant.C @ state + noise
    estimate = predicted = prior + feedback.correction @ (readings - model.C @ prior)
    for force in queue[late:]:
        predicted = model.A @ predicted + model.B @ force
    queue.append(-feedback.gain @ predicted - (0 if feedback.direct is None else feedback.direct @ readings))
    early_share = late - extra_delay
    felt = (1 - early_share) * queue[0] + early_share * queue[min(1, late)]
    after = np.vstack([plant.A @ state + gain * plant.B @ felt, model.A @ estimate + model.B @ queue[late], *queue[1:]])
    by_push = np.pad(plant.B, ((0, cuts[-1] - len(plant.A)), (0, 0)))
    return ClosedLoop(after[:, : cuts[-1]], after[:, cuts[-1] :], by_push, queue[late][:, : cuts[-1]])


def radius(matrix: Array) -> float:
    """What the slowest or fastest-growing motion is multiplied by in a period."""
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def is_stable(matrix: Array) -> bool:
    """An undamped mode may stay."""
    return radius(matrix) <= 1 + GROWTH_TOLERANCE
