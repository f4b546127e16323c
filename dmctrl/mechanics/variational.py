"""The discrete Euler-Lagrange equations of a discrete Lagrangian, as a System.

Between levels q0 and q1, with z = (m, v) = ((q0 + q1) / 2, (q1 - q0) / h),

    Ld(q0, q1) = h H(z) + h (W(q0) + W(q1)) / 2,

where H holds the terms sampled at half steps and W those at whole steps. Stationary action at q1, with
damping C and actuators B, is eq. (10). For the next interval z' it reads

    H_v(z) - H_v(z') + h (H_m(z) + H_m(z')) / 2 + h W_q(q1) - h C (v + v') / 2 + h B f = 0.

The state is z: position and velocity at the sample instant, whatever the step.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.errors import InputError, NoSolutionError
from dmctrl.mechanics.functional import Functional
from dmctrl.mechanics.modes import Vibration, is_positive_definite, largest_stable_step
from dmctrl.mechanics.system import Linearization, System
from dmctrl.types import Array

_NEWTON_ITERATIONS = 30
_NEWTON_TOLERANCE = 1e-12


class Damping(NamedTuple):
    """Rayleigh damping: C = mass M + stiffness K, with M and K taken at u = 0."""

    mass: float = 0.0  # 1/s
    stiffness: float = 0.0  # s


class VariationalSystem(System):
    def __init__(
        self,
        half_step: Functional,
        whole_step: Functional,
        step_s: float,
        damping: Damping,
        actuators: sparse.csr_array,
        sensors: sparse.csr_array,
    ) -> None:
        """`actuators` and `sensors` have one row a channel, of weights on the coordinates."""
        size = whole_step.size
        self.step_s, self.state_size, self.actuator_count = step_s, 2 * size, actuators.shape[0]
        self.is_linear = half_step.is_quadratic and whole_step.is_quadratic
        self._half, self._whole, self._actuation = half_step, whole_step, actuators.T.tocsr()

        self._position = sparse.eye_array(size, 2 * size, format="csr")
        self._velocity = sparse.eye_array(size, 2 * size, k=size, format="csr")
        self._older_level = self._position - step_s / 2 * self._velocity
        self.coordinate_map = self._position + step_s / 2 * self._velocity
        self.sensor_map = sensors @ self._position
        # The gradient of H to its share of the momentum at an interval's newer and older level.
        self._arriving = self._velocity + step_s / 2 * self._position
        self._leaving = self._velocity - step_s / 2 * self._position

        half, whole = half_step.hessian(np.zeros(2 * size)), whole_step.hessian(np.zeros(size))
        mass, stiffness = half[size:, size:], -half[:size, :size] - whole
        _check_solvable(mass, stiffness, [each.gradient(np.zeros(each.size)) for each in (half_step, whole_step)])
        self.vibration = Vibration(mass, half[size:, :size] - half[:size, size:], stiffness)
        self.largest_stable_step_s = largest_stable_step(mass, -whole)
        self._drag = step_s / 2 * (damping.mass * mass + damping.stiffness * stiffness) @ self._velocity

    def state_between(self, first: Array, second: Array) -> Array:
        """The state between two given levels."""
        return np.concatenate([(first + second) / 2, (second - first) / self.step_s])

    def state_after(self, position: Array, velocity: Array) -> Array:
        """The state half a step after a level with a given velocity, by the discrete Legendre transform."""
        momentum = self._velocity @ self._half.gradient(np.concatenate([position, velocity]))
        return self._leave(position, momentum + self.step_s / 2 * self._whole.gradient(position), velocity)

    def energy(self, state: Array) -> float:
        if self.is_linear and self.rest is not None:
            motion = state - self.rest
            return float(motion @ (self.at_zero.energy @ motion) / 2)
        older, newer = self._older_level @ state, self.coordinate_map @ state
        half = (self._velocity @ state) @ (self._velocity @ self._half.gradient(state)) - self._half.value(state)
        mean = (self._whole.value(older) + self._whole.value(newer)) / 2
        # This correction turns the mean of two quadratic potentials into q0' K q1 / 2.
        correction = (newer - older) @ (self._whole.gradient(newer) - self._whole.gradient(older)) / 4
        return float(half - mean + correction + self._lagrangian_at_zero)

    @cached_property
    def _lagrangian_at_zero(self) -> float:
        return sum(part.value(np.zeros(part.size)) for part in (self._half, self._whole))

    def _energy_hessian(self, state: Array) -> sparse.csr_array:
        half = self._half.hessian(state)
        kinetic, potential = (part.T @ part @ half @ part.T @ part for part in (self._velocity, self._position))
        across = self._older_level.T @ self._whole.hessian(self._position @ state) @ self.coordinate_map
        return (kinetic - potential - (across + across.T) / 2).tocsr()

    def linearize(self, state: Array, force: Array) -> Linearization:
        h = self.step_s
        after = state if self.is_linear else self._step_nonlinear(state, force)
        level = self.coordinate_map @ state
        arriving = self._arriving @ self._half.hessian(state) - self._drag
        arriving += h * self._whole.hessian(level) @ self.coordinate_map
        # First rows: both intervals share the level q1. Second rows: eq. (10).
        E = sparse.vstack([self._older_level, self._departure_jacobian(after)], format="csr")
        A = sparse.vstack([self.coordinate_map, arriving], format="csr")
        B = sparse.vstack([sparse.csr_array(self._actuation.shape), h * self._actuation], format="csr")
        balance = np.concatenate(
            [level - self._older_level @ after, self._arrival(state, force) - self._departure(after)]
        )
        return Linearization(E, A, B, E @ after - A @ state - B @ force + balance, self._energy_hessian(state))

    def _arrival(self, state: Array, force: Array) -> Array:
        """The part of eq. (10) that is known before the step: momentum at q1, with every impulse there."""
        impulse = self.step_s * (self._whole.gradient(self.coordinate_map @ state) + self._actuation @ force)
        return self._arriving @ self._half.gradient(state) - self._drag @ state + impulse

    def _departure(self, after: Array) -> Array:
        """The momentum that it takes to leave a level along the interval `after`."""
        return self._leaving @ self._half.gradient(after) + self._drag @ after

    def _departure_jacobian(self, after: Array) -> sparse.csr_array:
        return self._leaving @ self._half.hessian(after) + self._drag

    def _step_nonlinear(self, state: Array, force: Array) -> Array:
        return self._leave(self.coordinate_map @ state, self._arrival(state, force), self._velocity @ state)

    def _leave(self, level: Array, momentum: Array, velocity: Array) -> Array:
        """The interval that leaves `level` with `momentum`, by Newton's method from the guess `velocity`."""
        for _ in range(_NEWTON_ITERATIONS):
            after = np.concatenate([level + self.step_s / 2 * velocity, velocity])
            try:
                jacobian = splu((self._departure_jacobian(after) @ self._arriving.T).tocsc())
            except RuntimeError:
                break
            with np.errstate(all="ignore"):
                change = jacobian.solve(momentum - self._departure(after))
                velocity = velocity + change
            if not np.isfinite(velocity).all():
                break
            scale = np.abs(velocity).max() + np.abs(level).max() / self.step_s
            if self._half.is_quadratic or np.abs(change).max() <= _NEWTON_TOLERANCE * scale:
                return np.concatenate([level + self.step_s / 2 * velocity, velocity])
        raise NoSolutionError(
            "the motion blew up: a step has no finite solution. A nonlinear model stiffens as it moves, so try "
            "a smaller model.step or a smaller initial shape."
        )


def _check_solvable(mass: sparse.csr_array, stiffness: sparse.csr_array, loads: list[Array]) -> None:
    if not all(np.isfinite(values).all() for values in (mass.data, stiffness.data, *loads)):
        raise InputError("the density or its derivatives are not finite at u = 0. Avoid dividing by zero there.")
    if not is_positive_definite(mass):
        raise InputError(
            "the density gives some motion no positive kinetic energy. It needs a term such as rho/2*u_t**2, "
            "with rho > 0 everywhere."
        )
