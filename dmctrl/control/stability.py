"""A controller's linearisation, closed around the full model of the rig."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dmctrl.control.closed_loop import are_stable, close
from dmctrl.control.margins import modal_damping
from dmctrl.models.model_set import FULL_MODES, ModelSet
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.sampled import SampledModel


@dataclass(frozen=True)
class FullLoop:
    plant: Plant
    controller: LinearSystem
    exact_model: SampledModel | None = None  # if the controller is told that one's state, in place of readings

    @cached_property
    def models(self) -> ModelSet:
        return self.plant.model_set(FULL_MODES)

    @cached_property
    def _nominal(self) -> LinearSystem:
        return self.open(1.0)

    def open(self, stiffness: float) -> LinearSystem:
        """With the outputs that the controller is given."""
        full = self.models.matrices(stiffness)
        return replace(full, C=self.exact_model.projection @ self.models.nominal.lift) if self.exact_model else full

    def closed(self, stiffness: float = 1.0, gain: float = 1.0, extra_delay: float = 0.0) -> LinearSystem:
        full = self._nominal if stiffness == 1 else self.open(stiffness)
        return close(full, self.controller, self.plant.delay, gain, extra_delay)

    @cached_property
    def poles(self) -> NDArray[np.complex128]:
        return np.linalg.eigvals(self.closed().A).astype(complex)

    @property
    def is_stable(self) -> bool:
        return are_stable(self.poles)

    def damping_ratios(self) -> list[float | None] | None:
        """Of the lowest modes."""
        turns = self.models.omegas[: len(self.plant.model.modes.frequencies_hz)] * self.plant.period
        return modal_damping(self.closed().A, self._nominal.A, self.models.mode_of, turns) if len(turns) else None
