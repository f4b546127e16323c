"""Whether a plan may be played on a rig. It is never clipped or resampled to make it fit."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.types import Array
from dmctrl.core.values import tables_in
from dmctrl.planning import known_loads
from dmctrl.planning.options import PlanOptions
from dmctrl.planning.posing import target_levels
from dmctrl.planning.trajectory import Plan
from dmctrl.planning.within_limits import TOLERANCE
from dmctrl.plant.plant import Plant

_ROUND_OFF = 1 + 1e-9
_SAME_TARGET = 1e-6  # of its size
_FIX = "Plan again from this rig with 'dmctrl plan'."
_RMS_FIX = "The planner does not know that limit: plan again with a larger plan.cost.c or a lower limit."


class Course(NamedTuple):
    """What a run plays or tracks."""

    plan: Plan
    forces: Array  # periods x actuators
    start: Array  # the model's state at sample 0
    lead_in: int = 0  # periods of preparation before the plan's own


def course_of(plan: Plan, plant: Plant, section: PlanOptions | None) -> Course:
    """Raises InputError unless it is for this plant and within its limits. With no `section`, any target fits."""
    forces, stencil = _forces_by_period(plan, plant), plant.structure.stencil
    if section is not None and not _has_target_of(plan, plant, section):
        theirs, ours = (quoted(target) if target else "rest" for target in (_stored_target(plan), plant.target))
        change = "its table has changed since" if theirs == ours else f"{theirs}, where the rig has {ours}"
        raise InputError(f"the plan was made for another plan.target: {change}. {_FIX}")
    plant.check_loads(plan.t[-1])
    loads = known_loads.as_json(plant, len(plan.t) - 1 - len(plant.start.levels))
    if changes := known_loads.differences(plan.meta.get("loads", []), loads):
        raise InputError(
            f"the plan was made under other loads: {changes}. {_FIX} For the simulator alone, use sim.loads."
        )
    check_forces(forces, plant)
    states = plant.states_of(plan.q)
    limited = (plant.state_limits.rows @ states.T).T
    if breach := plant.state_limits.breach(limited, plan.t[stencil.reach :][: len(states)], 2 * TOLERANCE):
        raise InputError(f"the plan passes {breach}. {_FIX}")
    return Course(plan, forces, plant.system.settled(stencil.state_of(plan.q[: stencil.blocks])))


def _forces_by_period(plan: Plan, plant: Plant) -> Array:
    ours = plant.meta()
    if plan.meta["model_hash"] != ours["model_hash"] or plan.q.shape[1] != plant.structure.coordinate_count:
        changes = _differences(plan.meta["model"], ours["model"])
        raise InputError(f"the plan was made for another model: {changes}. {_FIX}")
    if (planned := _actuators(plan.meta)) != (present := _actuators(ours)):
        raise InputError(f"the plan was made for other actuators: {planned}, where the rig has {present}. {_FIX}")
    if not math.isclose(plan.meta["period"], plant.period, rel_tol=1e-9):
        raise InputError(
            f"the plan was made for a period of {plan.meta['period']:g} s, and the rig's is {plant.period:g} s. {_FIX}"
        )
    steps = plan.force[len(plant.start.levels) : -1]
    forces = steps[:: plant.steps_per_period]
    if not (len(steps) and np.array_equal(np.repeat(forces, plant.steps_per_period, axis=0)[: len(steps)], steps)):
        raise InputError(f"the plan does not hold one force for each period. {_FIX}")
    return forces


def _stored_target(plan: Plan) -> Any:
    section = plan.meta["rig"].get("plan")
    return section.get("target") if isinstance(section, dict) else None


def _has_target_of(plan: Plan, plant: Plant, section: PlanOptions) -> bool:
    """By value, so that a target may be respelt and its table moved."""
    theirs, ours = _stored_target(plan), plant.target
    if theirs == ours and not tables_in(ours):
        return True
    levels = target_levels(plant, section, len(plan.t))
    pairs = [(plant.model.shown(levels).reshape(plan.target.shape), plan.target)]
    if plan.x is not None and not tables_in(theirs):  # the file holds the values of the first field only
        pairs.append((levels, target_levels(plant, section.model_copy(update={"target": theirs}), len(plan.t))))
    return all(np.abs(new - old).max() <= _SAME_TARGET * np.abs([new, old]).max() for new, old in pairs)


def check_forces(forces: Array, plant: Plant, what_needs: str = "the plan") -> None:
    changes = np.diff(forces, axis=0, prepend=0, append=0)
    for what, unit, values, limits in (
        ("limit", "", forces, plant.limits.force),
        ("slew limit", "/s", changes / plant.period, plant.limits.change / plant.period),
        ("rms_limit", " rms", plant.running_rms(forces), plant.rms_limits),
    ):
        peaks = np.abs(values).max(axis=0)
        for (name, actuator), needed, limit in zip(plant.actuators.items(), peaks, limits, strict=True):
            if needed > limit * _ROUND_OFF:
                raise InputError(
                    f"{what_needs} needs {needed:.6g} {actuator.unit}{unit} from actuator '{name}', past its present "
                    f"{what} of {limit:g} {actuator.unit}{unit}. {_RMS_FIX if what == 'rms_limit' else _FIX}"
                )


def starts_alike(plan: Plan, plant: Plant) -> bool:
    levels = np.vstack([plant.start.levels, plant.structure.coordinate_map @ plant.start.motion])
    return bool(np.abs(plan.q[: len(levels)] - levels).max() <= 1e-9 * np.abs(levels).max())


def _differences(theirs: dict[str, Any], ours: dict[str, Any]) -> str:
    keys = [key for key in ours | theirs if theirs.get(key) != ours.get(key)]
    named = (
        f"{key} is {theirs.get(key, 'absent')} in the plan and {ours.get(key, 'absent')} in the rig" for key in keys
    )
    return "; ".join(named) or "its hash differs"


def _actuators(meta: dict[str, Any]) -> str:
    """All that a plan depends on. Calibration is not part of it: a plan is in true newtons."""
    return ", ".join(map(_actuator, meta["actuators"])) or "none"


def _actuator(entry: dict[str, Any]) -> str:
    return _placed(entry) + (f" with {json.dumps(entry['dynamics'], sort_keys=True)}" if "dynamics" in entry else "")


def _placed(entry: dict[str, Any]) -> str:
    if "on" in entry:
        where = " + ".join(f"{share:.9g} {name}".removeprefix("1 ") for name, share in entry["on"].items())
        return f"'{entry['name']}' on {where}" + (f" ({entry['bandwidth']:.9g} Hz)" if entry["bandwidth"] else "")
    details = [
        f"{entry['kind']} on {entry['field']}" * ((entry["kind"], entry["field"]) != ("force", "u")),
        f"{_metres(entry['width'])} wide" if np.any(entry["width"]) else "",
        f"{entry['bandwidth']:.9g} Hz" if entry["bandwidth"] else "",
        f"scale {entry['scale']:.9g}" if "scale" in entry else "",
    ]
    return f"'{entry['name']}' at {_metres(entry['at'])}" + "".join(f" ({detail})" for detail in details if detail)


def _metres(by_axis: float | list[float]) -> str:
    return " by ".join(f"{value:.9g}" for value in np.ravel(by_axis)) + " m"
