"""A structure as its electronics see it: each actuator and sensor behind a first-order lag."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.mechanics.structure import Structure
from dmctrl.systems.power import Power
from dmctrl.systems.system import System


class _Lags:
    """dy/dt = omega (input - y) over one step. An infinite bandwidth gives y = input."""

    def __init__(self, bandwidths_hz: Sequence[float], step_s: float) -> None:
        exponent = 2 * np.pi * np.array(bandwidths_hz, dtype=float) * step_s
        self.left = np.exp(-exponent)  # what is left of an error at the step's end
        self.mean = -np.expm1(-exponent) / exponent  # and on average over the step


class ChannelDynamics(System):
    """The state is the structure's, then each actuator's force, then each sensor's reading.

    Both lags are integrated exactly: the command is constant over a step, and what a sensor measures is linear.
    Every channel has its state, lag or no lag, so a plant and a model of one rig always agree in layout.
    The structure's inputs past the actuators' are loads, which have neither lag nor state.
    """

    def __init__(self, structure: Structure, actuators_hz: Sequence[float], sensors_hz: Sequence[float]) -> None:
        self._structure, h, diagonal = structure, structure.step_s, sparse.diags_array
        drive, sense = _Lags(actuators_hz, h), _Lags(sensors_hz, h)
        sizes = [structure.state_size, len(actuators_hz), len(sensors_hz)]
        ends = np.cumsum([0, *sizes, structure.actuator_count, *sizes])
        w = sparse.eye_array(ends[-1], format="csr")
        motion, actual, reading, inputs, motion_after, actual_after, reading_after = (
            w[start:end] for start, end in pairwise(ends)
        )

        # A force acts by its mean over the step. A shaker sets the next level, half a step past this one's end.
        command, loads = inputs[: sizes[1]], inputs[sizes[1] :]
        felt = np.where(structure.ports.shakers[: sizes[1]], drive.left**1.5, drive.mean)
        inner = self._inner = sparse.vstack(
            [motion, command + diagonal(felt) @ (actual - command), loads, motion_after], "csr"
        )
        first, last = structure.sensor_map @ motion, structure.sensor_map @ motion_after
        is_rate = structure.ports.accelerometers.astype(float)  # of a velocity, and so constant over the step
        constant = diagonal(is_rate / h) @ (last - first) + sparse.csr_array(structure.ports.feedthrough) @ inputs
        start, end = (diagonal(1 - is_rate) @ rows + constant for rows in (first, last))
        lags = [
            sparse.csr_array(motion.shape),
            actual_after - command - diagonal(drive.left) @ (actual - command),
            reading_after - end - diagonal(sense.left) @ (reading - start) + diagonal(sense.mean) @ (end - start),
        ]
        self.motion_map, self.force_map, self.sensor_map = (rows[:, : ends[3]] for rows in (motion, actual, reading))
        super().__init__(structure.equations.within(self.motion_map.T.tocsr(), inner, sparse.vstack(lags, "csr")), h)
        self.coordinate_map = structure.coordinate_map @ self.motion_map
        self.velocity_map = structure.velocity_map @ self.motion_map

    @cached_property
    def energy_hessian(self) -> sparse.csr_array:
        return (self.motion_map.T @ self._structure.energy_hessian @ self.motion_map).tocsr()

    @cached_property
    def power(self) -> Power:
        return self._structure.power.within(self._inner)

    def inner(self, windows: Array) -> Array:
        """Rows of (state, command, next state) as the structure has them."""
        return (self._inner @ windows.T).T

    def settled(self, motion: Array) -> Array:
        """The state for the structure's state `motion`, with idle actuators and sensors that have caught up."""
        readings = (self._structure.sensor_map @ motion) * ~self._structure.ports.accelerometers
        return np.concatenate([motion, np.zeros(self.force_map.shape[0]), readings])

    def by_motion(self, by_settled: Array) -> Array:
        """A gradient by `settled`, as one by its argument."""
        by_readings = (self.sensor_map @ by_settled) * ~self._structure.ports.accelerometers
        return self.motion_map @ by_settled + by_readings @ self._structure.sensor_map

    @cached_property
    def rest(self) -> Array | None:
        return None if self._structure.rest is None else self._holding(self._structure.rest)

    @property
    def rest_force(self) -> Array:
        return self._structure.rest_force

    @property
    def linearised_at(self) -> Array:
        return self._holding(self._structure.linearised_at)

    def _holding(self, motion: Array) -> Array:
        return self.settled(motion) + self.rest_force[: self.force_map.shape[0]] @ self.force_map

    def on_constraints(self, states: Array) -> Array:
        size = self._structure.state_size
        return np.concatenate([self._structure.on_constraints(states[..., :size]), states[..., size:]], axis=-1)

    def disturbed(self, state: Array, change: Array) -> Array:
        size = self._structure.state_size
        return np.concatenate([self._structure.disturbed(state[:size], change[:size]), state[size:]])

    def momentum(self, state: Array) -> Array:
        return self._structure.momentum(state[..., : self._structure.state_size])

    def kick(self, state: Array, impulse: Array) -> Array:
        return self._structure.kick(state[: self._structure.state_size], impulse) @ self.motion_map

    def overflow(self, t: float) -> NoSolutionError:
        return self._structure.overflow(t)

    def energy(self, states: Array, t: Array | float = 0.0) -> Array:
        return self._structure.energy(states[..., : self._structure.state_size], t)
