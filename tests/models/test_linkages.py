"""Linkages, against published benchmarks and closed forms."""

import re

import numpy as np
import pytest
from scipy import special
from scipy.integrate import solve_ivp

import dmctrl
from helpers import cli_json, column, linkage_rig, orders, pendulum, slider

G = 9.81
FOURBAR_AT_1, FOURBAR_AT_10 = (-0.195020302, -0.980799206), (0.328458111, 0.944518538)
METHODS = ["baumgarte", "augmented_lagrangian", "partitioning", "projection"]


def exact(slopes, start, t):
    return solve_ivp(slopes, t[[0, -1]], start, "DOP853", t, rtol=1e-12, atol=1e-12).y


def test_the_double_fourbar_converges_at_order_two_and_keeps_its_branch_at_ten_flat_positions():
    errors = []
    for step in (4e-3, 2e-3, 1e-3):
        motion = dmctrl.simulate(dmctrl.load_rig("double_fourbar", {"model.step": step}), 10)
        errors.append(np.linalg.norm(motion.points["B0"][-1] - FOURBAR_AT_10))
    assert errors[-1] < 1e-4
    np.testing.assert_allclose(orders(errors), 2, atol=0.05)
    assert np.abs(motion.energy - 35.835).max() < 0.01
    assert motion.meta["constraint_violation"] < 1e-10
    first, *others = (motion.points[f"B{crank}"] - [crank, 0] for crank in range(3))
    assert np.count_nonzero(np.diff(np.sign(first[:, 1]))) == 10
    np.testing.assert_allclose(others, [first, first], atol=1e-9)


@pytest.mark.parametrize("height", [0, 1e-11, 1e-8, 1e-5, 3e-3])
def test_the_fourbar_passes_a_flat_position_that_a_step_lands_on(height):
    rig = dmctrl.load_rig("double_fourbar")
    angles = height + np.array([[3e-3], [0]])
    levels = np.hstack([component for crank in range(3) for component in (np.cos(angles) + crank, np.sin(angles))])
    states = rig.plant.structure.rollout(rig.plant.structure.stencil.state_of(levels), np.zeros((100, 0)))
    q = (states @ rig.plant.structure.coordinate_map.T).reshape(-1, 3, 2) - [[0, 0], [1, 0], [2, 0]]
    assert np.ptp(q[-1], axis=0).max() < 1e-9
    assert np.abs(np.hypot(*q.T) - 1).max() < 1e-10
    assert np.ptp(rig.plant.structure.energy(states)) < (1e-3 if height else 2e-3)  # exactly there, a normal is missing


def test_bricards_mechanism_moves_with_its_redundant_constraint():
    rig = dmctrl.load_rig("bricard")
    motion, report = dmctrl.simulate(rig, 4), dmctrl.check(rig)
    expected = [(0.274481319, -0.886707939, -0.462330003), (0.283551079, -0.888022814, -0.459799393)]
    np.testing.assert_allclose(motion.points["P3"][[1000, 4000]], expected, atol=1e-5)
    assert motion.meta["constraint_violation"] < 1e-10
    assert (report["degrees_of_freedom"], report["redundant_constraints"]) == (1, 1)
    assert report["pose"]["P4.y"] == pytest.approx(-np.sqrt(3))  # it hangs at its lowest


def test_andrews_squeezer_from_a_rough_pose():
    report = cli_json("simulate", "andrews", "--duration", 0.03, "--set", "model.step=1e-5")
    np.testing.assert_allclose(report["points"]["F"], (-0.0069630394, -0.0007183884), atol=2e-6)
    np.testing.assert_allclose(report["points"]["E"], (-0.0349216184, -0.0022408411), atol=2e-6)
    assert report["coordinates"]["beta"] == pytest.approx(15.81077119629904, abs=3e-4)
    assert report["constraint_violation"] < 1e-10


def tumbling(step):
    points, inertia = {"C": [0.3, -0.2, 0.1]}, np.array([1.0, 2.0, 2.5])
    vectors = dict(zip("abc", np.eye(3).tolist(), strict=True))
    body = {"points": ["C"], "vectors": list(vectors), "mass": 3, "inertia": inertia.tolist()}
    spin = np.array([0.1, 5, 0.2])  # near the middle axis, so that it tumbles
    rates = {name: np.cross(spin, axis).tolist() for name, axis in vectors.items()} | {"C": [0.01, 0.02, -0.005]}
    return linkage_rig(
        {"points": points, "vectors": vectors, "bodies": {"top": body}}, step, initial={"velocity": rates}
    )


