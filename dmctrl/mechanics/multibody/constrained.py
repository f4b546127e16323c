"""A Mechanism as a System."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array
from dmctrl.mechanics.action import Argument, SampledTerm, on_blocks
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.multibody import poses
from dmctrl.mechanics.multibody.equilibrium import Equilibrium, equilibrium
from dmctrl.mechanics.multibody.flexible.body import LARGEST_SLOPE
from dmctrl.mechanics.multibody.impact import stepper_of
from dmctrl.mechanics.multibody.mechanism import LEAST_LOAD, Mechanism
from dmctrl.mechanics.multibody.poses import Desired
from dmctrl.mechanics.multibody.step import Solved
from dmctrl.mechanics.multibody.step_map import StepMap
from dmctrl.mechanics.multibody.tyres import TyreForces, Tyres, Wheels
from dmctrl.mechanics.structure import NamedPort, Structure, base_motion, named_ports
from dmctrl.mechanics.time_stencil import TimeStencil
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.systems.equations import Coupling, Density, Formula, StepEquations
from dmctrl.systems.modes import BATCHES, Modes
from dmctrl.systems.power import Power
from dmctrl.systems.quadratic_density import QuadraticDensity

_MASSLESS = 1e-12  # of the largest inertia
_NO_RATE = 1e-7  # of the highest frequency
_UPRIGHT = 1e-4  # rad. An axis that leans less, as by a rounded pi / 2, gives its joint no rate
_SEARCHED = 200  # coordinates
_SLEWING = 0.6
_FREE_OMEGA = 2 * np.pi  # rad/s; the pace of a mechanism that has none of its own


class Minimal(NamedTuple):
    """Small motion about a pose, in as many coordinates as it has degrees of freedom, at unit modal mass."""

    structure: VariationalSystem
    basis: Array  # its coordinates to the change in q
    projection: Array  # and back. It reads the joints' own coordinates, and so means something far from the pose too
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
        self._own_dampers, self._coils = mechanism.dampers, ports.dampers
        coils = mechanism.spread.T @ self._coils @ mechanism.spread
        mechanism = replace(mechanism, dampers=mechanism.dampers + coils)
        self._holding = sum(not port.load for port in inputs)  # a load cannot be asked to hold a pose
        shares = [base_motion(port).get(axis, 0.0) for port in inputs for axis in axes]
        self._ground = np.reshape(shares, (len(inputs), len(axes)))  # its acceleration under each input
        self.mechanism, self.ports, self.stencil = mechanism, ports, TimeStencil(1, step_s)
        size = self.coordinate_count = len(mechanism.names)
        self._pose, self._pinned, self._actuators = pose, np.array(pinned), ports.actuators @ mechanism.spread
        self.freedom, self.is_driven = check_inertia(mechanism, pose), bool(mechanism.drives.names)
        is_redundant = len(pose) - self.freedom < len(mechanism.normals(pose)) + len(mechanism.drives.names)
        of_pose = poses.tangent(mechanism.holonomic, pose).shape[1] if mechanism.rolling else self.freedom
        self.map = StepMap(stepper_of(mechanism, step_s, is_redundant), self._actuators, of_pose)

        width, spread = len(self._actuators), sparse.csr_array(mechanism.spread)
        w = sparse.eye_array(4 * size + width, format="csr")
        self._now, self._inputs, self._next = w[: 2 * size], w[2 * size : 2 * size + width], w[2 * size + width :]
        self.independent = np.concatenate([mechanism.kept, size + mechanism.kept])
        self.to_arguments = sparse.vstack([w[self.independent], self._inputs], "csr")
        outputs = sparse.block_diag([-spread, -spread, sparse.csr_array((0, width))], "csr")
        coupling = Coupling(self.map, self.to_arguments, outputs, 0.0)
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
        efforts, travels = Formula(self._inputs, np.zeros(width), []), h / 2 * self.ports.actuators @ rates
        drag = sparse.csr_array(h / 4 * mechanism.dampers)
        has_works = len(mechanism.friction.rows) + len(mechanism.coulomb.rows)
        works = self._works if has_works or mechanism.tyres or self.is_driven else None
        return Power(efforts, travels, rates[mechanism.kept], drag, works, self.is_driven)

    def solved(self, windows: Array, times: Array) -> tuple[Solved, Array]:
        """The step within each row of (state, force, next state), and the velocity v before it."""
        arguments = (self.to_arguments @ windows.T).T
        reached = windows[:, -self.coordinate_count :][:, self.mechanism.kept]
        return self.map.solved(arguments, times, reached, has_normals=False), self.map.parts(arguments)[0]

    def _pushes(self, windows: Array) -> Array:
        return (self._inputs @ windows.T).T @ self._actuators

    def _works(self, windows: Array, times: Array) -> tuple[Array, Array]:
        return self.map.stepper.works(*self.solved(windows, times), self._pushes(windows))

    def tyre_forces(self, tyres: Tyres, windows: Array, times: Array) -> TyreForces:
        solved, before = self.solved(windows, times)
        return tyres.forces(Wheels(solved.level, before, solved.velocity, self._pushes(windows)), self.step_s)

    def reactions(self, windows: Array, times: Array) -> Array:
        """At the level within each of those rows: steps x joints x components."""
        mechanism, (solved, before) = self.mechanism, self.solved(windows, times)
        inputs = (self._inputs @ windows.T).T
        applied = (inputs * ~self._ground.any(axis=1)) @ self.ports.actuators
        if self._coils.nnz:
            applied -= (self.velocity_map @ ((self._now + self._next) @ windows.T)).T / 2 @ self._coils
        if mechanism.coulomb.contacts:
            applied += solved.forces @ mechanism.coulomb.on_q
        if tyres := mechanism.tyres:
            applied += np.tensordot(self.tyre_forces(tyres, windows, times).on_parts, tyres.on_q, 2)
        accelerations = (solved.velocity - before) / self.step_s
        multipliers = solved.multipliers[:, len(mechanism.drives.names) :]
        return mechanism.reactions(solved.level, accelerations, multipliers, applied, inputs @ self._ground)

    def check(self, states: Array, times: Array) -> None:
        for name, body in self.mechanism.flexible.items():
            if (is_past := body.slopes(states[:, self.mechanism.modes[name]]) > LARGEST_SLOPE).any():
                raise NoSolutionError(
                    f"at t = {times[is_past.argmax()]:.6g} s '{name}' bends too far for its modes: a section turns by "
                    f"more than {LARGEST_SLOPE} rad against the whole. Split the body into shorter ones."
                )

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
        desired = Desired(np.where(wanted != 0, wanted, np.nan), np.zeros(len(wanted), dtype=bool))
        rates = self.mechanism.spread @ poses.velocity(self.map.stepper.mechanism, level, desired, is_blow=True)
        return state + np.concatenate([-self.step_s / 2 * rates, rates])

    def momentum(self, state: Array) -> Array:
        return self.mechanism.lagrangian.gradient(state[..., self.independent], 0.0)[..., len(self._pose) :]

    def kick(self, state: Array, impulse: Array) -> Array:
        """The joints take what they do not allow."""
        z = state[self.mechanism.kept]
        motions, mass = poses.tangent(self.map.stepper.mechanism, z), poses.inertia(self.mechanism, z)
        rates = impulse @ motions @ np.linalg.solve(motions.T @ mass @ motions, (self.mechanism.spread @ motions).T)
        return np.concatenate([0 * rates, rates], axis=-1)

    def wandering(self, mass_kg: float) -> tuple[Array, Array]:
        """Every way, since the modes at rest say nothing of another pose. A body's vectors d_j follow its modes."""
        mechanism, squares = self.mechanism, np.zeros(self.coordinate_count)
        for name, body in mechanism.flexible.items():
            of_modes = body.component.stiffnesses / body.component.modal_masses
            squares[np.isin(mechanism.names, body.vector_names[-body.integrals.linear[..., 0].size :])] = of_modes.max()
            squares[mechanism.modes[name]] = of_modes
        return squares[mechanism.kept], mechanism.spread * mechanism.scales

    def overflow(self, t: float) -> NoSolutionError:
        mechanism, fixes = self.mechanism, ["Use a smaller model.step."]
        if mechanism.flexible:
            fixes.append("Give a flexible body fewer modes, or split it if it bends far.")
        if mechanism.drives.names:
            obstacles = "dead point" + " and no contact's plane" * bool(mechanism.coulomb.contacts)
            fixes.insert(
                0, f"Check that the motion of {', '.join(mechanism.drives.names)} drives it past no {obstacles}."
            )
        return NoSolutionError(
            f"the step at t = {t:.6g} s has no solution: the mechanism moves too far in one step, or has jammed. "
            + " ".join(fixes)
        )

    @cached_property
    def equilibrium(self) -> Equilibrium:
        with np.errstate(all="ignore"):
            return equilibrium(self.map.stepper.mechanism, self._pose, self._actuators[: self._holding], self._pinned)

    @cached_property
    def rest(self) -> Array | None:
        return self.linearised_at if self.equilibrium.holds else None

    @property
    def rest_energy(self) -> float:
        """It is only the zero of charts, and the search for a large linkage's rest would outlast most simulations."""
        return super().rest_energy if len(self._pose) <= _SEARCHED else 0.0

    @cached_property
    def rest_force(self) -> Array:
        return np.pad(self.equilibrium.forces, (0, self.actuator_count - self._holding))

    @property
    def linearised_at(self) -> Array:
        return self.mechanism.state(np.pad(self.equilibrium.z, (0, len(self._pose))))

    @cached_property
    def minimal(self) -> Minimal:
        z, _, multipliers, _, mechanism = self.equilibrium
        hessian, motions = mechanism.lagrangian.hessian(np.concatenate([z, 0 * z]), 0.0), poses.tangent(mechanism, z)
        if not motions.size:
            raise InputError("at rest, prescribed joints or sticking contacts leave it no freedom to plan or control.")
        (springs, gyroscopic), (_, mass) = (np.hsplit(half, 2) for half in np.vsplit(hessian, 2))
        bending = mechanism.curvature(z, multipliers)
        squares, shapes = linalg.eigh(-motions.T @ (springs + bending) @ motions, motions.T @ mass @ motions)
        motions, none = motions @ shapes, _NO_RATE**2 * max(np.abs(squares).max(initial=0), _FREE_OMEGA**2)
        is_unsprung = np.abs((springs @ motions * motions).sum(axis=0)) < none
        squares[np.abs(squares) < none + is_unsprung * _UPRIGHT * mechanism.gravity / mechanism.size] = 0
        drag = self._own_dampers + mechanism.friction.jacobians(0 * z, multipliers)[0]
        if mechanism.tyres:
            drag = drag - 2 * mechanism.tyres.jacobians(Wheels(z, 0 * z, 0 * z, 0 * z), 0.0).after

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
        chart = poses.chart(mechanism, z)
        projection[:, chart] = np.linalg.inv(basis[chart])
        dampers = sparse.csr_array(small(drag))
        structure = VariationalSystem(terms, self.step_s, Damping(), self.ports.on(basis), dampers)
        return Minimal(structure, basis, projection, squares)

    @property
    def leans_on_rolling(self) -> bool:
        """Then its stiffness at rest has a part that is not symmetric, and `minimal` lacks that."""
        z, _, multipliers, _, mechanism = self.equilibrium
        if not mechanism.rolling:
            return False
        motions, of_rolling = poses.tangent(mechanism, z), multipliers[mechanism.constraints.count :]
        return bool(np.abs(motions.T @ mechanism.rolling.bending(z, of_rolling) @ motions).max(initial=0) > LEAST_LOAD)

    @cached_property
    def modes(self) -> Modes:
        if not poses.tangent(self.equilibrium.mechanism, self.equilibrium.z).size:
            return Modes(np.zeros(0), np.zeros((self.coordinate_count, 0)), 0.0)
        structure, basis, _, squares = self.minimal
        if not structure.vibration.has_real_modes:
            modes = structure.vibration.modes(BATCHES[0])
            return Modes(modes.frequencies_hz, basis @ modes.amplitudes, modes.growth)
        hertz = np.sqrt(np.maximum(squares, 0))[: BATCHES[0]] / (2 * np.pi)
        return Modes(hertz, basis[:, : BATCHES[0]], float(np.sqrt(max(-squares[0], 0))))

    @cached_property
    def is_elastic(self) -> NDArray[np.bool]:
        """For each of the minimal modes: whether its energy is mostly a flexible body's strain."""
        _, basis, _, squares = self.minimal
        return (squares > 0) & (self.mechanism.modal_stiffness @ basis**2 > squares / 2)

    @property
    def bending_omega(self) -> float:
        """The lowest frequency (rad/s) of those, or zero."""
        if not (self.mechanism.flexible and len(self.modes.frequencies_hz)):
            return 0.0
        return float(np.sqrt(self.minimal.squares[self.is_elastic][:1]).sum())

    @property
    def omega(self) -> float:
        """Its pace (rad/s): the rate at which it topples, or else its lowest frequency.

        Where that is a flexible body's and some joint is free, a move at that pace would bend the body far.
        """
        lowest = self.modes.fundamental
        if lowest and not self.modes.frequencies_hz[0] and np.isclose(lowest, self.bending_omega):
            lowest *= _SLEWING
        return self.modes.growth or lowest or _FREE_OMEGA

    @cached_property
    def energy_hessian(self) -> sparse.csr_array:
        """A distance that holds far from rest too: the kinetic energy, and a spring at `omega` on every mass.

        Half of that spring is on the joints' own coordinates, which tell one whole turn from the next. A flexible
        body's strain energy adds to it.
        """
        mechanism, basis = self.mechanism, self.minimal.basis
        mass = np.zeros((self.coordinate_count,) * 2)
        mass[np.ix_(mechanism.kept, mechanism.kept)] = poses.inertia(mechanism, self.equilibrium.z)
        mobility = (basis**2).sum(axis=1) * mechanism.relative
        moves = mobility > _MASSLESS * (basis**2).sum(axis=1).max() * mechanism.units**2
        joints = np.diag(moves / np.where(moves, mobility, 1.0)) * self.freedom / max(moves.sum(), self.freedom)
        springs = self.omega**2 * (mass + joints) / (1 + moves.any()) + np.diag(mechanism.modal_stiffness)
        return sparse.csr_array(linalg.block_diag(springs, mass))


def check_inertia(mechanism: Mechanism, z: Array) -> int:
    """Returns the degrees of freedom there, which the prescribed joints are not."""
    motions, mass, drives = poses.tangent(mechanism, z), poses.inertia(mechanism, z), mechanism.drives
    if not motions.size:
        raise InputError("the joints leave no degree of freedom, so nothing can move. Remove a joint or a constraint.")
    if drives.names:
        free = linalg.null_space(drives.rows @ motions, poses.RANK)
        if free.shape[1] + len(drives.names) > motions.shape[1]:
            raise InputError(f"the motions of {', '.join(drives.names)} are not free of each other. Prescribe fewer.")
        if not (motions := motions @ free).size:
            return 0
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
