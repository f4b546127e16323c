"""A System as its electronics see it: each actuator and sensor behind a first-order lag."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dmctrl.mechanics.system import Linearization, System
from dmctrl.types import Array


class _Lags:
    """dy/dt = omega (input - y) over one step. An infinite bandwidth gives y = input."""

    def __init__(self, bandwidths_hz: Sequence[float], step_s: float) -> None:
        exponent = 2 * np.pi * np.array(bandwidths_hz, dtype=float) * step_s
        self.left = np.exp(-exponent)  # what is left of an error at the step's end
        self.mean = -np.expm1(-exponent) / exponent  # and on average over the step


class LaggedSystem(System):
    """The state is the structure's, then each actuator's force, then each sensor's reading.

    Both lags are integrated exactly: the command is constant over a step, and the displacement is linear.
    Every channel has its state, lag or no lag, so a plant and a model of one rig always agree in layout.
    """

    def __init__(self, structure: System, actuators_hz: Sequence[float], sensors_hz: Sequence[float]) -> None:
        self._structure = structure
        self._actuators, self._sensors = (_Lags(actuators_hz, structure.step_s), _Lags(sensors_hz, structure.step_s))
        self._cuts = [structure.state_size, structure.state_size + len(actuators_hz)]
        self.step_s, self.actuator_count = structure.step_s, structure.actuator_count
        self.state_size = self._cuts[1] + len(sensors_hz)
        self.is_linear = structure.is_linear

        everything = sparse.eye_array(self.state_size, format="csr")
        self._motion = everything[: self._cuts[0]]
        self.sensor_map = everything[self._cuts[1] :]
        self.coordinate_map = structure.coordinate_map @ self._motion

    def settled(self, motion: Array) -> Array:
        """The state for the structure's state `motion`, with idle actuators and sensors that have caught up."""
        return np.concatenate([motion, np.zeros(self.actuator_count), self._structure.sensor_map @ motion])

    def jolted(self, state: Array, change: Array) -> Array:
        """`state` after a sudden `change` in the structure's state, which the sensors have yet to follow."""
        return state + self._motion.T @ change

    def energy(self, state: Array) -> float:
        return self._structure.energy(state[: self._cuts[0]])

    def _mean_force(self, actual: Array, command: Array) -> Array:
        return command + self._actuators.mean * (actual - command)

    def _step_nonlinear(self, state: Array, force: Array) -> Array:
        motion, actual, reading = np.split(state, self._cuts)
        after = self._structure.step(motion, self._mean_force(actual, force))
        start, end = self._structure.sensor_map @ motion, self._structure.sensor_map @ after
        reading = end + self._sensors.left * (reading - start) - self._sensors.mean * (end - start)
        return np.concatenate([after, force + self._actuators.left * (actual - force), reading])

    def linearize(self, state: Array, force: Array) -> Linearization:
        motion, actual, _ = np.split(state, self._cuts)
        inner = self._structure.linearize(motion, self._mean_force(actual, force))
        drive, sense, seen = self._actuators, self._sensors, self._structure.sensor_map
        diagonal = sparse.diags_array
        E = [
            [inner.E, None, None],
            [None, sparse.eye_array(len(drive.left)), None],
            [diagonal(sense.mean - 1) @ seen, None, sparse.eye_array(len(sense.left))],
        ]
        A = [
            [inner.A, inner.B @ diagonal(drive.mean), None],
            [None, diagonal(drive.left), None],
            [diagonal(sense.mean - sense.left) @ seen, None, diagonal(sense.left)],
        ]
        B = [
            [inner.B @ diagonal(1 - drive.mean)],
            [diagonal(1 - drive.left)],
            [sparse.csr_array((len(sense.left), self.actuator_count))],
        ]
        return Linearization(
            sparse.block_array(E, format="csr"),
            sparse.block_array(A, format="csr"),
            sparse.block_array(B, format="csr"),
            self._motion.T @ inner.c,
            self._motion.T @ inner.energy @ self._motion,
        )
