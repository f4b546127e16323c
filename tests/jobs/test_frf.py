"""Frequency responses, against closed forms, python-control, and rigs that share no code with dmctrl."""

import csv
from pathlib import Path

import continuous_rigs
import numpy as np
import outside_device
import pytest
import yaml
from scipy import signal

import dmctrl
from helpers import cli, cli_json, pendulum

MODAL = yaml.safe_load((Path(__file__).parents[1] / "fixtures/modal-1.yaml").read_text())
PANEL = {"initial": None, "control.period": 1e-3, "actuators.pull": {"point": "fan", "limit": 2, "bandwidth": 300}}


def complex_of(result):
    return np.array(result["magnitude"]) * np.exp(1j * np.radians(result["phase_deg"]))


def worst(result, truth, curve=None):
    return np.abs(complex_of(curve or result) / truth(np.array(result["frequency_hz"])) - 1).max()


def lag(hertz, corner):
    return 1 / (1 + 1j * hertz / corner)


def string_wave(hertz, tension=10):
    """The complex tension and wave number of lab_string."""
    s = 2j * np.pi * hertz
    return tension * (1 + 2e-6 * s), np.sqrt(-6e-3 * (s**2 + 0.25 * s) / (tension * (1 + 2e-6 * s)))


def string(hertz, one, other, tension=10):
    """Green's function."""
    (N, k), (a, b) = string_wave(hertz, tension), sorted((one, other))
    return np.sin(k * a) * np.sin(k * (1 - b)) / (N * k * np.sin(k))


def cantilever(hertz):
    """The tip under opposite moments at 0.01 and 0.06 m: by reciprocity, the change of slope under a tip force."""
    s = 2j * np.pi * hertz
    EI = 1.16667 * (1 + 2e-6 * s)
    k = (-0.135 * (s**2 + s) / EI) ** 0.25
    z = 0.3 * k
    a, b = np.array([np.sin(z) + np.sinh(z), -np.cos(z) - np.cosh(z)]) / (2 * EI * k**3 * (1 + np.cos(z) * np.cosh(z)))
    slopes = [k * (a * (np.sinh(k * x) + np.sin(k * x)) + b * (np.cosh(k * x) - np.cos(k * x))) for x in (0.01, 0.06)]
    return (slopes[1] - slopes[0]) * lag(hertz, 2000) ** 2


def panel(hertz, pushed=(1.9, -2.2, 1.0)):
    s, omegas = 2j * np.pi * hertz[:, None], 2 * np.pi * np.array([23.1, 58.7, 96])
    poles = s**2 + 2 * np.array([0.006, 0.004, 0.008]) * omegas * s + omegas**2
    return (np.multiply(pushed, [2.4, 1.3, -2.6]) / poles).sum(axis=1) * lag(hertz, 500)


@pytest.mark.parametrize(("sensor", "at"), [("left", 0.04), ("right", 0.92)])
def test_the_string_is_within_a_percent_of_its_greens_function_through_every_peak_and_dip(sensor, at):
    result = dmctrl.frf("lab_string", "left", sensor)
    assert worst(result, lambda hertz: string(hertz, 0.04, at) * lag(hertz, 400) ** 2) < 0.01
    hertz, first = np.array(result["frequency_hz"]), np.sqrt(10 / 6e-3) / 2
    assert np.abs(complex_of(result))[hertz < 30].max() > 0.99 * abs(string(first, 0.04, at) * lag(first, 400) ** 2)


def test_the_cantilever_is_within_a_percent_of_its_closed_form():
    assert worst(dmctrl.frf(continuous_rigs.COARSE_CANTILEVER, "patch", "tip"), cantilever) < 0.01


@pytest.mark.parametrize(("kind", "order"), [("displacement", 0), ("velocity", 1), ("acceleration", 2)])
def test_a_load_reaches_a_sensor_beside_it_with_no_lag_of_its_own(kind, order):
    keys = {"loads.fan": {"at": 0.04, "tone": 30, "amplitude": 0.01}, "sensors.left.kind": kind}
    result = dmctrl.frf(dmctrl.load_rig("lab_string", keys), "fan", "left", at=[3, 30, 250])
    assert worst(result, lambda f: string(f, 0.04, 0.04) * lag(f, 400) * (2j * np.pi * f) ** order) < 2e-3


