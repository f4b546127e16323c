"""Large sparse mass and stiffness matrices: their lowest modes, and the static share of the others."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh, splu

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.structure import NamedPort
from dmctrl.systems.factors import definite_solver

_ROUNDING = 1e-6  # of an entry, in an export with few digits
_CANCELLED = 1e-15  # a mode whose stiffness is this fraction of its terms' sizes is a rigid-body mode
_GAP = 1e-3  # in omega^2, from modes that only rounding keeps from being rigid to the next
_SHIFTS = (1e-12, 1e-10, 1e-8, 1e-6)  # of a typical element's omega^2
_DENSE_MASSES, _NO_MASS = 600, 1e-10
_WIDEST = 1e-7  # the least ratio of two omega^2 that one shift resolves
_PENALTY = 1e10  # times a typical stiffness
_GROUNDED = 1e-4  # the least share of huge springs that resists any motion
_ORDINARY_DECADES = 4  # of stiffness over mass, from the median
_SAME = 1e-7  # of omega^2: modes this close have one frequency


def check_symmetric(matrix: sparse.csr_array, name: str) -> None:
    uneven, sizes = sparse.coo_array(matrix - matrix.T), np.sqrt(np.abs(matrix.diagonal()))
    excess = np.abs(uneven.data) - _ROUNDING * sizes[uneven.row] * sizes[uneven.col]
    if excess.max(initial=0) > 0:
        row, column = (int(places[excess.argmax()]) for places in uneven.coords)
        is_triangle = not (sparse.triu(matrix, 1).nnz and sparse.tril(matrix, -1).nnz)
        fix = (
            "Export both triangles, or mark the file symmetric."
            if is_triangle
            else "Leave out its gyroscopic part."
            if name == "damping"
            else "Export it before any row is replaced."
        )
        raise InputError(
            f"the {name} matrix is not symmetric: it has {matrix[row, column]:g} at ({row + 1}, {column + 1}) and "
            f"{matrix[column, row]:g} at ({column + 1}, {row + 1}). {fix}"
        )


def check_semidefinite(matrix: sparse.csr_array, name: str) -> None:
    diagonal, sums = matrix.diagonal(), abs(matrix).sum(axis=1)
    if (wrong := np.flatnonzero((diagonal <= 0) & (sums > 0))).size:
        where = f"it has {diagonal[wrong[0]]:g} on its diagonal at {wrong[0] + 1}"
    elif (2 * diagonal >= sums).all() or definite_solver(
        matrix + sparse.diags_array(np.where(sums > 0, _ROUNDING * diagonal, 1.0))
    ):  # Gershgorin's discs, which spare a lumped matrix the factorisation
        return
    else:
        where = "it has a negative eigenvalue"
    raise InputError(
        f"the {name} matrix is not positive semidefinite: {where}. Check its signs, and export it without Lagrange "
        "multipliers."
    )


def _penalty_supports(masses: Array, stiffness: sparse.csr_array) -> NDArray[np.bool_]:
    """A huge spring holds a degree of freedom only if it goes to the ground, and is not huge by its unit alone."""
    springs = stiffness.diagonal()
    is_held = springs > _PENALTY * np.median(springs[springs > 0] if (springs > 0).any() else 0)
    if (vibrates := (masses > 0) & (springs > 0)).any():  # on a fine mesh, N/m dwarfs N m/rad, and so do the masses
        decades = np.log10(springs[vibrates] / masses[vibrates])
        is_held[vibrates] &= np.abs(decades - np.median(decades)) > _ORDINARY_DECADES
    rows = np.flatnonzero(is_held)
    among = stiffness[rows][:, rows]
    if rows.size and not definite_solver(among - sparse.diags_array(_GROUNDED * springs[rows])):
        ties = sparse.triu(among, 1, "coo")
        one, other = (rows[places[np.abs(ties.data).argmax()]] + 1 for places in ties.coords)
        raise InputError(
            f"the stiffness matrix ties degrees of freedom {one} and {other} by a spring of over {_PENALTY:.0e} times "
            "the median, which rounds the other springs away. Eliminate the tie before you export, or soften it."
        )
    return is_held


class FiniteElements:
    """The mass may be singular, and the structure free to drift.

    Exports mark a support in several ways: by empty rows, by a row of the identity, or by a huge spring.
    """

    def __init__(self, mass: sparse.csr_array, stiffness: sparse.csr_array, count: int) -> None:
        """It finds the lowest `count` modes, or all if there are fewer."""
        masses, springs = mass.diagonal(), stiffness.diagonal()
        is_alone = (np.diff(mass.indptr) == (masses != 0)) & (np.diff(stiffness.indptr) == (springs != 0))
        self.is_held = is_alone & (((masses == 0) & np.isin(springs, (0, 1))) | ((masses == 1) & (springs == 1)))
        self.is_held &= not is_alone.all() or not masses.all()
        self.is_held |= _penalty_supports(masses, stiffness)
        self.mass, self._stiffness = mass, stiffness[~self.is_held][:, ~self.is_held]
        self._mass = mass[~self.is_held][:, ~self.is_held]
        if not self._mass.nnz:
            raise InputError("the mass matrix is zero wherever the structure can move. Export it with its densities.")
        self._shift = 0.0
        self.squares, shapes = self._modes(count)  # omega^2
        self.shapes = np.zeros((len(masses), len(self.squares)))  # at unit modal mass
        self.shapes[~self.is_held] = shapes
        self._static: dict[str, Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_divide"}

    @cached_property
    def _divide(self) -> Callable[[Array], Array]:
        """By the stiffness, with the weakest spring under every mass that makes it regular."""
        masses, springs = self._mass.diagonal(), self._stiffness.diagonal()
        typical = float(np.median(springs[masses > 0] / masses[masses > 0])) or 1.0
        for shift in _SHIFTS:
            if divide := definite_solver(self._stiffness + shift * typical * self._mass):
                self._shift = shift * typical
                return divide
        check_semidefinite(self._stiffness, "stiffness")
        raise InputError(
            "the stiffness matrix is not definite: some motion has neither stiffness nor mass. "
            "Hold that motion, such as a plate's drilling rotations, and export both matrices again."
        )

    def _modes(self, count: int) -> tuple[Array, Array]:
        mass, stiffness, divide = self._mass, self._stiffness, self._divide
        massive = np.flatnonzero(mass.diagonal())
        if len(massive) <= max(_DENSE_MASSES, 3 * count):
            scale = mass.diagonal()[massive] ** -0.5
            sizes = linalg.eigvalsh(mass[massive][:, massive].toarray() * scale * scale[:, None])
            basis, count = self._condensed(massive), min(count, int((sizes > _NO_MASS * sizes[-1]).sum()))
        else:
            squares, basis = self._lanczos(count, divide, self._shift)
            if squares.min() < _WIDEST * squares.max():  # rigid-body modes have swamped the others' digits
                shift = _WIDEST**0.5 * squares.max()
                basis = self._lanczos(count, definite_solver(stiffness + shift * mass) or divide, shift)[1]
        small_mass, small_stiffness = (basis.T @ (matrix @ basis) for matrix in (mass, stiffness))
        shift = self._shift + 1e-8 * np.abs(small_stiffness.diagonal() / small_mass.diagonal()).max()
        shapes = basis @ linalg.eigh(small_mass, small_stiffness + 2 * shift * small_mass)[1][:, ::-1][:, :count]
        shapes /= np.sqrt((shapes * (mass @ shapes)).sum(axis=0))
        squares = self._without_rounding((shapes * (stiffness @ shapes)).sum(axis=0), shapes)
        return squares, repeatable(squares, shapes, mass)

    def _lanczos(self, count: int, divide: Callable[[Array], Array], shift: float) -> tuple[Array, Array]:
        mass = self._mass
        start = divide(mass @ _fixed_vectors(mass.shape[0], 1)[:, 0])
        inverse = LinearOperator(mass.shape, divide, dtype=float)
        try:
            return eigsh(self._stiffness, count, mass, sigma=-shift, v0=start, OPinv=inverse, tol=1e-11)
        except ArpackError:
            raise InputError(f"the search for {count} modes failed. Give fewer as model.modes.") from None

    def _condensed(self, massive: NDArray[np.intp]) -> Array:
        """Guyan's shapes, which span every mode: what has no mass follows the rest statically."""
        basis = np.zeros((self._mass.shape[0], len(massive)))
        basis[massive, np.arange(len(massive))] = 1
        if (light := np.flatnonzero(self._mass.diagonal() == 0)).size:
            rows = self._stiffness[light]
            basis[light] = -splu(rows[:, light].tocsc()).solve(rows[:, massive].toarray())
        return basis

    def _without_rounding(self, squares: Array, shapes: Array) -> Array:
        """Zero for a rigid-body mode. A file with few digits gives one a small stiffness, of either sign."""
        sizes = (np.abs(shapes) * (abs(self._stiffness) @ np.abs(shapes))).sum(axis=0)
        precision, is_rigid = _precision(self._stiffness.diagonal()), np.abs(squares) <= _CANCELLED * sizes
        for first in range(1, len(squares)):
            lower = np.abs(squares[:first])
            if (lower <= precision * sizes[:first]).all() and lower.max() <= _GAP * squares[first]:
                is_rigid[:first] = True
        if (squares[~is_rigid] < 0).any():
            raise InputError(
                f"the stiffness matrix is not positive semidefinite: a mode has omega^2 = {squares.min():.3g}. "
                "Check its signs, and export it with all its digits."
            )
        return np.maximum.accumulate(np.where(is_rigid, 0.0, squares))

    def residual(self, key: str, load: Callable[[], Array]) -> Array:
        """The static response of the modes that are left out, to the `load` that `key` names."""
        if key not in self._static:
            self._static[key] = self.left_out(load())
        return self._static[key]

    def left_out(self, load: Array) -> Array:
        """The same, and not kept."""
        moving, shapes, response = ~self.is_held, self.shapes[~self.is_held], np.zeros(len(load))
        whole = self._divide(load[moving] - self._mass @ (shapes @ (load[moving] @ shapes)))
        response[moving] = whole - shapes @ ((self._mass @ whole) @ shapes)
        return response


