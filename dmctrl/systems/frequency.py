"""A linear system's transfer function, and frequencies that resolve it."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array, Complex

_PER_DECADE = 60
# Through a resonance the response runs round a circle. These offsets, in half-widths, divide that evenly.
_ROUND_A_POLE = np.tan(np.pi * (np.arange(16) - 7.5) / 16)
_LEAST_DAMPING = 1e-6  # so that no frequency falls on an undamped pole
_LARGEST_TURN, _HALVINGS, _MOST_FREQUENCIES = 0.25, 8, 8000  # rad from one frequency to the next
_BLOCK_VALUES = 1_000_000


class Transfer:
    """C (s I - A)^-1 B + D. In Schur form each s costs one triangular solve, and a repeated pole does no harm."""

    def __init__(self, A: Array, B: Array, C: Array, D: Array | float = 0.0) -> None:
        balanced, (scales, _) = linalg.matrix_balance(A, permute=False, separate=True)
        self._triangle, basis = linalg.rsf2csf(*linalg.schur(balanced))
        self._B, self._C, self._D = basis.conj().T @ (B / scales[:, None]), C * scales @ basis, D
        self.poles: Complex = self._triangle.diagonal()

    def __call__(self, s: Complex) -> Complex:
        """Points x outputs x inputs."""
        return np.concatenate([self._at(block) for block in np.array_split(s, self._blocks(len(s)))]) + self._D

    def _blocks(self, points: int) -> int:
        return min(points * self._B.size // _BLOCK_VALUES + 1, points)

    def _at(self, s: Complex) -> Complex:
        size, width = self._B.shape
        states, points = np.tile(self._B, len(s)), np.repeat(s, width)
        for end in range(size, 0, -16):  # in panels, so that most of the work is one matrix product
            first = max(end - 16, 0)
            states[first:end] += self._triangle[first:end, end:] @ states[end:]
            for row in range(end - 1, first - 1, -1):
                states[row] += self._triangle[row, row + 1 : end] @ states[row + 1 : end]
                states[row] /= points - self.poles[row]
        return np.asarray(self._C @ states, complex).reshape(-1, len(s), width).transpose(1, 0, 2)


def continuous_poles(poles: Complex, period_s: float) -> Complex:
    """Those of a sampled system, in 1/s."""
    return np.asarray(np.log(poles[np.abs(poles) > 0]) / period_s, complex)


def resolving_grid(poles: Complex, low_hz: float, high_hz: float) -> Array:
    """Rising frequencies (Hz): even on a logarithmic scale, and close round each of the `poles` (1/s) that is sharp."""
    even = np.geomspace(low_hz, high_hz, round(_PER_DECADE * np.log10(high_hz / low_hz)) + 2)
    centres = poles.imag / (2 * np.pi)
    widths = np.maximum(np.abs(poles.real) / (2 * np.pi), _LEAST_DAMPING * centres)
    sharp = widths < 0.2 * centres
    near = (centres[sharp, None] + widths[sharp, None] * _ROUND_A_POLE).ravel()
    return np.union1d(even, near[(near > low_hz) & (near < high_hz)])


def refined_grid(response: Callable[[Array], Complex], frequency_hz: Array) -> Array:
    """With more frequencies wherever the phase of any entry jumps, as it does through an antiresonance."""
    values = response(frequency_hz).reshape(len(frequency_hz), -1)
    for _ in range(_HALVINGS):
        jumps = np.flatnonzero((np.abs(np.angle(values[1:] * values[:-1].conj())) > _LARGEST_TURN).any(axis=1))
        jumps = jumps[np.diff(frequency_hz)[jumps] > _LEAST_DAMPING * frequency_hz[jumps] * 10]
        if not 0 < len(jumps) <= _MOST_FREQUENCIES - len(frequency_hz):
            break
        between = (frequency_hz[jumps] + frequency_hz[jumps + 1]) / 2
        frequency_hz = np.insert(frequency_hz, jumps + 1, between)
        values = np.insert(values, jumps + 1, response(between).reshape(len(between), -1), axis=0)
    return frequency_hz


def hold_response(frequency_hz: Array, period_s: float) -> Complex:
    """Of a zero-order hold: half a period's delay, and a slight droop."""
    cycles = frequency_hz * period_s
    return np.sinc(cycles) * np.exp(-1j * np.pi * cycles)
