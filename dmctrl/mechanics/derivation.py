"""A density's equations and its two port-Hamiltonian forms, in symbols.

Equation numbers are those of Schoeberl and Siuka, "Analysis and Comparison of Port-Hamiltonian Formulations for Field
Theories - demonstrated by means of the Mindlin plate".
"""

from collections.abc import Iterable
from typing import Any, TypedDict

import sympy

from dmctrl.core.errors import InputError
from dmctrl.mechanics import sampling
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.grid import SIDES
from dmctrl.mechanics.sampling import Variable
from dmctrl.mechanics.strains import Strains
from dmctrl.symbolic.expression import derivative, symbol

_tidy = sympy.factor_terms  # `simplify` has no bound on its time
_HIGHEST_RELATION = 3  # the order in space up to which compatibility conditions are sought


class TotalDerivative:
    """Fields and their derivatives are independent symbols, which it links."""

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


class Derived(TypedDict):
    fields: list[str]
    axes: list[str]
    lagrangian: sympy.Expr
    momenta: dict[str, sympy.Expr]
    resultants: dict[str, dict[str, sympy.Expr]]
    sources: dict[str, sympy.Expr]
    equations: dict[str, sympy.Eq]
    boundary: dict[str, dict[str, list[sympy.Expr]]]
    geometric: dict[str, Any]
    stokes_dirac: dict[str, Any] | None
    no_stokes_dirac: str | None  # why there is none


