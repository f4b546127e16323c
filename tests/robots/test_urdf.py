"""URDF files as linkages, against closed forms and published robots."""

import re
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from helpers import cli, column
from robot_rigs import ARM, published, urdf_rig

TEXT = ARM.read_text()
# By their degrees of freedom.
FIXED_BASE = {
    2: "TwoDofs double_pendulum double_pendulum_continuous double_pendulum_simple",
    3: "finger_edu",
    6: "kinova so100 so101 ur3_robot ur3_gripper ur3_joint_limited_robot ur5_robot ur5_gripper "
    "ur5_joint_limited_robot ur10_robot ur10_joint_limited_robot",
    7: "talos_left_arm xarm7 z1",
    8: "panda panda_collision",
    16: "allegro_left_hand allegro_right_hand",
    17: "baxter",
}
NEARLY_PARALLEL = {2: "borinot_flying_arm_2", 5: "hextilt_flying_arm_5", 29: "g1_29dof_rev_1_0"}


def edited(*changes, encoding="utf-8"):
    text = TEXT
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    Path("edited.urdf").write_bytes(text.encode(encoding))
    return "edited.urdf"


@pytest.mark.parametrize(
    ("name", "freedom"),
    [(name, n) for group in (FIXED_BASE, NEARLY_PARALLEL) for n, names in group.items() for name in names.split()],
)
def test_a_published_robot_loads_and_falls_with_its_energy_accounted_for(name, freedom):
    rig = urdf_rig(published(name))
    assert len(dmctrl.Robot(rig).joints) == freedom
    assert abs(dmctrl.simulate(rig, 0.03).energy_audit["residual"]) < 1e-4


def test_the_fixture_has_the_textbook_mass_matrix_and_weights():
    robot, (first, second) = dmctrl.Robot(urdf_rig()), (0.3, 0.9)
    assert robot.joints == ["shoulder", "elbow", "grip"]
    np.testing.assert_allclose(robot.initial, [0, 0.43, 0], atol=1e-12)
    inertia, moment = 0.02 + 0.2**2 + 0.2 * 0.4**2, 0.2 + 0.2 * 0.4  # of the forearm and fingers, about the elbow
    coupling = inertia + 0.5 * moment * np.cos(second)
    whole = 0.05 + 2 * 0.25**2 + 1.2 * 0.5**2 + 2 * coupling - inertia
    np.testing.assert_allclose(
        robot.mass_matrix([first, second, 0.01]),
        [[whole, coupling, 0], [coupling, inertia, 0], [0, 0, 0.5]],
        atol=1e-12,
    )
    weights = 9.81 * (moment * np.cos(first + second) + np.array([1.1 * np.cos(first), 0]))
    np.testing.assert_allclose(robot.inverse_dynamics([first, second, 0], 0, 0), [*weights, 0], atol=1e-12)
    np.testing.assert_allclose(
        robot.pose([0, np.pi / 2, 0.02], "right")[:3], [[1, 0, 0, 0.5], [0, 1, 0, -0.05], [0, 0, 1, 1.4]], atol=1e-12
    )


def test_a_mimic_follows_and_a_damper_takes_its_work():
    rig = urdf_rig(model={"joints": {"grip": {"stiffness": 50, "rest": 0.02}}})
    motion = dmctrl.simulate(rig, 0.5)
    np.testing.assert_allclose(column(motion, "grip"), 0.02 * (1 - np.cos(10 * motion.t)), atol=2e-6)
    np.testing.assert_allclose(column(motion, "other"), -2 * column(motion, "grip") - 0.01, atol=1e-12)
    loss = 0.3 * np.sum(np.diff(column(motion, "shoulder")) ** 2) / 1e-3
    assert motion.energy_audit["dissipated"] == pytest.approx(loss, rel=0.01)


def test_its_limits_bind_a_plan_and_its_efforts_the_actuators():
    sections = {
        "actuators": {"a": {"joint": "shoulder"}, "b": {"joint": "elbow", "full_scale": 8}, "c": {"joint": "grip"}},
        "plan": {"steps": 41, "target": {"shoulder": -1.5, "elbow": 0.2}, "cost": {"type": "energy"}},
    }
    rig = urdf_rig(model={"step": 0.02}, **sections)
    assert rig.plant.limits.force.tolist() == [30, 8, 20]
    plan = dmctrl.plan(rig)
    assert column(plan, "elbow").min() == pytest.approx(0.2, abs=1e-6)
    assert np.abs(np.diff(column(plan, "shoulder"))).max() / 0.02 <= 4 + 1e-6
    assert dmctrl.Robot(urdf_rig(limits={"elbow": {"joint": "elbow", "max": 1}})).upper[1] == 1


def test_the_rig_file_closes_a_loop_and_adds_a_payload():
    """A parallelogram keeps the forearm level, so the weights on it act as at the elbow."""
    path = edited('lower="0.2"', 'lower="-2"')
    model = {
        "parameters": {"rise": 0.1},
        "points": {"anchor": [0, 0, "1 + rise"]},
        "ground": ["anchor"],
        "bodies": {
            "fore": {"points": {"horn": [0, 0, "rise"]}},
            "tie": {"points": ["anchor", "horn"], "mass": 0.4},
            "payload": {"points": ["tool_0"], "mass": 3},
        },
    }
    robot = dmctrl.Robot(urdf_rig(path, model, actuators={"motor": {"joint": "shoulder"}}))
    assert robot.joints == ["shoulder", "grip"]
    np.testing.assert_allclose(robot.pose([0.6, 0], "fore")[:3, :3], np.eye(3), atol=1e-12)
    torque = 9.81 * np.cos(0.6) * (2.4 * 0.25 + 4.2 * 0.5)
    assert robot.inverse_dynamics([0.6, 0], 0, 0)[0] == pytest.approx(torque, rel=1e-11)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_an_editor_saves_it_is_the_same_robot(encoding):
    path = edited(
        "\n",
        "\r\n",
        "<?xml",
        "\r\n<?xml",
        "Two links",
        "Zwei Glieder, 90°",
        "0.25 0 0",
        " 2.5E-1\t0  0 ",
        encoding=encoding,
    )
    assert urdf_rig(path).meta()["model_hash"] == urdf_rig().meta()["model_hash"]


