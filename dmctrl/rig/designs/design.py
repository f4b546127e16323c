"""The parts of a rig that feedback is designed from: its models, its noise, and what its channels reach."""

import math

import numpy as np
from scipy import linalg

from dmctrl.control.models import Models
from dmctrl.control.observer import ExactObserver, KalmanObserver, Observer
from dmctrl.control.riccati import Weights
from dmctrl.control.weights import Noise
from dmctrl.mechanics.modes import BATCHES
from dmctrl.rig.models.linkage_rig import LinkageRig
from dmctrl.rig.rig import Rig
from dmctrl.rig.runs.link import watched_sensors
from dmctrl.types import Array

FULL_MODES = BATCHES[-1]  # past this many, the lowest so many stand for the full model
POORLY_REACHED = 0.05
_OBSERVER_RATE = 0.5  # over the fundamental's omega, where it is neither given nor tuned
_LEAST_NOISE = 1e-4  # of a sensor's range: no real sensor is as good as its converter


def check_reducible(rig: Rig, section: str) -> None:
    if not rig.has_modal_form:
        raise rig.source.error(
            (section, "modes"), "a density with u_tt or gyroscopic terms is not reduced. Remove this."
        )


def models(rig: Rig, count: int | None) -> Models:
    """In the lowest `count` modes. With no count, or no modes to speak of, in the model's own coordinates.

    With any count, a linkage is linearised in its minimal coordinates.
    """
    is_reduced = rig.has_modal_form or isinstance(rig, LinkageRig)
    with rig.source.blaming(*(("model",) if isinstance(rig, LinkageRig) else ("model", "grid", "nodes"))):
        return Models(rig.structure, rig.lags_hz, rig.steps_per_period, count if is_reduced else None)


def noise(rig: Rig, designed_on: Models) -> Noise:
    variances = np.array([max(each.noise, _LEAST_NOISE * each.range) ** 2 for each in watched_sensors(rig)])
    # A bias cannot be told from the position of a rigid body, nor from a linkage's pose.
    return Noise(
        designed_on, rig.scale, variances, has_bias=rig.modes.frequencies_hz[0] > 0 and not isinstance(rig, LinkageRig)
    )


def observer_noise(rig: Rig, designed_on: Models, rate: float | None, tilt: float | None) -> Weights:
    rate = rate or _OBSERVER_RATE * 2 * math.pi / rig.vibration_period_s
    return noise(rig, designed_on).weights(rate, tilt or 0.0, designed_on.kept(None))


def steady_observer(
    rig: Rig, designed_on: Models, rate: float | None, tilt: float | None, start: Array | None = None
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
