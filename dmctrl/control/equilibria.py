"""The states and forces at which a linear model holds some of its readings."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.riccati import Weights

_RANK = 1e-9


class Equilibria(NamedTuple):
    """Each has a column for a unit of each of those readings."""

    states: Array
    forces: Array
    readings: Array  # those that are reached: the identity, if all can be


def equilibria(model: LinearSystem, rows: Array, ranges: Array, weights: Weights, rank: float = 1e-6) -> Equilibria:
    """The nearest readings, over their `ranges`, at the least cost. `rows` is their part of C.

    A direction that is under `rank` of the easiest one is left out.
    """
    size, scale = len(model.A), linalg.matrix_balance(model.A, permute=False, separate=True)[1][0]
    balance = np.hstack([(model.A - np.eye(size)) * scale, model.B]) / scale[:, None]
    units = np.append(np.ones(size), 1 / (np.linalg.norm(balance[:, size:], axis=0) + 1e-300))
    basis = linalg.null_space(balance * units, _RANK) * (units * np.append(scale, np.ones(len(units) - size)))[:, None]
    seen = rows @ basis[:size] / ranges[:, None]
    # The readings' own share gives a cost to the position of a rigid body.
    cost = basis.T @ linalg.block_diag(*weights) @ basis
    cost += seen.T @ seen * 1e-6 * max(np.trace(cost) / (np.sum(seen**2) + 1e-300), 1e-30)
    values, vectors = np.linalg.eigh(cost)
    cheap = vectors / np.sqrt(np.maximum(values, 1e-12 * values.max(initial=0)) + 1e-300)
    held = basis @ cheap @ np.linalg.pinv(seen @ cheap, rank) / ranges
    return Equilibria(held[:size], held[size:], rows @ held[:size])
