"""The jobs that need no device: free motion, and planning."""

import math
import time
from typing import Any

import numpy as np

from dmctrl.errors import InputError
from dmctrl.planning import planner
from dmctrl.planning.trajectory import Plan, Trajectory
from dmctrl.rig.rig import Rig
from dmctrl.types import Array, Progress, no_progress

MAX_VALUES = 25_000_000  # steps x nodes; about 1.5 GB while it is computed
MAX_STEPS = 2_000_000
_DEFAULT_SETTLED_WEIGHT = 1000  # b over a, as in the paper


def check_duration(duration: float | None) -> None:
    if duration is not None and not 0 < duration <= 1e9:
        raise InputError(f"the duration is {duration}. Give a positive, finite number of seconds, up to 1e9.")


def require_linear(rig: Rig, job: str) -> None:
    if not rig.system.is_linear:
        raise rig.source.error(
            ("model", "lagrangian"),
            f"{job} needs a linear model, and this density is not quadratic. Remove the higher terms; "
            "'simulate' and the controller 'none' take it as it is.",
        )


def simulate(rig: Rig, duration: float | None = None, *, progress: Progress = no_progress) -> Trajectory:
    """The model's free motion from `initial`, for `duration` seconds or else for `plan.steps` steps."""
    check_duration(duration)
    if duration is not None:
        steps = max(round(duration / rig.model.step_s), 1) + 1
    elif rig.file.plan is not None:
        steps = rig.file.plan.steps
    else:
        raise rig.source.error((), "it has no 'plan' section to take the length from. Pass --duration.")
    with rig.source.blaming():
        _check_size(rig, steps)
    return Trajectory(**_motion(rig, np.zeros((steps, len(rig.actuators))), progress))


def plan(rig: Rig, *, progress: Progress = no_progress) -> Plan:
    """The forces that minimise `plan.cost` within the actuators' limits. Raises NoSolutionError if none is found."""
    section = rig.file.plan
    if section is None:
        raise rig.source.error((), "it has no 'plan' section. Add one, such as plan: {steps: 300, settle_step: 200}.")
    if not rig.actuators:
        raise rig.source.error((), "it has no 'actuators' section, so there is nothing to plan. Add an actuator.")
    require_linear(rig, "planning")
    weights = section.cost
    problem = planner.Problem(
        rig.system,
        rig.start,
        rig.first_level,
        section.steps,
        section.settle_step or math.ceil(2 * section.steps / 3),
        planner.DisplacementCost(
            weights.a, _DEFAULT_SETTLED_WEIGHT * weights.a if weights.b is None else weights.b, weights.c
        ),
        rig.limits,
        rig.steps_per_period,
    )
    with rig.source.blaming("plan", "steps"):
        _check_size(rig, section.steps)
        began = time.perf_counter()
        optimum = planner.solve(problem, progress)
        seconds = time.perf_counter() - began
    fields = _motion(rig, optimum.force, no_progress)
    fields["meta"] |= {
        "cost": optimum.cost,
        "settle_step": problem.settle_step,
        "iterations": 1,  # a linear model needs one QP
        "qp_iterations": optimum.qp_iterations,
        "solve_seconds": seconds,
    }
    return Plan(**fields, force=optimum.force)


def _check_size(rig: Rig, steps: int) -> None:
    most = min(MAX_STEPS, MAX_VALUES // rig.model.grid.nodes)
    if steps > most:
        raise InputError(f"{steps:,} steps is past the limit of {most:,} on this grid. Use fewer steps or nodes.")


def _motion(rig: Rig, force: Array, progress: Progress) -> dict[str, Any]:
    """A Trajectory's fields. It steps once past K, for the energy between K and K + 1."""
    states = rig.system.rollout(rig.start, force[1:], progress)
    q = np.vstack([rig.first_level, states[:-1] @ rig.system.coordinate_map.T])
    grid = rig.model.grid
    return {
        "t": rig.model.step_s * np.arange(len(q)),
        "q": q,
        "energy": np.array([rig.system.energy(state) for state in states]),
        "x": grid.x,
        "U": grid.with_ends(q),
        "meta": rig.meta() | {"coordinates": grid.coordinate_names},
    }
