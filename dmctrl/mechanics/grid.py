"""Equally spaced nodes on a line or a rectangle, and the fields on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.axis import Axis, Ghost

AXES = "xy"
SIDES = ("left", "right", "bottom", "top")  # side s is end s % 2 of axis s // 2

End: TypeAlias = Literal["fixed", "pinned", "free"]  # `fixed` also holds the slope of a field that bends
Point: TypeAlias = tuple[float, ...]  # m along each axis


class Field(NamedTuple):
    name: str = "u"
    ends: tuple[End, ...] = ("fixed", "fixed")  # at each side
    bends: bool = False  # the density holds its second derivative in x
    shaken: tuple[int, ...] = ()  # the sides that a shaker moves, which would be held
    turns_along: int | None = None  # it is a cross-section's angle, which goes with the slope along this axis
    turned: tuple[int, ...] = ()  # the sides, not clamped, at which an inertia or a spring bends it

    def is_clamped(self, side: int) -> bool:
        return self.bends and self.ends[side] == "fixed"

    def ghost(self, side: int) -> Ghost:
        return "mirrored" if self.is_clamped(side) else "curved" if side in self.turned else "straight"


@dataclass(frozen=True)
class Grid:
    """The coordinates are each field's values in turn, at the nodes that are not held at zero. y runs fastest."""

    lengths: Point
    shape: tuple[int, ...]  # nodes along each axis
    fields: tuple[Field, ...] = (Field(),)
    clamps_two_nodes: bool = False  # as the paper's boundary condition does, in place of a mirror

    @property
    def axes(self) -> str:
        return AXES[: len(self.shape)]

    @property
    def is_line(self) -> bool:
        return len(self.shape) == 1

    @property
    def nodes(self) -> int:
        return math.prod(self.shape)

    @property
    def positions(self) -> dict[str, Array]:
        """Of the nodes along each axis (m)."""
        return {name: axis.positions for name, axis in zip(self.axes, self.along(self.names[0]), strict=True)}

    @cached_property
    def points(self) -> Array:
        """nodes x axes (m)."""
        return lattice(list(self.positions.values()))

    @cached_property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def field(self, name: str) -> Field:
        return self.fields[self.names.index(name)]

    def along(self, field: str) -> list[Axis]:
        ghost = self.field(field).ghost
        sizes = enumerate(zip(self.lengths, self.shape, strict=True))
        return [Axis(length, count, (ghost(2 * axis), ghost(2 * axis + 1))) for axis, (length, count) in sizes]

    @cached_property
    def free(self) -> NDArray[np.bool]:
        """fields x nodes: which values are coordinates."""
        free = np.ones((len(self.fields), *self.shape), dtype=bool)
        for values, field in zip(free, self.fields, strict=True):
            for side, end in enumerate(field.ends):
                if end != "free" and side not in field.shaken:
                    inwards = np.moveaxis(values, side // 2, 0)[:: -1 if side % 2 else 1]
                    inwards[: 2 if self.clamps_two_nodes and field.is_clamped(side) else 1] = False
        return free.reshape(len(self.fields), -1)

    @property
    def coordinate_names(self) -> list[str]:
        numbers = np.argwhere(self.free.reshape(-1, *self.shape)).tolist()
        return [".".join([self.names[field], *(str(index + 1) for index in node)]) for field, *node in numbers]

    def with_ends(self, q: Array) -> Array:
        """Coordinates (in the last axis) to the first field at every node."""
        displacement = np.zeros((*q.shape[:-1], self.nodes))
        displacement[..., self.free[0]] = q[..., : self.free[0].sum()]
        return displacement

    def at_nodes(self, field: str) -> sparse.csr_array:
        """Coordinates to a field at every node."""
        number = self.names.index(field)
        starts, first = np.append(0, self.free[number].cumsum()), self.free[:number].sum()
        entries = np.ones(starts[-1]), first + np.arange(starts[-1]), starts
        return sparse.csr_array(entries, (self.nodes, self.free.sum()))

    # `factors` has one matrix an axis, on the nodes along it. The result is on the coordinates.

    def on_lattice(self, field: str, factors: Sequence[sparse.csr_array]) -> sparse.csr_array:
        """A row for each combination of the factors' rows, in the order of a `lattice`."""
        return reduce(lambda one, other: sparse.kron(one, other, "csr"), factors) @ self.at_nodes(field)

    def at_points(self, field: str, factors: Sequence[sparse.csr_array]) -> sparse.csr_array:
        """Row i is the product of the factors' rows i."""
        return reduce(_row_by_row, factors) @ self.at_nodes(field)

    def value(self, field: str, points: Array) -> sparse.csr_array:
        return self.at_points(field, [axis.value(at) for axis, at in zip(self.along(field), points.T, strict=True)])


def lattice(values: Sequence[Array]) -> Array:
    """A row for each combination of one value an axis."""
    return np.stack(np.meshgrid(*values, indexing="ij"), axis=-1).reshape(-1, len(values))


def plain(point: Sequence[float]) -> float | list[float]:
    """As a rig file gives it: a number on a line, and a pair on a rectangle."""
    return point[0] if len(point) == 1 else list(point)


def _row_by_row(one: sparse.csr_array, other: sparse.csr_array) -> sparse.csr_array:
    first = one.tocoo()
    second = other[first.row].tocoo()  # its row i goes with entry i of `first`
    places = first.row[second.row], first.col[second.row].astype(np.int64) * other.shape[1] + second.col
    shape = one.shape[0], one.shape[1] * other.shape[1]
    return sparse.csr_array((first.data[second.row] * second.data, places), shape)
