"""What a new user gets wrong when adapting an example, and what dmctrl says about it."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import dmctrl
from dmctrl.viz import panels
from helpers import line_rig, pendulum


def warned(rig, keys):
    return " ".join(dmctrl.check(dmctrl.load_rig(rig, keys))["warnings"])


def test_a_pluck_left_over_from_a_longer_string():
    assert (
        "is 57% of its peak at x = 1 m" in line_rig(initial={"displacement": "min(x/0.5, (1 - 0.6*x)/0.7)"}).warnings[0]
    )
    assert not line_rig(initial={"displacement": "x"}, model={"boundary": {"right": "free"}}).warnings
    assert not line_rig(initial={"displacement": "(1 - x)*x*log(x)"}).warnings


def test_a_pluck_in_millimetres():
    keys = {"initial.displacement": "2*sin(pi*x)", "sensors.left.trip": 3e-3, "control.type": "none"}
    with pytest.raises(dmctrl.InputError, match=r"initial.displacement: the sensor 'left' would read 0.251 m"):
        dmctrl.load_rig("lab_string", keys)
    assert "sensor 'left' reads" in warned("lab_string", keys | {"initial.displacement": "0.2*sin(pi*x)"})
    assert not warned("lab_string", keys | {"initial.displacement": "2e-3*sin(pi*x)"})


def test_a_period_too_long_for_the_fundamental():
    keys = {"model.grid.nodes": 11, "control.period": 0.01, "control.horizon": 10}
    assert "has only 4.9 samples" in warned("lab_string", keys)


def edited(example, old, new):
    dmctrl.init_rig(example, "rig.yaml")
    text = Path("rig.yaml").read_text(encoding="utf-8")
    Path("rig.yaml").write_text(text.replace(old, new), encoding="utf-8")
    return "rig.yaml"


@pytest.mark.parametrize(
    ("example", "key", "fix"),
    [
        ("lab_string", "set_point: 0.001", "control.type to shaping"),
        ("lab_string", "damping: 0.1", "control.type to damping or shaping"),
        ("lab_string", "cost: {b: 5}", "plan.cost"),
        ("held_beam", "horizon: 10", "control.type to mpc"),
        ("paper_sim2", "stiffness: 1", "control.type to shaping"),
    ],
)
def test_a_key_that_the_files_own_controller_ignores(example, key, fix):
    with pytest.raises(dmctrl.InputError, match=rf"rig.yaml:\d+: control.{key.partition(':')[0]}.* ignores .*{fix}"):
        dmctrl.load_rig(edited(example, "\ncontrol:\n", f"\ncontrol:\n  {key}\n"))


@pytest.mark.parametrize("own_type", ["mpc", None])
def test_an_override_must_suit_the_controller_that_runs(own_type):
    keys = {"model.grid.nodes": 11, "control.type": own_type, "control.damping": 0.01}
    rig = dmctrl.load_rig("lab_string", keys)
    for job in (dmctrl.check, lambda rig: dmctrl.run_lockstep(rig, duration=0.01)):
        with pytest.raises(dmctrl.InputError, match=r"control.damping: the controller 'mpc' ignores"):
            job(rig)
    log = dmctrl.run_lockstep(rig, "damping", duration=0.01)
    assert dmctrl.rerun(log)["reproduced"]


def test_another_type_leaves_the_files_keys_unused():
    rig = dmctrl.load_rig("lab_string", {"model.grid.nodes": 11, "control.type": "damping"})
    assert dmctrl.check(rig.resolved())["controller"] == "damping"


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"initial": {"position": {"P": [0, -2]}}}, r"initial.position: .* P.y = -1, not -2"),
        ({"initial": {"position": {"P": [1.414, 1.414]}}}, "initial.position: no pose that closes"),
        ({"initial": {"velocity": {"P": [0, 1]}}}, r"initial.velocity: .* rate of P.y = 0, not 1"),
        ({"sim": {"initial": {"position": {"P": [600, -800]}}}}, "sim.initial.position: no pose that closes"),
    ],
)
def test_a_start_far_from_any_that_the_joints_allow(sections, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.run_lockstep(
            pendulum(actuators={"motor": {"joint": "hinge", "limit": 1}}, **sections), "none", duration=0.01
        )


@pytest.mark.parametrize(
    ("key", "entry", "most"),
    [("actuators", {"at": 0.5}, 8), ("sensors", {"at": 0.5}, 16), ("limits", {"max": 1}, 32)],
)
def test_too_many_entries_are_counted(key, entry, most):
    with pytest.raises(dmctrl.InputError, match=f"{key}: there are {most + 3} entries. Give at most {most}"):
        line_rig(**{key: {f"n{number}": entry for number in range(most + 3)}})


def test_a_parameter_under_another_name():
    with pytest.raises(dmctrl.InputError, match=r"parameters\.T: .* Did you mean 'N'\? That has no value"):
        line_rig(parameters={"rho": 1, "T": 1})


def test_another_file_in_place_of_the_rig(sim2_plan_file):
    dmctrl.init_rig("lab_string", "wire.yaml")
    log = Path(__file__).parents[1] / "fixtures" / "log-1.mcap"
    for path, message in ((sim2_plan_file, "this is a plan"), (log, "this is a log"), ("wire.yml", "'wire.yaml'")):
        with pytest.raises(dmctrl.InputError, match=message):
            dmctrl.load_rig(path)


def test_an_update_that_returns_nothing_or_complex_numbers():
    class Forgetful:
        def update(self, measurement):
            pass

    class Complex:
        def update(self, measurement):
            return 1j * measurement.sensors

    assert "in 20 of 20 ticks" in dmctrl.run_lockstep("lab_string", Forgetful, duration=0.02).result["warnings"][0]
    for controller, message in ((Forgetful, "not None"), (Complex, "complex")):
        with pytest.raises(dmctrl.FaultError, match=message):
            dmctrl.run_lockstep("lab_string", controller, duration=0.5)


def test_an_alias_is_not_passed_off_as_a_mode():
    """Mode 3 is at 1.5 Hz, past half the sample rate."""
    channels = {"actuators": {"a": {"at": 0.1, "limit": 1}}, "sensors": {"s": {"at": 0.1, "range": 2, "noise": 1e-3}}}
    start = {"displacement": "sin(pi*x) + sin(3*pi*x)"}
    rig = line_rig(model={"damping": {"mass": 0.02}}, initial=start, control={"period": 0.44}, **channels)
    report = dmctrl.identify_modes(dmctrl.run_lockstep(rig, "none", duration=150))
    np.testing.assert_allclose(report["frequencies_hz"], [0.5, 1 / 0.44 - 1.5], rtol=0.01)
    assert ["alias of the model's mode 3" in warning for warning in report["warnings"]] == [True]


@pytest.mark.parametrize(("seconds", "title"), [(0.1, "Displacement"), (2, "Displacement, up to 0.123 s")])
def test_a_surface_shows_only_the_cycles_that_it_can_resolve(seconds, title):
    t, x = np.arange(0, seconds, 1e-4), np.linspace(0, 1, 5)
    axes = Figure().add_subplot(projection="3d")
    panels.surface(axes, t, x, np.outer(np.cos(200 * np.pi * t), np.sin(np.pi * x)))
    assert axes.get_title("left") == title
