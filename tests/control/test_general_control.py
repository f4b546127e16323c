"""Beams, nonlinear models, preparing and soft limits, through the serial simulator."""

import numpy as np
import pytest

import dmctrl
from dmctrl.control.controller import Measurement
from helpers import cli_json, line_rig

EXAMPLES = ["stiff_string", "nonlinear_string", "euler_bernoulli", "rayleigh", "timoshenko", "sine_gordon"]


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_example_is_checked_planned_replayed_and_drawn(example):
    rig = dmctrl.load_rig(example)
    assert dmctrl.check(rig)["stable"]
    plan = dmctrl.plan(rig)
    plan.save_csv("plan.csv")
    result = dmctrl.run(rig, plan=plan, controller="replay", lockstep=True, log="run.mcap")
    planned = plan.U[1 :: rig.plant.steps_per_period]
    np.testing.assert_allclose(dmctrl.load_log("run.mcap").U[: len(planned)], planned, atol=1e-3 * np.abs(plan.U).max())
    assert result.settled < 0.01 * np.abs(plan.U).max()
    dmctrl.plot("run.mcap", "run.png")


def test_a_cantilever_with_one_patch_and_one_tip_sensor_is_damped_in_real_time():
    cli_json("plan", "euler_bernoulli", "-o", "plan.npz")
    patient = ["--set", "link.watchdog=1", "--set", "sim.initial.displacement=7e-4*(x/0.3)**2*(3 - x/0.3)"]
    tracked = cli_json("run", "euler_bernoulli", "--plan", "plan.npz", "--duration", 1.5, *patient)
    free = dmctrl.run(dmctrl.load_rig("euler_bernoulli"), controller="none", duration=1.5, lockstep=True)
    assert (tracked["controller"], tracked["energy_ratio"] < 1e-3, free.energy_ratio > 0.5) == ("mpc", True, True)


def test_nonlinear_mpc_ends_with_a_lower_cost_than_linear_mpc():
    nonlinear, linear = (
        dmctrl.run(dmctrl.load_rig("nonlinear_string", {"control.prediction": prediction}), duration=25, lockstep=True)
        for prediction in ("nonlinear", "linear")
    )
    assert (nonlinear.failed_solves, nonlinear.cost < linear.cost, nonlinear.energy_ratio < 0.01) == (0, True, True)


def test_nonlinear_mpc_tracks_a_breather_without_chasing_the_modes_that_it_cannot_reach():
    rig = dmctrl.load_rig("sine_gordon", {"model.grid.nodes": 31, "sim.faults.drop": 0.05})
    assert dmctrl.run(rig, plan=dmctrl.plan(rig), controller="mpc", lockstep=True).energy_ratio < 0.005


@pytest.mark.parametrize("solver", ["osqp", "daqp"])
@pytest.mark.parametrize("scheme", ["explicit", "midpoint"])
def test_the_real_time_iteration_converges_to_the_nonlinear_optimum(solver, scheme):
    """Asked again and again at one state, it must end where no force can move without raising the true cost."""
    control = {"period": 0.1, "horizon": 8, "observer": "exact", "cost": {"a": 1, "c": 30}, "solver": solver}
    actuators = {"a": {"at": 0.3, "limit": 0.9, "bandwidth": 4}}
    density = "u_t**2/2 - u_x**2/2 - u_x**4/9"
    rig = line_rig(
        density,
        {},
        5,
        0.05,
        {"scheme": scheme},
        initial={"displacement": "0.4*sin(pi*x)"},
        actuators=actuators,
        control=control,
    )
    controller, start = rig.feedback("mpc"), rig.plant.system.settled(rig.plant.start.motion)
    for _ in range(40):
        moves = controller.update(Measurement(0, None, np.zeros(1), np.zeros((0, 1)), start))

    def cost(forces):
        states = rig.plant.system.rollout(start, np.repeat(forces, 2, axis=0))[2::2]
        within = ((states[:-1] @ rig.plant.system.coordinate_map.T) ** 2).sum() + 30 * 0.05**2 * (forces**2).sum()
        return within + states[-1] @ controller.law._kernel._terminal @ states[-1]

    slopes = (
        np.array(
            [
                cost(moves + 1e-6 * direction[:, None]) - cost(moves - 1e-6 * direction[:, None])
                for direction in np.eye(8)
            ]
        )
        / 2e-6
    )
    saturated = np.abs(moves[:, 0]) > 0.899
    assert 0 < saturated.sum() < 8
    assert np.abs(slopes[~saturated]).max() < 1e-3
    assert (slopes * moves[:, 0])[saturated].max() < 0


