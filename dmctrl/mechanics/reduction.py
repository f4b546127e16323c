"""A structure in a few of its modes, and the same structure with another stiffness."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.mechanics.variational import Ports, VariationalSystem
from dmctrl.types import Array


class Reduction(NamedTuple):
    """Its coordinates are the modes' amplitudes, at unit modal mass, and then each shaker's displacement."""

    structure: VariationalSystem
    omegas: Array  # rad/s
    basis: Array  # its coordinates to the whole structure's
    projection: Array  # and back


def reduce(structure: VariationalSystem, count: int) -> Reduction:
    """The lowest `count` modes. For a linear model they move exactly as they do in the whole one."""
    vibration, ports = structure.vibration, structure.ports
    modes, moving = vibration.modes(count), vibration.moving
    shapes, omegas = modes.amplitudes, 2 * np.pi * modes.frequencies_hz
    # A shaker carries the structure's static shape with it, so that few modes are needed beside it.
    carried = np.zeros((len(moving), (~moving).sum()))
    carried[~moving] = np.eye(carried.shape[1])
    on_shakers, on_modes = carried.T.copy(), np.zeros(shapes.T.shape)
    if carried.size:
        softest = (omegas[0] == 0) * omegas.max() ** 2 * 1e-6  # for what may turn about the shaker
        pulled = structure.coefficients[0][moving] @ carried
        carried[moving] = -splu((vibration.stiffness + softest * vibration.mass).tocsc()).solve(pulled)
    on_modes[:, moving] = shapes[moving].T @ vibration.mass
    basis, projection = (
        np.hstack([shapes, carried]),
        np.vstack([on_modes - on_modes @ carried @ on_shakers, on_shakers]),
    )

    onto = sparse.csr_array(basis)
    terms = [
        term._replace(arguments=[each._replace(in_space=each.in_space @ onto) for each in term.arguments])
        for term in structure.terms
    ]
    sensors = ports.sensors @ sparse.block_diag([onto, onto], format="csr")
    reduced = Ports(ports.actuators @ onto, sensors, ports.shakers, ports.accelerometers)
    return Reduction(VariationalSystem(terms, structure.step_s, structure.damping, reduced), omegas, basis, projection)


def stiffened(structure: VariationalSystem, factor: float) -> VariationalSystem:
    """With its potential energy times `factor`."""
    terms = [
        term if any(each.order for each in term.arguments) else term._replace(density=term.density.times(factor))
        for term in structure.terms
    ]
    return VariationalSystem(terms, structure.step_s, structure.damping, structure.ports)
