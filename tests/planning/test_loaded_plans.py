"""Plans under known loads."""

import numpy as np
import pytest

import dmctrl
from dmctrl.jobs.running import run_in_process
from helpers import column, line_rig, pendulum

FAN = {"at": 0.3, "tone": 0.8, "amplitude": 0.5}
NONLINEAR = "rho/2*u_t**2 - N/2*u_x**2 - u_x**4/4"


def string(density="rho/2*u_t**2 - N/2*u_x**2", loads=None, at=0.3, plan=None, **sections):
    plan = {"steps": 80, "cost": {"c": 1e-3}} | (plan or {})
    channels = {"actuators": {"a": {"at": at, "limit": 5}}, "loads": {"fan": FAN} if loads is None else loads}
    return line_rig(density, None, 11, 0.04, plan=plan, **channels, **sections)


@pytest.mark.parametrize("rig", [{}, {"density": NONLINEAR}, {"plan": {"modes": 4}}])
def test_an_actuator_at_the_load_cancels_it(rig):
    plan = dmctrl.plan(string(**rig))
    np.testing.assert_allclose(plan.force[1:-2, 0], -0.5 * np.sin(1.6 * np.pi * plan.t[1:-2]), atol=2e-3)


@pytest.mark.parametrize("density", ["rho/2*u_t**2 - N/2*u_x**2", NONLINEAR])
def test_elsewhere_the_plan_is_a_minimum_of_the_simulated_cost(density):
    rig = string(density, at=0.8, plan={"cost": {"b": 1, "c": 10}}, initial={"displacement": "0.05*sin(pi*x)"})
    plan = dmctrl.plan(rig)

    def cost(forces):
        return (dmctrl.simulate(rig, plan.t[-1], forces=forces).q ** 2).sum() + 10 * ((0.04 * forces) ** 2).sum()

    forces, change = plan.force[1:-1], 1e-3 * np.cos(np.arange(78.0))[:, None]
    assert cost(forces) == pytest.approx(plan.cost, rel=1e-8)
    assert abs(cost(forces + change) - cost(forces - change)) < 0.02 * (cost(forces + change) - plan.cost)


def test_a_long_plan_keeps_a_limit_under_a_driven_load_and_the_simulator_follows_it():
    keys = {"loads": {"fan": FAN | {"driven": True, "limit": 1}}, "at": 0.8, "control": {"period": 0.08}}
    plan = {"steps": 1200, "cost": {"a": 0, "b": 0}}
    assert np.abs(dmctrl.plan(string(**keys, plan=plan)).U[:, 5]).max() > 0.14
    rig = string(**keys, plan=plan, limits={"gap": {"at": 0.5, "min": -0.13, "max": 0.13}})
    plan = dmctrl.plan(rig)
    assert np.abs(plan.U[:, 5]).max() == pytest.approx(0.13, rel=1e-5)
    assert run_in_process(rig, "replay", plan, None).energy_audit["stored"] == pytest.approx(plan.energy[-2], rel=0.01)


def test_a_pendulum_is_held_against_a_base_that_accelerates():
    sections = {"actuators": {"motor": {"joint": "hinge"}}, "plan": {"steps": 60, "cost": {"c": 1e-3}}}
    plan = dmctrl.plan(
        pendulum(0.02, loads={"car": {"kind": "base", "direction": [1, 0], "expression": "4*t"}}, **sections)
    )
    np.testing.assert_allclose(plan.force[2:-3, 0], 0.5 * 4 * plan.t[2:-3], atol=0.01)
    assert np.abs(column(plan, "hinge")).max() < 1e-4


def test_a_random_load_is_left_out():
    rig = string(loads={"hiss": {"at": 0.5, "noise": [1, 5], "rms": 1}}, initial={"displacement": "0.05*sin(pi*x)"})
    plan, quiet = dmctrl.plan(rig), dmctrl.plan(dmctrl.load_rig(rig.resolved(), {"loads": None}))
    np.testing.assert_allclose([plan.energy, plan.force[:, 0]], [quiet.energy, quiet.force[:, 0]], atol=1e-12)
    assert any("'hiss' is random" in warning for warning in plan.meta["warnings"])
    dmctrl.simulate(rig, forces=quiet)


@pytest.mark.parametrize(
    ("loads", "message"),
    [
        ({}, "'fan' is only in the plan"),
        ({"fan": FAN, "pump": FAN}, "'pump' is only in the rig"),
        ({"fan": FAN | {"at": 0.4}}, "'fan' has another place"),
        ({"fan": FAN | {"tone": 0.801}}, "'fan' has another signal"),
    ],
)
def test_a_plan_is_refused_under_other_loads(loads, message):
    dmctrl.plan(string()).save("plan.npz")
    dmctrl.simulate(string(loads={"fan": {"at": 0.3, "expression": "sin(1.6*pi*t)/2"}}), forces="plan.npz")
    with pytest.raises(dmctrl.InputError, match=f"made under other loads: {message}"):
        run_in_process(string(loads=loads), "replay", "plan.npz", None)


def test_preparing_is_refused():
    with pytest.raises(dmctrl.InputError, match=r"loads\.fan: .* Drop --prepare"):
        dmctrl.run(string(), plan=dmctrl.plan(string()), prepare=True, lockstep=True)


def test_sensitivity_under_a_load_agrees_with_differences():
    rig = string(NONLINEAR)
    higher, lower = (dmctrl.load_rig(rig.resolved(), {"model.parameters.N": 1 + side}) for side in (1e-5, -1e-5))
    difference = ((dmctrl.simulate(higher).q ** 2).sum() - (dmctrl.simulate(lower).q ** 2).sum()) / 79 / 2e-5
    assert dmctrl.sensitivity(rig)["gradient"]["model.parameters.N"] == pytest.approx(difference, rel=1e-5)
    with pytest.raises(dmctrl.InputError, match="does not model a base load"):
        dmctrl.sensitivity(string(loads={"floor": {"kind": "base", "tone": 1, "amplitude": 1}}))
