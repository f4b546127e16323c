"""How well each of a family of models explains a window of samples.

Over a window, the Fourier transforms of a linear system's readings and forces obey Y = G U + T x exactly, where x is
its state at the start less that at the end. So what is left of Y - G U, once the best x is fitted, is the sensors'
noise under the true model, however the window was cut and whatever the feedback did.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.channels.signal import Spectrum
from dmctrl.core.c_core import aligned_zeros
from dmctrl.core.types import Array, Complex
from dmctrl.systems.linear import LinearSystem

_RANK = 1e-4  # of the largest singular value, among transients of unit size
_UNDER_NOISE = 0.25  # what evidence is worth under a random load, whose spectrum is known only roughly
RIDGE = 1e-9
_BLOCK, _LANES = 4, 8  # the C core takes a basis's rows and values so many at a time
_SMEAR = 2.0  # over the window's length: a random load's peak is no sharper than that


class Fit(NamedTuple):
    """Each is in units of the noise's variance, with one entry a model."""

    misfit: Array
    forced: Array  # what the forces account for
    residual: Array  # the real and imaginary parts, of each sensor at each frequency


class Resolvent:
    """C (z I - A)^-1, by the Schur form. Equal lags and rigid bodies leave A without a full set of eigenvectors."""

    def __init__(self, model: LinearSystem) -> None:
        self.model, (self._triangle, vectors) = model, linalg.rsf2csf(*linalg.schur(model.A))
        self._seen, self._back = model.C @ vectors, vectors.conj().T

    def at(self, z: Complex) -> Complex:
        """frequencies x outputs x states"""
        columns, turns = np.tile(self._seen.T, len(z)), z.repeat(len(self._seen))
        for at, column in enumerate(self._triangle.T):
            columns[at] = (columns[at] + column[:at] @ columns[:at]) / (turns - column[at])
        return (columns.T @ self._back).reshape(len(z), len(self._seen), -1)


