"""A sparse matrix whose pattern is fixed and whose entries are linear in some numbers.

The chain rule gives Jacobians of the form base + sum of left diag(values) right. Working the pattern out once
makes each later Jacobian a single sparse product, for one instant or for a whole motion.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from dmctrl.core.types import Array


class Assembly:
    def __init__(self, base: sparse.csr_array, products: Sequence[tuple[sparse.csr_array, sparse.csr_array]]) -> None:
        """`products` holds each (left, right). The values of all their diagonals come as one array."""
        self._shape = height, width = base.shape
        left = sparse.hstack([sparse.csr_array((height, 0)), *(factor for factor, _ in products)], format="coo")
        right = sparse.vstack([sparse.csr_array((0, width)), *(factor for _, factor in products)], format="csr")
        terms, fixed = right[left.col].tocoo(), base.tocoo()  # row i of `terms` goes with entry i of `left`
        entries = (left.row[terms.row], terms.col), (fixed.row, fixed.col)
        by_column = [columns.astype(np.int64) * height + rows for rows, columns in entries]
        places, entry = np.unique(np.concatenate(by_column), return_inverse=True)
        self._columns, self._rows = np.divmod(places, height)
        self._starts = np.searchsorted(self._columns, np.arange(width + 1))
        self.fixed = np.bincount(entry[terms.nnz :], fixed.data, len(places))
        weights = left.data[terms.row] * terms.data, (entry[: terms.nnz], left.col[terms.row])
        self.weights = sparse.csr_array(weights, shape=(len(places), left.shape[1]))

    def matrix(self, values: Array) -> sparse.csc_array:
        return sparse.csc_array((self.fixed + self.weights @ values, self._rows, self._starts), shape=self._shape)

    @cached_property
    def _by_rows(self) -> tuple[Array, sparse.csr_array]:
        """`fixed` and `weights` for every entry of the dense matrix."""
        places, count = self._rows * self._shape[1] + self._columns, len(self._rows)
        spread = sparse.csr_array((np.ones(count), (places, np.arange(count))), (math.prod(self._shape), count))
        return spread @ self.fixed, spread @ self.weights

    def dense(self, values: Array) -> Array:
        """One matrix for each row of `values`."""
        fixed, weights = self._by_rows
        return np.add((weights @ values.T).T, fixed, order="C").reshape(-1, *self._shape)
