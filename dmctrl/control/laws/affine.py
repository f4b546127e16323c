"""A law that is a matrix and a QP, which the C core can run."""

from typing import NamedTuple

from dmctrl.core.types import Array
from dmctrl.systems.limits import ForceLimits


class AffineLaw(NamedTuple):
    """With no limits its forces, period after period, are by_present (the state, the forces under way) + constant."""

    width: int  # actuators
    by_present: Array
    constant: Array
    limits: ForceLimits | None = None  # that it keeps
    hessian: Array | None = None  # it takes the nearest forces within the limits in this measure, if it is given
