"""A `cost` section as weights, and the scales that free them from units and grid."""

import math

import numpy as np
from scipy import sparse

from dmctrl.control.weights import Scale
from dmctrl.mechanics import ports
from dmctrl.mechanics.ports import Port
from dmctrl.planning.problem import Cost
from dmctrl.rig import schema
from dmctrl.rig.rig import Rig

_TYPICAL_MODES = 3


def scale(rig: Rig) -> Scale:
    grid, vibration, modes = rig.model.grid, rig.structure.vibration, rig.modes
    omega = 2 * math.pi / rig.vibration_period_s
    elastic = np.flatnonzero(modes.frequencies_hz > 0)
    shapes = modes.amplitudes[:, elastic[:_TYPICAL_MODES] if len(elastic) else [0]]
    masses = np.abs((shapes[vibration.moving].conj() * (vibration.mass @ shapes[vibration.moving])).sum(axis=0))
    # Twice the fundamental's modal mass, which for a uniform string is its whole mass.
    sizes = np.abs(shapes[:, 0])
    peak = max(grid.with_ends(sizes).max(), 1e-6 * sizes.max())
    mass = float(2 * masses[0] / peak**2) or 1.0

    def worth(port: Port, rate: float) -> float:
        if port.field == grid.names[0] and port.kind not in ("moment", "strain"):
            return rate
        reach = np.abs(ports.weights(grid, port) @ shapes) ** 2 * mass / np.where(masses > 0, masses, mass)
        return rate * (math.sqrt(reach.mean()) or 1.0)

    newtons = [mass * omega**2 / 2 if each.kind == "displacement" else worth(each, 1.0) for each in rig.actuator_ports]
    per_metre = [
        worth(each, {"velocity": omega, "acceleration": omega**2}.get(each.kind, 1.0)) for each in rig.sensor_ports
    ]
    return Scale(mass, omega, np.array(newtons), np.array(per_metre))


def step_cost(rig: Rig, section: schema.Cost | None) -> Cost:
    """With the weight a at every step. No section means the energy."""
    section, system = section or schema.Cost(type="energy"), rig.system
    if section.type == "energy":
        everything = sparse.eye_array(system.state_size, format="csr")
        return Cost(everything, system.energy_hessian / 2, section.c * scale(rig).effort, section.a, section.a)
    metric = sparse.eye_array(system.coordinate_map.shape[0], format="csr")
    effort = np.full(system.actuator_count, section.c * system.step_s**2)  # F = -h force
    return Cost(system.coordinate_map, metric, effort, section.a, section.a)


def with_position(rig: Rig, energy: sparse.csr_array) -> sparse.csr_array:
    """The metric `energy`, with a spring under a mode that is rigid or buckles, so that its position counts too."""
    if rig.modes.frequencies_hz[0] > 0:
        return energy
    vibration = rig.structure.vibration
    position, omega = rig.system.coordinate_map[vibration.moving], 2 * math.pi / rig.vibration_period_s
    return energy + (omega**2 / 2 + rig.modes.growth**2) * position.T @ vibration.mass @ position
