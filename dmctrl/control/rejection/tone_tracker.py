"""Steady lines in the observer's residual: the stated tones, and any others that last.

Each has a phasor for every sensor, by least mean squares. A phasor that keeps turning moves its line's frequency.
"""

import itertools
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from scipy import fft

from dmctrl.control.rejection.tone_response import Line, ToneResponse, stated_lines
from dmctrl.control.sample_buffer import SampleBuffer
from dmctrl.control.weights import sensor_variances
from dmctrl.core.types import Array, Complex
from dmctrl.plant.plant import Plant

ROWS = 64  # periods of an answer that get the tones' forces
_DRIFT = 0.04  # of a stated frequency: how far it is followed
_MOST_UNSTATED = 4
_CYCLES, _PARTS = 8, 4  # of the fundamental, in the window that is searched; and the parts that must agree
_ABOVE_NOISE, _STEADY = 25.0, 0.75  # a line's power over its surroundings'; and its least part over its largest
_SWELLING, _REFUTALS = 2.0, 3  # over its first size; and how often a frequency is tried
_HEARD = 6.0  # a phasor's power over what noise gives it
_SHORTEST_CYCLE, _LONGEST_CYCLE = 16, 1000  # samples


class ToneTracker:
    """Its work is spread over the ticks. All that it does follows from the samples, so a rerun gives the same."""

    def __init__(self, plant: Plant, response: ToneResponse, rate: float, seeks: bool) -> None:
        """`rate` is a period's share of a phasor's error. Unless it `seeks`, it keeps to the stated tones."""
        self.response, self._rate, self._seeks, self._delay = response, rate, seeks, plant.delay
        self._cycle = round(min(max(plant.cycle, _SHORTEST_CYCLE), _LONGEST_CYCLE))
        self._noise = np.sqrt(sensor_variances(plant))
        self._stated = stated_lines(plant)
        self.lines = list(self._stated)
        self._phasors: Any = np.zeros((len(self._stated), len(plant.sensors)), complex)
        self._targets = np.array([response.target(line) for line in self.lines])
        self._part = fft.next_fast_len(_CYCLES * self._cycle // _PARTS, real=True)
        self._history = SampleBuffer(_PARTS * self._part, len(plant.sensors))
        self._refuted = deque[float](maxlen=4 * _MOST_UNSTATED)
        self._retune()
        self._steps = self._watch()

    def turns(self) -> list[float]:
        return [line.turn for line in self.lines]

    def _retune(self) -> None:
        turns = np.array(self.turns())
        self._turning = np.exp(1j * turns)[:, None]
        self._ahead = np.exp(1j * np.outer(np.arange(-1, self._delay + ROWS), turns))

    def add(self, residual: Array | None) -> None:
        """Every sample in turn. A lost one has no residual."""
        row = self._history.next_row()
        row[:] = 0 if residual is None else residual
        if self.lines:
            self._phasors *= self._turning
            if residual is not None:
                row -= self._phasors.real.sum(axis=0)
                self._phasors += 2 * self._rate * row

    def work(self) -> None:
        """A slice of the search and the locking, between one sample and the next."""
        next(self._steps)

    def target(self, with_unstated: bool) -> tuple[Array, Array] | None:
        """The estimate's, and the forces' from the period just ended on."""
        if not (count := len(self.lines if with_unstated else self._stated)):
            return None
        phasors, size = (self._targets[:count] @ self._phasors[:count, :, None])[..., 0], len(self.response.model.A)
        return phasors[:, :size].real.sum(axis=0), (self._ahead[:, :count] @ phasors[:, size:]).real

    def _watch(self) -> Iterator[None]:
        for block in itertools.count():
            before, since = self._phasors / self._noise, self._history.count
            for _ in range(self._cycle):
                yield
            self._lock(before, self._history.count - since)
            if self.lines:
                yield
                place = block % len(self.lines)
                self._targets[place] = self.response.target(self.lines[place])
            if self._seeks and block % 2 and self._history.count >= _PARTS * self._part:
                yield from self._seek()

    def _is_heard(self, phasors: Complex) -> np.ndarray:
        return (np.abs(phasors) ** 2).mean(axis=1) > _HEARD * 2 * self._rate

    def _lock(self, before: Complex, periods: int) -> None:
        """`before` has the phasors so many periods ago, over the noise."""
        if not self.lines:
            return
        now = self._phasors / self._noise
        slips = np.angle((now * (before * self._turning**periods).conj()).sum(axis=1))
        is_heard, was_heard = self._is_heard(now), self._is_heard(before)
        for place, line in enumerate(self.lines):
            turn = line.turn + slips[place] * min(self._rate / 2, 1 / periods) * (is_heard & was_heard)[place]
            if place < len(self._stated):
                turn = self._stated[place].turn * np.clip(turn / self._stated[place].turn, 1 - _DRIFT, 1 + _DRIFT)
            self.lines[place] = line._replace(turn=float(turn))
        # No force changes a load's line. One that swells is the rig's own, and what is done against it feeds it.
        has_swollen = np.linalg.norm(now, axis=1) > [line.ceiling for line in self.lines]
        self._refuted.extend(line.turn for line in itertools.compress(self.lines, has_swollen))
        kept = np.flatnonzero(((is_heard | was_heard) & ~has_swollen) | (np.arange(len(now)) < len(self._stated)))
        self.lines = [self.lines[at] for at in kept]
        self._phasors, self._targets = self._phasors[kept], self._targets[kept]
        self._retune()

    def _seek(self) -> Iterator[None]:
        """The strongest line that the tracked ones leave, if it has been steady."""
        yield
        length, began = _PARTS * self._part, self._history.count
        values = self._history.last(length) / self._noise
        power = (np.abs(np.fft.rfft(values.T * _hann(length), 2 * length)) ** 2).sum(axis=0)
        last = max(min(int(self.response.highest_turn * length / np.pi), length - 2), _CYCLES)
        peak = _CYCLES // 2 + int(power[_CYCLES // 2 : last].argmax())
        around = power[max(peak - 4 * _CYCLES, 0) : peak + 4 * _CYCLES]
        if len(self.lines) >= len(self._stated) + _MOST_UNSTATED or not power[peak] > _ABOVE_NOISE * np.median(around):
            return
        yield
        below, at, above = np.log(power[peak - 1 : peak + 2] + 1e-300)
        turn = float(
            np.pi / length * (peak + np.clip((below - above) / (2 * (below - 2 * at + above) - 1e-300), -1, 1))
        )
        turned = (values * np.exp(-1j * turn * np.arange(1 - length, 1))[:, None]).reshape(_PARTS, self._part, -1)
        parts = 4 / self._part * _hann(self._part) @ turned
        mean = parts.mean(axis=0)
        is_steady = np.linalg.norm(parts - mean, axis=1).max() < (1 - _STEADY) * np.linalg.norm(mean)
        is_new = all(abs(line.turn - turn) > 2 * self._rate for line in self.lines)
        is_refuted = sum(abs(other - turn) < _DRIFT / 2 * turn for other in self._refuted) >= _REFUTALS
        if is_steady and is_new and not is_refuted and self._is_heard(mean[None] / 2)[0]:
            yield
            target, phasor = self.response.target(Line(turn)), mean * np.exp(1j * turn * (self._history.count - began))
            self.lines.append(Line(turn, (), _SWELLING * float(np.linalg.norm(mean))))
            # Half of it, so that its forces set in gently.
            self._phasors = np.vstack([self._phasors, phasor * self._noise / 2])
            self._targets = np.array([*self._targets, target])
            self._history.last(length)[:] = 0
            self._retune()


@cache
def _hann(length: int) -> Array:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
