"""How far a linear model's readings are from a record's.

The record is cut into segments, each with a start and sensor biases of its own, which are projected out. Short
segments forgive a wrong frequency, so a fit starts on those. Long ones then pin it down.
"""

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array

_RIDGE = 1e-6
_UNSEEN = 1e-7  # a mode with a node at every sensor is round-off, which must not be scaled up


class OutputError:
    def __init__(self, forces: Array, readings: Array, length: int) -> None:
        """Row k of `forces` acts from reading k to the next. Segments are about `length` samples long."""
        self._forces, self._count = forces, max(len(readings) // length, 1)
        self._length = len(readings) // self._count
        self._weights = 1 / np.where(readings.std(axis=0) > 0, readings.std(axis=0), 1.0)
        self.measured = self._segments(readings * self._weights).reshape(-1, self._count)

    def _segments(self, values: Array) -> Array:
        """samples x channels x segments."""
        whole = values[: self._count * self._length]
        return whole.reshape(self._count, self._length, values.shape[1]).transpose(1, 2, 0)

    def parts(self, A: Array, B: Array, C: Array, delay: float) -> tuple[Array, Array]:
        """What no start or bias explains: of the readings, and of each actuator's response `delay` periods late."""
        width, C, padded = B.shape[1], self._weights[:, None] * C, 2 * len(self._forces)
        turned = np.exp(-2j * np.pi * delay * np.fft.rfftfreq(padded))[:, None]
        late = np.fft.irfft(np.fft.rfft(self._forces, padded, axis=0) * turned, padded, axis=0)[: len(self._forces)]
        seen = np.empty((self._length, *C.shape))
        for sample in range(self._length):
            seen[sample], C = C, C @ A
        free = np.hstack([seen.reshape(-1, len(A)), np.tile(np.eye(len(C)), (self._length, 1))])
        sizes = np.linalg.norm(free, axis=0)
        if not np.isfinite(sizes).all():
            raise np.linalg.LinAlgError
        free = free / np.maximum(sizes, _UNSEEN * sizes.max())
        # The ridge keeps the projection smooth in the model where two modes can hardly be told apart.
        root = linalg.cholesky(free.T @ free + _RIDGE * np.eye(free.shape[1]), lower=True)
        span = linalg.solve_triangular(root, free.T, lower=True).T

        size = 2 * self._length
        impulses = np.fft.rfft(np.pad(seen @ B, ((1, 0), (0, 0), (0, 0))), size, axis=0)
        spectra = np.fft.rfft(self._segments(late), size, axis=0)
        responses = np.fft.irfft(impulses[..., None] * spectra[:, None], size, axis=0)[: self._length]
        columns = np.concatenate([self.measured[:, None], responses.reshape(len(span), width, self._count)], axis=1)
        left = (columns - np.tensordot(span, np.tensordot(span, columns, (0, 0)), 1)).transpose(1, 2, 0)
        return left[0].ravel(), left[1:].reshape(width, left[0].size)

    def as_readings(self, residual: Array) -> Array:
        """A vector of `parts`, as samples x sensors in their own units."""
        return residual.reshape(-1, len(self._weights)) / self._weights
