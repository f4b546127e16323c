"""The weights of the regulator and of the observer."""

from typing import NamedTuple

import numpy as np

from dmctrl.control.riccati import Weights
from dmctrl.control.sampled import SampledModel
from dmctrl.types import Array

# Decay rates for a mode that every channel reaches averagely, as fractions of the fundamental's omega.
_REGULATOR_RATE = 0.5
_OBSERVER_RATE = 0.5


class Scale(NamedTuple):
    """What makes the default weights independent of units and grid."""

    mass_kg: float
    omega: float  # of the fundamental, rad/s


def displacement_weights(model: SampledModel, a: float, c: float) -> Weights:
    """The terms of eq. (11) at each sample: a sum U^2 + c sum F^2, with F = -h force."""
    return Weights(a * model.coordinates.T @ model.coordinates, c * model.step_s**2 * np.eye(model.B.shape[1]))


def energy_weights(model: SampledModel, scale: Scale) -> Weights:
    """Energy against force. With n actuators and R = r, a lightly damped mode decays at sqrt(n / (2 mass r))."""
    count = model.B.shape[1]
    return Weights(model.energy, count / (2 * scale.mass_kg * (_REGULATOR_RATE * scale.omega) ** 2) * np.eye(count))


def noise_weights(model: SampledModel, scale: Scale, sensor_variances: Array) -> Weights:
    """Process noise that is equal in every mode, and sized against the sensors' noise to set the decay rate.

    A modal amplitude that wanders by variance w a period T, seen by sensors of variances V, is tracked at the
    rate sqrt(w sum(1 / V) / 2) / T. Noise on the forces lets the observer correct a rigid body's speed too.
    """
    wander = 2 * (_OBSERVER_RATE * scale.omega * model.period_s) ** 2 / (1 / sensor_variances).sum()
    on_nodes = wander * len(model.coordinates) * model.coordinates.T @ model.coordinates
    on_forces = wander * (scale.omega * scale.mass_kg / model.period_s) ** 2 * model.B @ model.B.T
    return Weights(on_nodes + on_forces, np.diag(sensor_variances))
