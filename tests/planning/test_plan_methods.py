"""The methods for a plan with linear steps, against least squares on responses that the model itself rolls out."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import dmctrl
from dmctrl.core.types import no_progress
from dmctrl.planning import within_limits
from dmctrl.planning.block_recursion import BlockRecursion
from dmctrl.planning.impulse import ImpulseResponses
from dmctrl.planning.posing import pose
from dmctrl.planning.problem import Motion
from dmctrl.planning.riccati_recursion import RiccatiRecursion
from dmctrl.systems.adjoint import sweep
from helpers import D, H, equation_15, line_rig

methods = pytest.mark.parametrize("method", [ImpulseResponses, BlockRecursion])


def by_periods(problem, _progress):
    """The recursion that a nonlinear model gets, about a motion that does not obey the model."""
    around = Motion(
        np.full((problem.periods, problem.system.actuator_count), 0.01),
        np.zeros((problem.steps + 1, len(problem.start))),
    )
    around.states[0] = problem.start
    return RiccatiRecursion(problem, around, problem.linearize_along(around), None, 0.0)


def random_problem(seed):
    generator = np.random.default_rng(seed)
    hold, steps = int(generator.choice([1, 1, 2, 3, 7])), int(generator.integers(5, 260))
    plan = {"steps": steps, "settle_step": int(generator.choice([1, steps, *generator.integers(2, steps, 4)]))}
    plan["cost"] = {"type": str(generator.choice(["displacement", "energy"])), "a": int(seed % 5 > 0), "b": 50, "c": 2}
    if seed % 3 == 0:
        plan["target"] = "0.3*sin(pi*x)*cos(4*t)"
    actuators = {f"a{n}": {"at": 0.15 + 0.3 * n, "limit": 1e3, "bandwidth": 9} for n in range(generator.integers(1, 4))}
    rig = line_rig(
        "u_t**2/2 - u_x**2/2" + " - 0.7*u" * (seed % 2),
        {},
        nodes=9,
        step=0.04,
        model={"scheme": "midpoint" if seed % 4 == 0 else "explicit"},
        initial={"displacement": "x*(1 - x)**2"},
        actuators=actuators,
        plan=plan,
        control={"period": 0.04 * hold},
    )
    return pose(rig.plant, rig.file.plan).problem


def rolled(problem, moves):
    moves = moves.reshape(problem.periods, -1)
    return Motion(moves, problem.system.rollout(problem.start, problem.held(moves), problem.start_s))


def least_squares(problem):
    """The cost is |slopes moves + base|^2 and a constant."""
    values, vectors = np.linalg.eigh(problem.cost.metric.toarray())
    root = vectors * np.sqrt(np.maximum(values, 0))

    def residuals(moves):
        motion = rolled(problem, moves)
        errors = np.sqrt(problem.weights)[:, None] * problem.errors(motion.states) @ root
        return np.concatenate([errors.ravel(), (problem.held(motion.moves) * np.sqrt(problem.cost.effort)).ravel()])

    units = np.eye(problem.periods * problem.system.actuator_count)
    base = residuals(0 * units[0])
    return np.column_stack([residuals(unit) - base for unit in units]), base


@pytest.mark.parametrize("seed", range(12))
def test_each_method_gives_the_least_squares_plan_and_its_sensitivities(seed):
    problem, generator = random_problem(seed), np.random.default_rng(seed)
    slopes, base = least_squares(problem)
    best = rolled(problem, np.linalg.lstsq(slopes, -base)[0])
    v = generator.normal(size=best.moves.size)
    periods, at = np.arange(problem.periods)[::-3], generator.integers(0, problem.steps + 1, 30)
    rows = generator.normal(size=(30, problem.system.state_size))
    for method in (ImpulseResponses, BlockRecursion, by_periods):
        quadratic = method(problem, no_progress)
        free, moved = quadratic.motion(0 * v), quadratic.motion(v)
        np.testing.assert_allclose(free.moves, best.moves, atol=1e-7 * np.abs(best.moves).max())
        np.testing.assert_allclose(moved.states, rolled(problem, moved.moves).states, atol=1e-8)
        assert problem.value(moved) == pytest.approx(problem.value(best) + v @ v / 2, rel=1e-8)
        np.testing.assert_allclose(quadratic.move_rows(periods) @ v, (moved.moves - free.moves)[periods].ravel(), 1e-7)
        changes = (rows * (moved.states - free.states)[at]).sum(axis=1)
        np.testing.assert_allclose(quadratic.state_rows(rows, at) @ v, changes, atol=1e-7 * np.abs(changes).max())


def limited(steps, sections=None, **limits):
    actuators = {"a": {"at": 0.2, **limits}, "b": {"at": 0.7, **limits}}
    plan = {"steps": steps, "settle_step": 60, "cost": {"type": "displacement", "a": 1, "b": 20, "c": 30}}
    sections = {"initial": {"displacement": "x*(1 - x)**2"}, "actuators": actuators, "plan": plan} | (sections or {})
    rig = line_rig(nodes=9, step=0.05, **sections)
    return pose(rig.plant, rig.file.plan).problem


@methods
@pytest.mark.parametrize("limits", [{"limit": 0.03}, {"limit": 0.1, "slew": 0.2}])
def test_limits_that_join_a_few_periods_at_a_time_give_the_same_plan(monkeypatch, method, limits):
    problem = limited(150, **limits)
    at_once = within_limits.solve(problem, method(problem, no_progress)).motion.moves
    monkeypatch.setattr(within_limits, "_ALL_FORCES", 0)
    moves = within_limits.solve(problem, method(problem, no_progress)).motion.moves
    np.testing.assert_allclose(moves, at_once, atol=1e-7)
    if "slew" in limits:
        assert np.abs(np.diff(moves, axis=0, prepend=0, append=0)).max() == pytest.approx(0.2 * 0.05, rel=1e-6)
    else:
        slopes, base = least_squares(problem)
        expected = lsq_linear(slopes, -base, (-0.03, 0.03), method="bvls").x
        assert (np.abs(expected) > 0.0299).sum() > 50
        np.testing.assert_allclose(moves.ravel(), expected, atol=1e-7)


@pytest.fixture
def only_by_stages(monkeypatch):
    """Call it, and any limit that is broken goes to the interior-point method, with no way back to DAQP."""

    def switch():
        monkeypatch.setattr(within_limits, "_ALL_FORCES", 0)
        monkeypatch.setattr(within_limits, "_DENSE_ROWS", 0)
        monkeypatch.delattr(within_limits, "_least_distance")

    return switch


WALL = {"limits": {"wall": {"between": [0.3, 0.7], "min": -0.01, "after": 0.8}}}


@pytest.mark.parametrize("method", [ImpulseResponses, BlockRecursion, by_periods])
@pytest.mark.parametrize(
    ("sections", "limits"),
    [
        ({}, {"limit": 0.03}),
        ({"control": {"period": 0.15}}, {"limit": 0.1, "slew": 0.2}),
        (WALL, {"limit": 0.3}),
        (WALL | {"control": {"period": 0.1}}, {"slew": 3}),
    ],
    ids=["force", "slew", "wall", "wall and slew"],
)
def test_the_interior_point_method_finds_the_active_set_methods_answer(only_by_stages, method, sections, limits):
    problem = limited(151, sections, **limits)
    exact = within_limits.solve(problem, method(problem, no_progress))
    only_by_stages()
    answer = within_limits.solve(problem, method(problem, no_progress))
    assert min(exact.iterations, answer.iterations) > 0
    assert problem.value(answer.motion) == pytest.approx(problem.value(exact.motion), rel=1e-7)
    np.testing.assert_allclose(answer.motion.moves, exact.motion.moves, atol=1e-5)
    assert exact.multipliers.any() == ("limits" in sections)
    np.testing.assert_allclose(
        answer.multipliers, exact.multipliers, atol=1e-3 * np.abs(exact.multipliers).max(initial=0)
    )


@pytest.mark.parametrize(
    ("name", "keys", "cost"),
    [
        ("paper_sim1", {"actuators.left.limit": 10}, 2032.55653),
        ("paper_sim2", {"actuators.left.limit": 3, "actuators.right.limit": 3}, 50846.9579),
    ],
)
def test_the_interior_point_method_gives_the_costs_that_condensing_does(only_by_stages, name, keys, cost):
    only_by_stages()
    assert dmctrl.plan(dmctrl.load_rig(name, keys)).cost == pytest.approx(cost, rel=3e-9)


def test_the_interior_point_method_names_the_worst_miss_of_an_infeasible_problem(only_by_stages):
    keys = {
        "actuators.left.limit": 1,
        "actuators.right.limit": 1,
        "limits.wall": {"at": 2.4, "min": -0.1, "after": 0.12},
    }
    only_by_stages()
    with pytest.raises(dmctrl.NoSolutionError, match=r"infeasible.*limit 'wall' on u at x = 2.4 m and t = 0.12 s"):
        dmctrl.plan(dmctrl.load_rig("paper_sim2", keys))


def test_a_plan_that_is_at_its_limits_for_thousands_of_periods_is_optimal_after_few_iterations(only_by_stages):
    """The cost's gradient, by a pass back through the model's own steps, is zero or presses against a limit."""
    actuators = {"a": {"at": 0.2, "limit": 1e-3}, "b": {"at": 0.7, "limit": 1e-3}}
    problem = limited(4000, {"actuators": actuators})
    only_by_stages()
    answer = within_limits.solve(problem, BlockRecursion(problem, no_progress))
    moves, states = rolled(problem, answer.motion.moves)
    by_states = 2 * problem.weights[:, None] * problem.errors(states) @ problem.cost.outputs
    gradient = sweep(problem.system, states, moves, 0.0, by_states).by_forces + 2 * problem.cost.effort * moves
    assert (np.abs(moves) > 0.999e-3).any(axis=1).sum() > 2000
    assert np.abs(moves).max() <= 1e-3 * (1 + 1e-8)
    # A convex cost can fall by no more than its tangent plane does.
    assert (gradient * moves + 1e-3 * np.abs(gradient)).sum() < 1e-7 * problem.value(answer.motion)
    assert answer.iterations < 40


def test_a_very_long_plan_obeys_the_papers_equation_and_keeps_active_limits():
    """Once the string is still, more steps add nothing, so a plan a tenth as long is the reference."""
    limits = {"actuators.left.limit": 5, "actuators.right.limit": 5}
    short, long = (dmctrl.plan(dmctrl.load_rig("paper_sim2", limits | {"plan.steps": K})) for K in (1200, 12_000))
    assert np.abs(long.force).max() == pytest.approx(5)
    assert long.cost == pytest.approx(short.cost, rel=1e-6)
    inputs = np.zeros((len(long.t) - 2, round(4.9 / D) - 1))
    inputs[:, [0, -1]] = -H * long.force[1:-1]
    np.testing.assert_allclose(equation_15(long.U), inputs, atol=1e-9)


def test_a_long_plan_holds_a_string_that_buckles():
    """Left alone, its first mode would grow by e^150, past anything that impulse responses can cancel."""
    sections = {"initial": {"displacement": "0.1*sin(pi*x)"}, "actuators": {"a": {"at": 0.4, "limit": 100}}}
    rig = line_rig(
        "u_t**2/2 - u_x**2/2 + 8*u**2", {}, 11, 0.02, plan={"steps": 3000, "cost": {"type": "displacement"}}, **sections
    )
    plan = dmctrl.plan(rig)
    assert plan.settled < 1e-8
    assert "Track the plan by MPC" in plan.meta["warnings"][-1]
