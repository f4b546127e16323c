"""The weights of the regulator and of the observer."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.models.model_set import ModelSet
from dmctrl.systems.riccati import Weights
from dmctrl.systems.sampled import Matrices

# With c = 1, the decay rate of a mode that every actuator reaches averagely, over the fundamental's omega.
_REGULATOR_RATE = 0.5
_BIAS_RATE = 0.02  # at which a sensor's bias is followed, likewise


class Scale(NamedTuple):
    """What makes the weights independent of units and grid."""

    mass_kg: float
    omega: float  # of the fundamental, rad/s
    newtons: Array  # that a unit of each actuator's input is worth
    per_metre: Array  # what each sensor reads of a vibration of one metre

    @property
    def effort(self) -> Array:
        """Joules for each input squared. With n actuators and R = r, a mode decays at sqrt(n / (2 mass r))."""
        return len(self.newtons) * self.newtons**2 / (2 * self.mass_kg * (_REGULATOR_RATE * self.omega) ** 2)


def decomposed(weight: Array) -> tuple[Array, Array]:
    """Values and rows with weight = rows' diag(values) rows. It is scaled first, since the states' units differ."""
    scale = np.sqrt(np.where(weight.diagonal() != 0, np.abs(weight.diagonal()), 1.0))
    values, vectors = np.linalg.eigh(weight / scale / scale[:, None])
    return values, vectors.T * scale


def regulator_weights(models: ModelSet, cost: Weights, modes: int | None) -> Weights:
    """On the lowest `modes` alone. A model that buckles has energy of either sign, and then its size is what counts."""
    kept = models.kept(modes)
    Q = cost.Q * kept * kept[:, None]
    values, rows = decomposed(Q)
    if values.min() < -1e-12:
        Q = rows.T * np.abs(values) @ rows
    return Weights(Q, cost.R)


class Noise:
    """Process noise that is sized against the sensors' noise, to set the rate at which the observer follows a mode.

    A modal amplitude that wanders by variance w a period T, seen by sensors of variances V, is tracked at the rate
    sqrt(w sum(1 / V) / 2) / T. Noise on the forces lets the observer correct a rigid body's speed too.
    """

    def __init__(self, models: ModelSet, scale: Scale, sensor_variances: Array, has_bias: bool) -> None:
        model = models.nominal
        self.variances, self._period_s, self._scale = sensor_variances, model.period_s, scale
        squares, shapes = models.structure.wandering(scale.mass_kg)
        self._ratios = np.maximum(np.sqrt(np.abs(squares)) / scale.omega, 1.0)
        self._on_modes = model.system.coordinate_map.T @ shapes
        self._on_forces = scale.omega * scale.mass_kg / model.period_s * model.B / scale.newtons
        self._matrices = model.matrices
        self.biases = len(sensor_variances) if has_bias else 0

    def weights(self, rate: float, tilt: float, kept: np.ndarray) -> Weights:
        """A mode of average reach is followed at `rate` (1/s) x (its frequency / the fundamental's)^`tilt`."""
        scale, period = self._scale, self._period_s
        wander = 2 * (rate * period) ** 2 / (scale.per_metre**2 / self.variances).sum()
        spread = np.hstack([self._on_modes * self._ratios**tilt, self._on_forces])[kept]
        drift = np.zeros((0, 0))
        if self.biases:  # a bias competes with all else that moves a reading slowly
            A, _, C = self._matrices
            slow = C[:, kept] @ np.linalg.solve(np.eye(len(spread)) - A[kept][:, kept], spread)
            drift = (_BIAS_RATE * scale.omega * period) ** 2 * (wander * slow @ slow.T + np.diag(self.variances))
        return Weights(linalg.block_diag(wander * spread @ spread.T, drift), np.diag(self.variances))


def with_biases(model: Matrices, count: int) -> Matrices:
    """With one more state for each of `count` sensors: a constant that it adds to its reading."""
    A, B, C = model
    return Matrices(
        linalg.block_diag(A, np.eye(count)), np.pad(B, ((0, count), (0, 0))), np.hstack([C, np.eye(len(C), count)])
    )
