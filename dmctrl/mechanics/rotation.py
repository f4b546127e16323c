"""What a spinning hub adds to the density of a blade: centrifugal tension, spin softening and the Euler load.

The root is at x = 0, the tip and any side edges are free, and the first field is the deflection. The tension is that of
the undeformed blade, and there is no Coriolis term.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import sympy

from dmctrl.core.errors import InputError
from dmctrl.mechanics import sampling
from dmctrl.mechanics.grid import Grid, Point
from dmctrl.mechanics.sampling import Variable
from dmctrl.symbolic import expression
from dmctrl.symbolic.expression import derivative, symbol

_HIGHEST_DEGREE = 8  # of the mass, as a polynomial in x
# The rate is searched up to the second time (s). It has a highest value if it reaches that by the first.
_LEVEL_BY_S, _SEARCHED_S, _LEVEL = 1e4, 1e6, 1e-3
_SEARCH_TIMES = np.append(0, np.geomspace(1e-6, _SEARCHED_S, 6000))
# Under a unit force along each axis. No user's name has a space.
UNIT_STRESSES = [[f"N_{component} per F_{axis}" for component in ("xx", "yy", "xy")] for axis in "xy"]
_T, _X, _Y = map(symbol, "txy")


class Peak(NamedTuple):
    t: float  # s
    rate: float  # rad/s, without its sign


class Rotation(NamedTuple):
    """Under `lag`, a positive rate carries the blade towards +u."""

    rate: str  # rad/s: an expression in the parameters and t
    hub: str  # m from the spin axis to the root: an expression in the parameters
    motion: Literal["flap", "lag"]  # the deflection is along the spin axis, or in the plane of rotation

    @property
    def varies(self) -> bool:
        return "t" in expression.names_in(self.rate)

    def initial_rate(self, parameters: Mapping[str, float]) -> float:
        return expression.constant(self.rate, {**parameters, "t": 0.0})

    def peak(self, parameters: Mapping[str, float]) -> Peak | None:
        """None if the rate grows without bound."""
        rate = expression.of_time(expression.parse(self.rate, ["t", *parameters]), parameters)
        rates = np.nan_to_num(np.abs(rate(_SEARCH_TIMES)), posinf=math.inf)
        if not rates.max() / (1 + _LEVEL) <= rates[_SEARCH_TIMES <= _LEVEL_BY_S].max() < math.inf:
            return None
        return Peak(float(_SEARCH_TIMES[rates.argmax()]), float(rates.max()))


class _Angle(NamedTuple):
    """Of the cross-section: a field of its own, or the deflection's slope."""

    variable: Variable
    axis: int  # it goes with the slope along this one
    per_slope: sympy.Expr  # its value when the blade turns as a whole to a unit slope
    inertia: sympy.Expr


class Blade:
    """Raises InputError unless the density's kinetic energy is that of a deflection and of its sections' angles."""

    def __init__(self, rotation: Rotation, density: sympy.Expr, grid: Grid, parameters: tuple[str, ...]) -> None:
        self._grid, self._is_lag, self._varies = grid, rotation.motion == "lag", rotation.varies
        self._rate = expression.parse(rotation.rate, ["t", *parameters])
        self._hub = expression.parse(rotation.hub, parameters)
        self._deflection = deflection = Variable(grid.names[0], 0, 0)
        self.slopes = [deflection._replace(x_order=1), deflection._replace(y_order=1)][: len(grid.axes)]
        self._mass, self._angles = _inertias(density, grid, self.slopes)

    def density(self, lumped: bool) -> sympy.Expr:
        """With `lumped`, the tension sums the forces on the grid's nodes. A rigid turn about the root is then exact."""
        grid, mass = self._grid, self._mass
        spacings = [axis.spacing * lumped for axis in grid.along(grid.names[0])]
        stiffening = _outboard(mass * (self._hub + _X), _X, grid.lengths[0], spacings[0]) * self.slopes[0].symbol ** 2
        if not (grid.is_line or self._is_lag):  # the axis is normal to the plate, so it also pulls the sides apart
            across = _outboard(_Y - _number(grid.lengths[1] / 2), _Y, grid.lengths[1], spacings[1])
            stiffening += mass * across * self.slopes[1].symbol ** 2
        total = -(self._rate**2) / 2 * stiffening + self._of_a_mass(mass, self._deflection)
        for angle in self._angles:
            total += self._of_a_turn(angle.inertia, angle, angle.variable)
            # The centrifugal moment turns a section's depth into the plane of rotation.
            sign = -angle.axis if self._is_lag else 1
            total += sign * self._rate**2 / 2 * angle.inertia * angle.variable.symbol**2
        if lumped:
            return total
        # A derivation would show the round-off of a length or a hub, as 0.050000000000000003.
        return total.xreplace({number: sympy.Float(number, 15) for number in total.atoms(sympy.Float)})

    def tension_of(self, mass: sympy.Expr, at: Point) -> sympy.Expr:
        """The density of the stress that carries a point mass to the root, in the names of UNIT_STRESSES."""
        place, slopes = [_number(coordinate) for coordinate in at], [slope.symbol for slope in self.slopes]
        radii, products = [self._hub + place[0]], [slopes[0] ** 2]
        if not self._grid.is_line:
            radii += [] if self._is_lag else [place[1] - _number(self._grid.lengths[1] / 2)]
            products += [slopes[1] ** 2, 2 * slopes[0] * slopes[1]]
        work = sum(
            radius * symbol(name) * product
            for radius, names in zip(radii, UNIT_STRESSES, strict=False)
            for name, product in zip(names, products, strict=False)
        )
        return -mass.xreplace(dict(zip((_X, _Y), place, strict=False))) * self._rate**2 / 2 * work

    def at_a_point(self, size: sympy.Expr, field: str, on_angle: bool) -> sympy.Expr:
        """For a point mass or inertia, in the u that it sits on. An inertia is the same about every axis."""
        moved = Variable("u", 0, 0)
        if field == self._deflection.field and not on_angle:
            return self._of_a_mass(size, moved)
        angle = next(angle for angle in self._angles if angle.variable.field == field)
        return self._of_a_turn(size, angle, moved)

    # The Euler load -m r dOmega/dt is written as the term m r Omega u_t of the kinetic energy, m (r Omega + u_t)^2 / 2.
    # A step then gets the exact impulse, also where the rate has a kink.

    def _of_a_mass(self, mass: sympy.Expr, moved: Variable) -> sympy.Expr:
        if not self._is_lag:
            return sympy.S.Zero
        carried = self._rate * (self._hub + _X) * moved._replace(t_order=1).symbol if self._varies else 0
        return mass * self._rate**2 / 2 * moved.symbol**2 + mass * carried

    def _of_a_turn(self, inertia: sympy.Expr, angle: _Angle, moved: Variable) -> sympy.Expr:
        if not (self._is_lag and self._varies and angle.axis == 0):
            return sympy.S.Zero
        return inertia * angle.per_slope * self._rate * moved._replace(t_order=1).symbol


