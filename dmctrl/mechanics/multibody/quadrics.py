"""The Lagrangian and the constraints of natural coordinates: quadratic forms, and angles between directions."""

from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.mechanism import times


class QuadraticLagrangian(NamedTuple):
    matrix: Array
    load: Array
    constant: float

    def value(self, x: Array, t: Array | float) -> Array:
        return ((x @ self.matrix / 2 + self.load) * x).sum(axis=-1) + self.constant

    def gradient(self, x: Array, t: Array | float) -> Array:
        return x @ self.matrix + self.load

    def hessian(self, x: Array, t: Array | float) -> Array:
        return self.matrix

    def drift(self, x: Array, t: Array | float) -> float:
        return 0.0


class Quadrics:
    """Each form is (z, 1)' form (z, 1) / 2. The plain ones are constraints as they are.

    After them come a cosine form for each angle, and then a sine form for each. With w = cosine + i sine, that
    constraint is size x (the angle's coordinate - arg w), wrapped, so the coordinate counts whole turns.
    """

    def __init__(self, forms: Array, angles: Array, size: float) -> None:
        """`angles` has a row for each, which picks its coordinate from z."""
        self.angles, self._size, self._plain = angles, size, len(forms) - 2 * len(angles)
        self.forms = forms
        self.count, width = self._plain + len(angles), angles.shape[1]
        self._matrices = np.ascontiguousarray(forms[:, :-1, :-1]).reshape(len(forms), width * width)
        self._by_z = np.ascontiguousarray(forms[:, :-1, :-1].reshape(len(forms) * width, width).T)
        self._linear, self._constant = forms[:, -1, :-1].copy(), forms[:, -1, -1] / 2

    def _bent(self, z: Array) -> Array:
        return (z @ self._by_z).reshape(*z.shape[:-1], *self._linear.shape)

    def _forms(self, z: Array) -> tuple[Array, Array]:
        gradients = self._bent(z) + self._linear
        return times(gradients + self._linear, z) / 2 + self._constant, gradients

    def _turns(self, values: Array, gradients: Array) -> tuple[Array, Array]:
        """w, and the gradient of its logarithm."""
        cosines, sines = slice(self._plain, self.count), slice(self.count, None)
        w = values[..., cosines] + 1j * values[..., sines]
        return w, (gradients[..., cosines, :] + 1j * gradients[..., sines, :]) / w[..., None]

    def at(self, z: Array) -> tuple[Array, Array]:
        values, gradients = self._forms(z)
        if len(self.angles):
            w, logs = self._turns(values, gradients)
            values[..., self._plain : self.count] = self._size * np.angle(np.exp(1j * (z @ self.angles.T)) / w)
            gradients[..., self._plain : self.count, :] = self._size * (self.angles - logs.imag)
        return values[..., : self.count], gradients[..., : self.count, :]

    def curvature(self, z: Array, multipliers: Array) -> Array:
        w, logs = self._turns(*self._forms(z))
        turning = self._size * multipliers[..., self._plain :]
        weights = np.concatenate([multipliers[..., : self._plain], -(turning / w).imag, -(turning / w).real], axis=-1)
        return (weights @ self._matrices).reshape(*z.shape, -1) + (logs.mT @ (turning[..., None] * logs)).imag

    def along(self, z: Array, rates: Array) -> Array:
        seconds = times(self._bent(rates), rates)
        if len(self.angles):
            w, logs = self._turns(*self._forms(z))
            of_w = seconds[..., self._plain : self.count] + 1j * seconds[..., self.count :]
            seconds[..., self._plain : self.count] = -self._size * (of_w / w - times(logs, rates) ** 2).imag
        return seconds[..., : self.count]
