"""Impact and dry friction, against closed forms and the energy."""

import numpy as np
import pytest

import dmctrl
from helpers import column, linkage_rig, pendulum, slider

G = 9.81


def ball(step=1e-3, height=1, velocity=None, normal=(0, 1), **contact):
    pad = [0] * (len(normal) - 2)
    model = {
        "gravity": [0, -G, *pad],
        "points": {"B": [0, height, *pad]},
        "bodies": {"ball": {"points": ["B"], "mass": 2}},
    }
    model["contacts"] = {"floor": {"point": "B", "normal": list(normal), **contact}}
    return linkage_rig(model, step, initial={"velocity": {"B": velocity}} if velocity else {})


def rod(angle, height, velocity, step=1e-3, gravity=G, flexible=None, **contact):
    """Of 1 m and 1 kg, with a contact at each end."""
    points = {"A": [0, height], "B": [np.cos(angle), height + np.sin(angle)]}
    model = {
        "gravity": [0, -gravity],
        "points": points,
        "bodies": {"rod": {"points": ["A", "B"], "mass": 1, "flexible": flexible}},
    }
    model["contacts"] = {f"on_{name}": {"point": name, "normal": [0, 1], **contact} for name in points}
    return linkage_rig(model, step, initial={"velocity": velocity})


@pytest.mark.parametrize("restitution", [0, 0.5, 0.8, 0.9])
def test_a_ball_bounces_to_rest_when_the_closed_form_says(restitution):
    rest_s = np.sqrt(2 / G) * (1 + restitution) / (1 - restitution)
    motion = dmctrl.simulate(ball(restitution=restitution), rest_s + 1)
    height = motion.points["B"][:, 1]
    assert motion.t[np.flatnonzero(height > 1e-12)[-1]] == pytest.approx(rest_s, rel=3e-3)
    assert height[motion.t > np.sqrt(2 / G)].max() == pytest.approx(restitution**2, abs=1e-5)
    assert height.min() > -1e-12
    assert np.diff(motion.energy).max() < 1e-12
    np.testing.assert_allclose(motion.outputs["floor.normal"][-500:], 2 * G, rtol=1e-9)
    assert motion.energy_audit["dissipated"] == pytest.approx(motion.energy[0], rel=1e-9)


def test_the_instant_is_located_within_a_long_step():
    motion, fall_s = dmctrl.simulate(ball(0.05, restitution=0.7), 1), np.sqrt(2 / G)
    since = motion.t[10:] - fall_s
    np.testing.assert_allclose(
        motion.points["B"][10:, 1], 0.7 * G * fall_s * since - G * since**2 / 2, atol=G * 0.05**2 / 4
    )


@pytest.mark.parametrize(("friction", "onward"), [(0.1, 3 - 0.1 * 1.5 * 2), (2, 0)])
def test_a_ball_that_starts_on_the_plane_slides_or_sticks_in_its_impact(friction, onward):
    path = dmctrl.simulate(ball(height=0, velocity=[3, -2], restitution=0.5, friction=friction), 0.1).points["B"]
    np.testing.assert_allclose(path[-1], [0.1 * onward, 0.1 - G * 0.01 / 2], atol=1e-5)


def test_a_falling_rods_end_takes_the_impulse_of_the_momentum_balance():
    angle, down = 0.6, [0, -2]
    motion = dmctrl.simulate(rod(angle, 0.01, {"A": down, "B": down}, gravity=0, restitution=0.6), 0.02)
    impulse = 1.6 * 2 / (1 + 3 * np.cos(angle) ** 2)
    centre = (motion.points["A"] + motion.points["B"]) / 2
    assert (centre[-1, 1] - centre[-2, 1]) / 1e-3 == pytest.approx(impulse - 2, rel=2e-3)
    assert motion.outputs["on_A.normal"].sum() * 1e-3 == pytest.approx(impulse, rel=2e-3)


