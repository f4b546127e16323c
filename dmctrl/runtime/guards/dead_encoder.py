"""An encoder that has lost its power or its cable keeps its count. Feedback would then push for ever."""

import math
from collections.abc import Iterator

import numpy as np

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.runtime.link import Fault, Sample

_HARD, _SATURATED = 0.5, 0.95  # of a limit
_PLAIN_COUNTS = 20
_SHORTEST_S, _LONGEST_S = 0.1, 10.0


class DeadEncoderGuard:
    """Its count stands still under a hard push: one far from the holding force, that is new or else at the limit."""

    is_urgent = False

    def __init__(self, plant: Plant, place: int, patience: Array) -> None:
        """`patience` has, for each actuator, the samples of pushing that must move it."""
        self._name, self._place, self._patience = list(plant.sensors)[place], place, patience
        self._limits, self._holding = plant.limits.force, plant.system.rest_force[: len(patience)]
        self._reading, self._force, self._pushes = math.nan, self._holding, np.zeros(len(patience))

    def check(self, sample: Sample) -> None:
        force, hard = sample.applied, _HARD * self._limits
        if sample.sensors[self._place] != self._reading:
            self._reading, self._force, self._pushes[:] = sample.sensors[self._place], force, 0
            return
        is_unexplained = (np.abs(force - self._force) >= hard) | (np.abs(force) >= _SATURATED * self._limits)
        self._pushes += is_unexplained & (np.abs(force - self._holding) >= hard)
        if (self._pushes >= self._patience).any():
            raise Fault(
                "sensor_frozen",
                f"encoder '{self._name}' has not counted under a force that should move it. Check its power, wires "
                "and channel, that the amplifiers are on, and that the joint is free.",
            )


def dead_encoder_guards(plant: Plant) -> Iterator[DeadEncoderGuard]:
    """Friction may hold a joint against any motor but its own. One that has none is watched only if it topples."""
    if not (places := [place for place, sensor in enumerate(plant.calibrated_sensors) if sensor.is_encoder]):
        return
    ports, size = plant.structure.ports, plant.structure.coordinate_count
    is_own = (ports.sensors[:, :size] @ ports.actuators[: len(plant.actuators)].T).toarray() != 0
    for place, periods in zip(places, _periods_to_move(plant, places), strict=True):
        watched = is_own[place] if is_own[place].any() else place in plant.model.toppling_sensors
        patience = np.where(watched, np.maximum(2 * periods, _SHORTEST_S / plant.period), np.inf)
        if np.isfinite(patience).any():
            yield DeadEncoderGuard(plant, place, patience)


def _periods_to_move(plant: Plant, places: list[int]) -> Array:
    """Those sensors x actuators: how long a hard push takes to move each plainly, on the model. It may be infinite."""
    model = plant.model_set(len(plant.model.coordinate_names)).nominal
    plain = _PLAIN_COUNTS * np.array([plant.calibrated_sensors[place].quantum for place in places])[:, None]
    periods, count = np.full((len(places), len(plant.actuators)), np.inf), 1
    transition, response = model.A, model.B * _HARD * np.minimum(plant.limits.force, 1e30)
    with np.errstate(all="ignore"):  # a toppling model overflows, long after it has moved
        while count * plant.period <= _LONGEST_S:
            periods = np.where(np.abs(model.C[places] @ response) >= plain, np.minimum(periods, count), periods)
            transition, response, count = transition @ transition, transition @ response + response, 2 * count
    return periods
