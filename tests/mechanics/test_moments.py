"""Where a concentrated moment bends a beam, the grid keeps its second order. EI, rhoA and the length are 1."""

from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import dmctrl
from helpers import line_rig

BEAM = "u_t**2/2 - u_xx**2/2"
SHEAR_BEAM = "u_t**2/2 + 1e-3*phi_t**2/2 - phi_x**2/2 - 50*(u_x - phi)**2/2"
GRIDS = np.array([20, 40, 80, 160])  # intervals
GAUGE = {"kind": "strain", "fibre": -1}  # so it reads the curvature


def beam(intervals, ends, model=None, density=BEAM, **sections):
    model = {"scheme": "midpoint", "boundary": dict(zip(("left", "right"), ends, strict=True)), **(model or {})}
    return line_rig(density, {}, intervals + 1, 0.01, model, **sections)


def statics(rig):
    """Sensors x actuators."""
    system = rig.plant.system
    return system.sensor_map @ system.static_responses


def order(errors):
    """The slope of the worst error's logarithm, against that of the spacing."""
    return -np.polyfit(np.log(GRIDS), np.log(np.abs(errors).reshape(len(GRIDS), -1).max(axis=1)), 1)[0]


def hub_modes(inertia, torsion=0.0):
    """The first three beta of a pinned-free beam with those on its pin, where omega = beta^2."""

    def determinant(beta):
        sin, cos, sinh, cosh = np.sin(beta), np.cos(beta), np.sinh(beta), np.cosh(beta)
        return ((inertia * beta**3 - torsion / beta) * (1 + cos * cosh) + sin * cosh - cos * sinh) / cosh

    betas = np.linspace(0.1, 12, 2000)
    brackets = np.flatnonzero(np.diff(np.sign(determinant(betas))))[:3]
    return np.array([optimize.brentq(determinant, betas[at], betas[at + 1], xtol=1e-14) for at in brackets])


@pytest.mark.parametrize(("inertia", "torsion", "side"), [(0.2, 0, 0), (0.01, 0, 1), (0, 3, 0), (0.05, 10, 1)])
def test_an_inertia_or_a_spring_on_a_pin_gives_frequencies_of_the_second_order(inertia, torsion, side):
    parts = {"masses": {"hub": {"at": side, "inertia": inertia}}} if inertia else {}
    parts |= {"springs": {"flexure": {"at": side, "torsion": torsion}}} if torsion else {}
    errors = []
    for intervals in GRIDS:
        frequencies = beam(intervals, ("pinned", "free")[:: 1 - 2 * side], parts).plant.modes().frequencies_hz
        errors.append(2 * np.pi * frequencies[frequencies > 0][:3] / hub_modes(inertia, torsion) ** 2 - 1)
    assert [order(mode) for mode in np.transpose(errors)] == pytest.approx([2, 2, 2], abs=0.15)


def test_a_gauge_beside_a_hub_reads_the_moment_that_turns_it():
    """In a mode, the curvature at the pin is -inertia omega^2 times the angle there."""
    sensors, errors = {"gauge": GAUGE | {"at": 0}, "hub": {"kind": "angle", "at": 0}}, []
    for intervals in GRIDS:
        plant = beam(
            intervals, ("pinned", "free"), {"masses": {"hub": {"at": 0, "inertia": 0.2}}}, sensors=sensors
        ).plant
        curvature, angle = plant.structure.ports.sensors[:, :intervals] @ plant.modes().shapes[:, 1]
        errors.append(curvature / angle / (-0.2 * hub_modes(0.2)[0] ** 4) - 1)
    assert order(errors) == pytest.approx(2, abs=0.15)


def test_a_spring_on_a_pin_leaves_the_explicit_step_at_half_the_spacing_squared():
    model = {"scheme": "explicit", "boundary": {"left": "pinned"}, "springs": {"flexure": {"at": 0, "torsion": 3}}}
    assert dmctrl.check(line_rig(BEAM, {}, 21, 1e-4, model))["largest_stable_step"] == pytest.approx(
        0.05**2 / 2, rel=0.01
    )


def test_the_flexible_hub_has_its_frequencies_on_its_own_22_nodes():
    rig = dmctrl.load_rig(Path(__file__).parents[1] / "fixtures/flexible_hub.yaml")
    exact = hub_modes(2e-3 / 0.155 / 0.42**3) ** 2 * np.sqrt(0.2 / 0.155) / 0.42**2 / (2 * np.pi)
    assert rig.plant.modes().frequencies_hz[1] == pytest.approx(exact[0], rel=2e-3)


