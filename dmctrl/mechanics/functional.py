"""A density summed over the sites of a grid, with exact derivatives.

S(z) = sum over sites of weight * f(samples), where each argument of f is a sparse linear map of z. SymPy
differentiates f once, whatever the grid; the chain rule is then a product of sparse matrices.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy
from scipy import sparse

from dmctrl.mechanics.expression import symbol, vectorize
from dmctrl.types import Array


class SampledDensity:
    """One density on one set of sites."""

    def __init__(
        self,
        density: sympy.Expr,
        samplers: Mapping[str, sparse.csr_array],
        weights: Array,
        constants: Mapping[str, Array | float],
    ) -> None:
        """`samplers` maps z to each field's value at the sites; `constants` are the density's other names."""
        names = [name for name in samplers if density.has(symbol(name))]
        fields = [symbol(name) for name in names]
        first = [density.diff(field) for field in fields]
        second = [derivative.diff(field) for derivative in first for field in fields]
        self.is_quadratic = not any(derivative.has(*fields) for derivative in second)
        # A kink (abs, min, max) has no curvature on either side.
        second = [each.replace(sympy.DiracDelta, lambda *_: sympy.Integer(0)) for each in second]
        first = [each.replace(sympy.DiracDelta, lambda *_: sympy.Integer(0)) for each in first]

        self._by_order = [vectorize(each, [*names, *constants]) for each in ([density], first, second)]
        self._samplers = [samplers[name] for name in names]
        self._transposed = [sampler.T.tocsr() for sampler in self._samplers]
        self._weights = weights
        self._constants = [np.asarray(value, dtype=float) for value in constants.values()]

    def _weighted(self, order: int, z: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            values = self._by_order[order](*(sampler @ z for sampler in self._samplers), *self._constants)
            return [self._weights * value for value in values]

    def value(self, z: Array) -> float:
        return float(self._weighted(0, z)[0].sum())

    def gradient(self, z: Array) -> Array:
        parts = zip(self._transposed, self._weighted(1, z), strict=True)
        return sum((back @ values for back, values in parts), np.zeros(len(z)))

    def hessian(self, z: Array) -> sparse.csr_array:
        curvatures = iter(self._weighted(2, z))
        return sum(
            back @ sparse.diags_array(next(curvatures)) @ sampler
            for back in self._transposed
            for sampler in self._samplers
        )


class Functional:
    """A sum of sampled densities: a scalar function of a vector of `size` numbers."""

    def __init__(self, parts: Sequence[SampledDensity], size: int) -> None:
        self._parts = parts
        self.size = size
        self.is_quadratic = all(part.is_quadratic for part in parts)

    def value(self, z: Array) -> float:
        return sum(part.value(z) for part in self._parts)

    def gradient(self, z: Array) -> Array:
        return sum((part.gradient(z) for part in self._parts), np.zeros(self.size))

    def hessian(self, z: Array) -> sparse.csr_array:
        zero = sparse.csr_array((self.size, self.size))
        return sum((part.hessian(z) for part in self._parts), zero).tocsr()