def test_a_free_spinning_body_keeps_both_momenta_over_1e5_steps():
    motion = dmctrl.simulate(tumbling(1e-3), 100)
    q = motion.q.reshape(-1, 4, 3)
    momenta = np.diff(q, axis=0) / 1e-3 * np.array([3, 1.75, 0.75, 0.25])[:, None]  # the mass, and its second moments
    linear, angular = momenta[:, 0], np.cross(q[:-1], momenta).sum(axis=1)
    assert len(momenta) == 100_000
    assert np.abs(linear - [0.03, 0.06, -0.015]).max() < 1e-11
    assert np.abs(angular - np.cross(q[0, 0], linear[0]) - [0.1, 10, 0.5]).max() < 1e-10
    assert q[:, 2, 1].min() < -0.99  # the axis of its spin has turned right over


def test_a_spinning_body_follows_eulers_equations():
    motion, inertia = dmctrl.simulate(tumbling(2e-3), 3), np.array([1.0, 2.0, 2.5])
    spins = exact(lambda _, w: np.cross(inertia * w, w) / inertia, [0.1, 5, 0.2], motion.t)
    np.testing.assert_allclose(motion.q.reshape(-1, 4, 3)[:, 1:] @ [0.1, 10, 0.5], spins.T * inertia, atol=5e-3)


def test_a_pendulums_wide_swing_and_its_pins_reaction():
    motion = dmctrl.simulate(pendulum(initial={"position": {"hinge": 2.5}}), 2)
    omega, k = np.sqrt(1.5 * G), np.sin(1.25)
    angle = 2 * np.arcsin(k * special.ellipj(special.ellipk(k**2) - omega * motion.t, k**2)[0])
    np.testing.assert_allclose(column(motion, "hinge"), angle, atol=5e-5)
    outward, onward = np.array([np.sin(angle), -np.cos(angle)]), np.array([np.cos(angle), np.sin(angle)])
    acceleration = -1.5 * G * (np.cos(angle) - np.cos(2.5)) * outward - 0.75 * G * np.sin(angle) * onward
    np.testing.assert_allclose(motion.reactions[:, 0].T, [acceleration[0], acceleration[1] + G, 0 * angle], atol=2e-3)
    assert motion.meta["reactions"] == ["hinge"]


def test_an_angle_counts_whole_turns_under_a_constant_load():
    motion = dmctrl.simulate(pendulum(2e-3, {"load": 2}, {"gravity": None}, initial={"position": {"hinge": 7}}), 2)
    np.testing.assert_allclose(column(motion, "hinge"), 7 + 3 * motion.t**2, rtol=5e-5)


