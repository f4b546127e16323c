"""Whether a plan may be played on a rig. It is never clipped or resampled to make it fit."""

import math
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.types import Array
from dmctrl.core.values import ByName, tables_in
from dmctrl.planning.posing import target_levels
from dmctrl.planning.trajectory import Plan
from dmctrl.planning.within_limits import TOLERANCE
from dmctrl.rigfile.rig import Rig

_ROUND_OFF = 1 + 1e-9
_SAME_TARGET = 1e-6  # of its size
_MEND = "Plan again from this rig with 'dmctrl plan'."
_RMS_MEND = "The planner does not know that limit: plan again with a larger plan.cost.c or a lower limit."


class Course(NamedTuple):
    """What a run plays or tracks."""

    plan: Plan
    forces: Array  # periods x actuators
    start: Array  # the model's state at sample 0
    lead_in: int = 0  # periods of preparation before the plan's own


def course_of(plan: Plan, rig: Rig) -> Course:
    """Raises InputError unless the plan was made for this rig and is within its limits."""
    forces, levels = _forces_by_period(plan, rig), rig.structure.levels
    if not _has_target_of(plan, rig):
        theirs, ours = (quoted(target) if target else "rest" for target in (_stored_target(plan), _target(rig)))
        change = "its table has changed since" if theirs == ours else f"{theirs}, where the rig has {ours}"
        raise InputError(f"the plan was made for another plan.target: {change}. {_MEND}")
    check_forces(forces, rig)
    states = rig.states_of(plan.q)
    limited = (rig.state_limits.rows @ states.T).T
    if breach := rig.state_limits.breach(limited, plan.t[levels.reach :][: len(states)], 2 * TOLERANCE):
        raise InputError(f"the plan passes {breach}. {_MEND}")
    return Course(plan, forces, rig.system.settled(levels.state_of(plan.q[: levels.blocks])))


def _forces_by_period(plan: Plan, rig: Rig) -> Array:
    ours = rig.meta()
    if plan.meta["model_hash"] != ours["model_hash"] or plan.q.shape[1] != rig.structure.coordinate_count:
        raise InputError(
            f"the plan was made for another model: {_differences(plan.meta['model'], ours['model'])}. {_MEND}"
        )
    if (theirs := _actuators(plan.meta)) != _actuators(ours):
        raise InputError(
            f"the plan was made for other actuators: {theirs}, where the rig has {_actuators(ours)}. {_MEND}"
        )
    if not math.isclose(plan.meta["period"], rig.period, rel_tol=1e-9):
        raise InputError(
            f"the plan was made for a period of {plan.meta['period']:g} s, and the rig's is {rig.period:g} s. {_MEND}"
        )
    steps = plan.force[len(rig.start.levels) : -1]
    forces = steps[:: rig.steps_per_period]
    if not (len(steps) and np.array_equal(np.repeat(forces, rig.steps_per_period, axis=0)[: len(steps)], steps)):
        raise InputError(f"the plan does not hold one force for each period. {_MEND}")
    return forces


def _stored_target(plan: Plan) -> Any:
    section = plan.meta["rig"].get("plan")
    return section.get("target") if isinstance(section, dict) else None


def _target(rig: Rig) -> ByName | None:
    return rig.file.plan.target if rig.file.plan else None


def _has_target_of(plan: Plan, rig: Rig) -> bool:
    """By value, so that a target may be respelt and its table moved. A rig with no `plan` section asks for none."""
    theirs, ours = _stored_target(plan), _target(rig)
    if rig.file.plan is None or (theirs == ours and not tables_in(ours)):
        return True
    levels = target_levels(rig, rig.file.plan, len(plan.t))
    pairs = [(rig.shown(levels).reshape(plan.target.shape), plan.target)]
    if plan.x is not None and not tables_in(theirs):  # the file holds the values of the first field only
        pairs.append((levels, target_levels(rig, rig.file.plan.model_copy(update={"target": theirs}), len(plan.t))))
    return all(np.abs(new - old).max() <= _SAME_TARGET * np.abs([new, old]).max() for new, old in pairs)


def check_forces(forces: Array, rig: Rig, what_needs: str = "the plan") -> None:
    changes = np.diff(forces, axis=0, prepend=0, append=0)
    heat = np.cumsum(forces**2, axis=0)
    heat[rig.rms_window :] -= heat[: -rig.rms_window].copy()
    for what, unit, values, limits in (
        ("limit", "", forces, rig.limits.force),
        ("slew limit", "/s", changes / rig.period, rig.limits.change / rig.period),
        ("rms_limit", " rms", np.sqrt(np.abs(heat) / rig.rms_window), rig.rms_limits),
    ):
        for (name, each), needed, limit in zip(rig.actuators.items(), np.abs(values).max(axis=0), limits, strict=True):
            if needed > limit * _ROUND_OFF:
                raise InputError(
                    f"{what_needs} needs {needed:.6g} {each.unit}{unit} from actuator '{name}', past its present "
                    f"{what} of {limit:g} {each.unit}{unit}. {_RMS_MEND if what == 'rms_limit' else _MEND}"
                )


def starts_alike(plan: Plan, rig: Rig) -> bool:
    levels = np.vstack([rig.start.levels, rig.structure.coordinate_map @ rig.start.motion])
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
    if "on" in entry:
        where = " + ".join(f"{share:.9g} {name}".removeprefix("1 ") for name, share in entry["on"].items())
        return f"'{entry['name']}' on {where}" + (f" ({entry['bandwidth']:.9g} Hz)" if entry["bandwidth"] else "")
    details = [
        f"{entry['kind']} on {entry['field']}" * ((entry["kind"], entry["field"]) != ("force", "u")),
        f"{_metres(entry['width'])} wide" if np.any(entry["width"]) else "",
        f"{entry['bandwidth']:.9g} Hz" if entry["bandwidth"] else "",
    ]
    return f"'{entry['name']}' at {_metres(entry['at'])}" + "".join(f" ({each})" for each in details if each)


def _metres(by_axis: float | list[float]) -> str:
    return " by ".join(f"{each:.9g}" for each in np.ravel(by_axis)) + " m"
