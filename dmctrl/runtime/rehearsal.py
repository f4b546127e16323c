"""Timing a controller before it is armed, on a twin that leaves its state alone."""

import math
import os
import select
import signal
import statistics
import struct
import sys
import warnings
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np

from dmctrl.control.command_buffer import CommandBuffer
from dmctrl.control.controller import Controller, ControllerError, Measurement
from dmctrl.jobs.link import watched_sensors
from dmctrl.models.field.model import FieldRig
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.link import Fault

_TICKS, _FEWEST_TICKS, _MOST_SECONDS = 100, 5, 0.1
_AMPLITUDE = 0.3  # of each sensor's range
_PATIENCE_S = 5.0
_REPORT = struct.Struct("di")


class ComputeTime(NamedTuple):
    seconds: float = 0.0  # the median tick's, which this computer's stalls do not move
    rows: int = 1  # the periods that an answer covers


def compute_time(twin: Controller, rig: Rig) -> ComputeTime:
    """A field's sensors show a vibration that keeps the actuators busy. A linkage's show its reference."""
    delay, amplitudes = rig.file.control.delay, np.zeros(len(rig.sensors))
    if isinstance(rig, FieldRig) and not rig.modes.growth:
        amplitudes = _AMPLITUDE * np.array([sensor.range for sensor in watched_sensors(rig)])
    turn, schedule = (
        2 * math.pi * rig.period / rig.vibration_period_s,
        CommandBuffer(rig.limits, _TICKS + delay + 2, None),
    )
    times, rows, give_up = list[float](), 1, perf_counter() + _MOST_SECONDS
    with suppress(ControllerError, Fault), np.errstate(all="ignore"):  # these readings do not answer its forces
        for index in range(_TICKS):
            sent = schedule.sent(index - 1, 1 + delay)
            readings = twin.expected(index) + amplitudes * math.sin(turn * index)
            began = perf_counter()
            answer = twin.update(Measurement(index, readings, sent[0], sent[1:]))
            schedule.command(index + delay, answer, 1)
            times.append(perf_counter() - began)
            rows = max(rows, 0 if answer is None else len(answer))
            if len(times) >= _FEWEST_TICKS and perf_counter() > give_up:
                break
    return ComputeTime(statistics.median(times), rows) if len(times) >= _FEWEST_TICKS else ComputeTime()


def compute_time_in_a_fork(controller: Controller, rig: Rig) -> ComputeTime:
    """For a user's controller, whose state may be anywhere in this process. The fork can reach no file or port.

    One that cannot run there, or on a system with no fork, counts as taking no time.
    """
    if sys.platform == "win32":
        return ComputeTime()
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads, whose locks only time out
        child = os.fork()
    if child == 0:
        try:
            _cut_off(keep=writing)
            os.write(writing, _REPORT.pack(*compute_time(controller, rig)))
        finally:
            os._exit(0)
    try:
        os.close(writing)
        report = os.read(reading, _REPORT.size) if select.select([reading], [], [], _PATIENCE_S)[0] else b""
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(reading)
    return ComputeTime(*_REPORT.unpack(report)) if report else ComputeTime()


def _cut_off(keep: int) -> None:
    """What is open leads nowhere, and nothing more can be opened."""
    import resource

    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(name) for name in os.listdir("/dev/fd")} - {keep, nowhere}:  # noqa: PTH208 (only the names)
        os.dup2(nowhere, descriptor)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
