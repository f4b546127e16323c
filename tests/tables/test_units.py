"""A table means the same in any unit that its headings name, and one that cannot be right is refused."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dmctrl
from dmctrl import InputError
from dmctrl.jobs.measured_files import load_recording
from dmctrl.tables import units
from helpers import line_rig

CHANNELS = {"actuators": {"coil": {"at": 0.2, "limit": 1}}, "sensors": {"eye": {"at": 0.8, "range": 1}}}


def saved(text):
    Path("table.csv").write_text(text, encoding="utf-8")
    return "table.csv"


def columns_saved(heading, *columns):
    np.savetxt("table.csv", np.column_stack(columns), "%.9g", ",", header=heading, comments="", encoding="utf-8")
    return "table.csv"


@pytest.mark.parametrize(
    ("heading", "si", "size"),
    [
        *((f"u{ending}", "m", 1e-3) for ending in ("-mm", " - mm", "_MM", ", mm", " in millimetres", "/mm", " [mm]")),
        ("mm", "m", 1e-3),
        ("u (\N{MICRO SIGN}m)", "m", 1e-6),
        ("u (in)", "m", 0.0254),
        ("tip (left) (cm)", "m", 1e-2),
        ("u_in", "m", 1),
        ("probe_n", "m", 1),
        ("v_mm_s", "m/s", 1e-3),
        ("v (mm s^-1)", "m/s", 1e-3),
        ("a (mm/s²)", "m/s^2", 1e-3),
        ("a_g", "m/s^2", 9.80665),
        ("F (mN)", "N", 1e-3),
        ("F (lbf)", "N", 0.45359237 * 9.80665),
        ("torque (mN·m)", "N m", 1e-3),
        ("torque_N_m", "N m", 1),
        ("angle (°)", "rad", np.pi / 180),
        ("speed (rpm)", "rad/s", np.pi / 30),
        ("gauge (µε)", "m/m", 1e-6),
        ("time_in_s", "s", 1),
    ],
)
def test_spellings(heading, si, size):
    assert units.factor(*units.in_brackets(heading), si) == pytest.approx(size)


@pytest.mark.parametrize(("heading", "si"), [("u (Nm)", "m"), ("F (MN)", "N"), ("u_deg", "m"), ("u (furlong)", "m")])
def test_a_unit_of_another_quantity_or_in_doubt_is_refused(heading, si):
    with pytest.raises(InputError, match=f"not a known unit for a value in {si}"):
        units.factor(*units.in_brackets(heading), si)


def test_a_pluck_in_millimetres():
    rig = dmctrl.load_rig("lab_string", {"initial.displacement": saved("x,u-mm\n0,0\n0.3,5\n1,0\n")})
    assert_allclose(rig.plant.start.levels, dmctrl.load_rig("lab_string").plant.start.levels, atol=1e-15)


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("initial.displacement", "x,u\n0.3,5\n", "reaches 5 m, on a rig that is 1 m long"),
        ("initial.displacement", "x,u\n0.3,0.5\n", "'left' would read 0.0667 m"),
        ("initial.displacement", "x,u (deg)\n0.3,0.1\n", "'u' is in 'deg'"),
        ("initial.velocity", "x,v (deg/s)\n0.3,0.1\n", "'v' is in 'deg/s'"),
        ("plan.target", "t,a,b,c\n0,0,0,0\n1,0,4,0\n", "'b' reaches 4 m"),
    ],
)
def test_a_shape_that_cannot_be_right_is_refused(key, text, message):
    with pytest.raises(InputError, match=f"{key}: .*{message}"):
        dmctrl.plan(dmctrl.load_rig("lab_string", {"plan.steps": 9, key: saved(text)}))


@pytest.mark.parametrize(("example", "field"), [("timoshenko", "phi"), ("sine_gordon", "u")])
def test_a_field_of_angles_takes_degrees_and_no_length(example, field):
    length = dmctrl.load_rig(example).resolved()["model"]["grid"]["length"]

    def start(heading, value):
        table = saved(f"x,{heading}\n0,0\n{length / 2},{value}\n{length},0\n")
        return dmctrl.load_rig(example, {"initial.displacement": {field: table}, "sensors": None}).plant.start.levels

    assert_allclose(start("a (deg)", 18), start("a", np.pi / 10))
    for heading, message in (("a (mm)", "is in 'mm'"), ("a", "may be degrees")):
        with pytest.raises(InputError, match=message):
            start(heading, 18)


def small_rig(**sections):
    model = {"damping": {"mass": 0.05}}
    return line_rig(nodes=6, step=0.002, model=model, **CHANNELS | {"control": {"period": 0.05}} | sections)


@pytest.fixture(scope="module")
def shaken():
    log = dmctrl.run_lockstep(small_rig(sim={"actuators": {"coil": {"gain": 0.8}}}), "excite", duration=60)
    return log.t[:-1], log.forces["coil"][:-1], log.sensors["eye"][:-1]


def fitted_gain(table, rig=None):
    return dmctrl.fit_rig(rig or small_rig(), table, fit=["coil.gain"])["fitted"]["actuators.coil.gain"]["value"]


@pytest.mark.parametrize(
    ("heading", "scales"),
    [
        ("t (s),force.coil (mN),sensor.eye (m)", (1, 1e3, 1)),
        ("t_ms,force.coil_kN,eye_um", (1e3, 1e-3, 1e6)),
        ("time,load,tip\ns,mN,cm", (1, 1e3, 100)),
    ],
)
def test_a_fit_reads_the_headings_units(shaken, heading, scales):
    table = columns_saved(heading, *(scale * column for scale, column in zip(scales, shaken, strict=True)))
    assert fitted_gain(table) == pytest.approx(0.8, rel=0.01)


@pytest.mark.parametrize(
    ("heading", "scale", "message"),
    [
        ("t,F (V),y", 1, "'F' is in 'V'"),
        ("t,F,y (g)", 1, "'y' is in 'g'"),
        ("t,F,y", 1e3, "'F' reaches .* ends at 1 N"),
    ],
)
def test_a_fit_refuses_a_scale_that_cannot_be_right(shaken, heading, scale, message):
    with pytest.raises(InputError, match=f"^table.csv: {message}"):
        dmctrl.fit_rig(small_rig(), columns_saved(heading, shaken[0], scale * shaken[1], shaken[2]), "fit.yaml")
    assert not Path("fit.yaml").exists()


def test_free_motion_fits_in_any_unit():
    rig = small_rig(initial={"displacement": "0.1*x*(1 - x)"}, sim={"parameters": {"N": 1.2}})
    log = dmctrl.run_lockstep(rig, "none", duration=60)
    table = columns_saved("t,pickup (V)", log.t, 7 * log.sensors["eye"])
    assert dmctrl.fit_rig(rig, table, fit="N")["fitted"]["model.parameters.N"]["value"] == pytest.approx(1.2, rel=1e-3)


@pytest.mark.parametrize("names", [("tip (mm)", "tip (V)"), ("tip_mm", "time"), ("lag (ms)", 'a,  "b" [1]')])
def test_a_channels_name_is_no_unit_after_export(names):
    sensors = {name: {"at": at, "range": 1} for name, at in zip(names, (0.8, 0.4), strict=True)}
    rig = small_rig(sensors=sensors, sim={"actuators": {"coil": {"gain": 0.8}}})
    log = dmctrl.run_lockstep(rig, "excite", duration=60)
    log.save_csv("export.csv")
    for source in (log, "export.csv"):
        assert tuple(load_recording(source).outputs) == names
        assert fitted_gain(source, rig) == pytest.approx(0.8, rel=0.01)


WAVE = np.sin(np.arange(100))


@pytest.mark.parametrize("title", ["Sample rate: 1.000 Hz", "Sample rate: 1,000 Hz", "Sample interval: 1.000 us"])
def test_a_rate_that_may_group_thousands_is_ambiguous(title):
    with pytest.raises(InputError, match=r"is ambiguous: 1[.,]000 may be 1000 or 1\. .*--rate"):
        load_recording(columns_saved(f"{title}\ny", WAVE))
    assert load_recording("table.csv", rate_hz=500).rate_hz == 500
    assert load_recording(columns_saved(f"{title}\nt,y", np.arange(100) / 250, WAVE)).rate_hz == 250


@pytest.mark.parametrize(("title", "rate"), [("Fs: 1000.0 Hz", 1000), ("Fs: 44.100 kHz", 44100), ("dt: 0.002 s", 500)])
def test_other_rates_are_clear(title, rate):
    assert load_recording(columns_saved(f"{title}\ny", WAVE)).rate_hz == pytest.approx(rate)


def test_a_clock_in_whole_steps_needs_a_unit():
    with pytest.raises(InputError, match="'time' has no unit"):
        load_recording(columns_saved("time,y", 2 * np.arange(100), WAVE))
    assert load_recording("table.csv", time="time").rate_hz == 0.5
    assert load_recording(columns_saved("Fs: 500 Hz\ntime,y", 2 * np.arange(100), WAVE)).rate_hz == 500


@pytest.mark.parametrize("in_degrees", [False, True])
def test_an_unnamed_phase_is_not_taken_for_an_imaginary_part(in_degrees):
    f = np.linspace(1, 100, 800)
    response = 1 / (1 - (f / 30) ** 2 + 0.04j * f / 30)
    with pytest.raises(InputError, match="or magnitude and phase"):
        dmctrl.identify_modes(columns_saved("f,a,b", f, abs(response), np.angle(response, in_degrees)))
    modes = dmctrl.identify_modes(columns_saved("f,a,b", f, response.real, response.imag))
    assert modes["frequencies_hz"] == pytest.approx([30], rel=1e-4)
