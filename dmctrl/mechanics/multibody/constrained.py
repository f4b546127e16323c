"""A Mechanism as a System."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array
from dmctrl.mechanics.action import Argument, SampledTerm, on_blocks
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.multibody import poses
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.poses import Equilibrium, Wish
from dmctrl.mechanics.multibody.step import Stepper
from dmctrl.mechanics.multibody.step_map import StepMap
from dmctrl.mechanics.structure import NamedPort, Structure, base_motion, named_ports
from dmctrl.mechanics.time_stencil import TimeStencil
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.systems.equations import Coupling, Density, Formula, StepEquations
from dmctrl.systems.modes import BATCHES, Modes
from dmctrl.systems.power import Power
from dmctrl.systems.quadratic_density import QuadraticDensity

_MASSLESS = 1e-12  # of the largest inertia
_NO_RATE = 1e-7  # of the highest frequency
_FREE_OMEGA = 2 * np.pi  # rad/s; the pace of a mechanism that has none of its own


class Minimal(NamedTuple):
    """Small motion about a pose, in as many coordinates as it has degrees of freedom, at unit modal mass."""

    structure: VariationalSystem
    basis: Array  # its coordinates to the change in q
    projection: Array  # and back
    squares: Array  # omega^2, rising; negative where it topples


class ConstrainedSystem(Structure):
    """The state holds all of q, and then its rates. `rest` is the pose that it is linearised about."""

    def __init__(
        self,
        mechanism: Mechanism,
        step_s: float,
        inputs: Sequence[NamedPort],
        sensors: Sequence[NamedPort],
        pose: Array,
        pinned: Sequence[bool],
    ) -> None:
        """`pose` is an assembled z. The search for rest starts there, and keeps the `pinned` coordinates."""
        ports, axes = named_ports(mechanism.names, inputs, sensors, mechanism.momenta), mechanism.momenta
        self._own_dampers, coils = mechanism.dampers, mechanism.spread.T @ ports.dampers @ mechanism.spread
        mechanism = replace(mechanism, dampers=mechanism.dampers + coils)
        self._holding = sum(not port.load for port in inputs)  # a load cannot be asked to hold a pose
        shares = [base_motion(port).get(axis, 0.0) for port in inputs for axis in axes]
        self._ground = np.reshape(shares, (len(inputs), len(axes)))  # its acceleration under each input
        self.mechanism, self.ports, self.stencil = mechanism, ports, TimeStencil(1, step_s)
        size = self.coordinate_count = len(mechanism.names)
        self._pose, self._pinned, self._actuators = pose, np.array(pinned), ports.actuators @ mechanism.spread
        self.freedom = check_inertia(mechanism, pose)
        is_redundant = len(pose) - self.freedom < mechanism.constraints.count
        self.map = StepMap(Stepper(mechanism, step_s, is_redundant), self._actuators, step_s, self.freedom)

        width, slides = len(self._actuators), len(mechanism.friction.rows)
        w = sparse.eye_array(4 * size + width, format="csr")
        self._now, self._inputs, self._next = w[: 2 * size], w[2 * size : 2 * size + width], w[2 * size + width :]
        self.independent = np.concatenate([mechanism.kept, size + mechanism.kept])
        self.to_arguments = sparse.vstack(
            [w[self.independent], self._inputs, sparse.csr_array((slides, w.shape[1]))], "csr"
        )
        spread = np.pad(linalg.block_diag(mechanism.spread, mechanism.spread), ((0, 0), (0, width + slides)))
        coupling = Coupling(self.map, self.to_arguments, sparse.csr_array(-spread), 0.0)
        super().__init__(StepEquations(self._next, -np.pad(mechanism.offset, (0, size)), [coupling]), step_s)
        same = sparse.eye_array(size, format="csr")
        self.coordinate_map, self.velocity_map = (on_blocks(np.array(row), same) for row in ([1, step_s / 2], [0, 1.0]))
        self.sensor_map = ports.sensors

    def energy(self, states: Array, t: Array | float = 0.0) -> Array:
        """Gravity's potential counts from the origin."""
        with np.errstate(all="ignore"):
            return self.mechanism.energy(states[..., self.independent], t)

    @cached_property
    def power(self) -> Power:
        mechanism, h, width = self.mechanism, self.step_s, self.actuator_count
        rates = self.velocity_map @ (self._now + self._next)  # v + v'
        sliding = sparse.csr_array(mechanism.friction.rows) @ rates[mechanism.kept]
        slides = len(mechanism.friction.rows)
        outputs = sparse.vstack(
            [sparse.csr_array((width, self.map.size)), sparse.eye_array(slides, self.map.size, k=self.map.known)], "csr"
        )
        couplings = [Coupling(self.map, self.to_arguments, outputs, 0.0)] if slides else []
        efforts = Formula(sparse.vstack([self._inputs, 0 * sliding], "csr"), np.zeros(width + slides), couplings)
        travels = h / 2 * sparse.vstack([self.ports.actuators @ rates, sliding], "csr")
        return Power(efforts, travels, rates[mechanism.kept], sparse.csr_array(h / 4 * mechanism.dampers), slides)

    def reactions(self, windows: Array, times: Array) -> Array:
        """At the level within each row of (state, force, next state): steps x joints x components."""
        arguments = (self.to_arguments @ windows.T).T
        reached = (self.velocity_map @ (self._next @ windows.T)).T[:, self.mechanism.kept]
        level, velocity, multipliers, *_ = self.map.solved(arguments, times, reached)
        accelerations = (velocity - self.map.parts(arguments)[0]) / self.step_s
        inputs = (self._inputs @ windows.T).T
        rates = (self.velocity_map @ ((self._now + self._next) @ windows.T)).T / 2
        applied = (inputs * ~self._ground.any(axis=1)) @ self.ports.actuators - rates @ self.ports.dampers
        return self.mechanism.reactions(level, accelerations, multipliers, applied, inputs @ self._ground)

    def on_constraints(self, states: Array) -> Array:
        to_levels, from_levels, offset = self._level_maps
        levels = states @ to_levels
        return self.map.projected(levels.reshape(-1, len(self._pose))).reshape(levels.shape) @ from_levels + offset

    @cached_property
    def _level_maps(self) -> tuple[Array, Array, Array]:
        """From a state to z at the levels before and after it; and back, with what that adds."""
        h, size, mechanism = self.step_s, len(self._pose), self.mechanism
        to_levels = np.eye(self.state_size)[:, self.independent] @ np.kron([[1, 1], [-h / 2, h / 2]], np.eye(size))
        from_levels = np.kron([[0.5, -1 / h], [0.5, 1 / h]], mechanism.spread.T)
        return to_levels, from_levels, np.pad(mechanism.offset, (0, self.coordinate_count))

    def disturbed(self, state: Array, change: Array) -> Array:
        """The velocities in `change` are added by the least impulse that the joints allow."""
        level, wanted = (self.coordinate_map @ state)[self.mechanism.kept], self.velocity_map @ change
        wish = Wish(np.where(wanted != 0, wanted, np.nan), np.zeros(len(wanted), dtype=bool))
        rates = self.mechanism.spread @ poses.velocity(self.mechanism, level, wish)
        return state + np.concatenate([-self.step_s / 2 * rates, rates])

    def momentum(self, state: Array) -> Array:
        return self.mechanism.lagrangian.gradient(state[..., self.independent], 0.0)[..., len(self._pose) :]

    def kick(self, state: Array, impulse: Array) -> Array:
        """The joints take what they do not allow."""
        z = state[self.mechanism.kept]
        motions, mass = poses.tangent(self.mechanism, z), poses.inertia(self.mechanism, z)
        rates = impulse @ motions @ np.linalg.solve(motions.T @ mass @ motions, (self.mechanism.spread @ motions).T)
        return np.concatenate([0 * rates, rates], axis=-1)

    def wandering(self, mass_kg: float) -> tuple[Array, Array]:
        """Every way, since the modes at rest say nothing of another pose."""
        return np.zeros(len(self._pose)), self.mechanism.spread * self.mechanism.scales

    def overflow(self, t: float) -> NoSolutionError:
        return NoSolutionError(
            f"the step at t = {t:.6g} s has no solution: the mechanism moves too far in one step, or has jammed. Use a "
            "smaller model.step."
        )

    @cached_property
    def equilibrium(self) -> Equilibrium:
        with np.errstate(all="ignore"):
            return poses.equilibrium(self.mechanism, self._pose, self._actuators[: self._holding], self._pinned)

    @cached_property
    def rest(self) -> Array | None:
        return self.linearised_at if self.equilibrium.holds else None

    @cached_property
    def rest_force(self) -> Array:
        return np.pad(self.equilibrium.forces, (0, self.actuator_count - self._holding))

    @property
    def linearised_at(self) -> Array:
        return self.mechanism.state(np.pad(self.equilibrium.z, (0, len(self._pose))))

    @cached_property
    def minimal(self) -> Minimal:
        mechanism, (z, _, multipliers, _) = self.mechanism, self.equilibrium
        hessian, motions = mechanism.lagrangian.hessian(np.concatenate([z, 0 * z]), 0.0), poses.tangent(mechanism, z)
        (springs, gyroscopic), (_, mass) = (np.hsplit(half, 2) for half in np.vsplit(hessian, 2))
        bending = mechanism.constraints.curvature(z, multipliers)
        squares, shapes = linalg.eigh(-motions.T @ (springs + bending) @ motions, motions.T @ mass @ motions)
        squares[np.abs(squares) < _NO_RATE**2 * max(np.abs(squares).max(), _FREE_OMEGA**2)] = 0
        motions = motions @ shapes
        drag = self._own_dampers + mechanism.friction.jacobians(0 * z, multipliers)[0]

        def small(matrix: Array) -> Array:
            return motions.T @ matrix @ motions

        def term(matrix: Array, *ways: tuple[dict[int, float], int]) -> SampledTerm[Density]:
            arguments = [Argument(sparse.eye_array(len(squares), format="csr"), *way) for way in ways]
            return SampledTerm(QuadraticDensity(sparse.csr_array(matrix), np.zeros(len(matrix))), arguments)

        midway, rate, level = ({0: 0.5, 1: 0.5}, 0), ({0: -1.0, 1: 1.0}, 1), ({0: 1.0}, 0)
        kinetic = np.block([[0 * small(mass), small(gyroscopic)], [small(gyroscopic).T, np.eye(len(squares))]])
        potential = -np.diag(squares) - small(bending)
        terms = [
            term(kinetic, midway, rate),
            term(potential, midway),
            term(small(bending), level),
        ]
        basis, projection = mechanism.spread @ motions, np.zeros((len(squares), self.coordinate_count))
        projection[:, mechanism.kept] = motions.T @ mass
        dampers = sparse.csr_array(small(drag))
        structure = VariationalSystem(terms, self.step_s, Damping(), self.ports.on(basis), dampers)
        return Minimal(structure, basis, projection, squares)

    @cached_property
    def modes(self) -> Modes:
        structure, basis, _, squares = self.minimal
        if not structure.vibration.has_real_modes:
            modes = structure.vibration.modes(BATCHES[0])
            return Modes(modes.frequencies_hz, basis @ modes.amplitudes, modes.growth)
        hertz = np.sqrt(np.maximum(squares, 0))[: BATCHES[0]] / (2 * np.pi)
        return Modes(hertz, basis[:, : BATCHES[0]], float(np.sqrt(max(-squares[0], 0))))

    @property
    def omega(self) -> float:
        """Its pace (rad/s): the rate at which it topples, or else its lowest frequency."""
        lowest = self.modes.frequencies_hz[self.modes.frequencies_hz > 0][:1]
        return self.modes.growth or float(2 * np.pi * lowest.sum()) or _FREE_OMEGA

    @cached_property
    def energy_hessian(self) -> sparse.csr_array:
        """A distance that holds far from rest too: the kinetic energy, and a spring at `omega` on every mass.

        Half of that spring is on the joints' own coordinates, which tell one whole turn from the next.
        """
        mechanism, basis = self.mechanism, self.minimal.basis
        mass = np.zeros((self.coordinate_count,) * 2)
        mass[np.ix_(mechanism.kept, mechanism.kept)] = poses.inertia(mechanism, self.equilibrium.z)
        mobility = (basis**2).sum(axis=1) * mechanism.relative
        moves = mobility > _MASSLESS * (basis**2).sum(axis=1).max() * mechanism.units**2
        joints = np.diag(moves / np.where(moves, mobility, 1.0)) * self.freedom / max(moves.sum(), self.freedom)
        return sparse.csr_array(linalg.block_diag(self.omega**2 * (mass + joints) / (1 + moves.any()), mass))


def check_inertia(mechanism: Mechanism, z: Array) -> int:
    """Returns the degrees of freedom there."""
    motions, mass = poses.tangent(mechanism, z), poses.inertia(mechanism, z)
    if not motions.size:
        raise InputError("the joints leave no degree of freedom, so nothing can move. Remove a joint or a constraint.")
    if not np.isfinite(mass).all():
        raise InputError("the Lagrangian's derivatives are not finite in this pose. Avoid dividing by zero.")
    sizes, ways = np.linalg.eigh(motions.T @ mass @ motions)
    if not sizes[0] > _MASSLESS * sizes[-1]:
        moved = np.abs(mechanism.spread @ motions @ ways[:, 0]) / mechanism.units
        raise InputError(
            f"a motion of {mechanism.names[moved.argmax()]} has no kinetic energy. Give what moves there a mass or an "
            "inertia, or hold it by a joint."
        )
    return motions.shape[1]
