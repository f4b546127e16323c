"""A problem's limits as the bounds of the interior-point method."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.types import Array
from dmctrl.planning import interior_point
from dmctrl.planning.interior_point import Bounds, StagedProgram
from dmctrl.planning.problem import Motion, Problem, Quadratic

_SAMPLED_ROWS = 16
# A row on the state yields to its multiplier, by this share of what the softest does through v. Each pass takes up
# what the last one left (the method of multipliers).
_COMPLIANCES = (1e-11, 1e-11, 1e-13, 1e-13, 1e-15, 1e-15)


class Staged(NamedTuple):
    v: Array
    row_multipliers: Array  # the multiplier of each row on the state, in that row's own unit
    iterations: int
    miss: float  # of those rows, over their scale


def solve(
    problem: Problem, quadratic: Quadratic, free: Motion, at: NDArray[np.intp], row: NDArray[np.intp], tolerance: float
) -> Staged | None:
    """Within every force and slew limit, and within the state limits numbered `row` at the states numbered `at`."""
    limits, forces, stages, order = problem.state_limits, problem.limits, quadratic.stages(), np.argsort(at)
    at, row, starts = at[order], row[order], np.cumsum([0, *(stage.steps for stage in stages)])
    parts = np.split(np.arange(len(at)), np.searchsorted(at, starts[1:-1], "right"))
    matrix, width = limits.rows.toarray(), problem.system.actuator_count
    rows = [quadratic.stage_rows(number, matrix[row[part]], at[part]) for number, part in enumerate(parts)]
    program = StagedProgram(stages, rows, width, forces.has_slew)

    most = np.concatenate([np.tile(forces.force, problem.periods), np.resize(forces.change, program.counts[1])])
    values = [free.moves.ravel(), problem.changes(free.moves).ravel()[: program.counts[1]]]
    values.append(problem.limited_values(free.states)[at, row])
    upper, lower = np.append(most, limits.upper[row]), np.append(-most, limits.lower[row])
    rooms = np.array([upper - np.concatenate(values), np.concatenate(values) - lower])
    sides, places = np.nonzero(np.isfinite(rooms))
    side, room, unit = 1.0 - 2 * sides, rooms[sides, places], np.append(most, limits.scale[row])[places]
    is_elastic = places >= len(most)

    # What it costs to move a quantity by its unit: a force alone, or a row on the state in the cheapest way.
    whitening = stages[0].whitening
    curvatures = (whitening[:, -len(whitening) :][:, :width] ** 2).sum(axis=0)
    reach = np.minimum(forces.force, forces.change)
    cost, softest = float((curvatures * reach**2)[np.isfinite(reach)].max(initial=0)), 0.0
    if len(at):
        some = np.unique(np.linspace(0, len(at) - 1, _SAMPLED_ROWS).astype(int))
        by_v = quadratic.state_rows(matrix[row[some]], at[some]) / limits.scale[row[some], None]
        softest = float((by_v**2).sum(axis=1).max()) or 1.0
        cost = max(cost, 1 / softest)

    best, iterations = None, 0
    shift: Array = np.zeros(len(places))
    for share in _COMPLIANCES:
        compliance = is_elastic * share * softest * unit**2
        bounds = Bounds(places, side, room - compliance * shift, compliance, unit)
        if not (optimum := interior_point.solve(program, bounds, cost)):
            break
        miss = float((compliance * (optimum.multipliers - shift) / unit).max())
        shift, iterations = optimum.multipliers, iterations + optimum.iterations
        if best and miss > 0.9 * best.miss:
            break
        row_multipliers = np.empty(len(at))
        row_multipliers[order] = np.bincount(places[is_elastic] - len(most), (side * shift)[is_elastic], len(at))
        best = Staged(optimum.v, row_multipliers, iterations, miss)
        if miss <= tolerance:
            break
    return best