@pytest.mark.parametrize("hub", [{}, {"masses": {"hub": {"at": 0, "inertia": 0.1}}}], ids=["bare", "with a hub"])
def test_a_moment_at_a_pin_turns_it_as_statics_says(hub):
    """On two pins, u = x (1 - x) (2 - x) / 6."""
    sensors = {"pin": {"kind": "angle", "at": 0}, "far": {"kind": "angle", "at": 1}, "middle": {"at": 0.5}}
    sensors |= {"mean": {"kind": "angle", "at": 0.25, "width": 0.3}, "root": GAUGE | {"at": 0}}
    exact = [1 / 3, -1 / 6, 1 / 16, (0.4 * 0.6 * 1.6 - 0.1 * 0.9 * 1.9) / 6 / 0.3, -1]
    channels = {"actuators": {"motor": {"kind": "moment", "at": 0}}, "sensors": sensors}
    errors = np.array([statics(beam(count, ("pinned", "pinned"), hub, **channels))[:, 0] - exact for count in GRIDS])
    assert [order(errors[:, sensor]) for sensor in range(2)] == pytest.approx([2, 2], abs=0.1)
    assert np.all(np.abs(errors) < 0.5 / GRIDS[:, None] ** 2)


@pytest.mark.parametrize("density", [BEAM, SHEAR_BEAM], ids=["Euler-Bernoulli", "Timoshenko"])
@pytest.mark.parametrize(("start", "end"), [(0.2, 0.5), (0.2137, 0.4871), (0, 0.33), (0.62, 1)])
def test_a_gauge_under_a_patch_reads_its_moment_on_any_grid(start, end, density):
    """A cantilever's curvature is the patch's moment under it, and zero elsewhere."""
    patch = {"at": (start + end) / 2, "width": end - start}
    sensors = {"whole": GAUGE | patch, "edge": GAUGE | {"at": end - 0.004}, "turn": {"kind": "angle", "at": end}}
    sensors["half"] = GAUGE | {"at": end - 0.1, "width": 0.2 - 0.02}
    model = {"fields": ["u", "phi"]} if density == SHEAR_BEAM else {}
    rig = beam(
        20, ("clamped", "free"), model, density, actuators={"piezo": patch | {"kind": "moment"}}, sensors=sensors
    )
    assert statics(rig)[:, 0] == pytest.approx([1, 1, end - start, 1], abs=1e-8)


def test_a_gauge_under_a_patch_is_of_the_second_order_where_the_moment_varies():
    """On an elastic bed, u'''' + 4 b^4 u = the patch's two couples. Its sine series gives the mean curvature."""
    start, end, bed = 7 / 30, 29 / 60, 400  # on each grid the edges are a third of the way between nodes
    waves = np.pi * np.arange(1, 20_000)
    turns = np.cos(waves * end) - np.cos(waves * start)
    # Without the bed the series sums to 1, and what the bed takes off converges quickly.
    exact = 1 - np.sum(2 * turns**2 * bed / (waves**2 * (waves**4 + bed))) / (end - start)
    patch = {"at": (start + end) / 2, "width": end - start}
    channels = {"actuators": {"piezo": patch | {"kind": "moment"}}, "sensors": {"gauge": GAUGE | patch}}
    rigs = (beam(count, ("pinned", "pinned"), {}, f"{BEAM} - {bed}*u**2/2", **channels) for count in GRIDS)
    errors = np.array([statics(rig).item() - exact for rig in rigs])
    assert order(errors) > 1.8
    assert abs(errors[0]) < 5e-3


def test_an_angle_and_its_rates_on_a_beam():
    sensors = {kind: {"kind": kind, "at": 0.7} for kind in ("angle", "angular_velocity", "angular_acceleration")}
    rig = beam(40, ("clamped", "free"), {"damping": {"mass": 0.1}}, actuators={"push": {"at": 1}}, sensors=sensors)
    assert statics(rig)[0, 0] == pytest.approx(0.7 - 0.7**2 / 2, rel=1e-3)
    plant, state, readings = rig.plant, rig.plant.initial_state, []
    for _ in range(30):
        readings.append(plant.readings(state := plant.step(state, [1.0])))
    angles, speeds, accelerations = np.transpose(readings)
    assert np.diff(angles) / 0.01 == pytest.approx((speeds[1:] + speeds[:-1]) / 2)
    assert np.diff(speeds) / 0.01 == pytest.approx(accelerations[1:])


@pytest.mark.parametrize(
    ("example", "sensor", "message"),
    [
        ("euler_bernoulli", {"at": 0}, "a clamp holds this angle"),
        ("lab_string", {"at": 0.5}, "needs a model that bends"),
        ("clamped_plate", {"at": [0.2, 0.2], "width": 0.1}, r"give 'field' as psi \(along x\) or phi"),
    ],
)
def test_an_angle_that_cannot_be_read_is_refused(example, sensor, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.load_rig(example, {"sensors.tilt": {"kind": "angle", **sensor}})
