"""Four textbook ways to keep constraints, for comparison. Each integrates by the classical Runge-Kutta rule."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array, Progress
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.poses import RANK

_FEEDBACK = 0.1  # the rate at which Baumgarte's terms take a violation back, times the step
_PENALTY, _PENALTY_PASSES = 1e7, 3  # over the largest mass
_FRICTION_PASSES, _CORRECTIONS, _CORRECTED = 4, 10, 1e-13


class Motion(NamedTuple):
    """One row a step."""

    x: Array  # z, and its rates
    accelerations: Array
    multipliers: Array
    dissipated: Array  # J


class Method:
    """The plain equations of index one, with the least multipliers where constraints are redundant."""

    rate = 0.0

    def __init__(self, mechanism: Mechanism, step_s: float, freedom: int) -> None:
        self._mechanism, self._h, self._size, self._freedom = mechanism, step_s, len(mechanism.kept), freedom

    def solve(self, mass: Array, force: Array, jacobian: Array, wanted: Array) -> tuple[Array, Array]:
        """a and the multipliers, from mass a = force + G' multipliers and G a = wanted."""
        unit = np.abs(mass).max() / (np.abs(jacobian).max(initial=0) or 1.0)
        matrix = np.block([[mass, -unit * jacobian.T], [unit * jacobian, np.zeros((len(jacobian),) * 2)]])
        right = np.concatenate([force, unit * wanted])
        solution = linalg.lstsq(matrix, right, 1e-13, check_finite=False, lapack_driver="gelsy")[0]
        return solution[: self._size], unit * solution[self._size :]

    def corrected(self, z: Array, rates: Array) -> tuple[Array, Array]:
        return z, rates

    def slopes(self, state: Array, t: float) -> tuple[Array, Array]:
        """Of (z, its rates, the energy dissipated); and the multipliers."""
        mechanism, size, x, rate = self._mechanism, self._size, state[:-1], self.rate / self._h
        (z, rates), lagrangian = np.split(x, 2), mechanism.lagrangian
        hessian, (g, jacobian) = lagrangian.hessian(x, t), mechanism.constraints.at(z)
        force = lagrangian.gradient(x, t)[:size] - hessian[size:, :size] @ rates - lagrangian.drift(x, t)
        wanted = -mechanism.constraints.along(z, rates) - 2 * rate * jacobian @ rates - rate**2 * g
        multipliers: Array = np.zeros(len(g))
        for _ in range(_FRICTION_PASSES if mechanism.friction.coefficient.any() else 1):
            drag = mechanism.drag(rates, multipliers)
            accelerations, multipliers = self.solve(hessian[size:, size:], force - drag, jacobian, wanted)
        return np.concatenate([rates, accelerations, [drag @ rates]]), multipliers


class _Baumgarte(Method):
    rate = _FEEDBACK


class _AugmentedLagrangian(Method):
    rate = _FEEDBACK

    def solve(self, mass: Array, force: Array, jacobian: Array, wanted: Array) -> tuple[Array, Array]:
        penalty = _PENALTY * np.abs(mass).max() / (np.abs(jacobian).max(initial=0) or 1.0) ** 2
        factors, multipliers = linalg.lu_factor(mass + penalty * jacobian.T @ jacobian, check_finite=False), 0 * wanted
        accelerations: Array = np.zeros(self._size)
        for _ in range(_PENALTY_PASSES):
            augmented = multipliers + penalty * (wanted - jacobian @ accelerations)
            left = force - mass @ accelerations + augmented @ jacobian
            accelerations = accelerations + linalg.lu_solve(factors, left, check_finite=False)
            multipliers = multipliers + penalty * (wanted - jacobian @ accelerations)
        return accelerations, multipliers


class _Projection(Method):
    def movable(self, jacobian: Array) -> Array:
        """How much of each coordinate a correction may change."""
        return self._mechanism.scales

    def corrected(self, z: Array, rates: Array) -> tuple[Array, Array]:
        g, jacobian = self._mechanism.constraints.at(z)
        scales = self.movable(jacobian)
        for _ in range(_CORRECTIONS):
            if not np.abs(g).max(initial=0) > _CORRECTED * self._mechanism.size:
                break
            z = z - scales * np.linalg.lstsq(jacobian * scales, g, RANK)[0]
            g, jacobian = self._mechanism.constraints.at(z)
        return z, rates - scales * np.linalg.lstsq(jacobian * scales, jacobian @ rates, RANK)[0]


class _Partitioning(_Projection):
    def movable(self, jacobian: Array) -> Array:
        """The dependent coordinates, chosen afresh at each step by pivoting."""
        scales, order = self._mechanism.scales, np.arange(self._size)
        if len(jacobian):
            order = linalg.qr(jacobian * scales, mode="r", pivoting=True, check_finite=False)[1]
        return scales * np.isin(np.arange(self._size), order[: self._size - self._freedom])


METHODS = {
    "baumgarte": _Baumgarte,
    "augmented_lagrangian": _AugmentedLagrangian,
    "partitioning": _Partitioning,
    "projection": _Projection,
}


def runge_kutta(slopes: Callable[[Array, float], Array], state: Array, first: Array, t: float, h: float) -> Array:
    """One step. `first` is the slope at its start."""
    stages = [first]
    for share in (0.5, 0.5, 1.0):
        stages.append(slopes(state + share * h * stages[-1], t + share * h))
    return state + h / 6 * (stages[0] + 2 * stages[1] + 2 * stages[2] + stages[3])


def blown_up(t: float) -> NoSolutionError:
    return NoSolutionError(
        f"the motion blew up at t = {t:.6g} s. Use a smaller model.step, or integrator: variational."
    )


@np.errstate(all="ignore")
def integrate(
    name: str, mechanism: Mechanism, freedom: int, start: Array, step_s: float, count: int, progress: Progress
) -> Motion:
    """`count` rows, of which `start` is the first."""
    method, size, h = METHODS[name](mechanism, step_s, freedom), len(mechanism.kept), step_s
    states, slopes = np.empty((2, count, 2 * size + 1))
    state, multipliers = np.append(start, 0.0), np.empty((count, mechanism.constraints.count))
    for done in range(count):
        try:
            states[done], (slopes[done], multipliers[done]) = state, method.slopes(state, done * h)
            state = runge_kutta(lambda stage, t: method.slopes(stage, t)[0], state, slopes[done], done * h, h)
            if not state @ state < np.inf:
                raise np.linalg.LinAlgError
            state[:size], state[size:-1] = method.corrected(state[:size], state[size:-1])
        except np.linalg.LinAlgError:
            raise blown_up(done * h) from None
        progress((done + 1) / count)
    return Motion(states[:, :-1], slopes[:, size:-1], multipliers, states[:, -1])
