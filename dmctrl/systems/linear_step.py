"""A LinearSystem as a System, so that the planner can plan on it."""

import numpy as np
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.systems.equations import StepEquations
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.power import Power
from dmctrl.systems.system import System


class LinearStep(System):
    """One step is one period. It is known by its matrices alone, and so has no energy."""

    def __init__(self, model: LinearSystem, period_s: float) -> None:
        size = len(model.A)
        linear = sparse.csr_array(np.hstack([-model.A, -model.B, np.eye(size)]))
        super().__init__(StepEquations(linear, np.zeros(size), []), period_s)
        self.sensor_map = sparse.csr_array(model.C)

    def energy(self, states: Array, t: Array | float = 0.0) -> Array:
        raise NotImplementedError

    @property
    def power(self) -> Power:
        raise NotImplementedError
