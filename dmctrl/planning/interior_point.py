"""The planner's QP when very many limits are active: Mehrotra's interior-point method, on a Riccati recursion.

An iteration takes time in proportion to the periods, and the number of iterations hardly depends on them. The
variables are each stage's z = (the state at its start, its moves), as changes from the motion with no limits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from dmctrl.core.types import Array
from dmctrl.planning.problem import Stage

_ITERATIONS = 120
_CAUTION = 1e4  # multipliers that start too large cost a few iterations, and too small ones cost dozens
_GAP, _FEASIBLE = 1e-12, 1e-10  # of the cost that the limits add; of a limit
_ENOUGH = 1e4  # times those, if round-off ends the search early
_TO_BOUNDARY = 0.995
_KEPT_VALUES = 50_000_000  # of the stages' Hessians. Past that they are formed again in each iteration


class Values(NamedTuple):
    """One number for each quantity that may be limited."""

    moves: Array
    changes: Array  # from one period to the next, into the first and out of the last. Empty if none is limited
    rows: Array  # on the states


class _Factor(NamedTuple):
    root: Array
    coupling: Array


class StagedProgram:
    """The cost |v|^2 / 2, and the quantities as linear functions of the variables, flattened in the order of Values."""

    def __init__(self, stages: Sequence[Stage], rows: Sequence[Array], width: int, has_changes: bool) -> None:
        """`rows` has those of each stage, on its z. Where changes count, a stage's state ends with the last move."""
        self._width, self._carried = width, width * has_changes
        self._stages = [self._carrying(stage) for stage in stages] if has_changes else stages
        self._size = self._stages[0].whitening.shape[1] - len(stages[0].whitening)
        self._rows = [self._widened(part) for part in rows] if has_changes else rows
        counts = np.array([[len(stage.whitening), len(part)] for stage, part in zip(stages, rows, strict=True)])
        self._places = [
            tuple(map(slice, *ends)) for ends in zip(counts.cumsum(0) - counts, counts.cumsum(0), strict=True)
        ]
        moves, state_rows = counts.sum(axis=0)
        self.counts = int(moves), int(moves + width) * has_changes, int(state_rows)
        is_kept = sum(stage.whitening.shape[1] ** 2 for stage in self._stages) <= _KEPT_VALUES
        self._hessians = [stage.whitening.T @ stage.whitening for stage in self._stages] if is_kept else []
        self._factors = list[_Factor]()

    def _widened(self, rows: Array, size: int | None = None) -> Array:
        place = self._size - self._width if size is None else size
        return np.hstack([rows[:, :place], np.zeros((len(rows), self._width)), rows[:, place:]])

    def _carrying(self, stage: Stage) -> Stage:
        size = len(stage.transition)
        transition = self._widened(stage.transition, size)
        last_move = np.eye(self._width, transition.shape[1], transition.shape[1] - self._width)
        return Stage(np.vstack([transition, last_move]), self._widened(stage.whitening, size), stage.steps)

    def _split(self, flat: Array) -> Values:
        return Values(*np.split(flat, np.cumsum(self.counts)[:-1]))

    def factorise(self, weights: Array) -> None:
        """With weight x quantity^2 / 2 added to the cost for each. Raises LinAlgError if round-off spoils it."""
        (on_moves, on_changes, on_rows), size, width = self._split(weights), self._size, self._width
        cost_to_go, self._factors = np.zeros((size, size)), []
        if self._carried:
            cost_to_go[-width:, -width:] = np.diag(on_changes[-width:])
        for number, (transition, whitening, _) in reversed(list(enumerate(self._stages))):
            (moves, of_rows), rows = self._places[number], self._rows[number]
            hessian = transition.T @ (cost_to_go @ transition)
            hessian += self._hessians[number] if self._hessians else whitening.T @ whitening
            if len(rows):
                weighted = np.sqrt(on_rows[of_rows])[:, None] * rows
                hessian += weighted.T @ weighted
            places = np.arange(size, len(hessian))
            hessian[places, places] += on_moves[moves]
            if self._carried:
                for one, other, sign in ((0, 0, 1), (width, width, 1), (0, width, -1), (width, 0, -1)):
                    hessian[places - one, places - other] += sign * on_changes[moves]
            root, failed = lapack.dpotrf(hessian[size:, size:])
            if failed or not np.isfinite(root[-1, -1]):
                raise np.linalg.LinAlgError
            coupling = blas.dtrsm(1.0, root, hessian[size:, :size], trans_a=1) if size else hessian[size:, :size]
            cost_to_go = hessian[:size, :size] - coupling.T @ coupling
            cost_to_go = (cost_to_go + cost_to_go.T) / 2
            self._factors.append(_Factor(root, coupling))
        self._factors.reverse()

    def newton_step(self, v: Array, gradient: Array) -> tuple[Array, Array]:
        """The changes in v and in the quantities, where the cost also has that gradient by the quantities."""
        (by_moves, by_changes, by_rows), size, width = self._split(gradient), self._size, self._width
        if self._carried:
            by_moves = by_moves + by_changes[:-width] - by_changes[width:]
        parts = list(zip(self._stages, self._factors, self._rows, self._places, strict=True))
        slope, offsets = np.zeros(size), np.empty(len(v))
        for (transition, whitening, _), (root, coupling), rows, (moves, of_rows) in reversed(parts):
            by_z = slope @ transition + v[moves] @ whitening + by_rows[of_rows] @ rows
            offsets[moves] = blas.dtrsv(root, by_z[size:] + by_moves[moves], trans=1)
            slope = by_z[:size] - offsets[moves] @ coupling
        state, change, flat = np.zeros(size), np.empty(len(v)), np.empty(len(gradient))
        values = self._split(flat)
        for (transition, whitening, _), (root, coupling), rows, (moves, of_rows) in parts:
            values.moves[moves] = -blas.dtrsv(root, offsets[moves] + coupling @ state)
            z = np.concatenate((state, values.moves[moves]))
            state, change[moves], values.rows[of_rows] = transition @ z, whitening @ z, rows @ z
        if self._carried:
            values.changes[:] = np.pad(values.moves, (0, width)) - np.pad(values.moves, (width, 0))
        return change, flat


