"""The poles of a band: add one where the residual looks like a resonance, and drop any that noise explains."""

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import fftconvolve
from scipy.special import gammainccinv

from dmctrl.core.types import Array
from dmctrl.identify.pole_fit import BACKGROUND_TERMS, PoleFit, refined
from dmctrl.identify.spectra import Complex, Spectra

_FALSE_ALARM = 1e-10  # the chance that noise at one place passes for a pole
_NOISE_LINES = 65
_FINEST_DETAIL = 0.01  # of each value: no real structure is more linear, and clean data would take poles without end
_MOST_POLES = 60
_ROUNDS = 14


def search(band: Spectra) -> PoleFit:
    lines, drives = band.drives.shape
    most = min(_MOST_POLES, lines // (2 * drives) - BACKGROUND_TERMS)
    fit = PoleFit(band, np.empty(0, complex))
    for _ in range(_ROUNDS):
        if len(fit.poles) >= most:
            break
        variance = noise_variance(fit)
        weights = 1 / np.median(variance, axis=0)
        added = _candidates(fit, variance)[: most - len(fit.poles)]
        trial = _pruned(refined(PoleFit(band, np.append(fit.poles, added)), weights), weights)
        if fit.cost(weights) - trial.cost(weights) < _threshold(band) / 2:
            break
        fit = trial
    return fit


def noise_variance(fit: PoleFit) -> Array:
    """lines x outputs. The median of complex Gaussian noise's power is ln 2 times its mean."""
    lines, drives = fit.band.drives.shape
    power = np.abs(fit.residual) ** 2
    local = np.column_stack([median_filter(column, min(_NOISE_LINES, lines), mode="mirror") for column in power.T])
    frequency_hz = fit.band.frequency_hz[:, None]
    if fit.band.rate_hz and frequency_hz[1] > 1.9 * frequency_hz[0]:
        # At a record's lowest lines, drift rises as 1 / f: too steeply for the median to follow.
        local = np.maximum(local, np.median((power * frequency_hz**2)[:_NOISE_LINES], axis=0) / frequency_hz**2)
    free_share = 1 - (len(fit.poles) + BACKGROUND_TERMS) * drives / lines
    return local / (np.log(2) * free_share) + np.abs(_FINEST_DETAIL * fit.band.outputs) ** 2 + 1e-24


def significance(fit: PoleFit) -> Array:
    """poles x outputs: each pole's worth, over the most that noise would give."""
    under_peak = np.abs(fit.shapes) ** 2
    variance = (under_peak / under_peak.sum(axis=0)).T @ noise_variance(fit)
    return fit.worth / variance / _threshold(fit.band)


def _threshold(band: Spectra) -> float:
    return float(gammainccinv(band.drives.shape[1] * len(band.names), _FALSE_ALARM))


def _pruned(fit: PoleFit, weights: Array) -> PoleFit:
    """One at a time: of two poles on one peak, either is dispensable, but not both."""
    count = len(fit.poles)
    while len(fit.poles) and (scores := significance(fit).sum(axis=1)).min() < 1:
        fit = PoleFit(fit.band, np.delete(fit.poles, scores.argmin()))
    return fit if len(fit.poles) == count else refined(fit, weights)


def _candidates(fit: PoleFit, variance: Array) -> Complex:
    """Where a bank of matched filters finds most in the residual: the best place, and others clear of it."""
    band, lines = fit.band, len(fit.residual)
    widths = 0.4 * 2.5 ** np.arange(np.log(lines / 2) / np.log(2.5))  # in lines
    matches = np.zeros((len(widths), lines))
    for match, width in zip(matches, widths, strict=True):
        kernel = 1 / (width + 1j * np.arange(1 - lines, lines))[:, None]
        for drive in band.drives.T[:, :, None]:
            observed = fftconvolve(drive.conj() * fit.residual / variance, kernel, "same", axes=0)
            expected = fftconvolve(np.abs(drive) ** 2 / variance, np.abs(kernel) ** 2, "same", axes=0)
            match += np.sum(np.abs(observed) ** 2 / np.maximum(expected, 1e-12 * expected.max(axis=0) + 1e-100), axis=1)
    score, width_at = matches.max(axis=0), widths[matches.argmax(axis=0)]
    enough = max(_threshold(band), score.max() / 30)
    chosen: list[int] = []
    while len(chosen) < _MOST_POLES and (score.max() > enough or not chosen):
        chosen.append(best := int(score.argmax()))
        score[np.abs(np.arange(lines) - best) < 8 + 3 * (width_at + width_at[best])] = 0
    return -width_at[chosen] * np.gradient(band.frequency_hz)[chosen] + 1j * band.frequency_hz[chosen]
