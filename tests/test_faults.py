"""Each injected fault is ridden through and counted, or ends at zero force within the watchdog time."""

import json
import re
import time

import numpy as np
import pytest

import dmctrl
from helpers import applied, cli
from toolchains import needs_avr

ports = pytest.mark.parametrize("port", ["sim", pytest.param("sim:avr", marks=needs_avr)])
WATCHDOG_S, PERIOD_S = 0.1, 1e-3  # lab_string's


def with_faults(faults, port="sim", seed=0, **options):
    rig = dmctrl.load_rig("lab_string", {"sim.faults": faults, "sim.seed": seed})
    return dmctrl.run(rig, port=port, lockstep=True, duration=1, **options)


@ports
@pytest.mark.parametrize(
    ("faults", "counted"),
    [
        ({"drop": 0.05}, {"missed": (30, 70), "bad_frames": (0, 0), "underruns": (0, 0)}),
        ({"corrupt": 0.05}, {"missed": (30, 70), "bad_frames": (70, 140), "underruns": (0, 0)}),
        ({"duplicate": 0.05}, {"duplicates": (30, 70), "missed": (0, 0), "underruns": (0, 0)}),
        ({"delay": 0.05}, {"missed": (30, 70), "duplicates": (30, 70), "underruns": (0, 0)}),
        ({"stall": {"t": 0.2, "duration": 0.03}}, {"missed": (29, 31), "underruns": (15, 25)}),
    ],
    ids=["drop", "corrupt", "duplicate", "delay", "short stall"],
)
def test_mpc_rides_through_and_counts(port, faults, counted):
    result = with_faults(faults, port)
    assert result.energy_ratio < 0.005
    for name, (least, most) in counted.items():
        assert least <= getattr(result, name) <= most, name


def test_faults_are_seeded():
    faults = {"drop": 0.03, "corrupt": 0.03, "duplicate": 0.03, "delay": 0.03}
    first, repeat, other = (with_faults(faults, seed=seed) for seed in (1, 1, 2))
    assert (first.missed, first.energy_ratio) == (repeat.missed, repeat.energy_ratio)
    assert first.missed != other.missed


def test_the_papers_string_with_one_frame_in_twenty_lost(sim2_plan):
    rig = dmctrl.load_rig("paper_sim2", {"sim.faults.drop": 0.05})
    assert dmctrl.run(rig, plan=sim2_plan, lockstep=True).settled < 3e-4
    assert dmctrl.run(rig, controller="mpc", lockstep=True, duration=20).energy_ratio < 0.01


@ports
@pytest.mark.parametrize(
    ("faults", "reason", "recovery"),
    [
        ("{stall: {t: 0.2, duration: 0.3}}", "watchdog", "check the cable"),
        ("{stall: {t: 0.2, duration: 100}}", "link", "Check its power and cable"),
        ("{unplug: 0.2}", "link", "Check the cable"),
        ("{reboot: 0.2}", "reboot", "power the amplifiers apart"),
        ("{emergency_stop: 0.2}", "emergency_stop", "Close the stop switch"),
        ("{stuck_sensor: {t: 0.2, name: right}}", "sensor_stuck", "Check its wiring"),
    ],
    ids=["stall", "endless stall", "unplug", "reboot", "emergency stop", "stuck sensor"],
)
def test_a_fault_ends_at_zero_within_the_watchdog_time(port, faults, reason, recovery):
    arguments = ["--port", port, "--lockstep", "--duration", 1, "--log", "run.mcap", "--json"]
    done = cli("run", "lab_string", "--set", f"sim.faults={faults}", *arguments)
    result = json.loads(done.stdout)
    assert (done.returncode, result["stop_reason"]) == (4, reason)
    assert recovery in done.stderr
    assert 0.195 <= result["last_force_time"] <= 0.2 + WATCHDOG_S
    assert dmctrl.load_log("run.mcap").result["stop_reason"] == reason


@ports
def test_a_reversed_actuator_is_stopped_once_its_sign_shows(port):
    with pytest.raises(dmctrl.FaultError, match=r"actuator 'right'.*gain: -1") as caught:
        with_faults({"reversed_actuator": {"name": "right"}}, port)
    result = caught.value.result
    assert (result.stop_reason, result.ticks < 130) == ("reversed", True)
    assert result.last_force_time == pytest.approx(result.ticks * PERIOD_S, abs=1.5 * PERIOD_S)


@pytest.mark.parametrize(("fault", "reason", "latched"), [("unplug", "link", "watchdog"), ("reboot", "reboot", None)])
def test_faults_in_real_time_on_a_served_rig(served, fault, reason, latched):
    sim = served("paper_sim2", "--set", f"sim.faults.{fault}=0.5")
    rig = dmctrl.load_rig("paper_sim2", {"control.delay": 8, "link.watchdog": 0.5})
    with pytest.raises(dmctrl.FaultError) as caught:
        dmctrl.run(rig, port=sim.port, controller="mpc", duration=10)
    assert caught.value.result.stop_reason == reason
    time.sleep(1.5)
    report = sim.stop()
    assert (report["fault"], report["final_force"]) == (latched, [0, 0])
    assert min(report["peak_force"]) > 0


@ports
def test_a_delay_that_the_link_cannot_meet_is_refused_and_the_named_one_works(port):
    slow = {"sim.faults": {"delay": 1, "delay_periods": 2}, "link.baud": 1_000_000}
    with pytest.raises(dmctrl.InputError, match=r"Set control\.delay to \d+ or more") as caught:
        dmctrl.run(dmctrl.load_rig("paper_sim2", slow), port=port, controller="mpc", lockstep=True, duration=1)
    named = int(re.search(r"delay to (\d+)", str(caught.value))[1])
    assert named >= 3
    rig = dmctrl.load_rig("paper_sim2", {**slow, "control.delay": named})
    result = dmctrl.run(rig, port=port, controller="mpc", lockstep=True, duration=1, log="run.mcap")
    assert (result.least_delay, result.late_commands, result.underruns) == (named, 0, 0)
    assert np.abs(applied(dmctrl.load_log("run.mcap"))).max() > 0


def test_a_fault_on_a_channel_that_the_rig_lacks_is_refused():
    with pytest.raises(dmctrl.InputError, match="Did you mean 'right'"):
        with_faults({"stuck_sensor": {"name": "rigth"}})
