"""From a test to a modal rig, against structures that share no code with dmctrl."""

from dataclasses import replace
from pathlib import Path

import continuous_rigs as rigs
import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from outside_device import serial_port
from scipy import signal

import dmctrl
from dmctrl import InputError, NoSolutionError, identify_modes
from helpers import cli

HERTZ, DAMPING = np.array([21.0, 57.0, 104.0]), np.array([0.012, 0.008, 0.01])
OMEGAS = 2 * np.pi * HERTZ
SHAPES = {"a": np.array([1.9, -2.2, 1.0]), "b": np.array([2.4, 1.3, -2.6]), "c": np.array([-1.1, 2.0, 0.7])}
RESIDUAL, PERIOD = 2e-6, 1e-3


def written(path="rig.yaml"):
    keys = yaml.safe_load(Path(path).read_text(encoding="utf-8"))
    modes = keys["model"]["modes"]
    return keys, {point: np.array([mode["shape"][point] for mode in modes]) for point in modes[0]["shape"]}


def test_a_cantilever_with_no_model_comes_to_rest():
    channels = {"limit": 0.067, "full_scale": 0.067, "kind": "moment", "point": "anywhere"}
    bench = {"actuators.coil": channels, "control.period": 5e-4, "control.excite.band": [5, 800], "link.watchdog": 2}
    with serial_port(rigs.Rig(rigs.cantilever(pluck=0))) as port:
        dmctrl.run(dmctrl.load_rig("unknown_rig", bench), port=port, duration=2, log="shaken.mcap")
    done = cli("identify", "shaken.mcap", "-o", "rig.yaml")
    assert (done.returncode, "Wrote rig.yaml" in done.stdout) == (0, True)
    (keys, shapes), truth = written(), rigs.cantilever()
    assert_allclose([mode["frequency"] for mode in keys["model"]["modes"][:4]], truth.omegas[:4] / (2 * np.pi), 1e-4)
    # The rig has two lags of 2 kHz, which the bench's file does not state. One lag stands for both.
    hertz, corner = truth.omegas[:3] / (2 * np.pi), keys["actuators"]["coil"]["bandwidth"]
    products = (shapes["coil"] * shapes["probe"])[:3] / (1 + 1j * hertz / corner)
    assert_allclose(products, (truth.pushes[:, 0] * truth.reads[0])[:3] / (1 + 1j * hertz / 2000) ** 2, rtol=0.03)
    assert (keys["control"]["period"], keys["link"]["watchdog"]) == (5e-4, 2)
    with serial_port(beam := rigs.Rig(truth)) as port:
        dmctrl.run("rig.yaml", port=port, duration=1.05, log="damped.mcap")
    assert beam.energies[2000] < 5e-3 * beam.energies[0]


def log_of(sensors, actuators, lags_hz=None, late=0, hertz=HERTZ):
    """Held noise through each actuator's lag, the modes and the residual, and each sensor's lag, by SciPy's own hold.

    The log only lends its other fields.
    """
    random, lags_hz = np.random.default_rng(0), dict.fromkeys([*sensors, *actuators], 400) | (lags_hz or {})
    forces, readings = {name: random.normal(size=1500) for name in actuators}, {}
    for name, sensor in sensors.items():
        total = 0
        for source, actuator in actuators.items():
            lags = np.polymul(*([1 / (2 * np.pi * lags_hz[channel]), 1] for channel in (name, source)))
            rates = [1, 0, 0] if sensor.get("kind") == "acceleration" else [1]
            terms = zip(SHAPES[sensor["point"]] * SHAPES[actuator["point"]], 2 * np.pi * hertz, DAMPING, strict=True)
            terms = [(residue, [1, 2 * zeta * omega, omega**2]) for residue, omega, zeta in terms]
            for residue, denominator in terms + [(RESIDUAL, [1])] * ("kind" not in sensor):
                held = signal.cont2discrete(signal.tf2ss(rates, np.polymul(denominator, lags)), PERIOD)
                total += (
                    residue * actuator.get("coupling", 1) * signal.dlsim(held, np.roll(forces[source], late))[1][:, 0]
                )
        readings[name] = total + 2e-3 * total.std() * random.normal(size=len(total))
    model = {
        "type": "modal",
        "step": PERIOD,
        "modes": [{"frequency": 9, "damping": 0.1, "shape": dict.fromkeys(SHAPES, 1)}],
    }
    channels = {
        "actuators": {name: {"limit": 5, "bandwidth": 400} | keys for name, keys in actuators.items()},
        "sensors": {name: {"range": 50, "bandwidth": 400} | keys for name, keys in sensors.items()},
    }
    meta = dmctrl.load_rig({"format": 1, "model": model, **channels}).meta() | {"controller": "excite"}
    log = dmctrl.load_log(Path(__file__).parents[1] / "fixtures/log-1.mcap")
    return replace(
        log, t=PERIOD * np.arange(1500), sensors=readings, forces=forces, meta=meta, result={"least_delay": 3}
    )