@pytest.mark.parametrize("seed", range(12))
def test_no_impact_adds_energy_even_where_newtons_law_with_friction_would(seed):
    random = np.random.default_rng(seed)
    velocity = {name: (random.normal(size=2) * [3, 1] - [0, 3]).tolist() for name in "AB"}
    flexible = {"EI": 200, "EA": 1e6, "modes": 2} if seed % 3 == 0 else None
    laws = {"restitution": [1, 0.9, 0.4, 0][seed % 4], "friction": [0, 0.3, 2][seed // 4]}
    motion = dmctrl.simulate(rod(random.uniform(0, 3), 0.05, velocity, 2e-4, 0, flexible, **laws), 0.25)
    touches, gains = sum(motion.outputs[f"on_{name}.normal"][1:] for name in "AB") > 0, np.diff(motion.energy)
    assert min(motion.points[name][:, 1].min() for name in "AB") > -1e-9
    # A flexible body's energy varies a little from step to step in free flight too.
    assert gains[touches].max() < max(2 * gains[~touches].max(), 1e-10 * motion.energy[0])
    assert motion.energy.max() < (1 + 1e-3 * bool(flexible) + 1e-9) * motion.energy[0]
    assert abs(motion.energy_audit["residual"]) < 2e-3 * motion.energy[0]


def test_an_elastic_pendulum_keeps_its_energy_over_many_impacts():
    wall = {"contacts": {"wall": {"point": "P", "normal": [1, 0], "offset": -0.3, "restitution": 1}}}
    motion = dmctrl.simulate(pendulum(2e-3, model=wall, initial={"position": {"hinge": 1.2}}), 30)
    assert (motion.outputs["wall.normal"] > 0).sum() > 20
    assert np.ptp(motion.energy) < 1e-4 * 4.905


def test_a_dropped_rod_comes_to_rest_on_both_ends_without_chatter():
    motion = dmctrl.simulate(rod(0.7, 0.3, {"A": [1, 0]}, restitution=0.5, friction=0.4), 3)
    assert np.ptp(motion.q[-500:], axis=0).max() < 1e-12
    np.testing.assert_allclose([motion.outputs[f"on_{name}.normal"][-500:] for name in "AB"], G / 2, rtol=1e-6)


@pytest.mark.parametrize("friction", [0.2, 0.6])
def test_a_point_on_a_slope_slides_or_sticks_by_the_cone(friction):
    motion = dmctrl.simulate(ball(height=0, normal=(0.3, np.sqrt(0.75), 0.4), friction=friction), 1)
    travel = np.linalg.norm(motion.points["B"][-1])
    assert travel == pytest.approx(max(G * (0.5 - friction * np.sqrt(0.75)) / 2, 0), rel=1e-9, abs=1e-13)


def test_a_table_on_four_legs_slides_to_a_stop():
    legs = {f"leg{at}": [x, y, 0] for at, (x, y) in enumerate([(0, 0), (1, 0), (1, 1), (0, 1)])}
    table = {"points": list(legs), "mass": 3, "centre": [0.5, 0.5, 0.2], "inertia": [0.3, 0.3, 0.5]}
    contacts = {f"on_{leg}": {"point": leg, "normal": [0, 0, 1], "friction": 0.3} for leg in legs}
    model = {"gravity": [0, 0, -G], "points": legs, "bodies": {"table": table}, "contacts": contacts}
    rig = linkage_rig(model, initial={"velocity": {leg: [0.6, 0.8, 0] for leg in legs}})
    path = dmctrl.simulate(rig, 0.6).points["leg0"]
    np.testing.assert_allclose(path[-1], np.array([0.6, 0.8, 0]) / (2 * 0.3 * G), atol=1e-5)
    assert np.ptp(path[-200:], axis=0).max() < 1e-10


def test_rest_is_on_the_contacts_and_the_modes_are_about_it():
    spring = {"points": {"B": [0, 1], "top": [0, 2]}, "springs": {"strut": {"points": ["B", "top"], "stiffness": 400}}}
    keys = {f"model.{key}": value for key, value in spring.items()} | {
        "model.bodies.load": {"points": ["top"], "mass": 4}
    }
    findings = dmctrl.check(dmctrl.load_rig(ball(friction=1, offset=0.2).stated_keys(), keys))
    assert (findings["pose"]["B.y"], findings["pose"]["top.y"]) == pytest.approx((0.2, 1.2 - 4 * G / 400))
    assert max(findings["frequencies_hz"]) == pytest.approx(10 / (2 * np.pi))


@pytest.mark.parametrize(
    "friction",
    [{"coulomb": 2}, {"friction_coefficient": 1 / G, "sticks": True}, {"friction": 1, "coulomb": 1, "sticks": True}],
)
def test_each_half_swing_of_a_block_is_shorter_by_twice_the_friction_and_it_never_creeps(friction):
    rig = slider(
        slide={"stiffness": 200, **friction}, model={"gravity": [0, -G]}, initial={"position": {"slide": 0.105}}
    )
    motion = dmctrl.simulate(rig, 20)
    x = column(motion, "slide")
    turns = [x[round(np.pi / 10 * swing / 1e-3)] for swing in range(1, 6)]
    np.testing.assert_allclose(turns, [-0.085, 0.065, -0.045, 0.025, -0.005], atol=1e-5)
    assert np.ptp(x[1600:]) < 1e-14
    assert motion.outputs["slide.friction"][-1] == pytest.approx(200 * x[-1])


@pytest.mark.parametrize(("load", "acceleration"), [(0.95, 0), (1.5, 0.25 * 2.4 * G / 2)])
def test_a_slide_breaks_away_at_its_coefficient_times_a_normal_force_that_a_spring_adds_to(load, acceleration):
    # The spring is so long that its pull stays across the rail.
    anchor = {"model.points.far": [0, -1e4], "model.ground": ["O", "rail", "far"], "model.gravity": [0, -G]}
    anchor["model.springs.press"] = {"points": ["far", "B"], "load": -2.8 * G}
    rig = slider(slide={"friction_coefficient": 0.5, "sticks": True, "load": load * 2.4 * G})
    x = column(dmctrl.simulate(dmctrl.load_rig(rig.stated_keys(), anchor), 0.2), "slide")
    assert x[-1] == pytest.approx(2 * acceleration * 0.2**2 / 2, rel=1e-4, abs=1e-13)


def test_every_joint_of_a_loop_may_stick():
    keys = {"model.bodies.rod.flexible": None, "model.joints.motor.motion": None, "initial.position.motor": 1}
    keys |= {
        "model.joints.motor.coulomb": 0.05,
        "model.joints.slide.coulomb": 0.5,
        "model.gravity": [0, -G],
        "model.step": 1e-3,
    }
    motion = dmctrl.simulate(dmctrl.load_rig("slider_crank", keys | {"initial.velocity.motor": 10}), 1)
    assert np.ptp(motion.q[-300:], axis=0).max() < 1e-11 < np.ptp(column(motion, "motor"))


def test_a_plan_moves_a_block_against_dry_friction_and_feedback_follows_it():
    channels = {
        "actuators": {"push": {"joint": "slide", "limit": 20}},
        "sensors": {"place": {"joint": "slide", "range": 1}},
    }
    plan = {"steps": 101, "target": {"slide": 0.3}, "cost": {"type": "energy"}}
    rig = slider(
        0.01, {"coulomb": 2, "damping": 1}, plan=plan, control={"cost": {"type": "energy"}, "horizon": 15}, **channels
    )
    planned = dmctrl.plan(rig)
    assert column(dmctrl.simulate(rig, forces=planned), "slide")[-1] == pytest.approx(0.3, abs=2e-3)
    assert planned.energy_audit["dissipated"] > 2 * 0.3
    assert dmctrl.run(rig, controller="mpc", plan=planned, lockstep=True).settled < 5e-3


def test_a_plan_drags_a_point_along_its_plane():
    keys = {"actuators.push": {"point": "B", "direction": [1, -0.3], "limit": 50}}
    keys["plan"] = {"steps": 101, "target": {"B": [0.2, 0]}, "cost": {"type": "energy"}}
    planned = dmctrl.plan(dmctrl.load_rig(ball(0.01, 0).stated_keys(), keys))
    np.testing.assert_allclose(planned.points["B"][-1], [0.2, 0], atol=2e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.contacts.floor.point": "b"}, "Did you mean 'B'"),
        ({"model.contacts.floor.normal": [0, 0]}, "normal to 'floor' is zero"),
        ({"model.contacts.floor.normal": [0, 1, 0]}, "the first point has 2 numbers"),
        ({"model.contacts.floor.restitution": 80}, "restitution from 0 to 1"),
        ({"model.contacts.floor.offset": 1.5}, r"'floor' is 0\.5 m past its plane"),
        ({"model.contacts.floor.normal": [0, -1]}, "'floor' is 1 m past its plane"),
        ({"sim.initial.position.B": [0, -1]}, r"sim\.initial.*past its plane"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.run(dmctrl.load_rig(ball().stated_keys(), keys), controller="none", duration=0.01, lockstep=True)


def test_sticking_needs_a_friction():
    with pytest.raises(dmctrl.InputError, match="the joint has no friction"):
        slider(slide={"sticks": True})


def test_a_gradient_is_refused():
    with pytest.raises(dmctrl.InputError, match="needs a smooth motion"):
        dmctrl.sensitivity(slider(slide={"coulomb": "F"}, model={"parameters": {"F": 1}}), 0.01)


def test_a_joint_that_is_driven_through_a_plane_jams():
    wall = {"contacts": {"wall": {"point": "B", "normal": [-1, 0], "offset": -0.1}}}
    with pytest.raises(dmctrl.NoSolutionError, match=r"t = 0\.10.*jammed.*motion of slide"):
        dmctrl.simulate(slider(slide={"motion": "t"}, model=wall), 0.3)


@pytest.mark.parametrize("step", [1e-4, 1e-5])
def test_a_bar_that_strikes_end_on_has_the_strain_of_its_wave_at_any_step(step):
    """That is v / c. One shape of stretch stands for the wave, so the value is rough."""
    rig = rod(np.pi / 2, 1e-3, {"A": [0, -1], "B": [0, -1]}, step, 0, {"EI": 170, "EA": 2.5e7, "modes": 2})
    assert np.nanmax(dmctrl.simulate(rig, 3e-3).outputs["rod.strain"]) == pytest.approx(1 / 5000, rel=0.35)


def test_default_feedback_settles_a_leg_that_is_dropped():
    model = {
        "gravity": [0, -G],
        "points": {"O": [0, 0], "foot": [0, 0.2], "hip": [0, 0.7]},
        "vectors": {"up": [0, 1]},
        "ground": ["O", "up"],
        "bodies": {
            "shoe": {"points": ["foot"], "vectors": ["up"], "mass": 0.1},
            "trunk": {"points": ["hip"], "vectors": ["up"], "mass": 2},
        },
        "joints": {
            "guide": {"type": "prismatic", "bodies": ["ground", "trunk"], "point": ["O", "hip"], "axis": "up"},
            "leg": {"type": "prismatic", "bodies": ["shoe", "trunk"], "point": ["foot", "hip"], "axis": "up"}
            | {"stiffness": 2000, "rest": 0.5, "damping": 3},
        },
        "contacts": {"floor": {"point": "foot", "normal": [0, 1]}},
    }
    sensors = {"stroke": {"joint": "leg", "range": 1}}
    rig = linkage_rig(model, actuators={"push": {"joint": "leg", "limit": 60}}, sensors=sensors)
    free, held = (
        np.abs(column(dmctrl.run_lockstep(rig, name, duration=1.5), "leg")[-200:-1] - (0.5 - G / 1000))
        for name in ("none", None)
    )
    assert held.max() < 0.05 * free.max()
