"""What every feedback designed for a rig has: a controller, and its stability on the full model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmctrl.control import design
from dmctrl.control.closed_loop import GROWTH_TOLERANCE, Feedback, close
from dmctrl.control.controller import Controller
from dmctrl.models.model_set import ModelSet
from dmctrl.rigfile.rig import Rig
from dmctrl.systems.sampled import Matrices, SampledModel


@dataclass(frozen=True)
class Design(ABC):
    rig: Rig
    models: ModelSet
    warnings: list[str]

    @property
    @abstractmethod
    def controller(self) -> Controller: ...

    @property
    @abstractmethod
    def feedback(self) -> Feedback:
        """What the controller is while no limit binds."""

    @property
    @abstractmethod
    def if_unstable(self) -> str:
        """The cause, and the mend."""

    @abstractmethod
    def findings(self) -> dict[str, Any]:
        """Its own keys of `check --json`."""

    @property
    def reads_true_state(self) -> bool:
        return self.rig.file.control.observer == "exact"

    @property
    def model(self) -> SampledModel:
        return self.models.nominal

    @cached_property
    def full(self) -> ModelSet:
        return design.models(self.rig, design.FULL_MODES)

    def plant(self, stiffness: float = 1.0) -> Matrices:
        """The full model, with the outputs that the feedback is given."""
        plant = self.full.matrices(stiffness)
        return plant._replace(C=self.model.projection @ self.full.nominal.lift) if self.reads_true_state else plant

    @cached_property
    def closed_loop_poles(self) -> NDArray[np.complex128]:
        """On the nominal full model, and in discrete time."""
        return np.linalg.eigvals(close(self.plant(), self.feedback).A).astype(complex)

    @property
    def is_stable(self) -> bool:
        """An undamped mode may stay."""
        return bool(np.abs(self.closed_loop_poles).max() <= 1 + GROWTH_TOLERANCE)


def check_channels(rig: Rig, job: str, needs_sensors: bool) -> None:
    if not rig.actuators:
        raise rig.source.error(
            (), f"it has no 'actuators' section, which {job} needs. Add one, or use --controller none."
        )
    if needs_sensors and not rig.sensors:
        raise rig.source.error((), f"it has no 'sensors' section, which {job} needs. Add a sensor.")
