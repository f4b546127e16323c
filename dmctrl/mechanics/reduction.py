"""A structure in a few of its modes, linearised, or with another stiffness."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from dmctrl.core.types import Array
from dmctrl.mechanics.action import SampledTerm, gathered
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.symbolic.site_density import SiteDensity
from dmctrl.systems.equations import Density
from dmctrl.systems.modes import Vibration
from dmctrl.systems.quadratic_density import QuadraticDensity

_MOST_COUPLINGS = 12_000_000  # about 1.5 GB while the Jacobian's pattern is worked out


class Reduction(NamedTuple):
    """Its coordinates are the modes' amplitudes, at unit modal mass, and then each shaker's displacement."""

    structure: VariationalSystem
    omegas: Array  # rad/s
    basis: Array  # its coordinates to the whole structure's
    projection: Array  # and back
    origin: Array | None = None  # the whole structure's state where these are zero, if that is not zero too


def reduce(structure: VariationalSystem, count: int) -> Reduction:
    """The lowest `count` modes. For a linear model they move exactly as they do in the whole one.

    A nonlinear one that is too large for that is linearised first.
    """
    return _lowest_modes(structure if _can_stay_nonlinear(structure, count) else linearised(structure), count)


def modal_basis(vibration: Vibration, stiffness: sparse.csr_array, count: int) -> tuple[Array, Array]:
    """A Reduction's `basis` and `projection`. `stiffness` covers the shakers' coordinates too."""
    modes, moving = vibration.modes(count), vibration.moving
    shapes, omegas = modes.amplitudes, 2 * np.pi * modes.frequencies_hz
    # A shaker carries the structure's static shape with it, so that few modes are needed beside it.
    carried = np.zeros((len(moving), (~moving).sum()))
    carried[~moving] = np.eye(carried.shape[1])
    on_shakers, on_modes = carried.T.copy(), np.zeros(shapes.T.shape)
    if carried.size:
        softest = (omegas[0] == 0) * omegas.max() ** 2 * 1e-6  # for what may turn about the shaker
        pulled = stiffness[moving] @ carried
        carried[moving] = -splu((vibration.stiffness + softest * vibration.mass).tocsc()).solve(pulled)
    on_modes[:, moving] = shapes[moving].T @ vibration.mass
    return np.hstack([shapes, carried]), np.vstack([on_modes - on_modes @ carried @ on_shakers, on_shakers])


def _lowest_modes(structure: VariationalSystem, count: int) -> Reduction:
    basis, projection = modal_basis(structure.vibration, structure.coefficients[0], count)
    terms = [_projected(term, basis) for term in structure.terms]
    dampers = None if structure.dampers is None else sparse.csr_array(basis.T @ structure.dampers @ basis)
    reduced = VariationalSystem(terms, structure.step_s, structure.damping, structure.ports.on(basis), dampers)
    return Reduction(reduced, 2 * np.pi * structure.vibration.modes(count).frequencies_hz, basis, projection)


def _projected(term: SampledTerm[Density], basis: Array) -> SampledTerm[Density]:
    if isinstance(density := term.density, QuadraticDensity):
        blocks, same = linalg.block_diag(*[basis] * len(term.arguments)), sparse.eye_array(len(basis.T), format="csr")
        matrix = blocks.T @ (density.matrix @ blocks)
        density = QuadraticDensity(sparse.csr_array((matrix + matrix.T) / 2), density.load @ blocks)
        return SampledTerm(density, [arg._replace(in_space=same) for arg in term.arguments], term.centre)
    arguments = [arg._replace(in_space=sparse.csr_array(arg.in_space @ basis)) for arg in term.arguments]
    return term._replace(arguments=arguments)


def _can_stay_nonlinear(structure: VariationalSystem, count: int) -> bool:
    """In so many modes, every site couples each of them with each other."""
    densities = (term.density for term in structure.terms if isinstance(term.density, SiteDensity))
    pairs = sum(density.sites * len(density.pairs) for density in densities)
    return pairs * min(count, structure.coordinate_count) ** 2 <= _MOST_COUPLINGS


def _rest(structure: VariationalSystem) -> Array:
    size = structure.coordinate_count
    return np.zeros(size) if structure.rest is None else structure.rest[:size]


def linearised(structure: VariationalSystem) -> VariationalSystem:
    """At rest, and at t = 0."""
    if structure.is_linear:
        return structure
    terms = gathered(structure.terms, _rest(structure))
    return VariationalSystem(terms, structure.step_s, structure.damping, structure.ports, structure.dampers)


def nonlinear_terms(structure: VariationalSystem, basis: Array) -> list[SampledTerm[Density]]:
    """What `linearised` leaves out, in the coordinates of `basis`. Nothing, if they are too many for that."""
    if not _can_stay_nonlinear(structure, basis.shape[1]):
        return []
    terms = [term for term in structure.terms if not term.density.is_linear]
    terms += [term._replace(density=term.density.times(-1.0)) for term in gathered(terms, _rest(structure))]
    return [_projected(term, basis) for term in terms]


def restepped(structure: VariationalSystem, step_s: float) -> VariationalSystem:
    return VariationalSystem(structure.terms, step_s, structure.damping, structure.ports, structure.dampers)


def stiffened(structure: VariationalSystem, factor: float) -> VariationalSystem:
    """With its potential energy times `factor`."""
    terms = [
        term if any(arg.order for arg in term.arguments) else term._replace(density=term.density.times(factor))
        for term in structure.terms
    ]
    return VariationalSystem(terms, structure.step_s, structure.damping, structure.ports, structure.dampers)
