"""`control.adapt` on small modal rigs. The continuous string is in runtime/test_drifting_and_shaken_rigs.py."""

import numpy as np
import pytest

import dmctrl
from dmctrl.control.adaptation.likelihood import Resolvent
from dmctrl.control.compensator import Compensator
from dmctrl.control.controller import Measurement
from dmctrl.jobs.running import run_in_process
from helpers import line_rig, pendulum

MODES = [
    {"frequency": "f", "damping": 0.004, "shape": {"coil": 1.9, "probe": 2.4}},
    {"frequency": "2.6*f", "damping": 0.004, "shape": {"coil": -2.2, "probe": 1.3}},
]
PANEL = {
    "format": 1,
    "model": {"type": "modal", "step": 2e-3, "parameters": {"f": 12}, "modes": MODES},
    "initial": {"displacement": {"probe": 1e-3}},
    "actuators": {"coil": {"point": "coil", "limit": 1}},
    "sensors": {"probe": {"point": "probe", "range": 5e-3, "noise": 1e-6}},
    "control": {"type": "lqg"},
}


def panel(**keys):
    return dmctrl.load_rig(PANEL, keys)


@pytest.mark.parametrize(
    ("adapt", "estimates"),
    [(None, {"stiffness": 0.9**2}), ({"parameters": ["f"], "range": 0.15}, {"f": 10.8}), (False, {})],
)
def test_the_estimate_is_of_the_stiffness_or_of_the_named_parameter(adapt, estimates):
    result = run_in_process(panel(**{"control.adapt": adapt, "sim.parameters.f": 10.8}), None, None, 1.0)
    assert result.estimates == pytest.approx(estimates, rel=5e-3)


def test_a_mass_is_estimated_with_the_gain_that_it_changes():
    channel = {"at": 0.23, "width": 0.05}
    rig = line_rig(
        nodes=21,
        step=0.01,
        model={"damping": {"mass": 0.03, "stiffness": 1e-3}},
        initial={"displacement": "0.01*min(x/0.3, (1 - x)/0.7)"},
        actuators={"coil": channel | {"limit": 0.1}},
        sensors={"eye": channel | {"range": 0.05}},
        control={"period": 0.04, "modes": 6, "cost": {"type": "energy", "c": 30}, "adapt": {"parameters": ["rho"]}},
        sim={"parameters": {"rho": 1.2}},
    )
    assert run_in_process(rig, "lqg", None, 12.0).estimates == pytest.approx({"rho": 1.2}, rel=0.01)


def test_check_gives_the_range_that_is_covered():
    assert dmctrl.check(panel())["adaptation"] == {"parameters": ["stiffness"], "range": [0.7, 1.3]}
    assert dmctrl.check(panel(**{"control.adapt": "false"}))["adaptation"] is None


def test_the_force_does_not_jump_when_the_design_changes():
    """Beside a twin that does not adapt, and is given the same free vibration of a stiffer rig."""
    adapting, fixed = (
        Compensator(dmctrl.Kalman(plant := panel().plant), dmctrl.Lqr(plant, adapt=on)) for on in (True, False)
    )
    gaps = []
    for index in range(200):
        phase = 2 * np.pi * 12 * 1.1 * 2e-3 * index
        readings = 1e-3 * np.exp(-0.004 * phase) * np.cos([phase])
        measurement = Measurement(index, readings, np.zeros(1), np.zeros((2, 1)))
        gaps.append((adapting.update(measurement) - fixed.update(measurement))[0, 0])
        if adapting.estimates["stiffness"] == 1:
            assert gaps.pop() == 0
    assert adapting.estimates["stiffness"] == pytest.approx(1.21, rel=0.01)
    assert gaps[0] == 0
    assert np.abs(np.diff(gaps)).max() < 0.4 * np.abs(gaps).max()  # a cycle has 38 samples


@pytest.mark.parametrize(
    ("adapt", "message"),
    [
        ({"parameters": ["F"]}, r"control\.adapt\.parameters: 'F' is none of model\.parameters\. Did you mean 'f'"),
        ({"range": 30}, r"control\.adapt\.range: .* Give at most 0\.6"),
        ("often", "neither true nor false"),
    ],
)
def test_a_mistake_is_named(adapt, message):
    with pytest.raises(dmctrl.InputError, match=message):
        run_in_process(panel(**{"control.adapt": adapt}), None, None, 0.01)


def test_it_is_refused_where_it_cannot_work():
    channels = {
        "actuators": {"motor": {"joint": "hinge", "limit": 1}},
        "sensors": {"eye": {"joint": "hinge", "range": 1}},
    }
    with pytest.raises(dmctrl.InputError, match="not for a linkage"):
        pendulum(**channels, control={"adapt": True}).feedback("lqg")


@pytest.mark.parametrize("hertz", [5.3, 11.3, 12.9])
def test_the_first_estimate_comes_from_the_first_two_cycles_at_any_sample_rate(hertz):
    keys = {"model.parameters.f": hertz, "sim.parameters.f": 0.87 * hertz, "control.cost": {"type": "energy", "c": 10}}
    assert run_in_process(panel(**keys), None, None, 2.3 / hertz).estimates["stiffness"] == pytest.approx(
        0.87**2, rel=0.01
    )


def test_the_resolvent_of_a_rigid_body_behind_equal_lags():
    model = dmctrl.LinearSystem(np.diag([1, 1, 0.1, 0.1]) + np.eye(4, k=1), np.ones((4, 1)), np.eye(2, 4))
    z = np.exp([0.01j, 1j, 2j])
    np.testing.assert_allclose(
        Resolvent(model).at(z), model.C @ np.linalg.inv(z[:, None, None] * np.eye(4) - model.A), atol=1e-9
    )
