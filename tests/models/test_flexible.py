"""Beams in a floating frame, against closed forms and conservation laws."""

import numpy as np
import pytest
from scipy import optimize

import dmctrl
from dmctrl.core import sketch
from dmctrl.jobs.simulated_rig import board_description
from helpers import cli_json, column, linkage_rig

UNIT = {"EI": 1, "EA": 1e7}
CANTILEVER = np.array([1.8751040687, 4.6940911330, 7.8547574382, 10.9955407349]) ** 2
CLAMPED = np.array([4.7300407449, 7.8532046241, 10.9956078380]) ** 2


def beam(model=None, flexible=None, step=1e-3, axes=2, **sections):
    """A cantilever of 1 m and 1 kg along x."""
    pad = [0] * (axes - 2)
    vectors = {"along": [1, 0, *pad]} | ({"up": [0, 1, 0]} if pad else {})
    model = {
        "points": {"O": [0, 0, *pad], "tip": [1, 0, *pad]},
        "vectors": vectors,
        "ground": ["O", *vectors],
        "bodies": {
            "link": {"points": ["O", "tip"], "vectors": [*vectors], "mass": 1, "flexible": UNIT | (flexible or {})}
        },
        **(model or {}),
    }
    return linkage_rig(model, step, **sections)


def changed(rig, keys):
    return dmctrl.load_rig(rig.stated_keys(), keys)


def omegas(rig):
    return 2 * np.pi * rig.plant.modes().frequencies_hz


def at_rest(rig):
    return rig.plant.system.rest, dict(zip(rig.plant.model.coordinate_names, rig.plant.system.rest, strict=False))


@pytest.mark.parametrize(
    ("inertia", "exact"), [(1e-9, [15.4182, 49.9649]), (0.1, [6.9639, 22.9802]), (1, [4.0401, 22.1257])]
)
def test_the_shipped_links_frequencies_on_a_free_hub(inertia, exact):
    rig = dmctrl.load_rig("flexible_link", {"model.bodies.hub.inertia": inertia * 0.065 * 0.42**2})
    np.testing.assert_allclose(omegas(rig)[:3] / np.sqrt(0.29 / (0.065 * 0.42**3)), [0, *exact], rtol=5e-4)


@pytest.mark.parametrize(
    ("keys", "exact"),
    [
        ({}, CANTILEVER),
        (
            {"model.ground": ["O", "tip"], "model.vectors": None, "model.bodies.link.vectors": None},
            (np.pi * np.arange(1, 4)) ** 2,
        ),
        ({"model.ground": ["O", "tip", "along"]}, np.array([3.9266023120, 7.0685827456, 10.2101761228]) ** 2),
        ({"model.ground": ["O", "tip", "along"], "model.bodies.link.flexible.sections.along": ["O", "tip"]}, CLAMPED),
        ({"model.ground": [], "model.vectors": None, "model.bodies.link.vectors": None}, [0, 0, 0, *CLAMPED]),
    ],
)
def test_a_beams_modes_are_those_of_its_ends(keys, exact):
    np.testing.assert_allclose(omegas(changed(beam(), keys))[: len(exact)], exact, rtol=1e-4)


def test_a_beam_drawn_at_any_angle_has_the_same_modes():
    rig = changed(beam(), {"model.points.tip": [0.6, -0.8], "model.vectors.along": [1, 1]})
    np.testing.assert_allclose(omegas(rig)[:4], CANTILEVER, rtol=1e-6)


def test_a_beam_in_space_bends_two_ways_and_twists():
    disc = {"points": ["tip"], "vectors": ["a", "b"], "mass": 1e-9, "inertia": [2e-3, 1e-3, 1e-3]}
    keys = {"model.vectors.a": [1, 0, 0], "model.vectors.b": [0, 1, 0], "model.bodies.disc": disc}
    keys |= {
        "model.bodies.link.vectors": ["along", "up", "a", "b"],
        "model.bodies.link.flexible.sections": {"a": "tip", "b": "tip"},
    }
    bare = beam(axes=3, flexible={"EI": [1, 4], "GJ": 2e-3})
    np.testing.assert_allclose(omegas(bare)[:3], [CANTILEVER[0], 2 * CANTILEVER[0], CANTILEVER[1]], rtol=1e-5)
    lowest = bare.plant.modes().shapes[:3, 0]
    assert abs(lowest[1]) > 1e6 * abs(lowest[2])  # the first EI bends it along its first vector across it
    assert omegas(changed(bare, keys))[0] == pytest.approx(1, rel=1e-4)