def test_a_missing_or_impossible_inertia_is_named():
    path = edited('<inertial><mass value="0.1"/></inertial>', "", 'izz="0.051"', 'izz="0.5"')
    impossible, missing = urdf_rig(path).warnings
    assert ("'upper'" in impossible, "'left', 'right'" in missing) == (True, True)


def test_an_axis_that_a_rounded_pi_tilts_does_not_topple():
    path = edited('xyz="0 0 1"/>', 'xyz="0 0 1" rpy="1.5708 0 0"/>')
    assert dmctrl.check(urdf_rig(path))["frequencies_hz"] == [0, 0, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "", r"line \d+ is not well-formed XML"),
        ('<link name="world"/>', '<xacro:include filename="a"/>', "xacro robot.urdf.xacro"),
        ('name="arm">', 'xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:arm/>', "xacro robot.urdf.xacro"),
        ('value="2"', 'value="${m}"', "link 'upper': this is a xacro"),
        ('<robot name="arm">', '<!DOCTYPE r [<!ENTITY a "aa">]><robot name="&a;">', "entities"),
        ("Two links", " " * 2**23, "over 8 MB"),
        ("robot", "sdf", "not 'robot'"),
        ('value="2"', 'value="2,5"', "link 'upper': its 'value' is '2,5'"),
        ('value="2"', 'value="-2"', "0 or more"),
        ('xyz="0.5 0 0"', 'xyz="0.5 nan 0"', "joint 'elbow': its 'xyz'"),
        ('"continuous"', '"floating"', "three slides"),
        ('<child link="fore"/>', '<child link="fro"/>', "'fro' is no link"),
        ('<child link="right"/>', '<child link="left"/>', "second parent"),
        ('<parent link="world"/>', '<parent link="fore"/>', "in a circle"),
        ('<link name="world"/>', '<link name="world"/><link name="spare"/>', "no joint leads to"),
        ('<link name="world"/>', '<link name="world"/><link name="tool.0"/>', "come to the name 'tool_0'"),
        ('xyz="0 -2 0"', 'xyz="0 0 0"', "axis is zero"),
        ('upper="2.5"', 'upper="0.1"', "Swap them"),
        ('joint="grip"', 'joint="flange"', "mimics 'flange'"),
    ],
    ids=lambda text: text.strip()[:20],
)
def test_a_mistake_in_the_file_is_named(old, new, message):
    with pytest.raises(dmctrl.InputError, match=f"model.urdf: .*edited.urdf: .*{message}"):
        urdf_rig(edited(old, new))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"joints": {"elbo": {"damping": 1}}}, "Did you mean 'elbow'"),
        ({"joints": {"elbow": {"type": "prismatic"}}}, "URDF file gives this"),
        ({"joints": {"grip": {"mimic": {"joint": "other"}}}}, "follow itself"),
        ({"bodies": {"fore": {"points": ["tool_0"], "mass": 2}}}, "payload"),
        ({"points": {"fore": [0, 0, 0]}}, "gives this name too"),
        ({"urdf": "none.urdf"}, "no such file"),
    ],
)
def test_a_mistake_in_the_rig_is_named(model, message):
    with pytest.raises(dmctrl.InputError, match=message):
        urdf_rig(model=model)


def test_no_damaged_file_gives_anything_but_a_robot_or_an_error():
    random, words = np.random.default_rng(0), re.split(r'(["<>\s])', TEXT)
    outcomes = set()
    for _ in range(80):
        damaged = list(words)
        damaged[random.integers(len(words))] = random.choice([*words, "1e19", "1e-300", "-1", "inf", "0"])
        Path("damaged.urdf").write_text("".join(damaged))
        try:
            outcomes.add(type(urdf_rig("damaged.urdf")))
        except dmctrl.InputError as error:
            outcomes.add(type(error))
    assert outcomes == {dmctrl.Rig, dmctrl.InputError}


def test_the_file_is_found_beside_the_rig_and_a_plan_is_for_its_contents():
    Path("lab").mkdir()
    Path("lab/arm.urdf").write_text(TEXT)
    Path("lab/rig.yaml").write_text(
        "format: 1\nmodel: {type: multibody, urdf: arm.urdf, step: 0.02}\nactuators: {a: {joint: shoulder}}\n"
        "plan: {steps: 4, target: {shoulder: 0}, cost: {type: energy}}\n"
    )
    dmctrl.plan("lab/rig.yaml").save("plan.npz")
    Path("lab/arm.urdf").write_text(TEXT.replace('value="2"', 'value="3"'))
    done = cli("run", "lab/rig.yaml", "--plan", "plan.npz", "--lockstep")
    assert (done.returncode, "upper_body.mass" in done.stderr) == (2, True)