def test_a_shaken_end_sends_its_wave_along_the_string():
    rig = dmctrl.load_rig("lab_string", {"actuators.left": {"kind": "displacement", "at": 0, "limit": 1e-3}})
    result = dmctrl.frf(rig, "left", "right", at=[3, 20.4, 30, 110])
    assert worst(result, lambda f: np.sin(0.08 * (k := string_wave(f)[1])) / np.sin(k) * lag(f, 400)) < 2e-3


def test_an_accelerometer_on_a_shaken_string_reads_the_absolute_motion():
    keys = {"loads.floor": {"kind": "base", "tone": 30, "amplitude": 1}, "sensors.right.kind": "acceleration"}
    result = dmctrl.frf(dmctrl.load_rig("lab_string", keys), "floor", "right", at=[3, 20.4, 30, 110])

    def truth(hertz):
        """Damping acts on the motion relative to the base."""
        s, (N, k) = 2j * np.pi * hertz, string_wave(hertz)
        return (1 + s**2 * 6e-3 / (N * k**2) * (1 - np.cos(0.42 * k) / np.cos(0.5 * k))) * lag(hertz, 400)

    assert worst(result, truth) < 2e-3


def test_a_modal_model_and_a_linkage_have_their_oscillators_responses():
    assert worst(dmctrl.frf(MODAL, "push", "eye"), lambda hertz: panel(hertz) * lag(hertz, 500)) < 1e-9
    channels = {"actuators": {"motor": {"joint": "hinge"}}, "sensors": {"angle": {"joint": "hinge"}}}
    result = dmctrl.frf(pendulum(hinge={"damping": 0.1}, **channels), "motor", "angle")
    assert worst(result, lambda hertz: 1 / ((s := 2j * np.pi * hertz) ** 2 / 3 + 0.1 * s + 4.905)) < 1e-6
    assert result["unit"] == "rad/(N m)"


def test_the_closed_loops_response_is_what_a_run_under_that_tone_settles_to():
    load = {"loads.fan": {"point": "fan", "tone": 50, "amplitude": 0.3}}
    keys = PANEL | {"control.type": "lqg", "control.cost": {"type": "energy"}, "control.modes": 3}
    rig = dmctrl.load_rig(MODAL, keys | load)
    log = dmctrl.run_lockstep(rig, duration=2.5)
    settled = 2 * np.mean((log.sensors["eye"] * np.exp(-2j * np.pi * 50 * log.t))[-1000:])
    closed, free = (dmctrl.frf(rig, "fan", "eye", at=50, closed=loop)["magnitude"][0] for loop in (True, False))
    assert abs(settled) == pytest.approx(0.3 * closed, rel=0.02)
    assert abs(closed / free - 1) > 0.1


def test_a_log_with_both_actuators_driven_gives_the_true_string_and_not_the_models():
    structure = continuous_rigs.string(stiffness=1.1, pluck=0)
    with outside_device.serial_port(continuous_rigs.Rig(structure)) as port:
        rig = dmctrl.load_rig("lab_string", {"control.excite.level": 1})
        dmctrl.run(rig, port=port, controller="excite", duration=4, log="excite.mcap")
    peaks = np.sqrt(11 / 6e-3) / 2 * np.arange(1, 7)
    at = ",".join(map(str, [*peaks, *(peaks + 0.5)]))
    options = "--from", "left", "--to", "right", "--at", at, "--measured"
    result = cli_json("frf", "lab_string", *options, "excite.mcap", "-o", "both.csv")

    def truth(hertz):
        return string(hertz, 0.04, 0.92, 11) * lag(hertz, 400) ** 2

    assert worst(result, truth, result["measured"]) < 0.1 < 0.9 < worst(result, truth)
    assert min(result["measured"]["coherence"][:6]) > 0.9
    rows = list(csv.DictReader(Path("both.csv").read_text().splitlines()))
    assert [float(row["measured.magnitude"]) for row in rows] == result["measured"]["magnitude"]

    dmctrl.load_log("excite.mcap").save_csv("excite.csv")
    assert cli_json("frf", "lab_string", *options, "excite.csv", "-o", "both.png")["measured"] == result["measured"]
    assert Path("both.png").stat().st_size > 10_000


