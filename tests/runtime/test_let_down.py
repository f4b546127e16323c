"""A normal end lets a held force down. Every other end zeroes it at once."""

import json
import signal

import numpy as np
import pytest

import dmctrl
from dmctrl.control.command_buffer import LetDown
from dmctrl_sim.board import TRACE_VARIABLE
from helpers import applied, pendulum, wait_for_samples

HELD_N = 2e-3 * 3 * 1.18125 / 0.4**3  # held_beam's set point times 3 EI / L^3
PERIOD_S, OMEGA = 2e-3, 1.8751**2 * np.sqrt(1.18125 / 0.2355) / 0.4**2


@pytest.fixture
def witness(monkeypatch):
    """Returns the first actuator's forces by the plant's own record, from the first to the last that is not zero."""
    monkeypatch.setenv(TRACE_VARIABLE, "trace.csv")

    def forces():
        whole = np.loadtxt("trace.csv", delimiter=",")[:, 1]
        assert whole[-1] == 0
        return np.trim_zeros(whole)

    return forces


def ringing(forces, turn):
    """The share of its deflection that an undamped mode of `turn` rad a period keeps once `forces` have fallen."""
    falls = np.diff(forces, append=0) / forces[0]
    return abs(falls @ np.exp(1j * turn * np.arange(len(falls))))


@pytest.mark.parametrize("batch", [0, 0.016])
def test_a_beam_is_let_down_without_ringing_and_outside_the_runs_figures(witness, batch):
    log = dmctrl.run_lockstep(dmctrl.load_rig("held_beam", {"sim.faults.batch": batch}), duration=1.5)
    result, after = log.result, witness()[len(np.trim_zeros(applied(log)[:, 0], "f")) - 1 :]
    assert (result["ticks"], len(log.t), result["last_force_time"], result["underruns"]) == (750, 751, 1.5, 0)
    assert log.U[-1, -1] == pytest.approx(2e-3, rel=0.01)
    assert after[0] == pytest.approx(HELD_N, rel=0.03)
    assert 0.1 < len(after) * PERIOD_S <= 0.5 + PERIOD_S
    assert result["let_down_seconds"] == pytest.approx(len(after) * PERIOD_S, abs=0.01)
    assert ringing(after, OMEGA * PERIOD_S) < 0.03
    assert dmctrl.rerun(log)["reproduced"]


@pytest.mark.parametrize("hertz", [1.3, 2.5, 7.8, 20, 150])
def test_the_fall_leaves_the_fundamental_still(hertz):
    shares = np.append(1, LetDown.shaped(1 / hertz, 1e-3, (-np.inf, np.inf)).shares)
    assert len(shares) <= 501
    assert shares[-1] == 0
    assert -0.1 < np.diff(shares).min() <= np.diff(shares).max() <= 0
    assert ringing(shares, 2 * np.pi * hertz * 1e-3) < 0.01


def test_an_arm_that_is_held_level_is_lowered(witness):
    channels = {"actuators": {"motor": {"joint": "hinge", "limit": 8}}}
    channels["sensors"] = {"encoder": {"joint": "hinge", "range": 4}}
    control = {"pose": {"hinge": "pi/2"}, "horizon": 8, "prediction": "linear"}
    dmctrl.run_lockstep(pendulum(0.02, control=control, initial={"position": {"hinge": 1.5}}, **channels), duration=3)
    falls = -np.diff(witness()[-30:], append=0)
    assert falls.sum() == pytest.approx(4.905, rel=0.03)
    assert falls.max() < 0.5


@pytest.mark.parametrize("controller", ["replay", "mpc"])
def test_a_force_that_speeds_a_cart_up_ends_with_the_run(witness, controller):
    """Nothing bears it, so a ramp would drive the cart into its stop."""
    plan = dmctrl.plan(rig := dmctrl.load_rig("cart_pendulum"))
    result = dmctrl.run(rig, controller=controller, plan=plan, lockstep=True, duration=0.1)
    assert (result.let_down_seconds, len(witness()) <= result.ticks, abs(witness()[-1]) > 3) == (0, True, True)


def test_only_the_actuators_that_move_a_free_mode_are_bounded():
    keys = {"model.boundary": {"left": "free", "right": "free"}, "plan": None, "initial": None}
    keys["actuators"] = {
        "coil": {"at": 0.1, "limit": 1},
        "patch": {"kind": "moment", "at": 0.1, "width": 0.05, "limit": 1},
    }
    lowest, highest = dmctrl.load_rig("euler_bernoulli", keys).plant.bearable_forces()
    assert (lowest.tolist(), highest.tolist()) == ([0, -np.inf], [0, np.inf])


def test_forces_that_swing_about_zero_end_with_the_run():
    assert dmctrl.run("lab_string", lockstep=True, duration=0.3).let_down_seconds == 0


@pytest.mark.parametrize(("stop_s", "share"), [(1.0, 1), (1.5 + 0.128, 0.5)], ids=["in the run", "in the let-down"])
def test_a_fault_zeroes_at_once(witness, stop_s, share):
    with pytest.raises(dmctrl.FaultError, match="emergency stop"):
        dmctrl.run(dmctrl.load_rig("held_beam", {"sim.faults.emergency_stop": stop_s}), lockstep=True, duration=1.5)
    assert witness()[-1] == pytest.approx(share * HELD_N, rel=0.15)


def test_ctrl_c_zeroes_at_once(witness, start):
    run = start("run", "held_beam", "--lockstep", "--duration", 1000, "--log", "run.mcap", "--json")
    wait_for_samples("run.mcap", 750)
    run.send_signal(signal.SIGINT)
    result = json.loads(run.communicate(timeout=60)[0])
    assert (run.returncode, result["let_down_seconds"]) == (130, 0)
    assert witness()[-1] == pytest.approx(HELD_N, rel=0.1)
