"""Where a step's energy comes from, and where it goes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.systems.equations import Formula


@dataclass(frozen=True)
class Power:
    """Each part acts on w = (state, force, next state), as a step's equations do."""

    efforts: Formula  # the force in each actuator: its input, or a shaker's reaction
    travels: sparse.csr_array  # how far that acts
    rates: sparse.csr_array
    drag: sparse.csr_array  # damping takes rates' drag rates
    slides: int = 0  # so many of the last efforts are friction, and their work is dissipated too

    def within(self, variables: sparse.csr_array) -> "Power":
        """For a larger w, of which `variables` gives this one."""
        count = self.travels.shape[0]
        same, nothing = sparse.eye_array(count, format="csr"), sparse.csr_array((count, variables.shape[1]))
        efforts = self.efforts.within(same, variables, nothing)
        return Power(efforts, self.travels @ variables, self.rates @ variables, self.drag, self.slides)

    @cached_property
    def _all_rows(self) -> sparse.csr_array:
        """A simulated plant asks in every period, and one product costs it far less than four."""
        return sparse.vstack([self.efforts.linear, self.travels, self.rates, self.drag @ self.rates], "csr")

    def flows(self, windows: Array, times: Array) -> Array:
        """For each row w, the work of each actuator and then the energy dissipated (J)."""
        count, size, values = self.travels.shape[0], self.rates.shape[0], (self._all_rows @ windows.T).T
        flows = np.empty((len(windows), count + 1))
        with np.errstate(all="ignore"):
            if self.efforts.couplings:
                efforts = self.efforts.residual(windows, times[:, None])
            else:
                efforts = values[:, :count] + self.efforts.constant
            flows[:, :count] = efforts * values[:, count : 2 * count]
            flows[:, count] = np.einsum("ki,ki->k", values[:, -2 * size : -size], values[:, -size:])
        if self.slides:
            flows[:, count - self.slides] = flows[:, count - self.slides :].sum(axis=1)
        return flows[:, : count - self.slides + 1]

    def forms(self, window: Array) -> Array:
        """The flows of a linear model as z' form z, where w = window z and the last entry of z is 1."""
        efforts, rates = self.efforts.linear @ window, self.rates @ window
        efforts[:, -1] += self.efforts.constant
        return np.array([*map(np.outer, efforts, self.travels @ window), rates.T @ (self.drag @ rates)])
