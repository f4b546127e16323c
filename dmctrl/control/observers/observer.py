"""Where a control law gets the state from."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from dmctrl.control.controller import Measurement
from dmctrl.core.types import Array
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.sampled import SampledModel

if TYPE_CHECKING:
    from dmctrl.control.laws.law import ControlLaw


class Observer(ABC):
    """From measurements to the state of the law's `model`. A subclass writes `init` and `step`, and keeps no state."""

    reads_true_state = False

    @abstractmethod
    def init(self) -> Any:
        """What it carries from one sample to the next, before the first."""

    @abstractmethod
    def step(self, state: Any, measurement: Measurement) -> tuple[Any, Array]:
        """What it carries on, and the estimate at this sample. It is called for every sample in turn, lost ones too."""

    def for_law(self, law: "ControlLaw") -> "Observer":
        return self

    def linearize(self) -> tuple[LinearSystem, Array] | None:
        """Its model and its steady gain L, where the estimate is x + L (y - C x). None skips the stability check."""
        return None


class ExactObserver(Observer):
    """The simulated plant's true state."""

    reads_true_state = True

    def __init__(self, model: SampledModel) -> None:
        self._model, self._is_whole = model, np.array_equal(model.projection, np.eye(len(model.A)))

    def init(self) -> None:
        pass

    def step(self, state: None, measurement: Measurement) -> tuple[None, Array]:
        model, whole = self._model, measurement.true_state
        if whole is None:  # a lost sample, which is never solved for
            return None, np.full_like(model.rest, np.nan)
        return None, whole - model.rest if self._is_whole else model.projected(whole)

    def linearize(self) -> tuple[LinearSystem, Array]:
        same = np.eye(len(self._model.A))
        return LinearSystem(self._model.A, self._model.B, same), same
