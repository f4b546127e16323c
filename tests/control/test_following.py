"""`control.reference`, and the steady error under an offset."""

from pathlib import Path

import numpy as np
import pytest

import dmctrl
from dmctrl.control.compensator import Redirection
from dmctrl.control.controller import Measurement
from dmctrl.jobs.running import run_in_process
from helpers import pendulum

CRANE = Path(__file__).parents[1] / "fixtures/crane.yaml"
OFFSET = {"sim.actuators.motor.offset": 0.5}
LINEAR = {"control.prediction": "linear"}
SPRING = {
    "format": 1,
    "model": {"type": "modal", "step": 5e-3, "modes": [{"frequency": 5, "damping": 0.02, "shape": {"p": 1}}]},
    "actuators": {"coil": {"point": "p", "limit": 2}},
    "sensors": {"eye": {"point": "p", "range": 5e-3}},
}


def follow(rig, keys, duration=None, controller=None):
    return dmctrl.run_lockstep(dmctrl.load_rig(rig, keys), controller, duration=duration)


@pytest.mark.parametrize(("keys", "duration"), [({}, 4), (LINEAR, 20)])
def test_the_crane_follows_a_sine_within_5_mm_from_the_start_with_an_offset_in_its_motor(keys, duration):
    log = follow(CRANE, OFFSET | keys | {"control.reference.x": "0.3*sin(0.5*t)"}, duration)
    errors = log.sensors["x"] - 0.3 * np.sin(0.5 * log.t)
    assert np.abs(errors).max() < 5e-3
    assert log.result["rms"]["error.x"] == pytest.approx(np.sqrt(np.mean(errors[len(errors) // 2 :] ** 2)))


def test_the_crane_reaches_its_target_with_offsets_in_its_motor_and_its_angle():
    log = follow(CRANE, OFFSET | LINEAR | {"sim.sensors.swing.offset": 0.01}, 30)
    assert log.sensors["x"][-1] == pytest.approx(0.5, abs=1e-3)


def test_an_arm_follows_far_from_its_rest():
    rig = pendulum(
        0.02,
        {"damping": 0.05},
        actuators={"motor": {"joint": "hinge", "limit": 12}},
        sensors={"angle": {"joint": "hinge", "range": 3.2}},
        control={"horizon": 15, "reference": {"angle": "1 + 0.4*sin(t)"}},
    )
    assert run_in_process(rig, None, None, 3.0).rms["error.angle"] < 5e-3


@pytest.mark.parametrize("controller", ["mpc", "lqg", "pid"])
def test_a_weak_actuator_leaves_no_steady_error(controller):
    keys = {"control.reference.eye": 1e-3, "sim.actuators.coil.gain": 0.8}
    assert run_in_process(dmctrl.load_rig(SPRING, keys), controller, None, 20.0).rms["error.eye"] < 1e-5


def test_a_step_in_a_table_is_seen_ahead_and_the_run_lasts_as_long_as_the_table():
    Path("step.csv").write_text("t (s);eye (mm)\n0;0\n0,995;0\n1,005;0,5\n2;0,5\n")
    log = follow(SPRING, {"control.reference.eye": "step.csv"})
    assert log.t[-1] == pytest.approx(2)
    assert np.interp([0.8, 1.0, 1.2], log.t, log.sensors["eye"]) == pytest.approx([0, 2.5e-4, 5e-4], abs=2e-5)


def test_a_move_keeps_a_limit_on_the_speed():
    keys = LINEAR | {"control.reference.x": 0.8, "limits.speed": {"joint": "slide", "kind": "velocity", "max": 0.25}}
    x = follow(CRANE, keys, 14).sensors["x"]
    assert (np.diff(x).max() / 0.02 < 0.25, x[-1]) == (True, pytest.approx(0.8, abs=2e-3))


def test_a_reference_that_the_limits_blur_gets_a_warning():
    result = run_in_process(dmctrl.load_rig(SPRING, {"control.reference.eye": "4e-4*sin(150*t)"}), None, None, 0.5)
    assert "even the model follows" in result.warnings[0]


@pytest.mark.parametrize(
    ("keys", "table", "message"),
    [
        (
            {"eye": "r.csv"},
            "t,eye\n0,0\n0.5,1e-4\n",
            r"reference\.eye: .*r\.csv: it ends at 0\.5 s, and 1 s are needed",
        ),
        ({"eye": "r.csv"}, "t,eye\n0,0\n0.5,nan\n2,0\n", "row 2 of 'eye' is empty or not finite"),
        (
            {"eye": "r.csv"},
            "t,eye\n" + "".join(f"{k / 1000},{1e-5 * np.sin(k)}\n" for k in range(1100)),
            r"1\d\d.* Hz or more, which is not below half the sample rate, 100 Hz",
        ),
        ({"eye": "1e-4*sqrt(0.5 - t)"}, "", r"not finite at t = 0\.505 s"),
        ({"eye": 4e-3}, "", "actuator 'coil' would need over 80% of its limit"),
        ({"eye": "1/t"}, "", r"control\.reference"),
        ({"eyes": 0}, "", "no such channel. Did you mean 'eye'"),
    ],
    ids=["short", "gap", "fast", "root", "far", "pole", "name"],
)
def test_a_reference_that_cannot_be_followed_is_refused_before_arming(keys, table, message):
    Path("r.csv").write_text(table)
    with pytest.raises(dmctrl.InputError, match=message):
        run_in_process(dmctrl.load_rig(SPRING, {"control.reference": keys}), None, None, 1.0)


def test_more_readings_than_the_actuators_can_set_are_refused():
    with pytest.raises(dmctrl.InputError, match="Name no more sensors than there are actuators"):
        dmctrl.load_rig(CRANE, LINEAR | {"control.reference": {"x": 0.1, "swing": 0.1}}).feedback("mpc")


def test_a_ramp_is_followed_for_as_long_as_it_stays_in_range():
    rig = dmctrl.load_rig(SPRING, {"control.reference.eye": "1e-4 + 2e-4*t", "sensors.eye.trip": 1e-3})
    assert run_in_process(rig, None, None, 2.0).rms["error.eye"] < 1e-5
    with pytest.raises(dmctrl.InputError, match=r"at t = 4\.[34]\d? s sensor 'eye' would pass its range or trip level"):
        run_in_process(rig, None, None, 5.0)


def test_a_velocity_sensor_takes_no_reference_and_has_no_say_in_a_target():
    keys = {"sensors.eye.kind": "velocity", "sensors.eye.range": 0.2, "sensors.eye.noise": 1e-5}
    with pytest.raises(dmctrl.InputError, match="only ones that a steady force moves"):
        dmctrl.load_rig(SPRING, keys | {"control.reference.eye": 1e-5}).feedback("mpc")
    rig = dmctrl.load_rig(SPRING, keys | {"plan": {"target": {"p": 3e-4}, "steps": 100}})
    assert run_in_process(rig, None, None, 4.0).rms["force.coil"] == pytest.approx(3e-4 * (10 * np.pi) ** 2, rel=0.01)


def test_steps_that_overlap_keep_a_limit_on_the_speed_together():
    keys = LINEAR | {"control.reference.x": 0, "limits.speed": {"joint": "slide", "kind": "velocity", "max": 0.25}}
    controller = dmctrl.load_rig(CRANE, keys).feedback("mpc")
    follower, x = controller.law.follower, []
    goal = follower.goal
    for index in range(1500):
        if index % 5 == 0 and index < 25:
            goal = follower.redirected(goal, index, {"x": 0.1 + index / 50})
            controller.adopt(Redirection(goal.signals, goal.fades[-1].periods))
        controller.observe(Measurement(index, None, np.zeros(1), np.zeros((2, 1))))
        x.append(controller.expected(index)[0])
    assert (np.diff(x).max() / 0.02 < 0.26, x[-1]) == (True, pytest.approx(0.5, abs=1e-3))
