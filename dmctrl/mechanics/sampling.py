"""Where on the space-time grid each term of a density is sampled, and the equation that follows.

By default a term is sampled where its differences are centred, with its other factors averaged to that place. With
dividing parameters it follows the paper's interpolation, differences and discrete Lagrangian density to the letter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import sympy

from dmctrl.symbolic.expression import derivative, symbol
from dmctrl.symbolic.site_density import is_quadratic

# Dummies, so that a user's parameters may be called h and d.
STEP, SPACING = sympy.Dummy("h", positive=True), sympy.Dummy("d", positive=True)
_HALF = sympy.Rational(1, 2)

Weights: TypeAlias = dict[int, sympy.Expr | int]  # offset from a site's node or level: its weight, on a unit grid

# By the order of the derivative.
_AT_A_POINT: list[Weights] = [{0: 1}, {-1: -_HALF, 1: _HALF}, {-1: 1, 0: -2, 1: 1}]
_BETWEEN_POINTS: list[Weights] = [{0: _HALF, 1: _HALF}, {0: -1, 1: 1}]
_PAPER_DIFFERENCES: list[Weights] = [{0: 1}, _BETWEEN_POINTS[1], _AT_A_POINT[2]]


class Variable(NamedTuple):
    """A field or one of its derivatives."""

    field: str
    t_order: int
    x_order: int
    y_order: int = 0

    @property
    def space_orders(self) -> tuple[int, int]:
        return self.x_order, self.y_order

    @property
    def name(self) -> str:
        return f"{self.field}_{'t' * self.t_order}{'x' * self.x_order}{'y' * self.y_order}".removesuffix("_")

    @property
    def symbol(self) -> sympy.Symbol:
        return symbol(self.name)


def variables(fields: Sequence[str], axes: str) -> list[Variable]:
    """That a density may hold. On a rectangle it is of the first order in time, and in space."""
    more = [(2, 0), (1, 1), (0, 2)] if axes == "x" else [(0, 0, 1), (1, 1), (1, 0, 1)]
    return [Variable(field, *orders) for field in fields for orders in [(0, 0), (1, 0), (0, 1), *more]]


class Scheme(NamedTuple):
    midpoint: bool = False  # every term but those in u_tt at half steps
    dividing: tuple[float, float] | None = None  # alpha and beta, which place the interpolated u in its cell


@dataclass(frozen=True)
class Term:
    """The part of a density that is sampled at one kind of site."""

    density: sympy.Expr
    variables: tuple[Variable, ...]  # those that it holds
    on_edges: tuple[bool, ...]  # along each axis. With both, it is sampled at the four corners of each cell
    at_half_steps: bool
    dividing: tuple[float, float] | None
    carries: tuple[float, ...] | None = None  # the place of the point mass whose centrifugal tension it is

    def in_time(self, variable: Variable) -> Weights:
        return self._weights(variable, variable.t_order, self.at_half_steps, axis=0)

    @property
    def corners(self) -> tuple[int, ...]:
        """The ends of each grid interval at which it is sampled. With none, it has one site there."""
        return (0, 1) if sum(self.on_edges) > 1 else ()

    def in_space(self, variable: Variable, axis: int = 0, corner: int | None = None) -> Weights:
        order = variable.space_orders[axis]
        if corner is not None and not order:
            return {corner: 1}
        return self._weights(variable, order, self.on_edges[axis], axis=1)

    def _weights(self, variable: Variable, order: int, between: bool, axis: int) -> Weights:
        if self.dividing is None:
            return (_BETWEEN_POINTS if between else _AT_A_POINT)[order]
        if variable.t_order or variable.x_order:
            return _PAPER_DIFFERENCES[order]
        return {0: 1 - self.dividing[axis], 1: self.dividing[axis]}


def split(density: sympy.Expr, fields: Sequence[str], scheme: Scheme, axes: str = "x") -> list[Term]:
    """The density's additive terms, gathered by where they are sampled. Linear ones and kinetic ones stay apart."""
    known, sums = variables(fields, axes), dict[tuple[Any, ...], sympy.Expr]()

    def held(part: sympy.Expr) -> tuple[Variable, ...]:
        return tuple(variable for variable in known if part.has(variable.symbol))

    for part in additive_parts(density, [variable.symbol for variable in known]):
        if inside := held(part):
            t_order = max(variable.t_order for variable in inside)
            on_edges = tuple(max(variable.space_orders[axis] for variable in inside) == 1 for axis in range(len(axes)))
            linear = is_quadratic(part, [variable.symbol for variable in inside]) and not part.has(symbol("t"))
            place = on_edges, t_order == 1 or (t_order == 0 and scheme.midpoint)
            # Terms of one kind must reach the same nodes and levels, or their sum would lose sites at the ends.
            reach = frozenset(var for var in inside if scheme.dividing or 2 in (var.t_order, var.x_order))
            key = (*(((False,), False) if scheme.dividing else place), linear, reach, t_order > 0)
            sums[key] = sums.get(key, 0) + part
    return [Term(total, held(total), key[0], key[1], scheme.dividing) for key, total in sums.items()]


