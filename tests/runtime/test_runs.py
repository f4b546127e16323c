"""Whole runs: the node, a real serial port, and the simulator in its own process."""

import numpy as np
import pytest

import dmctrl
from helpers import WEAK_PLUCK, H, applied, line_rig

LSB = 20 / 32767


def lockstep(example, overrides=None, **options):
    result = dmctrl.run(dmctrl.load_rig(example, overrides), lockstep=True, log="run.mcap", **options)
    return result, dmctrl.load_log("run.mcap")


@pytest.mark.parametrize(("substeps", "bound"), [(1, 3e-4), (10, 4e-3)])
def test_replay_in_real_time_settles_the_string(sim2_plan, substeps, bound):
    rig = dmctrl.load_rig("paper_sim2", {"sim.substeps": substeps, "link.watchdog": 2})
    result = dmctrl.run(rig, plan=sim2_plan, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    from_step_200 = np.abs(log.U[198:]).mean(axis=1)
    assert (result.ticks, len(from_step_200)) == (298, 101)
    assert from_step_200.max() < bound
    assert result.settled == pytest.approx(from_step_200.max(), rel=1e-6)
    assert np.nanmax(log.arrival) > 2.9  # the device kept the wall's time


def test_sample_0_lies_between_steps_1_and_2_and_starts_the_hold_of_F_2(sim2_plan):
    _, log = lockstep("paper_sim2", plan=sim2_plan)
    np.testing.assert_allclose(applied(log), sim2_plan.force[1:-1], atol=LSB / 2)
    np.testing.assert_allclose(log.sensors["middle"], (sim2_plan.U[:-1, 18] + sim2_plan.U[1:, 18]) / 2, atol=2e-4)
    np.testing.assert_allclose(log.U, sim2_plan.U[1:], atol=3e-4)


@pytest.mark.parametrize(("solver", "tolerance"), [("osqp", 1e-3), ("daqp", 1e-5)])
def test_paper_mpc_reaches_the_reference_cost_and_repeats_bit_for_bit(solver, tolerance):
    (result, log), (again, second_log) = (lockstep("paper_mpc", {"control.solver": solver}, duration=6) for _ in "12")
    cost = (log.U[:600] ** 2).sum() + ((H * applied(log)) ** 2).sum()
    assert cost == pytest.approx(1489.5757, rel=tolerance)
    assert result.cost == pytest.approx(cost, rel=1e-6)
    assert (np.abs(applied(log)).max(axis=1) > 1.99).mean() == pytest.approx(0.38, abs=0.01)
    assert (result.cost, result.energy_ratio) == (again.cost, again.energy_ratio)
    assert applied(log).tobytes() == applied(second_log).tobytes()
    assert log.energy.tobytes() == second_log.energy.tobytes()


def test_mpc_tracking_removes_what_replay_leaves_of_a_weak_pluck(sim2_plan):
    replay, _ = lockstep("paper_sim2", WEAK_PLUCK, plan=sim2_plan, duration=20)
    mpc, _ = lockstep("paper_sim2", WEAK_PLUCK, plan=sim2_plan, duration=20, controller="mpc")
    assert replay.energy_ratio == pytest.approx((0.3 / 0.7) ** 2, rel=0.01)  # the unplanned part rings on
    assert mpc.energy_ratio < 0.01 * replay.energy_ratio


@pytest.mark.parametrize("delay", [0, 5])
def test_on_the_planned_motion_mpc_applies_the_plan(sim2_plan, delay):
    result, log = lockstep("paper_sim2", {"control.delay": delay}, plan=sim2_plan, controller="mpc")
    np.testing.assert_allclose(applied(log), sim2_plan.force[1:-1], atol=0.01)
    assert result.settled < 4e-4


def test_a_plan_with_lag_slew_and_a_long_period_plays_as_planned():
    overrides = {"plan": {"steps": 802, "cost": {"c": 1e6}}, "actuators.left.slew": 3.3, "sim.seed": 1}
    overrides |= {f"actuators.{name}.bits": 16 for name in ("left", "right")}
    plan = dmctrl.plan(dmctrl.load_rig("lab_string", overrides))
    assert np.abs(np.diff(plan.force[:, 0])).max() == pytest.approx(3.3e-3)
    _, log = lockstep("lab_string", overrides, plan=plan, controller="replay")
    np.testing.assert_allclose(applied(log), plan.force[1:-1:4], atol=0.02 / 32767)
    np.testing.assert_allclose(log.U, plan.U[1::4], atol=1e-7)


def test_the_lab_string_with_and_without_control():
    free, log = lockstep("lab_string", controller="none", duration=1)
    assert free.energy_ratio == pytest.approx(0.66, abs=0.005)
    assert not applied(log).any()
    for tension in (10, 9.5):
        assert lockstep("lab_string", {"sim.parameters.N": tension}, duration=1)[0].energy_ratio < 0.005


def test_noise_has_its_size_its_steps_and_its_seed():
    quiet = {"initial": None, "sensors.left.noise": 1e-4}
    first, repeat, other = (
        lockstep("lab_string", {**quiet, "sim.seed": seed}, controller="none", duration=1)[1].sensors["left"]
        for seed in (3, 3, 4)
    )
    assert first.std() == pytest.approx(1e-4, rel=0.08)
    levels = first / (4e-3 * 64 / 32767)  # 10 bits
    np.testing.assert_allclose(levels, np.rint(levels), atol=1e-9)
    assert np.array_equal(first, repeat)
    assert not np.array_equal(first, other)


def test_the_plant_can_differ_from_the_model():
    overrides = {"sim.parameters.N": 4, "sim.sensors.middle": {"gain": -0.5, "offset": 0.1, "node": 9}}
    _, log = lockstep("paper_sim2", overrides, controller="none", duration=1)
    U = dmctrl.simulate(dmctrl.load_rig("paper_sim2", {"model.parameters.N": 4}), 1.01).U
    np.testing.assert_allclose(log.sensors["middle"], -0.5 * (U[:-1, 8] + U[1:, 8]) / 2 + 0.1, atol=1e-4)


def test_a_known_calibration_and_wiring_change_nothing(sim2_plan):
    overrides = {
        "actuators.left": {"node": 2, "limit": 20, "full_scale": 20, "gain": -0.8, "offset": 0.3, "channel": 3},
        "sensors.middle": {"node": 19, "range": 2, "gain": -1.2, "offset": 0.2, "channel": 7},
    }
    result, log = lockstep("paper_sim2", overrides, plan=sim2_plan)
    assert result.settled < 3e-4
    np.testing.assert_allclose(applied(log), sim2_plan.force[1:-1], atol=LSB)
    np.testing.assert_allclose(log.sensors["middle"], (sim2_plan.U[:-1, 18] + sim2_plan.U[1:, 18]) / 2, atol=3e-4)


def test_mpc_settles_a_sagging_string_on_its_static_shape():
    channels = {"actuators": {"a": {"at": 0.15, "limit": 5}}, "sensors": {"s": {"at": 0.15, "range": 1}}}
    rig = line_rig("u_t**2/2 - u_x**2/2 - u", {}, 21, 0.02, {"damping": {"stiffness": 1e-3}}, **channels)
    dmctrl.run(rig, lockstep=True, duration=30, log="run.mcap")
    x = np.linspace(0, 1, 21)
    np.testing.assert_allclose(dmctrl.load_log("run.mcap").U[-1], -x * (1 - x) / 2, atol=2e-4)


def test_a_nonlinear_rig_with_no_channels_can_be_recorded():
    rig = line_rig("u_t**2/2 - u_x**2/2 - u_x**4", {}, nodes=11, initial={"displacement": "0.1*sin(pi*x)"})
    dmctrl.run(rig, lockstep=True, duration=0.5, log="run.mcap")
    np.testing.assert_allclose(dmctrl.load_log("run.mcap").U, dmctrl.simulate(rig, 0.505).U[1:], atol=1e-7)


@pytest.mark.parametrize(
    ("example", "overrides", "options", "message"),
    [
        ("paper_sim2", {}, {}, "replay needs a plan"),
        ("paper_sim2", {}, {"controller": "mcp"}, "Did you mean 'mpc'"),
        ("paper_mpc", {}, {"duration": 1}, "'exact' needs the simulator in lockstep"),
        ("paper_mpc", {}, {"lockstep": True}, "would never end"),
        ("lab_string", {"control.delay": 0}, {"duration": 1}, "control.delay: in real time"),
        ("lab_string", {}, {"duration": float("nan")}, "duration is nan"),
        ("lab_string", {}, {"duration": 1, "lockstep": True, "port": "absent"}, "needs --port sim"),
        ("lab_string", {"sensors": None}, {"duration": 1}, "no 'sensors' section"),
        ("lab_string", {"sensors.left.range": None}, {"duration": 1}, "needs its 'range'"),
        ("lab_string", {"actuators.left.limit": 1e-6}, {"duration": 1}, "below one step"),
        ("lab_string", {"sim.parameters.N": 100, "sim.refine": 1}, {"duration": 1}, "raise sim.substeps"),
        ("lab_string", {}, {"duration": 1, "log": "absent/run.mcap"}, "does not exist"),
    ],
)
def test_a_run_that_cannot_work_is_refused(example, overrides, options, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.run(dmctrl.load_rig(example, overrides), **options)
