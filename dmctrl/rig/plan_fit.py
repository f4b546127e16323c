"""Whether a plan may be played on a rig. It is never clipped or resampled to make it fit."""

import math
from typing import Any

import numpy as np

from dmctrl.errors import InputError
from dmctrl.planning.trajectory import Plan
from dmctrl.rig.rig import Rig
from dmctrl.types import Array

_ROUND_OFF = 1 + 1e-9
_MEND = "Plan again from this rig with 'dmctrl plan'."
_RMS_MEND = "The planner does not know that limit: plan again with a larger plan.cost.c or a lower limit."


def forces_by_period(plan: Plan, rig: Rig) -> Array:
    """periods x actuators (N). Raises InputError unless the plan was made for this rig and is within its limits."""
    ours = rig.meta()
    if plan.meta["model_hash"] != ours["model_hash"] or plan.q.shape[1] != len(rig.first_level):
        raise InputError(
            f"the plan was made for another model: {_differences(plan.meta['model'], ours['model'])}. {_MEND}"
        )
    if (theirs := _actuators(plan.meta)) != _actuators(ours):
        raise InputError(
            f"the plan was made for other actuators: {theirs}, where the rig has {_actuators(ours)}. {_MEND}"
        )
    if not math.isclose(plan.meta["period"], rig.period_s, rel_tol=1e-9):
        raise InputError(
            f"the plan was made for a period of {plan.meta['period']:g} s, and the rig's is {rig.period_s:g} s. {_MEND}"
        )
    steps = plan.force[1:-1]
    forces = steps[:: rig.steps_per_period]
    if not (len(steps) and np.array_equal(np.repeat(forces, rig.steps_per_period, axis=0)[: len(steps)], steps)):
        raise InputError(f"the plan does not hold one force for each period. {_MEND}")
    changes = np.diff(forces, axis=0, prepend=0, append=0)
    heat = np.cumsum(forces**2, axis=0)
    heat[rig.rms_window :] -= heat[: -rig.rms_window].copy()
    for what, unit, values, limits in (
        ("limit", "N", forces, rig.limits.force),
        ("slew limit", "N/s", changes / rig.period_s, rig.limits.change / rig.period_s),
        ("rms_limit", "N rms", np.sqrt(np.abs(heat) / rig.rms_window), rig.rms_limits),
    ):
        for name, needed, limit in zip(rig.actuators, np.abs(values).max(axis=0), limits, strict=True):
            if needed > limit * _ROUND_OFF:
                raise InputError(
                    f"the plan needs {needed:.6g} {unit} from actuator '{name}', past its present {what} of "
                    f"{limit:g} {unit}. {_RMS_MEND if what == 'rms_limit' else _MEND}"
                )
    return forces


def starts_alike(plan: Plan, rig: Rig) -> bool:
    levels = np.array([rig.first_level, rig.system.coordinate_map @ rig.start])
    return bool(np.abs(plan.q[:2] - levels).max() <= 1e-9 * np.abs(levels).max())


def _differences(theirs: dict[str, Any], ours: dict[str, Any]) -> str:
    keys = [key for key in ours | theirs if theirs.get(key) != ours.get(key)]
    named = (
        f"{key} is {theirs.get(key, 'absent')} in the plan and {ours.get(key, 'absent')} in the rig" for key in keys
    )
    return "; ".join(named) or "its hash differs"


def _actuators(meta: dict[str, Any]) -> str:
    """All that a plan depends on. Calibration is not part of it: a plan is in true newtons."""
    return (
        ", ".join(
            f"'{each['name']}' at {each['at']:.9g} m" + (f" ({each['bandwidth']:.9g} Hz)" if each["bandwidth"] else "")
            for each in meta["actuators"]
        )
        or "none"
    )
