"""Where a step's energy comes from, and where it goes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
    # From rows of w and their times: the work of prescribed joints, and what friction and impacts take.
    works: Callable[[Array, Array], tuple[Array, Array]] | None = None
    is_driven: bool = False  # it has such joints

    def within(self, variables: sparse.csr_array) -> "Power":
        """For a larger w, of which `variables` gives this one."""
        count = self.travels.shape[0]
        same, nothing = sparse.eye_array(count, format="csr"), sparse.csr_array((count, variables.shape[1]))
        efforts = self.efforts.within(same, variables, nothing)
        works = (inner := self.works) and (lambda windows, times: inner((variables @ windows.T).T, times))
        return replace(
            self, efforts=efforts, travels=self.travels @ variables, rates=self.rates @ variables, works=works
        )

    @cached_property
    def _all_rows(self) -> sparse.csr_array:
        """A simulated plant asks in every period, and one product costs it far less than four."""
        return sparse.vstack([self.efforts.linear, self.travels, self.rates, self.drag @ self.rates], "csr")

    def flows(self, windows: Array, times: Array) -> Array:
        """For each row w, the work of each input, that of any prescribed joints, and then the energy dissipated (J)."""
        count, size, values = self.travels.shape[0], self.rates.shape[0], (self._all_rows @ windows.T).T
        flows = np.empty((len(windows), count + 1))
        with np.errstate(all="ignore"):
            if self.efforts.couplings:
                efforts = self.efforts.residual(windows, times[:, None])
            else:
                efforts = values[:, :count] + self.efforts.constant
            flows[:, :count] = efforts * values[:, count : 2 * count]
            flows[:, count] = np.einsum("ki,ki->k", values[:, -2 * size : -size], values[:, -size:])
            if self.works:
                supplied, taken = self.works(windows, times)
                flows[:, count] += taken
        return np.insert(flows, count, supplied, axis=1) if self.is_driven else flows

    def forms(self, window: Array) -> Array:
        """The flows of a linear model as z' form z, where w = window z and the last entry of z is 1."""
        efforts, rates = self.efforts.linear @ window, self.rates @ window
        efforts[:, -1] += self.efforts.constant
        return np.array([*map(np.outer, efforts, self.travels @ window), rates.T @ (self.drag @ rates)])
