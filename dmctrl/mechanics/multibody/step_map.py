"""A constrained step as an explicit map with derivatives. The multipliers stay inside it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.compiled.linkage import CompiledLinkage, compiled_linkage
from dmctrl.mechanics.multibody.coulomb import with_contacts
from dmctrl.mechanics.multibody.step import Solved, Stepper, joined
from dmctrl.systems.compiled.binding import CompiledMap
from dmctrl.systems.equations import LowRankMap

_NUDGE = 1e-6  # of the size, for the second derivatives
_BLOCK_VALUES = 1_000_000


class StepMap(LowRankMap):
    """From (z, v, the forces) to (z', v', padding), as a Nonlinearity.

    The rows of a motion go to C, where there is a compiler. One instant stays in Python, so a design needs none. So
    does a step with an impact, any step with rolling constraints, and the derivative of one with tyres.
    """

    is_linear, is_quadratic = False, False

    def __init__(self, stepper: Stepper, actuators: Array, freedom: int) -> None:
        """`actuators` has a row for each, on z. `freedom` is that of the pose, which rolling does not lessen."""
        self.stepper, self._actuators, self._h, self._freedom = stepper, actuators, stepper.step_s, freedom
        self._count, self._coulomb = actuators.shape[1], stepper.mechanism.coulomb
        self.size = 2 * self._count + len(actuators)
        self._last: tuple[Array, Array, Solved] | None = None

    @cached_property
    def pairs(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        return [np.divmod(np.arange(self.size**2), self.size)]

    @cached_property
    def _kernel(self) -> CompiledLinkage | None:
        return compiled_linkage(self.stepper, self._actuators, self._freedom)

    @property
    def compiled(self) -> CompiledMap | None:
        return self._kernel.as_map() if self._kernel else None

    def projected(self, poses: Array) -> Array:
        """The prescribed joints stay as they are."""
        if self._kernel:
            return self._kernel.projected(poses)
        mechanism = self.stepper.mechanism
        return mechanism.projected(poses, mechanism.constraints.values(poses)[..., : len(mechanism.drives.rows)])[0]

    def parts(self, arguments: Array) -> tuple[Array, Array]:
        """v, and the forces on z."""
        count = self._count
        return arguments[..., count : 2 * count], arguments[..., 2 * count :] @ self._actuators

    def _in_python(self, arguments: Array, t: Array | float, guess: Array | None = None) -> Solved:
        def solved(rows: slice | int) -> Solved:
            times, near = (part[rows] if isinstance(part, np.ndarray) and part.ndim else part for part in (t, guess))
            return self.stepper.step(arguments[rows, : 2 * self._count], self.parts(arguments[rows])[1], times, near)  # type: ignore[arg-type]

        if arguments.ndim == 1:
            return self.stepper.step(arguments[: 2 * self._count], self.parts(arguments)[1], t, guess)
        if len(self._coulomb.rows):
            return joined(list(map(solved, range(len(arguments)))))
        count = _BLOCK_VALUES // self.size**2 + 1
        return joined([solved(slice(at, at + count)) for at in range(0, len(arguments), count)])

    def _impacts(self, arguments: Array, t: Array | float, velocities: Array) -> Iterator[tuple[int, Solved]]:
        """The rows that C has left to Python."""
        if self._coulomb.contacts:
            times = np.broadcast_to(_by_row(t), len(arguments))
            for row in np.flatnonzero(np.isnan(velocities[:, 0])).tolist():
                yield row, self._in_python(arguments[row], float(times[row]))

    def solved(
        self, arguments: Array, t: Array | float, guess: Array | None = None, has_normals: bool = True
    ) -> Solved:
        """A linearisation asks twice for the same motion, and so do its reactions and its energy flows.

        Without `has_normals`, its `normals` and `mixing` may be missing, and the time and memory are far less.
        """
        last, t = self._last, _by_row(t)
        if arguments.ndim == 1:
            return self._in_python(arguments, t, guess)
        is_same = last and np.array_equal(last[0], arguments) and np.array_equal(last[1], t)
        if last and is_same and (last[2].normals.size or not has_normals):
            return last[2]
        if self._kernel:
            solved = self._kernel.solved(arguments, t, guess, has_normals)
            for row, struck in self._impacts(arguments, t, solved.velocity):
                for rows, field in zip(solved, struck, strict=True):
                    if rows is not None and field is not None and rows.size:
                        rows[row] = field
        else:
            solved = self._in_python(arguments, t, guess)
        self._last = arguments.copy(), np.copy(t), solved
        return solved

    def _padded(self, states: Array) -> Array:
        return np.concatenate([states, np.zeros((*states.shape[:-1], len(self._actuators)))], axis=-1)

    def gradient(self, arguments: Array, t: Array | float) -> Array:
        return self._padded(self.stepper.after(self.solved(arguments, t, has_normals=False)))

    def _jacobian(self, solved: Solved, arguments: Array, t: Array | float) -> Array:
        """By the arguments, and then by the forces of contact and dry friction."""
        by = self.stepper.linearised(solved, *self.parts(arguments), _by_row(t))
        by_level = by.by_level @ self.stepper.tangent(solved)
        by_contacts = -self._h * by.by_residual[..., : self._count] @ self._coulomb.rows.T
        by_velocity = self._h / 2 * by_level + by.by_velocity
        return np.concatenate([by_level, by_velocity, by.by_pushes @ self._actuators.T, by_contacts], axis=-1)

    def _with_contacts(self, forces: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """A joint's dry friction stays as it is, so that a plan or a filter sees the way out of sticking."""
        if self._coulomb.contacts:
            left = with_contacts(self._coulomb, forces, left, right[..., self.size :].mT @ left, self._h)
        return left, right[..., : self.size]

    def _factored_in_python(self, arguments: Array, t: Array | float) -> tuple[Array, Array, Array]:
        solved, size = self.solved(arguments, t), 2 * self._count
        same = np.broadcast_to(np.eye(size), (*arguments.shape[:-1], size, size))
        factors = self._with_contacts(solved.forces, same, self._jacobian(solved, arguments, t))
        return self._padded(self.stepper.after(solved)), *factors

    def factored(self, arguments: Array, t: Array, near: Array | None = None) -> tuple[Array, Array, Array]:
        if not self._kernel or self.stepper.mechanism.tyres:
            return self._factored_in_python(arguments, t)
        guess = None if near is None else near[:, self._count : 2 * self._count]
        values, forces, left, right = self._kernel.stepped(arguments, t, 2 * self._freedom, guess)
        for row, struck in self._impacts(arguments, t, values[:, self._count :]):
            values[row], forces[row] = self._padded(self.stepper.after(struck)), 0
        return values, *self._with_contacts(forces, left, right)

    def second(self, arguments: Array, t: Array | float) -> Array:
        values = np.zeros((*arguments.shape[:-1], self.size, self.size))
        _, left, right = self._factored_in_python(arguments, t)
        values[..., : 2 * self._count, :] = left.mT @ right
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

        lengths, sizes = mechanism.size * mechanism.scales, np.abs(arguments[:, count : self.size]).max(axis=0)
        speeds, forces = lengths * max((sizes[:count] / lengths).max(), 1.0), sizes[count:]
        typical = np.concatenate([lengths, speeds, np.where(forces > 0, forces, 1.0)])
        # Orthonormal where each argument is over its typical size.
        basis = np.linalg.qr(self._allowed_moves(arguments) / typical[:, None])[0]
        moves, here, columns = typical[:, None] * basis, pulled_back(left, right), []
        guesses = values[:, : 2 * count, None] + _NUDGE * left.mT @ (right @ moves)
        for move, guess in zip(np.moveaxis(moves, -1, 0), np.moveaxis(guesses, -1, 0), strict=True):
            moved = arguments.copy()
            moved[:, : self.size] += _NUDGE * move
            columns.append((pulled_back(*self.factored(moved, t, guess)[1:]) - here) / _NUDGE)
        reduced, back = moves.mT @ np.stack(columns, axis=-1), basis / typical[:, None]
        return back.mT, (reduced + reduced.mT) / 2

    def _allowed_moves(self, arguments: Array) -> Array:
        """Columns that move a force, or z and v so that both levels z +- h v / 2 stay on the constraints.

        They are far fewer than the arguments, and each costs a linearisation.
        """
        count, free, h = self._count, self._freedom, self._h
        moves = np.zeros((len(arguments), self.size, self.size - 2 * (count - free)))
        moves[:, 2 * count :, 2 * free :] = np.eye(self.size - 2 * count)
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
