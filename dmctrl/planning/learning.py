"""Norm-optimal iterative learning control: the next trial's forces, from an earlier trial and a model of the rig.

The model predicts only what a change in the forces does. Whatever else repeats from trial to trial is in the measured
error, and is learned with it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, sparse

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.planning import planner
from dmctrl.planning.course import Course
from dmctrl.planning.known_loads import KnownLoads
from dmctrl.planning.problem import Cost, Motion, Problem
from dmctrl.planning.trajectory import Plan
from dmctrl.plant.plant import Plant
from dmctrl.systems.limits import ForceLimits, StateLimits
from dmctrl.systems.system import System

_REACH = 10  # the forces may well grow to so many times their peak
_PENALTY = 1e-4  # on a change of that size, against an error the size of the motion
_LEAST_EFFORT = 1e-4  # of that penalty. The planner needs some weight on the forces themselves
_COOLING_ROUNDS, _COOLING = 10, 8.0
_BANDS, _FEWEST_LINES, _MARGIN = 30, 8, 1.5  # of a spectrum; and how far over the noise an error must be
_ITERATIONS = 50


class Trial(NamedTuple):
    forces: Array  # periods x actuators, as the device applied them
    readings: Array  # one row more: at the start of each period, and at the end


class TrialModel(NamedTuple):
    """A rig as its trials show it."""

    system: System
    start: Array
    steps_per_period: int
    force_map: sparse.csr_array  # the state to each actuator's true force
    gains: Array  # the system's inputs over the commanded forces
    state_limits: StateLimits
    loads: KnownLoads | None


def clipped(plant: Plant, readings: Array) -> NDArray[np.bool]:
    """Where each sensor is at the end of its range."""
    sensors = plant.calibrated_sensors
    middles, reaches = np.array([(sensor.middle, sensor.clips_at - 2 * sensor.quantum) for sensor in sensors]).T
    return np.abs(readings - middles) >= reaches


def planned_readings(plant: Plant, course: Course) -> Array:
    """What the sensors read at each sample if the rig moves as the plan says. A learned plan keeps its original's."""
    forces = planned_forces(course)
    system, hold, size = plant.loaded_system, plant.steps_per_period, plant.structure.state_size
    planned, states = plant.states_of(course.plan.q)[::hold, :size], np.tile(course.start, (len(forces) + 1, 1))
    for index, force in enumerate(forces):
        t, states[index, :size] = plant.start_time + index * plant.period, planned[index]
        inputs = plant.inputs(np.tile(force, (hold, 1)), t, known_only=True)
        states[index + 1] = system.rollout(states[index], inputs, t)[-1]
    return states @ system.sensor_map.T


def planned_forces(course: Course) -> Array:
    """Those that give its motion on the model. A learned plan has others, which give it on the rig."""
    if "learned" not in course.plan.meta:
        return course.forces
    try:
        forces = np.array(course.plan.meta["learned"]["planned_forces"], float)
    except (KeyError, TypeError, ValueError):
        forces = np.zeros(0)
    if forces.shape != course.forces.shape or not np.isfinite(forces).all():
        raise InputError("the plan's record of its learning is damaged. Plan again with 'dmctrl plan'.")
    return forces


def with_forces(course: Course, plant: Plant, forces: Array, **facts: Any) -> Plan:
    """The same motion under other forces. Its `meta` keeps those that give that motion on the model."""
    plan, known = course.plan, len(plant.start.levels)
    held = forces.repeat(plant.steps_per_period, axis=0)[: len(plan.t) - known - 1]
    planned = planned_forces(course)
    meta = plan.meta | {"learned": {"planned_forces": planned.tolist(), **facts}}
    return replace(plan, force=np.pad(held, ((known, 1), (0, 0))), meta=meta)


