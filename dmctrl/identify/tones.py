"""Steady tones that no input drives, such as a fan's or the mains', and a record without them.

A tone is a pole that neither decays nor answers an input. It is fitted together with the modes around it, since a
notch would take away the very peak that a fan is most likely to shake.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from dmctrl.core.types import Array, Complex
from dmctrl.identify.pole_fit import PoleFit, noise_variance, refined, search
from dmctrl.identify.recording import Recording
from dmctrl.identify.spectra import Spectra, of_signals

_AROUND_LINES, _AROUND_WIDTHS = 32, 6  # on either side of a peak; the lines are for each drive
_NARROW = 0.5  # of the lines' spacing
_AS_GOOD = 1.5  # times the cost with a free pole
_NEEDED = 5  # times less cost than without it. A line of a random load, or part of a tone that wanders, gives up to 3
_SIGNIFICANT = 30  # a fall in the cost, in variances
_MOST_TONES = 4  # around one peak


class _Tone(NamedTuple):
    hertz: float
    amplitudes: Complex  # the factor on exp(j omega t) in each output
    poles: Complex  # that were fitted with it (Hz)
    residual: Complex  # lines x outputs


def without_tones(recording: Recording, peaks_hz: Sequence[complex]) -> tuple[Recording, list[float]]:
    """Also the tones' frequencies. They are sought around those poles."""
    tones_hz, t = list[float](), np.arange(len(recording)) / recording.rate_hz
    spectra = of_signals(recording.inputs, recording.outputs, recording.rate_hz)
    spacing_hz = spectra.frequency_hz[0]
    for peak in peaks_hz:
        reach_hz = max(_AROUND_LINES * spectra.drives.shape[1] * spacing_hz, -_AROUND_WIDTHS * peak.real)
        lines = slice(*np.searchsorted(spectra.frequency_hz, [peak.imag - reach_hz, peak.imag + reach_hz]))
        for _ in range(_MOST_TONES):
            scale = np.abs(spectra.outputs[lines]).max(axis=0) + 1e-300
            band = replace(spectra.lines(lines), outputs=spectra.outputs[lines] / scale)
            if not (tone := _strongest_tone(band, len(t), tones_hz)):
                break
            waves = 2 * np.outer(tone.amplitudes * scale, np.exp(2j * np.pi * tone.hertz * t)).real
            outputs = dict(zip(recording.outputs, [*recording.outputs.values()] - waves, strict=True))
            recording = replace(recording, outputs=outputs)
            spectra = of_signals(recording.inputs, outputs, recording.rate_hz)
            tones_hz.append(tone.hertz)
    return recording, sorted(tones_hz)


def _strongest_tone(band: Spectra, samples: int, known_hz: Sequence[float]) -> _Tone | None:
    fit, near_hz = search(band), _NARROW * (band.frequency_hz[1] - band.frequency_hz[0])
    for pole in sorted(fit.poles, key=lambda pole: -np.linalg.norm(fit.part(fit.poles == pole))):
        is_new = all(abs(pole.imag - hertz) > near_hz for hertz in known_hz)
        is_inside = band.frequency_hz[1] < pole.imag < band.frequency_hz[-2]
        if abs(pole.real) < near_hz and is_new and is_inside and (tone := _as_tone(fit, pole, samples, near_hz)):
            return tone
    return None


def _as_tone(fit: PoleFit, pole: complex, samples: int, near_hz: float) -> _Tone | None:
    """If the fit needs a tone there, and gains little from letting it decay and answer the inputs."""
    hertz, poles, weights = pole.imag, fit.poles[fit.poles != pole], _weights(fit)
    for _ in range(2):  # a strong tone hides a mode, which shows once most of the tone is gone
        hertz, amplitudes, _, _ = _fitted(fit.band, samples, hertz, poles, weights)
        band = replace(fit.band, outputs=fit.band.outputs - _transform(fit.band, samples, -hertz) * amplitudes.conj())
        rest = search(replace(band, outputs=band.outputs - _transform(band, samples, hertz) * amplitudes))
        weights, is_at_tone = _weights(rest), np.abs(rest.poles - 1j * hertz) < near_hz / 2
        poles = rest.poles - near_hz * is_at_tone
        # A pole at the tone is what is left of it, or else a mode.
        for start in [poles[~is_at_tone], poles][: 1 + is_at_tone.any()]:
            tone = _fitted(band, samples, hertz, start, weights)
            free, lacking = (
                refined(PoleFit(band, kept), weights).cost(weights)
                for kept in (np.append(tone.poles, pole), tone.poles)
            )
            enough = min(_AS_GOOD * min(free, fit.cost(weights)), lacking / _NEEDED, lacking - _SIGNIFICANT)
            if np.sum(np.abs(tone.residual) ** 2 @ weights) < enough:
                return tone
    return None


def _weights(fit: PoleFit) -> Array:
    return 1 / np.median(noise_variance(fit), axis=0)


def _transform(band: Spectra, samples: int, hertz: float) -> Complex:
    """Of exp(j omega t), as a column: Dirichlet's kernel, which stays finite where the tone is on a line."""
    assert band.rate_hz is not None
    cycles = (hertz - band.frequency_hz[:, None]) / band.rate_hz
    kernel = samples * np.sinc(samples * cycles) / np.sinc(cycles)
    return np.exp(1j * np.pi * (samples - 1) * cycles) * kernel / band.rate_hz


def _fitted(band: Spectra, samples: int, hertz: float, poles: Complex, weights: Array) -> _Tone:
    """From that frequency and those poles, by variable projection."""
    spacing_hz = band.frequency_hz[1] - band.frequency_hz[0]

    def moved(lines: Array) -> _Tone:
        new_hz, new_poles = float(hertz + spacing_hz * lines[0]), poles + spacing_hz * (lines[1::2] + 1j * lines[2::2])
        columns = np.hstack([_transform(band, samples, new_hz), band.outputs])
        both = PoleFit(replace(band, names=["", *band.names], outputs=columns), new_poles)
        wave, outputs = np.hsplit(both.residual, [1])
        amplitudes = np.linalg.lstsq(wave, outputs)[0][0]
        return _Tone(new_hz, amplitudes, new_poles, outputs - wave * amplitudes)

    def residual(lines: Array) -> Array:
        left = (moved(lines).residual * np.sqrt(weights)).ravel()
        return np.concatenate([left.real, left.imag])

    return moved(least_squares(residual, np.zeros(1 + 2 * len(poles)), ftol=1e-4, max_nfev=20).x)
