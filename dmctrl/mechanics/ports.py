"""Actuators and sensors on a grid, as weights on the coordinates."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.grid import Field, Grid, Point
from dmctrl.mechanics.structure import Ports


class Port(NamedTuple):
    """A Terminal: an input (force, moment, displacement) or a sensor (displacement, angle, a rate of those, strain)."""

    kind: str
    at: Point
    field: str  # a moment or a strain of bending on a plate's first field bends it both ways
    width: Point  # centred on `at`
    fibre: float = 0.0  # m from the neutral axis, along +u, for the strain of bending; 0 for that of stretching
    scale: float = 1.0  # its transducer's; zero if it has no place
    load: str = ""
    along: Mapping[str, float] = {}  # by field
    drag: float = 0.0
    kinks: tuple[float, ...] = ()  # m along a line: where moments bend the field that this sensor reads

    @property
    def reads_angle(self) -> bool:
        return self.kind.startswith("ang")


def weights(grid: Grid, port: Port, at: Array | None = None) -> sparse.csr_array:
    """What it reads or does work on: one row, or one for the same port at each of the points `at`."""
    return port.scale * _weights(grid, port, np.array([port.at]) if at is None else at)


def _weights(grid: Grid, port: Port, centres: Array) -> sparse.csr_array:
    field = grid.field(port.field)
    if port.reads_angle and (field.bends or not any(port.width)) and grid.is_line:
        return _section_angle(grid, port, field, centres[:, 0])
    if port.kind not in ("moment", "strain"):
        return grid.at_points(port.field, _means(grid, port, centres))
    if grid.is_line or field.turns_along is not None:
        return _along_one_axis(grid, port, field, centres)
    rows = sparse.csr_array((len(centres), grid.free.sum()))
    for angle in grid.fields:
        if angle.turns_along is not None:
            # A piezo patch has one moment per length all round. The input is that times the root of its area.
            share = math.sqrt(math.prod(port.width)) / port.width[angle.turns_along] if port.kind == "moment" else 1
            rows += share * _along_one_axis(grid, port, angle, centres)
    return rows


def _section_angle(grid: Grid, port: Port, field: Field, at: Array) -> sparse.csr_array:
    (axis,), (width,) = grid.along(field.name), port.width
    if width:
        return grid.at_points(field.name, [(axis.value(at + width / 2) - axis.value(at - width / 2)) / width])
    return grid.at_points(field.name, [(axis.slope if field.bends else axis.value)(at, port.kinks)])


def _means(grid: Grid, port: Port, centres: Array) -> list[sparse.csr_array]:
    return [axis.mean(at, width) for axis, at, width in zip(grid.along(port.field), centres.T, port.width, strict=True)]


def _along_one_axis(grid: Grid, port: Port, field: Field, centres: Array) -> sparse.csr_array:
    """A moment or a strain. A section's angle is the slope of a field that bends; any other field is the angle."""
    number, factors = field.turns_along or 0, _means(grid, port, centres)
    axis, at, width = grid.along(field.name)[number], centres[:, number], port.width[number]
    is_slope = field.bends and (port.kind == "moment" or port.fibre != 0)
    quantity, its_slope = (axis.slope, axis.curvature) if is_slope else (axis.value, axis.gradient)
    if width:  # a patch is a pair of opposite moments at its edges; a gauge reads a mean
        factors[number] = quantity(at + width / 2, port.kinks) - quantity(at - width / 2, port.kinks)
    else:
        factors[number] = (quantity if port.kind == "moment" else its_slope)(at, port.kinks)
    rows = grid.at_points(field.name, factors)
    return rows if port.kind == "moment" else rows * ((-port.fibre or 1.0) / (width or 1.0))


def assemble(grid: Grid, actuators: Sequence[Port], sensors: Sequence[Port], momentum: Callable[[str], Array]) -> Ports:
    def rows(ports: Sequence[Port]) -> sparse.csr_array:
        return sparse.vstack([sparse.csr_array((0, grid.free.sum())), *(weights(grid, port) for port in ports)], "csr")

    return Ports.of(actuators, sensors, rows(actuators), rows(sensors), momentum)
