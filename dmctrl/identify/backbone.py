"""A ring-down along a backbone curve: its pitch changes with its amplitude, as a hard-plucked string's does.

No few poles fit such a peak. Each is filtered out alone, and its mean frequency and decay are measured in time.
"""

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import find_peaks
from scipy.signal.windows import hann

from dmctrl.core.types import Array, Complex
from dmctrl.identify.modal import ModalFit
from dmctrl.identify.peaks import Mode
from dmctrl.identify.pole_fit import PoleFit
from dmctrl.identify.spectra import Spectra

_ENERGY_KEPT = 0.999  # the rest of the record is left out of the search for peaks
_PROMINENCE_DB = 15
_RANGE_DB = 45  # below the highest peak
_FLOOR_LINES = 201
_MASKING = ((0.03, 0), (0.3, 20))  # a peak within this share of the frequency hides any that is this many dB lower
_FILTER_WIDTH = 0.2  # of the frequency, on either side, where no neighbour is closer
_LEAST_FILTER_LINES = 6


def track_modes(outputs: Array, rate_hz: float, spectra: Spectra, count: int, lines: slice) -> ModalFit:
    """`outputs` is samples x outputs, and `spectra` is its transform."""
    motion = (outputs - outputs.mean(axis=0)) / outputs.std(axis=0)
    energy = np.cumsum(np.sum(motion**2, axis=1))
    motion = motion[: np.searchsorted(energy, _ENERGY_KEPT * energy[-1]) + 1]
    peaks_hz = _peaks_hz(motion, rate_hz)
    low, high = spectra.frequency_hz[[lines.start, lines.stop - 1]]
    wanted = peaks_hz[(low <= peaks_hz) & (peaks_hz <= high)]
    transform = np.fft.rfft(motion, 2 * len(motion), axis=0)  # padded, so that the end does not wrap round
    modes = []
    for peak_hz in wanted[:count]:
        width_hz = np.abs(peaks_hz[peaks_hz != peak_hz] - peak_hz).min(initial=np.inf) / 2
        pole = _mean_pole(transform, rate_hz / (2 * len(motion)), peak_hz, min(width_hz, _FILTER_WIDTH * peak_hz))
        modes.append(Mode(pole, is_nonlinear=True))
    stop = int(np.searchsorted(spectra.frequency_hz, wanted[count])) + 1 if len(wanted) > count else lines.stop
    shown = spectra.lines(slice(lines.start, stop))
    fit = PoleFit(shown, np.array([mode.pole for mode in modes], complex))
    return ModalFit(modes, shown, shown.outputs - fit.residual, len(wanted) > count)


def _peaks_hz(motion: Array, rate_hz: float) -> Array:
    power = np.sum(np.abs(np.fft.rfft(motion * hann(len(motion))[:, None], axis=0)) ** 2, axis=1)
    level = 10 * np.log10(power + 1e-300)
    least = np.maximum(median_filter(level, _FLOOR_LINES, mode="mirror") + _PROMINENCE_DB, level.max() - _RANGE_DB)
    peaks = find_peaks(level, height=least, prominence=_PROMINENCE_DB)[0]
    peaks = peaks[peaks >= _LEAST_FILTER_LINES]
    kept = [
        peak
        for peak in peaks
        if all(level[peak] >= level[peaks[np.abs(peaks - peak) < near * peak]].max() - drop for near, drop in _MASKING)
    ]
    return np.array(kept) * rate_hz / len(motion)


def _mean_pole(transform: Complex, spacing_hz: float, peak_hz: float, width_hz: float) -> complex:
    """The slope of the logarithm of one peak's complex envelope, each instant weighted by its amplitude."""
    centre, half = round(peak_hz / spacing_hz), max(round(width_hz / spacing_hz), 2 * _LEAST_FILTER_LINES)
    passed = transform.take(np.arange(centre - half, centre + half + 1), axis=0, mode="clip")
    passed = np.linalg.svd(passed * hann(len(passed))[:, None], full_matrices=False)[0][:, 0]
    settled = slice(4, half - 3)  # the filter rings for four samples after the start and before the end
    envelope = np.fft.ifft(np.fft.ifftshift(passed))[settled]
    t = np.arange(len(passed))[settled] / (len(passed) * spacing_hz)
    logarithm = np.column_stack([np.log(np.abs(envelope)), np.unwrap(np.angle(envelope))])
    decay, turning = np.polyfit(t, logarithm, 1, w=np.abs(envelope) ** 0.5)[0] / (2 * np.pi)
    return complex(min(decay, 0.0), centre * spacing_hz + turning)
