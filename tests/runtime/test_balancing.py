"""Linkages that topple or drift: angles wrap, a start that cannot be held is refused, and a lost rig is stopped."""

from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import dmctrl
from dmctrl.jobs.choosing import choose
from helpers import applied, cli, column, linkage_rig, pendulum, slider

FURUTA = Path(__file__).parents[1] / "fixtures/furuta_torque.yaml"
QUICK = {"model.step": 0.01, "control.period": 0.01, "control.delay": 1, "control.horizon": 10}
LINEAR = {"control.prediction": "linear"}


def furuta(alpha, **keys):
    return dmctrl.load_rig(FURUTA, QUICK | {"initial.position.alpha": alpha} | keys)


def rod(start, pose=np.pi, limit=2, **keys):
    """Its weight's moment is 4.905 N m, so 2 N m holds it up to 0.42 rad from upright."""
    sections = {
        "actuators": {"motor": {"joint": "hinge", "limit": limit}},
        "sensors": {"encoder": {"joint": "hinge", "range": 20}},
        "control": {"pose": {"hinge": pose}, "horizon": 10, "delay": 1},
        "initial": {"position": {"hinge": start}},
    }
    return dmctrl.load_rig(pendulum(0.02, **sections).resolved(), keys)


@pytest.mark.parametrize("keys", [{}, LINEAR, LINEAR | {"control.observer": "exact"}], ids=str)
def test_upright_a_turn_away_is_held_as_upright_is(keys):
    near, far = (dmctrl.run_lockstep(furuta(alpha, **keys), duration=1) for alpha in (2 * np.pi - 3.05, -3.05))
    assert column(far, "alpha")[-1] == pytest.approx(-np.pi, abs=0.02)
    assert far.result["cost"] == pytest.approx(near.result["cost"], rel=0.05)
    assert "control.observer" in keys or dmctrl.rerun(far)["reproduced"]


@pytest.mark.parametrize(
    ("start", "pose", "keys", "end"),
    [
        (5.9, 0.3, {}, 2 * np.pi + 0.3),
        (5.9, 0.3, {"sensors.encoder.range": 6.6}, 0.3),
        (5.9, 0.3, {"limits.cable": {"joint": "hinge", "min": -7, "max": 7}}, 0.3),
        (5.9, 0.3, {"model.joints.hinge.stiffness": 10}, 0.3),
        (0.3, 2 * np.pi, {}, 2 * np.pi),
    ],
    ids=["free", "range", "limit", "spring", "a whole turn"],
)
def test_turns_count_where_they_matter(start, pose, keys, end):
    log = dmctrl.run_lockstep(rod(start, pose, 30, **LINEAR, **keys, **{"model.gravity": [0, 0]}), duration=4)
    assert column(log, "hinge")[-1] == pytest.approx(end, abs=0.02)


@pytest.mark.parametrize(("potential", "end"), [("4.905*cos(a)", 2 * np.pi), ("0", 0)], ids=["pendulum", "wheel"])
def test_a_coordinate_of_ones_own_wraps_if_the_lagrangian_is_periodic_in_it(potential, end):
    rig = linkage_rig(
        {"coordinates": ["a"], "lagrangian": f"a_t**2/6 + {potential}"},
        0.02,
        initial={"position": {"a": 6}},
        control={"pose": {"a": 0}, "horizon": 10},
        actuators={"m": {"coordinate": "a", "kind": "torque", "limit": 30}},
        sensors={"e": {"coordinate": "a", "kind": "angle", "range": 20}},
    )
    assert column(dmctrl.run_lockstep(rig, duration=4), "a")[-1] == pytest.approx(end, abs=0.02)