class Bounds(NamedTuple):
    """side x quantity <= room + compliance x multiplier, for the quantities numbered in `places`."""

    places: NDArray[np.intp]
    side: Array
    room: Array
    compliance: Array  # zero for a hard bound
    unit: Array  # a large change in the quantity


class Optimum(NamedTuple):
    v: Array
    multipliers: Array  # of each bound; zero where it is not active
    iterations: int


@np.errstate(all="ignore")
def solve(program: StagedProgram, bounds: Bounds, cost: float) -> Optimum | None:
    """`cost` is about what it takes to move one quantity by its unit. None if there is no answer."""
    places, count = bounds.places, sum(program.counts)
    side, room, compliance = bounds.side / bounds.unit, bounds.room / bounds.unit, bounds.compliance / bounds.unit**2
    v, values, worst = np.zeros(program.counts[0]), np.zeros(len(places)), max(-room.min(), 1.0)
    slacks, best, least = np.maximum(room, worst), None, _ENOUGH
    multipliers = _CAUTION * cost * worst**2 / slacks

    def summed(by_bound: Array) -> Array:
        return np.bincount(places, by_bound, count).astype(float)

    def direction(products: Array) -> tuple[Array, Array, Array, Array]:
        """Towards slacks x multipliers = those."""
        pulls = (products + multipliers * (misses - slacks)) / yielding
        change, moved = program.newton_step(v, summed(side * (multipliers + pulls)))
        moved = side * moved[places]
        more = pulls + multipliers / yielding * moved
        return change, moved, compliance * more - misses - moved, more

    for iteration in range(_ITERATIONS):
        misses, gap = values + slacks - room - compliance * multipliers, float(slacks @ multipliers)
        added = v @ v + compliance @ multipliers**2
        error = float(np.maximum(gap / (_GAP * added), np.abs(misses).max() / (_FEASIBLE * worst)))
        if error < least:
            # As the gap closes, one of each pair falls to zero and the other stays.
            is_active = multipliers / multipliers.max() > slacks
            least, best = error, Optimum(v, is_active * multipliers / bounds.unit, iteration)
        if error <= 1 or (best and error > _ENOUGH * least):
            break
        yielding = slacks + compliance * multipliers
        try:
            program.factorise(summed(side**2 * multipliers / yielding))
        except np.linalg.LinAlgError:
            break
        *_, wider, more = direction(np.zeros(len(places)))
        share = min(_longest(slacks, wider), _longest(multipliers, more), 1.0)
        centring = ((slacks + share * wider) @ (multipliers + share * more) / gap) ** 3
        change, moved, wider, more = direction(centring * gap / len(places) - wider * more)
        share = min(_TO_BOUNDARY * min(_longest(slacks, wider), _longest(multipliers, more)), 1.0)
        v, values = v + share * change, values + share * moved
        slacks, multipliers = slacks + share * wider, multipliers + share * more
    return best


def _longest(values: Array, changes: Array) -> float:
    """The largest share of the changes that leaves none negative."""
    return float(1 / np.max(-changes / values, initial=1e-300))
