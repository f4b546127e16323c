"""Learning from trial to trial, on a string that shares no code with dmctrl and on simulated rigs."""

import json
from dataclasses import replace
from pathlib import Path

import continuous_rigs
import numpy as np
import outside_device
import pytest
import yaml

import dmctrl
from dmctrl.identify.trial_fit import trial_fit
from dmctrl.planning.learning import Trial, next_forces
from helpers import cli

LIMIT = 0.8
TRACKING = {
    "initial": None,
    "plan": {"steps": 1601, "target": "0.03*sin(pi*x)*sin(2*pi*12*t)*sin(pi*t/0.4)**2"},
    "plan.cost": {"type": "energy", "b": 1, "c": 0.3},
    **{f"actuators.{name}.{key}": LIMIT for name in ("left", "right") for key in ("limit", "full_scale")},
}
# The feedback between trials. With its keys given, it needs no search.
SETTLING = {"control.type": "lqg", "control.horizon": None, "control.modes": 26, "control.observer_rate": 90}
SETTLING |= {"control.observer_tilt": -1, "control.cost": {"type": "energy", "modes": 15, "c": 0.25}}
# A mass on a spring, moved by 10 mm and held there. The simulated spring is stiffer.
SPRING = {
    "format": 1,
    "model": {
        "type": "modal",
        "step": 0.005,
        "parameters": {"hertz": 2},
        "modes": [{"frequency": "hertz", "damping": 0.02, "shape": {"mass": 1}}],
    },
    "actuators": {"coil": {"point": "mass", "limit": 10, "full_scale": 10}},
    "sensors": {"eye": {"point": "mass", "range": 0.05, "noise": 1e-5}},
    "plan": {"steps": 200, "settle_step": 80, "target": {"mass": 0.01}, "cost": {"type": "energy", "c": 30}},
    "sim": {"parameters": {"hertz": 2.3}},
}
CRANE = {
    "format": 1,
    "model": {
        "type": "multibody",
        "parameters": {"M": 2.0},
        "step": 0.05,
        "gravity": [0, -9.81],
        "points": {"O": [0, 0], "C": [0, 0], "T": [0, -0.6]},
        "vectors": {"rail": [1, 0]},
        "ground": ["O", "rail"],
        "bodies": {
            "trolley": {"points": ["C"], "vectors": ["rail"], "mass": "M"},
            "load": {"points": ["C", "T"], "mass": 0.5, "centre": [0, -0.6], "inertia": 1e-6},
        },
        "joints": {
            "slide": {"type": "prismatic", "bodies": ["ground", "trolley"], "point": ["O", "C"], "axis": "rail"},
            "swing": {"type": "revolute", "bodies": ["trolley", "load"], "point": "C"},
        },
    },
    "actuators": {"motor": {"joint": "slide", "limit": 40}},
    "sensors": {"x": {"joint": "slide", "range": 1}, "swing": {"joint": "swing", "range": 1}},
    "plan": {"steps": 50, "target": {"slide": 0.5, "swing": 0}, "terminal": "hard", "cost": {"type": "energy"}},
    "sim": {"parameters": {"M": 2.8}},
}


@pytest.fixture(scope="module")
def string_plan():
    return dmctrl.plan(dmctrl.load_rig("lab_string", TRACKING))


@pytest.fixture(scope="module")
def spring_plan():
    return dmctrl.plan(SPRING)


def string(stiffness):
    return continuous_rigs.Rig(replace(continuous_rigs.string(stiffness, pluck=0), full_scale=LIMIT))


def played(plan, stiffness):
    """The readings of the continuous string, with no part of dmctrl between it and the file's forces."""
    rig, readings = string(stiffness), []
    for force in plan.force[1:-1:4]:
        readings.append(rig.read())
        rig.advance(np.rint(force / LIMIT * continuous_rigs.FULL_CODE))
    return np.array(readings) * 4e-3 / continuous_rigs.FULL_CODE


