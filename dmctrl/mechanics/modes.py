"""Small free vibration of a grid model in continuous time, and the step that it allows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh, splu

from dmctrl.errors import InputError
from dmctrl.types import Array

_DENSE_COORDINATES = 600
_MAX_GYROSCOPIC_COORDINATES = 1000
# An eigenvalue omega^2 below this fraction of the largest is round-off on a rigid-body mode.
_ROUND_OFF = 1e-14


@dataclass(frozen=True)
class Modes:
    frequencies_hz: Array  # rising; zero for a rigid-body mode and for one that buckles
    amplitudes: Array  # coordinates x modes, complex where the model is gyroscopic
    any_grows: bool


@dataclass(frozen=True)
class Vibration:
    """M q'' + G q' + K q = 0: the undamped model near u = 0."""

    mass: sparse.csr_array
    gyroscopic: sparse.csr_array
    stiffness: sparse.csr_array

    def modes(self, count: int) -> Modes:
        """The lowest `count` modes, or all if there are fewer."""
        count = min(count, self.mass.shape[0])
        noise = _ROUND_OFF * (_row_sum_bound(self.mass, self.stiffness) or 1.0)
        if abs(self.gyroscopic).max() > math.sqrt(noise) * self.mass.max():
            return self._gyroscopic_modes(count, noise)
        if self.mass.shape[0] <= _DENSE_COORDINATES:
            squares, shapes = linalg.eigh(self.stiffness.toarray(), self.mass.toarray(), subset_by_index=(0, count - 1))
        else:
            shift = -noise
            while not is_positive_definite(self.stiffness - shift * self.mass):
                shift *= 4
            start = np.random.default_rng(0).standard_normal(self.mass.shape[0])  # fixed, for repeatable runs
            squares, shapes = eigsh(self.stiffness.tocsc(), count, self.mass.tocsc(), sigma=shift, v0=start)
        order = np.argsort(squares)
        omega = np.sqrt(np.where(squares > noise, squares, 0.0))[order]
        return Modes(omega / (2 * np.pi), shapes[:, order], any_grows=bool(squares.min() < -noise))

    def _gyroscopic_modes(self, count: int, noise: float) -> Modes:
        size = self.mass.shape[0]
        if size > _MAX_GYROSCOPIC_COORDINATES:
            raise InputError(
                f"the modes of a density that couples u_t with u_x are limited to "
                f"{_MAX_GYROSCOPIC_COORDINATES} nodes. Use fewer."
            )
        forces = sparse.hstack([self.stiffness, self.gyroscopic]).toarray()
        roots, vectors = linalg.eig(
            np.vstack([np.eye(size, 2 * size, size), -linalg.solve(self.mass.toarray(), forces)])
        )
        lowest = np.argsort(roots.imag)[size : size + count]  # one of each conjugate pair
        omega = np.where(roots.imag**2 > noise, roots.imag, 0.0)[lowest]
        return Modes(omega / (2 * np.pi), vectors[:size, lowest], bool(roots.real.max() > 10 * math.sqrt(noise)))

    def fundamental_hz(self) -> float:
        """The lowest frequency that is not zero; zero if nothing vibrates."""
        frequencies = self.modes(10).frequencies_hz
        return float(next(iter(frequencies[frequencies > 0]), 0.0))


def is_positive_definite(matrix: sparse.csr_array) -> bool:
    """By the signs of the pivots of a symmetric factorisation (Sylvester's law of inertia)."""
    try:
        factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return bool(np.array_equal(factors.perm_r, factors.perm_c) and (factors.U.diagonal() > 0).all())


def largest_stable_step(mass: sparse.csr_array, explicit_stiffness: sparse.csr_array) -> float:
    """The largest h (s) with M - h^2 K / 4 positive, for the stiffness K that is sampled at whole steps.

    With a lumped mass the row sums bound the frequencies as von Neumann's condition does, which for the
    string is eq. (18) exactly. Otherwise the limit is found by bisection.
    """
    # A negative stiffness makes a mode grow at any step, so it sets no limit.
    softening = sparse.diags_array(np.minimum(explicit_stiffness.diagonal(), 0))
    bound = _row_sum_bound(mass, explicit_stiffness - softening)
    if bound == 0:
        return math.inf
    step = 2 / math.sqrt(bound)
    if mass.count_nonzero() == mass.shape[0]:
        return step
    stable, unstable = step * 1e-6, step * 1e6
    for _ in range(40):
        step = math.sqrt(stable * unstable)
        if is_positive_definite(mass - step**2 / 4 * explicit_stiffness):
            stable = step
        else:
            unstable = step
    return stable


def _row_sum_bound(mass: sparse.csr_array, stiffness: sparse.csr_array) -> float:
    """Gershgorin's bound on omega^2 for a lumped mass; its order of magnitude for any other."""
    return float((abs(stiffness).sum(axis=1) / mass.diagonal()).max())
