"""The discrete Euler-Lagrange equations of a discrete action S, as a System.

At level 0, with damping C and actuators B, they read

    dS/dq(0) - h C (v + v') / 2 + h B f = 0,

where v and v' are the velocities before and after that level. A coordinate that a shaker moves has q(1) = its input
instead.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import SuperLU, splu

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.action import DensityT_co, EnergyPart, SampledTerm, energy_parts, on_blocks
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.structure import Ports, Structure
from dmctrl.mechanics.time_stencil import TimeStencil
from dmctrl.symbolic.site_density import SiteDensity
from dmctrl.systems.equations import Coupling, Density, Formula, StepEquations
from dmctrl.systems.factors import is_positive_definite, is_regular
from dmctrl.systems.linearization import Linearization
from dmctrl.systems.modes import Modes, Vibration
from dmctrl.systems.power import Power


class VariationalSystem(Structure):
    def __init__(
        self,
        terms: Sequence[SampledTerm[Density]],
        step_s: float,
        damping: Damping,
        ports: Ports,
        dampers: sparse.csr_array | None = None,
    ) -> None:
        """`dampers` add to the matrix of `damping`, as the actuators' drag does."""
        self.terms, self.damping, self.ports, self.dampers = terms, damping, ports, dampers
        size = self.coordinate_count = ports.actuators.shape[1]
        reach = max((arg.order for term in terms for arg in term.arguments), default=1)
        self.stencil = stencil = TimeStencil(max(reach, 1), step_s)
        self._identity = sparse.eye_array(size, format="csr")
        self._shaken = abs(ports.actuators[ports.shakers]).sum(axis=0) > 0
        self._moving = sparse.diags_array((~self._shaken).astype(float), format="csr")

        with np.errstate(all="ignore"):
            coefficients = self.coefficients = self._continuous_time(np.zeros(size))
            self.vibration = Vibration.holding(coefficients, self._shaken)
            _check_solvable(self.vibration, [term.density.gradient(np.zeros(term.density.size), 0.0) for term in terms])
            self.damped_parts = coefficients[2], coefficients[0]  # M and K at u = 0
            self.modal_damping = damping.modal_matrix(self.vibration, coefficients[0])
            self._added_damping = self.modal_damping + ports.dampers + (0 if dampers is None else dampers)
            self.damping_matrix = damping.mass * coefficients[2] + damping.stiffness * coefficients[0]
            self.damping_matrix += self._added_damping
            self._drag = step_s / 2 * self.damping_matrix
            super().__init__(self._step_equations(terms), step_s)
            self._origin = self.linearised_at
            if self._origin.any():  # a load changes a nonlinear model's stiffness
                self.coefficients = self._continuous_time(self._origin[:size])
                self.vibration = Vibration.holding(self.coefficients, self._shaken)
        self.coordinate_map = on_blocks(stencil.combine({0: 1})[: stencil.blocks], self._identity)
        self.velocity_map = on_blocks(stencil.velocity[: stencil.blocks], self._identity)
        self.sensor_map = ports.sensors @ sparse.eye_array(2 * size, self.state_size, format="csr")

    @cached_property
    @np.errstate(all="ignore")
    def _energy_parts(self) -> list[EnergyPart]:
        return [part for term in self.terms for part in energy_parts(term, self.stencil)]

    @cached_property
    @np.errstate(all="ignore")
    def energy_hessian(self) -> sparse.csr_array:
        """On first use: a search builds many systems, and needs the energy of few."""
        return sparse.csr_array(sum(part.hessian(self._origin) for part in self._energy_parts))

    @property
    def unwarped(self) -> "VariationalSystem":
        """With the model's true mass, where a subclass has changed that to suit its step."""
        return self

    def damping_ratios(self, modes: Modes) -> list[float | None]:
        """Each mode's fraction of critical damping, to first order. One that does not vibrate has none."""
        shapes, omegas = modes.amplitudes, 2 * np.pi * modes.frequencies_hz
        losses, masses = (
            np.abs((shapes.conj() * (matrix @ shapes)).sum(axis=0))
            for matrix in (self._added_damping, self.coefficients[2])
        )
        rates = self.damping.mass + self.damping.stiffness * omegas**2 + losses / np.where(masses > 0, masses, 1)
        return [float(rate / (2 * omega)) if omega else None for rate, omega in zip(rates, omegas, strict=True)]

    def _continuous_time(self, shape: Array) -> list[sparse.csr_array]:
        """The matrices of q, dq/dt and so on in the equations of small undamped motion about `shape`."""
        size, orders = self.coordinate_count, self.stencil.reach + 1
        hessian = sparse.csr_array((orders * size, orders * size))
        for term in self.terms:
            sampler = term.by_order(orders)
            hessian += sampler.T @ term.density.hessian(sampler[:, :size] @ shape, 0.0) @ sampler
        coefficients = [sparse.csr_array((size, size)) for _ in range(2 * orders - 1)]
        for i, j in np.ndindex(orders, orders):
            coefficients[i + j] -= (-1) ** i * hessian[i * size : (i + 1) * size, j * size : (j + 1) * size]
        return coefficients

    def _window(self, width: int) -> tuple[sparse.csr_array, sparse.csr_array]:
        """From w with so many inputs: the state and the next state together, and the inputs."""
        size = self.stencil.blocks * self.coordinate_count
        w = sparse.eye_array(2 * size + width, format="csr")
        return sparse.vstack([w[:size], w[size + width :]], format="csr"), w[size : size + width]

    def _equations(
        self,
        shifts: Sequence[Array],
        balance: sparse.csr_array,
        inputs: sparse.csr_array,
        terms: Sequence[Coupling[Density]],
    ) -> StepEquations:
        """The shifts, then one equation a coordinate. All but `inputs` act on the state and the next state."""
        size, (both, commands) = self.stencil.blocks * self.coordinate_count, self._window(inputs.shape[1])
        last = sparse.eye_array(size, self.coordinate_count, k=self.coordinate_count - size, format="csr")
        linear = sparse.vstack([*(on_blocks(shift, self._identity) for shift in shifts), balance], format="csr") @ both
        couplings = [term.within(last @ self._moving, both) for term in terms]
        return StepEquations(linear + last @ inputs @ commands, np.zeros(size), couplings)

    def action_gradient(self, terms: Sequence[SampledTerm[DensityT_co]]) -> list[Coupling[DensityT_co]]:
        """dS/dq(0), from the state and the next state."""
        stencil, h = self.stencil, self.stencil.step_s
        return [
            Coupling(term.density, term.sampler(term.at(stencil, -k)), term.by_level(k, h), (0.5 - k + term.centre) * h)
            for term in terms
            for k in term.offsets
        ]

    def _step_equations(self, terms: Sequence[SampledTerm[Density]]) -> StepEquations:
        stencil, h, ports = self.stencil, self.stencil.step_s, self.ports
        balance = on_blocks(stencil.velocity + stencil.velocity_after, -self._moving @ self._drag)
        balance += on_blocks(stencil.combine({1: 1}), self._identity - self._moving)
        pushed = h * self._moving @ ports.actuators.T - ports.actuators.T @ sparse.diags_array(ports.shakers * 1.0)
        return self._equations(stencil.shifts, balance, sparse.csr_array(pushed), self.action_gradient(terms))

    @cached_property
    def _steady_equations(self) -> StepEquations:
        """Without the load of a frame that accelerates, as a hub does while it spins up. It is no part of rest."""
        steady = [term for term in self.terms if not _is_frame_momentum(term)]
        return self.equations if len(steady) == len(self.terms) else self._step_equations(steady)

    def _held_at(self, state: Array) -> Linearization:
        return Linearization.near(self._steady_equations, np.concatenate([state, self.rest_force, state]), 0.0)

    @cached_property
    def power(self) -> Power:
        """A shaker's reaction is the force that the discrete Euler-Lagrange equation lacks at its coordinate."""
        ports, h, (both, commands) = self.ports, self.step_s, self._window(self.actuator_count)
        rates = on_blocks(self.stencil.velocity + self.stencil.velocity_after, self._identity) @ both  # v + v'
        forces = sparse.diags_array(~ports.shakers * 1.0) @ commands
        shaken = sparse.diags_array(ports.shakers / h) @ ports.actuators
        couplings = [
            term.within(-shaken, both) for term in self.action_gradient(self.terms if ports.shakers.any() else ())
        ]
        linear = forces + shaken @ self._drag @ rates - h * shaken @ ports.actuators.T @ forces
        efforts = Formula(linear.tocsr(), np.zeros(self.actuator_count), couplings)
        return Power(efforts, h / 2 * ports.actuators @ rates, rates, self._drag / 2)

    def legendre_couplings(self, terms: Sequence[SampledTerm[DensityT_co]]) -> list[Coupling[DensityT_co]]:
        h, (position, velocity, _, velocity_after) = self.step_s, np.eye(4)
        couplings = []
        for term in terms:
            by_rate = term.sampler(np.array([arg.order * 1.0]) for arg in term.arguments).T.tocsr()
            continuous = term.sampler((position, velocity)[arg.order] for arg in term.arguments)
            leaving = term.sampler(
                velocity_after if arg.order else position + arg.in_time.get(1, 0.0) * h * velocity_after
                for arg in term.arguments
            )
            share = 1.0 if term.spans_a_step else 0.5  # half of a level's impulse comes after it
            couplings += [
                Coupling(term.density, continuous, by_rate, 0.0),
                Coupling(term.density, leaving, share * term.by_level(0, h), term.centre * h),
            ]
        return couplings

    @cached_property
    def legendre_equations(self) -> StepEquations:
        """From (q, dq/dt) at a level to the state that leaves it with the same momentum."""
        h, (position, _, position_after, velocity_after) = self.step_s, np.eye(4)
        balance = on_blocks(velocity_after, self._identity - self._moving - self._moving @ self._drag)
        shift = position_after - h / 2 * velocity_after - position
        return self._equations([shift], balance, self._identity[:, :0], self.legendre_couplings(self.terms))

    def state_after(self, position: Array, velocity: Array) -> Array:
        """The state half a step after t = 0, by the discrete Legendre transform. Not for a density in u_tt."""
        with np.errstate(all="ignore"):
            return self.legendre_equations.solve(np.concatenate([position, velocity]), np.zeros(0), 0.0)

    def momentum(self, state: Array) -> Array:
        """With the mass at rest. A density in u_tt, whose mass may be singular, has none."""
        return (self.stencil.reach == 1) * (self.vibration.mass @ (self._rates @ state.T)).T

    def kick(self, state: Array, impulse: Array) -> Array:
        return (self._mass_factors.solve(impulse.T).T if self.stencil.reach == 1 else 0 * impulse) @ self._rates

    @cached_property
    def _rates(self) -> sparse.csr_array:
        """Of the coordinates that no shaker moves."""
        return self.velocity_map[~self._shaken]

    @cached_property
    def _mass_factors(self) -> SuperLU:
        return splu(self.vibration.mass.tocsc())

    def wandering(self, mass_kg: float) -> tuple[Array, Array]:
        vibration = self.vibration
        if len(self.coefficients) == 3:
            squares, shapes = linalg.eigh(vibration.stiffness.toarray(), vibration.mass.toarray())
        else:  # a density in u_tt, whose mass matrix may have either sign
            squares, shapes = np.zeros(vibration.mass.shape[0]), np.diag(np.abs(vibration.mass.diagonal()) ** -0.5)
        return squares, np.sqrt(mass_kg) * (self._identity[:, vibration.moving] @ shapes)

    def energy(self, states: Array, t: Array | float = 0.0) -> Array:
        if self.is_linear and self.rest is not None:
            motion = states - self.rest
            return ((self.energy_hessian @ motion.T).T * motion).sum(axis=-1) / 2
        times = np.asarray(t)[..., None]
        with np.errstate(all="ignore"):
            return sum((part.value(states, times) for part in self._energy_parts), -self._energy_at_origin)

    @cached_property
    def _energy_at_origin(self) -> Array:
        return np.array(sum(part.value(self._origin, 0.0) for part in self._energy_parts))