def test_a_double_pendulum_in_three_descriptions():
    energy = "a_t**2 + b_t**2/2 + a_t*b_t*cos(a - b) + 9.81*(2*cos(a) + cos(b))"
    angles = linkage_rig({"coordinates": ["a", "b"], "lagrangian": energy}, initial={"position": {"a": 1, "b": -0.5}})
    first, second = np.array([np.sin(1), -np.cos(1)]), np.array([np.sin(1) - np.sin(0.5), -np.cos(1) - np.cos(0.5)])
    cartesian = {
        "coordinates": ["x", "y", "X", "Y"],
        "lagrangian": "(x_t**2 + y_t**2 + X_t**2 + Y_t**2)/2 - 9.81*(y + Y)",
        "constraints": {
            "inner": "x**2 + y**2 - 1",
            "outer": "(X - x)**2 + (Y - y)**2 - 1",
            "again": "2*x**2 + 2*y**2 - 2",
        },
    }
    constrained = linkage_rig(cartesian, initial={"position": dict(zip("xyXY", [*first, *second], strict=True))})
    bodies = {
        name: {"points": list(name), "mass": 1, "centre": at.tolist(), "inertia": 0}
        for name, at in (("OA", first), ("AB", second))
    }
    points = {"O": [0, 0], "A": first.tolist(), "B": second.tolist()}
    natural = linkage_rig({"gravity": [0, -G], "points": points, "ground": "O", "bodies": bodies})

    def slopes(_, state):
        (a, b, a_t, b_t), c, s = state, np.cos(state[0] - state[1]), np.sin(state[0] - state[1])
        forces = [-s * b_t**2 - 2 * G * np.sin(a), s * a_t**2 - G * np.sin(b)]
        return [a_t, b_t, *np.linalg.solve([[2, c], [c, 1]], forces)]

    motions = [dmctrl.simulate(rig, 1) for rig in (angles, constrained, natural)]
    a, b = exact(slopes, [1, -0.5, 0, 0], motions[0].t)[:2]
    np.testing.assert_allclose(motions[0].q.T, [a, b], atol=1e-4)
    for motion in motions[1:]:
        np.testing.assert_allclose(motion.q[:, 2], np.sin(a) + np.sin(b), atol=1e-4)
    assert dmctrl.check(constrained)["redundant_constraints"] == 1
    for rig in (angles, constrained, natural):  # about the pose that it settles to
        squares = (2 * np.pi * np.array(dmctrl.check(rig)["frequencies_hz"])) ** 2
        np.testing.assert_allclose(squares, G * (2 + np.sqrt(2) * np.array([-1, 1])), 1e-8)


@pytest.mark.parametrize("integrator", ["variational", "projection"])
def test_a_lagrangian_that_holds_t_and_a_gyroscopic_term(integrator):
    model = {"coordinates": ["x", "y"], "integrator": integrator, "damping": {"x": 0.3}}
    model["lagrangian"] = "(1 + t)*x_t**2/2 + y_t**2/2 + 2*x*y_t - x**2/2 - y**2 + y*sin(3*t)"
    motion = dmctrl.simulate(linkage_rig(model, 2e-3, initial={"position": {"x": 1}, "velocity": {"y": 0.5}}), 2)

    def slopes(t, s):
        return [s[2], s[3], (2 * s[3] - s[0] - 1.3 * s[2]) / (1 + t), np.sin(3 * t) - 2 * s[1] - 2 * s[2]]

    np.testing.assert_allclose(motion.q.T, exact(slopes, [1, 0, 0, 0.5], motion.t)[:2], atol=1e-5)


@pytest.mark.parametrize("integrator", ["variational", "baumgarte"])
def test_a_block_slides_down_a_slope_against_friction_in_proportion_to_its_load(integrator):
    slope = {"gravity": [G * np.sin(0.5), -G * np.cos(0.5)], "integrator": integrator}
    rig = slider(2e-3, {"friction_coefficient": 0.3, "friction": 0.4}, slope, initial={"velocity": {"slide": 0.5}})
    motion, drag = dmctrl.simulate(rig, 1), 0.3 * 2 * G * np.cos(0.5) + 0.4
    distance = 0.5 + (G * np.sin(0.5) - drag / 2) / 2
    assert column(motion, "slide")[-1] == pytest.approx(distance, rel=1e-6)
    np.testing.assert_allclose(motion.reactions[-1, 0], [0, 2 * G * np.cos(0.5), 0], atol=1e-6)
    assert motion.energy_audit["dissipated"] == pytest.approx(drag * distance, rel=3e-3)
    assert abs(motion.energy_audit["residual"]) < 1e-9


def test_stiff_friction_stops_a_block_where_coulomb_says():
    motion = dmctrl.simulate(
        slider(1e-3, {"friction": 8, "friction_speed": 1e-5}, initial={"velocity": {"B.x": 1.3}}), 0.6
    )
    np.testing.assert_allclose(column(motion, "slide")[400:], 1.3**2 / 8, atol=1e-5)


