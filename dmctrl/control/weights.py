"""The weights of the regulator and of the observer."""

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.models.model_set import ModelSet
from dmctrl.planning import costs
from dmctrl.planning.options import CostOptions
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.riccati import Weights

_LEAST_NOISE = 1e-4  # of a sensor's range: no real sensor is as good as its converter
_BIAS_RATE = 0.02  # at which a sensor's bias is followed, over the fundamental's omega


def decomposed(weight: Array) -> tuple[Array, Array]:
    """Values and rows with weight = rows' diag(values) rows. It is scaled first, since the states' units differ."""
    scale = np.sqrt(np.where(weight.diagonal() != 0, np.abs(weight.diagonal()), 1.0))
    values, vectors = np.linalg.eigh(weight / scale / scale[:, None])
    return values, vectors.T * scale


def state_weights(plant: Plant, models: ModelSet, section: CostOptions | None) -> Weights:
    """A `cost` section on those models' state. No section means the energy."""
    cost, lift = costs.step_cost(plant, section), models.nominal.lift
    if section is not None and section.type == "displacement":
        outputs = cost.outputs @ lift
        return Weights(cost.early * outputs.T @ (cost.metric @ outputs), np.diag(cost.effort))
    energy = models.energy_hessian(plant.system.energy_hessian) / 2
    if section is not None and section.weights:
        named = costs.named_outputs(plant, section) @ lift
        energy = energy + named.T @ named
    if plant.target is not None:
        energy = energy + lift.T @ (costs.with_position(plant, 0 * cost.metric) @ lift)
    return Weights(cost.early * energy, np.diag(cost.effort))


def regulator_weights(models: ModelSet, cost: Weights, modes: int | None) -> Weights:
    """On the lowest `modes` alone. A model that buckles has energy of either sign, and then its size is what counts."""
    kept = models.kept(modes)
    Q = cost.Q * kept * kept[:, None]
    values, rows = decomposed(Q)
    if values.min() < -1e-12:
        Q = rows.T * np.abs(values) @ rows
    return Weights(Q, cost.R)


def sensor_variances(plant: Plant) -> Array:
    return np.array([max(sensor.noise, _LEAST_NOISE * sensor.range) ** 2 for sensor in plant.calibrated_sensors])


class Noise:
    """Process noise that is sized against the sensors' noise, to set the rate at which the observer follows a mode.

    A modal amplitude that wanders by variance w a period T, seen by sensors of variances V, is tracked at the rate
    sqrt(w sum(1 / V) / 2) / T. Noise on the forces lets the observer correct a rigid body's speed too.
    """

    def __init__(self, plant: Plant, models: ModelSet) -> None:
        model, scale, self.variances = models.nominal, plant.scale, sensor_variances(plant)
        self._period_s, self._scale, self._model = model.period, scale, model
        squares, shapes = models.structure.wandering(scale.mass_kg)
        self._ratios = np.maximum(np.sqrt(np.abs(squares)) / scale.omega, 1.0)
        self._on_modes = model.system.coordinate_map.T @ shapes
        self._on_forces = scale.omega * scale.mass_kg / model.period * model.B / scale.newtons
        # A bias cannot be told from the position of a rigid body, nor from a linkage's pose.
        self.biases = len(plant.sensors) * (plant.is_anchored and not plant.model.has_large_motion)

    def weights(self, rate: float, tilt: float, kept: np.ndarray) -> Weights:
        """A mode of average observability is followed at `rate` (1/s) x (its frequency / the fundamental's)^`tilt`."""
        scale, period = self._scale, self._period_s
        wander = 2 * (rate * period) ** 2 / (scale.per_metre**2 / self.variances).sum()
        spread = np.hstack([self._on_modes * self._ratios**tilt, self._on_forces])[kept]
        drift = np.zeros((0, 0))
        if self.biases:  # a bias competes with all else that moves a reading slowly
            A, C = self._model.A, self._model.C
            slow = C[:, kept] @ np.linalg.solve(np.eye(len(spread)) - A[kept][:, kept], spread)
            drift = (_BIAS_RATE * scale.omega * period) ** 2 * (wander * slow @ slow.T + np.diag(self.variances))
        return Weights(linalg.block_diag(wander * spread @ spread.T, drift), np.diag(self.variances))


def with_biases(model: LinearSystem, count: int) -> LinearSystem:
    """With one more state for each of `count` sensors: a constant that it adds to its reading."""
    A, B = linalg.block_diag(model.A, np.eye(count)), np.pad(model.B, ((0, count), (0, 0)))
    return LinearSystem(A, B, np.hstack([model.C, np.eye(len(model.C), count)]))
