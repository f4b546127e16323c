"""`control.type: fxlms`."""

import numpy as np
import pytest
from scipy import signal

import dmctrl
from dmctrl.control.controller import ControllerError
from dmctrl.jobs.running import run_in_process

PERIOD, OMEGA, RATIO = 4e-3, 2 * np.pi * 20, 0.02
TONE, NOISE = {"tone": 19, "amplitude": 0.3}, {"noise": [5, 60], "rms": 0.2}


def rig(load, keys=None):
    """The fan moves the mode as twice that force at the coil does."""
    mode = {"frequency": 20, "damping": RATIO, "shape": {"coil": 1, "fan": 2}}
    sections = {
        "actuators": {"coil": {"point": "coil", "limit": 2}},
        "sensors": {"eye": {"point": "coil", "range": 5e-3}, "reference": {"load": "fan", "range": 2}},
        "loads": {"fan": {"point": "fan", **load}},
        "control": {"type": "fxlms", "period": PERIOD},
    }
    return dmctrl.load_rig({"format": 1, "model": {"type": "modal", "step": PERIOD, "modes": [mode]}, **sections}, keys)


def by_hand(controller, seconds, hertz=19, applied=lambda t, force: force, gain=1, unseen=lambda t: 0):
    """A loop with no monitor, around SciPy's own model. Returns the readings, and the forces that were asked for."""
    A, B, C, *_ = signal.cont2discrete(signal.tf2ss([1], [1, 2 * RATIO * OMEGA, OMEGA**2]), PERIOD)
    state, asked, given, readings, load = np.zeros(2), [0.0, 0.0], [0.0], [], 0.0
    for index in range(round(seconds / PERIOD)):
        readings.append((C @ state).item())
        pending = np.reshape(asked[-2:], (2, 1))
        measurement = dmctrl.Measurement(index, np.array([readings[-1], load]), np.array(given[-1:]), pending)
        asked.append(controller.update(measurement)[0, 0])
        given.append(applied(index * PERIOD, asked[index]))
        load = 0.3 * np.sin(2 * np.pi * hertz * index * PERIOD)
        state = A @ state + B[:, 0] * (gain * given[-1] + 2 * load + unseen(index * PERIOD))
    return np.array(readings), np.array(asked)


def free_amplitude(hertz):
    """Under a newton at the fan."""
    return 2 / np.abs(OMEGA**2 - (2 * np.pi * hertz) ** 2 + 4j * np.pi * RATIO * OMEGA * hertz)


def test_it_cuts_a_tone_that_is_not_quite_the_stated_one_over_a_lossy_line():
    run = run_in_process(rig(TONE, {"sim.loads.fan.tone": 19.4, "sim.faults.drop": 0.01}), None, None, 7)
    assert run.rms["sensor.eye"] < 0.1 * 0.3 * free_amplitude(19.4) / np.sqrt(2)


def test_it_cuts_band_noise():
    free = 0.2 * np.sqrt(np.mean(free_amplitude(np.linspace(5, 60, 1000)) ** 2))
    assert run_in_process(rig(NOISE), None, None, 8).rms["sensor.eye"] < 0.4 * free


def test_leakage_leaves_its_share_of_a_tone():
    """The taps hold whole half cycles, so that the sine and the cosine converge alike."""
    readings = by_hand(rig(TONE, {"control.leakage": 0.25, "control.taps": 125}).feedback("fxlms"), 8)[0]
    assert np.abs(readings[-250:]).max() == pytest.approx(0.3 * free_amplitude(19) * 0.25 / 1.25, rel=0.03)


def test_its_stability_limit_is_that_of_the_analysis():
    """Beside a resonance that decays at the rate s a period, it is a step of 2 s."""
    for share, grows in ((0.7, False), (1.4, True)):
        keys = {"control.step_size": share * 2 * RATIO * OMEGA * PERIOD, "control.leakage": 0}
        controller = rig(TONE | {"tone": 17}, keys).feedback("fxlms")
        assert controller.loop.is_stable != grows
        readings = np.abs(by_hand(controller, 3, 17)[0])
        assert (readings[-100:].max() > readings[250:350].max()) == grows


@pytest.mark.parametrize("applied", [lambda t, force: force * (t > 4), lambda t, force: np.clip(force, -0.1, 0.1)])
def test_its_weights_do_not_wind_up_in_a_pause_or_at_a_limit(applied):
    """0.6 N cancels the load."""
    asked = by_hand(rig(TONE).feedback("fxlms"), 6, applied=applied)[1]
    assert np.abs(asked[-250:]).max() == pytest.approx(0.6, rel=0.03)
    assert np.abs(asked).max() < 0.75


def test_a_divergence_ends_the_run_but_a_load_that_it_cannot_see_does_not():
    with pytest.raises(ControllerError, match="'fxlms' diverges"):
        by_hand(rig(TONE).feedback("fxlms"), 20, gain=-1)
    readings = by_hand(rig(TONE).feedback("fxlms"), 12, unseen=lambda t: (t > 2) * 2 * np.sin(130 * t))[0]
    assert np.abs(readings[-250:]).max() == pytest.approx(free_amplitude(65 / np.pi), rel=0.5)


def test_it_warns_of_a_tone_that_a_resonance_may_cross():
    near, far = (rig(TONE | {"tone": hertz}, {"control.uncertainty": 0.15}).feedback("fxlms") for hertz in (19.5, 12))
    assert ("may diverge" in near.law.warnings[0], far.law.warnings) == (True, [])


@pytest.mark.parametrize(
    ("load", "keys", "message"),
    [
        (TONE, {"sensors.reference": None}, r"needs a sensor on a load .* \{load: fan, range: 1\}"),
        ({"expression": 1}, {}, "this load is constant"),
        (TONE, {"model.modes": [{"frequency": 20, "damping": 0, "shape": {"coil": 1, "fan": 2}}]}, "adds no damping"),
    ],
)
def test_a_mistake_is_named(load, keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        run_in_process(rig(load, keys), None, None, 1)
