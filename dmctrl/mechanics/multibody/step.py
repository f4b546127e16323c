"""The constrained discrete Euler-Lagrange equations, solved for one step or for many at once.

The discrete Lagrangian is h L at a step's midpoint, which is where a state x = (z, v) stands. With p = dL/dv, the
level z0 between x and the next state x' has

    p(x') - p(x) = h/2 (dL/dz(x) + dL/dz(x')) + h (B f - drag((v + v') / 2) + G(z0)' multipliers),   g(z0 + h v') = 0.

The constraint forces are those at z0, so they keep every momentum that the constraints keep. Contacts and dry friction
add forces at z0 too: a contact's keeps the new level out of its plane, and friction opposes v' or makes it zero.
So do tyres. A rolling constraint pushes along A(z0), and holds at the next state: A(z') v' = 0.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.compiled.balancing import Balancer, balancer
from dmctrl.mechanics.multibody.coulomb import SETTLED, SUNK, Response, Trial
from dmctrl.mechanics.multibody.mechanism import Mechanism, times
from dmctrl.mechanics.multibody.quadrics import driven
from dmctrl.mechanics.multibody.tyres import Wheels

ITERATIONS = 40
CONVERGED = 1e-9  # of the size, in a change of the new level. Newton's error then squares to round-off
NEARLY_LINEAR = 1e5  # times that. After a smaller change, a fresh Jacobian serves once more
REDUNDANT = 1e-9  # of G's largest singular value


class Solved(NamedTuple):
    """NaN where there is no solution."""

    level: Array  # z0
    velocity: Array  # v'
    multipliers: Array
    forces: Array  # of contacts and dry friction
    lost: Array  # J that an impact takes, beyond the work of those forces
    mixing: Array | None  # the combinations of constraints that are independent at z0; None if they all are
    normals: Array  # G(z0), and then A(z0)


def joined(parts: Sequence[Solved]) -> Solved:
    """Each has one step, or each has several."""
    gather: Callable[[Sequence[Any]], Array] = np.concatenate if parts[0].level.ndim > 1 else np.stack
    same, mixing = np.eye(parts[0].multipliers.shape[-1]), None
    if any(part.mixing is not None for part in parts):
        mixing = gather(
            [np.tile(same, (*part.lost.shape, 1, 1)) if part.mixing is None else part.mixing for part in parts]
        )
    level, velocity, multipliers, forces, lost = (gather([part[field] for part in parts]) for field in range(5))
    return Solved(level, velocity, multipliers, forces, lost, mixing, gather([part.normals for part in parts]))


class Arrival(NamedTuple):
    """At a level."""

    momentum: Array  # with the `impulse`
    velocity: Array  # v
    t: Array | float  # when the next state stands
    span: float  # how long the forces at the level act
    impulse: Array | float = 0.0  # that of the inputs
    left_out: NDArray[np.bool] | bool = False  # the contacts that give no force


class StepDerivatives(NamedTuple):
    """Of the next state."""

    by_residual: Array  # of the equations
    by_level: Array
    by_velocity: Array  # v
    by_pushes: Array


def _solver(matrix: Array) -> Callable[[Array], Array]:
    """Of one system, which is factored only once, or of one for each row."""
    if matrix.ndim > 2:
        return lambda right: np.linalg.solve(matrix, right[..., None])[..., 0]
    factors, pivots, singular = lapack.dgetrf(matrix.T, overwrite_a=True)
    if singular:
        raise np.linalg.LinAlgError
    return lambda right: lapack.dgetrs(factors, pivots, right, trans=1)[0]


class Stepper:
    """Its `mechanism` has the prescribed joints as its first constraints. A negative step goes back in time."""

    def __init__(self, mechanism: Mechanism, step_s: float, is_redundant: bool) -> None:
        self.mechanism, self._h, self.is_redundant = driven(mechanism), step_s, is_redundant
        self.step_s, self._coulomb = step_s, self.mechanism.coulomb
        self._size, self._has_friction = len(mechanism.kept), bool(len(mechanism.friction.rows))
        self._tolerance = CONVERGED * mechanism.size * mechanism.scales / abs(step_s)
        self._start, self.settled = mechanism.drives.start, SETTLED * CONVERGED * mechanism.size / abs(step_s)

    @cached_property
    def _balanced(self) -> Balancer:
        return balancer(self._coulomb)

    def _shifts(self, t: Array | float) -> Array:
        """How far the prescribed joints have moved since t = 0."""
        return self.mechanism.drives.scales * self.mechanism.drives.at(t) - self._start

    def _momentum(self, x: Array, t: Array | float, way: int) -> Array:
        """At the level after x, or with a `way` of -1 before it."""
        gradient = self.mechanism.lagrangian.gradient(x, t)
        return gradient[..., self._size :] + way * self._h / 2 * gradient[..., : self._size]

    def _momentum_jacobian(self, x: Array, t: Array | float, way: int) -> Array:
        hessian = self.mechanism.lagrangian.hessian(x, t)
        return hessian[..., self._size :, :] + way * self._h / 2 * hessian[..., : self._size, :]

    def after(self, solved: Solved) -> Array:
        return np.concatenate([solved.level + self._h / 2 * solved.velocity, solved.velocity], axis=-1)

    def _before(self, level: Array, velocity: Array) -> Array:
        return np.concatenate([level - self._h / 2 * velocity, velocity], axis=-1)

    def guess(self, level: Array, velocity: Array, normals: Array) -> Solved:
        rows = level.shape[:-1]
        forces = np.zeros((*rows, len(self._coulomb.rows)))
        return Solved(level, velocity, np.zeros(normals.shape[:-1]), forces, np.zeros(rows), None, normals)

    def arrival(self, level: Array, velocity: Array, impulse: Array | float, t: Array | float) -> Arrival:
        """From the state at `t`."""
        return Arrival(
            self._momentum(self._before(level, velocity), t, 1) + impulse, velocity, t + self._h, self._h, impulse
        )

    def step(self, x: Array, pushes: Array, t: Array | float, guess: Array | None = None) -> Solved:
        """`pushes` is B f, and `guess` is near v'. A state that is off the constraints is first moved onto them.

        With contacts or dry friction it takes only one step at a time.
        """
        velocity = x[..., self._size :]
        level = x[..., : self._size] + self._h / 2 * velocity
        level, normals = self.mechanism.projected(level, self._shifts(t + self._h / 2))
        first = self.guess(level, velocity if guess is None else guess, self.mechanism.normals(level, normals))
        return self._unless_jammed(self._advance(first, self.arrival(level, velocity, self._h * pushes, t)))

    def start(self, level: Array, velocity: Array) -> Solved:
        """By the discrete Legendre transform, from t = 0."""
        momentum = self.mechanism.lagrangian.gradient(np.concatenate([level, velocity]), 0.0)[self._size :]
        first = self.guess(level, velocity, self.mechanism.normals(level))
        return self._unless_jammed(self._advance(first, Arrival(momentum, velocity, self._h / 2, self._h / 2)))

    def _advance(self, guess: Solved, arrival: Arrival) -> Solved:
        return self.leave(guess, arrival)

    def leave(self, guess: Solved, arrival: Arrival) -> Solved:
        level, normals = guess.level, guess.normals
        if not self.is_redundant:
            try:
                if np.isfinite((solved := self._newton(guess, arrival)).velocity).any():
                    return solved
            except np.linalg.LinAlgError:  # exactly at a singular position
                pass
        try:
            left, sizes, _ = np.linalg.svd(np.nan_to_num(normals * self.mechanism.scales), full_matrices=False)
            mixing = left * (sizes > REDUNDANT * sizes[..., :1])[..., None, :]
            mixing = np.pad(mixing, [*[(0, 0)] * level.ndim, (0, left.shape[-2] - left.shape[-1])])
            solved = self._newton(guess._replace(mixing=mixing), arrival)
            # Leaving a singular position, constraints return that had no normal there.
            ahead = level + self._h * solved.velocity
            reached = self.mechanism.projected(ahead, self._shifts(arrival.t + self._h / 2))[0]
        except np.linalg.LinAlgError:
            return guess._replace(velocity=np.full_like(arrival.velocity, np.nan))
        return solved._replace(velocity=solved.velocity + (reached - ahead) / self._h)

    def wheels(self, at: Solved, arrival: Arrival) -> Wheels:
        return Wheels(at.level, arrival.velocity, at.velocity, np.divide(arrival.impulse, self._h))

    def _kept(self, at: Solved, arrival: Arrival) -> tuple[Array, Array]:
        """What the constraints miss by at the new level, and its derivative by that level."""
        g, ahead = self.mechanism.at(at.level + self._h * at.velocity, self._shifts(arrival.t + self._h / 2))
        if not (rolling := self.mechanism.rolling):
            return g, ahead
        rows = rolling.rows(midway := at.level + self._h / 2 * at.velocity)
        slopes = rows + self._h / 2 * rolling.by_pose(midway, at.velocity)
        return np.concatenate([g, self._h * times(rows, at.velocity)], axis=-1), np.concatenate([ahead, slopes], -2)

    def _equations(self, at: Solved, arrival: Arrival) -> tuple[Array, Array]:
        """Their residual, and the constraints' Jacobian at the new level."""
        g, ahead = self._kept(at, arrival)
        if at.mixing is not None:
            g, ahead = times(at.mixing.mT, g), at.mixing.mT @ ahead
        drag = self.mechanism.drag((arrival.velocity + at.velocity) / 2, at.multipliers)
        forces = times(at.normals.mT, at.multipliers) + at.forces @ self._coulomb.rows - drag
        if tyres := self.mechanism.tyres:
            forces = forces + tyres.on_z(self.wheels(at, arrival), self._h)
        balance = self._momentum(self.after(at), arrival.t, -1) - arrival.momentum - arrival.span * forces
        return np.concatenate([balance, g / self._h], axis=-1), ahead

    def _drag_jacobians(self, at: Solved, velocity: Array) -> tuple[Array, Array | float]:
        if not self._has_friction:
            return self.mechanism.dampers, 0.0
        by_rates, by_multipliers = self.mechanism.friction.jacobians((velocity + at.velocity) / 2, at.multipliers)
        return self.mechanism.dampers + by_rates, by_multipliers

    def _matrix(self, at: Solved, ahead: Array, arrival: Arrival) -> Array:
        """The equations' Jacobian by v', and by the independent multipliers times `span`."""
        size, span, inertia = self._size, arrival.span, self._momentum_jacobian(self.after(at), arrival.t, -1)
        by_rates, by_multipliers = self._drag_jacobians(at, arrival.velocity)
        matrix = np.zeros((*ahead.shape[:-2], *[size + ahead.shape[-2]] * 2))
        matrix[..., :size, :size] = self._h / 2 * inertia[..., :size] + inertia[..., size:] + span / 2 * by_rates
        if tyres := self.mechanism.tyres:
            matrix[..., :size, :size] -= span * tyres.jacobians(self.wheels(at, arrival), self._h).after
        matrix[..., size:, :size], pushing = ahead, by_multipliers - at.normals.mT
        if at.mixing is None:
            matrix[..., :size, size:] = pushing
        else:
            matrix[..., :size, size:] = pushing @ at.mixing
            matrix[..., size:, size:] = np.eye(ahead.shape[-2]) * ~at.mixing.any(axis=-2, keepdims=True)
        return matrix

    def _newton(self, at: Solved, arrival: Arrival) -> Solved:
        velocity, solve = arrival.velocity, None
        for _ in range(ITERATIONS):
            residual, ahead = self._equations(at, arrival)
            is_stale = solve is not None
            solve = solve or _solver(self._matrix(at, ahead, arrival))
            fall, less = self._parted(at, solve(residual), arrival.span)
            more = 0 * at.forces
            if len(self._coulomb.rows):
                moved, response = self._response(at, solve, arrival.span)
                trial = at._replace(velocity=at.velocity - fall, multipliers=at.multipliers - less)
                more = self._forces(trial, arrival, response) - at.forces
                fall, less = fall - more @ moved, less - more @ response.multipliers
            distance = np.abs(fall) / self._tolerance
            is_far = distance > 1
            share: Array = np.ones(1)
            if self._has_friction and is_far.any():
                share = self._until_a_slide_stops((velocity + at.velocity) / 2, fall / 2)
            if (tyres := self.mechanism.tyres) and is_far.any():
                share = np.minimum(share, tyres.until_a_skid_stops(self.wheels(at, arrival), fall, self._h))
            if is_stale or not distance.max() < NEARLY_LINEAR or share.min() < 1:
                solve = None
            at = at._replace(
                velocity=at.velocity - share * fall,
                multipliers=at.multipliers - share * less,
                forces=at.forces + share * more,
            )
            if not is_far.any():
                return at
        return at._replace(velocity=np.where(is_far.any(axis=-1, keepdims=True), np.nan, at.velocity))

    def _parted(self, at: Solved, solution: Array, span: float) -> tuple[Array, Array]:
        """That of a linear system, as v' and all the multipliers."""
        rest = solution[..., self._size :] / span
        return solution[..., : self._size], rest if at.mixing is None else times(at.mixing, rest)

    def _response(self, at: Solved, solve: Callable[[Array], Array], span: float) -> tuple[Array, Response]:
        """Of v', and of the rest, to each force of contact or friction."""
        rows = self._coulomb.rows
        moved, multipliers = self._parted(at, solve(span * np.pad(rows, ((0, 0), (0, len(at.normals)))).T).T, span)
        return moved, Response(moved @ rows.T, multipliers)

    def response(self, at: Solved, arrival: Arrival) -> Response:
        return self._response(at, _solver(self._matrix(at, self._equations(at, arrival)[1], arrival)), arrival.span)[1]

    def _forces(self, at: Solved, arrival: Arrival, response: Response) -> Array:
        """A point that is already past its plane gets no further, and is not thrown out."""
        coulomb, rates = self._coulomb, self._coulomb.rows @ at.velocity
        rates[: len(coulomb.contacts)] += np.where(arrival.left_out, np.inf, coulomb.gaps(at.level).clip(0) / self._h)
        trial = Trial(at.forces, rates, at.multipliers, coulomb.rows @ arrival.velocity)
        return self._balanced(trial, response, coulomb.least_mobility * arrival.span, self.settled)

    def _unless_jammed(self, solved: Solved) -> Solved:
        """Where the joints allow no other motion, no force keeps a point out of its plane."""
        if not self._coulomb.contacts:
            return solved
        gaps, later = (self._coulomb.gaps(solved.level + ahead * solved.velocity) for ahead in (0, self._h))
        is_jammed = (later < gaps.clip(None, 0) - SUNK * self.mechanism.size).any()
        return solved._replace(velocity=np.nan * solved.velocity) if is_jammed else solved

    def _until_a_slide_stops(self, rates: Array, fall: Array) -> Array:
        """The share of a Newton step to take. From one flat side of tanh it would leap to the other, and back."""
        friction = self.mechanism.friction
        now, less = rates @ friction.rows.T, fall @ friction.rows.T
        crosses = (np.abs(now) > friction.speed) & (now * (now - less) < 0)
        return np.where(crosses, now / np.where(crosses, less, 1.0), 1.0).min(axis=-1, keepdims=True)

    def linearised(self, solved: Solved, velocity: Array, pushes: Array, t: Array | float) -> StepDerivatives:
        """The forces of contact and dry friction stay as they are."""
        mechanism, h, size, same = self.mechanism, self._h, self._size, np.eye(self._size)
        arrival, count = Arrival(0 * velocity, velocity, t + h, h, h * pushes), mechanism.constraints.count
        ahead = self._equations(solved, arrival)[1]
        inverse = -np.linalg.inv(self._matrix(solved, ahead, arrival))[..., :size, :]
        by_residual = np.concatenate([h / 2 * inverse, inverse], axis=-2)
        leaving = self._momentum_jacobian(self.after(solved), t + h, -1)
        arriving = self._momentum_jacobian(self._before(solved.level, velocity), t, 1)
        # Of the forces at the level.
        by_level, by_pushes = mechanism.curvature(solved.level, solved.multipliers), same
        by_velocity = -self._drag_jacobians(solved, velocity)[0] / 2
        if rolling := mechanism.rolling:
            by_level = by_level + rolling.bending(solved.level, solved.multipliers[..., count:])
            moved = h * rolling.by_pose(solved.level + h / 2 * solved.velocity, solved.velocity)
            ahead = np.concatenate([self._kept(solved, arrival)[1][..., :count, :], moved], axis=-2)
            ahead = ahead if solved.mixing is None else solved.mixing.mT @ ahead
        if tyres := mechanism.tyres:
            by = tyres.jacobians(self.wheels(solved, arrival), h)
            by_level, by_velocity, by_pushes = by_level + by.level, by_velocity + by.before, same + by.pushes
        balance, kept = by_residual[..., :size], by_residual[..., size:]
        by_level = balance @ (leaving[..., :size] - arriving[..., :size] - h * by_level) + kept @ ahead / h
        by_level[..., :size, :] += same
        by_velocity = balance @ (h / 2 * arriving[..., :size] - arriving[..., size:] - h * by_velocity)
        return StepDerivatives(by_residual, by_level, by_velocity, -h * balance @ by_pushes)

    def tangent(self, solved: Solved) -> Array:
        """The projector onto the changes of z0 that keep g = 0."""
        normals = solved.normals[..., : self.mechanism.constraints.count, :]
        return np.eye(self._size) - self.mechanism.normal_inverse(normals) @ normals

    def residual(self, solved: Solved, velocity: Array, pushes: Array, t: Array | float) -> tuple[Array, Array]:
        """Of the equations, and g(z0), for a solution that may be another mechanism's."""
        g, normals = self.mechanism.at(solved.level, self._shifts(t + self._h / 2))
        arrival = self.arrival(solved.level, velocity, self._h * pushes, t)
        return self._equations(solved._replace(normals=self.mechanism.normals(solved.level, normals)), arrival)[0], g

    def works(self, solved: Solved, velocity: Array, pushes: Array) -> tuple[Array, Array]:
        """What the prescribed joints supply in a step, and what friction and impacts take (J)."""
        mechanism, rates = self.mechanism, (velocity + solved.velocity) / 2
        supplied = (solved.multipliers[..., : len(self._start)] * (rates @ mechanism.drives.rows.T)).sum(axis=-1)
        taken = -(solved.forces * (rates @ self._coulomb.rows.T)).sum(axis=-1)
        if self._has_friction:
            sliding = mechanism.friction.forces(rates, solved.multipliers)
            taken = taken + (sliding * (rates @ mechanism.friction.rows.T)).sum(axis=-1)
        if tyres := mechanism.tyres:
            rubbing = tyres.on_z(Wheels(solved.level, velocity, solved.velocity, pushes), self._h)
            before, after = (
                tyres.pull_energy(solved.level + self._h / 2 * way) for way in (-velocity, solved.velocity)
            )
            taken = taken - (rubbing * rates).sum(axis=-1) + (after - before) / self._h
        return self._h * supplied, self._h * taken + solved.lost
