"""`model.type: modal`, against the closed forms of modal analysis."""

from pathlib import Path

import continuous_rigs as rigs
import numpy as np
import pytest
from outside_device import serial_port

import dmctrl

PANEL = Path(__file__).parents[1] / "fixtures/modal-1.yaml"
OMEGAS, RATIOS = 2 * np.pi * np.array([23.1, 58.7, 96.0]), np.array([0.006, 0.004, 0.008])
COIL, PROBE = np.array([1.9, -2.2, 1.0]), np.array([2.4, 1.3, -2.6])
NO_LAGS = {"actuators.push.bandwidth": None, "sensors.eye.bandwidth": None}


def test_check_gives_back_its_modes():
    checked = dmctrl.check(PANEL)
    np.testing.assert_allclose(checked["frequencies_hz"], OMEGAS / (2 * np.pi))
    np.testing.assert_allclose(checked["damping_ratios"], RATIOS)


def test_the_design_models_step_response_is_the_sum_over_the_modes():
    model = dmctrl.load_rig(PANEL, NO_LAGS).plant.linearize(modes=3)
    state, readings = np.zeros(len(model.A)), []
    for _ in range(200):
        readings.append(model.C @ (state := model.A @ state + model.B[:, 0]))
    t, damped = model.period * np.arange(1, 201)[:, None], OMEGAS * np.sqrt(1 - RATIOS**2)
    swings = np.exp(-RATIOS * OMEGAS * t) * (np.cos(damped * t) + RATIOS * OMEGAS / damped * np.sin(damped * t))
    np.testing.assert_allclose(np.ravel(readings), (1 - swings) @ (COIL * PROBE / OMEGAS**2), atol=1e-10)


def test_a_coarse_step_keeps_each_modes_frequency_and_decay():
    poles = np.linalg.eigvals(dmctrl.load_rig(PANEL, {"model.step": 2e-3}).plant.linearize().A)
    rates = np.log(poles[poles.imag > 0]) / 2e-3
    rates = rates[rates.imag.argsort()]
    np.testing.assert_allclose(rates.imag, OMEGAS, rtol=1e-4)
    np.testing.assert_allclose(-rates.real, RATIOS * OMEGAS, rtol=1e-3)


def test_a_displacement_is_a_pluck_and_a_velocity_a_blow():
    pluck = dmctrl.simulate(dmctrl.load_rig(PANEL, {"model.step": 1e-6}), 1e-5).energy[0]
    assert pluck == pytest.approx(1e-6 / 2 / (PROBE**2 / OMEGAS**2).sum(), rel=1e-4)
    blow = dmctrl.load_rig(PANEL, {"model.step": 1e-6, "initial": {"velocity": {"coil": 0.1}}})
    assert dmctrl.simulate(blow, 1e-5).energy[0] == pytest.approx(0.01 / 2 / (COIL**2).sum(), rel=1e-4)


def test_twelve_measured_modes_quiet_a_continuous_string():
    structure, keys = rigs.string(), dmctrl.load_rig("lab_string").resolved()
    omegas, shapes = structure.omegas[:12], structure.shapes(np.array([0.04, 0.92]))[:12]
    modes = [
        {
            "frequency": omega / (2 * np.pi),
            "damping": (0.25 / omega + 2e-6 * omega) / 2,
            "shape": dict(zip("lr", shape, strict=True)),
        }
        for omega, shape in zip(omegas.tolist(), shapes.tolist(), strict=True)
    ]
    places = {
        f"{kind}.{side}.{key}": value
        for kind in ("actuators", "sensors")
        for side in ("left", "right")
        for key, value in (("at", None), ("point", side[0]))
    }
    rig = dmctrl.load_rig(
        keys, {"model": {"type": "modal", "step": 1e-3, "modes": modes}, "initial": None, "link.watchdog": 5} | places
    )
    with serial_port(string := rigs.Rig(structure)) as port:
        dmctrl.run(rig, port=port, duration=3, log="run.mcap")
    assert string.energies[-1] < 0.01 * string.energies[0]


def test_a_fit_finds_a_parameter():
    dmctrl.run_lockstep(
        dmctrl.load_rig(PANEL, {"sim.parameters.warmth": 0.93, "model.step": 1e-4}),
        "excite",
        duration=3,
        log="run.mcap",
    )
    fitted = dmctrl.fit_rig(dmctrl.load_rig(PANEL, {"model.step": 1e-4}), "run.mcap", fit=["warmth"])["fitted"]
    assert fitted["model.parameters.warmth"]["value"] == pytest.approx(0.93, rel=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.modes.1.shape": {"coil": 1, "fan": 1}}, r"modes\.1\.shape: it lacks the point 'probe'"),
        ({"model.modes.1.shape": {"coil": 0, "fan": 0, "probe": 0}}, "it moves no point"),
        ({"model.modes.2.damping": 2}, r"modes\.2\.damping: it is 2\. .* not a percentage"),
        ({"model.modes.0.frequency": "-warmth"}, r"modes\.0\.frequency: it is -1"),
        ({"model.modes.0.frequency": "warmht"}, r"modes\.0\.frequency: .*warmth"),
        ({"model.parameters.spare": 1}, "no expression uses this parameter"),
        ({"sensors.eye.point": "prob"}, r"sensors\.eye\.point: .*Did you mean 'probe'"),
        ({"sensors.eye.point": 2}, r"sensors\.eye\.point: 2 stands where a name .* in quotes"),
        ({"sensors.eye.kind": "strain"}, "a modal model has no shakers or strain gauges"),
        ({"initial.displacement": "sin(x)"}, "give a number for each point"),
        ({"model.type": "modl"}, "Did you mean 'modal'"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.load_rig(PANEL, keys)
