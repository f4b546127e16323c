"""Flexible bodies against Exudyn's stored curves, and finite-element parts against beams and closed forms."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import io

import dmctrl
from meshes import DENSITY, E, continuum, frame

PEER = json.loads((Path(__file__).parents[1] / "fixtures" / "flexible_peers.json").read_text())
BLADE = {"length": 10, "rhoA": 1.2, "EI": 1.4e4, "EA": 2.8e7}
ROD = {"length": 0.3048, "rhoA": 0.248, "EI": 16.5, "EA": 6.55e6}
# In space the examples' plane is tilted, so that no body axis is a fixed one.
TILT = np.array([[2, 2, -1], [-1, 2, 2], [2, -1, 2]]) / 3


def example(name):
    return dmctrl.load_rig(name).file.model.model_dump(exclude_unset=True)


def simulated(model, duration):
    return dmctrl.simulate(dmctrl.load_rig({"format": 1, "model": model}), duration)


def in_plane(places):
    """As x + i y."""
    return (places @ TILT.T if places.shape[-1] == 3 else places)[..., :2] @ [1, 1j]


def lag(motion):
    """Of the tip, in the hub's frame."""
    along = motion.q[:, [name.startswith("along.") for name in motion.meta["coordinates"]]]
    return (in_plane(motion.points["tip"]) / in_plane(along)).imag


def bow(motion):
    """Of the rod's middle from its chord."""
    places = in_plane(motion.outlines["rod"])
    start, end = in_plane(motion.points["pin"]), in_plane(motion.points["end"])
    middle = places[:, np.isclose(places[0].real, (start[0] + end[0]).real / 2)].mean(axis=1)
    return ((middle - start) * np.abs(end - start) / (end - start)).imag


def error(name, motion):
    """Over the largest deflection."""
    stored = np.array(PEER[name]["deflection_m"])
    times = np.linspace(0, PEER[name]["duration_s"], len(stored))
    ours = np.interp(times, motion.t, {"spin_up": lag, "slider_crank": bow}[name](motion))
    return np.abs(ours - stored)[times <= motion.t[-1]].max() / np.abs(stored).max()


def bar(length, rhoA, EI, EA, axes, count):
    """A strip or a solid with those rigidities. The solid is twice as wide as it is deep."""
    depth = np.sqrt(12 * EI / EA)
    sizes = (length, depth, 2 * depth)[:axes]
    part, area = continuum(sizes, (count, 1, 1)[:axes]), np.prod(sizes[1:])
    return part._replace(mass=part.mass * rhoA / (DENSITY * area), stiffness=part.stiffness * EA / (E * area))


def meshed(kind, axes, sizes):
    if kind == "continuum":
        return bar(**sizes, axes=axes, count=16)
    rigidity, inertia = sizes["EI"], 1e-5 * sizes["rhoA"] * sizes["length"] ** 2
    return frame(16, axes, **sizes, EIy=4 * rigidity, GJ=rigidity, rhoJ=inertia)


def tilted(**places):
    return {name: (np.array(place) @ TILT).tolist() for name, place in places.items()}


def spin_up(part):
    model, axes = example("spin_up"), part.nodes.shape[1]
    x = np.eye(axes)[0]
    model["bodies"]["beam"] = {
        "points": {"O": (0 * x).tolist(), "tip": (10 * x).tolist()},
        "vectors": {"along": x.tolist()} | ({"up": [0, 0, 1]} if axes == 3 else {}),
        "flexible": part.saved(O=0, tip=10) | {"modes": 2},
    }
    if axes == 3:
        model |= {"points": tilted(O=[0, 0, 0], tip=[10, 0, 0]), "vectors": tilted(along=[1, 0, 0], up=[0, 0, 1])}
        model["ground"], model["joints"]["hub"]["axis"] = ["O", "up"], "up"
    return model


def slider_crank(part):
    model, axes = example("slider_crank"), part.nodes.shape[1]
    x, bodies, model["parameters"] = np.eye(axes)[0], model["bodies"], {"rate": 150}
    model["points"] = {"O": [0, 0], "pin": [0.1524, 0], "end": [0.4572, 0]}
    bodies["rod"] = {
        "points": {"pin": (0 * x).tolist(), "end": (0.3048 * x).tolist()},
        "flexible": part.saved(pin=0, end=0.3048) | {"modes": 2},
    }
    if axes == 3:  # a hinge at the crank, and a ball at the slider
        model["points"] = tilted(O=[0, 0, 0], pin=[0.1524, 0, 0], end=[0.4572, 0, 0])
        model |= {"vectors": tilted(way=[1, 0, 0], up=[0, 0, 1]), "ground": ["O", "way", "up"]}
        model["joints"]["motor"]["axis"] = "up"
        bodies["crank"]["vectors"], bodies["slider"]["vectors"] = ["up"], ["way", "up"]
        bodies["rod"]["vectors"] = {"up": [0, 0, 1]}
    return model