@pytest.mark.parametrize("stiffness", [0.75, 1.25])
def test_a_real_string_with_its_tension_a_quarter_off_follows_within_two_percent(string_plan, stiffness):
    """One string serves every trial, so it must also be brought to rest between them."""
    rig = dmctrl.load_rig("lab_string", TRACKING | SETTLING)
    with outside_device.serial_port(string(stiffness)) as port:
        result = dmctrl.learn(rig, string_plan, "learned.npz", trials=2, port=port)
    assert result["errors"][0] > 0.2
    assert result["errors"][-1] < 0.02
    assert sorted(map(str, Path().glob("*.mcap"))) == result["logs"] == [f"learned.trial-{n}.mcap" for n in (1, 2)]
    # The sensors are on nodes, and lag by 0.4 ms.
    t = 1.25e-4 + 1e-3 * np.arange(400) - 1 / (2 * np.pi * 400)
    wanted = np.column_stack([np.interp(t, string_plan.t, string_plan.U[:, node]) for node in (2, 46)])
    assert np.linalg.norm(played(dmctrl.load_plan("learned.npz"), stiffness) - wanted) < 0.02 * np.linalg.norm(wanted)


def distance(log, plan):
    """A sample lies midway between two steps."""
    wanted = (plan.q[:-1, 0] + plan.q[1:, 0]) / 2
    return np.linalg.norm(log.sensors["eye"] - wanted) / np.linalg.norm(wanted)


def test_the_file_replays_with_the_reported_error_and_can_be_learned_from_again(spring_plan):
    first = dmctrl.learn(SPRING, spring_plan, "learned.npz", trials=3)["errors"]
    assert first[0] == pytest.approx(distance(dmctrl.run_lockstep(SPRING, plan=spring_plan), spring_plan), rel=1e-3)
    replayed = distance(dmctrl.run_lockstep(SPRING, plan="learned.npz"), spring_plan)
    assert replayed == pytest.approx(min(first), abs=1e-3)
    assert replayed < 0.01 < 0.2 < first[0]
    assert dmctrl.learn(SPRING, "learned.npz", "again.npz", trials=1)["errors"] == pytest.approx([replayed], rel=1e-3)


def test_a_known_load_does_not_mislead_the_fit():
    rig = dmctrl.load_rig(SPRING, {"loads.fan": {"point": "mass", "tone": 2.6, "amplitude": 2}})
    errors = dmctrl.learn(rig, dmctrl.plan(rig), "learned.npz", trials=2)["errors"]
    assert errors[1] < 0.01 < 0.2 < errors[0]


def test_a_crane_with_a_heavier_trolley_learns_its_move():
    plan, rig = dmctrl.plan(CRANE), dmctrl.load_rig(CRANE)
    errors = dmctrl.learn(rig, plan, "learned.npz", trials=2)["errors"]
    assert errors[1] < 0.01 < 0.1 < errors[0]
    heavier = dmctrl.load_rig(CRANE, {"model.parameters.M": 2.8, "sim": None})
    motion = dmctrl.simulate(heavier, forces=dmctrl.load_plan("learned.npz").force[1:-1])
    assert motion.points["T"][-1] == pytest.approx([0.5, -0.6], abs=5e-3)


@pytest.mark.parametrize("key", ["limit", "slew", "rms_limit"])
def test_the_forces_stay_within_a_limit_that_the_stiffer_rig_would_pass(spring_plan, key):
    def need(plan):
        force = plan.force[:, 0]
        return {"limit": max(abs(force)), "slew": max(abs(np.diff(force))) / 0.005, "rms_limit": force.std(mean=0)}[key]

    limit = 1.1 * need(spring_plan)
    rig = dmctrl.load_rig(SPRING, {f"actuators.coil.{key}": limit})
    errors = dmctrl.learn(rig, spring_plan, "learned.npz", trials=2)["errors"]
    assert 0.9 * limit < need(dmctrl.load_plan("learned.npz")) <= limit * (1 + 1e-9)
    assert min(errors) < 0.7 * errors[0]


