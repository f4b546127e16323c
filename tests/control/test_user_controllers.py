"""A user's controller, the lockstep API and its fixture, and feeding a log to a controller again."""

import re
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from helpers import applied, cli, cli_json
from manual import block

EXAMPLE = block("quick-start", "class Damper")


class Answers:
    def __init__(self, answer):
        self.update = answer


class Ramp:
    def __init__(self, rig):
        self.period = rig.period

    def update(self, measurement):
        return [measurement.index * self.period, 0]


def test_the_fixture_keeps_each_log_and_a_log_runs_no_code(run_rig):
    run_rig("lab_string", Answers(lambda _: [0, 0]), duration=0.01)
    Path("damper.py").write_text(EXAMPLE, encoding="utf-8")
    cli_json(
        "run", "lab_string", "--controller", "damper:Damper", "--lockstep", "--duration", 0.01, "--log", "own.mcap"
    )
    assert len(dmctrl.load_log("run-1.mcap").t) == 11
    Path("damper.py").write_text(EXAMPLE + "\nraise SystemExit('the log ran code')\n", encoding="utf-8")
    with pytest.raises(dmctrl.InputError, match="a log runs no code"):
        dmctrl.rerun("own.mcap")


def test_the_reference_cycles_that_it_leaves_are_freed_during_the_run():
    class Ring:
        pass

    alive, most = weakref.WeakSet(), []

    def littering(measurement):
        for _ in range(200):
            ring = Ring()
            ring.next = ring
            alive.add(ring)
        most.append(len(alive))
        return [0, 0]

    dmctrl.run_lockstep("lab_string", Answers(littering), duration=0.5)
    assert max(most) < 200 * 500 / 5


def test_it_gets_the_limits_and_cannot_change_what_is_recorded():
    def greedy(measurement):
        measurement.sensors[:] = measurement.applied[:] = 7
        return [np.nan, 0] if measurement.index == 20 else [[1e9, -1e9]] * 3

    log = dmctrl.run_lockstep(dmctrl.load_rig("lab_string", {"actuators.left.slew": 2}), Answers(greedy), duration=0.03)
    left, right = applied(log).T
    np.testing.assert_allclose(left, np.clip(2e-3 * (np.arange(30) - 1), 0, 0.02), atol=1e-4)
    np.testing.assert_allclose(right[2:], -0.02, atol=1e-4)
    assert np.abs(log.sensors["left"]).max() < 4e-3
    assert (log.result["failed_solves"], log.result["log"]) == (1, None)


def test_a_class_may_ask_for_the_rig():
    log = dmctrl.run_lockstep("lab_string", Ramp, duration=0.015)
    np.testing.assert_allclose(log.forces["left"][2:-1], log.t[:-3], atol=1e-4)


def test_it_gets_the_guards():
    scope = {}
    exec(EXAMPLE, scope)
    rig = dmctrl.load_rig("lab_string", {f"sim.actuators.{name}.gain": -1 for name in ("left", "right")})
    with pytest.raises(dmctrl.FaultError) as raised:
        dmctrl.run_lockstep(rig, scope["Damper"], duration=5)
    assert raised.value.result.stop_reason in ("reversed", "growth")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (
            lambda measurement: [0.01 / (5 - measurement.index)] * 2,
            r"sample 5 it raised ZeroDivisionError at test_user_\w+\.py:\d+",
        ),
        (lambda measurement: [0.01] * (2 if measurement.index < 5 else 3), r"the shape \(3,\), where 2 forces"),
    ],
)
def test_its_mistake_is_a_fault_that_disarms(answer, message):
    result = dmctrl.run_lockstep("lab_string", Answers(answer), duration=1, allow_fault=True).result
    assert (result["stop_reason"], result["disarm_confirmed"], result["last_force_time"]) == ("controller", True, 0.005)
    assert re.search(message, result["fault"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:Pid", "there is no module 'absent'"),
        ("mine.py:Pid", "write pid:Pid"),
        ("mine:Pdi", "Did you mean 'Pid'"),
        ("mine:Pid", "has no method update"),
        ("mine:Needy", "needs a default for any other argument"),
        ("broken:Pid", "ModuleNotFoundError at broken.py:2"),
    ],
)
def test_a_controller_that_cannot_be_made_is_named_before_anything_opens(name, message, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text(
        "class Pid: pass\nclass Needy:\n def __init__(self, gain): pass\n def update(self): pass"
    )
    Path("broken.py").write_text("\nimport absent")
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.run(dmctrl.load_rig("lab_string"), controller=name, port="no-such-port")


def test_a_rig_file_cannot_name_code():
    done = cli("run", "lab_string", "--set", "control.type=os:abort")
    assert (done.returncode, "is not a controller" in done.stderr) == (2, True)


def test_a_log_with_lost_and_skipped_samples_is_reproduced_and_a_change_is_found():
    faults = {"sim.faults": {"drop": 0.05, "duplicate": 0.05, "delay": 0.05, "stall": {"t": 0.1, "duration": 0.005}}}
    log = dmctrl.run_lockstep(dmctrl.load_rig("lab_string", faults), duration=0.4, log="run.mcap")
    assert np.isnan(log.compute[:-1]).any()
    assert len(log.t) < 400
    again = dmctrl.rerun("run.mcap")
    assert (again["reproduced"], again["ticks"]) == (True, 400 - log.result["missed"])
    assert np.abs(again["forces"]["left"]).max() == pytest.approx(0.02)

    other = dmctrl.rerun(log, rig=dmctrl.load_rig("lab_string", {"actuators.left.slew": 5}))
    assert (other["reproduced"], other["largest_difference"] > 1e-3) == (False, True)
    Path("cut.mcap").write_bytes(Path("run.mcap").read_bytes()[:-9000])
    assert dmctrl.rerun("cut.mcap")["reproduced"]


@pytest.mark.parametrize("controller", ["replay", "mpc"])
def test_a_run_in_real_time_that_followed_a_plan_is_reproduced(sim2_plan, controller):
    dmctrl.run(dmctrl.load_rig("paper_sim2"), controller=controller, plan=sim2_plan, duration=0.8, log="run.mcap")
    assert dmctrl.rerun("run.mcap", plan=sim2_plan)["reproduced"]
    with pytest.raises(dmctrl.InputError, match="Pass --plan"):
        dmctrl.rerun("run.mcap")


def test_a_passive_recording_is_not_reproduced_by_a_controller_that_pushes():
    log = dmctrl.run_lockstep("lab_string", "none", duration=0.02)
    again = dmctrl.rerun(log, Answers(lambda _: [0.01, 0]), rig="lab_string")
    assert (again["reproduced"], again["largest_difference"], again["first_difference_time"]) == (False, 0.01, 0)
    with pytest.raises(dmctrl.InputError, match="unknown controller"):
        dmctrl.rerun(log, "")


def test_what_it_prints_stays_out_of_the_json():
    Path("talk.py").write_text("class Talk:\n def update(self, measurement): return print('hello') or [0, 0]")
    assert cli_json("run", "lab_string", "--controller=talk:Talk", "--lockstep", "--duration=0.01")["ticks"] == 10
    Path("loud.py").write_text("print('loading')\nfrom talk import Talk")
    assert cli_json("check", "lab_string", "--controller=loud:Talk")["controller"] == "talk:Talk"
