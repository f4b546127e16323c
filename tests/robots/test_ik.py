"""Inverse kinematics, checked by Pinocchio's forward kinematics and by closed forms."""

from pathlib import Path

import microbot
import numpy as np
import pinocchio
import pytest
from scipy.spatial.transform import Rotation

import dmctrl
from helpers import cli, cli_json, column
from robot_rigs import published, urdf_rig


def goal(pose):
    return pose[..., :3, 3], Rotation.from_matrix(pose[..., :3, :3]).as_euler("xyz")


@pytest.mark.parametrize(
    ("name", "link", "count", "compiler"),
    [("ur5_robot", "tool0", 1000, ""), ("xarm7", "link_eef", 300, ""), ("ur5_robot", "tool0", 8, "none")],
)
def test_it_finds_99_in_100_reachable_poses_within_the_limits(name, link, count, compiler, monkeypatch):
    monkeypatch.setenv("DMCTRL_CC", compiler)
    robot, model = dmctrl.Robot(urdf_rig(published(name))), pinocchio.buildModelFromUrdf(str(published(name)))
    data, lower, upper = model.createData(), model.lowerPositionLimit, model.upperPositionLimit

    def pose(q):
        pinocchio.framesForwardKinematics(model, data, q)
        return data.oMf[model.getFrameId(link)].homogeneous.copy()

    wanted = list(map(pose, np.random.default_rng(3).uniform(lower, upper, (count, model.nq))))
    solved = np.array([robot.ik(link, *goal(target)) for target in wanted])
    assert np.mean(np.abs(np.array(list(map(pose, solved))) - wanted).max(axis=(1, 2)) < 1e-8) >= 0.99
    assert ((lower <= solved) & (solved <= upper)).all()


@pytest.mark.parametrize("elbow", [-1, 1])
def test_a_pose_takes_the_branch_of_the_start(elbow):
    rig = urdf_rig(limits={"elbow": {"joint": "elbow", "min": -3}}, initial={"position": {"elbow": elbow}})
    found = dmctrl.ik(rig, "tool_0", [0.6, 0, 1.2])["coordinates"]
    angle = elbow * np.arccos((0.4 - 0.25 - 0.16) / 0.4)
    shoulder = np.arctan2(0.2, 0.6) - np.angle(0.5 + 0.4 * np.exp(1j * angle))
    assert list(found.values()) == pytest.approx([shoulder, angle, 0, -0.01], abs=1e-10)


def test_a_mimic_and_a_loop_are_followed():
    found = dmctrl.ik(urdf_rig(), "right", [0.6, -0.05, 1.2])["coordinates"]
    assert (found["grip"], found["other"]) == pytest.approx((0.02, -0.05), abs=1e-10)
    left = cli_json("ik", "five_bar", "--point", "pen", "--to", "-0.1,0.4")["coordinates"]["left"]
    assert left == pytest.approx(np.pi / 2 + np.arccos((0.04 + 0.16 - 0.09) / 0.16), abs=1e-10)


def test_a_target_out_of_reach_exits_3_with_the_distance():
    done = cli("ik", "microbot", "--point", "hand", "--to", "0.6,0.8,0.195")
    assert (done.returncode, "stays 0.644 m from it" in done.stderr) == (3, True)
    with pytest.raises(dmctrl.NoSolutionError, match=r"stays 0\.004\d+ m from it, with elbow at a limit"):
        dmctrl.ik(urdf_rig(), "tool_0", [0.9, 0, 1])


def test_the_stretched_arm_is_reached_though_it_is_singular():
    found = dmctrl.ik("microbot", "hand", [0, 0.356, 0.195])
    assert found["error"] < 1e-10
    assert list(found["coordinates"].values()) == pytest.approx([np.pi / 2, 0, np.pi / 2], abs=1e-4)


@pytest.mark.parametrize("method", ["damped", "wrist"])
def test_a_coarse_path_comes_back_as_the_joints_that_made_it_past_a_whole_turn(method):
    robot = dmctrl.Robot("stanford_arm")
    q = robot.initial + np.linspace(0, 1, 12)[:, None] * [7, -0.5, 0.3, 1, 0.7, -4]
    places, angles = goal(np.array([robot.pose(row, "hand") for row in q]))
    np.testing.assert_allclose(robot.ik("hand", places, angles, method=method), q, atol=1e-8)


