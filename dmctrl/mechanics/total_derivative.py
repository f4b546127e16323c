"""Fields and their derivatives as independent symbols, and the total derivative that links them."""

from collections.abc import Iterable

import sympy

from dmctrl.mechanics.sampling import Variable
from dmctrl.symbolic.expression import derivative, symbol


class TotalDerivative:
    def __init__(self, variables: Iterable[Variable], taken: Iterable[str]) -> None:
        """`taken` are the model's other names."""
        self._variables = {variable.symbol: variable for variable in variables}
        self._taken = {*taken, *(variable.name for variable in self._variables.values())}

    def new(self, name: str) -> sympy.Symbol:
        """One more field, under that name or a free one like it."""
        while name in self._taken:
            name += "0"
        self._taken.add(name)
        return self._known(Variable(name, 0, 0))

    def _known(self, variable: Variable) -> sympy.Symbol:
        self._variables[variable.symbol] = variable
        return variable.symbol

    def __call__(self, expression: sympy.Expr, along: str) -> sympy.Expr:
        """The total derivative along each letter of `along` in turn: t, x or y."""
        for axis in along:
            parts = [derivative(expression, symbol(axis))]
            for held in expression.free_symbols & self._variables.keys():
                field, orders = self._variables[held].field, self._variables[held][1:]
                higher = Variable(field, *(order + (name == axis) for name, order in zip("txy", orders, strict=True)))
                parts.append(derivative(expression, held) * self._known(higher))
            expression = sympy.Add(*parts)
        return expression
