"""The states and forces at which a linear model holds some of its readings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem

_RANK, _ON_READINGS = 1e-9, 1e-6


class Equilibria(NamedTuple):
    """Each has a column for a unit of each of those readings."""

    states: Array
    forces: Array
    readings: Array  # those that are reached: the identity, if all can be


def equilibria(plant: Plant, model: LinearSystem, sensors: Sequence[int], least: float) -> Equilibria:
    """The nearest readings of those sensors, at the least effort.

    A direction is left out if a steady effort moves it by under `least` of what a vibration of that energy does.
    """
    size, scale, rows = len(model.A), plant.scale, model.C[list(sensors)]
    sizes = linalg.matrix_balance(model.A, permute=False, separate=True)[1][0]
    balance = np.hstack([(model.A - np.eye(size)) * sizes, model.B]) / sizes[:, None]
    units = np.append(np.ones(size), 1 / (np.linalg.norm(balance[:, size:], axis=0) + 1e-300))
    basis = (
        linalg.null_space(balance * units, _RANK)
        * (units * np.pad(sizes, (0, len(units) - size), constant_values=1))[:, None]
    )
    typical = scale.per_metre[list(sensors)] * math.sqrt(2 / scale.mass_kg) / scale.omega  # of one joule
    seen = rows @ basis[:size] / typical[:, None]
    # The readings' own share gives a cost to the position of a rigid body.
    values, vectors = np.linalg.eigh(basis[size:].T * scale.effort @ basis[size:] + _ON_READINGS * seen.T @ seen)
    cheap = vectors / np.sqrt(np.maximum(values, 1e-12 * values.max(initial=0)) + 1e-300)
    held = basis @ cheap @ linalg.pinv(seen @ cheap, atol=least, rtol=0) / typical
    return Equilibria(held[:size], held[size:], rows @ held[:size])