def next_forces(
    plant: Plant, model: TrialModel, trials: Sequence[Trial], trial: Trial, wanted: Array, caution: float
) -> Array:
    """From those of `trial`, they minimise the predicted error plus a penalty on the change, within every limit.

    The model was fitted to `trials`, and `caution` multiplies the penalty. Raises NoSolutionError if on this model the
    limits on the motion cannot be kept.
    """
    system, hold, gains, width = model.system, model.steps_per_period, model.gains, len(model.gains)
    moves, periods, on_motion = trial.forces * gains, len(trial.forces), plant.motion_sensors
    states, samples = _states(plant, model, trial), np.arange(periods + 1)
    readings = np.where(clipped(plant, trial.readings), states[::hold] @ system.sensor_map.T, trial.readings)
    errors = _wiener_filtered(plant, model, trials, wanted - readings)[:, on_motion]
    changes = np.column_stack([np.interp(np.arange(len(states)) / hold, samples, error) for error in errors.T])
    outputs = sparse.vstack([system.sensor_map[on_motion], model.force_map], "csr")
    target = states + changes @ np.linalg.pinv(outputs.toarray()).T[: on_motion.sum()]

    penalties = caution * _PENALTY / (_force_scales(plant, trial.forces) * gains) ** 2 / periods / hold
    on_errors = np.full(on_motion.sum(), 1 / np.mean(wanted[:, on_motion] ** 2) / periods / hold)
    weights = np.concatenate([on_errors, penalties])
    cost = Cost(outputs, sparse.diags_array(weights, format="csr"), _LEAST_EFFORT * penalties, 1.0, 1.0)
    limits = ForceLimits(plant.limits.force * np.abs(gains), plant.limits.change * np.abs(gains))
    timing = plant.start_time, periods * hold, hold
    problem = Problem(
        system, model.start, *timing, cost, target, limits, model.state_limits, np.zeros(width), model.loads
    )
    hotter = None
    for attempt in range(_COOLING_ROUNDS):  # the planner knows no rms limit, so a hot actuator's force is charged more
        solved = planner.solve(problem, Motion(moves, states), _ITERATIONS).motion.moves
        forces = plant.limits.enforce(solved / gains, np.zeros(width))
        if not (hot := _rms_share(plant, forces) > 1).any():
            return forces if hotter is None else _warmest(plant, forces, hotter)
        cost = cost._replace(effort=np.where(hot, penalties * _COOLING ** (attempt + 1), cost.effort))
        problem, hotter = replace(problem, cost=cost), forces
    return forces / np.maximum(_rms_share(plant, forces), 1)


def _warmest(plant: Plant, cool: Array, hot: Array) -> Array:
    """On the line between two sets of forces. Both keep the other limits, and so does all of that line."""
    for _ in range(_COOLING_ROUNDS):
        middle = (cool + hot) / 2
        cool, hot = (cool, middle) if (_rms_share(plant, middle) > 1).any() else (middle, hot)
    return cool


def _states(plant: Plant, model: TrialModel, trial: Trial) -> Array:
    inputs: Array = (trial.forces * model.gains).repeat(model.steps_per_period, axis=0)
    inputs = model.loads.beside(inputs) if model.loads else inputs
    return (model.loads or model).system.rollout(model.start, inputs, plant.start_time)


def _wiener_filtered(plant: Plant, model: TrialModel, trials: Sequence[Trial], errors: Array) -> Array:
    """In a band where the model cannot explain how the trials differ, or where the error is only
    noise, learning would diverge or chase that noise.
    """

    def power(signals: Array) -> Array:
        squares = fft.dct(signals, axis=-2, norm="ortho") ** 2
        return ndimage.uniform_filter1d(squares, max(len(errors) // _BANDS, _FEWEST_LINES), axis=-2)

    sensors, hold = model.system.sensor_map.T, model.steps_per_period
    misfits = np.array([trial.readings - _states(plant, model, trial)[::hold] @ sensors for trial in trials])
    misfits *= ~clipped(plant, np.array([trial.readings for trial in trials]))
    # A single trial cannot tell a wrong model from a disturbance that repeats.
    unexplained = power(np.diff(misfits, axis=0)).max(axis=0) / 2 if len(trials) > 1 else power(misfits[0]) / 4
    noise = np.maximum(unexplained, [sensor.noise**2 for sensor in plant.calibrated_sensors])
    shares = np.maximum(1 - _MARGIN * noise / np.maximum(power(errors), 1e-300), 0)
    return fft.idct(shares * fft.dct(errors, axis=0), axis=0)


def _force_scales(plant: Plant, forces: Array) -> Array:
    """In each actuator's own unit."""
    worth = np.sqrt(plant.scale.effort)
    return np.minimum(plant.limits.force, _REACH * (np.abs(forces * worth).max() or 1.0) / worth)


def _rms_share(plant: Plant, forces: Array) -> Array:
    """Each actuator's largest rms over its window, as a share of a little under its limit."""
    return plant.running_rms(forces).max(axis=0) / (0.99 * plant.rms_limits)
