"""Least squares for the poles of one band, by variable projection: the amplitudes are linear, and are eliminated."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from dmctrl.core.types import Array
from dmctrl.identify.spectra import Complex, Spectra

BACKGROUND_TERMS = 3  # of the polynomial that stands for the modes outside the band
_RIDGE = 1e-11  # drives may be proportional, and poles may meet
_ITERATIONS = 12
_SETTLED = 0.3  # a fall in cost, in units of one value's variance, that is not worth another step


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