def _is_frame_momentum(term: SampledTerm[Density]) -> bool:
    """A function of time, times a velocity."""
    density = term.density
    return isinstance(density, SiteDensity) and not density.pairs and all(arg.order == 1 for arg in term.arguments)


def _check_solvable(vibration: Vibration, loads: list[Array]) -> None:
    if not all(np.isfinite(values).all() for values in (*(matrix.data for matrix in vibration.coefficients), *loads)):
        raise InputError(
            "the density or its derivatives are not finite at u = 0 and t = 0, at some x. Avoid dividing by zero."
        )
    if len(vibration.coefficients) > 3:
        if not is_regular(vibration.coefficients[-1]):
            raise InputError(
                "the density is singular: it holds u_tt, but the discrete Euler-Lagrange equation cannot be solved for "
                "the newest level. Give every field a term in u_tt**2, or integrate by parts: u*u_tt is -u_t**2."
            )
    elif not vibration.mass.count_nonzero():
        raise InputError("the density has no kinetic term at u = 0. Add one, such as rho/2*u_t**2 with rho > 0.")
    elif not is_positive_definite(vibration.mass):
        raise InputError(
            "the density is singular: some motion has no positive kinetic energy. Every field needs a term such as "
            "rho/2*u_t**2, with rho > 0 everywhere."
        )
