"""A flexible body by its component modes, sampled at nodes.

In the body's floating frame, with modal coordinates eta, a node stands at

    place + shapes eta + eta' Theta eta / 2.

Theta is the foreshortening: how a node draws in as the body bends without stretching. The work that any load does on
it is the geometric stiffness. The modes are those of the free body, so the frame follows its mean axes.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from scipy import sparse

from dmctrl.core.types import Array


class Section(NamedTuple):
    """What a point of the body is fixed to."""

    place: Array  # axes
    shapes: Array  # axes x modes
    turns: Array  # (1 in the plane, 3 in space) x modes: its small rotation
    foreshortening: Array  # axes x modes x modes


class Component(NamedTuple):
    """Places are from the centre of mass, along the body's own axes. A mode moves its furthest node by about 1 m."""

    centre: Array  # in the frame of the body's points
    mass: float
    moments: Array  # the integral of r r' dm, with any rotary inertia of the nodes
    modal_masses: Array  # the modes are orthogonal to each other and to rigid motion, in mass and in stiffness
    stiffnesses: Array
    places: Array  # nodes x axes
    nodal_mass: sparse.csr_array  # nodes x nodes: the integral of f g dm is f' nodal_mass g
    shapes: Array  # nodes x axes x modes
    turns: Array  # nodes x (1 or 3) x modes
    # From weights (k x nodes) to the weighted sums of Theta (k x axes x modes x modes), which is too large to keep.
    foreshortening: Callable[[Array], Array]
    sections: Mapping[str, Section]  # by the body's points
