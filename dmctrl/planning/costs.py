"""A `cost` section as weights."""

import math

import numpy as np
from scipy import sparse

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.planning.options import CostOptions
from dmctrl.planning.problem import Cost
from dmctrl.plant.plant import Plant


def step_cost(plant: Plant, section: CostOptions | None) -> Cost:
    """With the weight a at every step. No section means the energy."""
    section, system = section or CostOptions(type="energy"), plant.system
    named = [named_outputs(plant, section)] if section.weights else []
    if section.type == "energy":
        everything, metric = sparse.eye_array(system.state_size, format="csr"), system.energy_hessian / 2
        metric = sum((rows.T @ rows for rows in named), metric)
        return Cost(everything, metric, section.c * plant.scale.effort, section.a, section.a)
    outputs = sparse.vstack([system.coordinate_map, *named], "csr") if named else system.coordinate_map
    effort = np.full(system.actuator_count, section.c * system.step_s**2)  # F = -h force
    return Cost(outputs, sparse.eye_array(outputs.shape[0], format="csr"), effort, section.a, section.a)


def named_outputs(plant: Plant, section: CostOptions) -> sparse.csr_array:
    """For each of `weights`, a row on the state whose square is that term. Raises InputError for a wrong name."""
    rows = [sparse.csr_array((0, plant.system.state_size))]
    for name, weight in (section.weights or {}).items():
        row, per_metre = _output(plant, name)
        if section.type == "energy":  # that of the fundamental, if it moved this much
            weight *= plant.scale.mass_kg * (plant.scale.omega / per_metre) ** 2 / 2
        rows.append(math.sqrt(weight) * row)
    return sparse.vstack(rows, "csr")


def _output(plant: Plant, name: str) -> tuple[sparse.csr_array, float]:
    """Its row, and its value in a vibration of one metre. A sensor's name comes before a coordinate's."""
    system, coordinates = plant.system, plant.model.coordinate_names
    if name in plant.sensors:
        if not plant.motion_sensors[place := list(plant.sensors).index(name)]:
            raise InputError(f"'{name}' reads a load or a force, and not the motion. Remove its weight.")
        # A target has no lags, so it is what the sensor measures that counts. Only a reading holds an acceleration.
        is_rate = plant.structure.ports.accelerometers[place]
        rows = system.sensor_map if is_rate else plant.structure.sensor_map @ system.motion_map
        return rows[[place]], plant.scale.per_metre[place]
    for suffix, rows, rate in (("", system.coordinate_map, 1.0), ("_t", system.velocity_map, plant.scale.omega)):
        if name.endswith(suffix) and (coordinate := name.removesuffix(suffix)) in coordinates:
            return rows[[place := coordinates.index(coordinate)]], rate * plant.model.coordinate_units[place]
    hint = did_you_mean(name, [*plant.sensors, *coordinates])
    raise InputError(f"{quoted(name)} is no sensor, and no coordinate that moves. {hint}")


def with_position(plant: Plant, energy: sparse.csr_array) -> sparse.csr_array:
    """The metric `energy`, with a spring under a mode that is rigid or buckles, so that its position counts too."""
    if plant.is_anchored or plant.model.has_large_motion:
        return energy
    vibration = plant.structure.vibration
    position, omega = plant.system.coordinate_map[vibration.moving], 2 * math.pi / plant.vibration_period_s
    return energy + (omega**2 / 2 + plant.growth**2) * position.T @ vibration.mass @ position
