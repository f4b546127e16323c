"""Joints whose motion is prescribed, and the forces that they take."""

from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import dmctrl
from helpers import cli_json, column, linkage_rig, orders, pendulum

SHAKE = "0.1*sin(4*t)"


def trolley(step=1e-3, motion=SHAKE, **sections):
    """A bob of 1 kg, 1 m under a cart of 2 kg."""
    model = {
        "gravity": [0, -9.81],
        "points": {"O": [0, 0], "C": [0, 0], "bob": [0, -1]},
        "vectors": {"rail": [1, 0]},
        "ground": ["O", "rail"],
        "bodies": {
            "cart": {"points": ["C"], "vectors": ["rail"], "mass": 2, "inertia": 1},
            "rope": {"points": ["C", "bob"], "mass": 1, "centre": [0, -1], "inertia": 0},
        },
        "joints": {
            "slide": {
                "type": "prismatic",
                "bodies": ["ground", "cart"],
                "point": ["O", "C"],
                "axis": "rail",
                "motion": motion,
            },
            "swing": {"type": "revolute", "bodies": ["cart", "rope"], "point": "C"},
        },
    }
    return linkage_rig(model, step, **sections)


def test_a_pendulum_under_a_shaken_cart_converges_at_order_two_with_the_force():
    def slopes(t, x):
        return x[1], -9.81 * np.sin(x[0]) + 1.6 * np.sin(4 * t) * np.cos(x[0])

    angle, rate = solve_ivp(slopes, (0, 2), [0, -0.4], rtol=1e-11, atol=1e-12).y[:, -1]
    force = -3 * 1.6 * np.sin(8) + slopes(2, (angle, rate))[1] * np.cos(angle) - rate**2 * np.sin(angle)
    motions = [dmctrl.simulate(trolley(step), 2) for step in (0.02, 0.01, 0.005)]
    np.testing.assert_allclose(column(motions[0], "slide"), 0.1 * np.sin(4 * motions[0].t), atol=1e-12)
    for errors in zip(
        *((column(motion, "swing")[-1] - angle, motion.outputs["slide.force"][-1] - force) for motion in motions),
        strict=True,
    ):
        np.testing.assert_allclose(orders(np.abs(errors)), 2, atol=0.05)


def test_a_linkage_with_no_freedom_left_gives_its_inverse_dynamics():
    rig = pendulum(hinge={"motion": "4 + t**2", "damping": 0.5, "coulomb": 0.2})
    motion = dmctrl.simulate(rig, 2)
    t, audit = motion.t[1:], motion.energy_audit
    np.testing.assert_allclose(motion.outputs["hinge.force"][1:], 2 / 3 + 4.905 * np.sin(4 + t**2) + t + 0.2, atol=1e-4)
    assert audit["dissipated"] == pytest.approx(0.5 * 4 * 2**3 / 3 + 0.2 * 4, rel=2e-3)
    assert abs(audit["residual"]) < 1e-5 * audit["disturbances"]
    findings = dmctrl.check(rig)
    assert (findings["degrees_of_freedom"], findings["redundant_constraints"], findings["frequencies_hz"]) == (0, 0, [])


def test_a_table_in_millimetres_gives_the_motion_of_its_expression_and_must_last():
    t = np.linspace(0, 1, 201)
    Path("shake.csv").write_text("t (s),slide (mm)\n" + "".join(f"{at},{100 * np.sin(4 * at)}\n" for at in t))
    tabled, exact = (dmctrl.simulate(trolley(motion=motion), 1) for motion in ("shake.csv", SHAKE))
    np.testing.assert_allclose(tabled.q, exact.q, atol=1e-6)
    np.testing.assert_allclose(tabled.outputs["slide.force"], exact.outputs["slide.force"], atol=5e-3)
    with pytest.raises(dmctrl.InputError, match=r"slide\.motion: its table ends at 1 s, and 2 s are needed"):
        dmctrl.simulate(trolley(motion="shake.csv"), 2)
    Path("shake.csv").write_text("t,slide\n0,0\n1,0.1\n")
    assert dmctrl.simulate(trolley(motion="shake.csv"), 1).meta["model_hash"] != tabled.meta["model_hash"]


