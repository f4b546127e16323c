"""Products with a matrix that may be mostly zeros, as a model of many modes is. They need no SciPy to load."""

from collections.abc import Callable

import numpy as np

from dmctrl.core.types import Array

_FEWEST_VALUES, _SPARSE = 20_000, 0.05  # skipping zeros pays from this size on, if at most this share is not zero


def _is_sparse(matrix: Array) -> bool:
    return matrix.size >= _FEWEST_VALUES and int(np.count_nonzero(matrix)) < _SPARSE * matrix.size


def linear_map(matrix: Array) -> Callable[[Array], Array]:
    """Of one vector."""
    if not _is_sparse(matrix):
        return matrix.dot
    is_kept = matrix != 0
    is_kept[:, 0] |= ~is_kept.any(axis=1)  # reduceat has no empty sum
    rows, columns = is_kept.nonzero()
    values, starts = matrix[rows, columns], np.searchsorted(rows, np.arange(len(matrix)))
    return lambda vector: np.add.reduceat(values * vector.take(columns), starts)


def quadratic_forms(forms: Array) -> Callable[[Array], Array]:
    """From rows x to the rows of x' form x, with a column for each form."""
    if not _is_sparse(np.abs(forms).sum(axis=0)):
        return lambda rows: (rows @ forms * rows).sum(axis=-1).T
    folded = np.triu(forms) + np.tril(forms, -1).mT
    first, second = np.nonzero(folded.any(axis=0))
    coefficients = folded[:, first, second]

    def values(rows: Array) -> Array:
        columns = np.ascontiguousarray(rows.T)
        products = columns.take(first, axis=0)
        products *= columns.take(second, axis=0)
        return (coefficients @ products).T

    return values
