"""A `cost` section as weights."""

import math

import numpy as np
from scipy import sparse

from dmctrl.models.field.model import FieldRig
from dmctrl.planning.problem import Cost
from dmctrl.rigfile import schema
from dmctrl.rigfile.rig import Rig


def step_cost(rig: Rig, section: schema.Cost | None) -> Cost:
    """With the weight a at every step. No section means the energy."""
    section, system = section or schema.Cost(type="energy"), rig.system
    if section.type == "energy":
        everything = sparse.eye_array(system.state_size, format="csr")
        return Cost(everything, system.energy_hessian / 2, section.c * rig.scale.effort, section.a, section.a)
    metric = sparse.eye_array(system.coordinate_map.shape[0], format="csr")
    effort = np.full(system.actuator_count, section.c * system.step_s**2)  # F = -h force
    return Cost(system.coordinate_map, metric, effort, section.a, section.a)


def with_position(rig: FieldRig, energy: sparse.csr_array) -> sparse.csr_array:
    """The metric `energy`, with a spring under a mode that is rigid or buckles, so that its position counts too."""
    if rig.modes.frequencies_hz[0] > 0:
        return energy
    vibration = rig.structure.vibration
    position, omega = rig.system.coordinate_map[vibration.moving], 2 * math.pi / rig.vibration_period_s
    return energy + (omega**2 / 2 + rig.modes.growth**2) * position.T @ vibration.mass @ position
