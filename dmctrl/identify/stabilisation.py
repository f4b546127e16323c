"""The poles of rational fits of rising order, by the least-squares complex frequency-domain method (LSCF).

It shares nothing with the search for modes but the spectra, so it is a second opinion. A structure's poles stay put as
the order rises, and those that only fit the noise move about.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from dmctrl.core.types import Array
from dmctrl.identify.peaks import MOST_DAMPING
from dmctrl.identify.spectra import Spectra

SAME_FREQUENCY, SAME_DAMPING = 0.01, 0.1  # relative changes from one order to the next
_ORDER, _MOST_LINES, _MOST_OUTPUTS = 30, 4000, 8
_BAND_RATIO, _MARGIN_RATIO, _BAND_LINES = 3.0, 1.25, 150  # the last at least, for each drive


class Poles(NamedTuple):
    """One entry for each decaying pole of each order."""

    order: Array
    frequency_hz: Array
    damping_ratio: Array
    keeps_frequency: np.ndarray
    keeps_damping: np.ndarray  # and its frequency


def stabilisation(spectra: Spectra) -> Poles:
    """Band by band, so that the low modes get as many poles as the high ones."""
    f, rows, stop = spectra.frequency_hz, [], len(spectra.frequency_hz)
    least = _BAND_LINES * spectra.drives.shape[1]
    while stop:
        start = min(int(np.searchsorted(f, f[stop - 1] / _BAND_RATIO)), stop - least)
        start = start if start >= least / 2 else 0
        low, high = np.searchsorted(f, [f[start] / _MARGIN_RATIO, f[stop - 1] * _MARGIN_RATIO])
        band = spectra.lines(slice(low, high, (high - low) // _MOST_LINES + 1))
        rows += [row for row in _rows(band) if f[start] <= row[1] <= f[stop - 1]]
        stop = start
    table = np.reshape(rows, (-1, 5)).T
    return Poles(table[0], table[1], table[2], table[3] > 0, table[4] > 0)


def _rows(spectra: Spectra) -> list[tuple[float, ...]]:
    """Each output is A(z) Y = sum_d B_d(z) drive_d, with one A for all. z goes once round the circle over the band."""
    f, (lines, drives) = spectra.frequency_hz, spectra.drives.shape
    highest = min(_ORDER, lines // (2 * drives + 2))
    span_hz = 1.05 * (f[-1] - f[0])
    powers = np.exp(-2j * np.pi * np.outer(f - f[0], np.arange(highest + 1)) / span_hz)
    grams = []
    for output in spectra.outputs.T[:_MOST_OUTPUTS]:
        # Halfway to relative errors, or the tallest peak would take every pole.
        output = output / np.abs(output).max()
        weights = (np.abs(uniform_filter1d(np.abs(output) ** 2, max(lines // 100, 3))) + 1e-12) ** -0.25
        signals = np.column_stack([output, spectra.drives]) * weights[:, None]
        basis = (powers[:, :, None] * (signals / np.linalg.norm(signals, axis=0))[:, None]).reshape(lines, -1)
        grams.append(basis.conj().T @ basis)
    rows, before = list[tuple[float, ...]](), np.zeros(0, complex)
    for order in range(1, highest + 1):
        places = np.arange((order + 1) * (drives + 1))
        denominator, numerators = places[:: drives + 1], places[places % (drives + 1) > 0]
        reduced = 1e-13 * np.eye(order + 1, dtype=complex)
        for gram in grams:
            cross = gram[np.ix_(numerators, denominator)]
            inner = gram[np.ix_(numerators, numerators)] + 1e-12 * np.eye(len(numerators))
            reduced += gram[np.ix_(denominator, denominator)] - cross.conj().T @ np.linalg.solve(inner, cross)
        # With the last coefficient fixed, the poles that the data do not need grow, and so are easily told.
        roots = np.roots(np.append(np.linalg.solve(reduced[:-1, :-1], -reduced[:-1, -1]), 1))
        turns = np.log(roots[roots != 0]) / (2 * np.pi)
        poles = span_hz * turns.real + 1j * (f[0] + span_hz * (turns.imag % 1))
        poles = poles[(poles.real <= 0) & (-poles.real < MOST_DAMPING * poles.imag) & (poles.imag < f[-1])]
        for pole in poles:
            last = before[np.abs(before - pole).argmin()] if len(before) else 0j
            keeps_frequency = abs(abs(last) / abs(pole) - 1) < SAME_FREQUENCY
            keeps_damping = keeps_frequency and abs(last.real - pole.real) <= SAME_DAMPING * -pole.real
            rows.append((order, abs(pole), -pole.real / abs(pole), keeps_frequency, keeps_damping))
        before = poles
    return rows
