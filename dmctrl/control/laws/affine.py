"""A law that is a matrix and a QP, which the C core can run."""

from typing import NamedTuple

import numpy as np

from dmctrl.control.reference import Reference
from dmctrl.core.types import Array
from dmctrl.systems.limits import ForceLimits


class AffineLaw(NamedTuple):
    """With no limits its forces, period after period, are by_present (the state, the forces under way) + constant."""

    width: int  # actuators
    by_present: Array
    constant: Array
    limits: ForceLimits | None = None  # that it keeps
    hessian: Array | None = None  # it takes the nearest forces within the limits in this measure, if it is given

    @staticmethod
    def holding(reference: Reference, rest_force: Array, by_state: Array, by_present: Array) -> "AffineLaw":
        """At the reference's end. `by_state` acts on the predicted state, and `by_present` includes that prediction."""
        width, by_pending = len(rest_force), by_present[:, by_state.shape[1] :]
        constant = np.tile(reference.held_force, len(by_state) // width) - by_state @ reference.held_state
        constant -= by_pending @ np.tile(rest_force, by_pending.shape[1] // width)
        return AffineLaw(width, by_present, constant)
