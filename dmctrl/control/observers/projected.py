"""The extended Kalman filter for a linear law, on a linkage that moves far from the pose of that law's model."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from dmctrl.control.controller import Measurement
from dmctrl.control.observers.kalman_filter import ExtendedKalmanFilter, FilterModel, SteadyKalmanFilter, observer_for
from dmctrl.control.observers.observer import Observer
from dmctrl.control.options import ObserverOptions
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.models.model_set import ModelSet
from dmctrl.plant.plant import Plant


class ProjectedKalmanFilter(SteadyKalmanFilter):
    """It estimates on the whole model, and gives the law the joints' and the modes' share of that.

    Near the law's pose it acts as the steady filter of its `design`. `seen` gives the whole state from first readings.
    """

    def __init__(
        self, design: FilterModel, start: Array, extended: ExtendedKalmanFilter, seen: Callable[[Array], Array] | None
    ) -> None:
        super().__init__(design, start)
        self._further, self._seen, self._whole = (extended, seen), seen, extended.design.model
        loads = design.model.lift @ design.loads
        self._extended = extended.on(extended.design._replace(disturbances=design.disturbances, loads=loads))

    def init(self) -> tuple[Any, bool]:
        return self._extended.init(), self._seen is None

    def step(self, state: tuple[Any, bool], measurement: Measurement) -> tuple[Any, Array]:
        (extended, is_placed), rest = state, self._whole.rest
        if not is_placed and self._seen and measurement.sensors is not None:
            with suppress(InputError):  # no pose closes there
                extended = extended._replace(
                    estimate=np.concatenate((self._seen(measurement.sensors) - rest, extended.estimate[len(rest) :]))
                )
            is_placed = True
        extended, estimate = self._extended.step(extended, measurement)
        return (extended, is_placed), np.concatenate(
            (self._model.projected(rest + estimate[: len(rest)]), estimate[len(rest) :])
        )


def projected_observer(
    plant: Plant, models: ModelSet, options: ObserverOptions, start: Array | None, start_s: float
) -> Observer:
    """`start` is the whole model's state, if a plan says what it is."""
    steady = observer_for(plant, models, options, 0 * models.nominal.rest, start_s, is_nonlinear=False)
    if not isinstance(steady, SteadyKalmanFilter):
        return steady
    whole = plant.grid_model_set(None)
    first = 0 * whole.nominal.rest if start is None else whole.nominal.projected(start)
    extended = observer_for(plant, whole, options, first, start_s, is_nonlinear=True)
    assert isinstance(extended, ExtendedKalmanFilter)

    def seen(readings: Array) -> Array:
        return plant.system.settled(plant.model.still_at(readings))

    return ProjectedKalmanFilter(steady.design, 0 * models.nominal.rest, extended, seen if start is None else None)
