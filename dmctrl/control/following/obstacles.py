"""Where a rehearsed motion first leaves feedback too little room."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmctrl.control.headroom import SHARE, headroom
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.sampled import SampledModel

_TOLERANCE = 1e-3  # of a limit's scale


class Obstacle(NamedTuple):
    period: int
    words: str


def first_obstacle(plant: Plant, model: SampledModel, states: Array, forces: Array, first: int) -> Obstacle | None:
    """The rows start at period `first`."""
    checks: list[tuple[np.ndarray, Sequence[str]]] = []  # periods x places, and what to say of each place
    for what, values, bounds in (
        ("limit", np.abs(forces), plant.limits.force),
        ("slew limit", np.abs(np.diff(forces, axis=0, prepend=forces[:1])), plant.limits.change),
        ("rms_limit", plant.running_rms(forces), plant.rms_limits),
    ):
        words = [f"actuator '{name}' would need over {SHARE:.0%} of its {what}" for name in plant.actuators]
        checks.append((values > SHARE * bounds, words))
    (least, most), readings = headroom(plant, model.readings[None]), states @ model.C.T
    words = [f"sensor '{name}' would pass its range or trip level" for name in plant.sensors]
    checks.append(((readings < least) | (readings > most), words))
    limits, times = plant.state_limits, plant.period * (first + np.arange(len(states)))
    values = limits.rows @ model.lifted(0 * model.rest) + states @ (limits.rows @ model.lift).T
    checks.append(
        (limits.excess(values, times) > _TOLERANCE, [f"the rig would pass {label}" for label in limits.labels])
    )
    places = ((np.argwhere(is_past)[0], words) for is_past, words in checks if is_past.any())
    return min((Obstacle(first + int(row), words[place]) for (row, place), words in places), default=None)