def test_a_limit_on_the_motion_holds_where_the_wanted_readings_pass_it(spring_plan):
    plant = dmctrl.load_rig(SPRING, {"limits.travel": {"point": "mass", "max": 0.011}}).plant
    stiffer = dmctrl.load_rig(SPRING, {"model.parameters.hertz": 2.3, "sim": None})

    def readings(forces):
        q = dmctrl.simulate(stiffer, forces=forces).q
        return (q[1:] + q[:-1]) / 2

    trial = Trial(forces := spring_plan.force[1:-1], readings(forces))
    model = trial_fit(plant, plant.initial_state, on_grid=True).fitted([trial])
    assert readings(next_forces(plant, model, [trial], trial, 2 * trial.readings, 1.0)).max() == pytest.approx(
        0.011, 0.01
    )


def test_a_fault_in_a_later_trial_exits_with_4_and_keeps_the_best_plan(spring_plan):
    """A weak coil falls short of the trip level at first, and reaches it once it follows the plan."""
    Path("rig.yaml").write_text(yaml.safe_dump(SPRING | {"sim": {"actuators": {"coil": {"gain": 0.7}}}}))
    spring_plan.save("plan.npz")
    done = cli(
        "learn",
        "rig.yaml",
        "--plan",
        "plan.npz",
        "-o",
        "best.npz",
        "--set",
        f"sensors.eye.trip={0.97 * spring_plan.q.max()}",
        "--json",
    )
    result = json.loads(done.stdout)
    assert (done.returncode, len(result["errors"]), result["best_trial"]) == (4, 1, 1)
    assert "trip" in done.stderr
    np.testing.assert_array_equal(dmctrl.load_plan("best.npz").force, spring_plan.force)


def test_an_interruption_keeps_the_best_plan(spring_plan):
    def interrupt(share):
        if share > 0.3:
            raise KeyboardInterrupt

    seen = []
    with pytest.raises(KeyboardInterrupt):
        dmctrl.learn(SPRING, spring_plan, "best.npz", progress=interrupt, watch=seen.append)
    assert (seen[-1]["stop_reason"], seen[-1]["best_trial"]) == ("interrupted", 2)
    assert dmctrl.learn(SPRING, "best.npz", "again.npz", trials=1)["errors"][0] < 0.02


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({}, {"trials": 0}, "1 to 100"),
        ({}, {"output": "notes.txt"}, "would be lost"),
        ({"sensors": None}, {}, "no 'sensors' section"),
        ({"sensors.eye.range": 0.005}, {}, "past its range"),
        ({"plan.target": None}, {}, "moves no sensor"),
        ({"initial.displacement.mass": 0.005}, {"port": "absent"}, "Give control.trigger"),
        ({"loads.fan": {"point": "mass", "tone": 3, "amplitude": 1}}, {"port": "absent"}, "driven: true"),
        ({}, {"port": "absent", "settle": "excite"}, "does not bring a rig to rest"),
        ({}, {"port": "absent", "settle": "none"}, "absent"),
    ],
)
def test_what_cannot_be_learned_is_refused_and_leaves_no_file(keys, options, message):
    Path("notes.txt").write_text("mine")
    rig = dmctrl.load_rig(SPRING, keys)
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.learn(rig, dmctrl.plan(rig), **{"output": "learned.npz"} | options)
    assert [path.name for path in Path().iterdir()] == ["notes.txt"]


def test_a_rig_that_topples_is_not_replayed():
    with pytest.raises(dmctrl.InputError, match="topple"):
        dmctrl.learn(upright := dmctrl.load_rig(CRANE, {"model.gravity": [0, 9.81]}), dmctrl.plan(upright), "x.npz")
