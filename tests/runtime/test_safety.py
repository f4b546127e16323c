"""The six safety rules of docs/safety.md. What the device itself guarantees is in test_conformance.py."""

import csv
import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import dmctrl
from dmctrl.control.controller import Controller
from dmctrl.jobs.running import run_in_process
from dmctrl.runtime.session import Lifecycle
from dmctrl_sim.board import TRACE_VARIABLE
from helpers import applied, line_rig, run_with, wait_for_samples, wired

LSB = 20 / 32767
STILL = {"initial": None}
# Saturated for a long time, so that the force is not zero and nearly all of a tick is inside OSQP.
STRAINING = ["paper_sim2", "--set", "actuators.left.limit=0.02", "--set", "actuators.right.limit=0.02"]
STRAINING_MPC = [*STRAINING, "--set", "control={type: mpc, horizon: 100, delay: 5, cost: {type: energy, c: 1}}"]


class Scripted(Controller):
    def __init__(self, answer, opening=None):
        self._answer, self._opening = answer, opening

    def opening(self):
        return self._opening

    def update(self, measurement):
        return self._answer(measurement.index)


def steady(force):
    return np.full((30, 2), float(force))


@pytest.fixture
def witness(monkeypatch):
    """Returns periods x actuators: what the plant got from the start of the simulator's process, by its own record."""
    monkeypatch.setenv(TRACE_VARIABLE, "trace.csv")
    return lambda: np.loadtxt("trace.csv", delimiter=",")[:, 1:]


def stopped(rig, **options):
    with pytest.raises(dmctrl.FaultError) as caught:
        dmctrl.run(rig, lockstep=True, log="run.mcap", **options)
    assert caught.value.result.disarm_confirmed
    assert not applied(dmctrl.load_log("run.mcap"))[-1].any()
    return caught.value.result


def test_rule_1_output_is_zero_unless_active(witness):
    rig = dmctrl.load_rig("paper_sim2")
    session = wired(Scripted(lambda _: steady(5), steady(5)), rig, 10, lockstep=False).session
    with pytest.raises(RuntimeError, match="unconfigured"):
        session.arm()
    session.configure()
    assert session.state is Lifecycle.INACTIVE
    time.sleep(0.5)
    session.shutdown()
    with pytest.raises(RuntimeError, match="finalized"):
        session.arm()
    assert (len(witness()) > 10, witness().any()) == (True, False)


def test_rule_1_a_session_that_has_run_does_not_arm_again():
    session = wired(Scripted(lambda _: steady(1)), dmctrl.load_rig("paper_sim2"), 5).session
    try:
        session.configure()
        session.arm()
        session.spin()
        session.disarm()
        assert (session.state, session.disarm_confirmed) == (Lifecycle.INACTIVE, True)
        with pytest.raises(RuntimeError, match="already run"):
            session.arm()
    finally:
        session.shutdown()


def test_rule_2_the_host_sends_only_finite_forces_within_both_limits():
    generator = np.random.default_rng(0)

    def wild(index):
        forces = generator.normal(size=(30, 2)) * 10.0 ** generator.integers(-1, 300)
        forces[generator.integers(30), 0] = generator.choice([np.nan, np.inf, 0, 0])
        return forces

    rig = dmctrl.load_rig(
        "paper_sim2", {**STILL, "actuators.left.limit": 0.5, "actuators.left.slew": 10, "actuators.right.limit": 0.2}
    )
    result, log = run_with(Scripted(wild, steady(1e9)), rig, 300)
    assert result.stop_reason == "completed"
    assert result.failed_solves > 30

    with AnyReader([Path("run.mcap")]) as reader:
        topic = [connection for connection in reader.connections if connection.topic == "/command"]
        commands = [
            reader.deserialize(raw, connection.msgtype).data.reshape(-1, 3)
            for connection, _, raw in reader.messages(topic)
        ]
    last_sent = {row[0]: row[1:] for command in commands for row in command}
    sent = np.array([last_sent[period] for period in range(300)])
    assert np.abs(np.vstack(commands)[:, 1:]).max(axis=0).tolist() == [0.5, 0.2]
    assert np.abs(np.diff(sent[:, 0], prepend=0)).max() == pytest.approx(0.1)
    np.testing.assert_allclose(applied(log), sent, atol=LSB)
    assert (np.abs(applied(log)) <= [0.5, 0.2]).all()


