"""The two methods for a linear plan, against least squares on responses that the model itself rolls out."""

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
from helpers import D, H, equation_15, line_rig

methods = pytest.mark.parametrize("method", [ImpulseResponses, BlockRecursion])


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
def test_both_methods_give_the_least_squares_plan_and_its_sensitivities(seed):
    problem, generator = random_problem(seed), np.random.default_rng(seed)
    slopes, base = least_squares(problem)
    best = rolled(problem, np.linalg.lstsq(slopes, -base)[0])
    v = generator.normal(size=best.moves.size)
    periods, at = np.arange(problem.periods)[::-3], generator.integers(0, problem.steps + 1, 30)
    rows = generator.normal(size=(30, problem.system.state_size))
    for method in (ImpulseResponses, BlockRecursion):
        quadratic = method(problem, no_progress)
        free, moved = quadratic.motion(0 * v), quadratic.motion(v)
        np.testing.assert_allclose(free.moves, best.moves, atol=1e-7 * np.abs(best.moves).max())
        np.testing.assert_allclose(moved.states, rolled(problem, moved.moves).states, atol=1e-8)
        assert problem.value(moved) == pytest.approx(problem.value(best) + v @ v / 2, rel=1e-8)
        np.testing.assert_allclose(quadratic.move_rows(periods) @ v, (moved.moves - free.moves)[periods].ravel(), 1e-7)
        changes = (rows * (moved.states - free.states)[at]).sum(axis=1)
        np.testing.assert_allclose(quadratic.state_rows(rows, at) @ v, changes, atol=1e-7 * np.abs(changes).max())


def limited(steps, **limits):
    actuators = {"a": {"at": 0.2, **limits}, "b": {"at": 0.7, **limits}}
    plan = {"steps": steps, "settle_step": 60, "cost": {"type": "displacement", "a": 1, "b": 20, "c": 30}}
    rig = line_rig(nodes=9, step=0.05, initial={"displacement": "x*(1 - x)**2"}, actuators=actuators, plan=plan)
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
