"""The parts of a rig that feedback is designed from: its models, its noise, and what its channels reach."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import linalg

from dmctrl.control.models import Models
from dmctrl.control.weights import Noise
from dmctrl.mechanics import line_ports
from dmctrl.mechanics.line_ports import Port
from dmctrl.rig import costs, schema
from dmctrl.rig.link import watched_sensors
from dmctrl.rig.rig import Rig
from dmctrl.types import Array

FULL_MODES = 150  # past this many, the lowest so many stand for the full model
POORLY_REACHED = 0.05
_MOST_PLACES = 501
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
    """Positions (its own last), and what the port would get of each mode there, over what it gets at the best."""
    grid = rig.model.grid
    places = grid.x if grid.nodes <= _MOST_PLACES else np.linspace(0, grid.length, _MOST_PLACES)
    centres = np.append(np.clip(places, port.width / 2, grid.length - port.width / 2), port.at)
    got = np.abs(line_ports.weights(grid, port, centres) @ rig.modes.amplitudes)
    # A mode of another field altogether is round-off everywhere.
    return centres, got / np.maximum(got.max(axis=0), 1e-8 * got.max() or 1.0)


def reach(rig: Rig) -> dict[str, dict[str, list[float]]]:
    """For the actuators and the sensors, by name. A held end bears on every mode, so a shaker reaches all."""
    found: dict[str, dict[str, list[float]]] = {"actuators": {}, "sensors": {}}
    for kind, ports in (("actuators", rig.actuator_ports), ("sensors", rig.sensor_ports)):
        for name, port in zip(getattr(rig, kind), ports, strict=True):
            along, is_shaker = reach_along(rig, port)[1], (kind, port.kind) == ("actuators", "displacement")
            found[kind][name] = (along.max(axis=0) if is_shaker else along[-1]).tolist()
    return found
