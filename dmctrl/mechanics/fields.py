"""Fields on a line or a rectangle: the plain description of a model, and the System built from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy import sparse

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics import ports, sampling
from dmctrl.mechanics.action import Argument, SampledTerm, gathered
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.grid import SIDES, Grid, Point, lattice, plain
from dmctrl.mechanics.plane_stress import PlaneStress
from dmctrl.mechanics.ports import Port
from dmctrl.mechanics.rotation import UNIT_STRESSES, Blade, Rotation, blade
from dmctrl.mechanics.sampling import Scheme, Term, Variable
from dmctrl.mechanics.structure import Ports
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.symbolic import expression
from dmctrl.symbolic.site_density import SiteDensity


class Attachment(NamedTuple):
    """A point mass, or a spring to the ground."""

    is_spring: bool
    size: str  # an expression in the parameters: kg or N/m, or on an angle kg m^2 or N m/rad
    at: Point
    field: str
    on_angle: bool = False


class _Sites(NamedTuple):
    """Where a term is sampled along one axis. Its sites are every combination of those."""

    positions: Array
    weights: Array
    rows: dict[Variable, sparse.csr_array]  # the nodes along the axis to each variable's factor there


@dataclass(frozen=True)
class FieldDescription:
    """All that decides the equations of motion. Plain values, so another process can rebuild the System."""

    density: str  # in the fields, their derivatives, the position, t and the parameters
    parameters: Mapping[str, float]
    grid: Grid
    step_s: float
    damping: Damping = field(default_factory=Damping)
    scheme: Scheme = field(default_factory=Scheme)
    attachments: tuple[Attachment, ...] = ()
    rotation: Rotation | None = None

    @property
    def stated_density(self) -> sympy.Expr:
        """Without the rotation."""
        names = [variable.name for variable in sampling.variables(self.grid.names, self.grid.axes)]
        return expression.parse(self.density, [*names, *self.grid.axes, "t", *self.parameters])

    @property
    def blade(self) -> Blade | None:
        return blade(self.rotation, self.stated_density, self.grid, tuple(self.parameters)) if self.rotation else None

    def lagrangian(self, with_zeros: bool = False, lumped: bool = False) -> sympy.Expr:
        """The density. By default a parameter of zero takes its term away, which may leave a linear model.

        With `lumped`, the centrifugal tension is that of the grid's masses.
        """
        spin = self.blade.density(lumped) if self.blade else 0
        return self._with_values(self.stated_density + spin, with_zeros)

    def _with_values(self, density: sympy.Expr, with_zeros: bool) -> sympy.Expr:
        vanishing = (name for name, value in self.parameters.items() if not (value or with_zeros))
        zeros = dict.fromkeys(map(expression.symbol, vanishing), sympy.S.Zero)
        if (density := density.xreplace(zeros)).has(sympy.zoo, sympy.nan):
            raise InputError("the density is not finite: it divides by a parameter that is zero. Correct that value.")
        return density

    def terms(self, with_zeros: bool = False) -> list[Term]:
        """Those on the grid: the density's, and the centrifugal tension of each point mass."""
        terms = sampling.split(self.lagrangian(with_zeros, lumped=True), self.grid.names, self.scheme, self.grid.axes)
        for point in self._masses:
            if self.blade and point.field == self.grid.names[0] and not point.on_angle:
                tension = self._with_values(self.blade.tension_of(self._size(point), point.at), with_zeros)
                slopes, on_edges = tuple(self.blade.slopes), (True,) * len(self.grid.axes)
                terms += [Term(tension, slopes, on_edges, self.scheme.midpoint, None, point.at)] * (tension != 0)
        return terms

    def point_terms(self, with_zeros: bool = False) -> list[SampledTerm[SiteDensity]]:
        """The attachments, and what the rotation does to each mass where it is."""
        terms = list(map(self.at_a_point, self.attachments))
        for point in self._masses:
            if self.blade:
                density = self.blade.at_a_point(self._size(point), point.field, point.on_angle)
                terms += self._at_the_place_of(point, self._with_values(density, with_zeros))
        return terms

    @property
    def _masses(self) -> list[Attachment]:
        return [point for point in self.attachments if not point.is_spring]

    def build(self, actuators: Sequence[Port] = (), sensors: Sequence[Port] = ()) -> VariationalSystem:
        terms = gathered([*map(self.on_the_grid, self.terms()), *self.point_terms()])
        return VariationalSystem(terms, self.step_s, self.damping, self.channels(actuators, sensors))

    def channels(self, actuators: Sequence[Port], sensors: Sequence[Port]) -> Ports:
        return ports.assemble(self.grid, actuators, sensors, lambda name: self._momenta[name])

    @cached_property
    def _momenta(self) -> dict[str, Array]:
        """For each field, the mass matrix at rest times its rigid translation, in which the held nodes take part."""
        rates = {Variable(name, 1, 0): name for name in self.grid.names}
        terms = (term for term in self.terms() if rates.keys() & term.variables)
        parts = [(self.on_the_grid(term), list(map(rates.get, term.variables))) for term in terms]
        parts += [(self.at_a_point(point), [point.field]) for point in self._masses if not point.on_angle]
        momenta = {name: np.zeros(self.grid.free.sum()) for name in self.grid.names}
        for term, moved in parts:
            with np.errstate(all="ignore"):
                by_argument = term.by_order(3).T @ term.density.hessian(np.zeros(term.density.size), 0.0)
            for name, row in momenta.items():
                translation = np.repeat([float(other == name) for other in moved], term.density.sites)
                row += np.split(by_argument @ translation, 3)[1]
        return momenta

    def _sampled(
        self, term: Term, in_space: Callable[[Variable], sparse.csr_array], points: Array, weights: Array
    ) -> SampledTerm[SiteDensity]:
        names = [var.name for var in term.variables]
        arguments = [
            Argument(in_space(var), {at: float(weight) for at, weight in term.in_time(var).items()}, var.t_order)
            for var in term.variables
        ]
        constants = dict(zip(self.grid.axes, points.T, strict=True)) | dict(self.parameters)
        if term.carries:
            constants |= self._unit_stresses(term.carries)
        return SampledTerm(SiteDensity(term.density, names, weights, constants), arguments, term.at_half_steps / 2)

    def on_the_grid(self, term: Term) -> SampledTerm[SiteDensity]:
        along = [self._sites(term, axis) for axis in range(len(self.grid.axes))]
        return self._sampled(
            term,
            lambda variable: self.grid.on_lattice(variable.field, [sites.rows[variable] for sites in along]),
            lattice([sites.positions for sites in along]),
            lattice([sites.weights for sites in along]).prod(axis=1),
        )

    def _unit_stresses(self, at: Point) -> dict[str, Array]:
        """At the sites of a term in the slopes, under unit forces at that point."""
        if self.grid.is_line:
            (axis,) = self.grid.along(self.grid.names[0])
            return {UNIT_STRESSES[0][0]: np.clip((at[0] - axis.positions[:-1]) / axis.spacing, 0, 1)}
        stresses = np.concatenate(self._plane_stress.under_unit_forces(at))
        return dict(zip(chain(*UNIT_STRESSES), stresses, strict=True))

    @cached_property
    def _plane_stress(self) -> PlaneStress:
        slopes = Variable(self.grid.names[0], 0, 1), Variable(self.grid.names[0], 0, 0, 1)
        x, y = (self._sites(Term(sympy.S.Zero, slopes, (True, True), False, None), axis) for axis in range(2))
        d_x, d_y = (sparse.kron(x.rows[slope], y.rows[slope], "csr") for slope in slopes)
        return PlaneStress(self.grid, d_x, d_y, np.kron(x.weights, y.weights))

    def _sites(self, term: Term, number: int) -> _Sites:
        grid, axis = self.grid, self.grid.along(self.grid.names[0])[number]
        offsets = [offset for var in term.variables for offset in term.in_space(var, number)]
        weights = np.full(axis.nodes, axis.spacing)
        if term.on_edges[number] or term.dividing:
            weights[[0, -1]] *= min(offsets) == 0, max(offsets) == 0  # wherever the differences fit
        else:  # the trapezoid rule; an end that bears no moment has no curvature to sample
            bent = [grid.field(var.field) for var in term.variables if var.x_order == 2]
            weights[[0, -1]] *= [0.5 * all(field.ghost(side) != "straight" for field in bent) for side in range(2)]
        sites, corners = np.flatnonzero(weights), term.corners or (None,)

        def rows(variable: Variable) -> sparse.csr_array:
            values = grid.along(variable.field)[number].with_ghosts
            stencils = (term.in_space(variable, number, corner).items() for corner in corners)
            parts = [sum(float(weight) * values[sites + 1 + offset] for offset, weight in taps) for taps in stencils]
            return sparse.vstack(parts, "csr") / axis.spacing ** variable.space_orders[number]

        shifts = np.array(term.corners or [term.on_edges[number] / 2])[:, None]
        return _Sites(
            (axis.positions[sites] + axis.spacing * shifts).ravel(),
            np.tile(weights[sites], len(corners)) / len(corners),
            {variable: rows(variable) for variable in term.variables},
        )

    def at_a_point(self, attachment: Attachment) -> SampledTerm[SiteDensity]:
        density = -(expression.symbol("u") ** 2) / 2 if attachment.is_spring else expression.symbol("u_t") ** 2 / 2
        return self._at_the_place_of(attachment, density, self._size(attachment))[0]

    def _size(self, attachment: Attachment) -> sympy.Expr:
        return expression.parse(attachment.size, [*self.grid.axes, *self.parameters])

    def _at_the_place_of(
        self, attachment: Attachment, density: sympy.Expr, factor: sympy.Expr = sympy.S.One
    ) -> list[SampledTerm[SiteDensity]]:
        """In `density`, u is what the attachment sits on. A `factor` of zero leaves its terms in place."""
        kind, no_width = "moment" if attachment.on_angle else "force", (0.0,) * len(attachment.at)
        row = ports.weights(self.grid, Port(kind, attachment.at, attachment.field, no_width))
        return [
            self._sampled(
                replace(term, density=factor * term.density), lambda _: row, np.array([attachment.at]), np.ones(1)
            )
            for term in sampling.split(density, ["u"], Scheme(self.scheme.midpoint))
        ]

    def as_json(self) -> dict[str, Any]:
        grid = self.grid
        optional = {
            "fields": grid.names != ["u"] and " ".join(grid.names),
            "scheme": self.scheme.midpoint and "midpoint",
            "damping.ratios": list(self.damping.ratios),
            "dividing": list(self.scheme.dividing or ()),
            "attachments": [
                [point.is_spring, expression.normalize(point.size), plain(point.at), point.field, point.on_angle]
                for point in self.attachments
            ],
        }
        if rotation := self.rotation:
            optional |= {f"rotation.{name}": _spelt(getattr(rotation, name)) for name in ("rate", "hub")}
            optional["rotation.motion"] = rotation.motion
        return {
            "density": expression.normalize(self.density),
            **{f"parameters.{name}": float(value) for name, value in self.parameters.items()},
            "grid.length": plain(grid.lengths),
            "grid.nodes": plain(grid.shape),
            **{
                f"boundary.{name}": " ".join(
                    field.ends[side] + "+shaker" * (side in field.shaken) for field in grid.fields
                )
                for side, name in enumerate(SIDES[: 2 * len(grid.axes)])
            },
            "step": float(self.step_s),
            "damping.mass": float(self.damping.mass),
            "damping.stiffness": float(self.damping.stiffness),
            **{key: value for key, value in optional.items() if value},
        }


def _spelt(text: str) -> str:
    """The same for 10 and 10.0."""
    return expression.normalize(text) if expression.names_in(text) else repr(expression.constant(text, {}))
