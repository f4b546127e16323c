"""The room that a rig's sensors leave around what feedback is to follow."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant

_MARGIN = 0.02  # of the range or the trip level


def headroom(plant: Plant, readings: Array) -> tuple[Array, Array]:
    """The least and the most that may be added to all of `readings` (samples x sensors)."""
    ranges, trips = (1 - _MARGIN) * np.array([(sensor.range, sensor.trip) for sensor in plant.calibrated_sensors]).T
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
