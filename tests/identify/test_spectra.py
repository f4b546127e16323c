"""Spectra with no phase, Bode tables with a reference, hammers that ring, and the stabilisation diagram."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from dmctrl import identify_modes
from dmctrl.identify.spectra import of_signals
from dmctrl.identify.stabilisation import stabilisation

HERTZ, DAMPING, RATE = np.array([31.0, 118.0]), np.array([0.03, 0.015]), 512
POLES = 2 * np.pi * HERTZ * (-DAMPING + 1j * np.sqrt(1 - DAMPING**2))
F = np.arange(1, 500) / 2
RESPONSE = (HERTZ**2 / (HERTZ**2 - F[:, None] ** 2 + 2j * DAMPING * HERTZ * F[:, None])) @ [1, -0.4]


def modes_of(heading, *columns, rtol=(2e-3, 0.1), **options):
    np.savetxt("data.csv", np.column_stack(columns), "%.9g", ",", header=heading, comments="", encoding="utf-8")
    result = identify_modes("data.csv", **options)
    assert_allclose(result["frequencies_hz"], HERTZ, rtol=rtol[0])
    assert_allclose(result["damping_ratios"], DAMPING, rtol=rtol[1])
    return result


def decibels(values):
    return 20 * np.log10(abs(values))


def shaken(force):
    t = np.arange(2 * RATE) / RATE
    return signal.fftconvolve(force, np.exp(np.outer(t, POLES)).imag @ [1, -0.6])[: len(force)]


@pytest.mark.parametrize(
    ("heading", "columns"),
    [
        ("freq,psd_x,psd_y", [abs(RESPONSE) ** 2, 0.1 * abs(RESPONSE) ** 2 + 1e-3]),
        ("Frequency (Hz),tip (g^2/Hz)", [abs(RESPONSE) ** 2]),
        ("Frequency (Hz),Level (dB)", [decibels(RESPONSE) - 60]),
        ("f,FFT amplitude", [abs(RESPONSE)]),
        ("f,tip (Vrms^2)", [abs(RESPONSE) ** 2]),
        ("f,tip angle PSD (rad^2/Hz)", [abs(RESPONSE) ** 2]),
        ("f,tip (m/s^2)", [abs(RESPONSE)]),
        ("f,magdB", [decibels(RESPONSE) + 90]),
        ("f,a,b,c", [abs(RESPONSE)] * 3),
    ],
)
def test_a_spectrum_with_no_phase(heading, columns):
    result = modes_of(heading, F, *columns, rtol=(5e-3, 0.1))
    assert (result["kind"], len(result["responses"])) == ("power-spectrum", len(columns))


POWER, BOTH_WAYS = abs(RESPONSE) ** 2, np.r_[0 : len(F), len(F) - 1 : -1 : -1]


@pytest.mark.parametrize(
    ("heading", "columns"),
    [
        ("freq,psd,shaper", [F, POWER, abs(np.cos(F / 25)) + 0.02]),
        ("Frequency,PSD a,Frequency,PSD b", [F, POWER, 2 * F, POWER]),
        ("t,a,f,FFT", [F / 100, np.sin(F), F, abs(RESPONSE)]),
        ("f,PSD", [np.r_[F, F + F[-1]], POWER[BOTH_WAYS]]),
        ("freq,PSD", [np.r_[F, -F[::-1]], POWER[BOTH_WAYS]]),
    ],
    ids=["a filter beside it", "other frequencies", "its signal beside it", "two-sided", "in an FFT's order"],
)
def test_what_is_not_the_spectrum_gives_no_mode(heading, columns):
    assert len(modes_of(heading, *columns, rtol=(5e-3, 0.1))["responses"]) == 1


@pytest.mark.parametrize("averages", [1, 8, 60])
def test_the_scatter_of_an_estimated_spectrum_is_no_mode(averages):
    for seed in range(2):
        random, length = np.random.default_rng(seed), 8192 if averages == 1 else 1024
        noise = random.normal(size=(2, length * (averages + 1) // 2))
        f, power = signal.welch(np.array([shaken(noise[0]) + 0.3 * noise[1], noise[1].cumsum()]), RATE, nperseg=length)
        modes_of("f,PSD,drift PSD", f, *power, rtol=(0.015, 0.6))


DIP = 1 - 0.8 / (1 + ((F - 70) / 6) ** 2)  # of a generator that its load pulls down
PHASE = np.angle(RESPONSE, True)


@pytest.mark.parametrize(
    ("heading", "columns", "note"),
    [
        (
            "Ch 1 Magnitude (dB),Ch 2 Magnitude (dB),Ch 2 Phase (°)",
            [0 * F, decibels(RESPONSE), PHASE],
            "left out 'Ch 1",
        ),
        ("Ch 1 (dB),Ch 2 (dB),Ch 2 (deg)", [decibels(DIP), decibels(RESPONSE), PHASE], "left out 'Ch 1"),
        ("Ch 1 (dB),Ch 2 (dB),Ch 2 (deg)", [decibels(DIP), decibels(DIP * RESPONSE), PHASE], "divided by 'Ch 1'"),
        ("ref mag,out mag,ref phase,out phase", [DIP, abs(DIP * RESPONSE), F, PHASE + F], "divided by 'ref mag'"),
        ("#,Amplitude (Vpp),Gain (dB),Phase (°)", [2 * F, 0 * F + 0.2, decibels(RESPONSE), PHASE], "'Amplitude'"),
        ("Vout (V),Vin (V),Phase (deg)", [abs(DIP * RESPONSE), DIP, PHASE], "divided by 'Vin'"),
    ],
    ids=["flat", "a ratio already", "as measured", "with its own phase", "a generator's level", "second"],
)
def test_a_bode_table_with_a_reference_channel(heading, columns, note):
    result = modes_of(f"Frequency (Hz),{heading}", F, *columns)
    assert (len(result["responses"]), note in " ".join(result["warnings"])) == (1, True)


def test_channels_that_each_have_a_phase_and_no_role_draw_a_warning_until_the_reference_is_named():
    heading = "Frequency (Hz),CH1 (dB),CH1 (deg),CH2 (dB),CH2 (deg)"
    drive, shaker = np.exp(-1e-3j * F), 1 / (1 - (F / 70) ** 2 + 0.1j * F / 70)

    def columns(reference):
        return [
            part for side in (reference, reference * RESPONSE) for part in (decibels(side), np.angle(side, deg=True))
        ]

    assert "name it with --input" in " ".join(modes_of(heading, F, *columns(drive))["warnings"])
    assert len(modes_of(heading, F, *columns(shaker), inputs=[2])["responses"]) == 1


def test_a_survey_of_many_points_is_fitted_at_some():
    parts = [part * gain for gain in range(1, 41) for part in (RESPONSE.real[::3], RESPONSE.imag[::3])]
    result = modes_of("f," + ",".join(f"p{point}.re,p{point}.im" for point in range(40)), F[::3], *parts)
    assert (len(result["responses"]), "left out 'p2.re'" in result["warnings"][0]) == (32, True)


@pytest.mark.parametrize("blows", [[90], [60, 1100]])
@pytest.mark.parametrize(("sign", "share"), [(1, 0.02), (-1, 0.02), (1, 0.15)])
def test_a_hammers_own_ringing_is_no_mode(blows, sign, share):
    t, random = np.arange(2048) / RATE, np.random.default_rng(0)
    force = np.convolve(np.isin(np.arange(len(t)), blows), [0.3, 1, 0.3], "same")
    ringing = signal.fftconvolve(force, share * np.exp(-3 * t) * np.sin(2 * np.pi * 70 * t))[: len(t)]
    readings = np.array([sign * (force + ringing), shaken(force)]) + 0.2 + 1e-3 * random.normal(size=(2, len(t)))
    assert modes_of("t,hammer,a", t, *readings)["inputs"] == ["hammer"]


def test_a_true_force_that_rings_after_a_blow_is_kept():
    t = np.arange(2048) / RATE
    blow = np.convolve(np.arange(len(t)) == 90, [0.3, 1, 0.3], "same")
    force = blow + signal.fftconvolve(blow, 0.15 * np.exp(-3 * t) * np.sin(2 * np.pi * 70 * t))[: len(t)]
    modes_of("t,force,a", t, force, shaken(force) + 1e-3 * np.random.default_rng(0).normal(size=len(t)))


@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_a_steady_tone_has_no_negative_damping(noise):
    t = np.arange(600) / RATE
    for seed in range(5):
        tone = np.sin(2 * np.pi * 43.3 * t + seed) + noise * np.random.default_rng(seed).normal(size=len(t))
        np.savetxt("data.csv", tone, "%.5f")
        (damping,) = identify_modes("data.csv", rate=RATE)["damping_ratios"]
        assert 0 <= damping < 1e-6 + 2e-3 * noise


def test_only_the_true_poles_stabilise():
    force, noise = np.random.default_rng(0).normal(size=(2, 4096))
    poles = stabilisation(of_signals({"f": force}, {"y": shaken(force) + 0.05 * noise}, RATE))
    stable = poles.keeps_damping & (poles.order > 20)
    nearest = np.abs(poles.frequency_hz[stable, None] - HERTZ).argmin(axis=1)
    assert np.bincount(nearest).tolist() == [10, 10]
    assert_allclose(poles.frequency_hz[stable], HERTZ[nearest], rtol=1e-3)
    assert_allclose(poles.damping_ratio[stable], DAMPING[nearest], rtol=0.1)
