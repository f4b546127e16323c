"""Equally spaced nodes on a line, the fields on them, and their values between the nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.types import Array

# A position within this fraction of the spacing from a node is on that node.
_SNAP = 1e-9

End: TypeAlias = Literal["fixed", "pinned", "free"]  # `fixed` also holds the slope of a field that bends


class Field(NamedTuple):
    name: str = "u"
    ends: tuple[End, End] = ("fixed", "fixed")
    bends: bool = False  # the density holds its second derivative in x
    shaken: tuple[bool, bool] = (False, False)  # a shaker moves the end that would be held

    def is_clamped(self, side: int) -> bool:
        return self.bends and self.ends[side] == "fixed"


@dataclass(frozen=True)
class LineGrid:
    """The coordinates are each field's values in turn, at the nodes that are not held at zero."""

    length: float  # m
    nodes: int
    fields: tuple[Field, ...] = (Field(),)
    clamps_two_nodes: bool = False  # as eq. (8) does, in place of a mirror

    @property
    def spacing(self) -> float:
        return self.length / (self.nodes - 1)

    @property
    def x(self) -> Array:
        return np.linspace(0, self.length, self.nodes)

    @cached_property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def field(self, name: str) -> Field:
        return self.fields[self.names.index(name)]

    @cached_property
    def free(self) -> NDArray[np.bool]:
        """fields x nodes: which values are coordinates."""
        free = np.ones((len(self.fields), self.nodes), dtype=bool)
        for row, field in zip(free, self.fields, strict=True):
            for side, inwards in enumerate((row, row[::-1])):
                if field.ends[side] != "free" and not field.shaken[side]:
                    inwards[: 2 if self.clamps_two_nodes and field.is_clamped(side) else 1] = False
        return free

    @property
    def coordinate_names(self) -> list[str]:
        return [f"{self.names[field]}.{node + 1}" for field, node in np.argwhere(self.free).tolist()]

    def with_ends(self, q: Array) -> Array:
        """Coordinates (in the last axis) to the first field at every node."""
        displacement = np.zeros((*q.shape[:-1], self.nodes))
        displacement[..., self.free[0]] = q[..., : self.free[0].sum()]
        return displacement

    def at_nodes(self, field: str) -> sparse.csr_array:
        """Coordinates to a field at every node."""
        first = self.names.index(field) * self.nodes
        return sparse.eye_array(self.nodes, self.free.size, k=first, format="csr")[:, self.free.ravel()]

    def with_ghosts(self, field: str) -> sparse.csr_array:
        """The same, with one more node past each end: mirrored at a clamp, and otherwise straight on."""
        values = self.at_nodes(field)
        left, right = (
            values[[inner]] if self.field(field).is_clamped(side) else 2 * values[[end]] - values[[inner]]
            for side, (end, inner) in enumerate(((0, 1), (self.nodes - 1, self.nodes - 2)))
        )
        return sparse.vstack([left, values, right], format="csr")

    # Each of these has one row for each position (m): the weights of the coordinates in that quantity.

    def value(self, field: str, at: Array) -> sparse.csr_array:
        return _interpolation(at / self.spacing, self.nodes) @ self.at_nodes(field)

    def slope(self, field: str, at: Array) -> sparse.csr_array:
        values = self.with_ghosts(field)
        return _interpolation(at / self.spacing + 0.5, self.nodes + 1) @ (values[1:] - values[:-1]) / self.spacing

    def curvature(self, field: str, at: Array) -> sparse.csr_array:
        values = self.with_ghosts(field)
        at_nodes = (values[2:] - 2 * values[1:-1] + values[:-2]) / self.spacing**2
        return _interpolation(at / self.spacing, self.nodes) @ at_nodes

    def angle(self, field: str, at: Array) -> sparse.csr_array:
        """Of a cross-section: the slope of a field that bends. Any other field is taken for the angle itself."""
        return self.slope(field, at) if self.field(field).bends else self.value(field, at)

    def bending(self, field: str, at: Array) -> sparse.csr_array:
        """The `angle`'s derivative."""
        return self.curvature(field, at) if self.field(field).bends else self.slope(field, at)


def _interpolation(places: Array, count: int) -> sparse.csr_array:
    places = np.where(np.abs(places - np.rint(places)) < _SNAP, np.rint(places), places)
    before, rows = np.clip(places.astype(int), 0, count - 2), np.arange(len(places))
    weights = np.concatenate([before + 1 - places, places - before])
    return sparse.csr_array((weights, (np.tile(rows, 2), np.concatenate([before, before + 1]))), (len(places), count))
