"""Channels with rates of their own, on the clock of the fastest."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.identify.peaks import Mode
from dmctrl.identify.recording import LEAST_SAMPLES, LONGEST_GAP
from dmctrl.tables.columns import left_out

_DEGREE = 7  # the images that a spline leaves of a tone fall with this power of the frequency, and one more
_USABLE = 0.45  # of a channel's own rate
_SAME_POLE = 0.3  # half-widths


class Samples(NamedTuple):
    t: Array
    values: Array  # NaN where there is none

    @property
    def step_s(self) -> float:
        return float(np.median(np.diff(self.t))) if len(self.t) > 1 else np.inf


class OneClock(NamedTuple):
    t: Array
    values: dict[int, Array]
    limits_hz: dict[int, float]  # of those that were resampled: above it they hold nothing of their own
    warnings: list[str]


def on_one_clock(columns: dict[int, Samples], responses: Collection[int], names: list[str]) -> OneClock:
    native = {column: _at_native_rate(samples, may_be_held=column in responses) for column, samples in columns.items()}
    t = next(iter(columns.values())).t
    step_s = Samples(t[np.isfinite(t)], t).step_s
    if all(columns[column].t is t and not samples.step_s > 1.5 * step_s > 0 for column, samples in native.items()):
        return OneClock(t, {column: samples.values for column, samples in columns.items()}, {}, [])
    for column in (column for column, samples in native.items() if np.any(np.diff(samples.t) <= 0)):
        raise InputError(f"the time of '{names[column]}' does not rise. Correct it, or choose others with --response.")
    fastest = min(samples.step_s for samples in native.values())
    base = max((samples for samples in native.values() if samples.step_s <= 1.001 * fastest), key=lambda s: len(s.t))
    values, limits_hz, warnings, short = {}, {}, [], []
    for column, samples in native.items():
        if np.array_equal(samples.t, base.t):
            values[column] = samples.values
        elif (resampled := _resampled(samples, base.t)) is None:
            short.append(names[column])
        else:
            values[column], limits_hz[column] = resampled, _USABLE / samples.step_s
            shared = base.t[np.isfinite(resampled)] - base.t[0]
            warnings.append(
                f"'{names[column]}' has a clock of its own, at {1 / samples.step_s:.6g} Hz. It is used below "
                f"{limits_hz[column]:.4g} Hz, from {shared[0]:.4g} to {shared[-1]:.4g} s."
            )
    warnings += left_out(short, "too few samples beside the others. Choose one alone with --response")
    return OneClock(base.t, values, limits_hz, warnings)


def without_aliases(modes: list[Mode], limits_hz: Array) -> tuple[list[Mode], list[str]]:
    """A slow channel with no filter shows a faster one's mode folded about half its rate, with the same decay."""
    warnings = {}
    for rate_hz in set(limits_hz[np.isfinite(limits_hz)] / _USABLE):
        for high in (mode for mode in modes if mode.pole.imag > rate_hz / 2):
            folded = complex(high.pole.real, abs(high.pole.imag - rate_hz * round(high.pole.imag / rate_hz)))
            for mode in (mode for mode in modes if abs(mode.pole - folded) < _SAME_POLE * abs(folded.real)):
                warnings[mode] = (
                    f"{mode.frequency_hz:.4g} Hz is not listed: it is the alias of {high.frequency_hz:.4g} Hz in a "
                    f"channel that is sampled at {rate_hz:.6g} Hz."
                )
    return [mode for mode in modes if mode not in warnings], list(warnings.values())


def _at_native_rate(samples: Samples, may_be_held: bool) -> Samples:
    """Without the rows in which a slow sensor's cell is empty, or repeats its last reading."""
    known = np.isfinite(samples.t) & np.isfinite(samples.values)
    t, values = samples.t[known], samples.values[known]
    changes = np.flatnonzero(np.diff(values)) + 1
    if not may_be_held or len(runs := np.diff(changes)) < LEAST_SAMPLES or runs.min() < 2:
        return Samples(t, values)
    single = runs <= runs.min() + 1
    if single.mean() < 0.6:  # a slow signal that is coarsely rounded has runs of every length
        return Samples(t, values)
    slots = np.cumsum([0, *np.round(runs / runs[single].mean())]).astype(int)
    every = np.arange(slots[-1] + 1)
    clock = np.polynomial.Polynomial.fit(slots, t[changes] - t[0], 1)(every) + t[0]
    return Samples(clock, values[changes][np.searchsorted(slots, every, "right") - 1])


def _resampled(samples: Samples, t: Array) -> Array | None:
    """NaN outside it and in its long gaps. None if it covers less than half of `t`."""
    if np.sum((samples.t >= t[0]) & (samples.t <= t[-1])) < LEAST_SAMPLES:
        return None
    after = np.clip(np.searchsorted(samples.t, t), 1, len(samples.t) - 1)
    covered = (t >= samples.t[0]) & (t <= samples.t[-1])
    covered &= samples.t[after] - samples.t[after - 1] <= LONGEST_GAP * samples.step_s
    spline = make_interp_spline(samples.t - t[0], samples.values, _DEGREE)
    return np.where(covered, spline(t - t[0]), np.nan) if covered.mean() >= 0.5 else None