blade = lru_cache(32)(Blade)


def _number(value: float) -> sympy.Expr:
    return expression.parse(repr(float(value)).removesuffix(".0"), ())


def _inertias(density: sympy.Expr, grid: Grid, slopes: list[Variable]) -> tuple[sympy.Expr, list[_Angle]]:
    """The mass per length or area, and the sections' angles."""
    variables = sampling.variables(grid.names, grid.axes)
    at_zero = {variable.symbol: sympy.S.Zero for variable in variables}

    def inertia(moved: Variable) -> sympy.Expr:
        rate = moved._replace(t_order=1).symbol
        momentum = derivative(density, rate)
        size = derivative(momentum, rate)
        if size.has(_T, *at_zero) or momentum.xreplace({rate: sympy.S.Zero}) != 0:
            raise InputError(
                f"the density's term in {rate} is not a mass times {rate}**2/2, so its centrifugal force is unknown. "
                "Write it so, with no t or field in that mass; or remove this, and put the tension in the density."
            )
        return size

    if any(variable.t_order > 1 and density.has(variable.symbol) for variable in variables) or any(
        density.has(Variable(name, 1, *slope.space_orders).symbol) for name in grid.names[1:] for slope in slopes
    ):
        raise InputError("a blade's density holds no u_tt, and no rate of an angle's slope. Remove that term, or this.")
    angles = [_Angle(slope, axis, sympy.S.One, inertia(slope)) for axis, slope in enumerate(slopes)]
    for name in grid.names[1:]:
        shears = [derivative(derivative(density, slope.symbol), symbol(name)).xreplace(at_zero) for slope in slopes]
        stiffness = derivative(derivative(density, symbol(name)), symbol(name)).xreplace(at_zero)
        if len(tied := [axis for axis, shear in enumerate(shears) if shear != 0]) != 1 or stiffness == 0:
            raise InputError(
                f"the first field is the deflection, and any other must be a section's angle, as in "
                f"({slopes[0].name} - {name})**2. '{name}' is not. Remove this, and put the tension in the density."
            )
        angle = Variable(name, 0, 0)
        angles.append(_Angle(angle, tied[0], -shears[tied[0]] / stiffness, inertia(angle)))
    mass = inertia(Variable(grid.names[0], 0, 0))
    if mass.has(_Y) or not mass.is_polynomial(_X) or mass.diff(_X, _HIGHEST_DEGREE + 1) != 0:
        raise InputError(
            f"the tension is the integral of the density's mass, which must be a polynomial in x alone, of degree "
            f"{_HIGHEST_DEGREE} at most. Write it so, and put a concentrated part under model.masses."
        )
    return mass, angles


def _outboard(force: sympy.Expr, along: sympy.Symbol, length: float, spacing: float) -> sympy.Expr:
    """The integral of a polynomial from `along` to `length`.

    With a `spacing` it is the trapezoid rule's sum over the nodes past the midpoint `along`, by Euler and Maclaurin.
    """
    derivatives = [force]
    while (higher := derivatives[-1].diff(along)) != 0:
        derivatives.append(higher)
    primitive = sympy.Add(
        *(term.subs(along, 0) * along**power / math.factorial(power) for power, term in enumerate(derivatives, 1))
    )
    end, step = _number(length), _number(spacing)
    for order, term in list(enumerate(derivatives, 1))[1::2]:
        primitive += sympy.bernoulli(order, sympy.S.Half) * step**order / math.factorial(order) * term
    total = primitive.subs(along, end - step / 2) + step / 2 * force.subs(along, end) - primitive
    return sympy.factor_terms(total)
