"""A structure in a few of its modes, linearised, or with another stiffness."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import SuperLU, splu

from dmctrl.core.types import Array
from dmctrl.mechanics.action import SampledTerm, gathered
from dmctrl.mechanics.structure import Ports
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.symbolic.site_density import SiteDensity
from dmctrl.systems.equations import Density
from dmctrl.systems.modes import BATCHES, Vibration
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
    vibration = structure.vibration
    basis, projection = modal_basis(vibration, structure.coefficients[0], count)
    ports = structure.ports.with_flexibility(ResidualFlexibility(vibration)(structure.ports, count))
    return Reduction(
        on_basis(structure, basis, ports), 2 * np.pi * vibration.modes(count).frequencies_hz, basis, projection
    )


def on_basis(structure: VariationalSystem, basis: Array, ports: Ports) -> VariationalSystem:
    """In the coordinates that `basis` takes to its own, which `ports` are on."""
    terms = [_projected(term, basis) for term in structure.terms]
    dampers = None if structure.dampers is None else sparse.csr_array(basis.T @ structure.dampers @ basis)
    return VariationalSystem(terms, structure.step_s, structure.damping, ports.on(basis), dampers)


class ResidualFlexibility:
    """The modes that are left out follow a force at once, as far as the kept ones can tell.

    Without their static share, a sensor beside an actuator would be far off. A rate gets none of it: at the sample rate
    that would be far more than those modes can give.
    """

    def __init__(self, vibration: Vibration) -> None:
        self._vibration = vibration

    def __call__(self, ports: Ports, count: int) -> Array:
        """Sensors x inputs, of the modes above the lowest `count`."""
        vibration, moving = self._vibration, self._vibration.moving
        if count >= moving.sum() or not ports.flexibility.size:
            return 0 * ports.flexibility
        count = max(count, int((vibration.modes(BATCHES[0]).frequencies_hz == 0).sum()))
        shapes, forces = vibration.modes(count).amplitudes[moving], ports.actuators.T.toarray()[moving]
        unbalanced = forces - vibration.mass @ (shapes @ (shapes.T @ forces))
        return ports.sensors[:, np.flatnonzero(moving)] @ self._factors.solve(unbalanced)

    @cached_property
    def _factors(self) -> SuperLU:
        """A weak spring under every mass keeps it regular for a structure that is free to drift, or that buckles."""
        vibration, modes = self._vibration, self._vibration.modes(BATCHES[0])
        softest = (modes.frequencies_hz[0] == 0) * 1e-6 * (2 * np.pi * modes.frequencies_hz.max() or 1.0) ** 2
        return splu((vibration.stiffness + (softest + 2 * modes.growth**2) * vibration.mass).tocsc())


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
    return structure.rest_or_zero[: structure.coordinate_count]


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


def stiffened(structure: VariationalSystem, factor: float, flexibility: float) -> VariationalSystem:
    """With its potential energy times `factor`, and the static share of the modes that it lacks times `flexibility`."""
    terms = [
        term if any(arg.order for arg in term.arguments) else term._replace(density=term.density.times(factor))
        for term in structure.terms
    ]
    ports = structure.ports._replace(flexibility=flexibility * structure.ports.flexibility)
    return VariationalSystem(terms, structure.step_s, structure.damping, ports, structure.dampers)
