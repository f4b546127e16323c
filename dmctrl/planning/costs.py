"""A `cost` section as weights."""

import math

import numpy as np
from scipy import sparse

from dmctrl.planning.options import CostOptions
from dmctrl.planning.problem import Cost
from dmctrl.plant.plant import Plant


def step_cost(plant: Plant, section: CostOptions | None) -> Cost:
    """With the weight a at every step. No section means the energy."""
    section, system = section or CostOptions(type="energy"), plant.system
    if section.type == "energy":
        everything = sparse.eye_array(system.state_size, format="csr")
        return Cost(everything, system.energy_hessian / 2, section.c * plant.scale.effort, section.a, section.a)
    metric = sparse.eye_array(system.coordinate_map.shape[0], format="csr")
    effort = np.full(system.actuator_count, section.c * system.step_s**2)  # F = -h force
    return Cost(system.coordinate_map, metric, effort, section.a, section.a)


def with_position(plant: Plant, energy: sparse.csr_array) -> sparse.csr_array:
    """The metric `energy`, with a spring under a mode that is rigid or buckles, so that its position counts too."""
    if plant.is_anchored or plant.model.has_large_motion:
        return energy
    vibration = plant.structure.vibration
    position, omega = plant.system.coordinate_map[vibration.moving], 2 * math.pi / plant.vibration_period_s
    return energy + (omega**2 / 2 + plant.growth**2) * position.T @ vibration.mass @ position
