"""Parsed expressions as C functions.

The source holds only operators, listed functions, ratios of whole numbers and places in arrays. No name reaches it,
and neither does a parameter's value or a decimal number, so models that differ only in those share one library.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from dmctrl.core import native
from dmctrl.core.types import Array
from dmctrl.symbolic.expression import ELEMENTARY, DeclaredReal, symbol

_SIGNATURE = "void f{}(const double *x, const double *c, double *y)"
_MOST_OPTIMISED = 1500  # operations; the optimiser's time grows faster than their number
_MOST_FACTORS = 8  # a whole power up to this is multiplied out
# Each passes a NaN on, as NumPy's does. fmin and fmax would not.
_FUNCTIONS = {getattr(sympy, name): f"{name}({{0}})" for name in ELEMENTARY} | {
    DeclaredReal: "{0}",
    sympy.Abs: "fabs({0})",
    sympy.sign: "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    sympy.Heaviside: "{0} > 0 ? 1 : {0} < 0 ? 0 : {0} + {1}",
}
_COMPARISONS = {sympy.Min: "<", sympy.Max: ">"}


class Source(NamedTuple):
    """Of functions f0, f1 and so on. Each reads the variables from x, and the parameters and then `numbers` from c."""

    text: str
    numbers: tuple[float, ...]


class CFunction(NamedTuple):
    """The fields of a dm_formula."""

    evaluate: Any
    constants: Array


class _Writer:
    """One assignment an operation, so that what expressions share is worked out once."""

    def __init__(self, variables: Sequence[str], parameters: Sequence[str]) -> None:
        self._inputs = {symbol(name): f"x[{place}]" for place, name in enumerate(variables)}
        self._inputs |= {symbol(name): f"c[{place}]" for place, name in enumerate(parameters)}
        self._first_number, self.numbers, self.lines = len(parameters), list[float](), ["#include <math.h>"]
        self._known = dict(self._inputs)

    def function(self, number: int, expressions: Sequence[sympy.Expr]) -> None:
        self._known = dict(self._inputs)
        self.lines += [_SIGNATURE.format(number), "{", "(void)x, (void)c, (void)y;"]
        for place, expression in enumerate(expressions):
            value = self._operand(expression)
            self.lines.append(f"y[{place}] = {value};")
        self.lines.append("}")

    def _assigned(self, operation: str) -> str:
        self.lines.append(f"const double v{len(self.lines)} = {operation};")
        return f"v{len(self.lines) - 1}"

    def _operand(self, node: sympy.Expr) -> str:
        if node not in self._known:
            self._known[node] = self._written(node)
        return self._known[node]

    def _written(self, node: sympy.Expr) -> str:
        if node.is_Rational and max(abs(node.p), node.q) < 2**53:
            return f"({node.p:d}.0 / {node.q:d})"
        if node.is_number and node.is_real:
            self.numbers.append(float(node))
            return f"c[{self._first_number + len(self.numbers) - 1}]"
        if node.is_Pow:
            return self._assigned(self._power(*node.args))
        first, *others = operands = [self._operand(argument) for argument in node.args] or [""]
        if node.is_Add or node.is_Mul:
            return self._assigned((" + " if node.is_Add else " * ").join(operands))
        if comparison := _COMPARISONS.get(node.func):
            for other in others:
                first = self._assigned(f"{first} {comparison} {other} || isnan({first}) ? {first} : {other}")
            return first
        if node.func not in _FUNCTIONS:
            raise NotImplementedError(node.func)
        return self._assigned(_FUNCTIONS[node.func].format(*operands))

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        operand = self._operand(base)
        if not (exponent.is_Rational and exponent.q <= 2 and 0 < abs(exponent.p) <= _MOST_FACTORS):
            return f"pow({operand}, {self._operand(exponent)})"
        whole, half = divmod(abs(exponent.p), exponent.q)
        product = " * ".join([operand] * whole + [f"sqrt({operand})"] * half)
        return product if exponent > 0 else f"1 / ({product})"


@lru_cache(256)
def source_of(
    groups: tuple[tuple[sympy.Expr, ...], ...], variables: tuple[str, ...], parameters: tuple[str, ...]
) -> Source | None:
    """A function for each group. None if SymPy has rewritten an expression with a function that is not listed."""
    writer = _Writer(variables, parameters)
    try:
        for number, group in enumerate(groups):
            writer.function(number, group)
    except NotImplementedError:
        return None
    return Source("\n".join([*writer.lines, ""]), tuple(writer.numbers))


def compiled(
    groups: Sequence[Sequence[sympy.Expr]], variables: Sequence[str], parameters: Mapping[str, float]
) -> list[CFunction] | None:
    """A function for each group, or None where Python must evaluate them."""
    if not (source := source_of(tuple(map(tuple, groups)), tuple(variables), tuple(parameters))):
        return None
    declarations = "".join(f"{_SIGNATURE.format(number)};" for number in range(len(groups)))
    optimisation = "-O1" if source.text.count("\n") <= _MOST_OPTIMISED else "-O0"
    if not (library := native.load("expressions", {"expressions.c": source.text}, declarations, optimisation)):
        return None
    constants = np.array([*parameters.values(), *source.numbers], dtype=float)
    return [CFunction(getattr(library.c, f"f{number}"), constants) for number in range(len(groups))]
