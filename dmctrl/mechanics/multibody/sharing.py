"""Eliminating what bodies share, which is linear in the unknowns y. What is left are the natural coordinates z."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.forms import independent_rows

_RANK = 1e-9
_ROUND_OFF = 1e-13
_LONGEST_LEVER = 500.0


def _spanning(motions: Array, named: int) -> NDArray[np.intp]:
    """Rows that fix all the others: those of the first so many, and then the plainest of the rest."""
    chosen, basis = independent_rows(motions[:named], 1e-3 / np.sqrt(len(motions)))
    left = motions @ linalg.qr(basis.T)[0][:, len(chosen) :] if 0 < len(chosen) < motions.shape[1] else motions.copy()
    while len(chosen) < motions.shape[1]:
        lengths = np.sqrt(np.einsum("ij,ij->i", left, left))
        chosen.append(at := int(np.argmax(lengths > 0.6 * lengths.max())))
        rows = np.flatnonzero(shares := left @ left[at] / lengths[at] ** 2)
        left[rows] -= np.outer(shares[rows], left[at])
    return np.sort(np.array(chosen, dtype=np.intp))


class Sharing:
    """links (y, 1) = 0. It is solved for each group of unknowns that no link joins to another, such as one axis."""

    def __init__(self, links: sparse.csr_array, units: Array, named: int) -> None:
        """The first `named` unknowns are kept if they can be."""
        self._links, right = links[:, :-1], -links[:, [-1]].toarray()[:, 0]
        matrix, nearest, blocks = sparse.csr_array(self._links * units), np.zeros(len(units)), []
        groups = connected_components(abs(matrix).T @ abs(matrix), directed=False)[1]
        is_linked, self._independent = abs(matrix).sum(axis=0) > 0, list[int]()
        for group in np.unique(groups[is_linked]):
            columns = np.flatnonzero(groups == group)
            rows = np.flatnonzero(abs(matrix[:, columns]).sum(axis=1))
            ways, triangle, order = linalg.qr(matrix[rows][:, columns].toarray().T, pivoting=True)
            rank = int((np.abs(triangle.diagonal()) > _RANK * np.abs(triangle[0, 0])).sum())
            self._independent += rows[order[:rank]].tolist()
            shares = linalg.solve_triangular(triangle[:rank, :rank], right[rows[order[:rank]]], trans="T")
            nearest[columns] = ways[:, :rank] @ shares
            blocks.append(block := np.zeros((len(units), len(columns) - rank)))
            block[columns] = ways[:, rank:]
        self.gap = float(np.abs(matrix @ nearest - right).max(initial=0))  # m
        motions = np.hstack([np.arange(len(units))[:, None] == np.flatnonzero(~is_linked), *blocks])
        for preferred in (named, 0):  # two axes that are nearly parallel would fix their body only by a long lever
            self.kept = _spanning(motions, preferred)
            spread = np.linalg.solve(motions[self.kept].T, motions.T).T
            if np.abs(spread).max(initial=0) < _LONGEST_LEVER:
                break
        # (y, 1) = to_all (z, 1). Round-off must not blur what is exactly shared.
        self.to_all = linalg.block_diag(spread * units[:, None] / units[self.kept], 1.0)
        self.to_all[:-1, -1] = units * (nearest - spread @ nearest[self.kept])
        exact = np.rint(self.to_all)
        self.to_all = np.where(np.abs(self.to_all - exact) < _ROUND_OFF, exact, self.to_all)

    @cached_property
    def _factors(self) -> tuple[sparse.csr_array, SuperLU, Array]:
        """Of the independent links; and an orthonormal basis of the forces in all of them that cancel."""
        rows, count = self._links[self._independent], self._links.shape[0]
        factors, repeats = splu((rows @ rows.T).tocsc()), np.setdiff1d(np.arange(count), self._independent)
        cancelling = -1.0 * (np.arange(count)[:, None] == repeats)
        cancelling[self._independent] = factors.solve((rows @ self._links[repeats].T).toarray())
        return rows, factors, np.linalg.qr(cancelling)[0]

    def forces(self, generalised: Array) -> Array:
        """The least in the links that come to those on y. One row an instant."""
        rows, factors, cancelling = self._factors
        forces = np.zeros((len(generalised), self._links.shape[0]))
        forces[:, self._independent] = factors.solve(rows @ generalised.T).T
        return forces - forces @ cancelling @ cancelling.T
