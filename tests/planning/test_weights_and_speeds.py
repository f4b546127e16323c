"""A cost's `weights`, and limits on velocity."""

import numpy as np
import pytest
from scipy import linalg

import dmctrl
from dmctrl.jobs.running import run_in_process
from helpers import column, line_rig, slider

CHANNELS = {"actuators": {"motor": {"joint": "slide", "limit": 10}}, "sensors": {"x": {"joint": "slide", "range": 1}}}
SPEED = {"speed": {"joint": "slide", "kind": "velocity", "min": -0.3, "max": 0.3}}


def string(**sections):
    channels = {"actuators": {"a": {"at": 0.3, "limit": 50}}, "sensors": {"eye": {"at": 0.75, "range": 1}}}
    return line_rig(nodes=11, step=0.05, initial={"displacement": "0.1*sin(pi*x)"}, **channels, **sections)


def test_a_plan_minimises_the_weighted_squares():
    rig = string(plan={"steps": 40, "cost": {"b": 1, "weights": {"eye": 30, "u.3": 5, "u.6_t": 0.2}}})
    plan = dmctrl.plan(rig)

    def cost(forces):
        U = dmctrl.simulate(rig, plan.t[-1], forces=forces).U
        eye, rates = (U[1:, 7:9] + U[:-1, 7:9]).mean(axis=1) / 2, np.diff(U[:, 5]) / 0.05
        named = 30 * eye @ eye + 5 * U[1:, 2] @ U[1:, 2] + 0.2 * rates @ rates
        return (U**2).sum() + named + ((0.05 * forces) ** 2).sum()

    forces, change = plan.force[1:-1], 1e-3 * np.cos(np.arange(38.0))[:, None]
    assert cost(forces) == pytest.approx(plan.cost, rel=1e-9)
    assert cost(forces + change) == pytest.approx(cost(forces - change), rel=1e-9)


def test_in_an_energy_cost_a_weight_of_one_is_the_motions_own_energy():
    """On 1 kg at 10 rad/s, it doubles the weight of the potential energy. The effort's is that of Scale.effort."""
    mode = {"frequency": "5/pi", "damping": 0.01, "shape": {"p": 1}}
    control = {"type": "lqg", "period": 1e-3, "delay": 0, "cost": {"type": "energy", "weights": {"eye": 1}}}
    channels = {"actuators": {"a": {"point": "p", "limit": 1}}, "sensors": {"eye": {"point": "p", "range": 1}}}
    model = {"type": "modal", "step": 1e-3, "modes": [mode]}
    plant = dmctrl.load_rig({"format": 1, "model": model, **channels, "control": control}).plant
    law, effort = dmctrl.Lqr(plant, cost=control["cost"]), plant.scale.effort
    poles = np.log(np.linalg.eigvals(law.model.A - law.model.B @ law.gain) + 1e-300j) / 1e-3
    A, B = np.array([[0, 1], [-100, -0.2]]), np.array([[0], [1]])
    gain = B.T @ linalg.solve_continuous_are(A, B, np.diag([100, 0.5]), effort) / effort
    assert poles.real.max() == pytest.approx(np.linalg.eigvals(A - B @ gain).real.max(), rel=0.01)


def test_the_quickest_move_under_a_speed_limit_is_a_trapezoid():
    """2 kg at 10 N reach 0.3 m/s in 0.06 s, so 0.15 m take 0.56 s."""
    section = {"steps": 40, "target": {"slide": 0.15}, "minimum_time": True}
    plan = dmctrl.plan(slider(0.02, **CHANNELS, limits=SPEED, plan=section))
    assert np.diff(column(plan, "slide")).max() / 0.02 == pytest.approx(0.3, rel=1e-4)
    assert plan.t[-1] == pytest.approx(0.56 + 0.02, abs=0.021)


def test_a_plan_keeps_a_fields_speed_and_a_faster_one_is_refused():
    limits = {"slow": {"kind": "velocity", "at": 0.3, "min": -0.1, "max": 0.1}}
    free, slow = (dmctrl.plan(string(plan={"steps": 60}, limits=keys)) for keys in ({}, limits))
    assert np.abs(np.diff(slow.U[:, 3])).max() / 0.05 == pytest.approx(0.1, rel=1e-5)
    with pytest.raises(dmctrl.InputError, match=r"the plan passes the limit 'slow' on u_t at x = 0\.3"):
        run_in_process(string(plan={"steps": 60}, limits=limits), "replay", free, None)


def test_mpc_keeps_near_a_speed_limit():
    control = {"pose": {"slide": 0.5}, "horizon": 20, "cost": {"type": "energy"}, "prediction": "linear"}
    rig = slider(0.02, {"damping": 1}, **CHANNELS, limits=SPEED, control=control)
    x = dmctrl.run_lockstep(rig, duration=3).U[:, rig.plant.model.coordinate_names.index("slide")]
    assert np.diff(x).max() / 0.02 == pytest.approx(0.3, rel=0.15)
    assert x[-1] == pytest.approx(0.5, abs=5e-3)


def test_a_wrong_name_is_refused():
    with pytest.raises(dmctrl.InputError, match=r"control\.cost\.weights: 'eyes' is no sensor.*Did you mean 'eye'"):
        string(control={"cost": {"weights": {"eyes": 1}}})
