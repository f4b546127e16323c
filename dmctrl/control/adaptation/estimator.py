"""The factor on the adapted parameters, by maximum likelihood over a grid of models.

A load can pass for another stiffness. So a window counts only if one model leaves mere noise of it, or little beside
what the forces did; and then only as far as the present model with one more tone would not do as well.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from dmctrl.control.adaptation.likelihood import Resolvent, Window
from dmctrl.control.sample_buffer import SampleBuffer
from dmctrl.control.weights import sensor_variances
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem

# Each window's length and the time between two fits, in cycles of the fundamental; and its band, in that frequency.
_WINDOWS = (2, 0.5, 16), (16, 4, 12)
_SHORTEST_CYCLE, _NYQUIST_SHARE = 16, 0.9  # samples; and the most of that frequency that a band takes


class Thresholds(NamedTuple):
    """The C core gets them as data."""

    least_freedom: float = 8
    values_a_tick: int = 120_000
    most_lines: int = 1200  # it counts sensors x lines^2
    explained: float = 0.25  # of what the forces account for: the most misfit in a window with large motion
    white: float = 1.5  # a mean misfit over that which its median implies
    quiet: float = 1.4  # a misfit over the stated noise's, under which no other model is tried on a short window
    stale: float = 2.0  # a long window whose misfit is this many times the short one's holds a change that is past
    # In bins. Sines at these distances stand for any between them.
    about_a_tone: tuple[float, ...] = (0.0, 0.1)
    about_a_bin: tuple[float, ...] = (-0.6, 0.0, 0.6)
    plain: float = 0.07  # of the nominal model's misfit: the most for a first guess from free motion
    evidence: float = 20.0  # twice the logarithm of a likelihood ratio, at which the estimate moves
    plain_evidence: float = 40.0
    small_move: float = 0.03  # one that small needs half of the evidence
    nearby: int = 4  # models on either side of the estimate, which are all that a long window tries on a quiet rig


THRESHOLDS = Thresholds()


class Bank:
    """What is worked out before the run."""

    def __init__(self, plant: Plant, factors: Array, family: Sequence[LinearSystem]) -> None:
        self.logarithms, self.cycle = np.log(factors), max(plant.cycle, _SHORTEST_CYCLE)
        self.sensors = np.flatnonzero(plant.motion_sensors)
        noise, self.width = np.sqrt(sensor_variances(plant))[self.sensors], len(plant.actuators)
        resolvents = [Resolvent(LinearSystem(model.A, model.B, model.C[self.sensors])) for model in family]
        loads = [signal.spectrum for signal in plant.signals.values()]
        self.windows: list[tuple[Window, int]] = []  # each with the samples between two fits
        for cycles, hop, band in _WINDOWS:
            # The monitor rounds a cycle to four samples, and the first window must end before its pause does.
            length = math.floor(cycles * (self.cycle - 2))
            length = fft.next_fast_len(length, real=True) if cycles > _WINDOWS[0][0] else length
            bins = min(cycles * band, int(_NYQUIST_SHARE * length / 2))
            window = Window(resolvents, noise, loads, plant.period, length, bins)
            if window.freedom.min() >= THRESHOLDS.least_freedom:
                self.windows.append((window, round(hop * self.cycle)))

    def is_short(self, window: Window) -> bool:
        return window.length < _WINDOWS[0][0] * self.cycle


class Estimator:
    """Its work is spread over the ticks. All that it does follows from the samples, so a rerun gives the same.

    dm_estimator.c is the same in C.
    """

    def __init__(self, bank: Bank) -> None:
        self._tones: Sequence[float] = ()
        self._bank = bank
        self._evidence: Array = np.zeros(len(bank.logarithms))  # against each model
        capacity = max(window.length for window, _ in bank.windows)
        self._history = SampleBuffer(capacity, len(bank.sensors) + bank.width)
        self.logarithm = 0.0  # of the factor
        # Until a force has acted it may guess from free motion, and takes that back if the forces' effect refutes it.
        self._is_untouched, self._is_guess, self._variance = True, False, math.inf
        self._is_far = True  # the last long window's best model was, from the estimate
        self._steps = self._watch()

    def know_tones(self, turns: Sequence[float]) -> None:
        """Their frequencies, in rad a period."""
        self._tones = turns

    def add(self, readings: Array, forces: Array) -> None:
        """Every sample in turn, with the forces of the period that it ended."""
        np.concatenate((readings[self._bank.sensors], forces), out=self._history.next_row())
        next(self._steps)

    def _watch(self) -> Iterator[None]:
        windows, history = self._bank.windows, self._history
        due: list[float] = [window.length for window, _ in windows]
        while True:
            yield
            if history.count >= min(due):
                window, hop = windows[place := due.index(min(due))]
                due[place] = history.count + hop
                yield from self._fit(window, window.trust * hop / window.length)

    def _fit(self, window: Window, share: float) -> Iterator[None]:
        """Only a `share` of its evidence is new."""
        samples, sensors, spacing = self._history.last(window.length), len(self._bank.sensors), math.tau / window.length
        tones = [turn for turn in self._tones if turn < window.highest_turn]
        lines = window.lines(np.add.outer(tones, spacing * np.array(THRESHOLDS.about_a_tone)).ravel())
        transform, fits = window.transform(samples, tones), []
        has_force, freedom = np.ptp(samples[:, sensors:], axis=0).any(), window.freedom - sensors * len(lines)
        if freedom.min() < THRESHOLDS.least_freedom or sensors * len(lines) ** 2 > THRESHOLDS.most_lines:
            return
        nearest = int(np.abs(self._bank.logarithms - self.logarithm).argmin())
        if is_short := self._bank.is_short(window):
            self._variance = window.fit(transform, slice(nearest, nearest + 1), lines).misfit[0] / freedom[nearest]
            if self._variance < THRESHOLDS.quiet:
                self._is_untouched &= not has_force
                return
        low, high = 0, len(freedom)
        if not is_short and has_force and self._variance < THRESHOLDS.quiet and not (self._is_guess or self._is_far):
            low, high = max(nearest - THRESHOLDS.nearby, low), min(nearest + THRESHOLDS.nearby + 1, high)
        stride = max(THRESHOLDS.values_a_tick // (window.values * (1 + (window.gains + sensors * len(lines)) // 4)), 1)
        for first in range(low, high, stride):
            yield
            fits.append(window.fit(transform, slice(first, min(first + stride, high)), lines))
        yield
        tried = np.clip(np.arange(len(freedom)), low, high - 1)  # the nearest that was stands for one that was not
        misfits, forced, residuals = (np.concatenate(parts)[tried - low] for parts in zip(*fits, strict=True))
        variance = max(float((misfits / freedom[tried]).min()), 0.5)  # over the stated noise's
        costs = misfits / variance * (freedom.mean() / freedom[tried]) + window.log_determinants[tried]
        costs += THRESHOLDS.evidence * (tried != np.arange(len(tried)))
        best = int(costs.argmin())
        if not is_short:
            self._is_far = abs(best - nearest) >= THRESHOLDS.nearby
        gain = self._at(costs, self.logarithm) - costs[best]
        if is_short:
            self._variance = variance
        elif variance > THRESHOLDS.stale * max(self._variance, 1):
            return
        if not has_force:
            if (
                self._is_untouched
                and misfits[best] < THRESHOLDS.plain * self._at(misfits, 0.0)
                and gain > THRESHOLDS.evidence
            ):
                self.logarithm, self._is_guess = self._least(costs)[0], True
            return
        self._is_untouched, powers = False, np.square(residuals[best]).reshape(-1, 2).sum(axis=1)
        is_forced = misfits[best] < THRESHOLDS.explained * forced[best]
        is_white = powers.mean() < THRESHOLDS.white * np.median(powers) / math.log(2)
        if not (is_forced or is_white):
            if self._is_guess and self._at(costs, 0.0) < self._at(costs, self.logarithm) - THRESHOLDS.evidence:
                self.logarithm, self._is_guess = 0.0, False
            return
        self._is_guess &= not (is_forced and best == nearest)
        # Near the noise a short window favours the models with few modes in its band, so it must be plain alone.
        if is_short and gain < THRESHOLDS.plain_evidence:
            return
        if gain > THRESHOLDS.evidence:  # only what no further tone could have caused counts
            yield
            more = window.lines(window.worst_turn(residuals[nearest]) + spacing * np.array(THRESHOLDS.about_a_bin))
            with_tone = window.fit(transform, slice(nearest, nearest + 1), np.vstack([lines, more])).misfit[0]
            unexplained = (with_tone - misfits[best] * (1 if is_white else 2)) / variance + sensors * len(more)
            unexplained += window.log_determinants[nearest] - window.log_determinants[best]
            share *= min(max(unexplained / gain, 0), 1)
        self._add_evidence(share * (costs - costs[best]))

    def _add_evidence(self, costs: Array) -> None:
        """As in a cumulative sum test, the past counts only so far against a model, or a change would go unseen."""
        self._evidence = costs + np.minimum(
            self._evidence - self._at(self._evidence, self.logarithm), THRESHOLDS.evidence
        )
        logarithm, least = self._least(self._evidence)
        needed = (
            THRESHOLDS.evidence if abs(logarithm - self.logarithm) > THRESHOLDS.small_move else THRESHOLDS.evidence / 2
        )
        if self._at(self._evidence, self.logarithm) - least > needed:
            self.logarithm, self._evidence, self._is_guess = logarithm, np.zeros(len(costs)), False

    def _parabola(self, costs: Array, place: int) -> tuple[float, float, float, float]:
        """Through three points of the grid: the middle one's logarithm, its cost, and the slope and curvature there."""
        logarithms, place = self._bank.logarithms, min(max(place, 1), len(costs) - 2)
        (below, at, above), step = costs[place - 1 : place + 2].tolist(), logarithms[1] - logarithms[0]
        return logarithms[place], at, (above - below) / (2 * step), (above - 2 * at + below) / step**2

    def _at(self, costs: Array, logarithm: float) -> float:
        middle, at, slope, curvature = self._parabola(costs, int(np.abs(self._bank.logarithms - logarithm).argmin()))
        return at + (logarithm - middle) * (slope + (logarithm - middle) * curvature / 2)

    def _least(self, costs: Array) -> tuple[float, float]:
        """Where, and how little."""
        logarithms, best = self._bank.logarithms, int(costs.argmin())
        if best in (0, len(costs) - 1):
            return float(logarithms[best]), float(costs[best])
        middle, at, slope, curvature = self._parabola(costs, best)
        shift = -slope / curvature if curvature > 0 else 0.0
        return float(middle + shift), at + shift * slope / 2
