"""The jobs that need no device: free motion, and planning."""

import logging
import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.errors import InputError, NoSolutionError
from dmctrl.mechanics.stability import StepLimit
from dmctrl.planning.trajectory import Plan, Trajectory, load_plan
from dmctrl.rig import plan_problem, plan_solving
from dmctrl.rig.rig import Rig
from dmctrl.types import Array, Progress, StrPath, no_progress

MAX_VALUES = 25_000_000  # steps x nodes; about 1.5 GB while it is computed
MAX_STEPS = 2_000_000
_STABILITY_CHECKS = 24
_ENERGY_BLOCK_VALUES = 1_000_000
NEEDS_FEEDBACK = "a mode of this model grows, so replayed forces will leave the planned motion. Track the plan by MPC."
_logger = logging.getLogger("dmctrl")


def check_duration(duration: float | None) -> None:
    if duration is not None and not 0 < duration <= 1e9:
        raise InputError(f"the duration is {duration}. Give a positive, finite number of seconds, up to 1e9.")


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
    forces = np.zeros((max(steps - 1 - len(rig.start.levels), 0), len(rig.actuators)))
    states = rig.system.rollout(rig.system.settled(rig.start.motion), forces, rig.start.t, progress)
    return Trajectory(**_motion(rig, states, forces))


def plan(rig: Rig, *, start_from: Plan | StrPath | None = None, progress: Progress = no_progress) -> Plan:
    """The forces that minimise `plan.cost` within every limit. Raises NoSolutionError if none is found.

    `start_from` is an earlier plan on the same grid, from which the search on a nonlinear model begins.
    """
    section = rig.file.plan
    if section is None:
        raise rig.source.error((), "it has no 'plan' section. Add one, such as plan: {steps: 300, settle_step: 200}.")
    if not rig.actuators:
        raise rig.source.error((), "it has no 'actuators' section, so there is nothing to plan. Add an actuator.")
    earlier = start_from if start_from is None or isinstance(start_from, Plan) else load_plan(start_from)
    with rig.source.blaming("plan", "steps"):
        _check_size(rig, section.steps)
    with threadpool_limits(1):  # on products this small, numpy's and SciPy's threads mostly wait for each other
        began = time.perf_counter()
        problem, settle_step, target = plan_problem.pose(rig, section)
        guess = None if earlier is None else plan_problem.guess(rig, problem, earlier)
        for warning in (
            warnings := plan_problem.settle_warnings(rig, settle_step) + [NEEDS_FEEDBACK] * bool(rig.modes.growth)
        ):
            _logger.warning(warning)
        result, reduction, doubts = plan_solving.solve(rig, problem, "steps", guess, section.max_iterations, progress)
        for warning in doubts:
            _logger.warning(warning)
        seconds = time.perf_counter() - began
    held = problem.held(result.motion.moves)
    fields = _motion(rig, result.motion.states, held)
    fields["meta"] |= {
        "cost": problem.value(result.motion),
        "settle_step": settle_step,
        "iterations": len(result.report),
        "convergence": [line._asdict() for line in result.report],
        "qp_iterations": result.qp_iterations,
        "solve_seconds": seconds,
        "reduction": reduction,
        "warnings": warnings + doubts,
    }
    force = np.pad(held, ((len(rig.start.levels), 1), (0, 0)))
    return Plan(**fields, force=force, target=rig.model.grid.with_ends(target).reshape(fields["U"].shape))


def _check_size(rig: Rig, steps: int) -> None:
    most = min(MAX_STEPS, MAX_VALUES // rig.model.grid.free.size)
    if steps > most:
        raise InputError(f"{steps:,} steps is past the limit of {most:,} on this grid. Use fewer steps or nodes.")


def _motion(rig: Rig, states: Array, forces: Array) -> dict[str, Any]:
    """A Trajectory's fields, from the states up to step K. It steps once more, for the energy between K and K + 1."""
    system, grid, h = rig.system, rig.model.grid, rig.model.step_s
    q = np.vstack([rig.start.levels, states @ system.coordinate_map.T])
    times = rig.start.t + h * np.arange(len(states) + 1)
    forces = np.pad(forces, ((0, 1), (0, 0)))
    states = np.vstack([states, system.rollout(states[-1], forces[-1:], times[-2])[1]])
    rows = max(_ENERGY_BLOCK_VALUES // system.state_size, 1)
    energy = np.concatenate(
        [system.energy(states[at : at + rows], times[at : at + rows]) for at in range(0, len(states), rows)]
    )
    if not (finite := np.isfinite(energy)).all():
        raise system.overflow(times[finite.argmin()])
    _check_stable_throughout(rig, q)
    flows = np.vstack(
        [
            system.flows(states[at : at + rows + 1], forces[at : at + rows], times[at])
            for at in range(0, len(forces), rows)
        ]
    )
    return {
        "t": h * np.arange(len(q)),
        "q": q,
        "energy": np.pad(energy, (len(q) - len(energy), 0), mode="edge"),
        "energy_flows": np.pad(flows.cumsum(axis=0), ((len(q) - len(flows), 0), (0, 1))),
        **grid.positions,
        "U": grid.with_ends(q).reshape(len(q), *grid.shape),
        "meta": rig.meta() | {"coordinates": grid.coordinate_names},
    }


def _check_stable_throughout(rig: Rig, q: Array) -> None:
    """A model that stiffens, with its motion or with time, can pass the scheme's limit without overflowing."""
    structure, h = rig.structure, rig.model.step_s
    if structure.is_linear or structure.levels.reach > 1:
        return
    for step in np.unique(np.linspace(0, len(q) - 1, _STABILITY_CHECKS).astype(int)).tolist():
        if not StepLimit(structure, q[step], step * h).has_positive_energy(h * (1 - 1e-9)):
            raise NoSolutionError(
                f"by t = {step * h:.6g} s the model has stiffened past the stability limit of model.step, so the "
                "motion is wrong from there on. Use a smaller step, or scheme: midpoint."
            )