def test_shapes_get_their_signs_and_scale_and_each_channel_its_lag():
    sensors = {"left": {"point": "a", "gain": -2, "bits": 10}, "no: #1": {"point": "b", "kind": "acceleration"}}
    actuators = {"left": {"point": "a", "slew": 1e5}, "patch": {"point": "c", "kind": "piezo", "coupling": -0.5}}
    result = identify_modes(log_of(sensors, actuators, {"patch": 120}), output="rig.yaml")
    keys, shapes = written()
    truth = [SHAPES[point] * np.sign(shapes["left_actuator"] * SHAPES["a"]) for point in "acab"]
    assert list(shapes) == ["left_actuator", "patch", "left_sensor", "no: #1"]
    assert_allclose(list(shapes.values()), truth, rtol=0.01)
    assert_allclose(list(keys["model"]["residual"]["left_sensor"].values()), [RESIDUAL] * 2, rtol=0.1)
    assert keys["actuators"]["patch"]["bandwidth"] == pytest.approx(120, rel=0.05)
    kept = keys["sensors"]["left"]["gain"], keys["sensors"]["left"]["bits"], keys["actuators"]["left"]["slew"]
    assert (kept, keys["control"]["delay"], result["misfit"] < 0.01, result["blanks"]) == ((-2, 10, 1e5), 3, True, [])


def test_a_delay_of_whole_periods_is_in_the_rigs_response():
    identify_modes(log_of({"eye": {"point": "b"}}, {"coil": {"point": "a"}}, late=2), output="rig.yaml")
    result, s = dmctrl.frf("rig.yaml", "coil", "eye", at=HERTZ), 1j * OMEGAS
    truth = receptance("b", "a", HERTZ) * np.exp(-2 * PERIOD * s) / (1 + 1j * HERTZ / 400) ** 2
    assert_allclose(np.multiply(result["magnitude"], np.exp(1j * np.radians(result["phase_deg"]))), truth, rtol=0.05)


def test_an_alias_is_put_back_above_half_the_sample_rate():
    sensors, hertz = {"eye": {"point": "b", "kind": "acceleration", "bandwidth": 3000}}, np.array([21, 57, 690])
    identify_modes(log_of(sensors, {"coil": {"point": "a"}}, {"eye": 3000}, hertz=hertz), output="rig.yaml")
    assert_allclose([mode["frequency"] for mode in written()[0]["model"]["modes"]], hertz, rtol=2e-3)


def test_a_coils_back_emf_is_not_counted_twice():
    coil = {"point": "a", "kind": "voice_coil", "resistance": 2, "constant": 2}
    identify_modes(log_of({"eye": {"point": "a"}}, {"coil": coil}), output="rig.yaml")
    assert_allclose(
        dmctrl.frf("rig.yaml", "coil", "eye", at=HERTZ)["magnitude"],
        abs(receptance("a", "a", HERTZ) / (1 + 1j * HERTZ / 400) ** 2),
        rtol=0.02,
    )


