"""Small free vibration of a grid model in continuous time."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.systems.factors import definite_solver
from dmctrl.systems.memo import Memo

BATCHES = 10, 150  # of modes: those that are reported, and those that stand for a large model
_DENSE_COORDINATES = 600
_MAX_COMPANION_SIZE = 2000
_ROUND_OFF, _DENSE_SHIFT = 1e-14, 1e-8  # of the largest omega^2
_CANCELLED = 1e-15  # a mode whose stiffness is this fraction of its terms' sizes is a rigid-body mode


@dataclass(frozen=True)
class Modes:
    frequencies_hz: Array  # rising; zero for a rigid-body mode and for one that buckles
    amplitudes: Array  # coordinates x modes, complex where the model is gyroscopic
    growth: float  # 1/s, of the fastest-growing solution; zero if none grows

    @property
    def fundamental(self) -> float:
        """The lowest omega (rad/s) of those that vibrate, or zero if none does."""
        return 2 * math.pi * float(self.frequencies_hz[self.frequencies_hz > 0][:1].sum())


# Rigs that differ only in their channels or their control, as a sweep's do, share their modes.
_SHARED = Memo[Modes](8)  # a converged plate's take 11 MB


@dataclass(frozen=True)
class Vibration:
    """K q + G q' + M q'' = 0: the undamped model near rest. A density in u_tt adds two more derivatives."""

    coefficients: Sequence[sparse.csr_array]  # K, G, M and so on, for the coordinates that are `moving`
    moving: NDArray[np.bool]  # the others are held by shakers
    _batches: dict[int, Modes] = field(default_factory=dict)

    @staticmethod
    def holding(coefficients: Sequence[sparse.csr_array], held: NDArray[np.bool]) -> "Vibration":
        if not held.any():
            return Vibration(list(coefficients), ~held)
        return Vibration([matrix[~held][:, ~held] for matrix in coefficients], ~held)

    @property
    def stiffness(self) -> sparse.csr_array:
        return self.coefficients[0]

    @property
    def mass(self) -> sparse.csr_array:
        return self.coefficients[2]

    def without_gyroscopy(self) -> "Vibration":
        K, G, M = self.coefficients
        return Vibration([K, 0 * G, M], self.moving)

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
        """The lowest `count` modes, or all if there are fewer.

        They are found in batches of fixed sizes, and kept. So they never depend on what was asked for before.
        """
        batch = next((size for size in BATCHES if size >= count), count)
        if batch not in self._batches:
            self._batches[batch] = _SHARED.get((self._digest(), batch), lambda: self._lowest(batch))
        modes = self._batches[batch]
        return Modes(modes.frequencies_hz[:count], modes.amplitudes[:, :count], modes.growth)

    def _lowest(self, count: int) -> Modes:
        modes = self._symmetric_modes(count) if self.has_real_modes else self._general_modes(count)
        modes.frequencies_hz.flags.writeable = modes.amplitudes.flags.writeable = False
        return modes

    def _digest(self) -> bytes:
        matrices = map(sparse.csr_array, self.coefficients)
        parts = (part for matrix in matrices for part in (matrix.data, matrix.indices, matrix.indptr))
        return hashlib.sha256(b"".join(b"%d:" % len(part) + part.tobytes() for part in (*parts, self.moving))).digest()

    def _with_held(self, shapes: Array) -> Array:
        amplitudes = np.zeros((len(self.moving), shapes.shape[1]), shapes.dtype)
        amplitudes[self.moving] = shapes
        return amplitudes

    def _symmetric_modes(self, count: int) -> Modes:
        """By shift and invert, which keeps the low modes exact beside very stiff ones."""
        size = self.mass.shape[0]
        count, is_dense = min(count, size), size <= max(_DENSE_COORDINATES, 2 * count)
        shift = self._highest * (_DENSE_SHIFT if is_dense else _ROUND_OFF)
        mass, stiffness = (matrix.toarray() if is_dense else matrix for matrix in (self.mass, self.stiffness))
        while (divide := definite_solver(stiffness + shift * mass)) is None:
            shift *= 4
        if is_dense:
            wanted = size - count, size - 1
            shapes = linalg.eigh(mass, stiffness + 2 * shift * mass, subset_by_index=wanted)[1]
        else:
            start = np.random.default_rng(0).standard_normal(size)  # fixed, for repeatable runs
            inverse = LinearOperator(mass.shape, divide, dtype=float)
            shapes = eigsh(stiffness, count, mass, sigma=-shift, v0=start, OPinv=inverse)[1]
        shapes /= np.sqrt((shapes * (self.mass @ shapes)).sum(axis=0))
        squares = (shapes * (self.stiffness @ shapes)).sum(axis=0)
        noise = _CANCELLED * (np.abs(shapes) * (abs(stiffness) @ np.abs(shapes))).sum(axis=0) + _ROUND_OFF * shift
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


def row_sum_bound(mass: sparse.csr_array, stiffness: sparse.csr_array) -> float:
    """Gershgorin's bound on omega^2 for one field with a lumped mass; its order of magnitude for any other."""
    return float((abs(stiffness).sum(axis=1) / mass.diagonal()).max())