@pytest.mark.parametrize(("gain", "cart"), [(0.85, 1.0), (1.0, 1.15), (1.2, 1.0)])
def test_a_cart_that_is_not_its_model_keeps_its_rod_up(gain, cart):
    """The textbook equations of a cart and a uniform rod, whose tilt is from upright, behind a lagging motor."""
    mass, half, tilted = 0.2, 0.3, np.pi + 0.03

    def rates(_, state, command):
        _, tilt, speed, spin, force = state
        coupling = -mass * half * np.cos(tilt)
        inertia = [[cart + mass, coupling], [coupling, 4 / 3 * mass * half**2]]
        pushes = force - 0.5 * speed - mass * half * np.sin(tilt) * spin**2, mass * 9.81 * half * np.sin(tilt)
        return speed, spin, *np.linalg.solve(inertia, pushes), 2 * np.pi * 50 * (gain * command - force)

    rig = dmctrl.load_rig("cart_pendulum", {"initial": {"position": {"hinge": tilted}}})
    controller = choose(rig, "mpc", None, 8.0, lockstep=True).controller
    state, forces = np.array([0, tilted - np.pi, 0, 0, 0]), np.zeros((rig.plant.delay + 1, 1))
    for index in range(400):
        answer = controller.update(dmctrl.Measurement(index, np.add(state[:2], (0, np.pi)), forces[0], forces[1:]))
        forces = np.vstack([forces[1:], np.clip(answer[0], -10, 10)])
        state = solve_ivp(rates, (0, rig.period), state, args=tuple(forces[0])).y[:, -1]
        assert abs(state[1]) < 0.2
    assert np.abs(state[:4]).max() < 5e-3


def test_a_start_from_hanging_is_refused_before_any_force(served):
    keys = QUICK | LINEAR | {"actuators.motor.full_scale": 0.05}
    keys = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
    sim = served(FURUTA, *keys, "--set", "initial.position.alpha=0")
    done = cli("run", FURUTA, *keys, "--port", sim.port, "--duration", 1)  # whose own `initial` is upright
    assert (done.returncode, "cannot hold this start" in done.stderr, "--plan" in done.stderr) == (3, True, True)
    assert sim.stop()["peak_force"] == [0]


def test_the_start_is_judged_from_the_sensors_and_by_what_the_motor_can_do():
    tilted = {"sim.initial": {"position": {"hinge": np.pi - 0.3}}}
    for rig in (rod(0, **tilted), rod(np.pi - 0.8, limit=12)):
        assert column(dmctrl.run_lockstep(rig, duration=4), "hinge")[-1] == pytest.approx(np.pi, abs=0.02)
    for rig in (rod(np.pi - 0.8), rod(np.pi, limit=1, **tilted), furuta(0)):
        with pytest.raises(dmctrl.NoSolutionError, match="cannot hold this start"):
            dmctrl.run_lockstep(rig, duration=1)


def test_a_trigger_that_finds_the_rig_still_hanging_ends_the_run_with_no_force():
    log = dmctrl.run_lockstep(rod(0, **{"control.trigger": "pin"}), duration=1, allow_fault=True)
    assert (log.result["stop_reason"], log.result["last_force_time"]) == ("lost", None)
    assert "cannot hold this start" in log.result["fault"]


@pytest.mark.parametrize(("key", "value"), [("range", 3.14159265), ("trip", 3.15)])
def test_a_sensor_that_ends_at_the_held_pose_fails_check_and_run(key, value):
    for command in (["check"], ["run", "--lockstep", "--duration", 1]):
        done = cli(*command, FURUTA, "--set", f"sensors.alpha.{key}={value}")
        assert (done.returncode, f"sensors.alpha.{key}" in done.stderr) == (2, True)


def test_such_a_sensor_will_do_once_it_is_centred_there():
    rig = furuta(3.05, **LINEAR, **{"sensors.alpha.range": 1, "sensors.alpha.offset": -np.pi})
    assert column(dmctrl.run_lockstep(rig, duration=1), "alpha")[-1] == pytest.approx(np.pi, abs=0.02)


class Reversed:
    def update(self, measurement):
        return [20 * (measurement.sensors[0] + np.pi)]


def knock(rate, joint="hinge"):
    return {"sim.disturbances": [{"t": 0.5, "velocity": {joint: rate}}]}