def test_the_gradient_by_a_motions_own_parameters():
    def result(start=0.2, rate=4.0):
        keys = {
            "model.parameters": {"start": start, "rate": rate},
            "model.joints.slide.motion": "start + 0.1*sin(rate*t)",
        }
        return dmctrl.sensitivity(dmctrl.load_rig(trolley(0.01).stated_keys(), keys), 1)

    gradient = result()["gradient"]
    for name, value in (("start", 0.2), ("rate", 4.0)):
        more, less = (result(**{name: value + way * 1e-5})["cost"] for way in (1, -1))
        assert gradient[f"model.parameters.{name}"] == pytest.approx((more - less) / 2e-5, rel=1e-5)


def test_the_modes_are_those_with_the_joint_held():
    assert trolley().plant.modes().frequencies_hz == pytest.approx([np.sqrt(9.81) / (2 * np.pi)])


def test_a_plan_holds_the_bob_under_a_moving_cart_and_the_rig_follows_it():
    sections = {
        "actuators": {"motor": {"joint": "swing", "limit": 5}},
        "sensors": {"angle": {"joint": "swing", "range": 2}},
    }
    plan = {"steps": 201, "settle_step": 80, "target": {"swing": 0}, "cost": {"type": "energy"}}
    rig = trolley(
        0.01, "0.1*(1 - cos(4*t))", plan=plan, control={"horizon": 10, "cost": {"type": "energy"}}, **sections
    )
    planned = dmctrl.plan(rig)
    # Hanging straight, the motor gives the moment of the bob's inertia.
    np.testing.assert_allclose(planned.force[100:180, 0], 1.6 * np.cos(4 * planned.t[100:180]), atol=0.02)
    for controller in ("replay", "mpc"):
        result = dmctrl.run(rig, controller=controller, plan=planned, lockstep=True)
        assert result.settled < 2e-3
        assert abs(result.energy_audit["residual"]) < 1e-2 * abs(result.energy_audit["disturbances"])


def test_the_command_checks_and_draws_one_with_no_freedom():
    Path("rig.yaml").write_text(str(pendulum(hinge={"motion": "t"}).stated_keys()))
    assert cli_json("check", "rig.yaml", "--plot", "check.png")["stable"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.joints.slide.motion": "sin(w*t)"}, r"slide\.motion: .*'w'"),
        ({"model.joints.slide.motion": "sqrt(t)"}, "not finite at t = 0"),
        ({"model.joints.slide.motion": "none.csv"}, r"slide\.motion: .*none\.csv"),
        ({"model.joints.slide.motion": "log(1 - t)"}, r"slide\.motion: it is not finite at t = 1"),
        ({"initial.position.slide": 1}, "motion is prescribed"),
        ({"actuators.push.joint": "slide"}, "no force moves it"),
        ({"model.integrator": "projection"}, "no prescribed motion"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.simulate(dmctrl.load_rig(trolley().stated_keys(), keys), 2)


def test_two_motions_of_one_freedom_are_refused():
    keys = {"model.bodies.rod.flexible": None, "model.joints.slide.motion": "radius + length"}
    with pytest.raises(dmctrl.InputError, match="motor, slide are not free of each other"):
        dmctrl.load_rig("slider_crank", keys)


@pytest.mark.parametrize(("rate", "is_warned"), [(1, False), (60, True)])
def test_a_spin_that_the_modes_leave_out_is_named(rate, is_warned):
    keys = {"model.joints.shoulder.motion": f"{rate}*t", "actuators": None, "plan": None}
    warnings = dmctrl.check(dmctrl.load_rig("flexible_link", keys))["warnings"]
    assert any("hold 'shoulder' still" in warning for warning in warnings) == is_warned


def test_an_encoder_on_a_joint_that_spins_is_not_taken_for_a_lost_rig():
    keys = {"model.joints.shoulder.motion": "8*t", "plan": None, "model.bodies.link.flexible.damping": 1e-3}
    keys |= {
        "actuators": {"patch": {"body": "link", "kind": "piezo", "at": 0.05, "width": 0.05, "coupling": 1e-4}},
        "actuators.patch.limit": 100,
        "sensors.tip": None,
        "sensors.gauge": {"body": "link", "kind": "strain", "at": 0.05, "fibre": 5e-4, "range": 1e-2},
    }
    result = dmctrl.run(dmctrl.load_rig("flexible_link", keys), lockstep=True, duration=3)
    assert result.stop_reason == "completed"