class Derivation:
    """Damping, point masses, springs and actuators are left out."""

    def __init__(self, model: FieldDescription) -> None:
        grid = self._grid = model.grid
        self._density, self._variables = model.lagrangian(), sampling.variables(grid.names, grid.axes)
        for var in self._variables:
            if var.t_order and var.t_order + sum(var.space_orders) > 1 and self._density.has(var.symbol):
                raise InputError(
                    f"it holds {var.name}, so its momenta are no plain fields. A derivation takes first derivatives, "
                    "and u_xx on a line. For rotary inertia give the angle a field, as timoshenko does."
                )
        self._total = TotalDerivative(self._variables, [*model.parameters, "t", *grid.axes])
        self._velocities = sympy.Matrix([symbol(f"{name}_t") for name in grid.names])
        self._momenta = sympy.Matrix([_tidy(derivative(self._density, rate)) for rate in self._velocities])
        self._p = sympy.Matrix([self._total.new(f"p_{name}") for name in grid.names])
        self._inertia = self._momenta.jacobian(self._velocities)

    def results(self) -> Derived:
        names, potential = self._grid.names, -self._density
        results: Derived = {
            "fields": names,
            "axes": list(self._grid.axes),
            "lagrangian": self._density,
            "momenta": dict(zip(names, self._momenta, strict=True)),
            "resultants": {
                name: {axis: self._flux(potential, name, axis) for axis in self._grid.axes} for name in names
            },
            "sources": {name: _tidy(derivative(self._density, symbol(name))) for name in names},
            "equations": {
                name: sympy.Eq(_tidy(self._total(momentum, "t")), -self._variation(potential, name), evaluate=False)
                for name, momentum in zip(names, self._momenta, strict=True)
            },
            "boundary": {SIDES[side]: self._conditions(side) for side in range(2 * len(self._grid.axes))},
            "geometric": self._geometric(),
            "stokes_dirac": None,
            "no_stokes_dirac": None,
        }
        try:
            return results | {"stokes_dirac": self._stokes_dirac()}
        except InputError as reason:
            return results | {"no_stokes_dirac": str(reason)}

    def _flux(self, energy: sympy.Expr, field: str, axis: str) -> sympy.Expr:
        """What the field does work against across a cut normal to `axis`: the stress resultant, eq. (17)."""
        moment = derivative(energy, symbol(f"{field}_{axis}{axis}"))
        return _tidy(derivative(energy, symbol(f"{field}_{axis}")) - self._total(moment, axis))

    def _variation(self, energy: sympy.Expr, field: str) -> sympy.Expr:
        """Its variational derivative in space."""
        changes = (_tidy(self._total(self._flux(energy, field, axis), axis)) for axis in self._grid.axes)
        return _tidy(derivative(energy, symbol(field))) - sympy.Add(*changes)

    def _ports(self, energy: sympy.Expr, field: str, axis: str) -> dict[sympy.Symbol, sympy.Expr]:
        """Each quantity that an edge may hold, and the effort that goes with it."""
        ports = {symbol(field): self._flux(energy, field, axis)}
        if self._grid.field(field).bends:
            ports[symbol(f"{field}_{axis}")] = _tidy(derivative(energy, symbol(f"{field}_{axis}{axis}")))
        return ports

    def _conditions(self, side: int) -> dict[str, list[sympy.Expr]]:
        """What is zero there: because the rig holds it, or by the natural boundary condition, eq. (9)."""
        conditions: dict[str, list[sympy.Expr]] = {"held": [], "natural": []}
        for field in self._grid.fields:
            held = field.ends[side] != "free", field.is_clamped(side)
            ports = self._ports(-self._density, field.name, self._grid.axes[side // 2]).items()
            for (quantity, effort), is_held in zip(ports, held, strict=False):
                conditions["held" if is_held else "natural"].append(quantity if is_held else effort)
        return conditions

    def _geometric(self) -> dict[str, Any]:
        """The geometric form, eq. (11), with its boundary ports, eq. (12)."""
        names, velocities, is_explicit = self._grid.names, self._velocities, not self._inertia.has(*self._velocities)
        if is_explicit:
            at_rest = dict.fromkeys(velocities, sympy.S.Zero)
            moving = self._p - self._momenta.xreplace(at_rest)
            hamiltonian = moving.dot(self._inertia.LUsolve(moving)) / 2 - self._density.xreplace(at_rest)
            velocities = [_tidy(derivative(hamiltonian, p)) for p in self._p]
        else:  # then H stays in the velocities, and its derivatives at fixed momenta are those of -L
            hamiltonian = self._momenta.dot(velocities) - self._density
        energy, same = hamiltonian if is_explicit else -self._density, sympy.eye(len(names))
        return {
            "state": [*map(symbol, names), *self._p],
            "hamiltonian": hamiltonian,
            "J": sympy.Matrix([[0 * same, same], [-same, 0 * same]]),
            "derivatives": [*(self._variation(energy, name) for name in names), *velocities],
            "ports": {
                axis: [
                    {"flow": self._total(quantity, "t"), "effort": effort}
                    for name in names
                    for quantity, effort in self._ports(energy, name, axis).items()
                ]
                for axis in self._grid.axes
            },
            "explicit_power": _tidy(derivative(energy, symbol("t"))),
        }

    def _stokes_dirac(self) -> dict[str, Any]:
        """The Stokes-Dirac form, eq. (23) and (24). The first field's momentum and strains come first."""
        names, form = self._grid.names, Strains(self._density, self._variables)
        gammas = [self._total.new(f"Gamma_{number}") for number in range(1, len(form.strains) + 1)]
        d_x, d_y = operators = self._total.new("d_x"), self._total.new("d_y")
        operator = sympy.zeros(len(gammas), len(names))
        for row, strain in enumerate(form.strains):
            for variable, size in strain:
                operator[row, names.index(variable.field)] += size * d_x**variable.x_order * d_y**variable.y_order
        adjoint = operator.T.xreplace({d: -d for d in operators})
        J = sympy.zeros(len(names) + len(gammas))
        J[len(names) :, : len(names)], J[: len(names), len(names) :] = operator, -adjoint

        state, stiffness = [*self._p, *gammas], form.stiffness(self._density).applyfunc(_tidy)
        potential = sympy.Add(*(size * gammas[i] * gammas[j] / 2 for (i, j), size in stiffness.todok().items()))
        hamiltonian = self._p.dot(self._inertia.LUsolve(self._p)) / 2 + potential
        leading = sum(strain[0][0].field == names[0] for strain in form.strains)
        first = [0, *range(len(names), len(names) + leading)]
        order = first + [at for at in range(len(state)) if at not in first]
        return {
            "state": [state[at] for at in order],
            "strains": {
                gamma.name: sympy.Add(*(size * variable.symbol for variable, size in strain))
                for gamma, strain in zip(gammas, form.strains, strict=True)
            },
            "hamiltonian": hamiltonian,
            "J": J.extract(order, order),
            "efforts": [_tidy(derivative(hamiltonian, state[at])) for at in order],
            "compatibility": self._relations(operator, gammas, operators),
        }

    def _relations(
        self, operator: sympy.Matrix, gammas: list[sympy.Symbol], operators: tuple[sympy.Symbol, ...]
    ) -> list[sympy.Expr]:
        """What is zero for any strains that come from fields: the operator's left null space, in the lowest orders."""
        exact = operator.xreplace({number: sympy.Rational(str(number)) for number in operator.atoms(sympy.Float)})
        (d_x, d_y), rows, relations = operators, sympy.zeros(0, len(gammas)), list[sympy.Expr]()
        for order in range(_HIGHEST_RELATION + 1 if _rank(exact) < len(gammas) else 0):
            orders = [(i, j) for i in range(order + 1) for j in range(order + 1 - i)]
            unknowns = [(strain, *pair) for pair in orders for strain in range(len(gammas))]
            images = [
                {
                    (field, power): size
                    for field in range(exact.cols)
                    for power, size in sympy.Poly(exact[strain, field] * d_x**i * d_y**j, d_x, d_y).terms()
                }
                for strain, i, j in unknowns
            ]
            system = sympy.Matrix([[image.get(key, 0) for image in images] for key in sorted(set().union(*images))])
            for sizes in system.to_DM().to_field().nullspace().to_Matrix().tolist():
                row, terms = sympy.zeros(1, len(gammas)), []
                for size, (strain, i, j) in zip(sizes, unknowns, strict=True):
                    row[strain] += size * d_x**i * d_y**j
                    terms.append(size * self._total(gammas[strain], "x" * i + "y" * j))
                if _rank(rows.col_join(row)) > rows.rows:
                    rows, relations = rows.col_join(row), [*relations, sympy.Add(*terms).primitive()[1]]
            if rows.rows + _rank(exact) == len(gammas):
                break
        return relations


def _rank(matrix: sympy.Matrix) -> int:
    return int(matrix.to_DM().to_field().rank()) if matrix else 0
