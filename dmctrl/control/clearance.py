"""Whether a motion that feedback is about to make stays clear of a rig's sensors' ranges and its limits."""

import math

import numpy as np

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.sampled import SampledModel

SHARE = 0.8  # of a force limit, a range or a trip level that holding a shape may use; feedback needs the rest


def obstacle(plant: Plant, model: SampledModel, motion: Array) -> str | None:
    """The first, in words. `motion` has the model's states, less rest."""
    states = model.rest + motion
    for sensor, readings in zip(plant.calibrated_sensors, model.C @ states.T, strict=True):
        if (peak := np.abs(readings).max()) > SHARE * min(sensor.range, sensor.trip):
            return f"sensor '{sensor.name}' would read {peak:.3g}, near its range or trip level"
    values = states @ (plant.state_limits.rows @ model.lift).T
    breach = plant.state_limits.breach(values, np.full(len(states), math.inf), 0.0)
    return breach and f"it would pass {breach.partition(' and t =')[0]}"