def with_tones(*tones):
    """Each is its phase against time, and its amplitude over the rms of the driven readings."""
    log = log_of({"eye": {"point": "b"}}, {"coil": {"point": "a"}})
    added = sum(size * np.sin(2 * np.pi * cycles(log.t) + 1) for cycles, size in tones)
    return replace(log, sensors={"eye": log.sensors["eye"] + log.sensors["eye"].std() * added})


@pytest.mark.parametrize("tones", [{56.7: 20}, {21.1: 20}, {50: 1, 100: 0.3}], ids=["fan", "slow fan", "hum"])
def test_steady_tones_leave_the_modes_under_them_as_they_are(tones):
    log = with_tones(*((lambda t, hertz=hertz: hertz * t, size) for hertz, size in tones.items()))
    (warning,) = identify_modes(log, output="rig.yaml")["warnings"]
    assert f"steady motion at {', '.join(map(str, tones))} Hz" in warning
    keys, shapes = written()
    found = [[mode[key] for mode in keys["model"]["modes"]] for key in ("frequency", "damping")]
    assert_allclose(found[0], HERTZ, rtol=2e-4)
    assert_allclose([found[1], shapes["coil"] * shapes["eye"]], [DAMPING, SHAPES["a"] * SHAPES["b"]], rtol=0.02)


def test_a_tone_that_is_left_in_does_not_hide_a_wrong_rig(monkeypatch):
    monkeypatch.setattr("dmctrl.identify.tones._MOST_TONES", 0)
    with pytest.raises(NoSolutionError, match="would miss"):
        identify_modes(with_tones((lambda t: 21.1 * t, 20)), output="rig.yaml")


def test_a_tone_that_wanders_over_a_mode_makes_no_rig():
    with pytest.raises(NoSolutionError, match="would miss"):
        identify_modes(with_tones((lambda t: 57.5 * t + 0.08 * np.sin(2.5 * t), 3)), output="rig.yaml")


def test_a_log_that_makes_no_rig_writes_none():
    log = log_of({"eye": {"point": "b"}}, {"coil": {"point": "a"}, "idle": {"point": "c"}})
    with pytest.raises(NoSolutionError, match="would miss"):
        identify_modes(log, band=(40, 400), output="rig.yaml")
    log.forces["idle"][:] = 0
    with pytest.raises(InputError, match=r"'idle' does not drive it.*excite"):
        identify_modes(log, modes=1, output="rig.yaml")
    with pytest.raises(InputError, match="ring-down has no force"):
        identify_modes(log, kind="ring-down", modes=1, output="rig.yaml")
    assert not Path("rig.yaml").exists()
    Path("rig.yaml").write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        identify_modes(log, output="rig.yaml")


def receptance(one, other, f):
    omega = 2 * np.pi * f[:, None]
    return (
        np.sum(SHAPES[one] * SHAPES[other] / (OMEGAS**2 - omega**2 + 2j * DAMPING * OMEGAS * omega), axis=1) + RESIDUAL
    )


F = np.arange(2, 150, 0.25)


def table(heading, *columns):
    np.savetxt("test.csv", np.column_stack(columns), "%.9g", ",", header=heading, comments="")
    return "test.csv"


def accelerances(unit, *pairs):
    """In g/N, and 0.2 ms late."""
    values = [receptance(*pair, F) * -((2 * np.pi * F) ** 2) / 9.80665 * np.exp(-4e-4j * np.pi * F) for pair in pairs]
    heading = ",".join(f"{one}/{other}.{part}{unit}" for one, other in pairs for part in ("re", "im"))
    return table(f"f,{heading}", F, *(part for response in values for part in (response.real, response.imag)))


