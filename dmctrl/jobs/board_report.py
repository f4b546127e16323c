"""What `check` and `codegen` say of a controller on a board."""

from typing import TypedDict

import numpy as np

from dmctrl.control.laws.law import ControlLaw
from dmctrl.control.observers.kalman_filter import unknown_start
from dmctrl.control.on_board.capacity import ANY_CHIP, FIXED
from dmctrl.control.on_board.float_kernel import FloatDesign
from dmctrl.control.on_board.trial import Trial, trial
from dmctrl.core.types import Array
from dmctrl.jobs.board_fit import Fit

_TICKS = 200
_OVERLOAD = 5.0  # a rig with no `initial` starts where the free optimum is this many times the limit
_CATCHABLE = 0.3
_COARSE = 0.05  # a force error


class BoardReport(TypedDict):
    arithmetic: str
    modes: int
    states: int
    horizon: int | None
    passes: int | None
    memory_bytes: int | None  # that the design and its variables take
    room_bytes: int | None  # that the board has for them
    tick_seconds: float | None  # at worst
    force_error: float


def typical_start(law: ControlLaw) -> Array:
    """The rig's initial state, or else one in which the forces meet their limits."""
    plant, model = law.plant, law.model
    state = model.projected(plant.initial_state)
    if not (plant.growth or np.allclose(model.rest + state, model.rest, atol=0)):
        return state
    motion = model.projection @ unknown_start(plant).sum(axis=1)
    load = np.abs(np.asarray(law.gain) @ motion / plant.limits.force).max()
    # What topples must start where it can be caught.
    return ((_CATCHABLE if plant.growth else _OVERLOAD) / load if load > 0 else 0) * motion


def tried(fit: Fit) -> Trial:
    return trial(fit.compensator, fit.design, fit.converters, typical_start(fit.compensator.law), _TICKS)


def rounding_cautions(fit: Fit) -> list[str]:
    """The stability check sees the rounded coefficients, but not the rounding of the states."""
    if fit.capacity.arithmetic != FIXED or (error := tried(fit).force_error) <= _COARSE:
        return []
    return [
        f"in fixed point the forces differ from the host's by {100 * error:.0f} % of the limit, rms, so the rig will "
        "be damped less than designed. Use sensors whose range is nearer to the motion, raise control.cost.c, or use "
        "a board that has floating point."
    ]


def board_report(fit: Fit, outcome: Trial) -> BoardReport:
    design, capacity, needs = fit.design, fit.capacity, fit.design.needs
    passes, is_known = design.sizes.passes if isinstance(design, FloatDesign) else 0, capacity is not ANY_CHIP
    return {
        "arithmetic": capacity.arithmetic,
        "modes": fit.order.modes,
        "states": design.states,
        "horizon": fit.order.horizon if passes else None,
        "passes": passes or None,
        "memory_bytes": needs.design_bytes + needs.variable_bytes if is_known else None,
        "room_bytes": capacity.room if is_known else None,
        "tick_seconds": capacity.tick_s(needs.operations, design.sensors) if is_known else None,
        "force_error": outcome.force_error,
    }
