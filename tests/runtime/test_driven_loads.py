"""A load that the device's own output drives."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import dmctrl
from dmctrl.jobs.running import run_in_process
from dmctrl.rigfile.link import link_settings
from dmctrl.runtime.excitation import Excitation
from dmctrl_sim.board import TRACE_VARIABLE
from helpers import cli

OMEGA, RATIO, STEP = 2 * np.pi * 20, 0.1, 2 / 32767
RIG = {
    "format": 1,
    "model": {"type": "modal", "step": 5e-4, "modes": [{"frequency": 20, "damping": RATIO, "shape": {"p": 1}}]},
    "actuators": {"coil": {"point": "p", "limit": 1}},
    "sensors": {"eye": {"point": "p", "range": 1e-3}},
    "loads": {"shaker": {"point": "p", "tone": 13, "amplitude": 0.5, "driven": True, "full_scale": 2, "limit": 1}},
    "control": {"period": 2e-3},
}
RESPONSE = 0.5 / abs(OMEGA**2 - (26 * np.pi) ** 2 + 52j * np.pi * RATIO * OMEGA) / np.sqrt(2)


def wanted(count):
    """Each period holds the value at its middle, and sample 0 is half a step after t = 0."""
    return 0.5 * np.sin(2 * np.pi * 13 * (2.5e-4 + 2e-3 * (np.arange(count) + 0.5)))


class Fails:
    def update(self, measurement):
        assert measurement.applied.shape == (1,)
        if measurement.index == 50:
            raise RuntimeError("broken")
        return [0.0]


def test_over_a_serial_port_it_is_sent_logged_and_rerun_under_feedback():
    rig = dmctrl.load_rig(RIG, {"control": {"type": "pid", "kd": 20, "period": 2e-3}})
    log = dmctrl.run_lockstep(rig, duration=1, log="run.mcap")
    np.testing.assert_allclose(log.forces["shaker"][:-1], wanted(500), atol=STEP)
    assert log.result["rms"]["force.shaker"] == pytest.approx(0.5 / np.sqrt(2), rel=0.01)
    assert list(log.result["energy_audit"]["supplied"]) == ["coil"]
    assert abs(log.result["energy_audit"]["residual"]) < 1e-9 * log.result["energy_audit"]["disturbances"]
    log.save_csv("run.csv")
    np.testing.assert_allclose(
        np.genfromtxt("run.csv", delimiter=",", names=True)["forceshaker"], wanted(500), atol=STEP
    )
    assert np.abs(log.forces["coil"][:-1]).max() > 0.01
    assert dmctrl.rerun("run.mcap")["reproduced"]


def test_a_fault_zeroes_it(monkeypatch):
    monkeypatch.setenv(TRACE_VARIABLE, "trace.csv")
    assert dmctrl.run_lockstep(RIG, Fails(), duration=1, allow_fault=True).result["stop_reason"] == "controller"
    periods, _, shaker = np.loadtxt("trace.csv", delimiter=",").T
    np.testing.assert_allclose(shaker[periods >= 0][:50], wanted(50), atol=STEP)
    assert not shaker[(periods < 0) | (periods > 52)].any()
    assert shaker[-1] == 0


@pytest.mark.parametrize(
    ("keys", "factor"),
    [
        ({}, 1),
        ({"actuators": None}, 1),
        ({"loads.shaker": RIG["loads"]["shaker"] | {"gain": -2, "offset": 0.01, "channel": 3}}, 1),
        ({"sim.loads.shaker.gain": 0.5}, 0.5),
        ({"sim.loads.shaker.enabled": False}, 0),
        ({"sim.loads.twin": {"point": "p", "tone": 13, "amplitude": 0.5}}, 2),
    ],
)
def test_the_devices_output_alone_shakes_the_simulated_rig(keys, factor):
    run = run_in_process(dmctrl.load_rig(RIG, keys), "none", None, 1)
    assert run.rms["sensor.eye"] == pytest.approx(factor * RESPONSE, rel=0.01)
    assert run.last_force_time == 1


def test_simulate_holds_it_as_the_device_does():
    motion, run = (
        dmctrl.simulate(RIG, forces=np.zeros((100, 1))),
        run_in_process(dmctrl.load_rig(RIG), "none", None, 0.2),
    )
    assert run.energy_audit["stored"] == pytest.approx(motion.energy[-2], rel=1e-4)


def test_the_limit_clips_the_peaks_of_noise_on_the_host_and_on_the_device():
    shaker = {"point": "p", "noise": [5, 100], "rms": 0.33, "driven": True, "full_scale": 2, "limit": 1}
    rig = dmctrl.load_rig(RIG | {"loads": {"shaker": shaker}})
    unclipped, sent = rig.plant.inputs(np.zeros((8000, 0)), 2.5e-4)[::4], Excitation(rig.plant, 2000)
    assert np.abs(unclipped).max() > 1.02
    np.testing.assert_allclose([sent(first, 9)[0] for first in range(2000)], unclipped.clip(-1, 1))
    assert not sent(2000, 600).any()
    assert link_settings(rig, simulated=True).configure(0).channels[3:5] == (1, 32767 // 2)


def test_bench_leaves_it_off():
    assert dmctrl.bench(RIG, duration=0.1)["rms"]["force.shaker"] == 0


def test_the_link_counts_it():
    with_it, without = (
        dmctrl.check(dmctrl.load_rig(RIG, keys), controller="none")["link"] for keys in ({}, {"loads": None})
    )
    assert with_it["sample_bytes"] == without["sample_bytes"] + 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loads.shaker.amplitude": 1.5}, r"shaker\.limit: its signal needs 1\.5 N, and the exciter may give 1\."),
        ({"loads.shaker.slew": 30}, r"shaker\.slew: its signal needs 40\.\d+ N/s"),
        ({"loads.shaker.rms_limit": 0.3}, r"shaker\.rms_limit: its signal needs 0\.35\d+ N rms"),
        ({"loads.shaker.channel": 0}, "'coil' has channel 0 too"),
        ({"loads.shaker.driven": False}, "only a driven load has one"),
        ({"loads.shaker.limit": None, "loads.shaker.full_scale": None}, r"loads\.shaker: add its 'full_scale'"),
        ({"loads.coil": RIG["loads"]["shaker"]}, r"would both be 'force\.coil'"),
        ({"sim.loads.shaker.tone": 14}, "the host sends a driven load's samples"),
        ({"sim.loads.other": RIG["loads"]["shaker"]}, "the host must know what it drives"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        run_in_process(dmctrl.load_rig(RIG, keys), "none", None, 1)


def test_the_served_rig_reports_its_driven_load():
    Path("rig.yaml").write_text(yaml.safe_dump(RIG))
    done = cli("sim", "rig.yaml", "--link", "port", "--duration", 0.1)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Load shaker: 0 N at the end, 0 N at most.")
