from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from scipy.io import savemat, wavfile

import dmctrl
from dmctrl import InputError, identify_modes
from dmctrl.jobs.measured_files import load_recording
from helpers import cli, cli_json

RATE = 1000
T = np.arange(4000) / RATE
HERTZ, DAMPING = np.array([12.3, 47.0, 50.5, 180.0]), np.array([0.02, 0.004, 0.003, 0.01])
SHAPES = np.array([[1, 0.6], [0.7, -0.8], [0.5, 0.9], [-0.9, 0]])


def poles(hertz, damping):
    return 2 * np.pi * np.asarray(hertz) * (-damping + 1j * np.sqrt(1 - np.square(damping)))


def ring_down(t=T, hertz=HERTZ, damping=DAMPING, shapes=SHAPES):
    return np.exp(np.outer(t, poles(hertz, damping))).real @ shapes


def driven(force, shapes=SHAPES):
    """Each mode is q'' + 2 zeta w q' + w^2 q = w^2 force, with the force held between samples."""
    motions = []
    for w, zeta in zip(2 * np.pi * HERTZ, DAMPING, strict=True):
        numerator, denominator, _ = signal.cont2discrete(([w**2], [1, 2 * zeta * w, w**2]), 1 / RATE)
        motions.append(signal.lfilter(numerator[0], denominator, force))
    return np.column_stack(motions) @ shapes


def noisy(values, share=0.02):
    return values + 0.3 + share * values.std() * np.random.default_rng(0).normal(size=values.shape)


def saved(heading, *columns):
    np.savetxt("data.csv", np.column_stack(columns), "%.12g", ",", header=heading, comments="")
    return "data.csv"


def assert_modes(result, hertz=HERTZ, damping=DAMPING):
    """The shapes must agree too, so a spurious mode fails."""
    assert_allclose(result["frequencies_hz"], hertz, rtol=1e-3)
    assert_allclose(result["damping_ratios"], damping, rtol=0.05, atol=1e-6)


@pytest.mark.parametrize("share", [0, 0.05])
def test_a_ring_down(share):
    result = identify_modes(saved("t,a,b", T, noisy(ring_down(), share)))
    assert_modes(result)
    assert (result["kind"], result["rate_hz"], result["rows"], result["warnings"]) == ("ring-down", RATE, 4000, [])
    assert result["explained"] > 0.99


@pytest.mark.parametrize(("hertz", "damping"), [(25.0, 0.0), (1.6, 0.01), (30.0, 0.15), (490.0, 1e-3), (40, -2e-3)])
def test_one_mode_at_the_extremes(hertz, damping):
    result = identify_modes(saved("t,y", T, noisy(ring_down(T, [hertz], damping, [1]), 1e-3)))
    assert_modes(result, [hertz], [damping])
    assert any("grows" in warning for warning in result["warnings"]) == (damping < 0)


def test_a_wait_a_held_pluck_and_a_second_strike_are_left_out():
    held = np.tile(ring_down()[0], (700, 1))
    motion = np.vstack([held, ring_down(np.arange(6000) / RATE)[:3300], ring_down()[:1000]])
    result = identify_modes(saved("a,b", noisy(motion)), rate=RATE)
    assert_modes(result)
    assert 0.7 <= result["span_s"][0] < 0.72
    assert "struck again" in result["warnings"][0]


@pytest.mark.parametrize(
    "force",
    [
        np.convolve((T == 0.05) + 0.6 * (T == 2.1), [0.3, 1, 0.3], "same"),
        signal.chirp(T, 2, 4, 300),
        sum(np.cos(2 * np.pi * k * T + k**2) for k in range(1, 250, 3)),
    ],
    ids=["hammer", "chirp", "multisine"],
)
def test_a_driven_record_that_starts_plucked(force):
    motion = driven(force)
    result = identify_modes(saved("t,Hammer (N),a,b", T, force + 0.1, noisy(motion + motion.std() * ring_down())))
    assert_modes(result)
    assert (result["kind"], result["inputs"]) == ("input-output", ["Hammer"])


def test_two_inputs_in_a_matlab_file():
    forces = np.random.default_rng(1).normal(size=(2, len(T)))
    motion = driven(forces[0]) + driven(forces[1], SHAPES * [[1], [-1], [0.5], [2]])
    savemat("a.mat", {"fs": RATE, "u": forces, "y": noisy(motion)})
    assert_modes(identify_modes("a.mat", inputs=["u.1", "u.2"]))


@pytest.mark.parametrize("form", ["parts", "conjugate", "decibels", "swapped"])
def test_a_frequency_response(form):
    f = np.geomspace(1, 400, 1500) if form == "decibels" else np.arange(0, 400, 0.25)
    response = (HERTZ**2 / (HERTZ**2 - f[:, None] ** 2 + 2j * DAMPING * HERTZ * f[:, None])) @ SHAPES[:, 0]
    if form == "decibels":
        path = saved("w (rad/s),gain (dB),phase", 2 * np.pi * f, 20 * np.log10(abs(response)), np.angle(response, True))
    elif form == "swapped":
        path = saved("f,phase (deg),magnitude", f, np.angle(response, True), abs(response))
    else:
        path = saved("f,re,im", f, noisy(response.real), noisy(response.imag * (1 if form == "parts" else -1)))
    result = identify_modes(path, kind="frequency-response" if form == "decibels" else None)
    assert_modes(result)
    assert (result["rate_hz"], len(result["warnings"])) == (None, form == "conjugate")


