"""Damping injection, and energy shaping by interconnection, on the ports that the actuators work on.

With z the displacement at the ports, the controller is a port-Hamiltonian system of one state z_c, joined to the
structure by dz_c/dt = dz/dt and f = -dH_c/dz_c - damping dz/dt. So z_c - z is a Casimir, which is set to zero, and

    H_c = stiffness (z - z*)^2 / 2 - f* z

puts the minimum of H + H_c at the shape that the forces f* hold, with z = z*. Damping injection has H_c = 0.
"""

from typing import NamedTuple

import numpy as np

from dmctrl.control.closed_loop import Feedback
from dmctrl.control.controller import Controller, Measurement
from dmctrl.control.observers.kalman_filter import Observer
from dmctrl.core.types import Array
from dmctrl.systems.sampled import Matrices

_TAIL = 16  # periods for which a late tick leaves the holding forces on


class Gains(NamedTuple):
    """One entry an actuator."""

    damping: Array
    stiffness: Array


class SetPoint(NamedTuple):
    forces: Array
    state: Array  # the observer's, less rest
    readings: Array  # less those at rest
    ramp: float  # periods that it takes to get there


def measured(gains: Gains, velocities: Array, positions: Array, delay: int) -> Feedback:
    """`velocities` and `positions` take the readings to those of the ports."""
    width, sensors = velocities.shape
    nothing = Matrices(np.zeros((0, 0)), np.zeros((0, width)), np.zeros((sensors, 0)))
    direct = gains.damping[:, None] * velocities + gains.stiffness[:, None] * positions
    return Feedback(nothing, nothing.C.T, nothing.B.T, delay, direct)


def estimated(
    gains: Gains, model: Matrices, correction: Array, positions: Array, period_s: float, delay: int
) -> Feedback:
    """`positions` takes the model's state to the ports' displacements z.

    The force is -damping (z' - z) / period - stiffness (z' + z) / 2, with z and z' predicted for the two ends of its
    hold. On the model, and with no lag, its work is then exactly the fall in H_c, less a loss.
    """
    on_next, on_first = ((gains.stiffness / 2 + way * gains.damping / period_s)[:, None] * positions for way in (1, -1))
    gain = np.linalg.solve(np.eye(len(positions)) + on_next @ model.B, on_next @ model.A + on_first)
    return Feedback(model, correction, gain, delay)


class PortController(Controller):
    def __init__(self, law: Feedback, observer: Observer | None, at_rest: Array, set_point: SetPoint) -> None:
        """`at_rest` are the readings there."""
        self._law, self._observer, self._at_rest, self._set_point = law, observer, at_rest, set_point
        ahead = np.eye(len(law.model.A))
        for _ in range(law.delay):
            ahead = np.hstack([law.model.A @ ahead, law.model.B])
        self._by_present = law.gain @ ahead
        self._held = law.gain[:, : len(set_point.state)] @ set_point.state

    def _share(self, index: Array | int) -> Array:
        """Of the way to the set point. It starts and ends with no speed."""
        done = np.minimum(index / self._set_point.ramp, 1.0)
        return done * done * (3 - 2 * done)

    def expected(self, index: int) -> Array:
        return self._at_rest + self._share(index) * self._set_point.readings

    def feedforward(self, first: int, count: int) -> Array | None:
        if not self._set_point.forces.any():
            return None
        return self._share(first + np.arange(count, dtype=float))[:, None] * self._set_point.forces

    def observe(self, measurement: Measurement) -> None:
        if self._observer is not None:
            self.estimate = self._observer.update(measurement)

    def update(self, measurement: Measurement) -> Array:
        shares = self._share(measurement.index + self._law.delay + np.arange(_TAIL, dtype=float))
        forces = shares[:, None] * self._set_point.forces
        if self._law.direct is not None and measurement.sensors is not None:
            forces[0] -= self._law.direct @ (measurement.sensors - self.expected(measurement.index))
        if self._observer is not None:
            self.estimate = self._observer.update(measurement)
            present = np.concatenate((self.estimate, self._observer.biases, measurement.pending.ravel()))
            forces[0] -= self._by_present @ present - shares[0] * self._held
        return forces
