"""MPC keeps a limit that can be kept, and one that cannot draws no full force."""

import numpy as np
import pytest

import dmctrl
from helpers import applied, column, linkage_rig

PREDICTIONS = pytest.mark.parametrize("prediction", ["linear", "nonlinear"])


def crane(prediction, limit=None, goal=0.5, motor=None):
    """A trolley with a hanging load. It starts at 0, and its motor gives 10 N."""
    model = {
        "gravity": [0, -9.81],
        "points": {"O": [0, 0], "C": [0, 0], "T": [0, -0.6]},
        "vectors": {"rail": [1, 0]},
        "ground": ["O", "rail"],
        "bodies": {
            "trolley": {"points": ["C"], "vectors": ["rail"], "mass": 2},
            "load": {"points": ["C", "T"], "mass": 0.5, "centre": [0, -0.6], "inertia": 1e-6},
        },
        "joints": {
            "slide": {"type": "prismatic", "bodies": ["ground", "trolley"], "point": ["O", "C"], "axis": "rail"},
            "swing": {"type": "revolute", "bodies": ["trolley", "load"], "point": "C"},
        },
    }
    return linkage_rig(
        model,
        0.02,
        actuators={"motor": {"joint": "slide", "limit": 10, **(motor or {})}},
        sensors={"x": {"joint": "slide", "range": 1}, "swing": {"joint": "swing", "range": 1}},
        control={"horizon": 25, "cost": {"type": "energy"}, "prediction": prediction, "pose": {"slide": goal}},
        limits={"stop": limit},
    )


@PREDICTIONS
@pytest.mark.parametrize("stop", [0.52, 0.4])
def test_a_crane_that_starts_far_from_its_pose_keeps_a_limit_on_the_way(prediction, stop):
    free, limited = (
        column(dmctrl.run_lockstep(crane(prediction, limit), duration=2.5), "slide").max()
        for limit in (None, {"joint": "slide", "max": stop})
    )
    assert free > 0.535
    assert limited == pytest.approx(stop, abs=3e-3)


@PREDICTIONS
@pytest.mark.parametrize(
    "limit", [{"joint": "swing", "min": 0.6}, {"point": "T", "direction": [0, 1], "max": -0.7}], ids=["swing", "rope"]
)
def test_a_limit_that_no_steady_force_keeps_is_left_out(prediction, limit):
    rig = crane(prediction, limit, goal=0.1)
    log = dmctrl.run_lockstep(rig, duration=3)
    assert np.abs(applied(log)).max() < 5
    assert column(log, "slide")[-1] == pytest.approx(0.1, abs=5e-3)
    assert any("the limit 'stop'" in warning for warning in dmctrl.check(rig)["warnings"])


@PREDICTIONS
@pytest.mark.parametrize("motor", [{}, {"slew": 50}], ids=["free", "slew"])
def test_a_limit_that_the_rig_starts_past_is_regained_with_half_the_force(prediction, motor):
    log = dmctrl.run_lockstep(crane(prediction, {"joint": "slide", "max": -0.2}, 0, motor), duration=2)
    slide = column(log, "slide")
    assert np.abs(applied(log)[slide[:-1] > -0.12]).max() == pytest.approx(5, abs=0.01)
    assert applied(log).min() == pytest.approx(-5, abs=0.01)
    assert (slide[-1], log.result["failed_solves"]) == (pytest.approx(-0.2, abs=5e-3), 0)


def test_a_limit_on_a_string_is_left_out_only_past_what_the_actuator_holds():
    """A force f in the middle of a string of length 1 and tension 10 holds it at f / 40."""
    keys = {
        "model.grid.nodes": 11,
        "actuators": {"coil": {"at": 0.5, "limit": 0.02}},
        "control": {"observer": "exact", "cost": {"type": "energy"}, "period": 1e-3},
    }
    for share, is_left_out in ((0.85, False), (0.95, True)):
        rig = dmctrl.load_rig("lab_string", keys | {"limits.floor": {"at": 0.5, "min": share * 0.02 / 40}})
        assert any("leaves it out" in warning for warning in dmctrl.check(rig)["warnings"]) == is_left_out
