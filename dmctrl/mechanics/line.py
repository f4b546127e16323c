"""A field on a line: the plain description of a model, and the System built from it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from dmctrl.mechanics import expression, sampling
from dmctrl.mechanics.functional import Functional, SampledDensity
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.types import Array

# A position within this fraction of the spacing from a node is on that node.
_SNAP = 1e-9


@dataclass(frozen=True)
class LineGrid:
    """Equally spaced nodes. The coordinates are the displacements of those that are not fixed."""

    length: float  # m
    nodes: int
    left_fixed: bool = True
    right_fixed: bool = True

    @property
    def spacing(self) -> float:
        return self.length / (self.nodes - 1)

    @property
    def x(self) -> Array:
        return np.linspace(0, self.length, self.nodes)

    @property
    def free(self) -> slice:
        return slice(int(self.left_fixed), self.nodes - int(self.right_fixed))

    @property
    def coordinate_names(self) -> list[str]:
        return [f"u.{node}" for node in range(1, self.nodes + 1)][self.free]

    def with_ends(self, q: Array) -> Array:
        """Coordinates (in the last axis) to the displacement of every node."""
        displacement = np.zeros((*q.shape[:-1], self.nodes))
        displacement[..., self.free] = q
        return displacement

    def interpolation(self, positions: Sequence[float]) -> sparse.csr_array:
        """One row a position (m): the weights of the coordinates in the displacement there."""
        weights = sparse.lil_array((len(positions), self.nodes))
        for row, position in enumerate(positions):
            place = position / self.spacing
            if abs(place - round(place)) < _SNAP:
                place = round(place)
            before = min(int(place), self.nodes - 2)
            weights[row, before : before + 2] = [before + 1 - place, place - before]
        return weights.tocsr()[:, self.free]


@dataclass(frozen=True)
class LineModel:
    """All that decides the equations of motion. Plain values, so another process can rebuild the System."""

    density: str  # in u, u_t, u_x, x and the parameters
    parameters: Mapping[str, float]
    grid: LineGrid
    step_s: float
    damping: Damping = field(default_factory=Damping)

    def terms(self) -> list[sampling.Term]:
        return sampling.split(expression.parse(self.density, [*sampling.FIELD_NAMES, "x", *self.parameters]))

    def build(self, actuators_at: Sequence[float] = (), sensors_at: Sequence[float] = ()) -> VariationalSystem:
        """The System, with point forces and displacement sensors at the given positions (m)."""
        terms, size = self.terms(), len(self.grid.coordinate_names)
        return VariationalSystem(
            Functional([self._sample(term) for term in terms if term.at_half_steps], 2 * size),
            Functional([self._sample(term) for term in terms if not term.at_half_steps], size),
            self.step_s,
            self.damping,
            self.grid.interpolation(actuators_at),
            self.grid.interpolation(sensors_at),
        )

    def _sample(self, term: sampling.Term) -> SampledDensity:
        grid = self.grid
        sites = grid.nodes - term.on_edges
        weights = np.full(sites, grid.spacing)
        if not term.on_edges:
            weights[[0, -1]] /= 2  # the trapezoid rule

        def from_nodes(stencil: sampling.Weights) -> sparse.csr_array:
            values = [float(weight.subs(sampling.SPACING, grid.spacing)) for weight in stencil.values()]
            return sparse.diags_array(values, offsets=list(stencil), shape=(sites, grid.nodes), format="csr")

        samplers = {}
        for variable in sampling.FIELDS:
            sampler = from_nodes(term.in_space(variable))[:, grid.free]
            if term.at_half_steps:  # a function of (position, velocity)
                zero = sparse.csr_array(sampler.shape)
                sampler = sparse.hstack([zero, sampler] if variable == sampling.u_t else [sampler, zero], "csr")
            samplers[variable.name] = sampler
        x = from_nodes(term.in_space(sampling.u)) @ grid.x
        return SampledDensity(term.density, samplers, weights, {"x": x, **self.parameters})

    def description(self) -> dict[str, Any]:
        """The model as flat JSON values. Plans store it, so a new key must be absent at its default."""
        return {
            "density": expression.normalize(self.density),
            **{f"parameters.{name}": float(value) for name, value in self.parameters.items()},
            "grid.length": float(self.grid.length),
            "grid.nodes": self.grid.nodes,
            "boundary.left": "fixed" if self.grid.left_fixed else "free",
            "boundary.right": "fixed" if self.grid.right_fixed else "free",
            "step": float(self.step_s),
            "damping.mass": float(self.damping.mass),
            "damping.stiffness": float(self.damping.stiffness),
        }

    def hash(self) -> str:
        return hashlib.sha256(json.dumps(self.description(), sort_keys=True).encode()).hexdigest()