class Window:
    """So many samples, of which the lowest `bins` frequencies above zero count."""

    def __init__(
        self,
        family: Sequence[Resolvent],
        noise: Array,
        loads: Sequence[Spectrum],
        period_s: float,
        length: int,
        bins: int,
    ) -> None:
        """The models' inputs are the actuators and then the `loads`. `noise` is each sensor's, as an rms."""
        self.length, self._bins, self._sensors = length, bins, len(noise)
        self.highest_turn = 2 * np.pi * (bins + 1) / length
        turns = 2 * np.pi * np.arange(1, bins + 1) / length
        z, hertz, width = np.exp(1j * turns), turns / (2 * np.pi * period_s), family[0].model.B.shape[1] - len(loads)
        self.z, self._alone = z, np.eye(len(noise), dtype=np.float32)[1:, :, None]
        self.gains = width + len(noise) - 1  # that a fit finds
        powers = np.array([_power(load, hertz, period_s) for load in loads]).reshape(len(loads), bins).T
        self.trust = _UNDER_NOISE if powers.any() else 1.0
        weights, bases, determinants = [], [], []
        for resolvent in family:
            transients, B = z[:, None, None] * resolvent.at(z), resolvent.model.B
            whitening = np.broadcast_to(np.diag(1 / noise), (bins, len(noise), len(noise)))
            if powers.any():
                loaded = resolvent.at(z * np.exp(_SMEAR / length)) @ B[:, width:] * np.sqrt(powers)[:, None]
                whitening = np.linalg.inv(np.linalg.cholesky(np.diag(noise**2) + loaded @ loaded.conj().mT))
            determinants.append(-4 * np.log(np.abs(np.diagonal(whitening, axis1=1, axis2=2))).sum())
            bases.append(_basis(whitening @ transients))
            weights.append(np.concatenate([whitening, whitening @ transients @ B[:, :width]], axis=2))
        rank, values = max(map(len, bases)), 2 * bins * len(noise)
        self.bases = aligned_zeros((len(bases), rank + -rank % _BLOCK, values + -values % _LANES), np.float32)
        for padded, basis in zip(self.bases, bases, strict=True):
            padded[: len(basis), :values] = basis
        self.weights = np.ascontiguousarray(np.transpose(weights, (0, 3, 2, 1)) * np.sqrt(2 / length), np.complex64)
        self.values = rank * values  # that the fit of one model goes through
        self.freedom = np.array([values - len(basis) - self.gains for basis in bases], float)
        self.log_determinants = np.array(determinants) - determinants[0]

    def transform(self, samples: Array, turns: Sequence[float]) -> Complex:
        """Each row has a sample's readings, and then the forces of the period that it ended.

        Sines at those frequencies (rad a period) are taken out first, or a strong tone's would swamp a fit's precision.
        """
        if turns:
            sines = np.exp(1j * np.outer(np.arange(self.length), turns)).view(float)
            samples = samples - sines @ np.linalg.solve(
                sines.T @ sines + np.eye(2 * len(turns)) / 1e3, sines.T @ samples
            )
        return np.fft.rfft(samples.T)[:, None, 1 : self._bins + 1].astype(np.complex64)

    def lines(self, turns: Array) -> Complex:
        """Two rows for each frequency (rad a period), that span the transforms of its sines."""
        z = self.z[:, None] * (1 + 1e-9)  # a frequency may be on a bin
        fractions = z / (z * z - 2 * np.cos(turns) * z + 1)
        return np.hstack([fractions, z * fractions]).T / np.tile(np.abs(fractions).max(axis=0), 2)[:, None]

    def fit(self, transform: Complex, models: slice, lines: Complex) -> Fit:
        """Each model may add any amount of those `lines` to each sensor, and have any gain on each channel.

        A gain that is off would otherwise pass for a stiffness wherever the forces bend the rig almost statically.
        """
        weights, sensors = self.weights[models], self._sensors
        bases = self.bases[models, :, : 2 * self._bins * sensors]
        terms, count = weights * transform, len(weights)
        forced = terms[:, sensors:].sum(axis=1, keepdims=True)
        tones = (weights[:, :sensors, None] * lines[:, None].astype(np.complex64)).reshape(count, -1, *forced.shape[2:])
        parts = [
            terms[:, :sensors].sum(axis=1, keepdims=True) - forced,
            forced,
            terms[:, sensors:],
            forced * self._alone,
            tones,
        ]
        real = np.ascontiguousarray(np.concatenate(parts, axis=1)).reshape(count, -1, forced[0].size).view(np.float32)
        sizes = np.sqrt(np.einsum("mri,mri->mr", real[:, 2:], real[:, 2:], dtype=float))[..., None] + 1e-30
        left = (real - (real @ bases.mT) @ bases).astype(float)
        rows, error = left[:, 2:] / sizes, left[:, 0, :, None]
        amounts = np.linalg.solve(rows @ rows.mT + RIDGE * np.eye(rows.shape[1]), rows @ error)
        residual = (error - rows.mT @ amounts)[..., 0]
        return Fit(np.square(residual).sum(axis=1), np.square(left[:, 1]).sum(axis=1), residual)

    def worst_turn(self, residual: Array) -> float:
        power = np.square(residual).reshape(self._sensors, -1, 2).sum(axis=(0, 2))
        return float(2 * np.pi / self.length * (power.argmax() + 1))


def _power(load: Spectrum, hertz: Array, period_s: float) -> Array:
    """The variance of the white noise that has its density at those frequencies. A window leaks it out of its band."""
    if load.band_hz is None:
        return 0 * hertz
    (low, high), spacing = load.band_hz, hertz[0]
    outside = np.maximum(np.maximum(low - hertz, hertz - high), 0) / spacing
    return load.rms**2 / (2 * period_s * max(high - low, spacing)) / (1 + outside**2 + 10 * outside)


def _basis(columns: Complex) -> Array:
    """Orthonormal rows that span the columns (frequencies x sensors x any), in the layout of a transform's floats."""
    rows = np.ascontiguousarray(columns.T, complex).reshape(columns.shape[2], -1).view(float)
    rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > _RANK**2 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