def test_its_weight_bends_it_and_draws_its_tip_in():
    rig = beam(
        {"gravity": [0, -0.4]},
        sensors={"gauge": {"kind": "strain", "body": "link", "at": 0.5, "width": 0.2, "fibre": 1e-3}},
    )
    state, pose = at_rest(rig)
    assert pose["tip.y"] == pytest.approx(-0.4 / 8, rel=5e-3)
    assert 1 - pose["tip.x"] == pytest.approx(0.4**2 / 112, rel=1e-2)
    assert rig.plant.readings(state)[0] == pytest.approx(1e-3 * 0.2 * (0.6**3 - 0.4**3) / 3 / 0.2, rel=2e-2)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_piezo_patch_bends_it_as_a_pair_of_moments(axes):
    way = {"direction": [0, 1, 0][:axes]}
    patch = {"kind": "piezo", "body": "link", "at": 0.3, "width": 0.2, "coupling": 1e-3} | (way if axes == 3 else {})
    sensors = {"tip": {"point": "tip", **way}, "middle": {"body": "link", "at": 0.6, **way}}
    rig = beam(flexible={"modes": 8}, axes=axes, actuators={"patch": patch}, sensors=sensors)
    system = rig.plant.system
    np.testing.assert_allclose(system.sensor_map @ system.static_responses[:, 0], [0.14e-3, 0.06e-3], rtol=3e-3)


@pytest.mark.parametrize("share", [0.5, 0.9, -2])
def test_an_axial_load_changes_its_frequency_and_buckles_it_at_eulers_load(share):
    slide = {
        "type": "prismatic",
        "bodies": ["ground", "block"],
        "point": ["O", "tip"],
        "axis": "along",
        "load": -share * np.pi**2,
    }
    keys = {
        "model.bodies.block": {"points": ["tip"], "vectors": ["along"], "mass": 1e-3},
        "model.bodies.link.vectors": None,
    }
    rig = changed(beam(), keys | {"model.joints.slide": slide})
    assert omegas(rig)[0] == pytest.approx(np.pi**2 * np.sqrt(1 - share), rel=1e-4)


@pytest.mark.parametrize(("rate", "hub", "exact"), [(3, 0, 4.7973), (12, 0, 13.1702), (10, 1, 16.6064)])
def test_a_blade_on_a_driven_hub_flaps_at_its_stiffened_frequency(rate, hub, exact):
    points = {"C": [-hub, 0, -1], "O": [0, 0, 0], "tip": [1, 0, 0]}
    model = {"points": points, "vectors": {"along": [1, 0, 0], "up": [0, 0, 1]}, "ground": ["C", "up"]}
    rotor = {"points": ["C", "O"], "vectors": ["along", "up"], "mass": 1, "inertia": [1, 1, 1]}
    shaft = {"type": "revolute", "bodies": ["ground", "rotor"], "point": "C", "axis": "up", "motion": f"{rate}*t"}
    start = {"velocity": {"tip.z": 1e-3}, "hold": ["tip.z"]}
    rig = changed(
        beam(axes=3, step=2e-3),
        {f"model.{key}": value for key, value in model.items()}
        | {"model.bodies.rotor": rotor, "model.joints.shaft": shaft, "initial": start},
    )
    motion = dmctrl.simulate(rig, 3)
    flap, t = motion.points["tip"][:, 2] * np.hanning(len(motion.t)) ** 2, motion.t
    peak = optimize.minimize_scalar(
        lambda omega: -abs(flap @ np.exp(1j * omega * t)), bounds=(0.9 * exact, 1.1 * exact)
    )
    assert peak.x == pytest.approx(exact, rel=3e-3)


def test_the_stress_of_a_steady_spin_is_the_centrifugal_tension_at_the_root():
    keys = {
        "model.bodies.beam.flexible.E": 7e10,
        "model.bodies.beam.flexible.damping": 0.2,
        "model.joints.hub.motion": "6*t",
    }
    motion = dmctrl.simulate(dmctrl.load_rig("spin_up", keys), 8)
    assert motion.outputs["beam.stress"][-1] == pytest.approx(7e10 * 1.2 * 6**2 * 10**2 / 2 / 2.8e7, rel=3e-3)


def test_the_largest_moment_and_strain_are_the_roots_and_are_stored():
    dmctrl.simulate(beam({"gravity": [0, -0.1]}, {"modes": 8, "damping": 0.5, "fibre": 0.01}, 0.02), 8).save("sag.npz")
    stored = np.load("sag.npz")["outputs"][-1]
    np.testing.assert_allclose(stored, [0.05, 0.05 * 0.01], rtol=5e-3)


def double_pendulum(axes):
    pad = [0] * (axes - 2)
    strip = {"mass": 1, "flexible": {"EI": 20, "EA": 1e6, "modes": 2}}
    points = {"O": [0, 0, *pad], "A": [0.6, -0.8, *pad], "B": [0.6, -1.8, *pad]}
    bodies = {"upper": strip | {"points": ["O", "A"]}, "lower": strip | {"points": ["A", "B"]}}
    return {"gravity": [0, -9.81, *pad], "points": points, "ground": ["O"], "bodies": bodies}


