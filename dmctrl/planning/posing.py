"""The `plan` section as an optimal control problem."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.planning import costs
from dmctrl.planning.known_loads import known_loads
from dmctrl.planning.options import PlanOptions
from dmctrl.planning.problem import Cost, Motion, Problem
from dmctrl.planning.trajectory import Plan
from dmctrl.plant.plant import Plant
from dmctrl.systems.limits import StateLimits

_DEFAULT_SETTLED_WEIGHT = 1000  # b over a, as in the paper
_SMOOTHING = 8.0  # over the lowest bending frequency: the time that a force's rate is multiplied by
_SAME_START = 1e-4
_FEW_CONDITIONS = 500  # up to here, finding a terminal state infeasible is quick, and names the worst miss


class Posed(NamedTuple):
    problem: Problem
    settle_step: int
    target: Array  # K x coordinates


def pose(plant: Plant, section: PlanOptions) -> Posed:
    system, known, h = plant.system, len(plant.start.levels), plant.step_s
    if section.steps < 2 * known + 1:
        raise plant.source.error("plan.steps", f"the first {2 * known} are given. Plan at least one more.")
    settle_step = section.settle_step or math.ceil(2 * section.steps / 3)
    levels = target_levels(plant, section, section.steps + known - 1)
    target = plant.states_of(levels) if levels.any() else np.zeros(system.state_size)
    start = plant.initial_state
    cost = _cost(plant, section, settle_step, levels[:known], start, target)
    limits = plant.state_limits
    if section.terminal == "hard" or section.minimum_time:
        terminal = _terminal(plant, section, np.atleast_2d(target)[-1], (section.steps - 1) * h)
        limits = StateLimits.joined([limits, terminal], system.state_size)
    elif section.terminal_tolerance:
        raise plant.source.error("plan.terminal_tolerance", "it needs terminal: hard. Add that, or remove this.")
    steps, hold, idle = section.steps - 1 - known, plant.steps_per_period, np.zeros(system.actuator_count)
    problem = Problem(system, start, plant.start_time, steps, hold, cost, target, plant.limits, limits, idle)
    return Posed(replace(problem, loads=known_loads(plant, steps)), settle_step, levels[: section.steps])


def target_levels(plant: Plant, section: PlanOptions, count: int) -> Array:
    if section.target is not None:
        return plant.model.target_levels(section.target, count)
    is_far = plant.model.has_large_motion
    # The displacement cost counts from u = 0.
    rest = plant.system.rest if is_far or section.cost.type == "energy" else None
    if rest is None and is_far:
        raise plant.source.error("plan", "this linkage has no pose of rest to go to. Give a 'target'.")
    level = np.zeros(plant.structure.coordinate_count) if rest is None else plant.system.coordinate_map @ rest
    return np.broadcast_to(level, (count, len(level)))


def _cost(
    plant: Plant, section: PlanOptions, settle_step: int, first_targets: Array, start: Array, target: Array
) -> Cost:
    weights, known = section.cost, len(plant.start.levels)
    settled = (_DEFAULT_SETTLED_WEIGHT * (weights.a or 1)) if weights.b is None else weights.b
    cost = costs.step_cost(plant, weights)._replace(settled=settled, settle=max(settle_step - known - 1, 0))
    if weights.type == "displacement":
        first_weights = np.where(np.arange(1, known + 1) < settle_step, weights.a, settled)
        return cost._replace(constant=float(first_weights @ ((plant.start.levels - first_targets) ** 2).sum(axis=1)))
    if not plant.model.has_large_motion and (plant.growth or known > 1):
        raise plant.source.error("plan.cost.type", "this model's energy can be negative. Use type: displacement.")
    if section.target is not None:
        cost = cost._replace(metric=costs.with_position(plant, cost.metric))
    # A mean over the plan, as a fraction of the energy to be moved.
    away = np.vstack([start - np.atleast_2d(target)[0], target - plant.system.rest_or_zero])
    joules = float(((cost.metric @ away.T).T * away).sum(axis=1).max()) or 1.0
    share = 1 / (joules * (section.steps - 1))
    cost = cost._replace(metric=share * cost.metric, effort=share * cost.effort)
    return cost._replace(roughness=_roughness(plant, cost.effort)) if plant.model.bending_omega else cost


def _roughness(plant: Plant, effort: Array) -> Array:
    """The rate of each actuator's output, times a smoothing time, counts as its force does.

    A step in a force rings every mode. A plan would cancel that on the model, but not on a rig that is a little off.
    """
    system, width = plant.system, len(plant.actuators)
    shares = np.abs((system.force_map @ system.at_rest.explicit[1]).diagonal())  # of a change, that pass in a step
    shares *= [response.passes_a_constant for response in plant.responses.actuators]
    smoothing_s = _SMOOTHING / plant.model.bending_omega
    weights = shares * smoothing_s * np.sqrt(effort / (plant.step_s * plant.period))
    return weights[:, None] * np.hstack([-system.force_map.toarray(), np.eye(width)])


def _terminal(plant: Plant, section: PlanOptions, target: Array, end_s: float) -> StateLimits:
    """Each coordinate and its velocity. A velocity counts as the distance that it covers in 1 / omega."""
    system, omega = plant.system, 2 * math.pi / plant.vibration_period_s
    places = plant.model.independent_coordinates(system.coordinate_map @ target)
    forces = len(plant.actuators) * section.steps // plant.steps_per_period
    if not section.terminal_tolerance and (count := 2 * len(places)) > max(forces, _FEW_CONDITIONS):
        raise plant.source.error(
            "plan.terminal",
            f"{forces} forces cannot meet its {count} conditions. Remove it, and raise plan.cost.b.",
        )
    states = np.array([plant.initial_state, target]).T
    size = max(np.abs(system.coordinate_map @ states).max(), np.abs(system.velocity_map @ states).max() / omega) or 1.0
    parts, rates = [], plant.model.independent_rates(system.coordinate_map @ target)
    for whole, named, suffix, unit in (
        (system.coordinate_map, places, "", 1.0),
        (system.velocity_map, rates, "_t", omega),
    ):
        rows, labels = whole[list(named)], [f"the terminal state's {name.format(suffix)}" for name in named.values()]
        wanted, room, ones = rows @ target, unit * section.terminal_tolerance, np.ones(len(named))
        parts.append(StateLimits(rows, wanted - room, wanted + room, end_s * ones, unit * size * ones, labels))
    return StateLimits.joined(parts, system.state_size)


def guess(plant: Plant, problem: Problem, earlier: Plan | None) -> Motion | None:
    """An earlier plan on this problem's times. Past its end it stays where it ended, with no force.

    Without one, a linkage starts from standing still: its linearisation at the target says nothing of the way there.
    A target that moves on from the start is itself that way.
    """
    if earlier is None and not plant.model.has_large_motion:
        return None
    if earlier is None:
        still = problem.still_at(problem.start)
        if problem.target.ndim == 2 and np.allclose(problem.target[0], problem.start, atol=_SAME_START):
            still.states[1:] = problem.target[1:]
        return still
    if earlier.meta["coordinates"] != plant.model.coordinate_names or earlier.actuators != list(plant.actuators):
        raise InputError("the plan to start from has other nodes, ends, fields or actuators. Give one that has these.")
    known, h = len(plant.start.levels), plant.step_s
    times = h * np.arange(problem.steps + 2 * known)
    held_at = times[known : known + problem.steps : plant.steps_per_period]
    states = plant.states_of(_interpolated(times, earlier.t, earlier.q))
    return _admissible(problem, _interpolated(held_at, earlier.t, earlier.force), states)


def time_scaled(plant: Plant, problem: Problem, longer: Motion) -> Motion:
    """The same way in this problem's time."""

    def resampled(rows: Array, count: int) -> Array:
        return _interpolated(np.linspace(0, len(rows) - 1, count), np.arange(len(rows), dtype=float), rows)

    states, size = resampled(longer.states, problem.steps + 1), plant.structure.coordinate_count
    states[:, size : 2 * size] *= (len(longer.states) - 1) / problem.steps
    return _admissible(problem, resampled(longer.moves, problem.periods), states)


def _interpolated(wanted: Array, times: Array, rows: Array) -> Array:
    return np.column_stack([np.interp(wanted, times, column) for column in rows.T])


def _admissible(problem: Problem, moves: Array, states: Array) -> Motion:
    """From the problem's start, on the constraints, and within the force limits."""
    states = problem.system.on_constraints(states)
    states[0] = problem.start
    return Motion(problem.limits.enforce(moves, np.zeros(moves.shape[1])), states)
