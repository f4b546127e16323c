"""Dynamics in joint coordinates, against Pinocchio and closed forms."""

from functools import cache

import numpy as np
import pinocchio
import pytest

import dmctrl
from helpers import column, orders, pendulum
from manual import block
from robot_rigs import published, urdf_rig


@pytest.mark.parametrize("compiler", ["", "none"], ids=["C", "Python"])
@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("ur5_robot", "tool0"),
        ("xarm7", "link_eef"),
        ("z1", "link06"),
        ("panda", "panda_rightfinger"),
        ("solo12", "HL_FOOT"),
    ],
)
def test_it_agrees_with_pinocchio(name, link, compiler, monkeypatch):
    monkeypatch.setenv("DMCTRL_CC", compiler)
    robot, model = (
        dmctrl.Robot(urdf_rig(published(name))),
        pinocchio.buildModelFromUrdf(str(published(name)), mimic=True),
    )
    data, frame, random = model.createData(), model.getFrameId(link), np.random.default_rng(1)
    assert robot.joints == list(model.names)[1 : model.nq + 1]
    for q, rates, given in random.normal(size=(5, 3, model.nq)):
        jacobian = pinocchio.computeFrameJacobian(model, data, q, frame, pinocchio.LOCAL_WORLD_ALIGNED)
        pinocchio.framesForwardKinematics(model, data, q)
        forces = pinocchio.rnea(model, data, q, rates, given).copy()
        pairs = [
            (robot.pose(q, link), data.oMf[frame].homogeneous),
            (robot.jacobian(q, link), jacobian),
            (robot.inverse_dynamics(q, rates, given), forces),
            (robot.mass_matrix(q), pinocchio.crba(model, data, q)),
            (robot.forward_dynamics(q, rates, forces), given),
        ]
        if name != "panda":  # Pinocchio's forward dynamics take no mimic
            pairs.append((robot.forward_dynamics(q, rates, given), pinocchio.aba(model, data, q, rates, given)))
        for ours, theirs in pairs:
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("compiler", ["", "none"], ids=["C", "Python"])
@pytest.mark.parametrize("example", ["stanford_arm", "five_bar", "furuta"])
def test_its_forces_are_those_of_lagranges_equations(example, compiler, monkeypatch):
    """M a + dM/dt v - d(v' M v / 2)/dq, by differences. That covers a slide, a loop and slender rods."""
    monkeypatch.setenv("DMCTRL_CC", compiler)
    robot = dmctrl.Robot(dmctrl.load_rig(example, {"model.gravity": None, "plan": None}))
    offset, v, a = np.random.default_rng(2).normal(size=(3, len(robot.joints)))
    q, mass = robot.initial + 0.2 * offset, robot.mass_matrix
    slopes = np.array([(mass(q + nudge) - mass(q - nudge)) / 2e-5 for nudge in 1e-5 * np.eye(len(q))])
    forces = mass(q) @ a + v @ (slopes @ v) - slopes @ v @ v / 2
    np.testing.assert_allclose(robot.inverse_dynamics(q, v, a), forces, atol=1e-7)
    np.testing.assert_allclose(robot.forward_dynamics(q, v, robot.inverse_dynamics(q, v, a)), a, atol=1e-9)


def test_a_joint_that_is_written_from_child_to_parent_has_the_other_sign():
    robot = dmctrl.Robot(pendulum(hinge={"bodies": ["rod", "ground"]}, initial={"position": {"hinge": 7}}))
    np.testing.assert_allclose(robot.pose(0.4, "P")[:2, 3], [-np.sin(0.4), -np.cos(0.4)], atol=1e-12)
    assert robot.forward_dynamics(0.4, 1, 2) == pytest.approx(3 * (2 - 4.905 * np.sin(0.4)))


