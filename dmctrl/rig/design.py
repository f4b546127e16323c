"""The parts of a rig that feedback is designed from: its models, its noise, and what its channels reach."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import linalg

from dmctrl.control.models import Models
from dmctrl.control.observer import ExactObserver, KalmanObserver, Observer
from dmctrl.control.riccati import Weights
from dmctrl.control.weights import Noise
from dmctrl.mechanics import ports
from dmctrl.mechanics.grid import lattice
from dmctrl.mechanics.modes import BATCHES
from dmctrl.mechanics.ports import Port
from dmctrl.rig import costs, schema
from dmctrl.rig.link import watched_sensors
from dmctrl.rig.rig import Rig
from dmctrl.types import Array

FULL_MODES = BATCHES[-1]  # past this many, the lowest so many stand for the full model
POORLY_REACHED = 0.05
_MOST_PLACES = {1: 501, 2: 51}  # along each axis, by their number
_OBSERVER_RATE = 0.5  # over the fundamental's omega, where it is neither given nor tuned
_LEAST_NOISE = 1e-4  # of a sensor's range: no real sensor is as good as its converter


def _bandwidths(channels: Iterable[schema.Channel]) -> list[float]:
    return [each.bandwidth or math.inf for each in channels]


def models(rig: Rig, count: int | None) -> Models:
    """In the lowest `count` modes. With no count, or no modes to speak of, in the grid's own coordinates."""
    lags = _bandwidths(rig.actuators.values()), _bandwidths(rig.sensors.values())
    with rig.source.blaming("model", "grid", "nodes"):
        return Models(
            rig.structure, lags, rig.steps_per_period, count if rig.structure.vibration.has_real_modes else None
        )


def noise(rig: Rig, designed_on: Models) -> Noise:
    variances = np.array([max(each.noise, _LEAST_NOISE * each.range) ** 2 for each in watched_sensors(rig)])
    # A bias cannot be told from the position of a rigid body.
    return Noise(designed_on, costs.scale(rig), variances, has_bias=rig.modes.frequencies_hz[0] > 0)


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


def reach_along(rig: Rig, port: Port) -> tuple[Array, Array]:
    """Points (its own last), and what the port would get of each mode there, over what it gets at the best."""
    grid = rig.model.grid
    most, margins = _MOST_PLACES[len(grid.axes)], np.array(port.width) / 2
    places = lattice([np.linspace(0, each[-1], min(len(each), most)) for each in grid.positions.values()])
    centres = np.vstack([np.clip(places, margins, grid.lengths - margins), port.at])
    got = np.abs(ports.weights(grid, port, centres) @ rig.modes.amplitudes)
    # A mode of another field altogether is round-off everywhere.
    return centres, got / np.maximum(got.max(axis=0), 1e-8 * got.max() or 1.0)


def reach(rig: Rig) -> dict[str, dict[str, list[float]]]:
    """For the actuators and the sensors, by name. A held end bears on every mode, so a shaker reaches all."""
    found: dict[str, dict[str, list[float]]] = {"actuators": {}, "sensors": {}}
    for kind, placed in (("actuators", rig.actuator_ports), ("sensors", rig.sensor_ports)):
        for name, port in zip(getattr(rig, kind), placed, strict=True):
            along, is_shaker = reach_along(rig, port)[1], (kind, port.kind) == ("actuators", "displacement")
            found[kind][name] = (along.max(axis=0) if is_shaker else along[-1]).tolist()
    return found
