"""Which steps a scheme allows."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from dmctrl.core.types import Array
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.systems.factors import is_positive_definite
from dmctrl.systems.modes import row_sum_bound

_GROWTH = 1e-6  # a step; round-off moves a repeated eigenvalue about this far off the unit circle
_WIDEST_SEARCH, _PRECISION = 1e12, 1e-7
_MANY_COORDINATES, _SHORTFALLS = 2000, (1e-4, 1e-3, 1e-2)


class StepLimit:
    """For small motion about the coordinates `shape`, at the time `t`.

    A first-order density is stable while the kinetic part of the scheme's energy is positive. That is
    M - h^2 K / 4, for the stiffness K that is sampled at whole steps. One in u_tt is tested by its eigenvalues at zero.
    """

    def __init__(self, structure: VariationalSystem, shape: Array, t: float = 0.0) -> None:
        self._structure = structure
        self._by_power = _kinetic_by_power_of_step(structure, shape, t) if structure.stencil.reach == 1 else []

    def _row_sum_limit(self) -> float | None:
        """On a chain of lumped masses, row sums bound the frequencies as von Neumann's stability condition does."""
        if not self._by_power:
            return None
        mass, cross, stiffness = self._by_power[0], self._by_power[1], -4 * self._by_power[2]
        if sparse.triu(mass, 1).count_nonzero() or cross.count_nonzero() or sparse.triu(stiffness, 2).count_nonzero():
            return None
        if stiffness.diagonal().min() < 0:  # it makes a mode grow at any step, and so must not count
            return None
        bound = row_sum_bound(mass, stiffness)
        return 2 / math.sqrt(bound) if bound else math.inf

    def allows(self, step_s: float) -> bool:
        if not self._by_power:
            structure = self._structure
            return not grows(VariationalSystem(structure.terms, step_s, Damping(), structure.ports))
        if (limit := self._row_sum_limit()) is not None:
            return step_s <= limit * (1 + 1e-12)
        return self.has_positive_energy(step_s)

    def has_positive_energy(self, step_s: float) -> bool:
        """The sharp test, for a first-order density."""
        return is_positive_definite(sum(step_s**power * matrix for power, matrix in enumerate(self._by_power)))

    def largest(self) -> float:
        """In seconds. Infinite if there is no limit, and zero if no step is stable."""
        if (limit := self._row_sum_limit()) is not None:
            return limit
        return self._from_highest_mode() or _boundary(self.allows, self._structure.step_s)

    def _from_highest_mode(self) -> float | None:
        """On a large model, where each step of a bisection would take a factorisation. A little under the limit."""
        if not self._by_power or self._by_power[0].shape[0] < _MANY_COORDINATES or self._by_power[1].count_nonzero():
            return None
        mass, stiffness = self._by_power[0], -4 * self._by_power[2]
        start = np.random.default_rng(0).standard_normal(mass.shape[0])
        if not (is_positive_definite(mass) and stiffness.diagonal().max() > 0):
            return None
        (square,) = eigsh(stiffness, 1, mass, which="LA", v0=start, tol=_SHORTFALLS[0], return_eigenvectors=False)
        return next(filter(self.allows, (2 / math.sqrt(square) * (1 - margin) for margin in _SHORTFALLS)), None)


def grows(structure: VariationalSystem) -> bool:
    """Whether the linearised step has a growing solution. Dense."""
    return bool(np.abs(np.linalg.eigvals(structure.at_rest.explicit[0])).max() > 1 + _GROWTH)


def _kinetic_by_power_of_step(structure: VariationalSystem, shape: Array, t: float) -> list[sparse.csr_array]:
    size, moving = structure.coordinate_count, structure.vibration.moving
    hessian = sparse.csr_array((2 * size, 2 * size))
    for term in structure.terms:
        # An argument's share of the velocity is 1 for a rate, and otherwise h times its place's offset from mid-step.
        sampler = term.sampler(
            np.array([1.0, 0.0] if arg.order else [0.0, arg.in_time.get(1, 0.0) - 0.5]) for arg in term.arguments
        )
        with np.errstate(all="ignore"):
            curvature = term.density.hessian(term.by_order(2) @ np.concatenate([shape, 0 * shape]), t)
        hessian += sampler.T @ curvature @ sampler
    blocks = hessian[:size, :size], hessian[:size, size:] + hessian[size:, :size], hessian[size:, size:]
    return [block[moving][:, moving] for block in blocks]


def _boundary(allows: Callable[[float], bool], start: float) -> float:
    stable = unstable = start
    while allows(unstable):
        stable, unstable = unstable, 10 * unstable
        if unstable > _WIDEST_SEARCH * start:
            return math.inf
    while stable == unstable or not allows(stable):
        stable, unstable = stable / 10, stable
        if stable < start / _WIDEST_SEARCH:
            return 0.0
    while unstable > stable * (1 + _PRECISION):
        middle = math.sqrt(stable * unstable)
        stable, unstable = (middle, unstable) if allows(middle) else (stable, middle)
    return stable
