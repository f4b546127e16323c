"""Actuators and sensors on a line, as weights on the coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dmctrl.mechanics.line_grid import LineGrid
from dmctrl.mechanics.variational import Ports
from dmctrl.types import Array

_PATCH_POINTS = 8  # for each grid interval
_SURVEY_POINTS = 200  # in all, where many positions are compared


class Port(NamedTuple):
    """An actuator (force, moment, displacement) or a sensor (displacement, velocity, acceleration, strain)."""

    kind: str
    at: float  # m
    field: str = "u"
    width: float = 0.0  # m, centred on `at`
    fibre: float = 0.0  # m from the neutral axis, along +u, for the strain of bending; 0 for that of stretching


def weights(grid: LineGrid, port: Port, at: Array | None = None) -> sparse.csr_array:
    """What it reads or does work on: one row, or one for the same port at each of the positions `at`."""
    centres = np.array([port.at]) if at is None else at
    if port.kind in ("moment", "strain"):
        turns = port.kind == "moment" or port.fibre != 0
        quantity, its_slope = (grid.angle, grid.bending) if turns else (grid.value, grid.slope)
        if port.width:  # a patch is a pair of opposite moments at its edges; a gauge reads a mean
            rows = quantity(port.field, centres + port.width / 2) - quantity(port.field, centres - port.width / 2)
        else:
            rows = (quantity if port.kind == "moment" else its_slope)(port.field, centres)
        return rows if port.kind == "moment" else rows * ((-port.fibre or 1.0) / (port.width or 1.0))
    count = max(round(_PATCH_POINTS * port.width / grid.spacing), 1)
    count = count if at is None else min(count, _SURVEY_POINTS)
    points = centres[:, None] + port.width * ((np.arange(count) + 0.5) / count - 0.5)
    mean = sparse.kron(sparse.eye_array(len(centres)), np.full((1, count), 1 / count), format="csr")
    return mean @ grid.value(port.field, points.ravel())


def assemble(grid: LineGrid, actuators: Sequence[Port], sensors: Sequence[Port]) -> Ports:
    def rows(ports: Sequence[Port]) -> sparse.csr_array:
        return sparse.vstack([sparse.csr_array((0, grid.free.sum())), *(weights(grid, each) for each in ports)], "csr")

    def are(ports: Sequence[Port], *kinds: str) -> np.ndarray:
        return np.array([each.kind in kinds for each in ports], dtype=bool)

    of_velocity = are(sensors, "velocity", "acceleration")
    sensed = [sparse.diags_array(each * 1.0) @ rows(sensors) for each in (~of_velocity, of_velocity)]
    return Ports(
        rows(actuators), sparse.hstack(sensed, "csr"), are(actuators, "displacement"), are(sensors, "acceleration")
    )
