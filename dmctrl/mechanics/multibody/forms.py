"""Quadratic forms on a few of many unknowns, the last of which is the number 1."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.types import Array

_ROUND_OFF = 4e-15  # of a form's largest term. Eliminating what bodies share leaves such where there should be none
_INDEPENDENT, _PLAINLY = 1e-7, 1e-2


class Form(NamedTuple):
    """y[columns]' matrix y[columns] / 2."""

    columns: NDArray[np.intp]
    matrix: Array
    owner: str = ""  # a joint, a section of a flexible body, or nobody
    role: str = "rigid"  # or `normal` or `turn`, which a joint bears; `coordinate`; `mimic`; `elastic` or `tension`

    def value(self, y: Array) -> Array:
        unknowns = y[..., self.columns]
        return (unknowns @ self.matrix * unknowns).sum(axis=-1) / 2

    def slopes(self, y: Array, columns: NDArray[np.intp]) -> Array:
        """The derivatives by those unknowns."""
        return y[..., self.columns] @ (self.matrix @ (self.columns[:, None] == columns))

    def within(self, to_all: Array, sizes: Array) -> "Form":
        """For other unknowns of those typical sizes, which `to_all` takes to its own."""
        rows = to_all[self.columns]
        columns = np.flatnonzero(rows.any(axis=0))
        rows = rows[:, columns]
        matrix = rows.T @ self.matrix @ rows
        terms = np.abs(matrix) * sizes[columns] * sizes[columns, None]
        matrix[terms <= _ROUND_OFF * terms.max(initial=0)] = 0
        used = matrix.any(axis=0)
        return self._replace(columns=columns[used], matrix=matrix[used][:, used])


def product(left: Array, right: Array, *labels: str) -> Form:
    """(left y)' (right y)."""
    columns = np.flatnonzero(left.any(axis=0) | right.any(axis=0))
    matrix = left[:, columns].T @ right[:, columns]
    return Form(columns, matrix + matrix.T, *labels)


def terms(forms: Sequence[Form]) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp], Array]:
    """For each entry of their matrices that is not zero: the form's place, both unknowns, and the value."""
    parts: list[tuple[Any, ...]] = [(*[np.zeros(0, np.intp)] * 3, np.zeros(0))]
    for place, form in enumerate(forms):
        rows, columns = np.nonzero(form.matrix)
        parts.append((np.full(len(rows), place), form.columns[rows], form.columns[columns], form.matrix[rows, columns]))
    places, first, second, values = map(np.concatenate, zip(*parts, strict=True))
    return places, first, second, values


def summed(forms: Iterable[Form], size: int) -> sparse.csr_array:
    """The matrix of their sum."""
    _, rows, columns, values = terms(list(forms))
    return sparse.csr_array((values, (rows, columns)), (size, size))


def independent_rows(rows: Array, least: float) -> tuple[list[int], Array]:
    """Those that are no combination of earlier ones, and an orthonormal basis of them."""
    chosen, basis = list[int](), np.empty((min(rows.shape), rows.shape[1]))
    for place, row in enumerate(rows):
        for _ in range(2):  # once more, against round-off
            used = np.flatnonzero(shares := basis[: len(chosen)] @ row)
            row = row - shares[used] @ basis[used]
        if (length := np.linalg.norm(row)) > least:
            basis[len(chosen)] = row / length
            chosen.append(place)
    return chosen, basis[: len(chosen)]


def independent(forms: Sequence[Form], sizes: Array, unit: float) -> list[int]:
    """The places of those that are no combination of earlier ones. `unit` is a typical value of a form."""
    places, first, second, values = terms(forms)
    monomials = np.unique(first * len(sizes) + second, return_inverse=True)[1]
    sized = values * sizes[first] * sizes[second] / unit
    rows = sparse.csr_array((sized, (places, monomials)), (len(forms), monomials.max(initial=0) + 1))
    # One that alone has some term is part of no such combination. That settles most, and is quick.
    has, weighty, is_open = (rows != 0) * 1, (abs(rows) > 1e3 * _INDEPENDENT) * 1, np.ones(len(forms), bool)
    while (alone := is_open & (weighty @ (is_open @ has == 1) > 0)).any():
        is_open &= ~alone
    others = rows[is_open][:, is_open @ has > 0].toarray()
    # One that is nearly a repeat must not displace a later one, as it would where two axes are nearly parallel.
    lengths = np.maximum(np.linalg.norm(others, axis=1, keepdims=True), _INDEPENDENT / _PLAINLY)
    plain = independent_rows(others / lengths, _PLAINLY)[0]
    order = np.concatenate([plain, np.setdiff1d(np.arange(len(others)), plain)]).astype(np.intp)
    chosen = order[independent_rows(others[order], _INDEPENDENT)[0]]
    return sorted([*np.flatnonzero(~is_open), *np.flatnonzero(is_open)[chosen]])
