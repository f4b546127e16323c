"""`control.type: ppf`."""

import continuous_rigs as rigs
import numpy as np
import pytest
import real_rigs

import dmctrl
from helpers import slider

KEYS = {"type": "ppf", "filters": 1, "filter_damping": 0.3, "added_damping": 0.005}


def oscillator(control, **sensor):
    """20 Hz, with a damping ratio of 0.001."""
    model = {"type": "modal", "step": 1e-3, "modes": [{"frequency": 20, "damping": 0.001, "shape": {"p": 1}}]}
    channels = {"actuators": {"a": {"point": "p", "limit": 1}}, "sensors": {"s": {"point": "p", "range": 1, **sensor}}}
    return dmctrl.load_rig({"format": 1, "model": model, **channels, "control": KEYS | control})


def test_with_no_delay_it_is_the_classical_filter():
    rig = dmctrl.load_rig(
        oscillator({"delay": 0, "filter_damping": 0.05}),
        {"model.step": 1e-5, "control.period": 1e-5, "link.baud": 10**9},
    )
    law, omega = rig.feedback("ppf").linearize(), 40 * np.pi
    for s in 1j * omega * np.array([0.9, 1, 1.1]):
        gain = law.C @ np.linalg.solve(np.exp(s * 1e-5) * np.eye(2) - law.A, law.B) + law.D
        classical = 4 * 0.005 * 0.05 * omega**4 / (s**2 + 0.1 * omega * s + omega**2)
        assert gain.item() == pytest.approx(classical, rel=0.05)


@pytest.mark.parametrize(
    ("control", "sensor"), [({"delay": 1}, {}), ({"delay": 12}, {"bandwidth": 15}), ({}, {"kind": "acceleration"})]
)
def test_it_adds_the_damping_that_is_asked_whatever_the_lag(control, sensor):
    poles = np.log(dmctrl.state_space(oscillator(control, **sensor), closed_loop=True).poles() + 1e-300j)
    assert -poles.real.max() / (0.04 * np.pi) == pytest.approx(0.006, rel=0.04)


@pytest.mark.parametrize(
    ("name", "structure"), [("string", rigs.string(1.04, 3e-4)), ("cantilever", rigs.cantilever(0.96))]
)
def test_with_no_keys_it_damps_a_continuous_structure(name, structure):
    outcome = real_rigs.run(name, rigs.Rig(structure), 1.2, controller="ppf")
    assert outcome.result.stop_reason == "completed"
    assert outcome.rig.energies[-1] < 0.02 * outcome.rig.uncontrolled().energies[-1]
    assert max(outcome.rig.energies) < 1.2 * outcome.rig.energies[0]


def test_too_much_gain_and_a_rig_with_no_mode_are_refused():
    with pytest.raises(dmctrl.NoSolutionError, match="this PPF is unstable"):
        dmctrl.run_lockstep(oscillator({"added_damping": 1, "filter_damping": 0.9, "delay": 0}), duration=1)
    channels = {"actuators": {"a": {"joint": "slide", "limit": 1}}, "sensors": {"s": {"joint": "slide", "range": 1}}}
    with pytest.raises(dmctrl.InputError, match="needs a mode that vibrates"):
        dmctrl.run_lockstep(slider(**channels), "ppf", duration=1)