def test_a_spring_and_a_damper_between_points_and_in_a_hinge():
    spring = {"points": {"O": [0, 0], "B": [0, 0], "W": [-1, 0]}, "ground": ["O", "W", "rail"]}
    spring["springs"] = {"s": {"points": ["W", "B"], "stiffness": 50, "damping": 2, "rest": 1.1}}
    rig, wound = slider(model=spring), pendulum(hinge={"stiffness": 7.095, "damping": 0.4})
    motion, damped = dmctrl.simulate(rig, 1), np.sqrt(24.75)
    envelope = np.exp(-motion.t / 2) * (np.cos(damped * motion.t) + np.sin(damped * motion.t) / (2 * damped))
    np.testing.assert_allclose(column(motion, "slide"), 0.1 * (1 - envelope), atol=1e-6)
    for linkage, omega, ratio in ((rig, 5, 0.1), (wound, 6, 0.1)):
        report = dmctrl.check(linkage)
        assert (2 * np.pi * report["frequencies_hz"][0], report["damping_ratios"][0]) == pytest.approx((omega, ratio))


def test_a_universal_joint_turns_its_shaft_unevenly():
    bent = [np.cos(0.6), np.sin(0.6), 0]
    vectors = {"a": [1, 0, 0], "b": bent, "u": [0, 0, 1], "v": [-bent[1], bent[0], 0]}
    shaft = {"points": "O", "mass": 1, "inertia": [1, 1, 1]}
    model = {
        "points": {"O": [0, 0, 0]},
        "vectors": vectors,
        "ground": ["O", "a", "b"],
        "bodies": {"driver": shaft | {"vectors": ["a", "u"]}, "driven": shaft | {"vectors": ["b", "v"]}},
        "joints": {
            "first": {"type": "revolute", "bodies": ["ground", "driver"], "point": "O", "axis": "a"},
            "second": {"type": "revolute", "bodies": ["ground", "driven"], "point": "O", "axis": "b"},
            "cross": {"type": "universal", "bodies": ["driver", "driven"], "point": "O", "axis": ["u", "v"]},
        },
    }
    motion = dmctrl.simulate(linkage_rig(model, 4e-3, initial={"velocity": {"first": 6}}), 1.2)
    first, second = column(motion, "first"), column(motion, "second")
    assert first[-1] > 2 * np.pi
    np.testing.assert_allclose(second, np.unwrap(np.arctan2(np.cos(0.6) * np.sin(first), np.cos(first))), atol=1e-10)


def test_a_spherical_joint_makes_a_conical_pendulum():
    rate, tip = np.sqrt(1.5 * G / 0.8), [0.6, 0, -0.8]
    model = {"gravity": [0, 0, -G], "points": {"O": [0, 0, 0], "P": tip}, "ground": "O"}
    model["bodies"] = {"rod": {"points": ["O", "P"], "mass": 2}}
    model["joints"] = {"ball": {"type": "spherical", "bodies": ["rod", "ground"], "point": "O"}}
    motion = dmctrl.simulate(linkage_rig(model, initial={"velocity": {"P": [0, 0.6 * rate, 0]}}), 0.7)
    circle = np.column_stack([np.cos(rate * motion.t), np.sin(rate * motion.t)])
    np.testing.assert_allclose(motion.points["P"], np.column_stack([0.6 * circle, -0.8 + 0 * motion.t]), atol=1e-5)
    np.testing.assert_allclose(motion.reactions[-1, 0], [*0.6 * rate**2 * circle[-1], -2 * G, 0, 0, 0], atol=1e-3)


def test_a_spatial_slide_and_a_hinge_bear_an_overhanging_weight():
    model = {
        "gravity": [0, 0, -G],
        "points": {"O": [0, 0, 0], "C": [0.2, 0, 0], "H": [0.2, 0.3, 0], "T": [0.2, 1.3, 0]},
        "vectors": {"rail": [1, 0, 0], "up": [0, 0, 1]},
        "ground": ["O", "rail"],
        "bodies": {
            "cart": {
                "points": ["C", "H"],
                "vectors": ["rail", "up"],
                "mass": 1,
                "centre": [0.2, 0, 0],
                "inertia": [1, 1, 1],
            },
            "boom": {"points": ["H", "T"], "vectors": ["up"], "mass": 2},
        },
        "joints": {
            "slide": {"type": "prismatic", "bodies": ["ground", "cart"], "point": ["O", "C"], "axis": "rail"},
            "slew": {"type": "revolute", "bodies": ["cart", "boom"], "point": "H", "axis": "up"},
        },
    }
    motion = dmctrl.simulate(linkage_rig(model), 0.005)
    np.testing.assert_allclose(
        motion.reactions[-1], G * np.array([[0, 0, 3, 1.6, 0, 0], [0, 0, 2, 1, 0, 0]]), atol=1e-7
    )
    assert column(motion, "slide")[-1] == pytest.approx(0.2)