def test_with_no_losses_the_energy_does_not_drift_over_1e5_steps():
    plant = linkage_rig(double_pendulum(2)).plant
    states = plant.system.rollout(plant.initial_state, np.zeros((100_000, 0)))
    errors = (plant.system.energy(states) - plant.energy(states[0])) / (
        plant.energy(states[0]) - plant.structure.rest_energy
    )
    first, last = errors[:20_000], errors[-20_000:]
    assert np.abs(errors).max() < 1e-4
    assert abs(last.mean() - first.mean()) < 0.1 * first.std()


def test_a_tumbling_beam_in_space_keeps_its_angular_momentum():
    rig = beam(
        {"ground": []},
        {"EI": [1, 3], "EA": 1e4, "GJ": 1},
        axes=3,
        initial={"velocity": {"tip": [0, 2, 1], "link.mode2": 0.5}},
    )
    motion, plant = dmctrl.simulate(rig, 1), rig.plant
    places = motion.outlines["link"]
    weights = np.array([1, *[4, 2] * 7, 4, 1]) / 48  # Simpson's
    spins = np.einsum("n,kni->ki", weights, np.cross(places[:-1], places[1:])) / plant.step_s
    assert np.ptp(spins, axis=0).max() < 5e-3 * np.linalg.norm(spins[0])
    assert np.ptp(column(motion, "link.mode2")) > 0.01


def bent_by_a_moment(count, moment):
    points = {f"p{at}": [at / count, 0] for at in range(count + 1)}
    vectors = {f"v{at}": [1, 0] for at in range(count + 1)}
    flexible = {"EI": 1, "EA": 1e5, "modes": 1, "damping": 0.5}
    bodies = {
        f"b{at}": {"points": [f"p{at}", f"p{at + 1}"], "vectors": [f"v{at}", f"v{at + 1}"], "mass": 1 / count}
        | {"flexible": flexible | {"sections": {f"v{at + 1}": f"p{at + 1}"}}}
        for at in range(count)
    }
    # The lever cannot turn, so the joint's load is a pure moment on the beam's end.
    bodies["lever"] = {"points": [f"p{count}"], "vectors": ["v0"], "mass": 1e-3, "inertia": 1e-3}
    joint = {"type": "revolute", "bodies": ["lever", f"b{count - 1}"], "point": f"p{count}", "load": moment}
    model = {"points": points, "vectors": vectors, "ground": ["p0", "v0"], "bodies": bodies, "joints": {"end": joint}}
    return linkage_rig(model, 0.01)


def test_too_large_a_deflection_is_an_error_and_split_bodies_bend_into_the_arc():
    with pytest.raises(dmctrl.NoSolutionError, match=r"'b0' bends too far.*Split the body"):
        dmctrl.simulate(bent_by_a_moment(1, np.pi / 2), 5)
    tip = dmctrl.simulate(bent_by_a_moment(10, np.pi / 2), 6).points["p10"][-1]
    np.testing.assert_allclose(tip, [2 / np.pi, 2 / np.pi], rtol=5e-3)


def test_a_simulated_rig_that_bends_too_far_ends_the_run_with_that_cause():
    class Full:
        regulates = False

        def update(self, measurement):
            return [[6.0]] * 8

    with pytest.raises(dmctrl.FaultError, match="Split the body"):
        dmctrl.run(
            dmctrl.load_rig("flexible_link", {"model.bodies.link.flexible.EI": 0.1}),
            controller=Full(),
            duration=1,
            lockstep=True,
        )


def test_a_rough_pose_leaves_it_straight_and_a_held_one_bends_it_as_a_force_would():
    rough = dmctrl.simulate(
        dmctrl.load_rig("flexible_link", {"initial": {"position": {"tip": [0.3, 0.3]}, "velocity": {"shoulder": 2}}}),
        0.002,
    )
    assert column(rough, "shoulder")[0] == pytest.approx(np.pi / 4)
    assert rough.energy[0] == pytest.approx((2e-3 + 0.065 * 0.42**2 / 3) * 2**2 / 2, rel=0.05)
    plucked = dmctrl.simulate(beam(initial={"position": {"tip.y": 0.01}, "hold": ["tip.y"]}), 0.002)
    x = np.linspace(0, 1, 17)
    np.testing.assert_allclose(plucked.outlines["link"][0, :, 1], 0.01 * x**2 * (3 - x) / 2, atol=2e-5)
    np.testing.assert_allclose(
        sketch.lines(plucked.meta["sketch"], "bodies", plucked.q[0])[-1, 1], plucked.points["tip"][0], atol=1e-6
    )


