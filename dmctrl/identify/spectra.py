"""Every kind of measurement in one form: a mode adds (a constant) x (a drive) x (its resonance) to each output.

The Fourier transform of a finite record of a linear system is exactly Y = G U + T, and the transient T has the poles
of G. So T is the response to one more drive, equal to 1, and no window is needed. A ring-down has only that drive,
and so has a frequency response.
"""

from dataclasses import dataclass, replace

import numpy as np

from dmctrl.core.types import Array, Complex


@dataclass(frozen=True, eq=False)
class Spectra:
    """A pole is in Hz: (-zeta + j sqrt(1 - zeta^2)) times the natural frequency."""

    frequency_hz: Array  # rising, and above zero
    names: list[str]  # of the outputs
    outputs: Complex  # lines x outputs
    drives: Complex  # lines x drives
    rate_hz: float | None  # None in continuous time
    limits_hz: Array | None = None  # above which each output means nothing

    def lines(self, chosen: slice) -> "Spectra":
        return replace(
            self, frequency_hz=self.frequency_hz[chosen], outputs=self.outputs[chosen], drives=self.drives[chosen]
        )

    def part(self, chosen: slice, outputs: np.ndarray) -> "Spectra":
        """Some lines of some outputs."""
        names = [name for name, is_kept in zip(self.names, outputs, strict=True) if is_kept]
        return replace(self.lines(chosen), names=names, outputs=self.outputs[chosen][:, outputs], limits_hz=None)

    def resonances(self, poles: Complex) -> tuple[Complex, Complex]:
        """lines x poles: 1 / (j f - pole), or its sampled form, and the derivative by the pole."""
        if self.rate_hz is None:
            shape: Complex = np.reciprocal(np.subtract.outer(1j * self.frequency_hz, poles))
            return shape, shape**2
        step = 2 * np.pi / self.rate_hz
        turn = np.outer(np.exp(-1j * step * self.frequency_hz), np.exp(step * poles))
        turn[turn == 1] = 1 - 1e-16  # a steady tone may lie exactly on a line
        shape = step / (1 - turn)
        return shape, shape**2 * turn


def of_signals(
    inputs: dict[str, Array], outputs: dict[str, Array], rate_hz: float, limits_hz: Array | None = None
) -> Spectra:
    """The line at 0 Hz is left out, and with it every offset."""
    responses = np.column_stack(list(outputs.values()))
    frequency_hz = np.fft.rfftfreq(len(responses), 1 / rate_hz)[1:]
    drives = [np.fft.rfft(values)[1:] for values in inputs.values()]
    drives = [*(drive / np.abs(drive).max() for drive in drives), np.ones(len(frequency_hz), complex)]
    transform = np.fft.rfft(responses, axis=0)[1:] / rate_hz
    return Spectra(frequency_hz, list(outputs), transform, np.column_stack(drives), rate_hz, limits_hz)
