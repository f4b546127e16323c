"""A controller whose feedback passes through the monitor. Its feedforward passes untouched."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmctrl.channels.calibration import CalibratedSensor, simulated_actuator
from dmctrl.control.cap import Cap
from dmctrl.control.compensator import Compensator
from dmctrl.control.controller import Controller, Measurement, Wrapper
from dmctrl.control.core.core import Core
from dmctrl.control.stability import FullLoop
from dmctrl.control.weights import state_weights
from dmctrl.core.errors import DmctrlError
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.runtime.monitor.diagnosis import Channels
from dmctrl.runtime.monitor.frozen_sensors import Nudge, nudges
from dmctrl.runtime.monitor.modal_table import ModalTable
from dmctrl.runtime.monitor.monitor import Monitor, Setup
from dmctrl.runtime.monitor.polarity import Responses
from dmctrl.systems.linear import LinearSystem

_MODES = 40
_LOADED_MODES, _LOAD_FORCE = 3, 2.0
_WELL_DAMPED = 0.05  # a damping ratio. With more, most of a pluck would be gone before the meter had seen it


class Monitored(Wrapper):
    """A sample is judged once its command has gone. Any of the three calls that take a sample may raise Fault."""

    def __init__(self, controller: Controller, setup: Setup, motion_sensors: NDArray[np.bool]) -> None:
        super().__init__(controller)
        self._watched = slice(None) if motion_sensors.all() else motion_sensors
        self._setup, self._monitor = setup, Monitor(setup)
        self._unjudged: Measurement | None = None
        self._is_aside, self._has_reference, self._index = False, False, 0

    @property
    def cap(self) -> Cap:
        return self._monitor.cap

    def compiled_core(self) -> Core | None:
        if core := self._inner.compiled_core():
            core.cap_by(self._monitor.cap)
        return core

    def adopt(self, law: Any) -> None:
        self._inner.adopt(law)
        self._has_reference = self._inner.feedforward(self._index, 1) is not None
        self._monitor.follow(self._has_reference)

    def set_aside(self, is_aside: bool) -> None:
        """It then starts afresh, and gently. The new monitor is made now, while a late tick does no harm."""
        self._catch_up()
        if is_aside and not self._is_aside:
            self._monitor = Monitor(self._setup)
            self._monitor.follow(self._has_reference)
            self.compiled_core()
        self._is_aside = is_aside

    def observe(self, measurement: Measurement) -> None:
        self._catch_up()
        self._inner.observe(measurement)
        self._record(measurement)

    def update(self, measurement: Measurement) -> Array | None:
        self._catch_up()
        measurement.is_probed = self._monitor.is_testing
        answer = self._inner.update(measurement)
        self._unjudged, self.estimate = measurement, self._inner.estimate
        if answer is None or not len(answer) or not self._monitor.intervenes:
            return answer
        planned = self._inner.feedforward(measurement.index + len(measurement.pending), len(answer))
        return self._monitor.cap.allowed(answer, planned)

    def after_command(self, measurement: Measurement) -> None:
        self._unjudged = None
        self._inner.after_command(measurement)
        self._record(measurement)

    def _catch_up(self) -> None:
        if self._unjudged is not None:
            self.after_command(self._unjudged)

    def _record(self, measurement: Measurement) -> None:
        index, forces = measurement.index, measurement.applied
        self.estimate, self._index = self._inner.estimate, index
        if self._is_aside:
            return
        if index and (planned := self._inner.feedforward(index - 1, 1)) is not None:
            forces = forces - planned[0]
        readings, expected = measurement.sensors, self._inner.expected(index)
        self._monitor.record(
            None if readings is None else readings[self._watched],
            expected[self._watched] if isinstance(expected, np.ndarray) else expected,
            forces,
        )


def monitored(plant: Plant, controller: Controller, compensator: Compensator | None, cap_delay: int = 0) -> Controller:
    """Feedback cannot be paused on a plant that falls over, and there is nothing to test on one that cannot vibrate."""
    sensors, is_small = list(compress(plant.calibrated_sensors, plant.motion_sensors)), not plant.model.has_large_motion
    loop = compensator.loop if compensator else None
    if not (controller.feedback and controller.regulates and sensors and plant.actuators) or plant.growth:
        return controller
    try:
        models = loop.models if loop and loop.plant is plant else plant.model_set(_MODES)
    except DmctrlError:  # it has no state of rest
        return controller
    count = int(np.clip((models.omegas * plant.period < np.pi).sum(), 1, _MODES)) if is_small else None
    kept, model = models.kept(count), models.matrices(count=count)
    model = LinearSystem(model.A, model.B, model.C[plant.motion_sensors])
    energy = state_weights(plant, models, None).Q[np.ix_(kept, kept)]
    ranges = np.array([sensor.range for sensor in sensors])
    table = ModalTable.of(model, energy, ranges)
    if not len(table.turns):
        return controller
    can_wait = is_small and plant.stands_for_a_real_rig and plant.is_anchored and not len(plant.state_limits.lower)
    can_wait = can_wait and table.decays[0] < _WELL_DAMPED * table.turns[0]
    is_gentle = can_wait and not (compensator is None or compensator.law.has_constraints)
    is_gentle = is_gentle and controller.feedforward(0, 1) is None
    channels = Channels(list(plant.actuators), [sensor.name for sensor in sensors], plant.period)
    pushes, damped = _nudges(plant, model, sensors, table.cycle), _damped_modes(table, loop)
    delay = max(plant.delay, cap_delay) + 1  # since a sample is judged after its command
    responses, load_forces = Responses(model, ranges, table) if is_small else None, _load_forces(plant)
    setup = Setup(table, responses, sensors, pushes, channels, plant.limits, delay, is_gentle, damped, load_forces)
    return Monitored(controller, setup, plant.motion_sensors)


def _load_forces(plant: Plant) -> Array:
    """Some times what does as much to the lowest modes as the stated loads do at their peaks."""
    width, spectra = len(plant.actuators), [signal.spectrum for signal in plant.signals.values()]
    if not spectra:
        return np.zeros(width)
    grips = np.linalg.norm(plant.model_set(_LOADED_MODES, with_loads=True).structure.ports.actuators.toarray(), axis=1)
    peaks = [sum(spectrum.amplitudes) + 3 * spectrum.rms for spectrum in spectra]
    return np.minimum(_LOAD_FORCE * (grips[width:] @ peaks) / (grips[:width] + 1e-300), plant.limits.force)


def _nudges(plant: Plant, model: LinearSystem, sensors: list[CalibratedSensor], cycle: int) -> list[Nudge | None]:
    """Friction may hold a linkage's joint against a small force."""
    if plant.model.has_large_motion:
        return [None] * len(sensors)
    actuators = map(simulated_actuator, plant.actuators.values())
    steps = [(actuator.full_scale or 0) * 2.0 ** (1 - actuator.bits) for actuator in actuators]
    return nudges(model, sensors, plant.limits.force, np.array(steps), cycle)


def _damped_modes(table: ModalTable, loop: FullLoop | None) -> list[bool]:
    """Those with no closed-loop pole near them that is less than twice as damped."""
    if loop is None:
        return [False] * len(table.turns)
    poles = np.log(loop.poles + 1e-300)
    return [
        not ((np.abs(poles.imag / turn - 1) < 0.25) & (-poles.real < 2 * decay + 1e-3 * turn)).any()
        for turn, decay in zip(table.turns, table.decays, strict=True)
    ]
