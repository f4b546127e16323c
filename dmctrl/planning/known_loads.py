"""Loads whose samples a plan knows: further inputs of its model, which it does not choose."""

from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.linearization import LinearSteps
from dmctrl.systems.system import System

_CHIRPS = np.sqrt([0, 2, 3, 5, 7, 11])  # rad a step squared
_SAME = 1e-6  # of a load's rms


class KnownLoads(NamedTuple):
    system: System  # it has the state of the problem's own, and these as further inputs
    samples: Array  # steps x loads

    def beside(self, forces: Array) -> Array:
        return np.hstack([forces, self.samples])


def known_loads(plant: Plant, steps: int) -> KnownLoads | None:
    """Of so many steps from sample 0."""
    samples = plant.inputs(np.zeros((steps, 0)), plant.start_time, known_only=True)
    return KnownLoads(plant.loaded_system, samples) if samples.any() else None


class LoadedSteps(LinearSteps):
    """In the state and the forces alone, since the loads do not change."""

    def __init__(self, loads: KnownLoads, states: Array, forces: Array, t: float) -> None:
        self._loads, self._chosen = loads, slice(states.shape[1] + forces.shape[1])
        self._whole = loads.system.linearize_along(states, loads.beside(forces), t)
        self.factors = self._whole.factors._replace(right=self._whole.factors.right[..., self._chosen])
        self.defects = self._whole.defects

    def defects_of(self, states: Array, forces: Array) -> Array:
        return self._whole.defects_of(states, self._loads.beside(forces))

    def multipliers(self, costates: Array) -> Array:
        return self._whole.multipliers(costates)

    def curvature(self, costates: Array) -> tuple[Array, Array]:
        hessians, gradients = self._whole.curvature(costates)
        return hessians[:, self._chosen, self._chosen], gradients[:, self._chosen]


def as_json(plant: Plant, steps: int) -> list[dict[str, Any]]:
    """Each known load's place, and sums that stand for its samples, so that it may be respelt or its file moved."""
    samples, described = plant.inputs(np.zeros((steps, 0)), plant.start_time, known_only=True), []
    for port, column in zip(plant.model.load_ports, samples.T, strict=True):
        if column.any():
            sums = [np.linalg.norm(column), *(np.cos(chirp * np.arange(steps) ** 2) @ column for chirp in _CHIRPS)]
            place = plant.model.port_as_json(port) | {"along": dict(port.along)}
            described.append({"name": port.load, "place": place, "sums": list(map(float, sums))})
    return described


def differences(theirs: list[dict[str, Any]], ours: list[dict[str, Any]]) -> str:
    """In words, between a plan's and a rig's. Empty if there are none."""
    planned, present = ({load["name"]: load for load in loads} for loads in (theirs, ours))
    changes = []
    for name in planned | present:
        if name not in planned or name not in present:
            changes.append(f"'{name}' is only in the {'plan' if name in planned else 'rig'}")
        elif planned[name]["place"] != present[name]["place"]:
            changes.append(f"'{name}' has another place or kind")
        elif not _is_same_signal(planned[name]["sums"], present[name]["sums"]):
            changes.append(f"'{name}' has another signal")
    return "; ".join(changes)


def _is_same_signal(old: list[float], new: list[float]) -> bool:
    return len(old) == len(new) and np.allclose(old, new, rtol=0, atol=_SAME * new[0])
