"""A plate through the planner, MPC, the serial loop and the reports."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import dmctrl
from dmctrl.jobs.truth import TruthTally
from dmctrl.planning import planner
from helpers import membrane_rig, plate_rig

COARSE = {"model.grid.nodes": [11, 9], "plan.steps": 150}


@pytest.fixture(scope="module")
def coarse_plan():
    return dmctrl.plan(dmctrl.load_rig("clamped_plate", COARSE))


def test_the_shipped_plate_is_planned_and_its_plan_replays():
    rig = dmctrl.load_rig("clamped_plate")
    dmctrl.plan(rig).save("plan.npz")
    plan = dmctrl.load_plan("plan.npz")
    assert (plan.U.shape, plan.x[-1], plan.y[-1]) == ((400, 21, 16), 0.8, 0.6)
    assert plan.energy[-1] < 1e-3 * plan.energy[0]
    log = dmctrl.run_lockstep(rig, "replay", plan=plan)
    np.testing.assert_allclose(log.U[:-1], plan.U[1:-1:2], atol=1e-4 * np.abs(plan.U).max())
    assert log.result["settled"] == pytest.approx(np.abs(plan.U[267::2]).mean(axis=(1, 2)).max(), rel=0.01)


def test_mpc_takes_the_controlled_modes_down_100_fold_five_times_sooner(monkeypatch):
    truths, add = [], TruthTally.add
    monkeypatch.setattr(TruthTally, "add", lambda tally, truth: (truths.append(truth), add(tally, truth)))
    rig = dmctrl.load_rig("clamped_plate")
    dmctrl.run(rig, duration=0.8, lockstep=True)
    vibration, count = rig.plant.structure.vibration, rig.feedback("mpc").law.tuned.options.cost_modes
    modes, size = vibration.modes(count), rig.plant.structure.coordinate_count

    def samples_until_a_hundredth(states):
        q, v = (states[:, block * size :][:, :size] @ vibration.mass @ modes.amplitudes for block in range(2))
        energy = (v**2 + (2 * np.pi * modes.frequencies_hz * q) ** 2).sum(axis=1)
        return np.flatnonzero(energy > energy[0] / 100)[-1] + 1

    controlled = samples_until_a_hundredth(np.vstack([truth.states for truth in truths if len(truth.samples)]))
    free = rig.plant.structure.rollout(rig.plant.start.motion, np.zeros((2 * 5 * controlled, 4)))[::2]
    assert count >= 10
    assert controlled < 400
    assert samples_until_a_hundredth(free) == len(free)


def test_where_sixty_modes_mislead_the_tuner_it_takes_the_full_model():
    port = {"edge": "right", "field": "psi"}
    rig = plate_rig(
        ("clamped", "pinned", "pinned", "pinned"),
        (9, 7),
        parameters={"thickness": 0.003},
        model={"step": 1e-3, "damping": {"mass": 0.5, "stiffness": 1e-5}},
        actuators={"edge": port | {"kind": "moment", "limit": 2}},
        sensors={"rate": port | {"kind": "velocity", "range": 0.5}},
    )
    assert rig.feedback("mpc").loop.is_stable


def test_a_plan_on_the_lowest_modes_is_verified_on_the_full_model(coarse_plan):
    costs = []
    for modes in (8, 30, 63):
        rig = dmctrl.load_rig("clamped_plate", COARSE | {"plan.modes": modes})
        plan = dmctrl.plan(rig)
        states = rig.plant.system.rollout(rig.plant.system.settled(rig.plant.start.motion), plan.force[1:-1])
        np.testing.assert_allclose(plan.q[1:], states @ rig.plant.system.coordinate_map.T, atol=1e-12)
        assert plan.meta["reduction"]["modes"] == modes
        assert any("Raise plan.modes" in warning for warning in plan.meta["warnings"]) == (modes == 8)
        costs.append(plan.cost)
    assert costs[0] > costs[1] > costs[2] == pytest.approx(coarse_plan.cost, rel=1e-4)
    assert coarse_plan.meta["reduction"] is None


def test_a_model_too_large_for_the_planner_is_reduced_unasked(monkeypatch, coarse_plan):
    monkeypatch.setattr(planner, "_QUICK_OPERATIONS", 1e6)
    plan = dmctrl.plan(dmctrl.load_rig("clamped_plate", COARSE))
    assert plan.meta["reduction"]["modes"] == 150
    assert plan.cost == pytest.approx(coarse_plan.cost, rel=1e-4)


def test_a_limit_that_binds_on_the_reduced_model_holds_on_the_full_one(coarse_plan):
    highest = 0.6 * coarse_plan.U[40:, 4, 4].max()
    limit = {"node": [5, 5], "max": highest, "after": 0.04}
    plan = dmctrl.plan(dmctrl.load_rig("clamped_plate", COARSE | {"plan.modes": 25, "limits.stop": limit}))
    assert 0.5 * highest < plan.U[40:, 4, 4].max() <= highest * (1 + 1e-6)
    keys = {"plan.modes": 3, "limits.stop": {"node": [5, 5], "min": -1e-7, "max": 1e-7, "after": 0.12}}
    with pytest.raises(
        dmctrl.NoSolutionError, match=r"on the full one it misses the limit 'stop' on w at x = 0\.32, y"
    ):
        dmctrl.plan(dmctrl.load_rig("clamped_plate", COARSE | keys))


def test_a_hard_terminal_state_with_more_conditions_than_forces_is_refused_at_once():
    with pytest.raises(dmctrl.InputError, match="800 forces cannot meet its 1596 conditions"):
        dmctrl.plan(dmctrl.load_rig("clamped_plate", {"plan.terminal": "hard"}))


def test_a_nonlinear_membrane_is_planned_and_a_large_one_is_controlled_as_linear():
    density, channel = "u_t**2 - 8*sqrt(1 + u_x**2 + u_y**2)", {"at": [0.4, 0.3], "width": 0.3}
    keys = {"initial": {"displacement": "0.1*sin(pi*x/1.5)*sin(pi*y)"}, "actuators": {"coil": channel | {"limit": 5}}}
    rig = membrane_rig(density, (6, 5), {"step": 0.04}, plan={"steps": 80, "cost": {"type": "energy"}}, **keys)
    plan = dmctrl.plan(rig)
    assert plan.meta["iterations"] > 1
    assert plan.energy[-1] < 1e-3 * plan.energy[0]

    keys["sensors"] = {"eye": channel | {"range": 1}}
    control = {"modes": 40, "cost": {"type": "energy", "modes": 2, "c": 10}, "period": 0.02, "horizon": 10}
    model = {"damping": {"mass": 0.1, "stiffness": 1e-3}}
    with pytest.raises(dmctrl.InputError, match=r"control\.prediction: linear"):
        membrane_rig(density, (31, 21), model, control=control, **keys).feedback("mpc")
    rig = membrane_rig(density, (31, 21), model, control=control | {"prediction": "linear"}, **keys)
    assert dmctrl.run(rig, duration=7, lockstep=True).energy_ratio < 0.05


def test_a_plans_table_names_each_node_by_both_numbers(coarse_plan):
    coarse_plan.save_csv("plan.csv")
    table = np.genfromtxt("plan.csv", delimiter=",", names=True, deletechars="")
    np.testing.assert_array_equal(table["w.4.6"], coarse_plan.U[:, 3, 5])
    np.testing.assert_array_equal(table["psi.2.3"], coarse_plan.q[:, coarse_plan.meta["coordinates"].index("psi.2.3")])
    with pytest.raises(dmctrl.InputError, match=r"'a' at 0\.2 by 0\.16 m"):
        dmctrl.run(dmctrl.load_rig("clamped_plate", COARSE | {"actuators.a.at": [0.2, 0.2]}), plan=coarse_plan)


def test_a_surface_is_drawn_and_animated_also_from_a_real_rigs_sensors(sim2_plan):
    shape, eye = "0.01*sin(pi*x/1.5)*sin(pi*y)", {"at": [0.5, 0.4], "range": 0.02}
    rig = membrane_rig(initial={"displacement": shape}, sensors={"eye": eye}, model={"step": 0.03})
    log = dmctrl.run_lockstep(rig, duration=0.42)  # half a cycle
    dmctrl.plot(log, "run.png")
    dmctrl.plot([log, replace(log, U=None, energy=None, energy_flows=None)], "both.gif")
    with Image.open("both.gif") as animation:
        first = np.array(animation.convert("RGB"), int)
        animation.seek(animation.n_frames - 1)
        last = np.array(animation.convert("RGB"), int)
    half = first.shape[1] // 2

    def redness(picture):
        return (picture[:, :half, 0] - picture[:, :half, 2]).sum()

    assert redness(first) > 1e5 > -1e5 > redness(last)
    assert (first[40:, half:] != last[40:, half:]).any()
    with pytest.raises(dmctrl.InputError, match="lines or rectangles"):
        dmctrl.plot([log, sim2_plan], "mixed.gif")