def test_the_quarter_car_rests_on_its_whole_weight_and_bounces_as_two_masses_do():
    rig = dmctrl.load_rig("quarter_car")
    report = dmctrl.check(rig)
    assert (report["degrees_of_freedom"], report["redundant_constraints"]) == (2, 0)
    assert 2e5 * (10.3278 - report["pose"]["tyre"]) == pytest.approx(361.8 * G, rel=1e-6)
    hop = np.sqrt((2e5 + 6e4 * 0.65**2) / 37) / (2 * np.pi)  # at a motion ratio of about 0.65
    assert report["frequencies_hz"] == pytest.approx([1.33, hop], rel=0.03)
    motion = dmctrl.simulate(rig, 0.3)
    assert motion.meta["constraint_violation"] < 1e-10
    assert abs(motion.energy_audit["residual"]) < 1e-4 * motion.energy_audit["dissipated"]


@pytest.mark.parametrize("method", METHODS)
def test_each_classic_method_follows_the_fourbar_and_the_redundant_bricard(method):
    keys = {"model.integrator": method, "model.step": 4e-3}
    fourbar, bricard = (dmctrl.simulate(dmctrl.load_rig(name, keys), 1) for name in ("double_fourbar", "bricard"))
    np.testing.assert_allclose(fourbar.points["B0"][-1], FOURBAR_AT_1, atol=1e-4)
    np.testing.assert_allclose(bricard.points["P3"][-1], (0.274481319, -0.886707939, -0.462330003), atol=1e-4)
    assert (fourbar.meta["constraint_violation"] < 1e-12) == (method in ("partitioning", "projection"))
    ours = dmctrl.simulate(dmctrl.load_rig("double_fourbar"), 0.2)
    np.testing.assert_allclose(fourbar.reactions[50], ours.reactions[200], atol=1e-3)


def test_assembly_is_by_least_squares_and_keeps_what_is_held():
    def start(**initial):
        rig = pendulum(model={"gravity": None}, initial=initial)
        return rig.plant.start.levels[0][:2], (rig.plant.structure.velocity_map @ rig.plant.start.motion)[:2]

    place, velocity = start(position={"P": [0.9, -1.2]}, velocity={"P": [1, 0]})
    np.testing.assert_allclose([place, velocity], [[0.6, -0.8], [0.64, 0.48]], atol=1e-3)
    np.testing.assert_allclose(place, [0.6, -0.8], atol=1e-12)
    place, velocity = start(position={"P": [0.8, -1.2]}, velocity={"P": [1, 0]}, hold=["P.x"])
    np.testing.assert_allclose(place, [0.8, -0.6], atol=1e-12)
    np.testing.assert_allclose(velocity, [1, 4 / 3], atol=2e-3)


def test_a_joint_of_a_redundant_loop_is_turned_to_its_value():
    joint = {"type": "revolute", "bodies": ["ground", "rod1"], "point": "P1", "axis": "u1"}
    rig = dmctrl.load_rig("bricard", {"model.joints.first": joint, "initial.position.first": np.pi / 2})
    np.testing.assert_allclose(
        rig.plant.start.levels[0][:9],
        np.array([0, 0, -2, 0, -1, -1, 0, -2, 0]) * np.tile([1, 3**0.5, 1], 3) / 2,
        atol=1e-9,
    )


def test_a_motion_is_stored_with_its_points_and_reactions():
    motion = dmctrl.simulate(dmctrl.load_rig("double_fourbar"), 0.01)
    motion.save("free.npz")
    with np.load("free.npz") as stored:
        assert set(stored) == {"format", "meta", "t", "q", "energy", "energy_flows", "reactions"}
        assert stored["reactions"].shape == (11, len(motion.meta["reactions"]), 3)
    forces = dict(zip(motion.meta["reactions"], motion.reactions[5], strict=True))
    np.testing.assert_allclose(forces["crank1.B1"] + forces["coupler0.B1"] + forces["coupler1.B1"], 0, atol=1e-9)
    assert sum(forces[f"crank{crank}.A{crank}"][1] for crank in range(3)) == pytest.approx(5 * G - 3.5, rel=1e-3)


