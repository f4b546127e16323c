"""Adjoint gradients against differences of whole simulations, and the fit that rests on them."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import dmctrl
from helpers import cli_json, line_rig, linkage_rig, membrane_rig, pendulum, plate_rig, slider

DAMPED = {"damping": {"mass": 0.4, "stiffness": 2e-3}}
PLUCK = {"initial": {"displacement": "a*sin(pi*x)", "velocity": "x*(1 - x)"}}
STEPS = dict.fromkeys(("displacement", "second_step", "third_step", "fourth_step"), "0.1*sin(pi*x)")
JOINT = {"type": "revolute", "bodies": ["ground", "rod1"], "point": "P1", "axis": "u1", "damping": "c"}
RIGS = {
    "string": lambda: line_rig(
        parameters={"rho": 1, "N": 1.2, "a": 0.1, "m": 0.05, "k": 3},
        nodes=11,
        model=DAMPED | {"masses": {"bead": {"at": 0.33, "mass": "m"}}, "springs": {"s": {"at": 0.6, "stiffness": "k"}}},
        plan={"steps": 9, "target": "k*x*t/50"},
        **PLUCK,
    ),
    "nonlinear, implicit, in t": lambda: line_rig(
        "(rho + b*u**2)*u_t**2/2 - N*(1 + t*b)*u_x**2/2 - g*u_x**4",
        {"rho": 1, "N": 1, "g": 0.5, "b": 0.7, "a": 0.3},
        9,
        0.02,
        DAMPED | {"scheme": "midpoint"},
        **PLUCK,
    ),
    "a term that is absent at zero": lambda: line_rig("u_t**2 - u_x**2 - g*u**4", {"g": 0, "a": 1}, 9, 0.02, **PLUCK),
    "u_tt": lambda: line_rig("u_t**2/2 - N*u_x**2/2 - e*u_tt**2", {"N": 1, "e": 5e-4}, 5, 0.005, initial=STEPS),
    "plate": lambda: plate_rig(
        nodes=(6, 5), model={"damping": {"mass": 300, "stiffness": 1e-5}}, initial={"velocity": "1e4*x*y"}
    ),
    "large nonlinear membrane": lambda: membrane_rig(
        "u_t**2 - N*sqrt(1 + u_x**2 + u_y**2)", (14, 13), {"parameters": {"N": 8}}, initial={"velocity": "5*x*y"}
    ),
    "cart": lambda: dmctrl.load_rig(
        "cart_pendulum", {"initial": {"position": {"hinge": "2*length"}, "velocity": {"T.x": 1}}}
    ),
    "redundant": lambda: dmctrl.load_rig(
        "bricard", {"model.step": 0.02, "model.parameters.c": 2, "model.joints.first": JOINT}
    ),
    "friction": lambda: slider(
        0.01,
        {"friction_coefficient": "mu", "stiffness": "k", "friction_speed": 0.1},
        {"gravity": ["g/2", "-g"], "parameters": {"mu": 0.3, "k": 200, "g": 9}},
    ),
    "coordinates": lambda: linkage_rig(
        {
            "coordinates": ["x", "y"],
            "lagrangian": "m*(x_t**2 + y_t**2)/2 - 9*y",
            "constraints": {"wire": "y - b*x**2"},
            "damping": {"x": "c"},
            "parameters": {"m": 1.3, "b": 0.8, "c": 0.4},
        },
        0.02,
        initial={"position": {"x": 1, "y": 1}},
    ),
}


@pytest.mark.parametrize("name", RIGS)
def test_the_gradient_matches_differences_of_whole_simulations(name):
    rig = RIGS[name]()
    duration, keys, initial_steps = 40 * rig.plant.model.description.step_s, rig.resolved(), len(rig.plant.start.levels)

    def cost(changes):
        other = dmctrl.load_rig(keys, changes)
        q, target = dmctrl.simulate(other, duration).q, other.file.plan and other.file.plan.target
        return (
            ((q - (other.plant.model.target_levels(target, len(q)) if target else 0))[initial_steps:] ** 2)
            .sum(axis=1)
            .mean()
        )

    report = dmctrl.sensitivity(rig, duration)
    assert report["cost"] == pytest.approx(cost({}), rel=1e-12)
    assert list(report["gradient"]) == list(rig.plant.model.values)
    for key, value in rig.plant.model.values.items():
        if value or "parameters" in key:
            nudge = 5e-4 * (value or 1)
            near, far = (cost({key: value + way * nudge}) - cost({key: value - way * nudge}) for way in (1, 2))
            assert report["gradient"][key] == pytest.approx((8 * near - far) / (12 * nudge), rel=1e-6, abs=0), key


def test_a_cost_of_ones_own_under_a_plans_forces():
    keys = {"model.grid.nodes": 11, "actuators.left.at": 0.2, "plan": {"steps": 120, "cost": {"type": "energy"}}}
    plan = dmctrl.plan(rig := dmctrl.load_rig("lab_string", keys))

    def at_the_end(t, q):
        gradient = np.zeros_like(q)
        gradient[-1, 3] = 1
        return q[-1, 3], gradient

    def ending(tension):
        other = dmctrl.load_rig("lab_string", keys | {"model.parameters.N": tension})
        return (
            other.plant.system.coordinate_map
            @ other.plant.system.rollout(other.plant.system.settled(other.plant.start.motion), plan.force[1:-1])[-1]
        )[3]

    report = dmctrl.sensitivity(rig, plan=plan, cost=at_the_end)
    assert report["cost"] == pytest.approx(plan.q[-1, 3])
    assert report["gradient"]["model.parameters.N"] == pytest.approx(
        (ending(10.0001) - ending(9.9999)) / 2e-4, rel=1e-6
    )
    with pytest.raises(dmctrl.InputError, match=r"shape \(119, 9\)"):
        dmctrl.sensitivity(rig, cost=lambda t, q: (0.0, t))


def test_the_command_gives_a_free_falls_closed_form():
    model = "model={type: multibody, step: 0.01, coordinates: [y], lagrangian: y_t^2/2 - g*y, parameters: {g: 3}}"
    report = cli_json("sensitivity", "double_fourbar", "--duration", 1, "--set", model, "--set", "initial=null")
    assert report["gradient"] == {"model.parameters.g": pytest.approx(3 / 2 * ((np.arange(1, 101) / 100) ** 4).mean())}


def write_record(t, *columns):
    noisy = [column + 1e-3 * np.random.default_rng(0).normal(size=len(t)) for column in columns]
    np.savetxt("record.csv", np.column_stack([t, *noisy]), delimiter=",", header="t,eye", comments="")
    return "record.csv"


def test_a_pendulum_is_fitted_to_a_wide_swing_and_its_mass_cannot_be():
    def slopes(_, state):
        return [state[1], -1.5 * 9.81 / 0.85 * np.sin(state[0]) - 3 * 0.05 / 0.85**2 * state[1]]

    t = 0.01 + np.arange(150) * 0.02
    angle = solve_ivp(slopes, (0, t[-1]), [2.4, 0], "DOP853", t, rtol=1e-10).y[0]
    model = {
        "parameters": {"length": 1, "c": 0.02, "release": 2.2, "m": 1},
        "points": {"O": [0, 0], "P": [0, "-length"]},
    }
    model["bodies"] = {"rod": {"points": ["O", "P"], "mass": "m"}}
    rig = pendulum(
        0.02, {"damping": "c"}, model, initial={"position": {"hinge": "release"}}, sensors={"eye": {"joint": "hinge"}}
    )
    report = dmctrl.fit_rig(rig, write_record(t - 0.01, angle + 0.3), "fitted.yaml")
    assert report["undetermined"] == ["model.parameters.m"]
    assert dmctrl.load_rig("fitted.yaml").plant.model.description.parameters == pytest.approx(
        {"length": 0.85, "c": 0.05, "release": 2.4, "m": 1}, rel=5e-3
    )
    assert report["frequencies_hz"] == pytest.approx([np.sqrt(1.5 * 9.81 / 0.85) / (2 * np.pi)], rel=2e-3)


def test_a_nonlinear_strings_stiffening_and_a_gain_are_found_from_a_run():
    keys = {"nodes": 5, "step": 0.02, "model": {"damping": {"mass": 0.1}}, "control": {"period": 0.04}}
    keys |= {"actuators": {"coil": {"at": 0.25, "limit": 2}}, "sensors": {"eye": {"at": 0.75, "range": 3}}}
    truth = {"parameters": {"N": 1.2, "g": 0.6}, "actuators": {"coil": {"gain": 0.8}}, "refine": 1}
    rig = line_rig("u_t**2/2 - N*u_x**2/2 - g*u_x**4/4", {"N": 1, "g": 0.2}, sim=truth, **keys)

    class Pushes:
        def update(self, measurement):
            return np.array([[0.5 * np.sin(measurement.index / 6) + 0.4 * np.sin(measurement.index / 3.3)]])

    report = dmctrl.fit_rig(rig, dmctrl.run_lockstep(rig, Pushes(), duration=10), fit=["N", "g", "coil.gain"])
    assert [entry["value"] for entry in report["fitted"].values()] == pytest.approx([1.2, 0.6, 0.8], rel=2e-3)
    assert not report["warnings"]
