"""The `plan` section as an optimal control problem."""

import math
from typing import NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.models.field.model import FieldRig
from dmctrl.planning import costs
from dmctrl.planning.problem import Cost, Motion, Problem
from dmctrl.planning.trajectory import Plan
from dmctrl.rigfile import schema
from dmctrl.rigfile.rig import Rig
from dmctrl.systems.limits import StateLimits

_DEFAULT_SETTLED_WEIGHT = 1000  # b over a, as in the paper
_FEW_CONDITIONS = 500  # up to here, finding a terminal state infeasible is quick, and names the worst miss
_NEARLY = 0.95  # the paper's Simulation I settles in 98 % of the waves' time


class Posed(NamedTuple):
    problem: Problem
    settle_step: int
    target: Array  # K x coordinates


def pose(rig: Rig, section: schema.Plan) -> Posed:
    system, given, h = rig.system, len(rig.start.levels), rig.model.step_s
    if section.steps < 2 * given + 1:
        raise rig.source.error(("plan", "steps"), f"the first {2 * given} are given. Plan at least one more.")
    settle_step = section.settle_step or math.ceil(2 * section.steps / 3)
    levels = target_levels(rig, section, section.steps + given - 1)
    target = rig.states_of(levels) if levels.any() else np.zeros(system.state_size)
    start = system.settled(rig.start.motion)
    cost = _cost(rig, section, settle_step, levels[:given], start, target)
    limits = [rig.state_limits]
    if section.terminal == "hard" or section.minimum_time:
        limits.append(_terminal(rig, section, np.atleast_2d(target)[-1], (section.steps - 1) * h))
    elif section.terminal_tolerance:
        raise rig.source.error(("plan", "terminal_tolerance"), "it needs terminal: hard. Add that, or remove this.")
    problem = Problem(
        system,
        start,
        rig.start.t,
        section.steps - 1 - given,
        rig.steps_per_period,
        cost,
        target,
        rig.limits,
        StateLimits.joined(limits, system.state_size),
        np.zeros(system.actuator_count),
    )
    return Posed(problem, settle_step, levels[: section.steps])


def target_levels(rig: Rig, section: schema.Plan, count: int) -> Array:
    if section.target is not None:
        return rig.target_levels(section.target, count)
    is_field = isinstance(rig, FieldRig)
    rest = None if is_field and section.cost.type == "displacement" else rig.system.rest  # eq. (11) counts from u = 0
    if rest is None and not is_field:
        raise rig.source.error(("plan",), "this linkage has no pose of rest to go to. Give a 'target'.")
    level = np.zeros(rig.structure.coordinate_count) if rest is None else rig.system.coordinate_map @ rest
    return np.broadcast_to(level, (count, len(level)))


def _cost(rig: Rig, section: schema.Plan, settle_step: int, first_targets: Array, start: Array, target: Array) -> Cost:
    weights, given = section.cost, len(rig.start.levels)
    settled = (_DEFAULT_SETTLED_WEIGHT * (weights.a or 1)) if weights.b is None else weights.b
    cost = costs.step_cost(rig, weights)._replace(settled=settled, settle=max(settle_step - given - 1, 0))
    if weights.type == "displacement":
        first_weights = np.where(np.arange(1, given + 1) < settle_step, weights.a, settled)
        return cost._replace(constant=float(first_weights @ ((rig.start.levels - first_targets) ** 2).sum(axis=1)))
    if isinstance(rig, FieldRig) and (rig.modes.growth or given > 1):
        raise rig.source.error(("plan", "cost", "type"), "this model's energy can be negative. Use type: displacement.")
    if section.target is not None and isinstance(rig, FieldRig):
        cost = cost._replace(metric=costs.with_position(rig, cost.metric))
    # A mean over the plan, as a fraction of the energy to be moved.
    away = np.vstack([start - np.atleast_2d(target)[0], target - (0 if rig.system.rest is None else rig.system.rest)])
    joules = float(((cost.metric @ away.T).T * away).sum(axis=1).max()) or 1.0
    share = 1 / (joules * (section.steps - 1))
    return cost._replace(metric=share * cost.metric, effort=share * cost.effort)


