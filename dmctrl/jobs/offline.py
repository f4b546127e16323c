"""The jobs that need no device: free motion, and planning."""

import logging
import time

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.core.errors import InputError
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.models.field.model import FieldRig
from dmctrl.models.multibody.model import LinkageRig
from dmctrl.planning import motions, posing, solving
from dmctrl.planning.shortest import shortest
from dmctrl.planning.trajectory import Plan, Trajectory, load_plan
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig

NEEDS_FEEDBACK = "a mode of this model grows, so replayed forces will leave the planned motion. Track the plan by MPC."
_logger = logging.getLogger("dmctrl")


def check_duration(duration: float | None) -> None:
    if duration is not None and not 0 < duration <= 1e9:
        raise InputError(f"the duration is {duration}. Give a positive, finite number of seconds, up to 1e9.")


def step_count(rig: Rig, duration: float | None) -> int:
    check_duration(duration)
    if duration is not None:
        return max(round(duration / rig.model.step_s), 1) + 1
    if rig.file.plan is None:
        raise rig.source.error((), "it has no 'plan' section to take the length from. Pass --duration.")
    return rig.file.plan.steps


def simulate(rig: RigLike, duration: float | None = None, *, progress: Progress = no_progress) -> Trajectory:
    """The model's free motion from `initial`, for `duration` seconds or else for `plan.steps` steps."""
    rig = load_rig(rig)
    steps = step_count(rig, duration)
    with rig.source.blaming():
        motions.check_size(rig, steps)
    with threadpool_limits(1):
        if isinstance(rig, LinkageRig) and rig.file.model.integrator != "variational":
            return Trajectory(**motions.by_a_classic_method(rig, steps, progress))
        forces = np.zeros((max(steps - 1 - len(rig.start.levels), 0), len(rig.actuators)))
        states = rig.system.rollout(rig.system.settled(rig.start.motion), forces, rig.start.t, progress)
        return Trajectory(**motions.stored(rig, states, forces))


def plan(rig: RigLike, *, start_from: Plan | StrPath | None = None, progress: Progress = no_progress) -> Plan:
    """The forces that minimise `plan.cost` within every limit. Raises NoSolutionError if none is found.

    `start_from` is an earlier plan on the same grid, from which the search on a nonlinear model begins.
    """
    rig = load_rig(rig)
    section = rig.file.plan
    if section is None:
        raise rig.source.error((), "it has no 'plan' section. Add one, such as plan: {steps: 300, settle_step: 200}.")
    if not rig.actuators:
        raise rig.source.error((), "it has no 'actuators' section, so there is nothing to plan. Add an actuator.")
    earlier = start_from if start_from is None or isinstance(start_from, Plan) else load_plan(start_from)
    with rig.source.blaming("plan", "steps"):
        motions.check_size(rig, section.steps)
    with threadpool_limits(1):  # on products this small, numpy's and SciPy's threads mostly wait for each other
        began = time.perf_counter()
        posed = posing.pose(rig, section)
        guess = posing.guess(rig, posed.problem, earlier)
        warnings = [NEEDS_FEEDBACK] * bool(rig.modes.growth)
        if isinstance(rig, FieldRig) and not section.minimum_time:
            warnings[:0] = posing.settle_warnings(rig, posed.settle_step)
        for warning in warnings:
            _logger.warning(warning)
        if section.minimum_time:
            posed, solved = shortest(rig, section, guess, progress)
        else:
            solved = solving.solve(rig, posed.problem, "steps", guess, progress)
        (problem, settle_step, target), (result, reduction, doubts) = posed, solved
        for warning in doubts:
            _logger.warning(warning)
        seconds = time.perf_counter() - began
    held = problem.held(result.motion.moves)
    fields = motions.stored(rig, result.motion.states, held)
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
    return Plan(**fields, force=force, target=rig.shown(target).reshape(fields["U"].shape))