@pytest.mark.parametrize("name", ["spin_up", "slider_crank"])
def test_an_example_agrees_with_exudyn(name):
    assert error(name, dmctrl.simulate(name, PEER[name]["duration_s"])) < 0.01


@pytest.mark.parametrize(("kind", "axes"), [("frame", 2), ("continuum", 2), ("frame", 3), ("continuum", 3)])
def test_a_part_spun_past_its_first_frequency_agrees_with_exudyn(kind, axes):
    assert error("spin_up", simulated(spin_up(meshed(kind, axes, BLADE)), 20)) < 0.01


@pytest.mark.parametrize(("kind", "axes", "duration"), [("frame", 2, 0.1), ("continuum", 2, 0.1), ("frame", 3, 0.042)])
def test_a_part_in_a_closed_loop_agrees_with_exudyn(kind, axes, duration):
    assert error("slider_crank", simulated(slider_crank(meshed(kind, axes, ROD)), duration)) < 0.01


def cantilever(axes, body, **keys):
    """1 m long, and clamped to the ground."""
    x, y = np.eye(axes)[:2].tolist()
    vectors = {"along": x} | ({"across": y} if axes == 3 else {})
    return {
        "type": "multibody",
        "step": 1e-3,
        "points": {"O": [0] * axes, "tip": x},
        "vectors": vectors,
        "ground": ["O", *vectors],
        "bodies": {"beam": {"points": ["O", "tip"], "vectors": list(vectors), **body}},
    } | keys


@pytest.mark.parametrize("axes", [2, 3])
def test_a_clamped_part_has_the_frequencies_of_a_cantilever(axes):
    part = frame(12, axes, EIy=2.0, GJ=1e-2, rhoJ=1e-4)
    model = cantilever(axes, {"flexible": part.saved(O=0, tip=1) | {"modes": 2 * axes + 2}})
    omegas = 2 * np.pi * dmctrl.load_rig({"format": 1, "model": model}).plant.modes().frequencies_hz
    bending, twisting = np.array([3.5160, 22.0345, 61.6972]), np.pi / 2 * np.sqrt(1e-2 / 1e-4)
    exact = bending if axes == 2 else np.sort([*bending, *np.sqrt(2) * bending, twisting])[:5]
    assert omegas[: len(exact)] == pytest.approx(exact, rel=2e-3)


def test_a_line_of_lumped_masses_may_have_no_inertia_in_twist():
    model = cantilever(3, {"flexible": frame(24, 3, EIy=4.0, lumped=True).saved(O=0, tip=1)})
    omegas = 2 * np.pi * dmctrl.load_rig({"format": 1, "model": model}).plant.modes().frequencies_hz
    assert omegas[:3] == pytest.approx([3.5160, 2 * 3.5160, 22.0345], rel=5e-3)


def test_a_part_sags_under_its_weight_with_the_stress_of_a_cantilever():
    part = frame(12, EI=200.0, EA=1e7)
    io.mmwrite("S.mtx", 1e6 * part.stiffness[[2]])  # the moment at the root, over a section modulus of 1e-6 m^3
    flexible = part.saved(O=0, tip=1) | {"modes": 4, "stress": "S.mtx", "damping": 0.03}
    motion = simulated(cantilever(2, {"flexible": flexible}, gravity=[0, -9.81]), 0.5)
    assert motion.points["tip"][-1, 1] == pytest.approx(-9.81 / (8 * 200), rel=1e-3)
    assert motion.outputs["beam.stress"][-1] == pytest.approx(1e6 * 9.81 / 2, rel=0.01)


def test_a_part_flaps_as_the_same_beam_does_while_it_spins_under_gravity():
    def tip(body):
        model = cantilever(3, body, gravity=[0, -0.3, 0], ground=["O", "across"], step=2e-3)
        hub = {"type": "revolute", "bodies": ["ground", "beam"], "point": "O", "axis": "across"}
        return simulated(model | {"joints": {"hub": hub | {"motion": "t**3/3"}}}, 2.5).points["tip"][:, 1]

    beam = tip({"mass": 1, "flexible": {"EI": [1, 30], "EA": 1e5, "GJ": 1, "modes": 3}})
    part = tip({"flexible": frame(12, 3, EIy=30.0).saved(O=0, tip=1) | {"modes": 2}})
    assert np.abs(part - beam).max() < 0.01 * np.abs(beam).max()
