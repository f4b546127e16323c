"""The poles of one band, by least squares with variable projection: the amplitudes are linear, and are eliminated.

The search adds a pole where the residual looks like a resonance, and drops any that noise explains.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.ndimage import median_filter
from scipy.signal import fftconvolve
from scipy.special import gammainccinv

from dmctrl.core.types import Array, Complex
from dmctrl.identify.spectra import Spectra

BACKGROUND_TERMS = 3  # of the polynomial that stands for the modes outside the band
_RIDGE = 1e-11  # drives may be proportional, and poles may meet
_ITERATIONS = 12
_SETTLED = 0.3  # a fall in cost, in units of one value's variance, that is not worth another step
_FALSE_ALARM = 1e-10  # the chance that noise at one place passes for a pole
_NOISE_LINES = 65
_FINEST_DETAIL = 0.01  # of each value: no real structure is more linear, and clean data would take poles without end
_MOST_POLES = 60
_ROUNDS = 14


class PoleFit:
    """The best amplitudes for given poles."""

    def __init__(self, band: Spectra, poles: Complex) -> None:
        self.band, self.poles = band, poles
        lines, drives = band.drives.shape
        self.shapes, self._slopes = band.resonances(poles)
        place = np.interp(band.frequency_hz, band.frequency_hz[[0, -1]], [-1, 1])
        terms = np.hstack([self.shapes, np.polynomial.legendre.legvander(place, BACKGROUND_TERMS - 1)])
        self._basis = (terms[:, :, None] * band.drives[:, None, :]).reshape(lines, -1)
        self._adjoint = self._basis.conj().T
        gram = self._adjoint @ self._basis
        gram[np.diag_indices_from(gram)] += _RIDGE * gram.diagonal().real + 1e-100
        self._factor = cho_factor(gram)
        solution = cho_solve(self._factor, self._adjoint @ band.outputs)
        self.residual: Complex = band.outputs - self._basis @ solution
        # poles x drives x outputs
        self.amplitudes: Complex = solution.reshape(-1, drives, len(band.names))[: len(poles)]

    def cost(self, weights: Array) -> float:
        return float(np.sum(np.abs(self.residual) ** 2 @ weights))

    def part(self, chosen: np.ndarray) -> Complex:
        """lines x outputs: what the chosen poles add to the fit."""
        by_drive = np.tensordot(self.shapes[:, chosen], self.amplitudes[chosen], 1)
        return np.einsum("ld,ldo->lo", self.band.drives, by_drive)

    @cached_property
    def worth(self) -> Array:
        """poles x outputs: how much the squared residual would rise without each pole."""
        count, drives, _ = self.amplitudes.shape
        size = count * drives
        inverse = cho_solve(self._factor, np.eye(len(self._adjoint)))[:size, :size]
        blocks = np.einsum("pdpe->pde", inverse.reshape(count, drives, count, drives))
        return np.sum(self.amplitudes.conj() * np.linalg.solve(blocks, self.amplitudes), axis=1).real

    def normal_equations(self, weights: Array) -> tuple[Complex, Complex]:
        """Gauss-Newton's, for a change of the poles. The model is analytic in them, so they stay complex."""
        matrix = np.zeros((len(self.poles),) * 2, complex)
        gradient = np.zeros(len(self.poles), complex)
        for output, weight in enumerate(weights):
            jacobian = self._slopes * (self.band.drives @ self.amplitudes[:, :, output].T)
            adjoint, absorbed = jacobian.conj().T, self._adjoint @ jacobian
            matrix += weight * (adjoint @ jacobian - absorbed.conj().T @ cho_solve(self._factor, absorbed))
            gradient += weight * adjoint @ self.residual[:, output]
        return matrix, gradient


def refined(fit: PoleFit, weights: Array) -> PoleFit:
    """Levenberg-Marquardt. `weights` are the outputs' inverse variances."""
    frequency_hz = fit.band.frequency_hz
    span = frequency_hz[-1] - frequency_hz[0]
    caution = 1e-3
    for _ in range(_ITERATIONS if len(fit.poles) else 0):
        matrix, gradient = fit.normal_equations(weights)
        cost = fit.cost(weights)
        # No pole moves further than the width of its peak, or than its distance from the nearest line.
        radius = np.minimum(2 / np.abs(fit.shapes).max(axis=0) + span / len(frequency_hz), span)
        while True:
            step = np.linalg.solve(matrix + np.diag(caution * np.abs(matrix.diagonal()) + 1e-100), gradient)
            trial = PoleFit(fit.band, fit.poles + step / np.maximum(1, np.abs(step) / radius))
            if trial.cost(weights) < cost:
                break
            if (caution := caution * 30) > 1e3:
                return fit
        fit, caution = trial, caution / 10
        if cost - fit.cost(weights) < max(_SETTLED, 1e-3 * cost):
            break
    return fit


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


def pole_errors(fit: PoleFit) -> Array:
    """Each pole's standard error (Hz), if the others are right."""
    noise = np.median(np.abs(fit.residual) ** 2, axis=0) / np.log(2) + 1e-24
    information = fit.normal_equations(1 / noise)[0].diagonal().real
    return np.maximum(2 * information, 1e-100) ** -0.5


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
