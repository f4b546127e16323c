"""Another cost or target for an MPC that is already running. Each is checked on the model first."""

import math
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.control.clearance import obstacle
from dmctrl.control.closed_loop import close, is_stable
from dmctrl.control.laws.mpc.law import MpcDesign
from dmctrl.control.laws.mpc.targets import nearest_static
from dmctrl.control.reference import Reference
from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array
from dmctrl.models.field.model import on_a_grid
from dmctrl.rigfile import schema

_CYCLES, _MOST_PERIODS = 3, 5000  # of the fundamental, and of the loop, over which the way to a target is checked


def cost_of(made: MpcDesign) -> schema.ControlCost:
    return made.control.cost or schema.ControlCost(type="energy")


def with_weights(made: MpcDesign, weights: dict[str, float]) -> MpcDesign:
    """`weights` has a, c or both. Raises NoSolutionError if the loop would be unstable, or lose its margin."""
    for name, value in weights.items():
        if not 1e-30 <= value <= 1e30:
            raise InputError(f"the weight {name} is {value}. Give from 1e-30 to 1e30.")
    with threadpool_limits(1):
        other = made.with_keys(cost=cost_of(made).model_copy(update=weights))
        if not other.is_stable:
            raise NoSolutionError("with these weights the loop is unstable on the full model. Raise c, or lower a.")
        error = made.control.uncertainty
        if any(_bears(made, stiffness) and not _bears(other, stiffness) for stiffness in (1 - error, 1 + error)):
            raise NoSolutionError(
                f"with these weights a {100 * error:g} % error in stiffness makes the loop unstable. Raise c, or lower "
                "a or control.uncertainty."
            )
    return other


def _bears(design: MpcDesign, stiffness: float) -> bool:
    return is_stable(close(design.plant(stiffness), design.feedback).A)


def with_target(made: MpcDesign, shape: Array) -> tuple[MpcDesign, float]:
    """Hold the static shape nearest to `shape` (at every node; empty for rest). Also returns its rms distance (m)."""
    rig, model, start_s = on_a_grid(made.rig, "a target shape"), made.model, made.reference.start_s
    if not len(shape):
        return replace(made, reference=Reference.rest(model, start_s)), 0.0
    if len(shape) != rig.model.grid.nodes or not (np.abs(shape) < 1e30).all():
        raise InputError(f"a target is {rig.model.grid.nodes} finite displacements, one a node; or none, for rest.")
    if not rig.modes.frequencies_hz[0] > 0:
        raise InputError("a model that is free to drift, or that buckles, has no static shape under a force.")
    reference, distance = nearest_static(rig, model, shape, start_s)
    if found := obstacle(rig, model, _way_to(made, reference)):
        raise InputError(f"on the way there {found}. Ask less, or go in smaller steps.")
    return replace(made, reference=reference), distance


def _way_to(made: MpcDesign, goal: Reference) -> Array:
    """The states from the present target to `goal`, which overshoot it, under MPC's gain clipped to the limits."""
    model, limit, gain = made.model, made.rig.limits.force, made.controller.gain
    states = [made.reference.held_state]
    for _ in range(min(math.ceil(_CYCLES * made.rig.vibration_period_s / model.period_s), _MOST_PERIODS)):
        force = np.clip(goal.held_force - gain @ (states[-1] - goal.held_state), -limit, limit)
        states.append(model.A @ states[-1] + model.B @ force)
    return np.array([*states, goal.held_state])
