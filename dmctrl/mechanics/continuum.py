"""The continuous structure that a model on a grid stands for: its modes, found on a grid fine enough for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import scipy
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics import reduction
from dmctrl.mechanics.action import SampledTerm
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.grid import Grid
from dmctrl.mechanics.matrices import midpoint_terms
from dmctrl.mechanics.ports import Port
from dmctrl.mechanics.sampling import Scheme
from dmctrl.mechanics.structure import Ports
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.systems.equations import Density

# Of the fine grid, by its number of axes. A string's mode 24 is then within 0.07 %, and a plate's mode 30 within 0.5 %.
_COORDINATES = {1: 600, 2: 9000}
# So many steps of the midpoint rule warp a mode at the Nyquist frequency by 5e-8: the period is sampled exactly.
EXACT_STEPS = 4096


def refined(model: FieldDescription, factor: int) -> FieldDescription:
    """With every interval of the grid divided by `factor`."""
    shape = tuple((nodes - 1) * factor + 1 for nodes in model.grid.shape)
    return replace(model, grid=replace(model.grid, shape=shape))


def refinement(grid: Grid, coordinates: int | None = None) -> int:
    """The largest factor that leaves about so many coordinates; by default enough for the modes to converge."""
    coordinates = coordinates or _COORDINATES[len(grid.axes)]
    cells = len(grid.fields) * math.prod(nodes - 1 for nodes in grid.shape)
    return max(math.floor((coordinates / cells) ** (1 / len(grid.axes)) + 1e-9), 1)


def restriction(fine: Grid, coarse: Grid) -> sparse.csr_array:
    """The fine grid's coordinates to the coarse one's."""
    parts = [fine.value(name, coarse.points[free]) for name, free in zip(coarse.names, coarse.free, strict=True)]
    return sparse.vstack(parts, "csr")


def prolongation(coarse: Grid, fine: Grid) -> sparse.csr_array:
    """And back, by cubic splines: a straight line between nodes would bend a beam at each of them."""
    if coarse.shape == fine.shape:
        return restriction(coarse, fine)
    splines = (
        scipy.interpolate.make_interp_spline(nodes, np.eye(len(nodes)), min(3, len(nodes) - 1))(points)
        for nodes, points in zip(coarse.positions.values(), fine.positions.values(), strict=True)
    )
    weights = reduce(sparse.kron, (sparse.csr_array(np.where(np.abs(spline) > 1e-9, spline, 0)) for spline in splines))
    parts = [(weights @ coarse.at_nodes(name)).tocsr()[free] for name, free in zip(fine.names, fine.free, strict=True)]
    return sparse.vstack(parts, "csr")


@dataclass(frozen=True)
class ModalForm:
    """M q'' + G q' + K q = load, in the amplitudes of modes of unit mass and then each shaker's displacement."""

    squares: Array  # omega^2: zero for a rigid-body mode, and negative for one that buckles
    basis: Array  # these coordinates to the fine grid's
    projection: Array  # and back
    coefficients: tuple[Array, Array, Array]  # K, G, M
    load: Array
    damping: Damping

    @property
    def omegas(self) -> Array:
        return np.sqrt(np.maximum(self.squares, 0))

    def terms(self, stiffness: Array | float = 1.0, mass: Array | float = 1.0) -> list[SampledTerm[Density]]:
        """For the midpoint rule, with a factor on each mode's stiffness and on its mass."""
        (K, G, M), count = self.coefficients, len(self.squares)

        def scaled(matrix: Array, factors: Array | float) -> Array:
            roots = np.sqrt(np.pad(np.broadcast_to(factors, count), (0, len(matrix) - count), "edge"))
            return roots[:, None] * matrix * roots

        return midpoint_terms(scaled(K, stiffness), G, scaled(M, mass), self.load)

    def of_another(self, structure: VariationalSystem) -> "ModalForm":
        """A linear structure on the same fine grid, with these modes as its Ritz basis."""
        K, G, M = (self.basis.T @ (matrix @ self.basis) for matrix in structure.coefficients)
        coefficients = (K + K.T) / 2, (G - G.T) / 2 * (not structure.vibration.has_real_modes), (M + M.T) / 2
        return replace(self, coefficients=coefficients, load=_load(structure) @ self.basis)

    def system(self, channels: Ports, step_s: float, stiffness: Array | float = 1.0) -> VariationalSystem:
        """`channels` are on the fine grid."""
        return VariationalSystem(self.terms(stiffness), step_s, self.damping, channels.on(self.basis))


def _load(structure: VariationalSystem) -> Array:
    loads = (term.by_order(2).T @ term.density.gradient(np.zeros(term.density.size), 0.0) for term in structure.terms)
    return np.sum(list(loads), axis=0)[: structure.coordinate_count]


class Continuum:
    """For small motion about rest, at t = 0. Not for a density in u_tt."""

    def __init__(self, model: FieldDescription, shakers: Sequence[Port]) -> None:
        fine = refined(model, refinement(model.grid))
        self._damping, grid = model.damping, replace(fine.grid, clamps_two_nodes=False)
        # Only its modes are stepped, so they alone need the damping.
        self.model = replace(fine, scheme=Scheme(midpoint=True), grid=grid, damping=Damping())
        self.structure = reduction.linearised(self.model.build(shakers))
        self._coarse, self._forms = model.grid, dict[int, ModalForm]()
        # Where the density is gyroscopic, the modes that it has without that part serve as a basis.
        self.vibration = self.structure.vibration.without_gyroscopy()
        self.residual_flexibility = reduction.ResidualFlexibility(self.vibration)

    @cached_property
    def restriction(self) -> sparse.csr_array:
        return restriction(self.model.grid, self._coarse)

    @cached_property
    def prolongation(self) -> sparse.csr_array:
        return prolongation(self._coarse, self.model.grid)

    def ports(self, actuators: Sequence[Port], sensors: Sequence[Port], count: int | None = None) -> Ports:
        """With a `count`, they hold the static share of the modes above so many."""
        ports = self.model.channels(actuators, sensors)
        return ports if count is None else ports.with_flexibility(self.residual_flexibility(ports, count))

    def modal_form(self, count: int) -> ModalForm:
        """Of the lowest `count` modes."""
        if count not in self._forms:
            self._forms[count] = self._lowest(count)
        return self._forms[count]

    def _lowest(self, count: int) -> ModalForm:
        structure, modes = self.structure, self.vibration.modes(count)
        basis, projection = reduction.modal_basis(self.vibration, structure.coefficients[0], count)
        K, G, M = (basis.T @ (matrix @ basis) for matrix in structure.coefficients)
        count, squares = len(modes.frequencies_hz), (2 * np.pi * modes.frequencies_hz) ** 2
        buckles = (squares == 0) & (K.diagonal()[:count] < -1e-6 * modes.growth**2) & (modes.growth > 0)
        squares = np.where(buckles, K.diagonal()[:count], squares)
        K[:count, :count], M[:count, :count] = np.diag(squares), np.eye(count)  # without the round-off
        G = (G - G.T) / 2 * (not structure.vibration.has_real_modes)
        return ModalForm(squares, basis, projection, (K, G, M), _load(structure) @ basis, self._damping)
