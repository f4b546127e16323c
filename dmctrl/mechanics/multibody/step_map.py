"""A constrained step as an explicit map with derivatives. The multipliers stay inside it."""

from functools import cached_property

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.compiled.linkage import CompiledLinkage, compiled_linkage
from dmctrl.mechanics.multibody.step import Solved, Stepper
from dmctrl.systems.compiled.binding import CompiledMap
from dmctrl.systems.equations import LowRankMap

_NUDGE = 1e-6  # of the size, for the second derivatives


class StepMap(LowRankMap):
    """From (z, v, the forces, padding) to (z', v', padding, each slide's friction), as a Nonlinearity.

    The rows of a motion go to C, where there is a compiler. One instant stays in Python, so a design needs none.
    """

    is_linear, is_quadratic = False, False

    def __init__(self, stepper: Stepper, actuators: Array, step_s: float, freedom: int) -> None:
        """`actuators` has a row for each, on z."""
        self.stepper, self._actuators, self._h, self._freedom = stepper, actuators, step_s, freedom
        self._count, self.known = actuators.shape[1], 2 * actuators.shape[1] + len(actuators)
        self.size = self.known + len(stepper.mechanism.friction.rows)
        self.pairs = [np.divmod(np.arange(self.known**2), self.known)]
        self._last: tuple[Array, Array, Solved] | None = None

    @cached_property
    def _kernel(self) -> CompiledLinkage | None:
        return compiled_linkage(self.stepper, self._actuators, self._freedom)

    @property
    def compiled(self) -> CompiledMap | None:
        return self._kernel.as_map() if self._kernel else None

    def projected(self, poses: Array) -> Array:
        return self._kernel.projected(poses) if self._kernel else self.stepper.mechanism.projected(poses)[0]

    def parts(self, arguments: Array) -> tuple[Array, Array]:
        """v, and the forces on z."""
        count = self._count
        return arguments[..., count : 2 * count], arguments[..., 2 * count : self.known] @ self._actuators

    def solved(self, arguments: Array, t: Array | float, guess: Array | None = None) -> Solved:
        """A linearisation asks twice for the same motion, and so do its reactions and its energy flows."""
        if arguments.ndim > 1 and self._kernel:
            return self._kernel.solved(arguments, t, guess)
        last, t = self._last, _by_row(t)
        if arguments.ndim > 1 and last and np.array_equal(last[0], arguments) and np.array_equal(last[1], t):
            return last[2]
        solved = self.stepper.step(arguments[..., : 2 * self._count], self.parts(arguments)[1], t, guess)
        self._last = (arguments.copy(), np.copy(t), solved) if arguments.ndim > 1 else None
        return solved

    def gradient(self, arguments: Array, t: Array | float) -> Array:
        if arguments.ndim > 1 and self._kernel:
            return self._kernel.stepped(arguments, t)[0]
        solved, values = self.solved(arguments, t), np.zeros(arguments.shape)
        values[..., : 2 * self._count] = self.stepper.after(solved)
        if self.size > self.known:
            rates = (self.parts(arguments)[0] + solved.velocity) / 2
            values[..., self.known :] = self.stepper.mechanism.friction.forces(rates, solved.multipliers)
        return values

    def _jacobian(self, arguments: Array, t: Array | float) -> Array:
        solved, h = self.solved(arguments, t), self._h
        by_residual, by_level, by_velocity = self.stepper.linearised(solved, self.parts(arguments)[0], _by_row(t))
        by_level = by_level @ self.stepper.tangent(solved)
        by_forces = -h * by_residual[..., : self._count] @ self._actuators.T
        return np.concatenate([by_level, h / 2 * by_level + by_velocity, by_forces], axis=-1)

    def factored(self, arguments: Array, t: Array, near: Array | None = None) -> tuple[Array, Array, Array]:
        if self._kernel:
            guess = None if near is None else near[:, self._count : 2 * self._count]
            return self._kernel.stepped(arguments, t, 2 * self._freedom, guess)
        same = np.broadcast_to(np.eye(2 * self._count), (len(arguments), *[2 * self._count] * 2))
        return self.gradient(arguments, t), same, self._jacobian(arguments, t)

    def second(self, arguments: Array, t: Array | float) -> Array:
        values = np.zeros((*arguments.shape[:-1], self.known, self.known))
        values[..., : 2 * self._count, :] = self._jacobian(arguments, t)
        return values.reshape(*arguments.shape[:-1], -1)

    def second_along(self, arguments: Array, direction: Array, t: Array) -> Array:
        basis, reduced = self.curvature(arguments, direction, t)
        return (basis.mT @ reduced @ basis).reshape(len(arguments), -1)

    def curvature(self, arguments: Array, direction: Array, t: Array) -> tuple[Array, Array]:
        """Along the constraints, by differences of the exact gradient."""
        count, mechanism = self._count, self.stepper.mechanism
        values, left, right = self.factored(arguments, t)

        def pulled_back(outer: Array, inner: Array) -> Array:
            return (direction[:, None, : 2 * count] @ outer.mT @ inner)[:, 0]

        lengths, sizes = mechanism.size * mechanism.scales, np.abs(arguments[:, count : self.known]).max(axis=0)
        speeds, forces = lengths * max((sizes[:count] / lengths).max(), 1.0), sizes[count:]
        typical = np.concatenate([lengths, speeds, np.where(forces > 0, forces, 1.0)])
        # Orthonormal where each argument is over its typical size.
        basis = np.linalg.qr(self._allowed_moves(arguments) / typical[:, None])[0]
        moves, here, columns = typical[:, None] * basis, pulled_back(left, right), []
        guesses = values[:, : 2 * count, None] + _NUDGE * left.mT @ (right @ moves)
        for move, guess in zip(np.moveaxis(moves, -1, 0), np.moveaxis(guesses, -1, 0), strict=True):
            moved = arguments.copy()
            moved[:, : self.known] += _NUDGE * move
            columns.append((pulled_back(*self.factored(moved, t, guess)[1:]) - here) / _NUDGE)
        reduced, back = moves.mT @ np.stack(columns, axis=-1), basis / typical[:, None]
        return back.mT, (reduced + reduced.mT) / 2

    def _allowed_moves(self, arguments: Array) -> Array:
        """Columns that move a force, or z and v so that both levels z +- h v / 2 stay on the constraints.

        They are far fewer than the arguments, and each costs a linearisation.
        """
        count, free, h = self._count, self._freedom, self._h
        moves = np.zeros((len(arguments), self.known, self.known - 2 * (count - free)))
        moves[:, 2 * count :, 2 * free :] = np.eye(self.known - 2 * count)
        for way, columns in ((1, slice(free)), (-1, slice(free, 2 * free))):
            tangents = self._tangents(arguments[:, :count] + way * h / 2 * self.parts(arguments)[0])
            moves[:, :count, columns], moves[:, count : 2 * count, columns] = tangents / 2, way * tangents / h
        return moves

    def _tangents(self, poses: Array) -> Array:
        if self._kernel:
            return self._kernel.tangents(poses)
        scales, normals = self.stepper.mechanism.scales, self.stepper.mechanism.constraints.at(poses)[1]
        return scales[:, None] * np.linalg.svd(normals * scales)[2][:, self._count - self._freedom :].mT


def _by_row(t: Array | float) -> Array | float:
    """The equations pass their times as a column."""
    return t[:, 0] if isinstance(t, np.ndarray) and t.ndim == 2 else t
