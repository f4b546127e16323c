"""`control.set_point` as a static shape, and the forces that hold it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.channels.naming import by_actuator
from dmctrl.control.headroom import SHARE
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant

KEY = ("control", "set_point")
_DRIFT = 1e-9  # of omega^2: a spring under a rigid-body mode that no port holds


class HeldShape(NamedTuple):
    forces: Array
    state: Array  # the system's, less rest
    readings: Array  # less those at rest


def held(plant: Plant, set_point: float | Mapping[str, float] | None) -> HeldShape:
    """On the converged grid, where the model stands for a real rig."""
    structure, scale = plant.structure, plant.scale
    vibration, ports, onto_grid = plant.model.statics(plant.stands_for_a_real_rig)
    places = by_actuator(set_point, plant.actuators, plant.source, KEY)
    if np.isnan(places).all():
        raise plant.source.error(KEY, "the controller 'shaping' needs one. Add it, such as set_point: {NAME: 0.002}.")
    assert structure.rest is not None
    named = ~np.isnan(places)
    rows = ports.actuators[named]
    wanted = places[named] - structure.ports.actuators[named] @ structure.rest[: structure.coordinate_count]
    # Springs at those ports make the stiffness regular also where the structure is free to drift.
    springs = scale.mass_kg * (scale.omega / scale.newtons[named]) ** 2
    matrix = vibration.stiffness + rows.T @ sparse.diags_array(springs) @ rows
    matrix += (not plant.is_anchored) * _DRIFT * scale.omega**2 * vibration.mass
    shapes = splu(matrix.tocsc()).solve(rows.T.toarray() * np.sqrt(springs))
    loads = np.linalg.lstsq(np.sqrt(springs)[:, None] * (rows @ shapes), np.sqrt(springs) * wanted, 1e-9)[0]
    shape, forces = shapes @ loads, np.zeros(len(places))
    if np.abs(np.sqrt(springs) * (rows @ shape - wanted)).max() > 1e-6 * np.abs(np.sqrt(springs) * wanted).max():
        raise plant.source.error(
            KEY, "these actuators act at one place, and cannot be set apart. Name only one of them."
        )
    forces[named] = np.sqrt(springs) * loads - springs * wanted
    motion = np.concatenate([onto_grid @ shape, np.zeros(structure.coordinate_count)])
    plant.check_steady(forces, "control.set_point")
    state = plant.system.settled(motion, forces)
    _check(plant, forces)
    settled = (
        plant.system.steady_maps[0] @ (ports.sensors[:, : len(shape)] @ shape) + plant.system.steady_maps[1] @ forces
    )
    return HeldShape(forces, state, settled[len(forces) :][: len(plant.sensors)])


def _check(plant: Plant, forces: Array) -> None:
    limits = np.minimum(plant.limits.force, plant.rms_limits)
    for (name, actuator), force, limit in zip(plant.actuators.items(), forces, limits, strict=True):
        if abs(force) > SHARE * limit:
            raise plant.source.error(
                KEY,
                f"holding it takes {abs(force):.3g} {actuator.unit} from '{name}', over {SHARE:.0%} of its limit of "
                f"{limit:g}. Ask less.",
            )
