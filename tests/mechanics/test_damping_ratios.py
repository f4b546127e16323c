"""`model.damping.ratios` on a grid and on measured modes."""

import json
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft7Validator

import dmctrl
from helpers import line_rig

RATIOS = [0.02, 0.004, 0.01]


def string(ratios=RATIOS, model=None, **sections):
    return line_rig(nodes=13, step=0.005, model={"damping": {"ratios": ratios}} | (model or {}), **sections)


def pole_ratios(linear):
    poles = np.log(np.linalg.eigvals(linear.A) + 1e-300j)
    poles = poles[(poles.imag > 1e-4) & (poles.imag < 3)]
    return (-poles.real / np.abs(poles))[np.argsort(poles.imag)]


@pytest.mark.parametrize(("mode", "ratio"), [(1, 0.02), (2, 0.004), (5, 0.01)])
def test_each_mode_rings_down_at_its_own_ratio(mode, ratio):
    motion = dmctrl.simulate(string(initial={"displacement": f"0.01*sin({mode}*pi*x)"}), 20)
    omega = 24 * np.sin(mode * np.pi / 24)
    assert np.polyfit(motion.t, np.log(motion.energy), 1)[0] == pytest.approx(-2 * ratio * omega, rel=5e-3)
    assert abs(motion.energy_audit["residual"]) < 1e-9 * motion.energy[0]


def test_the_design_model_has_them_too_with_a_shaker_or_a_rigid_mode():
    free = {"boundary": {"left": "free", "right": "free"}}
    for rig in (string(actuators={"end": {"kind": "displacement", "at": 0}}), string(model=free)):
        assert pole_ratios(rig.plant.linearize(modes=5))[:4] == pytest.approx([*RATIOS, 0.01], rel=1e-4)
    assert rig.plant.modes().damping_ratios[:3] == [None, pytest.approx(0.02), pytest.approx(0.004)]


def test_the_gradient_by_a_ratio_and_by_a_parameter_is_that_of_two_simulations():
    keys = {"density": "u_t**2/2 - (1 + g*x)*u_x**2/2", "initial": {"displacement": "0.01*x*(1 - x)**3"}}

    def result(g=0.5, second=0.004):
        return dmctrl.sensitivity(string([0.02, second], parameters={"g": g}, **keys), 3)

    gradient = result()["gradient"]
    assert list(gradient) == ["model.parameters.g", "model.damping.ratios.0", "model.damping.ratios.1"]
    by_g = (result(g=0.50001)["cost"] - result(g=0.49999)["cost"]) / 2e-5
    by_ratio = (result(second=0.00401)["cost"] - result(second=0.00399)["cost"]) / 2e-5
    assert (gradient["model.parameters.g"], gradient["model.damping.ratios.1"]) == pytest.approx(
        (by_g, by_ratio), rel=1e-5
    )


def test_a_fit_writes_the_ratios_of_a_ring_down():
    t, hertz = np.arange(4000) / 200, np.array([5.0, 12.0])
    decays = np.exp(-2 * np.pi * np.outer(t, hertz * [0.01, 0.003])) * np.cos(2 * np.pi * np.outer(t, hertz))
    np.savetxt("ring.csv", np.column_stack([t, 1e-3 * decays.sum(axis=1)]), delimiter=",", header="t,y", comments="")
    rig = panel([None, None], {"ratios": [0.02, 0.02]}, sensors={"y": {"point": "p", "range": 1}})
    dmctrl.fit_rig(rig, "ring.csv", "fitted.yaml")
    assert dmctrl.load_rig("fitted.yaml").resolved()["model"]["damping"]["ratios"] == pytest.approx(
        [0.01, 0.003], rel=0.01
    )


def panel(own, damping, model=None, **sections):
    modes = [
        {"frequency": f, "damping": z, "shape": {"p": 1, "r": 2 - f / 5}} for f, z in zip((5, 12), own, strict=True)
    ]
    model = {"type": "modal", "step": 5e-3, "modes": modes, "damping": damping} | (model or {})
    return dmctrl.load_rig({"format": 1, "model": model, **sections})


def test_they_serve_the_measured_modes_that_have_none():
    assert panel([0.03, None], {"ratios": 0.002}).plant.modes().damping_ratios == pytest.approx([0.03, 0.002])
    with pytest.raises(dmctrl.InputError, match=r"modes\.1\.damping: this key is required"):
        panel([0.03, None], None)
    with pytest.raises(dmctrl.InputError, match="every mode has its own damping"):
        panel([0.03, 0.01], {"ratios": 0.002})


@pytest.mark.parametrize(("kind", "power"), [("displacement", 0), ("velocity", 1), ("acceleration", 2)])
def test_the_residual_of_measured_modes_is_in_frf_and_in_the_design_model(kind, power):
    channels = {"actuators": {"a": {"point": "p"}}, "sensors": {"s": {"point": "r", "kind": kind}}}
    channels["sensors"]["s"]["filter"] = {"order": 8, "corner": 30}
    rig, s = panel([0.01, 0.01], None, {"residual": {"p": {"r": 4e-4}}}, **channels), 2j * np.pi * 8
    omegas = 2 * np.pi * np.array([5, 12])
    true = abs(((np.array([1, -0.4]) / (omegas**2 + 0.02 * omegas * s + s**2)).sum() + 4e-4) * s**power)
    assert dmctrl.frf(rig, "a", "s", at=[8])["magnitude"][0] == pytest.approx(true, rel=1e-6)
    sampled = rig.plant.linearize(modes=2).to_control()(np.exp(s * 5e-3))
    assert abs(sampled) == pytest.approx(true * np.sinc(8 * 5e-3), rel=2e-3)


def test_the_schema_for_editors_takes_one_ratio_as_the_loader_does():
    schema = json.loads((Path(__file__).parents[2] / "config/rig.schema.json").read_text(encoding="utf-8"))
    validator = Draft7Validator(schema["definitions"]["Damping"])
    assert [validator.is_valid({"ratios": ratios}) for ratios in (0.02, RATIOS, [])] == [True, True, False]


def test_a_grid_too_large_for_them_is_refused():
    with pytest.raises(dmctrl.InputError, match=r"damping\.ratios couples .* limit is 1500"):
        line_rig(nodes=2001, step=1e-4, model={"damping": {"ratios": 0.01}})
