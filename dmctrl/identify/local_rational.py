"""A frequency response from signals, by the local rational method.

Near any frequency, the transform of a finite record is Y = (N U + T) / D, where N, T and D are short polynomials in the
distance from it, and T is the transient. Fitting them needs no window, so a resonance that rings for longer than the
record keeps its height, which averaged periodograms would flatten. Every input has its own N.
"""

from typing import NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array, Complex

_DEGREE = 2
_LINES_AN_UNKNOWN = 3
_SHARE = 0.02  # of the frequency: the least half-width of a band, since resonances widen as they rise
_REWEIGHTINGS = 2


class MeasuredResponse(NamedTuple):
    response: Complex
    coherence: Array  # partial: of what the other inputs and the transient leave, the share that this input explains


def measured_response(
    inputs: Array, output: Array, rate_hz: float, frequency_hz: Array, half_width_hz: float
) -> MeasuredResponse:
    """From the first column of `inputs`. Each fit takes the lines within at least `half_width_hz`."""
    lines_hz = np.fft.rfftfreq(len(output), 1 / rate_hz)[1:]  # without 0 Hz, and so without any offset
    drives, outputs = np.fft.rfft(inputs, axis=0)[1:], np.fft.rfft(output)[1:]
    fewest = _LINES_AN_UNKNOWN * ((inputs.shape[1] + 1) * (_DEGREE + 1) + _DEGREE)
    if len(lines_hz) < fewest:
        raise InputError(f"it has {len(output)} samples, and a response needs {2 * fewest}. Record for longer.")
    drives, fits = np.column_stack([drives, np.ones(len(drives))]), []
    for hertz in frequency_hz:
        count = min(max(round(2 * max(half_width_hz, _SHARE * hertz) / lines_hz[0]), fewest), len(lines_hz))
        first = int(np.clip(np.searchsorted(lines_hz, hertz) - count // 2, 0, len(lines_hz) - count))
        band = slice(first, first + count)
        fits.append(_local_fit((lines_hz[band] - hertz) / (count * lines_hz[0] / 2), drives[band], outputs[band]))
    responses, coherences = zip(*fits, strict=True)
    return MeasuredResponse(np.array(responses), np.array(coherences))


def _local_fit(distances: Array, drives: Complex, outputs: Complex) -> tuple[complex, float]:
    """At distance 0. A pole that the data do not need would fit the noise, so their number is chosen by BIC."""
    powers, lines = np.vander(distances, _DEGREE + 1, increasing=True), len(distances)
    numerators = (drives[:, :, None] * powers[:, None]).reshape(lines, -1)
    candidates = []
    for poles in range(_DEGREE + 1):
        rising, denominator = powers[:, 1 : poles + 1], np.ones(lines, complex)
        for _ in range(_REWEIGHTINGS + 1 if poles else 0):  # Sanathanan and Koerner's iteration
            columns = np.hstack([-outputs[:, None] * rising, numerators]) / denominator[:, None]
            denominator = 1 + rising @ _solved(columns, outputs / denominator)[0][:poles]
        columns = numerators / denominator[:, None]
        coefficients, misfit = _solved(columns, outputs)
        freedom = lines - columns.shape[1] - poles
        candidates.append((lines * np.log(misfit / freedom) + 2 * poles * np.log(lines), coefficients[0], columns))
    _, response, columns = min(candidates, key=lambda candidate: candidate[0])
    noise, unexplained = (
        _solved(kept, outputs)[1] / (lines - kept.shape[1]) for kept in (columns, columns[:, _DEGREE + 1 :])
    )
    return complex(response), max(1 - noise / unexplained, 0.0)


def _solved(columns: Complex | Array, values: Complex) -> tuple[Complex, float]:
    """The least-squares coefficients, and the sum of squares that is left."""
    sizes = np.linalg.norm(columns, axis=0) + 1e-100
    coefficients = np.linalg.lstsq(columns / sizes, values, rcond=1e-10)[0] / sizes
    return coefficients, float(np.linalg.norm(values - columns @ coefficients) ** 2) + 1e-200
