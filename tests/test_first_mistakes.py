"""What a new user gets wrong when adapting an example, and what dmctrl says about it."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import dmctrl
from dmctrl.report import panels
from helpers import line_rig


def warned(rig, keys):
    return " ".join(dmctrl.check(dmctrl.load_rig(rig, keys))["warnings"])


def test_a_pluck_left_over_from_a_longer_string():
    assert (
        "is 57% of its peak at x = 1 m" in line_rig(initial={"displacement": "min(x/0.5, (1 - 0.6*x)/0.7)"}).warnings[0]
    )
    assert not line_rig(initial={"displacement": "x"}, model={"boundary": {"right": "free"}}).warnings
    assert not line_rig(initial={"displacement": "(1 - x)*x*log(x)"}).warnings


def test_a_pluck_in_millimetres():
    keys = {"initial.displacement": "2*sin(pi*x)", "sensors.left.trip": 3e-3, "control.type": "none"}
    assert "sensor 'left' reads" in warned("lab_string", keys)
    assert not warned("lab_string", keys | {"initial.displacement": "2e-3*sin(pi*x)"})


def test_a_period_too_long_for_the_fundamental():
    keys = {"model.grid.nodes": 11, "control.period": 0.01, "control.horizon": 10}
    assert "has only 4.9 samples" in warned("lab_string", keys)


def test_a_parameter_under_another_name():
    with pytest.raises(dmctrl.InputError, match=r"parameters\.T: .* Did you mean 'N'\? That has no value"):
        line_rig(parameters={"rho": 1, "T": 1})


def test_another_file_in_place_of_the_rig(sim2_plan_file):
    dmctrl.init_rig("lab_string", "wire.yaml")
    log = Path(__file__).with_name("fixtures") / "log-1.mcap"
    for given, message in ((sim2_plan_file, "this is a plan"), (log, "this is a log"), ("wire.yml", "'wire.yaml'")):
        with pytest.raises(dmctrl.InputError, match=message):
            dmctrl.load_rig(given)


def test_an_update_that_returns_nothing_or_complex_numbers():
    class Forgetful:
        def update(self, measurement):
            pass

    class Complex:
        def update(self, measurement):
            return 1j * measurement.sensors

    assert "in 20 of 20 ticks" in dmctrl.run_lockstep("lab_string", Forgetful, duration=0.02).result["warnings"][0]
    for controller, message in ((Forgetful, "not None"), (Complex, "complex")):
        with pytest.raises(dmctrl.FaultError, match=message):
            dmctrl.run_lockstep("lab_string", controller, duration=0.5)


def test_an_alias_is_not_passed_off_as_a_mode():
    """Mode 3 is at 1.5 Hz, past half the sample rate."""
    channels = {"actuators": {"a": {"at": 0.1, "limit": 1}}, "sensors": {"s": {"at": 0.1, "range": 2, "noise": 1e-3}}}
    start = {"displacement": "sin(pi*x) + sin(3*pi*x)"}
    rig = line_rig(model={"damping": {"mass": 0.02}}, initial=start, control={"period": 0.44}, **channels)
    found = dmctrl.identify_modes(dmctrl.run_lockstep(rig, "none", duration=150))
    np.testing.assert_allclose(found["frequencies_hz"], [0.5, 1 / 0.44 - 1.5], rtol=0.01)
    assert ["alias of the model's mode 3" in each for each in found["warnings"]] == [True]


@pytest.mark.parametrize(("seconds", "title"), [(0.1, "Displacement"), (2, "Displacement, up to 0.123 s")])
def test_a_surface_shows_only_the_cycles_that_it_can_resolve(seconds, title):
    t, x = np.arange(0, seconds, 1e-4), np.linspace(0, 1, 5)
    axes = Figure().add_subplot(projection="3d")
    panels.surface(axes, t, x, np.outer(np.cos(200 * np.pi * t), np.sin(np.pi * x)))
    assert axes.get_title("left") == title
