"""The figures of `compare` and of a sweep, on one mode whose motion has a closed form."""

import csv
from pathlib import Path

import numpy as np
import pytest
import yaml

import dmctrl
from helpers import cli_json

OMEGA, RATIO, PLUCK, DAMPER = 2 * np.pi * 5, 0.01, 1e-3, 6.0
RIG = {
    "format": 1,
    "model": {"type": "modal", "step": 1e-3, "modes": [{"frequency": 5, "damping": RATIO, "shape": {"tip": 1}}]},
    "initial": {"displacement": {"tip": PLUCK}},
    "actuators": {"coil": {"point": "tip", "limit": 1}},
    "sensors": {"=rate": {"point": "tip", "kind": "velocity", "range": 0.05}},
    "control": {"period": 1e-3, "delay": 0},
}


class Damper:
    def update(self, measurement):
        return -DAMPER * measurement.sensors


class Broken:
    def update(self, measurement):
        return [1 / (20 - measurement.index) / 1e3]


class Unstable(Damper):
    def linearize(self):
        return dmctrl.LinearSystem(np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.array([[5.0]]))


def test_the_figures_are_those_of_a_damped_oscillator_and_a_failure_is_a_row():
    result = dmctrl.compare(RIG, ["none", Damper, Broken, Unstable, "replay"], duration=2, output="all.csv")
    free, damped, *failed = result["rows"]
    energy, rate = (OMEGA * PLUCK) ** 2 / 2, 2 * RATIO * OMEGA
    mean = energy * (np.exp(-rate) - np.exp(-2 * rate)) / rate
    assert [free["mean_energy"], free["rms"]["sensor.=rate"]] == pytest.approx([mean, np.sqrt(mean)], rel=0.01)
    assert free["peak"]["sensor.=rate"] == pytest.approx(OMEGA * PLUCK * np.exp(-RATIO * np.pi / 2), rel=2e-3)
    assert (free["settling_time"], free["effort"]) == (None, 0)

    # The damper takes its share of the energy, which is its force's integral square over its constant.
    assert damped["effort"] == pytest.approx(DAMPER * energy * DAMPER / (DAMPER + rate), rel=0.05)
    assert damped["settling_time"] == pytest.approx(0.05 + np.log(20) / ((DAMPER + rate) / 2), abs=0.1)
    assert [row["status"] for row in failed] == ["controller", "no_solution", "invalid"]
    for row, cause in zip(failed, ("ZeroDivisionError", "unstable", "needs a plan"), strict=True):
        assert cause in row["reason"]
    table = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert [row["peak.force.coil"] for row in table] == ["0.0", str(damped["peak"]["force.coil"]), "", "", ""]


def test_by_default_the_command_runs_no_control_and_the_built_in_feedback():
    Path("rig.yaml").write_text(yaml.safe_dump(RIG | {"control": {"period": 0.008, "delay": 1}}))
    options = "--set", "control.cost.type=energy", "--set", "control.modes=1", "--duration", 3, "--plot", "all.svg"
    rows = {row["controller"]: row for row in cli_json("compare", "rig.yaml", *options)["rows"]}
    assert list(rows) == ["none", "mpc", "lqg", "pid", "damping", "ppf"]
    assert all(rows[name]["mean_energy"] < rows["none"]["mean_energy"] / 2 for name in ("mpc", "lqg", "damping"))
    assert "Spectrum of =rate" in Path("all.svg").read_text()
    with pytest.raises(dmctrl.InputError, match="Did you mean 'lqg'"):
        dmctrl.compare(RIG, ["none", "lqr"], duration=1)


def test_a_page_has_each_run_that_ran():
    dmctrl.compare(RIG, ["none", "replay", Damper, "none"], duration=0.2, plot="all.html")
    assert f"<title>none, {__name__}:Damper, none (4)</title>" in Path("all.html").read_text(encoding="utf-8")
    for controllers, cause in ((["replay"], "needs a plan"), (["none"] * 11, "holds 10 runs")):
        with pytest.raises(dmctrl.InputError, match=cause):
            dmctrl.compare(RIG, controllers, duration=0.2, plot="all.html")
    with pytest.raises(dmctrl.InputError, match=r"\.png, \.svg, \.pdf or \.html"):
        dmctrl.compare(RIG, duration=0.2, plot="all.gif")


def test_a_sweep_of_a_shaken_rig_tables_and_draws_its_mean_energy():
    keys = {"initial": None, "loads.fan": {"point": "tip", "tone": 5, "amplitude": 0.1}}
    rig = dmctrl.load_rig(
        RIG | {"model": RIG["model"] | {"modes": [RIG["model"]["modes"][0] | {"damping": 0.3}]}}, keys
    )
    vary = {"loads.fan.amplitude": [0.1, 0.2, "loud"]}
    *rows, failed = dmctrl.sweep(rig, "t.csv", vary=vary, controller="none", duration=2, jobs=1, plot="t.svg")["rows"]
    speeds = np.array([0.1, 0.2]) / (2 * 0.3 * OMEGA)
    assert [row["mean_energy"] for row in rows] == pytest.approx(speeds**2 / 2, rel=0.01)
    assert [row["rms.sensor.=rate"] for row in rows] == pytest.approx(speeds / np.sqrt(2), rel=0.01)
    assert (list(failed), failed["rms.force.coil"]) == (list(rows[0]), None)
    assert "mean energy over the last half" in Path("t.svg").read_text()