def _precision(entries: Array) -> float:
    """The rounding error of numbers that were written with 5 to 13 digits. Shorter ones were typed, and are exact."""
    sample = entries[:: max(len(entries) // 200, 1)].tolist()
    digits = max((len(f"{abs(entry):.14e}".partition("e")[0].rstrip("0")) - 1 for entry in sample), default=0)
    return 10.0 ** (1 - digits) if 5 <= digits <= 13 else 0.0


def _fixed_vectors(size: int, count: int) -> Array:
    return np.cos(np.outer(np.arange(1, size + 1) ** 2.0, np.sqrt(np.arange(count) + math.pi)))


def repeatable(squares: Array, shapes: Array, mass: sparse.csr_array) -> Array:
    """Signs, and a choice among modes of one frequency, that every computer agrees on. Stored plans need that."""
    for same in np.split(np.arange(len(squares)), np.flatnonzero(np.diff(squares) > _SAME * squares[1:]) + 1):
        turn, triangle = linalg.qr(shapes[:, same].T @ (mass @ _fixed_vectors(len(shapes), len(same))))
        shapes[:, same] = shapes[:, same] @ turn * np.where(triangle.diagonal() < 0, -1, 1)
    return shapes


class StaticCorrection:
    """A Residual. A port's `place` is its degree of freedom, from 1."""

    def __init__(self, elements: FiniteElements, influence: Array | None, mass: float, stiffness: float) -> None:
        """The last two are factors on those matrices."""
        self._elements, self._influence, self._mass, self._stiffness = elements, influence, mass, stiffness

    def __call__(self, sensor: NamedPort, port: NamedPort) -> float:
        elements = self._elements
        if port.kind == "base":
            response = self._mass * elements.residual("base", lambda: -(elements.mass @ self._influence))
        elif port.place:
            response = elements.residual(port.place, lambda: np.eye(1, len(elements.shapes), int(port.place) - 1)[0])
        else:
            return 0.0
        return float(response[int(sensor.place) - 1]) / self._stiffness
