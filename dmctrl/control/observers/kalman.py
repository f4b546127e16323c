"""The Kalman filter as a piece to compose with any law."""

from functools import cached_property
from typing import Any

from dmctrl.control.controller import Measurement
from dmctrl.control.laws.law import ControlLaw
from dmctrl.control.observers.observer import Observer
from dmctrl.control.options import ObserverOptions
from dmctrl.core.options import validated
from dmctrl.core.source import Source
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant, plant_of
from dmctrl.systems.linear import LinearSystem


class Kalman(Observer):
    """A Kalman filter with tuned defaults. `rate` and `tilt` are `control.observer_rate` and `observer_tilt`.

    In a `Compensator` it takes the law's model, and is the extended filter where that is nonlinear. Alone, it
    estimates the state of its own `model`: the `LinearSystem` that `Lqr(plant)` has. The sensors' biases may follow
    that state in an estimate.
    """

    def __init__(self, plant: Plant, *, rate: float | None = None, tilt: float | None = None) -> None:
        plant_of(plant).check_channels("a Kalman filter", needs_sensors=True)
        keys = validated(ObserverOptions, {"observer_rate": rate, "observer_tilt": tilt}, Source("Kalman"))
        self._plant, self._keys = plant, keys.model_dump(exclude_unset=True) | {"observer": "kalman"}

    @cached_property
    def _alone(self) -> tuple[LinearSystem, Observer]:
        return (law := ControlLaw(self._plant)).model, self.for_law(law)

    @property
    def model(self) -> LinearSystem:
        return self._alone[0]

    def for_law(self, law: ControlLaw) -> Observer:
        return law.observer(self._plant, **self._keys)

    def init(self) -> Any:
        return self._alone[1].init()

    def step(self, state: Any, measurement: Measurement) -> tuple[Any, Array]:
        return self._alone[1].step(state, measurement)

    def linearize(self) -> tuple[LinearSystem, Array] | None:
        return self._alone[1].linearize()