def additive_parts(expression: sympy.Expr, fields: Sequence[sympy.Symbol]) -> Iterator[sympy.Expr]:
    """Constant factors go into sums. Powers and products of fields stay whole: expanded, shear terms lock."""
    factor, rest = expression.as_independent(*fields, as_Add=False)
    if rest.is_Add:
        for addend in rest.args:
            yield from (factor * part for part in additive_parts(addend, fields))
    else:
        yield expression


def expanded_shear(terms: Sequence[Term]) -> tuple[Variable, Variable] | None:
    """A slope and another field whose squared difference was typed expanded, and so is sampled at two places."""

    def curved(on_edges: bool, one: Variable, other: Variable) -> bool:
        total = sympy.Add(*(term.density for term in terms if any(term.on_edges) == on_edges))
        return bool(derivative(derivative(total, one.symbol), other.symbol) != 0)

    on_edges = dict.fromkeys(var for term in terms if any(term.on_edges) for var in term.variables if not var.t_order)
    for slope, angle in product(on_edges, on_edges):
        is_pair = any(slope.space_orders) and not any(angle.space_orders) and slope.field != angle.field
        if is_pair and curved(True, slope, angle) and not curved(True, angle, angle) and curved(False, angle, angle):
            return slope, angle
    return None


def displacement(steps: int, nodes: int, field: str = "u") -> sympy.Symbol:
    """The symbol for U(k + steps, l + nodes)."""
    return symbol(f"{'U' if field == 'u' else field}(k{steps:+d},l{nodes:+d})".replace("+0", ""))


def interior_equation(terms: Sequence[Term], field: str = "u") -> sympy.Expr:
    """The action's derivative by U(k,l): the discrete Euler-Lagrange equation at a line's interior node, at x and t."""
    action = sum(_sample(term, steps, nodes) for term in terms for steps in (-1, 0, 1) for nodes in (-1, 0, 1))
    return derivative(sympy.sympify(action), displacement(0, 0, field))


def _sample(term: Term, steps: int, nodes: int) -> sympy.Expr:
    """The discrete Lagrangian density of one term at the site (k + steps, l + nodes)."""
    values = {
        variable.symbol: sum(
            time_weight * space_weight * displacement(steps + later, nodes + further, variable.field)
            for later, time_weight in term.in_time(variable).items()
            for further, space_weight in term.in_space(variable).items()
        )
        / (STEP**variable.t_order * SPACING**variable.x_order)
        for variable in term.variables
    }
    x, t = symbol("x"), symbol("t")
    values[x] = x + SPACING * (nodes + (_HALF if term.on_edges[0] else 0))
    values[t] = t + STEP * (steps + (_HALF if term.at_half_steps else 0))
    return STEP * SPACING * term.density.xreplace(values)
