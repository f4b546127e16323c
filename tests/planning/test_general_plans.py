"""Nonlinear plans, targets, terminal states and displacement limits."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

import dmctrl
from helpers import D, H, cli, cli_json, equation_15, line_rig

SMALL = {"model.grid.nodes": 12, "actuators.right.node": 11, "sensors": None, "model.step": 0.04}


def nonlinear(g, **overrides):
    return dmctrl.load_rig("paper_sim2", {"model.type": "nonlinear_string", "model.parameters.g": g, **overrides})


@pytest.mark.parametrize(("g", "cost", "peak"), [(0.02, 937.72780, 0.1417), (0.04, 927.27544, 0.1925)])
def test_the_nonlinear_string_from_a_cold_start(g, cost, peak):
    plan = dmctrl.plan(nonlinear(g))
    weights = np.where(np.arange(1, 301) < 200, 1, 1000)
    assert weights @ (plan.U**2).sum(axis=1) + (plan.F**2).sum() == pytest.approx(cost, abs=1e-5)
    assert (plan.cost, np.abs(plan.F).max()) == pytest.approx((cost, peak), abs=1e-4)
    left = equation_15(plan.U) + H * g * np.diff((np.diff(plan.U[1:-1]) / D) ** 3)
    left[:, [0, -1]] -= plan.F[1:-1]
    assert np.abs(left).max() < 1e-10
    assert plan.meta["iterations"] == len(plan.meta["convergence"]) <= 10


def test_a_linear_problem_takes_one_iteration_even_if_it_varies_in_time(sim2_plan):
    assert sim2_plan.meta["iterations"] == dmctrl.plan(nonlinear(0)).meta["iterations"] == 1
    density = "rho/2*u_t**2 - N/2*(1 + 1e-12*t)*u_x**2"
    varying = dmctrl.plan(dmctrl.load_rig("paper_sim2", {"model.type": None, "model.lagrangian": density}))
    assert (varying.meta["iterations"], varying.cost) == (1, pytest.approx(sim2_plan.cost, rel=1e-9))


def test_an_earlier_plan_shortens_the_search_and_one_that_does_not_converge_is_not_stored():
    cold = cli_json("plan", "nonlinear_string", "-o", "cold.npz")
    near = ["nonlinear_string", "--set", "model.parameters.g=0.081", "-o", "warm.npz"]
    assert cli_json("plan", *near, "--start-from", "cold.npz")["iterations"] < cold["iterations"]
    stored = Path("warm.npz").read_bytes()
    done = cli("plan", *near, "--set", "plan.max_iterations=2")
    assert (done.returncode, Path("warm.npz").read_bytes()) == (3, stored)
    assert "did not converge: after 2 iterations" in done.stderr
    with pytest.raises(dmctrl.InputError, match="other nodes"):
        dmctrl.plan(nonlinear(0.02), start_from="cold.npz")


@pytest.mark.parametrize("cost", ["displacement", "energy"])
@pytest.mark.parametrize(
    ("density", "scheme"),
    [
        ("u_t**2/2 - u_x**2/2", "explicit"),
        ("u_t**2/2 - u_x**2/2 - u_x**4/9 + u*sin(t)/9", "explicit"),
        ("(1 + u**2)*u_t**2/2 - u_x**2/2 - u_x**4/9", "midpoint"),
    ],
)
def test_every_kind_of_limit_at_once_against_a_general_optimiser(density, scheme, cost):
    steps, h = 24, 0.1
    rig = line_rig(
        density,
        {},
        4,
        h,
        {"scheme": scheme},
        initial={"displacement": "0.2*sin(pi*x)"},
        actuators={"a": {"at": 0.4, "bandwidth": 3, "limit": 0.6, "slew": 3}, "b": {"node": 3}},
        limits={"floor": {"min": "-0.04*x", "after": 0.5}},
        plan={"steps": steps, "settle_step": 12, "target": "0.05*x*t", "terminal": "hard"}
        | {"cost": {"type": cost, "a": 1, "b": 2, "c": 300 if cost == "displacement" else 9}},
        control={"period": 2 * h},
    )
    plan, x = dmctrl.plan(rig), np.array([1, 2]) / 3
    target = 0.05 * np.outer(plan.t, x)

    def levels(moves):
        return rolled_out(tuple(moves))

    @cache
    def rolled_out(moves):
        force = np.repeat(np.reshape(moves, (-1, 2)), 2, axis=0)
        states = rig.plant.system.rollout(rig.plant.system.settled(rig.plant.start.motion), force, h / 2)
        return np.vstack([rig.plant.start.levels, states @ rig.plant.system.coordinate_map.T])

    def value(moves):
        """Up to a constant factor, for the energy: the mass is 2/3, and omega is 3."""
        errors, weights = levels(moves) - target, np.where(np.arange(1, steps + 1) < 12, 1, 2)
        if cost == "displacement":
            return weights @ (errors**2).sum(axis=1) + 300 * h**2 * 2 * moves @ moves
        slopes = 3 * np.diff(errors, prepend=0, append=0)
        strain = slopes[1:] * slopes[:-1] if scheme == "explicit" else ((slopes[1:] + slopes[:-1]) / 2) ** 2
        energy = ((np.diff(errors, axis=0) / h) ** 2).sum(axis=1) / 6 + strain.sum(axis=1) / 6
        return weights[1:] @ energy + 9 * 2 / (2 * (4 / 3) * 1.5**2) * 2 * moves @ moves

    def room(moves):
        changes = np.diff(moves[::2], prepend=0, append=0)
        return np.concatenate([(levels(moves)[5:] + 0.04 * x).ravel(), 0.6 - changes, 0.6 + changes])

    ours = plan.force[1:-1:2].ravel()
    constraints = [{"type": "ineq", "fun": room}, {"type": "eq", "fun": lambda m: (levels(m) - target)[-2:].ravel()}]
    bounds = [(-0.6, 0.6), (None, None)] * 11
    best = minimize(value, ours + 0.003, method="SLSQP", bounds=bounds, constraints=constraints, tol=1e-11)
    assert best.success
    assert value(ours) == pytest.approx(best.fun, rel=1e-5)
    np.testing.assert_allclose(plan.q, levels(ours), atol=1e-9)
    assert abs(room(ours)[: 2 * (steps - 5)].min()) < 1e-7  # the floor is active, and holds
    assert np.abs(plan.q - target)[-2:].max() < 1e-7


def test_a_string_is_driven_from_rest_into_a_shape_over_the_serial_port():
    shape = "0.3*sin(pi*x/4.9)**3"
    section = {"steps": 330, "settle_step": 330, "target": shape, "terminal": "hard", "cost": {"a": 0}}
    rig = dmctrl.load_rig("paper_sim2", {"initial": None, "plan": section})
    dmctrl.plan(rig).save("shape.npz")
    result = dmctrl.run(rig, plan="shape.npz", lockstep=True, log="run.mcap")
    plan, wanted = dmctrl.load_plan("shape.npz"), 0.3 * np.sin(np.pi * np.arange(50) / 49) ** 3
    np.testing.assert_allclose(plan.U[-2:], [wanted] * 2, atol=1e-6)
    np.testing.assert_allclose(dmctrl.load_log("run.mcap").U[-1], wanted, atol=1e-3)
    assert max(plan.settled, result.settled) < 3e-4


def test_the_energy_cost_depends_on_neither_grid_nor_units():
    def cost(nodes=21, metres=1.0, seconds=1.0, kilograms=1.0):
        parameters = {"rho": kilograms / metres, "N": kilograms * metres / seconds**2}
        plan = {"steps": 6 * (nodes - 1) + 1, "settle_step": 5 * (nodes - 1) + 1, "cost": {"type": "energy", "b": 10}}
        sections = {"initial": {"displacement": f"sin(pi*x/{metres})"}, "actuators": {"a": {"at": 0.3 * metres}}}
        grid = {"grid": {"length": metres, "nodes": nodes}}
        return dmctrl.plan(
            line_rig(parameters=parameters, step=seconds / 2 / (nodes - 1), model=grid, plan=plan, **sections)
        ).cost

    assert cost(metres=1e3, seconds=0.02, kilograms=7) == pytest.approx(cost(), rel=1e-8)
    assert cost(nodes=81) == pytest.approx(cost(nodes=41), rel=0.01)


@pytest.mark.parametrize("g", [0, 0.02])
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"limits.wall": {"at": 2.45, "min": -0.1, "after": 0.12}}, r"limit 'wall' on u at x = 2.45 m and t = 0.12 s"),
        ({"plan.terminal": "hard"}, r"terminal state's u(_t)? at x = 2\.\d+ m and t = 0.44 s"),
    ],
)
def test_an_infeasible_problem_names_the_constraint_the_place_and_the_time(g, overrides, message):
    with pytest.raises(dmctrl.NoSolutionError, match=f"infeasible.*{message}"):
        dmctrl.plan(nonlinear(g, **SMALL, plan={"steps": 12}, **overrides))


def test_a_plan_keeps_a_displacement_limit_and_one_that_passes_it_is_not_run(sim2_plan):
    rig = dmctrl.load_rig("paper_sim2", {"limits.wall": {"between": [1.5, 3.4], "max": 0.02, "after": 1.0}})
    assert dmctrl.plan(rig).U[100:, 15:35].max() == pytest.approx(0.02, abs=1e-7)
    with pytest.raises(dmctrl.NoSolutionError, match=r"x = 2.[45] m and t = 0.6 s, where it has 0.8"):
        dmctrl.plan(dmctrl.load_rig(rig.resolved(), {"limits.wall.after": 0.6}))  # no wave gets there in time
    with pytest.raises(dmctrl.InputError, match="the plan passes the limit 'wall'"):
        dmctrl.run(rig, plan=sim2_plan, lockstep=True)


def test_a_settle_time_too_short_for_the_waves_gets_a_warning(sim2_plan, caplog):
    assert not sim2_plan.meta["warnings"] + dmctrl.plan(dmctrl.load_rig("paper_sim1")).meta["warnings"]
    dmctrl.plan(dmctrl.load_rig("paper_sim1", {"plan.settle_step": 200}))
    assert f"the settle time is 1.99 s, and waves need about {2 * 4.8 / np.sqrt(10):.3g} s" in caplog.text


def test_a_density_in_u_tt_is_planned_from_its_four_levels_and_replayed():
    initial = dict.fromkeys(["displacement", "second_step", "third_step", "fourth_step"], "0.1*sin(pi*x)")
    actuators = {"a": {"at": 0.25, "limit": 3}}
    rig = line_rig(
        "u_t**2/2 - u_x**2/2 - u_tt**2/1e3", {}, 5, 0.02, initial=initial, actuators=actuators, plan={"steps": 300}
    )
    plan = dmctrl.plan(rig)
    U = plan.U
    fourth, second = np.diff(U, 4, axis=0) / 0.02**4, np.diff(U, 2, axis=0)[1:-1] / 0.02**2
    pushed = (2e-3 * fourth + second)[:, 1:-1] - 16 * np.diff(U[2:-2], 2)
    np.testing.assert_allclose(pushed, np.outer(plan.force[2:-2, 0], [4, 0, 0]), atol=1e-8)
    assert max(plan.settled, dmctrl.run(rig, plan=plan, lockstep=True).settled) < 1e-3


def plucked(density="u_t**2/2 - u_x**2/2", model=None, **sections):
    defaults = {"initial": {"displacement": "0.1*sin(pi*x)"}, "actuators": {"a": {"at": 0.05, "limit": 5}}}
    model = {"damping": {"mass": 0.1, "stiffness": 1e-4}, **(model or {})}
    return line_rig(density, {}, 21, 0.01, model, **{"plan": {"steps": 400}, **defaults, **sections})


@pytest.mark.parametrize("cost", ["displacement", "energy"])
def test_a_terminal_state_that_is_only_just_within_reach(cost):
    plan = dmctrl.plan(plucked(plan={"steps": 250, "terminal": "hard", "cost": {"type": cost}}))
    assert np.abs(plan.U[-2:]).max() < 1e-7


def test_a_loose_bound_does_not_loosen_the_other_side():
    plan = dmctrl.plan(plucked(limits={"l": {"at": 0.5, "min": -0.02, "max": 1e6}}))
    assert plan.U[:, 10].min() == pytest.approx(-0.02, abs=1e-7)


def test_the_energy_cost_moves_a_free_body_to_its_target():
    section = {"steps": 400, "target": 0.1, "cost": {"type": "energy"}}
    assert dmctrl.plan(plucked(model={"boundary": {"left": "free", "right": "free"}}, plan=section)).settled < 1e-3


@pytest.mark.parametrize("job", [dmctrl.simulate, dmctrl.plan])
def test_a_model_that_stiffens_past_the_schemes_limit_is_refused(job):
    with pytest.raises(dmctrl.NoSolutionError, match=r"by t = 3\.[01]\d* s the model has stiffened"):
        job(plucked("u_t**2/2 - (1 + 8*t)*u_x**2/2"))
