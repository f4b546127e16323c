"""Where on the space-time grid each term of a density is sampled, and the equation that follows.

A term is sampled where its differences are centred: in space on the edges if it holds u_x and otherwise on
the nodes, in time at half steps if it holds u_t and otherwise at whole steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import sympy

from dmctrl.mechanics.expression import symbol

FIELD_NAMES = ("u", "u_t", "u_x")
FIELDS = u, u_t, u_x = tuple(map(symbol, FIELD_NAMES))

# Dummies, so that a user's parameters may be called h and d.
STEP, SPACING = sympy.Dummy("h", positive=True), sympy.Dummy("d", positive=True)

Weights: TypeAlias = dict[int, sympy.Expr]  # offset from a site's first node or level: its weight

_HERE: Weights = {0: sympy.Integer(1)}
_MEAN: Weights = {0: sympy.Rational(1, 2), 1: sympy.Rational(1, 2)}


def _difference(interval: sympy.Expr) -> Weights:
    return {0: -1 / interval, 1: 1 / interval}


@dataclass(frozen=True)
class Term:
    """The part of a density that is sampled at one kind of site."""

    density: sympy.Expr
    on_edges: bool
    at_half_steps: bool

    def in_space(self, field: sympy.Symbol) -> Weights:
        if field == u_x:
            return _difference(SPACING)
        return _MEAN if self.on_edges else _HERE

    def in_time(self, field: sympy.Symbol) -> Weights:
        if field == u_t:
            return _difference(STEP)
        return _MEAN if self.at_half_steps else _HERE


def split(density: sympy.Expr) -> list[Term]:
    """The density's additive terms, gathered by where they are sampled."""
    sums: dict[tuple[bool, bool], sympy.Expr] = {}
    for part in _additive_parts(density):
        if part.has(*FIELDS):
            site = (part.has(u_x), part.has(u_t))
            sums[site] = sums.get(site, 0) + part
    return [Term(total, *site) for site, total in sorted(sums.items())]


def _additive_parts(expression: sympy.Expr) -> Iterator[sympy.Expr]:
    """Constant factors go into sums. Powers and products of fields stay whole: expanded, shear terms lock."""
    factor, rest = expression.as_independent(*FIELDS, as_Add=False)
    if rest.is_Add:
        for addend in rest.args:
            yield from (factor * part for part in _additive_parts(addend))
    else:
        yield expression


def displacement(steps: int, nodes: int) -> sympy.Symbol:
    """The symbol for U(k + steps, l + nodes)."""
    return symbol(f"U(k{steps:+d},l{nodes:+d})".replace("+0", ""))


def interior_equation(terms: list[Term]) -> sympy.Expr:
    """The left side of eq. (10) at an interior node, which stands at x: the action's derivative by U(k,l)."""
    action = sum(_sample(term, steps, nodes) for term in terms for steps in (-1, 0) for nodes in (-1, 0))
    return sympy.diff(action, displacement(0, 0))


def _sample(term: Term, steps: int, nodes: int) -> sympy.Expr:
    """The discrete Lagrangian density, eq. (5), of one term at the site (k + steps, l + nodes)."""
    values = {
        field: sum(
            time_weight * space_weight * displacement(steps + later, nodes + further)
            for later, time_weight in term.in_time(field).items()
            for further, space_weight in term.in_space(field).items()
        )
        for field in FIELDS
    }
    x = symbol("x")
    values[x] = x + SPACING * sum((nodes + further) * weight for further, weight in term.in_space(u).items())
    return STEP * SPACING * term.density.xreplace(values)
