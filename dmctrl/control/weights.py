"""The weights of the regulator and of the observer."""

from typing import NamedTuple

import numpy as np

from dmctrl.control.riccati import Weights
from dmctrl.control.sampled import SampledModel
from dmctrl.planning.problem import Cost
from dmctrl.types import Array

# Decay rates for a mode that every channel reaches averagely, as fractions of the fundamental's omega.
_REGULATOR_RATE = 0.5
_OBSERVER_RATE = 0.5


class Scale(NamedTuple):
    """What makes the default weights independent of units and grid."""

    mass_kg: float
    omega: float  # of the fundamental, rad/s
    newtons: Array  # that a unit of each actuator's input is worth
    per_metre: Array  # what each sensor reads of a vibration of one metre

    @property
    def effort(self) -> Array:
        """Joules for each input squared. With n actuators and R = r, a mode decays at sqrt(n / (2 mass r))."""
        return len(self.newtons) * self.newtons**2 / (2 * self.mass_kg * (_REGULATOR_RATE * self.omega) ** 2)


def regulator_weights(cost: Cost) -> Weights:
    """A model that buckles has energy of either sign, and then its size is what counts."""
    Q = cost.early * (cost.outputs.T @ cost.metric @ cost.outputs).toarray()
    scale = np.sqrt(np.where(Q.diagonal() != 0, np.abs(Q.diagonal()), 1.0))
    values, vectors = np.linalg.eigh(Q / scale / scale[:, None])
    if values.min() < -1e-12:
        Q = (vectors * np.abs(values)) @ vectors.T * scale * scale[:, None]
    return Weights(Q, np.diag(cost.effort))


def noise_weights(model: SampledModel, scale: Scale, mobility: Array, sensor_variances: Array) -> Weights:
    """Process noise that is equal in every mode, and sized against the sensors' noise to set the decay rate.

    A modal amplitude that wanders by variance w a period T, seen by sensors of variances V, is tracked at the
    rate sqrt(w sum(1 / V) / 2) / T. Noise on the forces lets the observer correct a rigid body's speed too.
    `mobility` is the inverse of the mass matrix.
    """
    wander = 2 * (_OBSERVER_RATE * scale.omega * model.period_s) ** 2 / (scale.per_metre**2 / sensor_variances).sum()
    on_nodes = wander * scale.mass_kg * model.coordinates.T @ mobility @ model.coordinates
    pushed = model.B / scale.newtons
    on_forces = wander * (scale.omega * scale.mass_kg / model.period_s) ** 2 * pushed @ pushed.T
    return Weights(on_nodes + on_forces, np.diag(sensor_variances))
