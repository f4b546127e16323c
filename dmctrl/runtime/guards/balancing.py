"""What feedback needs on a rig that topples, drifts or spins: angles that wrap, and a guard against losing it."""

from collections.abc import Callable

import numpy as np

from dmctrl.control.controller import Controller
from dmctrl.control.headroom import check_headroom, check_held, headroom
from dmctrl.control.stability import Design
from dmctrl.control.whole_turns import Turns, WholeTurns
from dmctrl.core.types import Array
from dmctrl.jobs.link import watched_sensors
from dmctrl.models.multibody.model import LinkageRig
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.guards.channels import Guard
from dmctrl.runtime.guards.loss import UPRIGHT, LossGuard
from dmctrl.runtime.link import Sample


def wrapping(design: Design, planned: int) -> Controller:
    """The design's controller, to which a whole turn is no error. It follows a plan for `planned` periods."""
    rig, controller = design.rig, design.controller
    check_held(design)
    if not (isinstance(rig, LinkageRig) and rig.sensors):
        return controller
    references = np.array([controller.expected(index) for index in range(planned + 1)])
    if not design.reads_true_state:
        check_headroom(rig, references, "along the plan")
    return WholeTurns(controller, Turns(rig.turns, *headroom(rig, references))) if rig.turns else controller


def turns_between(rig: Rig, state: Array, references: Array) -> Array:
    """The change in the plant's state by the whole turns that `state` is off the first of `references`."""
    if not (isinstance(rig, LinkageRig) and rig.turns):
        return 0 * state
    readings = references @ rig.system.sensor_map.T
    turns = Turns(rig.turns, *headroom(rig, readings)).towards(rig.system.sensor_map @ state - readings[0])
    return sum((turn.state for turn in turns), 0 * state)


def loss_guard(rig: Rig, expected: Callable[[int], Array | float]) -> LossGuard:
    toppling = rig.toppling_sensors if isinstance(rig, LinkageRig) else []
    # A stable rig that is shaken may rightly keep its actuators at their limits.
    limits = np.full(len(rig.actuators), np.inf) if _is_stable(rig) else rig.limits.force
    return LossGuard(watched_sensors(rig), toppling, expected, limits, _cycle(rig))


def guards(rig: Rig, controller: Controller, is_designed: bool) -> list[Guard]:
    if is_designed:
        can_be_lost = isinstance(rig, LinkageRig) or not _is_stable(rig)
        return [loss_guard(rig, controller.expected)] if can_be_lost and rig.sensors else []
    if controller.feedback and controller.regulates and isinstance(rig, LinkageRig) and rig.toppling_sensors:
        return [_OnceUpright(rig)]
    return []


def _is_stable(rig: Rig) -> bool:
    return bool(rig.modes.frequencies_hz[0] > 0 and not rig.modes.growth)


def _cycle(rig: Rig) -> int:
    return round(rig.vibration_period_s / rig.period)


class _OnceUpright:
    """A user's controller may swing the rig up. It is watched once the rig starts upright, or stays so for a cycle."""

    is_urgent = False

    def __init__(self, rig: LinkageRig) -> None:
        self._rig, self._held = rig, rig.system.sensor_map @ rig.system.linearised_at
        self._cycle = _cycle(rig)
        self._last_fallen = -np.inf
        self._guard: Guard | None = None

    def check(self, sample: Sample) -> None:
        if self._guard is not None:
            self._guard.check(sample)
            return
        toppling, reference = self._rig.toppling_sensors, sample.sensors.copy()
        tilts = np.angle(np.exp(1j * (sample.sensors - self._held)[toppling]))
        if np.abs(tilts).max() > UPRIGHT:
            self._last_fallen = sample.index
        elif sample.index - self._last_fallen > self._cycle:
            reference[toppling] -= tilts
            self._guard = loss_guard(self._rig, lambda _: reference)
