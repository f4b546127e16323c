"""The Campbell diagram: a blade's frequencies over its spin rate, and where they meet the engine orders."""

import math
from collections.abc import Callable
from itertools import pairwise, product
from typing import TypedDict

import numpy as np
import scipy
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.systems.modes import BATCHES, Vibration

_MODES, _ORDERS = 6, range(1, 9)
_INTERVALS = 30  # between its rates. Every tenth rate is an anchor
_ANCHORS = 4
_INDEPENDENT = 1e-12  # the least share of a shape's mass that the others must lack
_CANCELLED = 1e-15  # a mode whose stiffness is this fraction of its terms' sizes is a rigid-body mode
_COINCIDENT = 1e-5  # a hinged blade flaps at the first engine order at every rate, which is no crossing


class Crossing(TypedDict):
    mode: int  # from 1, by rising frequency at that rate
    order: int
    rate: float  # rad/s
    frequency_hz: float


class Campbell(TypedDict):
    rates: list[float]  # rad/s
    frequencies_hz: list[list[float]]  # the lowest modes' at each rate
    orders: list[int]
    crossings: list[Crossing]  # by rising rate


class _RitzModel:
    """In the modes of a few anchor rates. The stiffness is linear in the rate's square."""

    def __init__(self, vibration_at: Callable[[float], Vibration], anchors: Array) -> None:
        vibrations = [vibration_at(rate) for rate in anchors.tolist()]
        shapes = np.hstack([vibration.modes(BATCHES[0]).amplitudes[vibration.moving] for vibration in vibrations])
        masses, combinations = linalg.eigh(shapes.T @ (vibrations[0].mass @ shapes))
        kept = masses > _INDEPENDENT * masses[-1]
        basis = shapes @ combinations[:, kept] / np.sqrt(masses[kept])
        self._mass = basis.T @ (vibrations[0].mass @ basis)
        stiffnesses = [basis.T @ (vibration.stiffness @ basis) for vibration in vibrations]
        self._stiffness = scipy.interpolate.make_interp_spline(anchors**2, stiffnesses, 1)
        sizes = np.abs(shapes[:, 0])
        self._noise = _CANCELLED * sizes @ (abs(vibrations[-1].stiffness) @ sizes)

    def omegas(self, rate: float) -> Array:
        """Zero for a mode that drifts or buckles."""
        stiffness = self._stiffness(rate**2)
        shapes = linalg.eigh(stiffness, self._mass)[1][:, :_MODES]
        squares = (shapes * (stiffness @ shapes)).sum(axis=0)  # the eigenvalues have the stiffest shape's round-off
        return np.sqrt(np.where(squares > self._noise, squares, 0.0))


def campbell(vibration_at: Callable[[float], Vibration], highest_rate: float) -> Campbell:
    """From standstill up to that rate (rad/s)."""
    model = _RitzModel(vibration_at, np.linspace(0, highest_rate, _ANCHORS))
    rates = np.linspace(0, highest_rate, _INTERVALS + 1)
    omegas = np.array([model.omegas(rate) for rate in rates])

    def above(rate: float, mode: int, order: int) -> float:
        return float(model.omegas(rate)[mode] - order * rate)

    crossings: list[Crossing] = []
    for mode, order in product(range(omegas.shape[1]), _ORDERS):
        gaps = omegas[:, mode] - order * rates
        for low, high in pairwise(np.flatnonzero(np.abs(gaps) > _COINCIDENT * order * highest_rate)):
            if gaps[low] * gaps[high] < 0:
                rate = scipy.optimize.brentq(above, rates[low], rates[high], (mode, order), rtol=1e-9)
                hertz = order * rate / (2 * math.pi)
                crossings.append({"mode": mode + 1, "order": order, "rate": rate, "frequency_hz": hertz})
    return {
        "rates": rates.tolist(),
        "frequencies_hz": (omegas / (2 * math.pi)).tolist(),
        "orders": list(_ORDERS),
        "crossings": sorted(crossings, key=lambda crossing: crossing["rate"]),
    }
