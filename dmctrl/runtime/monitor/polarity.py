"""Whether a channel is reversed, from the rig's answer when feedback pauses or resumes. A load does not hide that.

A tone and a free vibration make narrow spectral lines. A force that is switched has wide skirts, and there the readings
are the rig's frequency response times the force. Away from a resonance its phase hardly depends on the exact frequency.
Each wiring is scored by Whittle's likelihood: the sum, over frequency, of the logarithm of the power that it leaves
unexplained. Unlike a ratio of spectra, that is not biased by the feedback.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate

from dmctrl.core.types import Array, Complex
from dmctrl.runtime.monitor.history import History, Record
from dmctrl.runtime.monitor.modal_table import ModalTable
from dmctrl.systems.frequency import Transfer
from dmctrl.systems.linear import LinearSystem

_CYCLES = 10  # of the fundamental, in a record
_GRID = 0.005  # between the frequencies at which the model's response is kept, in their logarithm
_SHIFTS = np.arange(-68, 69, 4)[:, None]  # along that grid: the rig's frequencies are 0.71 to 1.4 times the model's
_BINS = 128  # those with the most force
_BLUR = 0.3  # bins. The window cannot resolve a sharper resonance
_MODEL_ERROR = 0.05  # of the predicted power, so that no bin gives more evidence than ln 20
_CHANCE, _ENOUGH = 4.0, 16.0  # a record's evidence counts by what it has over the first, until the sum is the second


class Reversal(NamedTuple):
    """The places of the channels. All the actuators stand for all the sensors as well."""

    actuators: tuple[int, ...] = ()
    sensors: tuple[int, ...] = ()


class Responses:
    """The model's, from each force to each reading over its range."""

    def __init__(self, model: LinearSystem, ranges: Array, table: ModalTable) -> None:
        self.ranges, self.length = ranges, _CYCLES * table.cycle
        turns = 2 * np.pi * np.fft.rfftfreq(self.length)
        grid = np.arange(np.log(table.lowest_turn) + _GRID * _SHIFTS.min(), np.log(np.pi), _GRID)
        points = np.exp(_BLUR * turns[1] + 1j * np.exp(grid))
        # A record's forces are those of the period before each reading.
        self._values = Transfer(model.A, model.B, model.C / ranges[:, None])(points) * points[:, None, None]
        self._peaks, self._first = np.abs(self._values).max(axis=(0, 1)), int((turns <= table.lowest_turn).sum())
        self._places = np.searchsorted(np.exp(grid), turns)

    def shares(self, pushes: Complex) -> tuple[NDArray[np.intp], Complex]:
        """The bins where that spectrum of the forces is strong; and shifts x bins x sensors x actuators of readings."""
        bins = self._first + np.argsort(-np.linalg.norm(pushes[self._first :] * self._peaks, axis=1))[:_BINS]
        return bins, self._values.take(self._places[bins] + _SHIFTS, axis=0, mode="clip") * pushes[bins, None]


class PolarityCheck:
    def __init__(self, responses: Responses, history: History) -> None:
        self._responses, self._history = responses, history
        self._window = np.sin(np.pi * (np.arange(responses.length) + 0.5) / responses.length) ** 6
        self._due: deque[int] = deque()
        self._steps: Iterator[None] = iter(())
        self._evidence: dict[Reversal, float] = {}
        self._support, self._is_judging = 0.0, False
        self.reversal: Reversal | None = None

    @property
    def is_pending(self) -> bool:
        """A switch is still to be judged."""
        return bool(self._due) or self._is_judging

    @property
    def suspects(self) -> bool:
        return any(self._evidence.values())

    @property
    def confirms(self) -> bool:
        """The rig answers as it is wired."""
        return self._support > _ENOUGH and not self.suspects

    def switched(self, sample: int) -> None:
        """Feedback pauses, resumes or gains room now. That is judged once it is in the middle of a record."""
        self._due.append(sample + self._responses.length // 2)

    def step(self, sample: int) -> None:
        """At every sample. Each takes one wiring at most, so that no tick has all of the work."""
        if self._due and sample >= self._due[0]:
            self._due.popleft()
            self._steps = self._judge(self._history.last(self._responses.length))
            self._is_judging = True
        next(self._steps, None)

    def _spectrum(self, values: Array) -> Complex:
        return np.fft.rfft((values - np.average(values, axis=0, weights=self._window)) * self._window[:, None], axis=0)

    def _judge(self, record: Record) -> Iterator[None]:
        readings, pushes = self._spectrum(_filled(record) / self._responses.ranges), self._spectrum(record.forces)
        yield
        bins, shares = self._responses.shares(pushes)
        readings, as_wired = readings[bins], shares.sum(axis=-1)
        yield
        misfit, rival = _misfit(readings, as_wired), 0.0
        for reversal, predicted in _reversals(as_wired, shares):
            yield
            rival = min(rival, reversed_misfit := _misfit(readings, predicted))
            evidence = min(misfit, 0) - reversed_misfit
            self._evidence[reversal] = max(self._evidence.get(reversal, 0) + evidence - _CHANCE, 0)
        self._support, self._is_judging = max(self._support + rival - misfit - _CHANCE, 0), False
        if self._evidence[likeliest := max(self._evidence, key=self._evidence.__getitem__)] > _ENOUGH:
            self.reversal = likeliest


def _filled(record: Record) -> Array:
    """The errors. Straight lines across lost samples would raise the floor over the skirts."""
    heard = np.flatnonzero(~np.isnan(record.readings[:, 0]))
    if not len(record.errors) / 2 < len(heard) < len(record.errors):
        return record.errors
    spline = interpolate.make_interp_spline(heard, record.errors[heard])
    return np.asarray(spline(np.clip(np.arange(len(record.errors)), heard[0], heard[-1])))


def _reversals(as_wired: Complex, shares: Complex) -> Iterator[tuple[Reversal, Complex]]:
    """Each with the readings that it predicts."""
    sensors, actuators = shares.shape[2:]
    yield Reversal(tuple(range(actuators))), -as_wired
    for place in range(actuators) if actuators > 1 else ():
        yield Reversal(actuators=(place,)), as_wired - 2 * shares[..., place]
    for place in range(sensors) if sensors > 1 else ():
        yield Reversal(sensors=(place,)), as_wired * (1 - 2 * np.eye(sensors)[place])


def _misfit(readings: Complex, predicted: Complex) -> float:
    """At the best of the shifts. It is zero for a rig that does not answer at all."""
    unexplained = (np.abs(readings - predicted) ** 2 + _MODEL_ERROR * np.abs(predicted) ** 2).sum(axis=-1)
    power = (np.abs(readings) ** 2).sum(axis=-1)
    return float((np.log(unexplained + 1e-300) - np.log(power + 1e-300)).sum(axis=1).min())
