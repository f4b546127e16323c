"""Fitting a rig to records from a continuous-time model, and shapes from tables."""

from pathlib import Path

import numpy as np
import pytest
from scipy import signal

import dmctrl
from dmctrl.identify.unknowns import Unknowns
from helpers import cli, line_rig


def small_rig():
    channels = {"actuators": {"coil": {"at": 0.2, "limit": 1}}, "sensors": {"eye": {"at": 0.8, "range": 1}}}
    model = {"damping": {"mass": 0.02, "stiffness": 1e-3}}
    return line_rig(nodes=6, step=0.002, model=model, control={"period": 0.05}, **channels)


def record(tension, gain, late, pluck=0.0, rate=20):
    """The continuous string that `small_rig` stands for, as sines. Its grid of six nodes is 1.6 % flat."""
    generator, t = np.random.default_rng(0), np.arange(100 * rate) / rate
    force = 0.1 * generator.normal(size=len(t)) * bool(gain)
    reading = 1e-5 * generator.normal(size=len(t))
    for n in range(1, 41):
        omega = n * np.pi * np.sqrt(tension)
        A = [[0, 1], [-(omega**2), -0.05 - 1e-3 * omega**2]]
        mode = signal.StateSpace(A, [[0], [2 * np.sin(0.2 * n * np.pi)]], [[np.sin(0.8 * n * np.pi), 0]], 0)
        reading += signal.lsim(mode, gain * np.roll(force, late), t, [pluck / n**2, 0], interp=False)[1]
    np.savetxt(
        "record.csv",
        np.column_stack([t, force, reading])[:, [0, 1, 2] if gain else [0, 2]],
        delimiter=",",
        header="t,F,y" if gain else "t,y",
        comments="",
    )
    return "record.csv"


def values(report):
    return {key.removeprefix("model."): entry["value"] for key, entry in report["fitted"].items()}


def test_tension_damping_a_reversed_gain_and_a_delay():
    report = dmctrl.fit_rig(
        small_rig(), record(1.4, -0.6, late=1), "fitted.yaml", fit=["N", "mass", "coil.gain", "delay"]
    )
    wanted = {"parameters.N": 1.4, "damping.mass": 0.05, "actuators.coil.gain": -0.6, "delay": 0.05}
    assert values(report) == pytest.approx(wanted, rel=2e-3)
    assert report["frequencies_hz"][0] == pytest.approx(np.sqrt(1.4) / 2, rel=1e-4)
    coil = dmctrl.load_rig("fitted.yaml").resolved()["actuators"]["coil"]
    assert (coil["gain"], coil["bandwidth"]) == pytest.approx((-0.6, 1 / (2 * np.pi * 0.05)), rel=2e-3)


def test_a_ring_down_at_another_rate_gives_the_tension_but_no_gain():
    report = dmctrl.fit_rig(small_rig(), record(0.7, 0, 0, pluck=0.1, rate=50), fit=["N", "mass", "coil.gain"])
    assert values(report) == pytest.approx({"parameters.N": 0.7, "damping.mass": 0.05}, rel=5e-3)
    assert report["undetermined"] == ["actuators.coil.gain"]


def test_mass_cannot_be_told_from_tension_and_gain_together():
    report = dmctrl.fit_rig(small_rig(), record(1.2, 0.5, 0), fit=["N", "coil.gain", "mass", "rho"])
    assert (report["undetermined"], values(report)["parameters.N"]) == (
        ["model.parameters.rho"],
        pytest.approx(1.2, rel=1e-3),
    )
    assert "cannot determine model.parameters.rho" in report["warnings"][0]


@pytest.mark.parametrize("refine", [None, 1], ids=["converged", "the planner's grid"])
def test_a_simulated_rigs_log_gives_its_tension(refine):
    rig = dmctrl.load_rig(small_rig(), {"sim.parameters.N": 1.2, "sim.refine": refine})
    report = dmctrl.fit_rig(small_rig(), dmctrl.run_lockstep(rig, "excite", duration=60), fit="N")
    assert values(report) == pytest.approx({"parameters.N": 1.2}, rel=1e-4)
    assert not report["warnings"]


def test_a_wrong_model_is_not_trusted():
    rig = dmctrl.load_rig(small_rig().resolved(), {"model.boundary.right": "free"})
    assert "do not trust" in dmctrl.fit_rig(rig, record(1, 1, 0), fit=["N"])["warnings"][-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fit": ["tension"]}, "no such value"), ({"stop": 2}, "too few"), ({"output": "record.csv"}, "overwrite")],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.fit_rig(small_rig(), record(1, 1, 0), **options)


def test_an_initial_shape_from_a_spreadsheets_table_beside_the_rig_file():
    Path("lab").mkdir()
    Path("lab/pluck é.csv").write_text("Pluck\nu (mm);x (cm)\n5,0;30\n2,5;65\n", encoding="utf-16")
    dmctrl.init_rig("lab_string", "lab/rig.yaml")
    measured, typed = (
        dmctrl.load_rig("lab/rig.yaml", overrides) for overrides in ({"initial.displacement": "pluck é.csv"}, {})
    )
    np.testing.assert_allclose(dmctrl.simulate(measured, 0.01).U, dmctrl.simulate(typed, 0.01).U, atol=1e-15)
    assert cli("init", "paper_sim1", "-o", "lab/rig.yaml").returncode == 2


def test_a_plans_table_is_a_target_that_can_be_followed(sim2_plan):
    sim2_plan.save_csv("motion.csv")
    plan = dmctrl.plan(dmctrl.load_rig("paper_sim2", {"plan.target": "motion.csv", "plan.cost.c": 1e-6}))
    np.testing.assert_allclose(plan.force, sim2_plan.force, atol=0.02)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,u\n0,0\n300,5\n1000,0\n", "give a unit"),
        ("x,u\n0.5,1\n0.5,2\n", "stands twice"),
        ("x,u (V)\n0.4,1\n0.5,1\n", "is in 'V'"),
    ],
)
def test_a_bad_shape_table_is_named(text, message):
    Path("shape.csv").write_text(text)
    with pytest.raises(dmctrl.InputError, match=f"initial.displacement: .*shape.csv: .*{message}"):
        dmctrl.load_rig("lab_string", {"initial.displacement": "shape.csv"})


@pytest.mark.parametrize(("rig", "names"), [("clamped_plate", ["E"]), ("timoshenko", ["EI", "kGA"])])
def test_by_default_a_modulus_that_scales_the_whole_stiffness_is_fitted_alone(rig, names):
    keys = Unknowns(dmctrl.load_rig(rig).plant).chosen(None)
    assert [key.removeprefix("model.parameters.") for key in keys if "parameters" in key] == names