FAR = {"model.bodies.FE.points.E": [-0.002, 0]}


@pytest.mark.parametrize(
    ("rig", "keys", "message"),
    [
        ("andrews", FAR, r"cannot be assembled\. These joints do not close: .*\bF \(by 0\.00\d+ m\)"),
        ("double_fourbar", {"initial.position.B0": [0, 2], "initial.hold": ["B0"]}, r"initial: .* do not close: .*A0"),
        ("double_fourbar", {"model.ground": ["A0", "A1", "A2", "B0"]}, "no degree of freedom"),
        (
            "double_fourbar",
            {"initial.velocity.B1": [2, 0], "initial.hold": ["B0", "B1"]},
            "do not allow these velocities",
        ),
        ("double_fourbar", {"model.points.Z": [0, 5]}, "no body has it"),
        ("double_fourbar", {"model.points.B0": [0, 1, 0]}, r"points\.B0: the first point has 2 numbers"),
        ("double_fourbar", {"model.bodies.crank0.points": ["A0", "B9"]}, "'B9' is not in model.points"),
        ("double_fourbar", {"model.bodies.crank0.points": ["A0", "B0", "B1"]}, "add its 'inertia'"),
        ("double_fourbar", {"model.bodies.crank0.mass": -1}, "no real body"),
        ("double_fourbar", {"model.bodies.crank0.mas": 1}, "Did you mean 'mass'"),
        ("double_fourbar", {"model.lagrangian": "x"}, "does not go with 'bodies'"),
        ("double_fourbar", {"model.parameters.m": 1}, "no expression uses this parameter"),
        ("double_fourbar", {"initial.displacement": "x"}, "a linkage does not take this key"),
        ("double_fourbar", {"initial.position": {"A0": [1, 1]}}, "'A0' is no coordinate that moves"),
        ("bricard", {"model.bodies.rod1.inertia": [1, 1, 3]}, "no moment may exceed"),
        ("bricard", {"model.vectors.u2": [0, 0, 0]}, "the vector u2 is zero"),
        ("cart_pendulum", {"model.parameters.pendulum_mass": 0}, "has no kinetic energy"),
        ("cart_pendulum", {"model.joints.hinge.point": "T"}, "the body 'cart' does not have 'T'"),
        ("cart_pendulum", {"model.joints.slide.axis": None}, "takes one vector that both bodies have"),
        ("cart_pendulum", {"model.joints.hinge.type": "spherical"}, "in the plane"),
        ("cart_pendulum", {"model.joints.hinge.friction_coefficient": 0.1}, "it is for a slide"),
        ("cart_pendulum", {"model.joints.hinge.damping": -1}, "the damping of 'hinge' is negative"),
        ("cart_pendulum", {"actuators.motor.joint": "slid"}, "Did you mean 'slide'"),
        ("cart_pendulum", {"actuators.motor.kind": "torque"}, "this needs a revolute joint"),
        ("cart_pendulum", {"actuators.motor.at": 0.1}, "this goes with 'body'"),
        ("cart_pendulum", {"sensors.cart": {"point": "T"}}, "'point' with 'direction'"),
        ("cart_pendulum", {"plan.target": "pi"}, "name what it is for"),
        ("cart_pendulum", {"plan.target": {"T": [0, 2]}}, r"plan\.target: .*cannot"),
        ("lab_string", {"actuators.left.joint": "a"}, "a model on a grid does not take this key"),
        ("lab_string", {"initial.displacement": {"u": [1, 2]}}, "not a list"),
    ],
)
def test_a_mistake_is_named(rig, keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.load_rig(rig, keys)


def test_constraints_that_contradict_are_named():
    model = {"coordinates": ["x", "y", "z"], "lagrangian": "x_t**2 + y_t**2 + z_t**2"}
    with pytest.raises(dmctrl.InputError, match=re.escape("do not close: one (by 0.5), two (by 0.5).")):
        linkage_rig(model | {"constraints": {"one": "x - 1", "fine": "y - 3", "two": "x - 2"}})
    with pytest.raises(dmctrl.InputError, match="neither rates nor t"):
        linkage_rig(model | {"constraints": {"rolling": "x_t - y_t"}})