def test_a_bent_backbone_curve_gives_one_mode_for_each_partial():
    t, partials = np.arange(32000) / 8000, np.arange(1, 6)
    # The pitch rises with the square of the amplitude, by 2 % at first.
    turns = 110 * (t + 0.02 * (1 - np.exp(-2 * t)) / 2)
    sound = np.exp(-t) * (np.sin(2 * np.pi * np.outer(turns, partials)) @ (1 / partials))
    wavfile.write("a.wav", 8000, np.int16(10000 * sound))
    result = identify_modes("a.wav")
    assert_allclose(result["frequencies_hz"], 110.3 * partials, rtol=2e-3)  # 110 (1 + 0.02 exp(-2 t)) near t = 1 s
    assert_allclose(2 * np.pi * np.multiply(result["frequencies_hz"], result["damping_ratios"]), 1, rtol=0.1)
    assert "pitch changes" in result["warnings"][0]
    assert_allclose(identify_modes("a.wav", start=2)["frequencies_hz"], 110 * partials, rtol=3e-4)


@pytest.mark.parametrize("memory", [0, 0.9, 1])
def test_noise_and_drift_have_no_modes(memory):
    for seed in range(4):
        noise = signal.lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(len(T), 2)), axis=0)
        result = identify_modes(saved("t,a,b", T, noise))
        assert result["frequencies_hz"] == []
        assert "no mode" in result["warnings"][-1]


def test_mains_hum_is_pointed_out():
    result = identify_modes(saved("t,y", T, noisy(ring_down()[:, 0] + 0.05 * np.sin(2 * np.pi * 60 * T))))
    assert result["warnings"] == ["60 Hz does not decay, and may be mains hum."]


def test_band_and_count():
    result = identify_modes(saved("t,a,b", T, noisy(ring_down())), band=(20, 300), modes=2)
    assert_modes(result, HERTZ[1:3], DAMPING[1:3])
    assert result["more_modes"]


def test_a_log_its_export_and_a_log_with_lost_samples_give_the_strings_modes():
    rig = dmctrl.load_rig("lab_string", {"sim.refine": 1})
    dmctrl.run(rig, controller="none", lockstep=True, duration=1, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    log.save_csv("run.csv")
    assert identify_modes("run.mcap") == identify_modes("run.csv")

    def thinned(signals):
        return {name: np.delete(values, [200, 611]) for name, values in signals.items()}

    lossy = replace(log, t=np.delete(log.t, [200, 611]), sensors=thinned(log.sensors), forces=thinned(log.forces))
    lossy.forces["left"][199] = np.nan  # the lost sample would have reported it
    recording = load_recording(lossy)
    assert (len(recording), list(recording.inputs)) == (len(log.t) - 1, ["left", "right"])
    assert np.isfinite(recording.inputs["left"]).all()
    for source in (log, lossy):
        assert_allclose(identify_modes(source, modes=6)["frequencies_hz"], rig.plant.modes().frequencies_hz[:6], 3e-3)


@pytest.mark.parametrize(
    ("heading", "values", "options", "message"),
    [
        ("t,y", 0 * T, {}, "constant"),
        ("t,y", np.sin(T), {"kind": "input-output"}, "--input"),
        ("t,y", np.sin(T), {"kind": "ringdown"}, "Did you mean 'ring-down'"),
        ("t,y", np.sin(T), {"band": (600, 700)}, "Widen the band"),
        ("t,y", np.sin(T), {"modes": 0}, "--modes"),
        ("f,y", np.sin(T), {}, "pairs of columns"),
        ("f,re,im", ring_down(), {"start": 1}, "takes no"),
        ("t" + ",y" * 33, np.tile(np.sin(T), (33, 1)).T, {}, "limits are 8 and 32"),
    ],
    ids=range(8),
)
def test_what_cannot_be_analysed_is_explained(heading, values, options, message):
    with pytest.raises(InputError, match=message):
        identify_modes(saved(heading, T, values), **options)


def test_the_command_draws_names_as_text_and_refuses_to_overwrite_its_input():
    path = saved(r"$\bad$,b", noisy(ring_down()))
    assert_modes(cli_json("identify", path, "--rate", RATE, "--response", 1, "--band", 5, 400, "--plot", "fit.svg"))
    assert r"$\bad$" in Path("fit.svg").read_text(encoding="utf-8")
    done = cli("identify", "fit.svg", "--plot", "fit.svg")
    assert (done.returncode, "overwrite" in done.stderr) == (2, True)
