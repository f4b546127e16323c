"""Whether feedback can hold a linkage that topples, from the pose that its sensors show."""

import numpy as np

from dmctrl.control.command_buffer import CommandBuffer
from dmctrl.control.controller import Controller, Measurement
from dmctrl.control.headroom import headroom
from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array
from dmctrl.models.multibody.model import LinkageRig
from dmctrl.runtime.guards.balancing import loss_guard
from dmctrl.runtime.guards.channels import Guard
from dmctrl.runtime.job import Job
from dmctrl.runtime.link import Fault, Sample
from dmctrl_bridge.backend import SerialLink

_BALANCED, _NEAR = 0.02, 0.2  # rad from the reference: to end the trial early, and at its end
_MOST_CYCLES = 8
_NO_NEARER = 0.9


def check_start(job: Job, hardware: SerialLink) -> list[Guard]:
    """Raises NoSolutionError. But a rig may still be put in place before its trigger, so that gets a guard instead."""
    rig = job.rig
    if not (isinstance(rig, LinkageRig) and rig.toppling_sensors and job.design and job.twin):
        return []
    twin, readings = job.twin(), hardware.read_sensors()
    holds = _holds(rig, twin, readings, len(job.course.forces) if job.course else 0)
    hardware.catch_up()
    if holds:
        return []
    references = twin.expected(0) + 0 * readings
    places = ", ".join(
        f"'{name}' reads {round(reading, 4) + 0:.3g} {sensor.unit} where {round(reference, 4) + 0:.3g} is wanted"
        for (name, sensor), reading, reference in zip(rig.sensors.items(), readings, references, strict=True)
    )
    fix = "Put the rig at the plan's start, or plan from here"
    if job.course is None:
        fix = "Bring the rig near its pose, or plan a swing-up with 'dmctrl plan' and pass it as --plan"
    message = (
        f"the controller cannot hold this start, even on the model: sensor {places}. {fix}. If the rig is in place, "
        "check each sensor's offset."
    )
    if not rig.file.control.trigger:
        raise NoSolutionError(message)
    return [_StartGuard(rig.toppling_sensors, references, readings, message)]


def _holds(rig: LinkageRig, twin: Controller, readings: Array, planned: int) -> bool:
    """A trial on the model, from rest. It ends once the rig is balanced."""
    try:
        state = rig.system.settled(rig.still_at(readings))
    except InputError:  # no pose closes there
        return False
    delay, cycle = rig.file.control.delay, round(rig.vibration_period_s / rig.period)
    schedule, guard = CommandBuffer(rig.limits, 2 * delay + 4, None), loss_guard(rig, twin.expected)
    schedule.command(0, twin.opening(), delay + 1)
    least, most = headroom(rig, np.zeros((1, len(readings))))
    last_unbalanced = -cycle
    for index in range(planned + _MOST_CYCLES * cycle):
        sent, readings = schedule.sent(index - 1, 1 + delay), rig.system.sensor_map @ state
        schedule.command(index + delay, twin.update(Measurement(index, readings, sent[0], sent[1:], state)), 1)
        if (tilt := np.abs(readings - twin.expected(index))[rig.toppling_sensors].max()) > _BALANCED:
            last_unbalanced = index
        if index - last_unbalanced > cycle / 4:
            break
        if np.any((readings < least) | (readings > most)):
            return False
        forces = np.tile(schedule.sent(index, 1), (rig.steps_per_period, 1))
        try:
            guard.check(Sample(index, readings, (), sent[0], 0, 0, late=False))
            state = rig.system.rollout(state, forces, rig.start.t + index * rig.period)[-1]
        except (Fault, NoSolutionError):
            return False
    return bool(tilt < _NEAR)


class _StartGuard:
    """The trigger must find the rig nearer to its reference than the `readings` from which it cannot be held."""

    is_urgent = True

    def __init__(self, toppling: list[int], references: Array, readings: Array, message: str) -> None:
        self._toppling, self._references, self._message = toppling, references, message
        self._furthest = _NO_NEARER * self._tilt(readings)

    def _tilt(self, readings: Array) -> float:
        return float(np.abs(np.angle(np.exp(1j * (readings - self._references)[self._toppling]))).max())

    def check(self, sample: Sample) -> None:
        if self._furthest < np.inf and self._tilt(sample.sensors) > self._furthest:
            raise Fault("lost", self._message)
        self._furthest = np.inf
