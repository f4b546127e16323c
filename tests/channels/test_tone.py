"""A tone under `loads`, against the steady responses of an oscillator, a string and a pendulum."""

import numpy as np
import pytest

import dmctrl
from dmctrl.jobs.running import run_in_process
from helpers import column, pendulum

OMEGA, RATIO = 2 * np.pi * 20, 0.05
OSCILLATOR = {
    "format": 1,
    "model": {"type": "modal", "step": 1e-4, "modes": [{"frequency": 20, "damping": RATIO, "shape": {"p": 1}}]},
    "actuators": {"coil": {"point": "p", "limit": 1}},
    "sensors": {"eye": {"point": "p", "range": 1e-3}},
    "loads": {"fan": {"point": "p", "tone": [13, 31], "amplitude": [0.2, 0.5]}},
}


def steady(t, *tones):
    omegas, amplitudes = np.array(tones).T * [[2 * np.pi], [1]]
    return (np.exp(1j * np.outer(t, omegas)) @ (amplitudes / (OMEGA**2 - omegas**2 + 2j * RATIO * OMEGA * omegas))).imag


def test_simulate_reaches_the_steady_response_and_accounts_for_the_work():
    motion = dmctrl.simulate(OSCILLATOR, 2.0)
    np.testing.assert_allclose(motion.q[-2000:, 0], steady(motion.t[-2000:], (13, 0.2), (31, 0.5)), atol=1e-8)
    audit = motion.energy_audit
    assert abs(audit["residual"]) < 1e-9 * audit["disturbances"]
    assert audit["disturbances"] == pytest.approx(audit["dissipated"] + audit["stored"])


@pytest.mark.parametrize(
    ("keys", "tones"),
    [
        ({}, [(13, 0.2), (31, 0.5)]),
        ({"sim.loads.fan.tone": [15, 31]}, [(15, 0.2), (31, 0.5)]),
        ({"sim.loads.pump": {"point": "p", "tone": 7, "amplitude": 1}}, [(13, 0.2), (31, 0.5), (7, 1)]),
    ],
)
def test_the_simulated_rig_gets_the_stated_the_changed_and_the_unstated_tones(keys, tones):
    log = dmctrl.run_lockstep(dmctrl.load_rig(OSCILLATOR, keys), "none", duration=2)
    np.testing.assert_allclose(log.sensors["eye"][-200:], steady(log.t[-200:] + 5e-5, *tones), atol=4e-8)


def test_under_feedback_a_tone_on_the_strings_fundamental_is_suppressed():
    fan = {"at": 0.37, "tone": 20.41, "amplitude": 1e-3}
    rig = dmctrl.load_rig("lab_string", {"initial": None, "loads.fan": fan})
    controlled, free = (run_in_process(rig, name, None, 3.0).energy_audit for name in ("mpc", "none"))
    decay = (0.25 + 2e-6 * (2 * np.pi * 20.41) ** 2) / 2
    speed = 1e-3 * np.sqrt(2 / 6e-3) * np.sin(0.37 * np.pi) / (2 * decay) * -np.expm1(-3 * decay)
    assert free["stored"] == pytest.approx(speed**2 / 2, rel=0.02)
    assert controlled["stored"] < 0.02 * free["stored"]


def test_a_load_is_an_input_of_the_linearisation_and_holds_no_pose():
    keys = {"actuators": {"motor": {"joint": "hinge"}}, "control": {"pose": {"hinge": 0.5}}}
    rig = pendulum(**keys, loads={"wind": {"point": "P", "direction": [1, 0], "tone": 2, "amplitude": 1}})
    model = rig.plant.linearize()
    assert (model.inputs, model.states[:2]) == (["force.motor", "load.wind"], ["hinge", "hinge_t"])
    np.testing.assert_allclose(model.B[1] / rig.period, [3, 3 * np.cos(0.5)], rtol=1e-4)


def test_a_tone_on_a_joint_is_a_torque():
    motion = dmctrl.simulate(
        pendulum(0.005, {"damping": 2}, loads={"m": {"joint": "hinge", "tone": 1, "amplitude": 0.01}}), 6
    )
    expected = 0.01 / abs(4.905 - 4 * np.pi**2 / 3 + 4j * np.pi)
    assert np.abs(column(motion, "hinge")[-200:]).max() == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loads.fan.tone": [13, 600]}, r"loads\.fan\.tone: 600 Hz is not below half the sample rate, 500 Hz"),
        ({"loads.fan.amplitude": [1, 2, 3]}, "there are 3 amplitudes for 2"),
        ({"loads.fan.amplitude": None}, r"loads\.fan\.amplitude: this key is required"),
        ({"loads.fan.tone": None}, r"loads\.fan: give it one signal\. Choose from: tone"),
        ({"loads.fan.tone": "13 Hz"}, r"loads\.fan\.tone\.0: '13 Hz' is not a number"),
        ({"sim.loads.pump.tone": 5}, r"sim\.loads\.pump\.amplitude: this key is required"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        run_in_process(dmctrl.load_rig(OSCILLATOR, keys), "none", None, 0.01)
