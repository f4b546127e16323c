"""Which of a band's poles are modes. The rest describe the background, or a peak that is not quite linear."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from dmctrl.core.types import Array, Complex
from dmctrl.identify.pole_fit import PoleFit, noise_variance, pole_errors, refined, significance

MOST_DAMPING = 0.3
_MOST_GROWTH = 7.0  # nepers over the record
_LEAST_CYCLES = 3  # in the record
_LEAST_SIGNIFICANCE = 2.0
_TOP = 0.2  # half-widths
_AROUND = 4  # half-widths: far enough that an antiresonance does not flatter a ripple
_NEAR = 0.03  # of the frequency: the furthest apart that two poles of one peak lie
_SAME_SHAPE = 0.9  # modal assurance criterion
_BACKBONE_POLES = 4  # in one peak
_UNCANCELLED = 0.3  # of a peak's power
_STEADY = 4  # standard errors: a growth within so many is none
_FINEST_GROWTH = 5e-3  # of the lines' spacing, which is 3 % over the record
_SIDELOBE = 0.1  # of a near neighbour's height


@dataclass(frozen=True)
class Mode:
    pole: complex  # Hz
    is_nonlinear: bool = False  # its frequency follows a backbone curve as it decays

    @property
    def frequency_hz(self) -> float:
        return abs(self.pole)

    @property
    def damping_ratio(self) -> float:
        return 0.0 - self.pole.real / abs(self.pole)  # never -0.0


def modes_of(fit: PoleFit) -> list[Mode]:
    if not len(fit.poles):
        return []
    frequency_hz = fit.band.frequency_hz
    spacings_hz = np.interp(fit.poles.imag, frequency_hz, np.gradient(frequency_hz))
    noise = np.sqrt(np.median(noise_variance(fit), axis=0))
    # poles x drives x outputs, in units of the noise
    shapes = fit.amplitudes * np.linalg.norm(fit.band.drives, axis=0)[:, None] / noise
    scores, fitted = significance(fit), fit.band.outputs - fit.residual
    errors_hz, peaks = pole_errors(fit), []
    for group in _groups(fit.poles, np.linalg.svd(shapes, full_matrices=False)[2][:, 0], spacings_hz):
        spacing_hz = spacings_hz[group].mean()  # the inverse of the record's length
        part = fit.part(group)
        pole = _one_pole(fit, group, part, noise)
        doubt_hz = _STEADY * errors_hz[group].min()
        if -min(doubt_hz, _FINEST_GROWTH * spacing_hz) < pole.real < max(doubt_hz, _FINEST_GROWTH * spacing_hz):
            pole = 1j * pole.imag
        mode = Mode(pole, is_nonlinear=len(group) >= _BACKBONE_POLES)
        distance = np.abs(frequency_hz - pole.imag)
        top, peak, around = (distance <= widths * abs(pole.real) + spacing_hz for widths in (_TOP, 1, _AROUND))
        # A pole that others cancel at its top only shapes a slope or an antiresonance.
        shows = np.sum(np.abs(fitted[top]) ** 2, axis=0) > _UNCANCELLED * np.sum(np.abs(part[top]) ** 2, axis=0)
        if (
            _stands_out(part[peak] * shows, fitted[around] - part[around], scores[group].sum(axis=0))
            and max(frequency_hz[0], _LEAST_CYCLES * spacing_hz) < pole.imag < frequency_hz[-1]
            and abs(mode.damping_ratio) < MOST_DAMPING
            and 2 * np.pi * pole.real / spacing_hz < _MOST_GROWTH
        ):
            peaks.append((mode, np.linalg.norm(part[peak] / noise, axis=1).max()))

    def is_sidelobe(mode: Mode, height: float) -> bool:
        near = (its_height for other, its_height in peaks if abs(other.frequency_hz / mode.frequency_hz - 1) < _NEAR)
        return height < _SIDELOBE * max(near, default=0)

    return [mode for mode, height in peaks if not is_sidelobe(mode, height)]


def _stands_out(peak: Complex, background: Complex, scores: Array) -> bool:
    """A mode's peak outweighs the rest of the fit around it: in all outputs together, or beyond doubt in one."""
    if not len(peak):
        return False
    peak_power, background_power = np.mean(np.abs(peak) ** 2, axis=0), np.median(np.abs(background) ** 2, axis=0)
    together = peak_power.sum() > background_power.sum() and scores.sum() > _LEAST_SIGNIFICANCE
    return bool(together or np.any((peak_power > 10 * background_power) & (scores > 10 * _LEAST_SIGNIFICANCE)))


def _groups(poles: Complex, unit_shapes: Complex, spacings_hz: Array) -> list[np.ndarray]:
    """The poles of each peak.

    Two are one peak if the record cannot tell them apart, or if they overlap and move the outputs alike. A bent
    backbone curve takes a looser chain of three or more.
    """
    apart = np.abs(poles.imag[:, None] - poles.imag)
    widths = np.abs(poles.real)
    overlap = widths[:, None] + widths
    alike = np.abs(unit_shapes.conj() @ unit_shapes.T) ** 2 > _SAME_SHAPE
    narrow = widths < MOST_DAMPING * poles.imag
    near = (apart < _NEAR * poles.imag) & narrow & narrow[:, None]
    chained = near & alike & (apart < 2 * overlap + 3 * spacings_hz)
    _, chains = connected_components(chained, directed=False)
    in_long_chain = np.bincount(chains)[chains] >= 3
    unresolved = apart < np.maximum(spacings_hz, np.minimum(widths[:, None], widths))
    linked = (chained & in_long_chain) | (near & unresolved) | (near & alike & (apart < overlap))
    count, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]


def _one_pole(fit: PoleFit, group: np.ndarray, part: Complex, noise: Array) -> complex:
    """The single pole that best stands for a group, whose share of the fit is `part`."""
    if len(group) == 1:
        return complex(fit.poles[group[0]])
    alone = replace(fit.band, outputs=part)
    starts = [PoleFit(alone, fit.poles[[pole]]) for pole in group]
    return complex(refined(min(starts, key=lambda start: start.cost(noise**-2)), noise**-2).poles[0])
