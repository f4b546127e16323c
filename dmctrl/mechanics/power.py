"""Where a step's energy comes from, and where it goes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dmctrl.mechanics.equations import Formula
from dmctrl.types import Array


class Power(NamedTuple):
    """Each part acts on w = (state, force, next state), as a step's equations do."""

    efforts: Formula  # the force in each actuator: its input, or a shaker's reaction
    travels: sparse.csr_array  # how far that acts
    rates: sparse.csr_array
    drag: sparse.csr_array  # damping takes rates' drag rates

    def within(self, variables: sparse.csr_array) -> "Power":
        """For a larger w, of which `variables` gives this one."""
        count = self.travels.shape[0]
        same, nothing = sparse.eye_array(count, format="csr"), sparse.csr_array((count, variables.shape[1]))
        efforts = self.efforts.within(same, variables, nothing)
        return Power(efforts, self.travels @ variables, self.rates @ variables, self.drag)

    def flows(self, windows: Array, times: Array) -> Array:
        """For each row w, the work of each actuator and then the energy dissipated (J)."""
        rates = self.rates @ windows.T
        with np.errstate(all="ignore"):
            work = self.efforts.residual(windows, times[:, None]) * (self.travels @ windows.T).T
            return np.column_stack([work, np.einsum("ik,ik->k", rates, self.drag @ rates)])

    def forms(self, window: Array) -> Array:
        """The flows of a linear model as z' form z, where w = window z and the last entry of z is 1."""
        efforts, rates = self.efforts.linear @ window, self.rates @ window
        efforts[:, -1] += self.efforts.constant
        return np.array([*map(np.outer, efforts, self.travels @ window), rates.T @ (self.drag @ rates)])
