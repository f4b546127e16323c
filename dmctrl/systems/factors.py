"""Sparse factorisations, and what their pivots tell."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from dmctrl.core.types import Array

_SINGULAR = 1e-13  # a pivot, with the matrix scaled to a unit diagonal
_ON_THE_DIAGONAL = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}


def definite_solver(matrix: sparse.csr_array | Array) -> Callable[[Array], Array] | None:
    """It divides a vector by a symmetric matrix. None unless that is positive definite, by Sylvester's law."""
    if (scale := _scale(matrix.diagonal())) is None:
        return None
    if isinstance(matrix, np.ndarray):
        root, failed = lapack.dpotrf(matrix * scale * scale[:, None])
        is_definite = not failed and (root.diagonal() ** 2 > _SINGULAR).all()
        return (lambda vector: scale * lapack.dpotrs(root, scale * vector)[0]) if is_definite else None
    try:
        factors = splu((matrix * scale * scale[:, None]).tocsc(), **_ON_THE_DIAGONAL)
    except RuntimeError:
        return None
    if not (np.array_equal(factors.perm_r, factors.perm_c) and (factors.U.diagonal() > _SINGULAR).all()):
        return None
    return lambda vector: scale * factors.solve(scale * vector)


def is_positive_definite(matrix: sparse.csr_array) -> bool:
    return definite_solver(matrix) is not None


def is_regular(matrix: sparse.csr_array) -> bool:
    if (scale := _scale(abs(matrix).sum(axis=1))) is None:
        return False
    try:
        return bool((np.abs(splu((matrix * scale * scale[:, None]).tocsc()).U.diagonal()) > _SINGULAR).all())
    except RuntimeError:
        return False


def _scale(sizes: Array) -> Array | None:
    return sizes**-0.5 if ((sizes > 0) & (sizes < np.inf)).all() else None
