"""A density of linear equations as one matrix, however many sites it was sampled at."""

from dataclasses import dataclass
from typing import ClassVar

from scipy import sparse

from dmctrl.core.types import Array


@dataclass(frozen=True)
class QuadraticDensity:
    """a' matrix a / 2 + load' a. It stands in for a SiteDensity."""

    matrix: sparse.csr_array
    load: Array
    is_linear: ClassVar[bool] = True
    has_time: ClassVar[bool] = False

    @property
    def size(self) -> int:
        return len(self.load)

    def times(self, factor: float) -> "QuadraticDensity":
        return QuadraticDensity(factor * self.matrix, factor * self.load)

    def values(self, arguments: Array, t: Array | float) -> Array:
        return (self.gradient(arguments, t) + self.load) * arguments / 2

    def gradient(self, arguments: Array, t: Array | float) -> Array:
        return (self.matrix @ arguments.T).T + self.load

    def hessian(self, arguments: Array, t: float) -> sparse.csr_array:
        return self.matrix
