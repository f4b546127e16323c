"""The constrained discrete Euler-Lagrange equations, solved for one step or for many at once.

The discrete Lagrangian is h L at a step's midpoint, which is where a state x = (z, v) stands. With p = dL/dv, the
level z0 between x and the next state x' has

    p(x') - p(x) = h/2 (dL/dz(x) + dL/dz(x')) + h (B f - drag((v + v') / 2) + G(z0)' multipliers),   g(z0 + h v') = 0.

The constraint forces are those at z0, so they keep every momentum that the constraints keep.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.mechanism import Mechanism, times

ITERATIONS = 40
CONVERGED = 1e-9  # of the size, in a change of the new level. Newton's error then squares to round-off
NEARLY_LINEAR = 1e5  # times that. After a smaller change, a fresh Jacobian serves once more
REDUNDANT = 1e-9  # of G's largest singular value


class Solved(NamedTuple):
    """NaN where there is no solution."""

    level: Array  # z0
    velocity: Array  # v'
    multipliers: Array
    mixing: Array | None  # the combinations of constraints that are independent at z0; None if they all are
    normals: Array  # G(z0)


def _solver(matrix: Array) -> Callable[[Array], Array]:
    """Of one system, which is factored only once, or of one for each row."""
    if matrix.ndim > 2:
        return lambda right: np.linalg.solve(matrix, right[..., None])[..., 0]
    factors, pivots, singular = lapack.dgetrf(matrix.T, overwrite_a=True)
    if singular:
        raise np.linalg.LinAlgError
    return lambda right: lapack.dgetrs(factors, pivots, right, trans=1)[0]


class Stepper:
    def __init__(self, mechanism: Mechanism, step_s: float, is_redundant: bool) -> None:
        self.mechanism, self._h, self.is_redundant = mechanism, step_s, is_redundant
        self.step_s = step_s
        self._size, self._has_friction = len(mechanism.kept), bool(len(mechanism.friction.rows))
        self._tolerance = CONVERGED * mechanism.size * mechanism.scales / step_s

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

    def step(self, x: Array, pushes: Array, t: Array | float, guess: Array | None = None) -> Solved:
        """`pushes` is B f, and `guess` is near v'. A state that is off the constraints is first moved onto them."""
        velocity = x[..., self._size :]
        level, normals = self.mechanism.projected(x[..., : self._size] + self._h / 2 * velocity)
        arriving = self._momentum(self._before(level, velocity), t, 1) + self._h * pushes
        first = Solved(level, velocity if guess is None else guess, np.zeros(normals.shape[:-1]), None, normals)
        return self._leave(first, arriving, velocity, t + self._h, self._h)

    def start(self, level: Array, velocity: Array) -> Solved:
        """By the discrete Legendre transform, from t = 0."""
        momentum = self.mechanism.lagrangian.gradient(np.concatenate([level, velocity]), 0.0)[self._size :]
        normals = self.mechanism.constraints.at(level)[1]
        first = Solved(level, velocity, np.zeros(len(normals)), None, normals)
        return self._leave(first, momentum, velocity, self._h / 2, self._h / 2)

    def _leave(self, guess: Solved, arriving: Array, velocity: Array, t: Array | float, span: float) -> Solved:
        """`span` is how long the forces at the level act, and `t` when the next state stands."""
        level, normals = guess.level, guess.normals
        if not self.is_redundant:
            try:
                if np.isfinite((solved := self._newton(guess, arriving, velocity, t, span)).velocity).any():
                    return solved
            except np.linalg.LinAlgError:  # exactly at a singular position
                pass
        try:
            left, sizes, _ = np.linalg.svd(np.nan_to_num(normals * self.mechanism.scales), full_matrices=False)
            mixing = left * (sizes > REDUNDANT * sizes[..., :1])[..., None, :]
            solved = self._newton(guess._replace(mixing=mixing), arriving, velocity, t, span)
            # Leaving a singular position, constraints return that had no normal there.
            reached = self.mechanism.projected(level + self._h * solved.velocity)[0]
        except np.linalg.LinAlgError:
            return guess._replace(velocity=np.full_like(velocity, np.nan))
        return solved._replace(velocity=solved.velocity + (reached - (level + self._h * solved.velocity)) / self._h)

    def _equations(
        self, at: Solved, arriving: Array, velocity: Array, t: Array | float, span: float
    ) -> tuple[Array, Array]:
        """Their residual, and G at the new level."""
        g, ahead = self.mechanism.constraints.at(at.level + self._h * at.velocity)
        if at.mixing is not None:
            g, ahead = times(at.mixing.mT, g), at.mixing.mT @ ahead
        drag = self.mechanism.drag((velocity + at.velocity) / 2, at.multipliers)
        forces = times(at.normals.mT, at.multipliers) - drag
        balance = self._momentum(self.after(at), t, -1) - arriving - span * forces
        return np.concatenate([balance, g / self._h], axis=-1), ahead

    def _drag_jacobians(self, at: Solved, velocity: Array) -> tuple[Array, Array | float]:
        if not self._has_friction:
            return self.mechanism.dampers, 0.0
        by_rates, by_multipliers = self.mechanism.friction.jacobians((velocity + at.velocity) / 2, at.multipliers)
        return self.mechanism.dampers + by_rates, by_multipliers

    def _matrix(self, at: Solved, ahead: Array, velocity: Array, t: Array | float, span: float) -> Array:
        """The equations' Jacobian by v', and by the independent multipliers times `span`."""
        size, inertia = self._size, self._momentum_jacobian(self.after(at), t, -1)
        by_rates, by_multipliers = self._drag_jacobians(at, velocity)
        matrix = np.zeros((*ahead.shape[:-2], *[size + ahead.shape[-2]] * 2))
        matrix[..., :size, :size] = self._h / 2 * inertia[..., :size] + inertia[..., size:] + span / 2 * by_rates
        matrix[..., size:, :size], pushing = ahead, by_multipliers - at.normals.mT
        if at.mixing is None:
            matrix[..., :size, size:] = pushing
        else:
            matrix[..., :size, size:] = pushing @ at.mixing
            matrix[..., size:, size:] = np.eye(ahead.shape[-2]) * ~at.mixing.any(axis=-2, keepdims=True)
        return matrix

    def _newton(self, at: Solved, arriving: Array, velocity: Array, t: Array | float, span: float) -> Solved:
        size, solve = self._size, None
        for _ in range(ITERATIONS):
            residual, ahead = self._equations(at, arriving, velocity, t, span)
            is_stale = solve is not None
            solve = solve or _solver(self._matrix(at, ahead, velocity, t, span))
            change = solve(residual)
            distance = np.abs(change[..., :size]) / self._tolerance
            is_far = distance > 1
            if is_stale or not distance.max() < NEARLY_LINEAR:
                solve = None
            if self._has_friction and is_far.any():
                share = self._until_a_slide_stops((velocity + at.velocity) / 2, change[..., :size] / 2)
                change, solve = change * share, solve if share.min() == 1 else None
            more = change[..., size:] if at.mixing is None else times(at.mixing, change[..., size:])
            at = Solved(at.level, at.velocity - change[..., :size], at.multipliers - more / span, at.mixing, at.normals)
            if not is_far.any():
                return at
        return at._replace(velocity=np.where(is_far.any(axis=-1, keepdims=True), np.nan, at.velocity))

    def _until_a_slide_stops(self, rates: Array, fall: Array) -> Array:
        """The share of a Newton step to take. From one flat side of tanh it would leap to the other, and back."""
        friction = self.mechanism.friction
        now, less = rates @ friction.rows.T, fall @ friction.rows.T
        crosses = (np.abs(now) > friction.speed) & (now * (now - less) < 0)
        return np.where(crosses, now / np.where(crosses, less, 1.0), 1.0).min(axis=-1, keepdims=True)

    def linearised(self, solved: Solved, velocity: Array, t: Array | float) -> tuple[Array, Array, Array]:
        """The next state by the equations' residual, by the level z0, and by the velocity v before it."""
        h, size, same = self._h, self._size, np.eye(self._size)
        ahead = self._equations(solved, 0 * velocity, velocity, t + h, h)[1]
        inverse = -np.linalg.inv(self._matrix(solved, ahead, velocity, t + h, h))[..., :size, :]
        by_residual = np.concatenate([h / 2 * inverse, inverse], axis=-2)
        leaving = self._momentum_jacobian(self.after(solved), t + h, -1)
        arriving = self._momentum_jacobian(self._before(solved.level, velocity), t, 1)
        bending = self.mechanism.constraints.curvature(solved.level, solved.multipliers)
        balance, kept = by_residual[..., :size], by_residual[..., size:]
        by_level = balance @ (leaving[..., :size] - arriving[..., :size] - h * bending) + kept @ ahead / h
        by_level[..., :size, :] += same
        dragging = h / 2 * self._drag_jacobians(solved, velocity)[0]
        return by_residual, by_level, balance @ (h / 2 * arriving[..., :size] - arriving[..., size:] + dragging)

    def tangent(self, solved: Solved) -> Array:
        """The projector onto the motions that the constraints allow at z0."""
        return np.eye(self._size) - self.mechanism.normal_inverse(solved.normals) @ solved.normals

    def residual(self, solved: Solved, velocity: Array, pushes: Array, t: Array | float) -> tuple[Array, Array]:
        """Of the equations, and g(z0), for a solution that may be another mechanism's."""
        g, normals = self.mechanism.constraints.at(solved.level)
        arriving = self._momentum(self._before(solved.level, velocity), t, 1) + self._h * pushes
        return self._equations(solved._replace(normals=normals), arriving, velocity, t + self._h, self._h)[0], g
