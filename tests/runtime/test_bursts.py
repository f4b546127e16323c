"""A link that hands samples over in bursts, and a controller that takes time, are measured and covered."""

import re
import time

import numpy as np
import pytest

import dmctrl
from dmctrl.control.controller import Controller
from helpers import applied, cli_json, run_with

UNO_S, FTDI_S = 4.1e-3, 16e-3
STILL = {"initial": None}


class Counting:
    """Its force tells which sample it answers."""

    def update(self, measurement):
        return [1e-3 * (1 + measurement.index % 10), 0]


@pytest.mark.parametrize(
    ("controller", "batch", "delay"), [("damping", UNO_S, 5), ("damping", FTDI_S, 16), ("mpc", UNO_S, 5)]
)
def test_built_in_feedback_is_designed_for_the_bursts_and_acts_in_every_period(controller, batch, delay):
    log = dmctrl.run_lockstep(dmctrl.load_rig("lab_string", {"sim.faults.batch": batch}), controller, duration=1)
    result = log.result
    assert (result["delay"], log.meta["rig"]["control"]["delay"]) == (delay, delay)
    assert (result["missed"], result["late_commands"], result["underruns"]) == (0, 0, 0)
    assert applied(log)[200:400].any(axis=1).mean() > 0.95
    assert result["energy_ratio"] < 0.5  # 0.75 with no control
    assert dmctrl.rerun(log)["reproduced"]
    assert dmctrl.rerun(log, rig="lab_string")["reproduced"]


@pytest.mark.parametrize("batch", [UNO_S, FTDI_S])
def test_a_users_controller_is_refused_and_with_the_named_delay_every_answer_is_applied(batch):
    keys = {**STILL, "sim.faults.batch": batch}
    with pytest.raises(dmctrl.InputError, match=r"burst.*Set control\.delay to \d+") as caught:
        dmctrl.run_lockstep(dmctrl.load_rig("lab_string", keys), Counting, duration=0.2)
    delay = int(re.search(r"delay to (\d+)", str(caught.value))[1])
    log = dmctrl.run_lockstep(dmctrl.load_rig("lab_string", keys | {"control.delay": delay}), Counting, duration=0.2)
    np.testing.assert_allclose(applied(log)[delay:, 0], 1e-3 * (1 + np.arange(200 - delay) % 10), atol=4e-5)
    assert dmctrl.rerun(log, Counting)["reproduced"]


def test_replay_through_bursts_applies_the_whole_plan(sim2_plan):
    log = dmctrl.run_lockstep(dmctrl.load_rig("paper_sim2", {"sim.faults.batch": 0.041}), plan=sim2_plan)
    np.testing.assert_allclose(applied(log), sim2_plan.force[1:-1], atol=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sim.faults.batch": FTDI_S, "link.watchdog": 0.01}, r"link\.watchdog.*Raise it to"),
        ({"sim.faults.batch": 0.08, "link.watchdog": 1}, r"control\.period.*Lengthen the period"),
    ],
)
def test_bursts_that_no_delay_covers_are_refused(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.run_lockstep(dmctrl.load_rig("lab_string", keys), "damping", duration=0.1)


def test_bursts_are_covered_in_real_time_on_the_link_of_dmctrl_sim(served):
    keys = ["held_beam", "--set", "control.period=0.02", "--set", "link.watchdog=5", "--set", "control.type=damping"]
    keys += [
        "--set",
        "control.set_point=null",
        "--set",
        "model.parameters.EI=0.0118",
        "--set",
        "initial.velocity=0.01*x",
    ]
    sim = served(*keys, "--set", "sim.faults.batch=0.082")
    result = cli_json("run", *keys, "--port", sim.port, "--duration", 1, "--log", "run.mcap")
    assert result["delay"] >= 5
    assert sim.stop()["final_force"] == [0]
    assert cli_json("rerun", "run.mcap")["reproduced"]


def test_a_users_controller_that_is_slower_than_the_clock_is_refused_and_keeps_its_state():
    class Slow:
        ticks = 0

        def update(self, measurement):
            self.ticks += 1
            time.sleep(0.035)
            return [0, 0]

    slow = Slow()
    with pytest.raises(dmctrl.InputError, match=r"takes \S+ ms a tick.*Lengthen the period"):
        dmctrl.run(dmctrl.load_rig("paper_sim2", {"link.watchdog": 5}), controller=slow, duration=1)
    assert slow.ticks == 0


@pytest.mark.parametrize(("rows", "reason"), [(1, "late"), (16, "completed")])
def test_forces_that_keep_dropping_out_are_a_fault_and_a_tail_that_covers_them_is_none(rows, reason):
    class Pushing(Controller):
        def update(self, measurement):
            return np.full((rows, 2), 1e-3)

    # With this seed the frames that arm the device get through.
    rig = dmctrl.load_rig("lab_string", {**STILL, "sim.faults.drop": 0.6, "sim.seed": 2})
    result, _ = run_with(Pushing(), rig, 1500)
    assert result.stop_reason == reason
