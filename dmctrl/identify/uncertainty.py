"""What a least-squares fit can and cannot say of its parameters."""

import numpy as np

from dmctrl.core.types import Array

_NO_EFFECT = 1e-5  # a singular value of the scaled Jacobian that finite differences cannot tell from zero
_LEAST_NOISE = 1e-6


def standard_errors(jacobian: Array, residual: Array, channels: int) -> Array:
    """Infinite for a parameter that has no effect, or the same effect as others. The residual lists `channels` in turn.

    A model's error is not white noise. Neighbouring residuals that are alike count as fewer.
    """
    series = residual.reshape(-1, channels)
    alike = np.clip((series[1:] * series[:-1]).sum() / ((series**2).sum() or 1.0), 0, 0.99)
    variance = max((residual**2).mean(), _LEAST_NOISE**2) * (1 + alike) / (1 - alike)
    sizes = np.linalg.norm(jacobian, axis=0)
    _, values, vectors = np.linalg.svd(jacobian / np.where(sizes > 0, sizes, 1.0), full_matrices=False)
    seen = values > _NO_EFFECT
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(variance * ((vectors[seen] / values[seen, None]) ** 2).sum(axis=0)) / sizes
    return np.where((np.abs(vectors[~seen]).max(axis=0, initial=0) > 0.01) | (sizes == 0), np.inf, errors)
