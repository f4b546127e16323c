"""The parts of a rig that feedback is designed from: its models, its noise, and what its channels reach."""

import math

import numpy as np
from scipy import linalg

from dmctrl.control.observers.kalman_filter import ExactObserver, KalmanObserver, Observer
from dmctrl.control.tuning import MOST_MODES
from dmctrl.control.weights import Noise
from dmctrl.core.types import Array
from dmctrl.jobs.link import watched_sensors
from dmctrl.mechanics.continuum import EXACT_STEPS
from dmctrl.mechanics.reduction import reduce, restepped
from dmctrl.models.field.continuum_model_set import LARGEST_TURN, ContinuumModelSet
from dmctrl.models.field.model import FieldRig
from dmctrl.models.field.real_rig import continuum, stands_for_a_real_rig
from dmctrl.models.model_set import ModelSet
from dmctrl.models.multibody.model import LinkageRig
from dmctrl.planning import costs
from dmctrl.rigfile import schema
from dmctrl.rigfile.rig import Rig
from dmctrl.systems.modes import BATCHES
from dmctrl.systems.riccati import Weights

FULL_MODES = BATCHES[-1]  # past this many, the lowest so many stand for the full model
POORLY_REACHED = 0.05
_OBSERVER_RATE = 0.5  # over the fundamental's omega, where it is neither given nor tuned
_LEAST_NOISE = 1e-4  # of a sensor's range: no real sensor is as good as its converter


def check_reducible(rig: Rig, section: str) -> None:
    if not rig.has_modal_form:
        raise rig.source.error(
            (section, "modes"), "a density with u_tt or gyroscopic terms is not reduced. Remove this."
        )


def grid_models(rig: Rig, count: int | None) -> ModelSet:
    """The planner's own model, in the lowest `count` modes. With no count, or no modes, in its own coordinates.

    With any count, a linkage is linearised in its minimal coordinates.
    """
    is_reduced = rig.has_modal_form or isinstance(rig, LinkageRig)
    with rig.source.blaming(*(("model",) if isinstance(rig, LinkageRig) else ("model", "grid", "nodes"))):
        reduction = reduce(rig.structure, count) if count and is_reduced else None
        return ModelSet(rig.structure, rig.lags_hz, rig.steps_per_period, reduction)


def models(rig: Rig, count: int | None, is_nonlinear: bool = False) -> ModelSet:
    """What feedback is designed on and checked against: the real rig's lowest `count` modes, sampled exactly.

    They are linearised at rest unless `is_nonlinear`. A model that stands for no real rig gives `grid_models`.
    """
    if not stands_for_a_real_rig(rig):
        return grid_models(rig, count)
    if isinstance(rig, FieldRig):
        count = min(count or MOST_MODES, most_modes(rig, is_nonlinear))
        channels = rig.actuator_ports, rig.sensor_ports
        return ContinuumModelSet(
            continuum(rig), rig.structure, channels, rig.lags_hz, rig.steps_per_period, count, is_nonlinear
        )
    if is_nonlinear:
        return grid_models(rig, None)
    with rig.source.blaming("model"):
        minimal = reduce(rig.structure, FULL_MODES)
        exact = minimal._replace(structure=restepped(minimal.structure, rig.period / EXACT_STEPS))
        return ModelSet(rig.structure, rig.lags_hz, EXACT_STEPS, exact)


def most_modes(rig: FieldRig, is_nonlinear: bool) -> int:
    """A nonlinear model takes the grid's steps, and its nonlinear terms are sampled on that grid."""
    on_grid = int(rig.structure.vibration.moving.sum())
    if not stands_for_a_real_rig(rig):
        return on_grid
    if not is_nonlinear:
        return int(continuum(rig).vibration.moving.sum())
    turns = 2 * math.pi * continuum(rig).vibration.modes(FULL_MODES).frequencies_hz * rig.model.step_s
    return int(np.clip((turns < LARGEST_TURN).sum(), 1, on_grid))


def weights(rig: Rig, designed_on: ModelSet, section: schema.Cost | None) -> Weights:
    """A `cost` section on those models' state. No section means the energy."""
    cost, lift = costs.step_cost(rig, section), designed_on.nominal.lift
    if section is not None and section.type == "displacement":
        outputs = cost.outputs @ lift
        return Weights(cost.early * outputs.T @ (cost.metric @ outputs), np.diag(cost.effort))
    energy = designed_on.energy_hessian(cost.metric * 2) / 2
    if isinstance(rig, FieldRig) and has_target(rig):
        energy = energy + lift.T @ (costs.with_position(rig, 0 * cost.metric) @ lift)
    return Weights(cost.early * energy, np.diag(cost.effort))


def predicts_nonlinearly(rig: Rig) -> bool:
    return not rig.system.is_linear and rig.file.control.prediction == "nonlinear"


def has_target(rig: Rig) -> bool:
    return rig.file.plan is not None and rig.file.plan.target is not None


def noise(rig: Rig, designed_on: ModelSet) -> Noise:
    variances = np.array([max(each.noise, _LEAST_NOISE * each.range) ** 2 for each in watched_sensors(rig)])
    # A bias cannot be told from the position of a rigid body, nor from a linkage's pose.
    return Noise(
        designed_on, rig.scale, variances, has_bias=rig.modes.frequencies_hz[0] > 0 and not isinstance(rig, LinkageRig)
    )


def observer_noise(rig: Rig, designed_on: ModelSet, rate: float | None, tilt: float | None) -> Weights:
    rate = rate or _OBSERVER_RATE * 2 * math.pi / rig.vibration_period_s
    return noise(rig, designed_on).weights(rate, tilt or 0.0, designed_on.kept(None))


def steady_observer(
    rig: Rig, designed_on: ModelSet, rate: float | None, tilt: float | None, start: Array | None = None
) -> Observer:
    """By default it starts at rest."""
    model = designed_on.nominal
    if rig.file.control.observer == "exact":
        return ExactObserver(model)
    return KalmanObserver(
        model, observer_noise(rig, designed_on, rate, tilt), 0 * model.rest if start is None else start
    )


def doubt(rig: Rig) -> Array:
    """Columns that span an unknown start: the lowest modes, each over its number."""
    modes, system = rig.modes, rig.system
    numbers = np.arange(1, len(modes.frequencies_hz) + 1)
    shapes = np.real(modes.amplitudes / np.abs(modes.amplitudes).max(axis=0)) / numbers
    omegas = 2 * np.pi * np.maximum(modes.frequencies_hz, 1 / rig.vibration_period_s)
    motions = np.zeros((rig.structure.state_size, 2 * len(omegas)))
    motions[: 2 * len(shapes)] = linalg.block_diag(shapes, shapes * omegas)
    return np.column_stack([system.settled(each) for each in motions.T])


def reach(rig: Rig) -> dict[str, dict[str, list[float]]]:
    """For the actuators and the sensors, by name."""
    return {
        kind: {name: rig.reach(port).tolist() for name, port in zip(getattr(rig, kind), placed, strict=True)}
        for kind, placed in (("actuators", rig.actuator_ports), ("sensors", rig.sensor_ports))
    }