def test_a_log_with_a_driven_load_gives_the_closed_loops_response():
    load = {"point": "fan", "noise": [10, 120], "rms": 0.5, "driven": True, "limit": 3}
    keys = {"control.type": "lqg", "control.cost": {"type": "energy"}, "control.modes": 3, "loads.shaker": load}
    rig = dmctrl.load_rig(MODAL, PANEL | keys)
    log, at = dmctrl.run_lockstep(rig, duration=5), [23.1, 40, 58.7, 96]
    closed = dmctrl.frf(rig, "shaker", "eye", at=at, closed=True, measured=log, start=2.5)  # past the gentle start
    np.testing.assert_allclose(complex_of(closed["measured"]), complex_of(closed), rtol=0.1)
    assert closed["magnitude"][0] < abs(panel(np.array(at), (1.1, 2.0, 0.7))[0]) / 3


def test_a_recorders_table_has_no_hold_and_its_coherence_is_the_share_of_signal():
    """Two correlated inputs through known filters, with a millimetre column and noise as strong as the first's part."""
    white = np.random.default_rng(1).standard_normal((3, 40_000))
    first, second, t = white[0], white[0] + white[1], np.arange(40_000) / 1000
    taps = [0.5, 1.0, 0.25]
    reading = signal.lfilter(taps, 1, first + white[2] / np.sqrt(2)) + 3 * second
    header = "time (s),hammer (N),shaker (N),probe (mm)"
    np.savetxt("daq.csv", np.column_stack([t, first, second, reading]), delimiter=",", header=header, comments="")
    at = np.arange(150, 300, 12.0)
    result = dmctrl.frf(MODAL, "push", "eye", at=at, measured="daq.csv", inputs=["hammer", "shaker"])
    ratios = complex_of(result["measured"]) / (1e-3 * signal.freqz(taps, worN=at, fs=1000)[1])
    assert abs(ratios.mean() - 1) < 0.06
    # What the second input does not explain of the first has half its power, as has the noise.
    assert np.mean(result["measured"]["coherence"]) == pytest.approx(0.5, abs=0.04)


def test_an_analysers_table_is_set_beside_the_model_at_its_own_frequencies():
    hertz = np.arange(5, 120, 0.5)
    truth = panel(hertz) * lag(hertz, 500)
    columns = np.column_stack([hertz, 20 * np.log10(abs(truth)), np.angle(truth, deg=True), 1 - hertz / 1000])
    np.savetxt("frf.csv", columns, delimiter=",", header="f (Hz),gain (dB),phase (deg),coherence", comments="")
    result = dmctrl.frf(MODAL, "push", "eye", measured="frf.csv")
    np.testing.assert_allclose(complex_of(result["measured"]), complex_of(result), rtol=1e-9)
    np.testing.assert_allclose(result["measured"]["coherence"], 1 - hertz / 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "psuh"}, "no such actuator or load. Did you mean 'push'"),
        ({"sensor": "push"}, "no such sensor"),
        ({"at": [10, float("nan")]}, "above 0"),
        ({"at": 600, "closed": True}, "half the sample rate, 500"),
        ({"closed": True, "controller": "none"}, "closes no loop"),
        ({"controller": "lqg"}, "Add --closed"),
        ({"output": "mine.csv"}, "would be lost"),
        ({"output": "bode.jpg"}, r"\.pdf, \.csv or \.uff"),
        ({"measured": "mine.csv", "source": "pull"}, "mine.csv: 'pull' never changes"),
        ({"measured": "mine.csv", "at": 0.1}, "mine.csv: it covers 10 to 500 Hz"),
        ({"measured": "mine.csv", "closed": True}, "from a driven load"),
    ],
)
def test_a_mistake_is_named(options, message):
    rows = (f"{k / 1000},{np.sin(k)},{np.cos(k * k)},0\n" for k in range(100))
    Path("mine.csv").write_text("t,sensor.eye,force.push,force.pull\n" + "".join(rows))
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.frf(dmctrl.load_rig(MODAL, PANEL), **{"source": "push", "sensor": "eye"} | options)


def test_the_command_lists_the_peaks():
    Path("panel.yaml").write_text(yaml.safe_dump(MODAL))
    done = cli("frf", "panel.yaml", "--from", "push", "--to", "eye")
    assert [float(line.split()[0]) for line in done.stdout.splitlines()[2:]] == pytest.approx([23.1, 58.7, 96], 3e-3)
    assert cli("frf", "panel.yaml", "--from", "push", "--to", "eye", "--at", "1;2").returncode == 2
