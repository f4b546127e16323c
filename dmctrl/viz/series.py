"""A simulation, a plan or a log as the same few curves, on the clock of a plan."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.log.reader import Log
from dmctrl.planning.trajectory import Plan, Trajectory, by_node
from dmctrl.viz.drawing import Drawing


class Series(NamedTuple):
    label: str
    meta: dict[str, Any]
    t: Array
    x: Array  # empty for a linkage
    y: Array | None  # None on a line
    U: Array | None  # times x nodes, or a linkage's coordinates; None on a real rig
    energy: Array | None  # above rest
    held_from: Array  # when each force begins
    forces: dict[str, Array]
    sensors: dict[str, Array]
    estimates: Mapping[str, Array] = {}

    @property
    def kind(self) -> str:
        if len(self.x):
            return "line" if self.y is None else "rectangle"
        return "linkage" if "sketch" in self.meta else "coordinates"

    def drawing(self) -> Drawing:
        axes = {name: axis for name, axis in (("x", self.x), ("y", self.y)) if axis is not None and len(axis)}
        return Drawing(self.meta | axes)


def series_of(source: Trajectory | Log, label: str) -> Series:
    step = source.meta["model"]["step"]
    energy = None if source.energy is None else source.energy - source.meta["rest_energy"]
    if isinstance(source, Log):
        if len(source.t) < 2:
            raise InputError("the log holds fewer than two samples, so there is nothing to draw. Record a longer run.")
        t = source.t + step - source.meta["prepare_seconds"]  # sample 0 holds step 2
        x, y = np.array(source.meta.get("x", [])), np.array(source.meta["y"]) if "y" in source.meta else None
        U = None if source.U is None else _carried_on(by_node(source.U))
        channels = source.forces, source.sensors, source.estimates
        return Series(label, source.meta, t, x, y, U, energy, t - step / 2, *channels)
    forces = dict(zip(source.actuators, source.force.T, strict=True)) if isinstance(source, Plan) else {}
    shape = np.zeros(0) if source.x is None else source.x, source.y, by_node(source.U)
    return Series(label, source.meta, source.t, *shape, energy, source.t - step / 2, forces, {})


def _carried_on(rows: Array) -> Array:
    """A row that is not known, as the last of a run that was stopped, takes the one before it."""
    is_known = np.isfinite(rows).all(axis=1)
    return (
        rows
        if is_known.all()
        else rows[np.maximum.accumulate(np.where(is_known, np.arange(len(rows)), is_known.argmax()))]
    )
