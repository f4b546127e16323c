"""Sensitivity peaks and disk margins, against python-control on a loop that it closes itself."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import control
import dmctrl
from dmctrl.control.disk_margins import LoopSensitivity
from dmctrl.control.stability import FullLoop
from helpers import cli

# The second mode is so lightly damped, and so weakly reached, that its peak in S is 0.01 Hz wide.
MODES = [(20, 0.01, [2.0, 1.0], [2.0, 0.6]), (61, 2e-4, [0.3, 0.1], [-0.05, 0.02])]
RIG = {
    "format": 1,
    "model": {
        "type": "modal",
        "step": 1e-3,
        "modes": [
            {"frequency": hertz, "damping": ratio, "shape": dict(zip("abcd", pushed + read, strict=True))}
            for hertz, ratio, pushed, read in MODES
        ],
    },
    "actuators": {name: {"point": name, "limit": 1} for name in "ab"},
    "sensors": {name: {"point": name, "kind": "velocity", "range": 1} for name in "cd"},
    "control": {"period": 1e-3, "delay": 1},
}
GAIN = np.array([[8.0, 1.0], [-2.0, 12.0]])


class Damper:
    def update(self, measurement):
        return -GAIN @ measurement.sensors

    def linearize(self):
        return dmctrl.LinearSystem(np.zeros((0, 0)), np.zeros((0, 2)), np.zeros((2, 0)), -GAIN)


@pytest.fixture(scope="module")
def loops():
    """L at the actuators, and at the sensors."""
    modes = []
    for hertz, ratio, pushed, read in MODES:
        omega = 2 * np.pi * hertz
        modes.append(control.ss([[0, 1], [-(omega**2), -2 * ratio * omega]], [[0, 0], pushed], np.c_[[0, 0], read], 0))
    plant = control.c2d(modes[0] + modes[1], 1e-3) * control.ss(np.zeros((2, 2)), np.eye(2), np.eye(2), 0, 1e-3)
    return {"force.a": GAIN * plant, "sensor.c": plant * GAIN}


@pytest.fixture(scope="module")
def margins():
    return dmctrl.check(RIG, controller=Damper())["margins"]


def first_channel(loop):
    """With the second one closed."""
    return control.feedback(loop, np.diag([0.0, 1.0]))[0, 0]


OMEGAS = 2 * np.pi * np.union1d(np.linspace(1, 499.9, 5000), np.linspace(60.9, 61.1, 2000))


@pytest.mark.parametrize("channel", ["force.a", "sensor.c"])
def test_one_loop_at_a_time_agrees_with_python_control(loops, margins, channel):
    loop = first_channel(loops[channel])
    sensitivity = np.abs(1 / (1 + loop(np.exp(1e-3j * OMEGAS))))
    peak, disk = margins["sensitivity_peaks"][channel], margins["disk_margins"][channel]
    assert peak["peak"] == pytest.approx(sensitivity.max(), rel=1e-3)
    assert peak["frequency_hz"] == pytest.approx(OMEGAS[sensitivity.argmax()] / (2 * np.pi), abs=0.1)
    size, gain_db, phase_deg = control.disk_margins(loop, OMEGAS)
    assert [disk["size"], disk["phase_deg"]] == pytest.approx([size, phase_deg], rel=1e-3)
    assert 20 * np.log10(disk["gain"]) == pytest.approx([-gain_db, gain_db], rel=2e-3)


def test_the_margin_of_all_actuators_is_the_structured_singular_values(loops, margins):
    """For two complex blocks that is the largest spectral radius under a relative turn."""
    balanced = np.linalg.inv(np.eye(2) + loops["force.a"](np.exp(1e-3j * OMEGAS)).transpose(2, 0, 1)) - np.eye(2) / 2
    mu = max(np.abs(np.linalg.eigvals(balanced * [1, np.exp(1j * turn)])).max() for turn in np.arange(0, 6.3, 0.2))
    assert margins["disk_margins"]["actuators"]["size"] == pytest.approx(1 / mu, rel=5e-3)


def test_the_plotted_loop_gain_is_the_loops_own(loops):
    drawn = LoopSensitivity(FullLoop(dmctrl.load_rig(RIG).plant, Damper().linearize())).loop_gain()
    truth = first_channel(loops["force.a"])(np.exp(2e-3j * np.pi * drawn["frequency_hz"]))
    np.testing.assert_allclose(drawn["by_channel"]["force.a"], truth, rtol=5e-3, atol=1e-4)


def test_check_says_and_draws_them():
    Path("rig.yaml").write_text(yaml.safe_dump(RIG))
    done = cli("check", "rig.yaml", "--controller", "lqg", "--set", "control.cost.type=energy", "--plot", "check.svg")
    assert "The sensitivity peaks at" in done.stdout
    assert "The smallest disk margin is" in done.stdout
    assert "Nyquist plot" in Path("check.svg").read_text()