def test_the_simulated_rig_has_more_modes_and_shows_as_the_model():
    keys = {"initial": {"position": {"tip.y": 0.02, "shoulder": 0}, "hold": ["tip.y", "shoulder"]}, "sim.refine": 3}
    rig = dmctrl.load_rig("flexible_link", keys)
    real = board_description(rig).plant
    assert real.dynamics.system.coordinate_map.shape[0] == len(rig.plant.model.coordinate_names) + 3 * 8
    np.testing.assert_allclose((real.onto_grid @ real.dynamics.start)[:24], rig.plant.initial_state[:24], atol=5e-5)


def test_the_gradient_by_a_beams_stiffness_and_length():
    def rig(EI=1.0, length=1.0):
        model = {
            "parameters": {"EI": EI, "length": length},
            "points": {"O": [0, 0], "tip": ["length", 0]},
            "gravity": [0, -1],
        }
        return beam(model, {"EI": "EI", "EA": 1e4, "modes": 2}, 0.01)

    gradient = dmctrl.sensitivity(rig(), 1)["gradient"]
    for name in ("EI", "length"):
        more, less = (dmctrl.sensitivity(rig(**{name: 1 + way * 1e-5}), 1)["cost"] for way in (1, -1))
        assert gradient[f"model.parameters.{name}"] == pytest.approx((more - less) / 2e-5, rel=1e-4)


def test_the_command_reports_the_peaks():
    peaks = cli_json("simulate", "slider_crank", "--duration", "0.01")["outputs"]
    assert {name: peak["unit"] for name, peak in peaks.items()} == {
        "motor.force": "N m",
        "rod.moment": "N m",
        "rod.strain": "m/m",
    }


GAUGE = {"kind": "strain", "body": "link", "at": 0.1, "fibre": 1e-3}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.bodies.link.flexible.EA": None}, r"link\.flexible: add its 'EA'"),
        ({"model.bodies.link.flexible.EI": -1}, "the EI of the beam 'link' is -1"),
        ({"model.bodies.link.flexible.EI": [1, 2]}, "in the plane a beam has one EI"),
        ({"model.bodies.link.flexible.modes": 25}, r"flexible\.modes"),
        ({"model.bodies.link.flexible.mass": "M.mtx"}, "does not go with a finite-element part"),
        ({"model.bodies.link.flexible.sections": {"along": "top"}}, "Did you mean 'tip'"),
        ({"model.bodies.link.flexible.damping": -1}, "damping of 'link' is negative"),
        ({"model.bodies.link.inertia": 1}, "a flexible body has its own"),
        ({"model.bodies.link.mass": None}, "add its 'mass'"),
        ({"model.points.mid": [0.2, 0], "model.bodies.link.points": ["O", "mid", "tip"]}, "a beam has two"),
        ({"model.points.tip": [0, 0]}, "both ends of the beam"),
        ({"sensors.gauge": GAUGE | {"at": 0.5}}, r"gauge\.at: it must lie on the beam, from 0 to 0\.42 m"),
        ({"sensors.gauge": GAUGE | {"body": "hub"}}, "no such flexible body"),
        ({"sensors.gauge": GAUGE | {"direction": [1, 0]}}, "lies along it"),
        ({"sensors.gauge": {"body": "link", "at": 0.1}}, "add a 'direction'"),
        ({"sensors.gauge": {"kind": "strain", "point": "tip", "direction": [0, 1]}}, "give it a flexible 'body'"),
        ({"actuators.patch": {"kind": "moment", "body": "link", "at": 0.1}}, "Give the 'width'"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.load_rig("flexible_link", keys)


def test_a_beam_that_starts_sagged_stays_at_the_closed_form():
    straight, sagged = (
        dmctrl.simulate(beam({"gravity": [0, -0.1]}, initial={"sag": sag}), 2).points["tip"][:, 1]
        for sag in (False, True)
    )
    np.testing.assert_allclose(sagged, -0.1 / 8, rtol=2e-3)
    assert (straight[0], straight.min()) == pytest.approx((0, -0.2 / 8), abs=5e-4)


def test_a_plan_lifts_a_link_to_its_sag_and_leaves_it_still():
    keys = {"model.gravity": [0, -9.81], "model.step": 2e-3, "model.bodies.link.flexible.modes": 2, "initial.sag": True}
    keys |= {"plan.steps": 401, "plan.settle_step": 300, "plan.terminal": "hard"}
    across = dmctrl.plan(dmctrl.load_rig("flexible_link", keys)).points["tip"][-2:] @ [-1, 1] / np.sqrt(2)
    np.testing.assert_allclose(across, -0.065 * 9.81 / np.sqrt(2) * 0.42**3 / (8 * 0.29), rtol=0.04)
