"""Fields on a line: the plain description of a model, and the System built from it."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy import sparse

from dmctrl.errors import InputError
from dmctrl.mechanics import expression, line_ports, sampling
from dmctrl.mechanics.action import Argument, SampledTerm
from dmctrl.mechanics.line_grid import LineGrid
from dmctrl.mechanics.line_ports import Port
from dmctrl.mechanics.sampling import Scheme, Term, Variable
from dmctrl.mechanics.site_density import SiteDensity
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.types import Array


class Attachment(NamedTuple):
    """A point mass, or a spring to the ground."""

    is_spring: bool
    size: str  # an expression in the parameters: kg or N/m, or on an angle kg m^2 or N m/rad
    at: float  # m
    field: str
    on_angle: bool = False


@dataclass(frozen=True)
class LineModel:
    """All that decides the equations of motion. Plain values, so another process can rebuild the System."""

    density: str  # in the fields, their derivatives, x, t and the parameters
    parameters: Mapping[str, float]
    grid: LineGrid
    step_s: float
    damping: Damping = field(default_factory=Damping)
    scheme: Scheme = field(default_factory=Scheme)
    attachments: tuple[Attachment, ...] = ()

    def terms(self) -> list[Term]:
        names = [each.name for each in sampling.variables(self.grid.names)]
        density = expression.parse(self.density, [*names, "x", "t", *self.parameters])
        # A parameter of zero takes its term away, which may leave a linear model.
        zeros = {expression.symbol(name): sympy.S.Zero for name, value in self.parameters.items() if value == 0}
        if (density := density.xreplace(zeros)).has(sympy.zoo, sympy.nan):
            raise InputError("the density is not finite: it divides by a parameter that is zero. Correct that value.")
        return sampling.split(density, self.grid.names, self.scheme)

    def build(self, actuators: Sequence[Port] = (), sensors: Sequence[Port] = ()) -> VariationalSystem:
        terms = [*map(self._on_the_grid, self.terms()), *map(self._at_a_point, self.attachments)]
        return VariationalSystem(terms, self.step_s, self.damping, line_ports.assemble(self.grid, actuators, sensors))

    def _sampled(
        self, term: Term, in_space: Callable[[Variable], sparse.csr_array], x: Array, weights: Array
    ) -> SampledTerm:
        names = [each.name for each in term.variables]
        arguments = [
            Argument(in_space(each), {at: float(weight) for at, weight in term.in_time(each).items()}, each.t_order)
            for each in term.variables
        ]
        density = SiteDensity(term.density, names, weights, {"x": x, **self.parameters})
        return SampledTerm(density, arguments, term.at_half_steps / 2)

    def _on_the_grid(self, term: Term) -> SampledTerm:
        grid, offsets = self.grid, [offset for each in term.variables for offset in term.in_space(each)]
        weights = np.full(grid.nodes, grid.spacing)
        if term.on_edges or term.dividing:
            weights[[0, -1]] *= min(offsets) == 0, max(offsets) == 0  # wherever the differences fit
        else:  # the trapezoid rule; an end that is not clamped has no curvature to sample
            bent = [grid.field(each.field) for each in term.variables if each.x_order == 2]
            weights[[0, -1]] *= [0.5 * all(each.is_clamped(side) for each in bent) for side in range(2)]
        sites = np.flatnonzero(weights)

        def in_space(variable: Variable) -> sparse.csr_array:
            values = grid.with_ghosts(variable.field)
            rows = (float(weight) * values[sites + 1 + offset] for offset, weight in term.in_space(variable).items())
            return sum(rows) / grid.spacing**variable.x_order

        return self._sampled(term, in_space, grid.x[sites] + term.on_edges * grid.spacing / 2, weights[sites])

    def _at_a_point(self, attachment: Attachment) -> SampledTerm:
        at = np.array([attachment.at])
        size = expression.evaluate(attachment.size, at, self.parameters)
        density = -(expression.symbol("u") ** 2) / 2 if attachment.is_spring else expression.symbol("u_t") ** 2 / 2
        (term,) = sampling.split(density, ["u"], Scheme(self.scheme.midpoint))
        row = (self.grid.angle if attachment.on_angle else self.grid.value)(attachment.field, at)
        return self._sampled(term, lambda _: row, at, size)

    def description(self) -> dict[str, Any]:
        """The model as flat JSON values. Plans store it, so a new key must be absent at its default."""
        grid = self.grid
        ends = (" ".join(each.ends[side] + "+shaker" * each.shaken[side] for each in grid.fields) for side in range(2))
        optional = {
            "fields": grid.names != ["u"] and " ".join(grid.names),
            "scheme": self.scheme.midpoint and "midpoint",
            "dividing": list(self.scheme.dividing or ()),
            "attachments": [list(each._replace(size=expression.normalize(each.size))) for each in self.attachments],
        }
        return {
            "density": expression.normalize(self.density),
            **{f"parameters.{name}": float(value) for name, value in self.parameters.items()},
            "grid.length": float(grid.length),
            "grid.nodes": grid.nodes,
            **dict(zip(("boundary.left", "boundary.right"), ends, strict=True)),
            "step": float(self.step_s),
            "damping.mass": float(self.damping.mass),
            "damping.stiffness": float(self.damping.stiffness),
            **{key: value for key, value in optional.items() if value},
        }

    def hash(self) -> str:
        return hashlib.sha256(json.dumps(self.description(), sort_keys=True).encode()).hexdigest()