def test_rule_3_a_stalled_host_trips_the_watchdog_and_hears_of_it():
    def stalling(index):
        time.sleep(2 if index >= 10 else 0)
        return steady(1)

    rig = dmctrl.load_rig("paper_sim2", {**STILL, "link.watchdog": 0.5})
    result, log = run_with(Scripted(stalling), rig, 1000, lockstep=False)
    assert (result.stop_reason, result.disarm_confirmed) == ("watchdog", True)
    assert "link.watchdog" in result.fault
    assert result.underruns > 0
    assert applied(log)[5:20].all()
    assert not applied(log)[-50:].any()


def test_rule_3_kill_9_leaves_zero_force_a_watchdog_fault_and_a_log(served, start):
    sim = served(*STRAINING)
    run = start("run", *STRAINING_MPC, "--port", sim.port, "--log", "run.mcap")
    wait_for_samples("run.mcap", 50)
    run.kill()
    killed_ns = time.time_ns()
    run.communicate()  # the recorder shares its stderr, so this waits for that too
    time.sleep(1)
    report = sim.stop()
    assert (report["fault"], report["final_force"]) == ("watchdog", [0, 0])
    assert min(report["peak_force"]) > 0.019

    (log := dmctrl.load_log("run.mcap")).save_csv("run.csv")
    with Path("run.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert (len(rows), log.result["stop_reason"]) == (len(log.t) - 1, "killed")
    with AnyReader([Path("run.mcap")]) as reader:
        armed_ns = next(at for connection, at, _ in reader.messages() if connection.topic == "/sensors")
    assert (killed_ns - armed_ns) / 1e9 - np.nanmax(log.arrival[: len(rows)]) < 0.2


def test_rule_3_kill_9_in_lockstep_leaves_no_process(start):
    run = start("run", *STRAINING_MPC, "--lockstep", "--duration", 10_000, "--log", "run.mcap")
    wait_for_samples("run.mcap", 50)
    run.kill()
    _, errors = run.communicate(timeout=30)  # returns only when both helpers have closed the shared stderr
    assert "Traceback" not in errors
    assert dmctrl.load_log("run.mcap").complete


@pytest.mark.parametrize(
    ("number", "code", "reason"),
    [(signal.SIGINT, 130, "interrupted"), (signal.SIGTERM, 143, "terminated"), (signal.SIGHUP, 143, "terminated")],
)
def test_rule_4_a_signal_disarms_and_keeps_the_log(witness, start, number, code, reason):
    arguments = ["--log", "run.mcap", "--set", "link.watchdog=20", "--json"]
    run = start("run", *STRAINING_MPC, *arguments, start_new_session=True)
    wait_for_samples("run.mcap", 30)
    os.killpg(run.pid, number)  # to the whole group, as a terminal does
    output, errors = run.communicate(timeout=30)
    assert (run.returncode, bool(output)) == (code, True), errors
    assert json.loads(output)["stop_reason"] == reason
    forces, log = witness(), dmctrl.load_log("run.mcap")
    assert not forces[-1].any()
    assert len(forces) - np.flatnonzero(forces.any(axis=1))[-1] < 1000  # the watchdog would take 2000 periods
    assert np.abs(forces).max(axis=0).min() > 0.019
    assert (log.complete, log.result["stop_reason"], log.result["disarm_confirmed"]) == (True, reason, True)


@pytest.mark.parametrize("swallowed", [(), (KeyboardInterrupt,)])
def test_rule_4_a_signal_cannot_be_swallowed_and_more_cannot_interrupt_the_disarming(swallowed):
    rig = dmctrl.load_rig("paper_sim2", STILL)

    def impatient(index):
        if index == 10:
            with suppress(*swallowed):
                signal.raise_signal(signal.SIGINT)
        return steady(1)

    session = wired(Scripted(impatient), rig, 100, log="run.mcap").session
    disarm = session.disarm
    session.disarm = lambda: (signal.raise_signal(signal.SIGINT), disarm())
    session.run()
    assert (session.stop_reason, session.disarm_confirmed) == ("interrupted", True)
    assert session.summary()["ticks"] == 10
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_rule_4_the_end_and_an_exception_disarm(served):
    rig, sim = dmctrl.load_rig("paper_sim2", {"link.watchdog": 5}), served("paper_sim2")
    result, _ = run_with(Scripted(lambda _: steady(0.5)), rig, 20, sim.port, lockstep=False)
    assert (result.stop_reason, result.disarm_confirmed) == ("completed", True)
    with pytest.raises(ZeroDivisionError):
        run_with(Scripted(lambda index: steady(1 / (index < 20))), rig, 1000, sim.port, lockstep=False)
    report, log = sim.stop(), dmctrl.load_log("run.mcap")
    assert (report["fault"], report["final_force"]) == (None, [0, 0])
    assert report["peak_force"] == pytest.approx([1, 1], abs=LSB)
    assert (log.complete, log.result["stop_reason"], len(log.t) > 20) == (True, "error", True)


def test_rule_4_a_device_that_falls_silent_is_a_fault_and_keeps_the_log(served):
    sim = served("paper_sim2")

    def freezing(index):
        if index >= 10:
            sim.process.send_signal(signal.SIGSTOP)
        return steady(1)

    result, log = run_with(Scripted(freezing), dmctrl.load_rig("paper_sim2"), 1000, sim.port, lockstep=False)
    assert (result.stop_reason, "cable" in result.fault, log.complete) == ("link", True, True)
    assert "did not confirm" in " ".join(result.warnings)


def test_rule_4_an_unplugged_device_is_a_fault_and_keeps_the_log(served, start):
    sim = served(*STRAINING)
    run = start("run", *STRAINING_MPC, "--port", sim.port, "--log", "run.mcap", "--json")
    wait_for_samples("run.mcap", 30)
    sim.process.kill()
    output, errors = run.communicate(timeout=30)
    assert (run.returncode, json.loads(output)["stop_reason"]) == (4, "link")
    assert "cable" in errors
    assert "did not confirm" in errors
    assert "Traceback" not in errors
    assert dmctrl.load_log("run.mcap").complete


def test_rule_5_a_failed_solve_falls_back_on_the_tail():
    def ramp(index):
        return None if 10 <= index < 30 else np.outer(np.arange(index + 2, index + 42), [0.01, -0.01])

    result, log = run_with(Scripted(ramp), dmctrl.load_rig("paper_sim2", STILL), 50)
    assert (result.stop_reason, result.failed_solves, result.underruns) == ("completed", 20, 0)
    np.testing.assert_allclose(applied(log)[2:], np.outer(np.arange(2, 50), [0.01, -0.01]), atol=LSB)


def test_rule_5_lasting_failure_is_a_fault():
    rig = dmctrl.load_rig("paper_sim2", {**STILL, "link.watchdog": 0.1})
    result, log = run_with(Scripted(lambda index: steady(1) if index < 10 else steady(np.nan)), rig, 100)
    assert (result.stop_reason, result.ticks) == ("solver", 20)
    assert (applied(log)[-2].all(), applied(log)[-1].any()) == (True, False)


@pytest.mark.parametrize(("slow", "ticks", "reason"), [(range(2, 6), 30, "completed"), (range(2, 10**6), 60, "late")])
def test_rule_5_a_late_solve_is_covered_and_counted_and_a_fault_when_it_lasts(slow, ticks, reason):
    def answer(index):
        time.sleep(0.25 if index in slow else 0)
        return steady(0.1)

    rig = dmctrl.load_rig("paper_sim2", {**STILL, "control.period": 0.05, "link.watchdog": 1})
    result, log = run_with(Scripted(answer, steady(0.1)), rig, ticks, lockstep=False)
    assert (result.stop_reason, result.underruns) == (reason, 0)
    assert result.late_commands >= 1
    assert result.missed >= 1
    np.testing.assert_allclose(applied(log)[:20], 0.1, atol=LSB)


def test_rule_6_a_sensor_past_its_trip_level(sim2_plan):
    result = stopped(dmctrl.load_rig("paper_sim2", {"sensors.left.trip": 0.4}), plan=sim2_plan)
    first_past = np.argmax(np.abs(sim2_plan.U[:-1, 1] + sim2_plan.U[1:, 1]) / 2 > 0.4)
    assert (result.stop_reason, result.ticks) == ("trip", first_past)
    assert "sensor 'left'" in result.fault


def test_rule_6_a_sensor_stuck_at_its_range_but_not_one_that_clips_briefly():
    result = stopped(dmctrl.load_rig("lab_string", {"sim.sensors.right.offset": -1}), duration=1)
    assert (result.stop_reason, result.ticks) == ("sensor_stuck", 24)
    clipping = dmctrl.load_rig("lab_string", {"sensors.right.range": 1e-3})
    assert dmctrl.run(clipping, controller="none", lockstep=True, duration=0.5, log="run.mcap").ticks == 500
    assert np.abs(dmctrl.load_log("run.mcap").sensors["right"]).max() > 0.99e-3


def test_rule_6_feedback_that_feeds_a_nonlinear_rig():
    overrides = {"model.type": "nonlinear_string", "model.parameters.g": 1e3, "control.prediction": "linear"}
    overrides |= {f"sim.actuators.{name}.gain": -1 for name in ("left", "right")}
    result = stopped(dmctrl.load_rig("lab_string", overrides), duration=3)
    assert (result.stop_reason, result.energy_ratio < 1.5) == ("reversed", True)


@pytest.mark.parametrize("when", [0.3, 0.71, 0.735])
def test_rule_6_a_second_pluck_is_not_growth(when):
    rig = dmctrl.load_rig("lab_string", {"sim.disturbances": [{"t": when, "displacement": "0.005*sin(pi*x)"}]})
    result = run_in_process(rig, None, None, 2)
    assert result.energy_audit["disturbances"] > result.energy_audit["initial"] / 2
    assert result.energy_ratio < 0.01


def test_rule_6_two_taps_and_a_braked_drift_are_not_growth():
    taps = [{"t": t, "velocity": "0.2*sin(pi*x)"} for t in (1, 1.1)]
    assert run_in_process(dmctrl.load_rig("lab_string", {"sim.disturbances": taps}), None, None, 2).ticks == 2000
    drifting = line_rig(
        nodes=11,
        step=0.02,
        model={"boundary": {"left": "free", "right": "free"}, "damping": {"stiffness": 1e-3}},
        initial={"velocity": 0.02},
        actuators={"a": {"node": 1, "limit": 2e-4}},
        sensors={"s": {"node": 1, "range": 1}},
    )
    assert 0.3 < run_in_process(drifting, None, None, 30).energy_ratio < 0.7


def plucked(times, **overrides):
    """lab_string, so far aside that its right sensor clips in every period."""
    shape = f"{times}*0.005*min(x/0.3, (1 - x)/0.7)"
    return dmctrl.load_rig("lab_string", {"sim.initial": {"displacement": shape}, **overrides})


def test_rule_6_clipping_cannot_hide_a_reversed_actuator():
    with pytest.raises(dmctrl.FaultError, match="feedback") as caught:
        run_in_process(plucked(6, **{"sim.actuators.right.gain": -1}), None, None, 3)
    assert caught.value.result.energy_ratio < 1


def test_rule_6_clipping_that_dies_down_is_no_fault_even_after_a_second_pluck():
    again = [{"t": 0.98, "displacement": "0.012*sin(pi*x)"}]
    log = dmctrl.run_lockstep(plucked(6, **{"sim.disturbances": again}), duration=2)
    clipped = np.abs(np.column_stack(list(log.sensors.values()))).max(axis=1) > 3.99e-3
    counts = clipped[: 5 * 392].reshape(5, -1).sum(axis=1)  # in the guard's blocks
    assert (counts.all(), (np.diff(counts) > 0).any()) == (True, True)


def test_a_caution_comes_before_arming(sim2_plan, caplog):
    with pytest.raises(dmctrl.InputError, match="absent"):
        dmctrl.run(dmctrl.load_rig("paper_sim2", STILL), plan=sim2_plan, port="absent")
    assert "starts from another state" in caplog.text


def test_rule_6_planned_energy_is_not_growth():
    rig = dmctrl.load_rig("paper_sim1")
    dmctrl.run(rig, plan=dmctrl.plan(rig), controller="mpc", lockstep=True, duration=20, log="run.mcap")
    energy = dmctrl.load_log("run.mcap").energy
    assert energy.max() > 11 * energy[0]
    assert energy[-1] < 0.01 * energy[0]
