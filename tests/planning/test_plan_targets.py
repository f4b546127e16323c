"""A plan runs only on a rig that still asks for the target that it was made for."""

from pathlib import Path

import pytest

import dmctrl

STORED = Path(__file__).parents[1] / "fixtures"
STRING = STORED / "rig-1.yaml"


def replay(rig, plan, keys):
    return dmctrl.run_lockstep(dmctrl.load_rig(rig, keys), "replay", plan=plan).result["stop_reason"]


@pytest.mark.parametrize(
    ("rig", "name", "target"),
    [(STRING, "plan-1.npz", "0.001*x"), (STORED / "linkage-1.yaml", "linkage-plan-1.npz", {"shoulder": 0.123})],
)
def test_a_stored_plan_is_refused_for_another_target(rig, name, target):
    with pytest.raises(dmctrl.InputError, match=f"{name}: the plan was made for another plan.target: .*Plan again"):
        replay(rig, STORED / name, {"plan.target": target})


def test_a_target_counts_by_its_value():
    plan = dmctrl.plan(dmctrl.load_rig(STRING, {"plan.target": "0.001*x"}))
    for keys in ({"plan.target": "x/1000"}, {"plan": None}, {"plan.target": "0.001*x", "plan.cost.c": 3}):
        assert replay(STRING, plan, keys) == "completed"
    for target in ("0.00101*x", None):
        with pytest.raises(dmctrl.InputError, match=r"another plan\.target: '0\.001\*x', where the rig has"):
            replay(STRING, plan, {"plan.target": target})


def test_a_targets_table_may_move_but_not_change():
    Path("goal.csv").write_text("x,u (mm)\n0.4,1\n")
    plan = dmctrl.plan(dmctrl.load_rig(STRING, {"plan.target": "goal.csv"}))
    Path("goal.csv").rename("moved.csv")
    assert replay(STRING, plan, {"plan.target": "moved.csv"}) == "completed"
    Path("goal.csv").write_text("x,u (mm)\n0.4,2\n")
    with pytest.raises(dmctrl.InputError, match="its table has changed"):
        replay(STRING, plan, {"plan.target": "goal.csv"})


def test_a_second_fields_target_counts_too():
    keys = {"model.grid.nodes": 6, "plan": {"steps": 20}}
    plan = dmctrl.plan(dmctrl.load_rig("timoshenko", keys))
    with pytest.raises(dmctrl.InputError, match=r"another plan\.target"):
        replay("timoshenko", plan, keys | {"plan.target": {"phi": "0.001*x"}})
