"""Band noise, expressions and files as loads, and what `sim.loads` makes of them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, signal

import dmctrl
from dmctrl.jobs.running import run_in_process

OMEGA, RATIO = 2 * np.pi * 20, 0.2
SINE = "0.5*sin(2*pi*13*t)"


def oscillator(keys=None, **load):
    """A mass of 1 kg."""
    model = {"type": "modal", "step": 5e-4, "modes": [{"frequency": 20, "damping": RATIO, "shape": {"p": 1}}]}
    sections = {"sensors": {"eye": {"point": "p", "range": 2e-4}}, "loads": {"fan": {"point": "p", **load}}}
    return dmctrl.load_rig({"format": 1, "model": model, **sections}, keys)


def table(t, values, heading="t (s),fan (N)"):
    np.savetxt("fan.csv", np.column_stack([t, values]), delimiter=",", header=heading, comments="")
    return "fan.csv"


def gain(hertz):
    return 1 / abs(OMEGA**2 - (2 * np.pi * hertz) ** 2 + 4j * np.pi * RATIO * OMEGA * hertz)


def test_band_noise_is_gaussian_and_flat_within_its_band():
    values = oscillator(noise=[30, 90], rms=2).plant.signals["fan"](np.arange(400_000) / 1000)
    hertz, density = signal.welch(values, 1000, nperseg=500, detrend=False)
    np.testing.assert_allclose(density[(hertz > 34) & (hertz < 86)], 4 / 60, rtol=0.12)
    assert density[(hertz < 20) | (hertz > 100)].max() < 1e-4 * 4 / 60
    assert (values.std(), (values**4).mean()) == pytest.approx((2, 3 * 2**4), rel=0.04)


def test_the_response_to_noise_has_the_variance_of_its_spectrum_and_follows_the_seed():
    expected = np.sqrt(integrate.quad(lambda hertz: gain(hertz) ** 2 * 0.25 / 35, 5, 40)[0])
    assert dmctrl.simulate(oscillator(noise=[5, 40], rms=0.5), 20).q.std() == pytest.approx(expected, rel=0.07)
    rigs = (oscillator({"sim.seed": seed}, noise=[5, 40], rms=0.5) for seed in (1, 1, 2))
    first, again, other = (run_in_process(rig, "none", None, 0.1).mean_energy for rig in rigs)
    assert first == again != other


def test_a_step_gives_the_textbook_response():
    motion = dmctrl.simulate(oscillator({"model.parameters.F": 3}, expression="F*(1 + sign(t - 0.10025))/2"), 0.4)
    t, damped = np.maximum(motion.t - 0.10025, 0), OMEGA * np.sqrt(1 - RATIO**2)
    swing = np.exp(-RATIO * OMEGA * t) * (np.cos(damped * t) + RATIO * OMEGA / damped * np.sin(damped * t))
    np.testing.assert_allclose(motion.q[:, 0] * OMEGA**2 / 3, 1 - swing, atol=2e-3)
    assert motion.energy_drift < 1e-12


def test_a_file_is_read_in_its_units_and_sets_the_length():
    t = np.linspace(0, 1, 2001)
    rig = oscillator(file=table(1e3 * t, 500 * np.sin(2 * np.pi * 13 * t), "time (ms),fan (mN)"))
    motion, run = dmctrl.simulate(rig), run_in_process(rig, "none", None, None)
    assert (motion.t[-1], run.ticks) == (pytest.approx(1), 1000)
    assert np.abs(motion.q[1000:]).max() == pytest.approx(0.5 * gain(13), rel=2e-3)
    assert run.rms["sensor.eye"] == pytest.approx(0.5 * gain(13) / np.sqrt(2), rel=0.01)


def test_the_spectrum_of_an_expression_or_a_file_is_its_tone_or_its_band():
    t = np.arange(8000) / 1000
    for load in ({"expression": SINE}, {"file": table(t, 0.5 * np.sin(2 * np.pi * 13 * t))}):
        spectrum = oscillator(**load).plant.signals["fan"].spectrum
        np.testing.assert_allclose([spectrum.tones_hz, spectrum.amplitudes], [[13], [0.5]], rtol=2e-3)
    noise = signal.sosfilt(signal.butter(8, [40, 120], "band", fs=1000, output="sos"), np.cos(np.arange(8000.0) ** 2))
    spectrum = oscillator(file=table(t, noise)).plant.signals["fan"].spectrum
    np.testing.assert_allclose([*spectrum.band_hz, spectrum.rms], [44, 116, noise.std()], rtol=0.05)


@pytest.mark.parametrize(
    ("override", "amplitude"),
    [
        ({"expression": SINE}, 0.5 * gain(13)),
        ({"amplitude": 0.2}, 0.2 * gain(30)),
        ({"kind": "base", "amplitude": 0.4}, 0.4 * gain(30)),
        ({"enabled": False}, 0),
    ],
)
def test_the_simulator_takes_another_signal_or_none(override, amplitude):
    mode = {"frequency": 20, "damping": RATIO, "shape": {"p": 1}, "participation": 1}
    run = run_in_process(
        oscillator({"sim.loads.fan": override, "model.modes": [mode]}, tone=30, amplitude=1), "none", None, 1
    )
    assert run.rms["sensor.eye"] == pytest.approx(amplitude / np.sqrt(2), rel=0.01)


JOBS = {
    "simulate": lambda rig: dmctrl.simulate(rig, 2),
    "plan": lambda rig: dmctrl.plan(dmctrl.load_rig(rig.resolved(), {"plan.steps": 4001, "actuators.a.point": "p"})),
    "run": lambda rig: run_in_process(rig, "none", None, 2),
    "sim": lambda rig: dmctrl.serve(rig, "port", 2),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_load_that_does_not_last_is_refused(job):
    with pytest.raises(dmctrl.InputError, match=r"loads\.fan: .*fan\.csv: it ends at 1 s, and 2 s are needed"):
        JOBS[job](oscillator(file=table([0, 0.5, 1], [0, 1, 0])))
    with pytest.raises(dmctrl.InputError, match=r"loads\.fan: .* is not finite at t = 1\.50"):
        JOBS[job](oscillator(expression="sqrt(1.5 - t)"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,fan\n0,0\n1,nan\n2,0\n", "row 2 of 'fan' is empty or not finite"),
        ("t,fan\n0,0\n1,1\n1,0\n", "the time does not rise at row 3"),
        ("t,a,b\n0,0,0\n1,1,1\n", "2 columns beside the time"),
        ("t\n0\n1\n", "no column of numbers beside the time"),
        ("t,fan (m)\n0,0\n1,1\n", "not a known unit for a value in N"),
        ("t,fan\n" + "".join(f"{k / 5000},{np.sin(k)}\n" for k in range(5000)), "not below half the sample rate"),
    ],
    ids=["nan", "time", "columns", "none", "unit", "nyquist"],
)
def test_a_bad_file_is_refused_with_its_cause(text, message):
    Path("fan.csv").write_text(text)
    with pytest.raises(dmctrl.InputError, match=rf"loads\.fan\.file: .*{message}"):
        oscillator(file="fan.csv")


@pytest.mark.parametrize(
    ("load", "keys", "message"),
    [
        ({"noise": [40, 5], "rms": 1}, {}, "is no band"),
        ({"noise": [5, 600], "rms": 1}, {}, "600 Hz is not below half the sample rate"),
        ({"expression": "sin(2*pi*700*t)"}, {}, "not below half the sample rate"),
        ({"expression": SINE, "rms": 1}, {}, "it goes with 'noise'"),
        ({"expression": SINE}, {"sim.loads.fun.enabled": False}, "no such load. Did you mean 'fan'"),
    ],
)
def test_a_mistake_is_named(load, keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        run_in_process(oscillator(keys, **load), "none", None, 0.01)