@pytest.mark.parametrize("pairs", [("aa", "ba", "ca"), ("aa", "ab", "ac")], ids=["roving sensor", "roving hammer"])
def test_responses_with_a_driving_point_give_mass_normalised_shapes_and_blanks(pairs):
    result = identify_modes(accelerances(" (g/N)", *pairs), output="rig.yaml")
    keys, shapes = written()
    assert_allclose([shapes[point] * np.sign(shapes["a"] * SHAPES["a"]) for point in "abc"], [*SHAPES.values()], 0.01)
    assert keys["model"]["residual"]["a"]["a"] == pytest.approx(RESIDUAL, rel=0.05)
    blanks = ["actuators.actuator.full_scale", "sensors.sensor.range", "sensors.sensor.noise", "control.period"]
    assert result["blanks"] == blanks
    with pytest.raises(InputError, match=r"(?s)4 of its values still say FILL_IN.*rig.yaml:\d+: sensors.sensor.range"):
        dmctrl.load_rig("rig.yaml")
    filled = dmctrl.load_rig("rig.yaml", dict(zip(blanks, [2, 100, 0.01, 2e-3], strict=True)))
    assert_allclose(filled.plant.modes().frequencies_hz, HERTZ, rtol=1e-4)


@pytest.mark.parametrize("key", ["initial", "loads"])
def test_a_rig_from_a_hammer_test_says_how_to_set_it_moving(key):
    assert f"'{key}'" in cli("identify", accelerances(" (g/N)", "aa", "ba"), "-o", "rig.yaml").stdout.splitlines()[-1]
    Path("moving.yaml").write_text(Path("rig.yaml").read_text().replace(f"# {key}:", f"{key}:"))
    blanks = {"actuators.actuator.full_scale": 2, "sensors.sensor.range": 100, "sensors.sensor.noise": 0}
    still, moving = (
        dmctrl.simulate(dmctrl.load_rig(path, blanks | {"control.period": 2e-3}), 0.1).energy[-1]
        for path in ("rig.yaml", "moving.yaml")
    )
    assert still == 0 < moving


@pytest.mark.parametrize("per_kg", [0, 3])
def test_a_mass_line_that_the_rig_lacks_is_a_warning_and_a_miss(per_kg):
    values = per_kg - receptance("a", "b", F) * (2 * np.pi * F) ** 2
    result = identify_modes(table("f,a/b.re,a/b.im", F, values.real, values.imag), output="rig.yaml", unit="m/s^2/N")
    assert ["mass line" in " ".join(result["warnings"]), result["misfit"] > 0.05] == [per_kg > 0] * 2


def test_with_no_unit_the_scale_is_left_blank():
    result = identify_modes(accelerances("", "ba"), output="rig.yaml")
    assert {"model.modes.2.shape.a", "sensors.sensor.kind"} <= set(result["blanks"])
    assert "--unit" in result["warnings"][-1]
    identify_modes("test.csv", output="rig.yaml", unit="g/N")
    assert_allclose(np.prod(list(written()[1].values()), axis=0), SHAPES["a"] * SHAPES["b"], rtol=0.01)
    with pytest.raises(InputError, match="no motion over a force"):
        identify_modes("test.csv", output="rig.yaml", unit="V/V")


def test_one_blow_that_still_rings_at_the_end_gives_the_scale():
    t, damped = np.arange(1000) / 2000, OMEGAS * np.sqrt(1 - DAMPING**2)
    pulse = np.exp(-DAMPING * OMEGAS * t[:, None]) * np.sin(damped * t[:, None]) @ (SHAPES["a"] * SHAPES["b"] / damped)
    force = 50 * np.exp(-(((t - 0.03) / 7e-4) ** 2))
    tip_mm = 1e3 * np.convolve(force, pulse)[: len(t)] / 2000
    identify_modes(table("t,hammer (N),tip_mm", t, force + 0.3, tip_mm + 0.1), output="rig.yaml")
    assert_allclose(np.prod(list(written()[1].values()), axis=0), SHAPES["a"] * SHAPES["b"], rtol=0.01)
