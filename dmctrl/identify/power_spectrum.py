"""The modes in a spectrum that has no phase.

Near a mode the power is (a + b x) / ((f_r^2 - f^2)^2 + (2 zeta f_r f)^2) on a smooth background, where x runs across
the peak. An estimate's scatter is proportional to its value, so the logarithm is fitted. A peak is a mode if that form
explains it far better than a smooth curve does.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import least_squares, nnls
from scipy.signal import find_peaks

from dmctrl.core.types import Array
from dmctrl.identify.modal import ModalFit
from dmctrl.identify.peaks import MOST_DAMPING, Mode
from dmctrl.identify.spectra import Spectra

_LEAST_SCATTER = 0.02  # nepers: no real spectrum follows a formula more closely
_LEAST_PROMINENCE = 0.3  # nepers
_LEAST_SCORE = 60  # the fall in the squared residual, in variances, that noise does not give
_WINDOW, _LEAST_WINDOW_LINES, _MOST_WINDOW_LINES = 5, 12, 2000  # the first in half-widths, on either side
_MOST_CANDIDATES = 150


class _Peak(NamedTuple):
    hertz: float
    half_width_hz: float
    score: float

    def covers(self, hertz: float, spacing_hz: float) -> bool:
        return abs(hertz - self.hertz) < self.half_width_hz + 1.5 * spacing_hz


def fit_power(spectra: Spectra, count: int, lines: slice) -> ModalFit:
    """`outputs` holds the root of each power, which is an amplitude."""
    f = spectra.frequency_hz
    power = (np.abs(spectra.outputs) / np.abs(spectra.outputs).max(axis=0)) ** 2
    power = np.maximum(power, [column[column > 0].min() for column in power.T])
    peaks: list[_Peak] = []
    for peak in sorted((peak for column in power.T for peak in _peaks(f, column)), key=lambda peak: -peak.score):
        if not any(known.covers(peak.hertz, np.interp(peak.hertz, f, np.gradient(f))) for known in peaks):
            peaks.append(peak)
    terms = np.column_stack([f**0, *(_resonance(f, *peak[:2]) for peak in peaks)])
    fitted = np.column_stack([terms @ nnls(terms / column[:, None], f**0)[0] for column in power.T])
    fitted = np.sqrt(fitted) * np.abs(spectra.outputs).max(axis=0) + 0j
    wanted = sorted(peak for peak in peaks if f[lines.start] <= peak.hertz <= f[lines.stop - 1])
    modes = [Mode(complex(-width, np.sqrt(hertz**2 - width**2))) for hertz, width, _ in wanted]
    return ModalFit(modes[:count], spectra.lines(lines), fitted[lines], len(modes) > count)


def _resonance(f: Array, hertz: float, half_width_hz: float) -> Array:
    """Of height 1."""
    return 1 / (((hertz**2 - f**2) / (2 * half_width_hz * hertz)) ** 2 + (f / hertz) ** 2)


def _scatter(level: Array) -> float:
    """A window makes neighbouring lines alike, so every third is compared."""
    bends = level[6:] - 2 * level[3:-3] + level[:-6]
    return max(float(np.median(np.abs(bends))) / (0.6745 * np.sqrt(6)), _LEAST_SCATTER)


def _peaks(f: Array, power: Array) -> list[_Peak]:
    level, spacing = np.log(power), np.gradient(f)
    scatter, candidates = _scatter(level), []
    for width in 3 ** np.arange(max(int(np.log(len(f) / 10) / np.log(3)), 0) + 1):
        smooth, noise = uniform_filter1d(level, width, mode="nearest"), scatter / np.sqrt(max(width / 2, 1))
        places, facts = find_peaks(smooth, prominence=max(_LEAST_PROMINENCE, 5 * noise))
        for place, prominence in zip(places, facts["prominences"], strict=True):
            below = np.flatnonzero(smooth < smooth[place] - min(np.log(2), prominence / 2))
            candidates.append((prominence / noise, place, int(np.abs(below - place).min())))
    peaks: list[_Peak] = []
    for _, place, half_lines in sorted(candidates, reverse=True)[:_MOST_CANDIDATES]:
        if any(peak.covers(f[place], spacing[place]) for peak in peaks):
            continue
        peak = _fitted(f, level, _Peak(f[place], half_lines * spacing[place], 0.0), peaks, scatter)
        if peak and not any(known.covers(peak.hertz, spacing[place]) for known in peaks):
            peaks.append(peak)
    # Again, now that each one's neighbours are known.
    again = (_fitted(f, level, peak, [other for other in peaks if other is not peak], scatter) for peak in peaks)
    return [peak for peak in again if peak]


def _fitted(f: Array, level: Array, guess: _Peak, others: list[_Peak], scatter: float) -> _Peak | None:
    spacing_hz = float(np.interp(guess.hertz, f, np.gradient(f)))
    reach = max(_WINDOW * guess.half_width_hz, _LEAST_WINDOW_LINES * spacing_hz)
    window = np.flatnonzero(np.abs(f - guess.hertz) <= min(reach, 0.6 * guess.hertz))
    window = window[:: len(window) // _MOST_WINDOW_LINES + 1]
    if len(window) < _LEAST_WINDOW_LINES:
        return None
    f, level = f[window], level[window] - level[window].max()
    x = np.interp(f, f[[0, -1]], [-1, 1])
    near = sorted(others, key=lambda other: abs(other.hertz - guess.hertz))[:2]
    tails = np.array([(tail := _resonance(f, *other[:2])) / tail.max() for other in near]).reshape(-1, len(f))

    def background(values: Array) -> Array:
        return np.exp(values[0] + values[1] * x + values[2] * x**2) + np.exp(values[3:]) @ tails

    def shape(values: Array) -> tuple[float, float]:
        return guess.hertz + values[0] * guess.half_width_hz, guess.half_width_hz * np.exp(values[1])

    def residual(values: Array) -> Array:
        peak = np.exp(values[2] + values[3] * x) * _resonance(f, *shape(values))
        return np.log(peak + background(np.insert(values[4:], 2, 0))) - level

    def smooth_residual(values: Array) -> Array:
        return np.log(background(values)) - level

    floor, heights = max(level.min(), -50), [max(np.median(level - np.log(tail)) - 1, -50) for tail in tails]
    limit = np.array([3, 4, 60, 3, 60, 20, *[60] * len(near)])
    start = np.clip([0, 0, 0, 0, floor - 1, 0, *heights], 1 - limit, limit - 1)
    fit = least_squares(residual, start, bounds=(-limit, limit), max_nfev=60)
    start = np.clip([level.mean(), 0, 0, *heights], -59, 59)
    smooth = least_squares(smooth_residual, start, bounds=([-60, -20, -0.5, *-limit[6:]], 60), max_nfev=30)
    hertz, half_width_hz = shape(fit.x)
    score = 2 * (smooth.cost - fit.cost) / max(scatter**2, min(2 * fit.cost / len(f), 4 * scatter**2))
    under = np.interp(hertz, f, background(np.insert(fit.x[4:], 2, 0)))
    is_mode = score > _LEAST_SCORE and np.exp(fit.x[2]) > under / 2 and half_width_hz < MOST_DAMPING * hertz
    return _Peak(hertz, half_width_hz, score) if is_mode and f[0] < hertz < f[-1] else None
