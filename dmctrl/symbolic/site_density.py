"""A density evaluated at many sites at once, with exact derivatives.

SymPy differentiates it once, whatever the grid. Its arguments come as one array whose last axis lists the first
argument at every site, then the second, and so on. Any earlier axes count instants.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.symbolic.expression import derivative, symbol, vectorize


class SiteDensity:
    def __init__(
        self, density: sympy.Expr, names: Sequence[str], weights: Array, constants: Mapping[str, Array | float]
    ) -> None:
        """`names` are its arguments, `weights` those of the sites, and `constants` its other names but t."""
        self._density, self.weights, self._names = density, weights, [*names, "t", *constants]
        self.constants = {name: np.asarray(value, dtype=float) for name, value in constants.items()}
        self._arguments = [symbol(name) for name in names]
        self.sites, self.size = len(weights), len(weights) * len(names)
        self._slots = [slice(at, at + self.sites) for at in range(0, self.size, self.sites)]
        self._first = [derivative(density, argument) for argument in self._arguments]
        second = {
            (i, j): derivative(first, by) for i, first in enumerate(self._first) for j, by in enumerate(self._arguments)
        }
        self._second = {pair: entry for pair, entry in second.items() if entry != 0}
        self.pairs = [(self._slots[i], self._slots[j]) for i, j in self._second]  # those with a second derivative
        self.argument_names, self.derivatives = list(names), (self._first, list(self._second.values()))
        self.is_quadratic = is_quadratic(density, self._arguments)
        self.has_time = density.has(symbol("t"))
        self.is_linear = self.is_quadratic and not self.has_time  # and so are its equations, the same at all times

    def times(self, factor: float) -> "SiteDensity":
        return self.of(factor * self._density, self.argument_names)

    def of(self, density: sympy.Expr, names: Sequence[str]) -> "SiteDensity":
        """Another density at the same sites."""
        return SiteDensity(density, names, self.weights, self.constants)

    def _compile(self, expressions: Sequence[sympy.Expr]) -> Callable[[Array, Array | float], Array]:
        function = vectorize(expressions, self._names)

        def weighted(arguments: Array, t: Array | float) -> Array:
            values = function(*(arguments[..., slot] for slot in self._slots), np.asarray(t), *self.constants.values())
            result = np.empty((*arguments.shape[:-1], len(values) * self.sites))
            for at, value in zip(range(0, result.shape[-1], self.sites), values, strict=True):
                result[..., at : at + self.sites] = self.weights * value
            return result

        return weighted

    # Each takes the arguments and the time, which is a number or a column. The caller sets numpy's errstate.

    @cached_property
    def values(self) -> Callable[[Array, Array | float], Array]:
        return self._compile([self._density])

    @cached_property
    def gradient(self) -> Callable[[Array, Array | float], Array]:
        return self._compile(self._first)

    @cached_property
    def second(self) -> Callable[[Array, Array | float], Array]:
        """The second derivative at every site, for each of `pairs` in turn."""
        return self._compile(list(self._second.values()))

    @cached_property
    def _third(self) -> Callable[[Array, Array | float], Array]:
        return self._compile([derivative(entry, by) for entry in self._second.values() for by in self._arguments])

    def second_along(self, arguments: Array, direction: Array, t: Array) -> Array:
        """How `second` changes as the arguments move in `direction`. One row an instant."""
        count, shape = len(arguments), (len(self._arguments), self.sites)
        third = self._third(arguments, t).reshape(count, len(self.pairs), *shape)
        return np.einsum("kpas,kas->kps", third, direction.reshape(count, *shape)).reshape(count, -1)

    def _by(self, expressions: Sequence[sympy.Expr], names: Sequence[str]) -> tuple[list[tuple[int, int]], Any]:
        """Each expression's derivative by each constant that it holds: their numbers, and a function of them all."""
        places = [
            (at, by) for at, entry in enumerate(expressions) for by, name in enumerate(names) if entry.has(symbol(name))
        ]
        return places, vectorize([derivative(expressions[at], symbol(names[by])) for at, by in places], self._names)

    def gradient_by(self, names: Sequence[str], arguments: Array, direction: Array, t: Array) -> Array:
        """The derivative of direction' gradient by each of those constants, summed over the rows."""
        (places, function), total = self._by(self._first, names), np.zeros(len(names))
        weighted = [self.weights * direction[:, slot] for slot in self._slots]
        values = function(*(arguments[:, slot] for slot in self._slots), t, *self.constants.values())
        for (at, by), value in zip(places, values, strict=True):
            total[by] += np.vdot(weighted[at], np.broadcast_to(value, weighted[at].shape))
        return total

    def hessian_by(self, names: Sequence[str], left: Array, right: Array) -> Array:
        """Likewise for left' hessian right, at zero."""
        (places, function), total = self._by(list(self._second.values()), names), np.zeros(len(names))
        overlaps = [self.weights * (left[:, one] * right[:, other]).sum(axis=0) for one, other in self.pairs]
        values = function(*np.zeros((len(self._slots), self.sites)), np.zeros(()), *self.constants.values())
        for (at, by), value in zip(places, values, strict=True):
            total[by] += (overlaps[at] * value).sum()
        return total

    def hessian(self, arguments: Array, t: float) -> sparse.csr_array:
        places = np.arange(self.size).reshape(-1, self.sites)
        rows, columns = (places[[pair[side] for pair in self._second]].ravel() for side in range(2))
        return sparse.csr_array((self.second(arguments, t), (rows, columns)), shape=(self.size, self.size))


def is_quadratic(density: sympy.Expr, arguments: Sequence[sympy.Symbol]) -> bool:
    """A kink shows as a delta function here, and so is not quadratic."""
    return not any(density.diff(one, other).has(*arguments) for one in arguments for other in arguments)
