"""A linear problem, factorised by a Riccati recursion over condensed blocks of many periods.

A block with about as many forces as there are states costs little more than a single step does, so the work is
about 12 x states^2 for each force. Blocks of one length are all alike, and their steps are taken side by side.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from dmctrl.core.types import Array, Progress
from dmctrl.planning.problem import Motion, Problem, Size, Stage
from dmctrl.qp.solver import no_minimum

_NEGLIGIBLE = 1e-60  # ahead of a wave front the entries fall until they underflow, which slows some processors
_FEWEST_FORCES = 48  # in a block; with fewer, the calls cost more than their arithmetic
MOST_GROWTH = 1e3  # of a motion within a block; an unstable model needs short ones


class CondensedBlock(NamedTuple):
    """A run of steps with their states eliminated, in z = (the state at its start, its moves)."""

    transition: Array  # z to the state at its end
    hessian: Array  # the cost of the states after each of its steps is z' hessian z / 2
    steps: int

    def weighed(self, weight: float) -> "CondensedBlock":
        return self if weight == 1 else self._replace(hessian=weight * self.hessian)

    def then(self, later: "CondensedBlock") -> "CondensedBlock":
        """`later` has moves of its own."""
        first, (size, known), total = self.transition, self.transition.shape, len(self.hessian) + len(later.hessian)
        hessian, transition = np.empty((total - size,) * 2), np.empty((size, total - size))
        cross = first.T @ later.hessian[:size]
        np.matmul(cross[:, :size], first, out=hessian[:known, :known])
        hessian[:known, :known] += self.hessian
        hessian[:known, known:], hessian[known:, :known] = cross[:, size:], cross[:, size:].T
        hessian[known:, known:], transition[:, known:] = later.hessian[size:, size:], later.transition[:, size:]
        np.matmul(later.transition[:, :size], first, out=transition[:, :known])
        return CondensedBlock(_pruned(transition), _pruned(hessian), self.steps + later.steps)

    def held_through(self, later: "CondensedBlock") -> "CondensedBlock":
        """Both have one move, and it is the same."""
        size, known = self.transition.shape
        first = np.vstack([self.transition, np.eye(known - size, known, size)])
        hessian = self.hessian + first.T @ later.hessian @ first
        return CondensedBlock(_pruned(later.transition @ first), _pruned(hessian), self.steps + later.steps)


class Doublings:
    """A block, twice that, four times that, and so on."""

    def __init__(self, one: CondensedBlock, join: Callable[[CondensedBlock, CondensedBlock], CondensedBlock]) -> None:
        self._levels, self._join = [one], join

    def covering(self, count: int, most: int) -> list[CondensedBlock]:
        """`count` of the first in all, longest first, and at most `most` in each, which is a power of two."""
        whole, rest = divmod(count, most)
        levels = [most.bit_length() - 1] * whole + [bit for bit in range(rest.bit_length())[::-1] if rest >> bit & 1]
        while len(self._levels) <= max(levels, default=0):
            self._levels.append(self._join(self._levels[-1], self._levels[-1]))
        return [self._levels[level] for level in levels]


def _pruned(matrix: Array) -> Array:
    """What is negligible is lost in the round-off of a sum."""
    level = _NEGLIGIBLE / np.finfo(float).eps * np.abs(matrix.diagonal()).max()
    matrix += level
    matrix -= level
    return matrix


class _Factor(NamedTuple):
    """Of one block: v = root moves + coupling state + offset, for its own part of v."""

    transition: Array
    root: Array  # upper triangular
    coupling: Array
    offset: Array
    forces: slice  # its place among all the moves, flattened


def block_periods(problem: Problem) -> int:
    wanted = max(problem.system.state_size / 2, _FEWEST_FORCES) / problem.system.actuator_count
    return 1 << int(np.ceil(np.log2(max(wanted, 1))))


def size(problem: Problem) -> Size:
    states, width, periods = problem.system.state_size, problem.system.actuator_count, block_periods(problem)
    known, levels = states + periods * width, np.log2(2 * periods * problem.steps_per_period)
    a_block = 2 * states * known * (states + known) + known**3 / 3
    operations = problem.periods / periods * a_block + 12 * levels * states**3
    return Size(operations, problem.periods * width * known + 30 * known**2)


class BlockRecursion:
    def __init__(self, problem: Problem, progress: Progress) -> None:
        self._problem, self._width, cost = problem, problem.system.actuator_count, problem.cost
        A, B, self._drift = problem.system.at_rest.explicit
        self._step, self._outputs = np.hstack([A, B]), cost.outputs.toarray()
        # The blocks leave out a state that neither the next step nor the cost reads, such as a reading with no lag.
        self._read = np.flatnonzero(A.any(axis=0) | self._outputs.any(axis=0))
        self._size = len(self._read)
        with np.errstate(all="ignore"):
            parts = self._parts()
            self._lengths = np.array([block.steps for block, _ in parts])
            self._starts = np.cumsum(self._lengths) - self._lengths
            self._factorise(parts, progress)

    def _parts(self) -> list[tuple[CondensedBlock, float]]:
        """Each with its weight. The period in which the weight changes, and a last one cut short, stand alone."""
        problem, cost, hold = self._problem, self._problem.cost, self._problem.steps_per_period
        step = self._step[:, np.append(self._read, np.arange(-self._width, 0))]
        seen = self._outputs @ step
        steps = Doublings(
            CondensedBlock(step[self._read], 2 * seen.T @ (cost.metric @ seen), 1), CondensedBlock.held_through
        )
        early = min(max(cost.settle - 1, 0), problem.steps)

        def period(*counts_and_weights: tuple[int, float]) -> CondensedBlock:
            pieces = (
                block.weighed(weight)
                for count, weight in counts_and_weights
                for block in steps.covering(count, 1 << hold.bit_length())
            )
            return reduce(CondensedBlock.held_through, pieces)

        periods, most = Doublings(period((hold, 1.0)), CondensedBlock.then), 1
        while most < min(block_periods(problem), problem.periods // 2):
            # Only the diagonal does not depend on the states' units.
            if not np.abs(periods.covering(2 * most, 2 * most)[0].transition.diagonal()).max() < MOST_GROWTH:
                break
            most *= 2
        parts = [(block, cost.early) for block in periods.covering(early // hold, most)]
        done = early - early % hold
        if done < early:
            done = min(done + hold, problem.steps)
            parts.append((period((early % hold, cost.early), (done - early, cost.settled)), 1.0))
        whole, rest = divmod(problem.steps - done, hold)
        # The last block takes the least work, and so is the longest.
        parts += [(block, cost.settled) for block in reversed(periods.covering(whole, most))]
        return parts + ([(period((rest, 1.0)), cost.settled)] if rest else [])

    def _factorise(self, parts: list[tuple[CondensedBlock, float]], progress: Progress) -> None:
        problem, size, hold = self._problem, self._size, self._problem.steps_per_period
        self._ends, by_states, by_moves = self._linear_terms()
        efforts = 2 * np.outer(problem.held_steps, problem.cost.effort).ravel()
        # The cost from a block's start on is x' cost_to_go x / 2 + slope' x.
        cost_to_go: Array = np.zeros((size, size))
        slope, self._factors = np.zeros(size), list[_Factor]()
        for number, ((transition, block_hessian, _), weight) in reversed(list(enumerate(parts))):
            count = transition.shape[1] - size
            forces = slice(first := int(self._starts[number]) // hold * self._width, first + count)
            by_move = weight * block_hessian[size:]  # the Hessian's rows for the moves
            if is_followed := bool(self._factors):
                ahead = cost_to_go @ transition
                by_move += transition[:, size:].T @ ahead
            by_move.ravel()[size :: size + count + 1] += efforts[forces]
            gradient = (slope + cost_to_go @ self._ends[number]) @ transition
            root, failed = lapack.dpotrf(by_move[:, size:])
            if failed or not np.isfinite(root[-1, -1]):
                raise no_minimum()
            coupling = blas.dtrsm(1.0, root, by_move[:, :size].T, side=1).T
            offset = blas.dtrsv(root, gradient[size:] + by_moves[number, :count], trans=1)
            if number:
                cost_to_go = weight * block_hessian[:size, :size]
                cost_to_go -= coupling.T @ coupling
                if is_followed:
                    cost_to_go += transition[:, :size].T @ ahead[:, :size]
                cost_to_go = (cost_to_go + cost_to_go.T) / 2
                slope = gradient[:size] + by_states[number] - offset @ coupling
            self._factors.append(_Factor(transition, root, coupling, offset, forces))
            progress(0.9 * len(self._factors) / len(parts))
        self._factors.reverse()

    def _linear_terms(self) -> tuple[Array, Array, Array]:
        """With z = 0 in each block: the state at its end, and its cost's gradient by its first state and its moves."""
        problem, starts = self._problem, self._starts
        at_zero = np.zeros((len(starts), self._size))
        if not (self._drift.any() or problem.target.any()):
            return at_zero, at_zero, np.zeros((len(starts), self._longest * self._width))
        states = self._rolled(at_zero, np.zeros((problem.steps, self._width)))
        gradients = problem.weights[:, None] * (2 * problem.cost.metric @ problem.errors(states).T).T @ self._outputs

        def gradient_after(step: int) -> Array:
            return gradients.take(starts + step + 1, 0, mode="clip") * (step < self._lengths)[:, None]

        ends = states[starts + self._lengths][:, self._read]
        return ends, *self._pulled_back(gradient_after, int(self._lengths.max()))

    @property
    def _longest(self) -> int:
        """In periods."""
        return -(-int(self._lengths.max()) // self._problem.steps_per_period)

    def _rolled(self, firsts: Array, forces: Array) -> Array:
        """The state after every step, from each block's first."""
        states, order = np.zeros((self._problem.steps + 1, len(self._step))), np.argsort(-self._lengths, kind="stable")
        at, lengths, z = self._starts[order], self._lengths[order], np.zeros((len(order), self._step.shape[1]))
        z[:, self._read], by_z = firsts[order], self._step.T.copy()
        for going in np.searchsorted(-lengths, -np.arange(lengths[0])).tolist():
            z, at = z[:going], at[:going]
            z[:, -self._width :], at = forces[at], at + 1
            states[at] = z[:, : -self._width] = z.dot(by_z) + self._drift
        return states

    def _pulled_back(self, gradient_after: Callable[[int], Array], steps: int) -> tuple[Array, Array]:
        """Rows of gradients by the state after each step of a block, as gradients by its first state and its moves."""
        by_state = np.zeros(gradient_after(0).shape)
        by_moves = np.zeros((len(by_state), self._longest, self._width))
        for step in reversed(range(steps)):
            by_z = (by_state + gradient_after(step)) @ self._step
            by_state = by_z[:, : -self._width]
            by_moves[:, step // self._problem.steps_per_period] += by_z[:, -self._width :]
        return by_state[:, self._read], by_moves.reshape(len(by_state), self._longest * self._width)

    def motion(self, v: Array) -> Motion:
        problem = self._problem
        moves, firsts, state = np.empty(len(v)), np.empty((len(self._factors), self._size)), problem.start[self._read]
        with np.errstate(all="ignore"):
            for number, (transition, root, coupling, offset, forces) in enumerate(self._factors):
                firsts[number], moves[forces] = state, blas.dtrsv(root, v[forces] - offset - coupling @ state)
                state = transition @ np.concatenate([state, moves[forces]]) + self._ends[number]
            states = self._rolled(firsts, problem.held(moves.reshape(problem.periods, -1)))
            states[0] = problem.start
            if not (finite := np.einsum("ki,ki->k", states, states) < np.inf).all():
                raise problem.system.overflow(problem.times[finite.argmin()])
        return Motion(moves.reshape(problem.periods, -1), states)

    def move_rows(self, periods: NDArray[np.intp]) -> Array:
        hold, width = self._problem.steps_per_period, self._width
        periods = np.repeat(periods, width)
        blocks = np.searchsorted(self._starts, periods * hold, "right") - 1
        places = (periods - self._starts[blocks] // hold) * width + np.arange(len(periods)) % width
        return self._by_v(blocks, np.zeros((len(periods), self._size)), np.eye(self._longest * width)[places])

    def state_rows(self, rows: Array, at: NDArray[np.intp]) -> Array:
        blocks = np.searchsorted(self._starts, at) - 1  # -1 for the start, which no force moves
        steps = np.where(blocks < 0, 0, at - self._starts[blocks])
        return self._by_v(blocks, *self._pulled_back(lambda step: rows * (steps == step + 1)[:, None], steps.max()))

    def stages(self) -> list[Stage]:
        return [
            Stage(factor.transition, np.hstack([factor.coupling, factor.root]), steps)
            for factor, steps in zip(self._factors, self._lengths.tolist(), strict=True)
        ]

    def stage_rows(self, number: int, rows: Array, at: NDArray[np.intp]) -> Array:
        steps = at - self._starts[number]
        by_z = self._pulled_back(lambda step: rows * (steps == step + 1)[:, None], steps.max(initial=0))
        return np.hstack(by_z)[:, : self._factors[number].transition.shape[1]]

    def _by_v(self, blocks: NDArray[np.intp], by_state: Array, by_moves: Array) -> Array:
        """Rows that are given by the z of one block each."""
        result = np.zeros((len(blocks), self._problem.periods * self._width))
        order = np.argsort(-blocks, kind="stable")
        carried = np.zeros((0, self._size))  # by the state at the block's end, for the rows of later blocks
        for number in range(blocks.max(), -1, -1):
            transition, root, coupling, _, forces = self._factors[number]
            joining = order[len(carried) : np.count_nonzero(blocks >= number)]
            by_z = np.vstack([carried @ transition, np.hstack([by_state[joining], by_moves[joining, : len(root)]])])
            by_block = result[order[: len(by_z)], forces] = blas.dtrsm(1.0, root, by_z[:, self._size :], side=1)
            carried = by_z[:, : self._size] - by_block @ coupling
        return result