def test_a_path_stops_at_a_limit_where_another_branch_would_go_on():
    limits = {"shoulder": {"joint": "shoulder", "min": -1, "max": 1}, "elbow": {"joint": "elbow", "min": -3}}
    robot, turns = dmctrl.Robot(urdf_rig(limits=limits)), np.linspace(0, -1, 11)
    places = np.column_stack([0.7 * np.cos(turns), 0 * turns, 1 + 0.7 * np.sin(turns)])
    assert robot.ik("tool_0", places[-1])[1] < 0
    with pytest.raises(dmctrl.NoSolutionError, match=r"row 6 of the path, this branch .* shoulder at a limit"):
        robot.ik("tool_0", places)


def test_the_fuzzy_memory_is_within_a_millimetre():
    assert 1e-5 < np.mean(misses := microbot.fuzzy_misses(60)) < max(misses) < 1e-3


def test_fuzzy_control_overshoots_less_than_the_pid_that_it_equals_near_rest():
    fuzzy, pid = (microbot.step_response(name) for name in ("fuzzy", "pid"))
    assert fuzzy.overshoot < pid.overshoot
    assert max(fuzzy.error_m, pid.error_m) < 3e-4
    small = {"control.pose": {"waist": 0.002, "shoulder": 0, "elbow": 0}}
    logs = [dmctrl.run_lockstep(dmctrl.load_rig("microbot", small), name, duration=0.1) for name in ("fuzzy", "pid")]
    np.testing.assert_allclose(*(column(log, "waist") for log in logs), rtol=0.01)


def test_a_paths_result_is_a_reference():
    t = np.linspace(0, 1.5, 31)
    rise = 50 * (1 - np.cos(np.pi * np.minimum(t, 1)))
    rows = [f"{at:.2f};178;{up:.6f};{17 + up / 2:.6f}".replace(".", ",") for at, up in zip(t, rise, strict=True)]
    Path("line.csv").write_text("\n".join(["Time (s);X (mm);Y (mm);Z (mm)", *rows]))
    assert cli_json("ik", "microbot", "--point", "hand", "--path", "line.csv", "-o", "joints.csv")["error"] < 1e-10
    keys = {"control.pose": None, "control.reference": dict.fromkeys(("waist", "shoulder", "elbow"), "joints.csv")}
    log = dmctrl.run_lockstep(dmctrl.load_rig("microbot", keys), duration=1.4)
    np.testing.assert_allclose([column(log, f"hand.{axis}")[-2] for axis in "xyz"], [0.178, 0.1, 0.067], atol=1e-3)


def test_a_path_that_is_too_quick_for_a_joint_is_named():
    Path("path.csv").write_text("0,0.7,0,1\n0.01,0.7,0,1.1\n")
    (warning,) = dmctrl.ik(urdf_rig(), "tool_0", path="path.csv")["warnings"]
    assert "'shoulder' moves at" in warning


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--point hnd --to 0,0,0", "Did you mean 'hand'"),
        ("--point base --to 0,0,0", "no point that moves"),
        ("--point hand", "either --to"),
        ("--point hand --to 0.1,0.2", "takes 3 finite numbers"),
        ("--point hand --to 0,1;0,2;0,3", "commas between"),
        ("--point hand --to 0.2,0,0.1 --method wrist", "no spherical wrist"),
        ("--point hand --to 0.2,0,0.1 --rpy 0,0,0 --method fuzzy", "a place alone"),
        ("--point hand --to 0.2,0,0.1 --method fuzy", "Did you mean 'fuzzy'"),
        ("--point hand --path partial.csv", "no column headed 'pitch'"),
        ("--point hand --path partial.csv -o partial.csv", "would overwrite"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    Path("partial.csv").write_text("t,x,y,z,roll\n0,0.2,0,0.1,0\n1,0.2,0,0.1,0\n")
    done = cli("ik", "microbot", *arguments.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
