"""Small free vibration of a grid model in continuous time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh, splu

from dmctrl.errors import InputError
from dmctrl.types import Array

_DENSE_COORDINATES = 600
_MAX_COMPANION_SIZE = 2000
_ROUND_OFF, _DENSE_SHIFT = 1e-14, 1e-8  # of the largest omega^2
_CANCELLED = 1e-15  # a mode whose stiffness is this fraction of its terms' sizes is a rigid-body mode
_SINGULAR = 1e-13  # a pivot, with the matrix scaled to a unit diagonal


@dataclass(frozen=True)
class Modes:
    frequencies_hz: Array  # rising; zero for a rigid-body mode and for one that buckles
    amplitudes: Array  # coordinates x modes, complex where the model is gyroscopic
    growth: float  # 1/s, of the fastest-growing solution; zero if none grows


@dataclass(frozen=True)
class Vibration:
    """K q + G q' + M q'' = 0: the undamped model near rest. A density in u_tt adds two more derivatives."""

    coefficients: Sequence[sparse.csr_array]  # K, G, M and so on, for the coordinates that are `moving`
    moving: NDArray[np.bool]  # the others are held by shakers

    @staticmethod
    def holding(coefficients: Sequence[sparse.csr_array], held: NDArray[np.bool]) -> "Vibration":
        return Vibration([each[~held][:, ~held] for each in coefficients], ~held)

    @property
    def stiffness(self) -> sparse.csr_array:
        return self.coefficients[0]

    @property
    def mass(self) -> sparse.csr_array:
        return self.coefficients[2]

    @cached_property
    def _highest(self) -> float:
        """About the largest omega^2."""
        return row_sum_bound(self.mass, self.stiffness) or 1.0

    @cached_property
    def has_real_modes(self) -> bool:
        """So that each moves on its own, as a mass on a spring."""
        if len(self.coefficients) > 3:
            return False
        return bool(abs(self.coefficients[1]).max() <= math.sqrt(_ROUND_OFF * self._highest) * self.mass.max())

    def modes(self, count: int) -> Modes:
        """The lowest `count` modes, or all if there are fewer."""
        if self.has_real_modes:
            return self._symmetric_modes(min(count, self.mass.shape[0]), self._highest)
        return self._general_modes(count)

    def _with_held(self, shapes: Array) -> Array:
        amplitudes = np.zeros((len(self.moving), shapes.shape[1]), shapes.dtype)
        amplitudes[self.moving] = shapes
        return amplitudes

    def _symmetric_modes(self, count: int, highest: float) -> Modes:
        """By shift and invert, which keeps the low modes exact beside very stiff ones. `highest` is about omega^2."""
        size = self.mass.shape[0]
        shift = highest * (_DENSE_SHIFT if size <= _DENSE_COORDINATES else _ROUND_OFF)
        while not is_positive_definite(self.stiffness + shift / 2 * self.mass):
            shift *= 4
        if size <= _DENSE_COORDINATES:
            shifted = (self.stiffness + shift * self.mass).toarray()
            shapes = linalg.eigh(self.mass.toarray(), shifted, subset_by_index=(size - count, size - 1))[1]
        else:
            start = np.random.default_rng(0).standard_normal(size)  # fixed, for repeatable runs
            shapes = eigsh(self.stiffness.tocsc(), count, self.mass.tocsc(), sigma=-shift, v0=start)[1]
        shapes /= np.sqrt((shapes * (self.mass @ shapes)).sum(axis=0))
        squares = (shapes * (self.stiffness @ shapes)).sum(axis=0)
        noise = _CANCELLED * (np.abs(shapes) * (abs(self.stiffness) @ np.abs(shapes))).sum(axis=0) + _ROUND_OFF * shift
        order = np.argsort(squares)
        omega = np.sqrt(np.where(squares > noise, squares, 0.0))[order]
        growth = math.sqrt(-squares.min()) if (squares < -noise).any() else 0.0
        return Modes(omega / (2 * np.pi), self._with_held(shapes[:, order]), growth)

    def _general_modes(self, count: int) -> Modes:
        *lower, highest = self.coefficients
        size, total = highest.shape[0], len(lower) * highest.shape[0]
        if total > _MAX_COMPANION_SIZE:
            raise InputError(
                "the modes of a density that couples u_t with u_x, or holds u_tt, are limited to "
                f"{_MAX_COMPANION_SIZE // len(lower)} nodes x fields. Use fewer."
            )
        highest_rate = -linalg.solve(highest.toarray(), sparse.hstack(lower).toarray())
        roots, vectors = linalg.eig(np.vstack([np.eye(total - size, total, size), highest_rate]))
        noise = math.sqrt(_ROUND_OFF) * (np.abs(roots).max() or 1.0)
        lowest = np.argsort(roots.imag)[total // 2 :][:count]  # one of each conjugate pair
        omega = np.where(roots.imag > noise, roots.imag, 0.0)[lowest]
        growth = float(roots.real.max()) if roots.real.max() > 10 * noise else 0.0
        return Modes(omega / (2 * np.pi), self._with_held(vectors[:size, lowest]), growth)


def _pivots(matrix: sparse.csr_array, symmetric: bool) -> Array | None:
    """Those of the matrix scaled by its diagonal, or by its rows. None if it cannot be factorised that way."""
    sizes = np.abs(matrix.diagonal()) if symmetric else abs(matrix).sum(axis=1)
    if not ((sizes > 0) & (sizes < np.inf)).all():
        return None
    scale = sparse.diags_array(sizes**-0.5)
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    try:
        factors = splu((scale @ matrix @ scale).tocsc(), **(options if symmetric else {}))
    except RuntimeError:
        return None
    return None if symmetric and not np.array_equal(factors.perm_r, factors.perm_c) else factors.U.diagonal()


def is_positive_definite(matrix: sparse.csr_array) -> bool:
    """By the signs of the pivots of a symmetric factorisation (Sylvester's law of inertia)."""
    return (pivots := _pivots(matrix, symmetric=True)) is not None and bool((pivots > _SINGULAR).all())


def is_regular(matrix: sparse.csr_array) -> bool:
    return (pivots := _pivots(matrix, symmetric=False)) is not None and bool((np.abs(pivots) > _SINGULAR).all())


def row_sum_bound(mass: sparse.csr_array, stiffness: sparse.csr_array) -> float:
    """Gershgorin's bound on omega^2 for one field with a lumped mass; its order of magnitude for any other."""
    return float((abs(stiffness).sum(axis=1) / mass.diagonal()).max())
