"""The room that a rig's sensors and limits leave around what feedback is to follow."""

import math

import numpy as np

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.sampled import SampledModel

_MARGIN = 0.02  # of the range or the trip level
SHARE = 0.8  # of a force limit, a range or a trip level that holding a shape may use; feedback needs the rest


def headroom(plant: Plant, readings: Array) -> tuple[Array, Array]:
    """The least and the most that may be added to all of `readings` (samples x sensors)."""
    ranges, trips = (1 - _MARGIN) * np.array([(sensor.clips_at, sensor.trip) for sensor in plant.calibrated_sensors]).T
    middles = np.array([sensor.middle for sensor in plant.calibrated_sensors])
    lowest, highest = np.maximum(middles - ranges, -trips), np.minimum(middles + ranges, trips)
    return lowest - readings.min(axis=0), highest - readings.max(axis=0)


def check_headroom(plant: Plant, readings: Array, where: str) -> None:
    """A sensor that clips on one side of its reference leaves the loop open there."""
    for (name, sensor), least, most, column in zip(
        plant.sensors.items(), *headroom(plant, readings), readings.T, strict=True
    ):
        if least > 0 or most < 0:
            reading = column.max() if most < 0 else column.min()
            key = "trip" if sensor.trip and abs(reading) > (1 - _MARGIN) * sensor.trip else "range"
            ending = "trip level" if key == "trip" else "range"
            raise plant.source.error(
                ("sensors", name, key),
                f"{where}, sensor '{name}' reads {reading:.4g} "
                f"{sensor.unit}, which leaves no room within its {ending} of {getattr(sensor, key):.4g}. Feedback must "
                f"see an error either way. Raise the {ending}"
                + (", or centre the sensor there and give its offset." if key == "range" else "."),
            )


def obstacle(plant: Plant, model: SampledModel, motion: Array) -> str | None:
    """The first, in words. `motion` has the model's states, less rest."""
    states = model.rest + motion
    for sensor, readings in zip(plant.calibrated_sensors, model.C @ states.T, strict=True):
        if (peak := np.abs(readings).max()) > SHARE * min(sensor.clips_at, sensor.trip):
            return f"sensor '{sensor.name}' would read {peak:.3g}, near its range or trip level"
    values = states @ (plant.state_limits.rows @ model.lift).T
    breach = plant.state_limits.breach(values, np.full(len(states), math.inf), 0.0)
    return breach and f"it would pass {breach.partition(' and t =')[0]}"