def test_a_five_bars_pen_is_where_its_two_circles_meet_until_they_part():
    robot, q = dmctrl.Robot("five_bar"), np.array([1.7, 0.4])
    left, right = np.array([-0.1, 0.1]) + 0.2 * np.exp(1j * q)
    pen = (left + right) / 2 + 1j * (right - left) * np.sqrt(0.09 / abs(right - left) ** 2 - 0.25)
    np.testing.assert_allclose(robot.pose(q, "pen")[:2, 3], [pen.real, pen.imag], atol=1e-12)
    longer = dmctrl.Robot(dmctrl.load_rig("five_bar", {"model.bodies.left_crank.points.C": [0.25, 0]}))
    with pytest.raises(dmctrl.NoSolutionError, match="lock at left = "):
        longer.pose([np.pi, 0], "pen")


@cache
def swung(example, method, step, duration):
    return dmctrl.simulate(dmctrl.load_rig(example, {"model.integrator": method, "model.step": step}), duration)


@pytest.mark.parametrize(("method", "order"), [("adams", 4), ("bdf", 2)])
def test_a_multistep_method_has_its_order_on_a_loop_with_a_redundant_constraint(method, order):
    exact = swung("bricard", "projection", 0.01, 0.8).q[-1]
    errors = [np.abs(swung("bricard", method, step, 0.8).q[-1] - exact).max() for step in (0.04, 0.02)]
    assert orders(errors) == pytest.approx([order], abs=0.5)


@pytest.mark.parametrize("method", ["adams", "bdf"])
def test_a_multistep_method_takes_balls_rods_springs_and_friction(method):
    motion, exact = swung("quarter_car", method, 1e-3, 0.05), swung("quarter_car", "variational", 1e-4, 0.05)
    np.testing.assert_allclose(motion.q[-1], exact.q[-1], atol=2e-4)
    assert motion.energy_audit["dissipated"] == pytest.approx(exact.energy_audit["dissipated"], rel=0.03)


def test_only_bdf_takes_a_damper_that_is_far_quicker_than_the_step():
    def crept(method):
        keys = {"hinge": {"damping": 500}, "initial": {"position": {"hinge": 1}}}
        return dmctrl.simulate(pendulum(0.1, model={"integrator": method}, **keys), 10)

    assert np.tan(column(crept("bdf"), "hinge")[-1] / 2) == pytest.approx(np.tan(0.5) * np.exp(-0.0981), rel=1e-4)
    with pytest.raises(dmctrl.NoSolutionError, match="blew up"):
        crept("adams")


def test_the_pumas_quickest_move_saturates_a_motor_throughout_and_its_torques_are_the_computed_ones():
    rig = dmctrl.load_rig("puma")
    plan, robot = dmctrl.plan(rig), dmctrl.Robot(rig)
    assert (np.abs(plan.force[1:-1]) / rig.plant.limits.force).max(axis=1).min() > 0.99
    q, h = np.column_stack([column(plan, name) for name in robot.joints]), rig.period
    rates, accelerations = (q[2:] - q[:-2]) / (2 * h), np.diff(q, 2, axis=0) / h**2
    torques = np.array(list(map(robot.inverse_dynamics, q[1:-1], rates, accelerations))) + rates * np.repeat(
        [1, 0.1], 3
    )
    assert (np.abs(torques - plan.force[1:-1]) < 0.05 * rig.plant.limits.force).all()
    heavier = dmctrl.load_rig(rig, {"sim.parameters.payload": 1.2})
    exec(block("robots", "class ComputedTorque"), defined := {})
    controller = defined["ComputedTorque"](rig, plan)
    log = dmctrl.run_lockstep(heavier, controller, duration=1.5)
    np.testing.assert_allclose([column(log, name)[-2] for name in robot.joints], q[-1], atol=5e-3)


@pytest.mark.parametrize(
    ("example", "message"),
    [("paper_sim2", "only a linkage"), ("flexible_link", "'link' is flexible"), ("double_fourbar", "Name a revolute")],
)
def test_a_rig_with_no_joint_coordinates_is_refused(example, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.Robot(example)


def test_values_for_too_few_joints_are_refused():
    with pytest.raises(dmctrl.InputError, match="each of the 3 joints: waist, shoulder, elbow"):
        dmctrl.Robot("microbot").forward_dynamics([0, 0], 0, 0)
