"""What a lab does around a run: finding the port, the bench, zeroing, the trigger, and the heat limit."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from dmctrl_sim.lines import TerminalLine
from helpers import applied, cli, cli_json
from toolchains import needs_avr

ports = pytest.mark.parametrize("port", ["sim", pytest.param("sim:avr", marks=needs_avr)])
PATIENT = {"link.watchdog": 2}


def test_ports_says_what_is_in_the_way(served):
    sim = served("paper_sim2")
    Path("file").touch()
    free, absent, file = cli_json("ports", sim.port, "absent", "file")["ports"][-3:]
    assert (free["usable"], absent["usable"], file["usable"]) == (True, False, False)
    with (
        os.fdopen(os.open(sim.port, os.O_RDONLY | os.O_NOCTTY), "rb") as port,
        subprocess.Popen(["sleep", "60"], stdin=port) as holder,
    ):
        hints = dmctrl.list_ports([sim.port])[-1]["hints"]
        holder.kill()
    assert f"Busy: sleep (process {holder.pid}) has it open. Close that first." in hints


def test_ports_says_how_to_get_permission():
    script = """
import grp, os, sys, dmctrl
find = dmctrl.list_ports
find()
if os.getuid() == 0:
    os.setuid(65534)
print(find(sys.argv[1:])[-1]["hints"])
"""
    with closing(TerminalLine()) as line:
        Path(line.port_name).chmod(0)
        assert "usermod -aG" in subprocess.check_output([sys.executable, "-c", script, line.port_name], text=True)


def test_a_real_port_always_leaves_a_timestamped_log_and_the_simulator_does_not(served):
    rig = dmctrl.load_rig("paper_sim2", PATIENT)
    assert dmctrl.run(rig, controller="none", duration=0.1, lockstep=True).log is None
    result = dmctrl.run(rig, port=served("paper_sim2").port, controller="none", duration=0.1)
    assert re.fullmatch(r"paper_sim2-\d{8}-\d{6}\.mcap", result.log)
    assert len(dmctrl.load_log(result.log).t) == 11


@ports
def test_the_bench_shows_a_reversed_and_a_weak_channel(port):
    overrides = {**PATIENT, "model.damping.mass": 40, "sim.actuators.right.gain": -1, "sim.sensors.left.gain": 0.5}
    rig = dmctrl.load_rig("lab_string", {**overrides, "control.period": 0.004, "sensors.left.at": 0.5})
    seen = []
    report = dmctrl.bench(rig, "right", 0.015, port=port, duration=2, watch=seen.append)
    left, right = report["sensors"]["left"], report["sensors"]["right"]
    # A string of length 1 and tension N, pushed by f at b, moves f a (1 - b) / N at a <= b.
    assert [left["expected"], right["expected"]] == pytest.approx([0.015 * a * 0.08 / 10 for a in (0.5, 0.92)])
    assert [left["response"] / left["expected"], right["response"] / right["expected"]] == pytest.approx(
        [-0.5, -1], abs=0.06
    )
    assert seen[-1]["right"] == pytest.approx(-right["expected"], abs=3e-5)


def test_the_bench_pulses_one_actuator_and_shows_live_values():
    options = ["--actuator", "right", "--pulse", 0.25, "--duration", 2, "--log", "bench.mcap"]
    done = cli("bench", "paper_sim2", "--set", "link.watchdog=2", *options)
    assert done.returncode == 0
    assert re.search(r"middle [+-]\d\.\d+e", done.stderr)
    forces = applied(dmctrl.load_log("bench.mcap"))
    np.testing.assert_allclose(forces[:, 1], np.repeat([0, 0, 2, 0, 2, 0, 2, 0], 25), atol=1e-3)
    assert not forces[:, 0].any()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("left", 21), {}, "within the limit"),
        (("left", float("nan")), {}, "within the limit"),
        (("left", 1e-5), {}, "below one step"),
        (("lft",), {}, "Did you mean 'left'"),
        ((None, 1), {}, "needs an actuator"),
        (("left",), {"pulse": 0}, "the pulse"),
        (("left",), {"port": "sim:arv"}, "Did you mean 'sim:avr'"),
    ],
)
def test_a_bad_bench_request_is_refused(arguments, options, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.bench(dmctrl.load_rig("paper_sim2"), *arguments, **options)


@pytest.mark.parametrize(
    ("overrides", "options", "compares", "doubt"),
    [
        ({}, {"pulse": 0.1}, False, ""),
        ({"model.parameters.N": 0.01}, {}, False, "Pass --duration 4."),
        ({"sensors.right.noise": 1e-4}, {}, True, "sensor 'right' should move by less than its noise"),
    ],
)
def test_the_bench_says_when_a_response_cannot_be_judged(overrides, options, compares, doubt):
    rig = dmctrl.load_rig("lab_string", {**PATIENT, "control.period": 0.004, **overrides})
    report = dmctrl.bench(rig, "left", 1e-4 if "model.parameters.N" in overrides else 0.01, duration=0.4, **options)
    assert (report["sensors"]["right"]["expected"] is not None) == compares
    assert doubt in " ".join(report["warnings"])


def test_the_bench_refuses_a_force_past_the_rms_limit():
    with pytest.raises(dmctrl.InputError, match="not within the rms_limit"):
        dmctrl.bench(dmctrl.load_rig("paper_sim2", {"actuators.left.rms_limit": 1}), "left", 2)


def test_zeroing_does_not_take_a_held_pluck_for_rest(served):
    rig = dmctrl.load_rig("paper_sim2", PATIENT)
    with pytest.raises(dmctrl.InputError, match="held in its initial state"):
        dmctrl.run(rig, controller="none", duration=0.1, zero=True)
    result = dmctrl.run(rig, port=served("paper_sim2").port, controller="none", duration=0.1, zero=True)
    assert any("off sensor 'middle'" in warning and "hands off" in warning for warning in result.warnings)


def test_noise_does_not_fire_a_sensors_trigger_while_the_rig_is_held_at_the_level():
    held = 0.005 * 0.04 / 0.3
    rig = dmctrl.load_rig("lab_string", {"control.trigger": {"sensor": "left", "below": held, "timeout": 0.09}})
    with pytest.raises(dmctrl.FaultError, match="no trigger came"):
        dmctrl.run(rig, controller="none", duration=0.1, lockstep=True)


@ports
def test_zeroing_takes_off_an_offset(port):
    rig = dmctrl.load_rig("lab_string", {"initial": None, "sim.sensors.left.offset": 7e-4})
    result = dmctrl.run(rig, port=port, controller="none", duration=0.5, lockstep=True, zero=True, log="run.mcap")
    assert result.sensor_zeros == pytest.approx([7e-4, 0], abs=2e-6)
    log = dmctrl.load_log("run.mcap")
    assert abs(log.sensors["left"].mean()) < 2e-6
    assert log.result["sensor_zeros"] == result.sensor_zeros


@pytest.mark.parametrize(("sensor", "message"), [({"offset": 1}, "end of its range"), ({"noise": 5e-4}, "is moving")])
def test_zeroing_refuses_a_sensor_that_cannot_be_zeroed(sensor, message):
    rig = dmctrl.load_rig("lab_string", {"initial": None, "sim.sensors.right": sensor})
    with pytest.raises(dmctrl.InputError, match=f"channel 1 .*{message}"):
        dmctrl.run(rig, duration=1, lockstep=True, zero=True)


@ports
@pytest.mark.parametrize("lockstep", [True, False])
def test_the_pin_starts_the_plan_at_the_release_long_after_the_watchdog_time(sim2_plan, port, lockstep):
    rig = dmctrl.load_rig("paper_sim2", {"control.trigger": "pin", "sim.release": 1.5, "link.watchdog": 1})
    result = dmctrl.run(rig, port=port, plan=sim2_plan, lockstep=lockstep, log="run.mcap")
    assert (result.ticks, result.late_commands) == (298, 0)
    assert result.settled < (3e-4 if port == "sim" else 5e-3)
    assert lockstep or np.nanmin(dmctrl.load_log("run.mcap").arrival) > 1.4


@ports
@pytest.mark.parametrize("gain", [1, -1])
def test_a_sensor_starts_the_run_at_the_sample_that_crosses(port, gain):
    overrides = {"control.trigger": {"sensor": "middle", "above": 0.1}, "sensors.middle.gain": gain}
    rig = dmctrl.load_rig("paper_sim2", {**overrides, "sim.faults": {"delay": 0.2}})
    dmctrl.run(rig, port=port, controller="none", duration=0.2, lockstep=True, log="run.mcap")
    U = dmctrl.simulate(rig).U
    crossing = np.argmax((U[:-1, 18] + U[1:, 18]) / 2 > 0.1)
    log = dmctrl.load_log("run.mcap")
    assert crossing > 20
    np.testing.assert_allclose(log.U, U[crossing + 1 + np.rint(log.t / 0.01).astype(int)], atol=1e-6)


def test_a_trigger_that_never_comes_is_a_fault():
    rig = dmctrl.load_rig("paper_sim2", {"control.trigger": {"sensor": "middle", "above": 1.5, "timeout": 2}})
    with pytest.raises(dmctrl.FaultError, match="no trigger came within 2 s") as caught:
        dmctrl.run(rig, controller="mpc", duration=1, lockstep=True)
    result = caught.value.result
    assert (result.ticks, result.disarm_confirmed, result.last_force_time) == (0, True, None)


@pytest.mark.parametrize(
    ("trigger", "message"),
    [
        ("pni", "not a trigger"),
        ({"sensor": "middle"}, "one of 'above' and 'below'"),
        ({"above": 1}, "one of 'above' and 'below'"),
        ({"sensor": "midle", "above": 1}, "Did you mean 'middle'"),
        ({"sensor": "middle", "below": -3}, "beyond the sensor's range"),
        ({"sensr": "middle"}, "Did you mean 'sensor'"),
    ],
)
def test_a_bad_trigger_is_refused_when_the_rig_loads(trigger, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.load_rig("paper_sim2", {"control.trigger": trigger})


def test_rms_limit_stops_a_run_that_heats_a_coil_and_lets_a_cooler_one_pass():
    def run(rms_limit):
        rig = dmctrl.load_rig("lab_string", {"actuators.right.rms_limit": rms_limit})
        return dmctrl.run(rig, duration=2, lockstep=True, log="run.mcap")

    def hottest_second():
        return np.sqrt(np.convolve(applied(dmctrl.load_log("run.mcap"))[:, 1] ** 2, np.ones(1000) / 1000).max())

    with pytest.raises(dmctrl.FaultError, match="actuator 'right' has passed its rms_limit"):
        run(0.007)
    assert hottest_second() == pytest.approx(0.007, rel=0.01)
    assert run(0.0105).ticks == 2000
    assert 0.007 < hottest_second() < 0.0105


def test_a_plan_past_the_rms_limit_is_refused_before_arming(sim2_plan):
    needed = np.sqrt(np.convolve(sim2_plan.force[:, 0] ** 2, np.ones(100) / 100).max())
    with pytest.raises(dmctrl.InputError, match=f"needs {needed:.6g} N rms from actuator 'left'"):
        dmctrl.run(dmctrl.load_rig("paper_sim2", {"actuators.left.rms_limit": 3}), plan=sim2_plan)