def _terminal(rig: Rig, section: schema.Plan, target: Array, end_s: float) -> StateLimits:
    """Each coordinate and its velocity. A velocity counts as the distance that it covers in 1 / omega."""
    system, omega = rig.system, 2 * math.pi / rig.vibration_period_s
    named = rig.terminal_coordinates(system.coordinate_map @ target)
    forces = len(rig.actuators) * section.steps // rig.steps_per_period
    if not section.terminal_tolerance and (count := 2 * len(named)) > max(forces, _FEW_CONDITIONS):
        raise rig.source.error(
            ("plan", "terminal"),
            f"{forces} forces cannot meet its {count} conditions. Remove it, and raise plan.cost.b.",
        )
    states = np.array([system.settled(rig.start.motion), target]).T
    size = max(np.abs(system.coordinate_map @ states).max(), np.abs(system.velocity_map @ states).max() / omega) or 1.0
    parts, ones = [], np.ones(len(named))
    for whole, suffix, unit in ((system.coordinate_map, "", 1.0), (system.velocity_map, "_t", omega)):
        rows, labels = whole[list(named)], [f"the terminal state's {each.format(suffix)}" for each in named.values()]
        wanted, room = rows @ target, unit * section.terminal_tolerance
        parts.append(StateLimits(rows, wanted - room, wanted + room, end_s * ones, unit * size * ones, labels))
    return StateLimits.joined(parts, system.state_size)


def guess(rig: Rig, problem: Problem, earlier: Plan | None) -> Motion | None:
    """An earlier plan on this problem's times. Past its end it stays where it ended, with no force.

    Without one, a linkage starts from standing still: its linearisation at the target says nothing of the way there.
    """
    if earlier is None:
        still = Motion(np.zeros((problem.periods, len(rig.actuators))), np.tile(problem.start, (problem.steps + 1, 1)))
        return None if isinstance(rig, FieldRig) else still
    if earlier.meta["coordinates"] != rig.coordinate_names or earlier.actuators != list(rig.actuators):
        raise InputError("the plan to start from has other nodes, ends, fields or actuators. Give one that has these.")
    given, h = len(rig.start.levels), rig.model.step_s
    times = h * np.arange(problem.steps + 2 * given)
    levels = np.column_stack([np.interp(times, earlier.t, each) for each in earlier.q.T])
    states = rig.states_of(levels)
    states = rig.system.on_constraints(states)
    states[0] = problem.start
    held_at = times[given : given + problem.steps : rig.steps_per_period]
    moves = np.column_stack([np.interp(held_at, earlier.t, each) for each in earlier.force.T])
    return Motion(rig.limits.enforce(moves, np.zeros(moves.shape[1])), states)


def hastened(rig: Rig, problem: Problem, longer: Motion) -> Motion:
    """The same way in this problem's time."""

    def resampled(rows: Array, count: int) -> Array:
        return np.column_stack(
            [np.interp(np.linspace(0, len(rows) - 1, count), np.arange(len(rows)), each) for each in rows.T]
        )

    states, size = resampled(longer.states, problem.steps + 1), rig.structure.coordinate_count
    states[:, size : 2 * size] *= (len(longer.states) - 1) / problem.steps
    states = rig.system.on_constraints(states)
    states[0] = problem.start
    return Motion(rig.limits.enforce(resampled(longer.moves, problem.periods), np.zeros(len(rig.actuators))), states)


def settle_warnings(rig: FieldRig, settle_step: int) -> list[str]:
    """On a line, waves must run from one actuator to the next, and from the outer ones to the ends and back.

    Modes are about pi / length apart in wavenumber, so their spacing in frequency gives the group velocity.
    """
    length, spacings = rig.model.grid.lengths[0], np.diff(rig.modes.frequencies_hz)
    if not (rig.model.grid.is_line and spacings.max(initial=0) > 0):
        return []
    edges = sorted(port.at[0] + side * port.width[0] / 2 for port in rig.actuator_ports for side in (-1, 1))
    path = max(2 * edges[0], 2 * (length - edges[-1]), np.diff(edges).max())
    needed_s, settle_s = path / (2 * length * spacings.max()), (settle_step - 1) * rig.model.step_s
    if settle_s >= _NEARLY * needed_s:
        return []
    return [
        f"the settle time is {settle_s:.3g} s, and waves need about {needed_s:.3g} s to reach an actuator from "
        f"everywhere. Expect large forces and a poor result. Raise plan.settle_step to "
        f"{math.ceil(needed_s / rig.model.step_s) + 1}, or add an actuator."
    ]
