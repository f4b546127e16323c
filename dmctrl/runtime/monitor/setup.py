"""The monitor that a rig's feedback gets."""

import numpy as np

from dmctrl.control import design as models_of
from dmctrl.control.controller import Controller
from dmctrl.control.stability import Design
from dmctrl.core.errors import DmctrlError
from dmctrl.jobs.link import simulated_actuators, watched_sensors
from dmctrl.models.field.model import FieldRig
from dmctrl.models.field.real_rig import stands_for_a_real_rig
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.monitor.diagnosis import Channels
from dmctrl.runtime.monitor.frozen_sensors import Nudge, nudges
from dmctrl.runtime.monitor.modal_table import ModalTable
from dmctrl.runtime.monitor.monitor import Setup
from dmctrl.runtime.monitor.monitored import Monitored
from dmctrl.systems.sampled import Matrices

_MODES = 40
_WELL_DAMPED = 0.05  # a damping ratio. With more, most of a pluck would be gone before the meter had seen it


def monitored(rig: Rig, controller: Controller, design: Design | None) -> Controller:
    """Feedback cannot be paused on a plant that falls over, and there is nothing to test on one that cannot vibrate."""
    sensors = watched_sensors(rig)
    if not (controller.feedback and controller.regulates and sensors and rig.actuators) or rig.modes.growth:
        return controller
    try:
        models = design.full if design else models_of.models(rig, _MODES)
    except DmctrlError:  # it has no state of rest
        return controller
    count = int(np.clip((models.omegas * rig.period < np.pi).sum(), 1, _MODES)) if isinstance(rig, FieldRig) else None
    kept, model = models.kept(count), models.matrices(count=count)
    energy = models_of.weights(rig, models, None).Q[np.ix_(kept, kept)]
    table = ModalTable.of(model, energy, np.array([sensor.range for sensor in sensors]))
    if not len(table.turns):
        return controller
    can_wait = (
        isinstance(rig, FieldRig)
        and stands_for_a_real_rig(rig)
        and rig.modes.frequencies_hz[0] > 0
        and not rig.file.limits
    )
    can_wait = can_wait and table.decays[0] < _WELL_DAMPED * table.turns[0]
    setup = Setup(
        table,
        sensors,
        _nudges(rig, model, table.cycle),
        Channels(list(rig.actuators), list(rig.sensors), rig.period),
        rig.limits,
        rig.file.control.delay,
        is_gentle=design is not None and can_wait and controller.feedforward(0, 1) is None,
        damped_modes=_damped_modes(table, design),
    )
    return Monitored(controller, setup)


def _nudges(rig: Rig, model: Matrices, cycle: int) -> list[Nudge | None]:
    """Friction may hold a linkage's joint against a small force."""
    if not isinstance(rig, FieldRig):
        return [None] * len(rig.sensors)
    steps = [(actuator.full_scale or 0) * 2.0 ** (1 - actuator.bits) for actuator in simulated_actuators(rig).values()]
    return nudges(model, watched_sensors(rig), rig.limits.force, np.array(steps), cycle)


def _damped_modes(table: ModalTable, design: Design | None) -> list[bool]:
    """Those with no closed-loop pole near them that is less than twice as damped."""
    if design is None:
        return [False] * len(table.turns)
    poles = np.log(design.closed_loop_poles + 1e-300)
    return [
        not ((np.abs(poles.imag / turn - 1) < 0.25) & (-poles.real < 2 * decay + 1e-3 * turn)).any()
        for turn, decay in zip(table.turns, table.decays, strict=True)
    ]
