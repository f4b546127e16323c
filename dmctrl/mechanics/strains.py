"""A potential as a quadratic form in strains: the linear combinations of fields that it squares or multiplies."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import sympy

from dmctrl.core.errors import InputError, quoted
from dmctrl.mechanics.sampling import Variable, additive_parts
from dmctrl.symbolic.expression import symbol

Strain: TypeAlias = tuple[tuple[Variable, sympy.Expr], ...]  # each variable in it, and its constant coefficient
Combination: TypeAlias = dict[Strain, sympy.Expr]


class Strains:
    """They follow Schoeberl and Siuka's Stokes-Dirac form: an angle keeps the sign that it has in its shear strain.

    Raises InputError unless the density is a quadratic form in the velocities, less one in strains.
    """

    def __init__(self, density: sympy.Expr, variables: Sequence[Variable]) -> None:
        fields = list(dict.fromkeys(variable.field for variable in variables))
        self._variables = sorted(variables, key=lambda var: (fields.index(var.field), -sum(var.space_orders)))
        strains = dict.fromkeys(strain for _, *pair in self._products(density) for side in pair for strain in side)
        shears = (strain[1:] for strain in strains if any(strain[0][0].space_orders))
        against = {
            var.field
            for rest in shears
            for var, size in rest
            if var.name == var.field and size.could_extract_minus_sign()
        }

        def place(strain: Strain) -> tuple[object, ...]:
            return strain[0][0].field != fields[0], len(strain), self._variables.index(strain[0][0])

        self._signs = {strain: -1 if strain[0][0].field in against else 1 for strain in sorted(strains, key=place)}
        self.strains = [tuple((var, sign * size) for var, size in strain) for strain, sign in self._signs.items()]

    def stiffness(self, density: sympy.Expr) -> sympy.Matrix:
        """C of the potential strains' C strains / 2, for the whole density or for some of its terms."""
        numbers, half = {strain: at for at, strain in enumerate(self._signs)}, sympy.zeros(len(self._signs))
        for factor, first, second in self._products(density):
            for one, size in first.items():
                for other, other_size in second.items():
                    sign = self._signs[one] * self._signs[other]
                    half[numbers[one], numbers[other]] -= sign * factor * size * other_size
        return half + half.T

    def _products(self, density: sympy.Expr) -> Iterator[tuple[sympy.Expr, Combination, Combination]]:
        """Each term of the potential, as a factor and two combinations of strains."""
        symbols = [variable.symbol for variable in self._variables]
        for part in additive_parts(density, symbols):
            factor, rest = part.as_independent(*symbols, as_Add=False)
            if not part.has(*symbols):
                continue
            powers = [power.as_base_exp() for power in sympy.Mul.make_args(rest)]
            if [exponent for _, exponent in powers] not in ([2], [1, 1]):
                raise _not_quadratic(rest)
            first, second = (self._combination(powers[side][0], rest) for side in (0, -1))
            orders = {variable.t_order for strain in first | second for variable, _ in strain}
            if orders == {0}:
                yield factor, first, second
            elif orders != {1}:
                raise InputError(f"the term {quoted(rest)} mixes velocities with strains")

    def _combination(self, form: sympy.Expr, term: sympy.Expr) -> Combination:
        sizes = [(variable, form.diff(variable.symbol)) for variable in self._variables if form.has(variable.symbol)]
        at_zero = {variable.symbol: sympy.S.Zero for variable, _ in sizes}
        if form.xreplace(at_zero) != 0 or any(size.has(*at_zero) for _, size in sizes):
            raise _not_quadratic(term)
        lead = sizes[0][1]
        if any((size / lead).has(*map(symbol, "txy")) for _, size in sizes):  # it would not commute with d/dx
            return {((variable, sympy.S.One),): size for variable, size in sizes}
        return {tuple((variable, size / lead) for variable, size in sizes): lead}


def _not_quadratic(term: sympy.Expr) -> InputError:
    return InputError(f"the term {quoted(term)} is not quadratic in strains or in velocities")