@pytest.mark.parametrize(
    ("keys", "controller"),
    [({"sim.actuators.motor.gain": -1}, None), (knock(3), None), ({}, Reversed)],
    ids=["reversed", "knocked over", "a user's"],
)
def test_a_rod_that_is_thrown_over_is_a_fault(keys, controller):
    log = dmctrl.run_lockstep(rod(0.1 - np.pi, **keys), controller, duration=3, allow_fault=True)
    assert (log.result["stop_reason"], "thrown over" in log.result["fault"]) == ("lost", True)
    assert np.nanmax(np.abs(column(log, "hinge") + np.pi)) < 3.5
    assert not applied(log)[-1].any()


def test_a_users_swing_up_is_not_stopped():
    class Pumping:
        last = 0.0

        def update(self, measurement):
            rate, self.last = measurement.sensors[0] - self.last, measurement.sensors[0]
            return [np.copysign(2, rate)]

    log = dmctrl.run_lockstep(rod(0.1, **{"sensors.encoder.range": 100}), Pumping, duration=5)
    assert np.abs(column(log, "hinge")).max() > 2 * np.pi


def test_an_arm_that_overshoots_a_stable_pose_and_spins_is_a_fault():
    keys = LINEAR | {"control.observer": "exact", "sensors.encoder.range": 2000}
    keys |= {"model.step": 0.01, "control.period": 0.02}
    with pytest.raises(dmctrl.NoSolutionError, match="cannot hold this start"):
        dmctrl.run_lockstep(rod(0, 1.2, 8, **keys), duration=20)
    log = dmctrl.run_lockstep(rod(1.2, 1.2, 8, **keys, **knock(8)), duration=20, allow_fault=True)
    assert log.result["stop_reason"] == "lost"


def test_an_arm_that_spins_up_within_a_block_is_stopped_after_three_turns():
    keys = {"sensors.encoder.range": 2000, "sim.actuators.motor.gain": -1, "model.step": 5e-3}
    log = dmctrl.run_lockstep(rod(0.3, 0.1, 20, **LINEAR, **keys), duration=8, allow_fault=True)
    assert (log.result["stop_reason"], "run away" in log.result["fault"]) == ("lost", True)
    assert np.nanmax(np.abs(column(log, "hinge"))) < 12 * np.pi


def block(**keys):
    sections = {
        "actuators": {"push": {"joint": "slide", "limit": 1}},
        "sensors": {"scale": {"joint": "slide", "range": 20}},
        "control": {"pose": {"slide": 0}, "prediction": "linear", "horizon": 40},
    }
    return dmctrl.load_rig(slider(0.05, {"damping": 0.5}, **sections).resolved(), keys)


def test_a_block_that_runs_away_at_full_force_is_a_fault():
    rig = block(**{"sim.actuators.push.gain": -1, "initial.position": {"slide": 0.1}})
    log = dmctrl.run_lockstep(rig, duration=8, allow_fault=True)
    assert (log.result["stop_reason"], "at its limit" in log.result["fault"]) == ("lost", True)


def test_a_crane_that_is_damped_slowly_at_full_force_is_none():
    keys = {"control.pose": {"slide": 0, "hinge": 0}, "initial.position.hinge": 0.8, "plan": None, "limits": {}}
    keys |= {"actuators.motor.limit": 0.1, "control.cost.c": 1e-3, "sensors.hinge.range": 2, **LINEAR}
    log = dmctrl.run_lockstep(dmctrl.load_rig("cart_pendulum", keys), duration=15)
    assert (np.abs(applied(log)) > 0.095).mean() > 0.7
    assert log.result["energy_ratio"] < 0.6


def test_a_long_way_at_full_force_is_none():
    keys = {"initial.position": {"slide": 19}, "model.joints.slide.damping": 4}
    assert abs(column(dmctrl.run_lockstep(block(**keys), duration=90), "slide")[-1]) < 0.05


def test_a_block_that_brakes_and_comes_back_at_full_force_is_none():
    log = dmctrl.run_lockstep(block(**knock(4, "slide")), duration=40)
    assert (np.abs(applied(log)) > 0.99).sum() * 0.05 > 8
    assert abs(column(log, "slide")[-1]) < 0.02
