"""How the equations of a model on a grid change with its parameters. SymPy differentiates by all of them at once."""

from collections.abc import Sequence

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.symbolic.site_density import SiteDensity
from dmctrl.systems.equations import Coupling
from dmctrl.systems.linearization import Linearization


class FieldGradient:
    """Each gradient is by the parameters, and then by the damping's `mass` and `stiffness`."""

    def __init__(self, model: FieldDescription, structure: VariationalSystem) -> None:
        terms = [*map(model.on_the_grid, model.terms(with_zeros=True)), *model.point_terms(with_zeros=True)]
        self._terms = [term for term in terms if max(arg.order for arg in term.arguments) <= structure.stencil.reach]
        self._structure, self._names = structure, tuple(model.parameters)
        self.by_damping: Array | float = 0.0  # under `ratios`: the gradient so far by each entry of the damping matrix

    def of_steps(self, windows: Array, multipliers: Array, times: Array) -> Array:
        structure, size = self._structure, self._structure.state_size
        both = np.hstack([windows[:, :size], windows[:, -size:]])
        rates = (structure.velocity_map @ (both[:, :size] + both[:, size:]).T).T
        return self._contracted(structure.action_gradient(self._terms), both, multipliers, rates, times)

    def of_start(self, position: Array, velocity: Array, by_state: Array) -> tuple[Array, Array]:
        """Through the discrete Legendre transform. Also returns the gradient by (position, velocity)."""
        structure = self._structure
        both = np.concatenate([position, velocity, state := structure.state_after(position, velocity)])
        transform = Linearization.near(structure.legendre_equations, both, 0.0)
        multipliers, rates = -transform.solve(by_state, trans="T"), structure.velocity_map @ state
        couplings = structure.legendre_couplings(self._terms)
        gradient = self._contracted(couplings, both[None], multipliers[None], rates[None], np.zeros(1))
        return gradient, -multipliers @ transform.A

    def _contracted(
        self, couplings: Sequence[Coupling[SiteDensity]], both: Array, multipliers: Array, rates: Array, times: Array
    ) -> Array:
        """The balance of each coordinate is those couplings, less h/2 x the damping matrix x `rates`."""
        structure, size, names = self._structure, self._structure.coordinate_count, self._names
        balances, gradient = multipliers[:, -size:] * structure.vibration.moving, np.zeros(len(names))
        for density, inputs, outputs, offset_s in couplings:
            gradient += density.gradient_by(names, (inputs @ both.T).T, balances @ outputs, times[:, None] + offset_s)

        dragged, orders = -structure.step_s / 2 * rates, structure.stencil.reach + 1
        if structure.damping.ratios:
            self.by_damping += balances.T @ dragged
        shares = {0: structure.damping.stiffness, 2: structure.damping.mass}
        for term in self._terms:
            sampler = term.by_order(orders)
            for i, j in np.ndindex(orders, orders):
                if shares.get(i + j):
                    left, right = (sampler[:, at * size : (at + 1) * size] for at in (i, j))
                    if left.nnz and right.nnz:
                        change = term.density.hessian_by(names, (left @ balances.T).T, (right @ dragged.T).T)
                        gradient -= (-1) ** i * shares[i + j] * change
        return np.append(gradient, [(balances * (dragged @ part)).sum() for part in structure.damped_parts])
