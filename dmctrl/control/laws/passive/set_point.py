"""`control.set_point` as a static shape, and the forces that hold it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.channels import channels
from dmctrl.control.clearance import SHARE
from dmctrl.core.types import Array
from dmctrl.models.field.model import FieldRig
from dmctrl.models.field.real_rig import continuum, stands_for_a_real_rig

KEY = ("control", "set_point")
_DRIFT = 1e-9  # of omega^2: a spring under a rigid-body mode that no port holds


class Equilibrium(NamedTuple):
    forces: Array
    state: Array  # the system's, less rest
    readings: Array  # less those at rest


def held(rig: FieldRig) -> Equilibrium:
    """On the converged grid, where the model stands for a real rig."""
    structure, scale = rig.structure, rig.scale
    vibration, ports, onto_grid = structure.vibration, structure.ports, sparse.eye_array(structure.coordinate_count)
    if stands_for_a_real_rig(rig):
        fine = continuum(rig)
        vibration, ports, onto_grid = fine.vibration, fine.ports(rig.actuator_ports, rig.sensor_ports), fine.restriction
    given = channels.by_actuator(rig.file.control.set_point, rig.actuators, rig.source, KEY)
    if np.isnan(given).all():
        raise rig.source.error(KEY, "the controller 'shaping' needs one. Add it, such as set_point: {NAME: 0.002}.")
    assert structure.rest is not None
    named = ~np.isnan(given)
    rows = ports.actuators[named]
    wanted = given[named] - structure.ports.actuators[named] @ structure.rest[: structure.coordinate_count]
    # Springs at those ports make the stiffness regular also where the structure is free to drift.
    springs = scale.mass_kg * (scale.omega / scale.newtons[named]) ** 2
    matrix = vibration.stiffness + rows.T @ sparse.diags_array(springs) @ rows
    matrix += (rig.modes.frequencies_hz[0] == 0) * _DRIFT * scale.omega**2 * vibration.mass
    shapes = splu(matrix.tocsc()).solve(rows.T.toarray() * np.sqrt(springs))
    loads = np.linalg.lstsq(np.sqrt(springs)[:, None] * (rows @ shapes), np.sqrt(springs) * wanted, 1e-9)[0]
    shape, forces = shapes @ loads, np.zeros(len(given))
    if np.abs(np.sqrt(springs) * (rows @ shape - wanted)).max() > 1e-6 * np.abs(np.sqrt(springs) * wanted).max():
        raise rig.source.error(KEY, "these actuators act at one place, and cannot be set apart. Name only one of them.")
    forces[named] = np.sqrt(springs) * loads - springs * wanted
    state = (
        rig.system.settled(np.concatenate([onto_grid @ shape, np.zeros(structure.coordinate_count)]))
        + rig.system.force_map.T @ forces
    )
    _check(rig, forces)
    return Equilibrium(forces, state, ports.sensors[:, : len(shape)] @ shape * ~ports.accelerometers)


def _check(rig: FieldRig, forces: Array) -> None:
    for (name, each), force, limit in zip(
        rig.actuators.items(), forces, np.minimum(rig.limits.force, rig.rms_limits), strict=True
    ):
        if abs(force) > SHARE * limit:
            raise rig.source.error(
                KEY,
                f"holding it takes {abs(force):.3g} {each.unit} from '{name}', over {SHARE:.0%} of its limit of "
                f"{limit:g}. Ask less.",
            )