@pytest.mark.parametrize(("example", "horizon", "free"), [("paper_sim2", 100, 0.9), ("nonlinear_string", 70, 0.75)])
def test_a_displacement_limit_in_mpc_is_nearly_kept(example, horizon, free):
    control = {"observer": "exact", "horizon": horizon, "cost": {"type": "energy", "c": 30}, "type": "mpc"}
    peaks = []
    for wall in (None, {"between": [2, 3], "max": 0.6, "after": 1.2}):
        dmctrl.run(
            dmctrl.load_rig(example, {"control": control, "limits.wall": wall}),
            duration=3,
            lockstep=True,
            log="run.mcap",
        )
        log = dmctrl.load_log("run.mcap")
        peaks.append(log.U[log.t > 1.2][:, np.abs(np.array(log.meta["x"]) - 2.5) <= 0.5].max())
    assert peaks[0] > free
    assert 0.6 < peaks[1] < 0.62


def test_a_limit_that_the_rig_starts_beyond_fails_no_solve():
    rig = dmctrl.load_rig("paper_sim2", {"limits.wall": {"min": -0.5, "max": 0.5}, "control.observer": "exact"})
    result = dmctrl.run(rig, controller="mpc", duration=6, lockstep=True)
    assert (result.failed_solves, result.energy_ratio < 0.1) == (0, True)


@pytest.mark.parametrize(
    ("example", "overrides", "controller"),
    [
        ("paper_sim2", {}, "replay"),
        ("paper_sim2", {"actuators.left.slew": 300, "actuators.right.bandwidth": 20}, "mpc"),
        ("nonlinear_string", {}, "replay"),
        ("euler_bernoulli", {}, "replay"),
    ],
)
def test_prepare_drives_a_rig_from_rest_into_the_plans_start(example, overrides, controller):
    rig = dmctrl.load_rig(example, overrides)
    plan = dmctrl.plan(rig)
    result = dmctrl.run(rig, plan=plan, controller=controller, prepare=True, lockstep=True, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    assert not log.U[0].any()
    np.testing.assert_allclose(log.U[round(result.prepare_seconds / rig.period)], plan.U[1], atol=3e-3 * plan.U.max())
    assert result.energy_ratio < 1e-3


@pytest.mark.parametrize(
    ("overrides", "with_plan", "error", "message"),
    [
        ({}, False, dmctrl.InputError, "Pass --plan"),
        ({"plan.prepare": 0.3}, True, dmctrl.NoSolutionError, "in 0.3 s, preparing misses .* more seconds"),
        ({"control.trigger": {"sensor": "left", "above": 1}}, True, dmctrl.InputError, "never trigger"),
    ],
)
def test_what_cannot_be_prepared_is_refused_before_arming(sim2_plan, overrides, with_plan, error, message):
    rig = dmctrl.load_rig("paper_sim2", overrides)
    with pytest.raises(error, match=message):
        dmctrl.run(
            rig, controller="mpc", plan=sim2_plan if with_plan else None, prepare=True, duration=1, port="absent"
        )


@pytest.mark.parametrize("sensor_range", [0.2, 2])
def test_the_extended_filter_does_not_lose_a_string_that_one_sensor_barely_sees(sensor_range):
    rig = line_rig(
        "u_t**2/2 - u_x**2/2 - 0.1*u_x**4",
        {},
        21,
        0.01,
        {"damping": {"mass": 0.1, "stiffness": 1e-4}},
        initial={"displacement": "0.1*sin(pi*x)"},
        actuators={"a": {"at": 0.05, "limit": 5}},
        sensors={"s": {"at": 0.15, "range": sensor_range, "noise": 1e-5}},
        control={"period": 0.01, "horizon": 15, "cost": {"type": "energy"}},
    )
    result = dmctrl.run(rig, duration=10, lockstep=True)
    assert (result.failed_solves, result.energy_ratio < 0.3) == (0, True)  # 0.36 with no control
