"""Two multistep integrators in joint coordinates, at a fixed step.

They keep the past of every coordinate, so the independent ones may be chosen afresh with no restart.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy import linalg

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array, Progress
from dmctrl.mechanics.multibody import classic
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.robots.cutting import Cut
from dmctrl.mechanics.robots.loops import Loops, Transformation
from dmctrl.mechanics.robots.natural_map import NaturalMap

_BASHFORTH, _MOULTON = np.array([55, -59, 37, -9]) / 24, np.array([9, 19, -5, 1]) / 24  # the latest first
_LONGEST_LEVER = 3.0  # of a dependent coordinate's motion over an independent one's
_ITERATIONS, _STALE, _SETTLED, _NUDGE = 20, 4, 1e-12, 1e-7


class _Equations:
    """A state is q, its rates, and the energy dissipated."""

    def __init__(self, cut: Cut, mechanism: Mechanism, freedom: int) -> None:
        # The weights come with the springs, from the linkage's own potential.
        self.loops = Loops(cut._replace(tree=cut.tree._replace(gravity=np.zeros(3))))
        self._mechanism, self.natural, self.count = mechanism, NaturalMap(self.loops, mechanism), len(cut.pose)
        self.free = self.loops.independent(cut.pose, freedom)

    def start(self, rates: Array) -> Array:
        q = self.loops.cut.pose
        matrix, scales = self.loops.matrix(q, self.free), self._mechanism.scales
        free_rates = np.linalg.lstsq(self.natural(q)[1] @ matrix / scales[:, None], rates / scales)[0]
        return np.concatenate([q, matrix @ free_rates, [0.0]])

    def choose(self, q: Array) -> None:
        units = self.loops.cut.units
        if np.abs(self.loops.matrix(q, self.free) * units[self.free] / units[:, None]).max() > _LONGEST_LEVER:
            self.free = self.loops.independent(q, len(self.free))

    def closed(self, state: Array) -> tuple[Array, Transformation, Array, float]:
        """The state with its dependent parts solved for; and the applied forces and the power that is lost."""
        if (q := self.loops.closed(state[: self.count], self.free)) is None or not state @ state < np.inf:
            raise np.linalg.LinAlgError
        transformation = self.loops.transformation(q, self.free, state[self.count + self.free])
        (z, jacobian), mechanism = self.natural(q), self._mechanism
        drag = mechanism.drag(rates := jacobian @ transformation.rates, np.zeros(mechanism.constraints.count))
        forces = (mechanism.lagrangian.gradient(np.concatenate([z, rates]), 0.0)[: len(z)] - drag) @ jacobian
        state = np.concatenate([q, transformation.rates, state[-1:]])
        return state, transformation, forces @ transformation.matrix, float(drag @ rates)

    def slopes(self, state: Array) -> tuple[Array, Array]:
        state, transformation, forces, power = self.closed(state)
        accelerations = transformation.matrix @ self.loops.forward(state[: self.count], transformation, forces)
        return state, np.concatenate([transformation.rates, accelerations + transformation.bias, [power]])


def _adams(equations: _Equations, state: Array, h: float) -> Iterator[Array]:
    """Of order 4: predict, evaluate, correct, evaluate. Runge-Kutta's rule takes the first three steps."""
    past = list[Array]()
    while True:
        state, slope = equations.slopes(state)
        yield state
        equations.choose(state[: equations.count])
        if len(past := [slope, *past[:3]]) < 4:
            state = classic.runge_kutta(lambda stage, _: equations.slopes(stage)[1], state, slope, 0.0, h)
        else:
            predicted = equations.slopes(state + h * _BASHFORTH @ past)[1]
            state = state + h * _MOULTON @ [predicted, *past[:3]]


def _bdf(equations: _Equations, state: Array, h: float) -> Iterator[Array]:
    """Of order 2, after one step of order 1. Newton's method zeroes the residual of the inverse dynamics."""
    count, units, past, guess = equations.count, equations.loops.cut.units, state, state
    lead, known, factors, factored = h, state, None, equations.free

    def residual(rates: Array) -> tuple[Array, Array]:
        trial, free = guess.copy(), equations.free
        trial[free], trial[count + free] = known[free] + lead * rates, rates
        trial, transformation, forces, power = equations.closed(trial)
        trial[-1] = known[-1] + lead * power
        accelerations = (rates - known[count + free]) / lead
        return equations.loops.inverse(trial[:count], transformation, accelerations) - forces, trial

    while True:
        yield state
        equations.choose(state[:count])
        rates, sizes = guess[count + equations.free], equations.loops.cut.size * units[equations.free] / h
        for iteration in range(_ITERATIONS):
            misses = residual(rates)[0]
            if factors is None or iteration >= _STALE or factored is not equations.free:
                slopes = [(residual(rates + nudge)[0] - misses) / nudge.max() for nudge in np.diag(_NUDGE * sizes)]
                factors, factored = linalg.lu_factor(np.transpose(slopes), check_finite=False), equations.free
            rates = rates - (step := linalg.lu_solve(factors, misses, check_finite=False))
            if np.abs(step / sizes).max() < _SETTLED:
                break
        else:
            raise np.linalg.LinAlgError
        past, state, factors = state, residual(rates)[1], None if lead == h else factors
        lead, known, guess = 2 * h / 3, (4 * state - past) / 3, 2 * state - past


METHODS: dict[str, Callable[[_Equations, Array, float], Iterator[Array]]] = {"adams": _adams, "bdf": _bdf}


@np.errstate(all="ignore")
def integrate(
    name: str,
    cut: Cut,
    mechanism: Mechanism,
    freedom: int,
    start: Array,
    step_s: float,
    count: int,
    progress: Progress,
) -> classic.Motion:
    """As `classic.integrate`. The linkage must have been cut in the start's pose."""
    if mechanism.friction.coefficient.any():
        raise InputError("it takes no friction that depends on a normal force. Remove it.")
    equations, size = _Equations(cut, mechanism, freedom), len(mechanism.kept)
    plain, rows = classic.Method(mechanism, step_s, freedom), list[tuple[Array, Array, Array, float]]()
    try:
        for state in islice(METHODS[name](equations, equations.start(start[size:]), step_s), count):
            z, jacobian = equations.natural(state[: equations.count])
            x = np.concatenate([z, jacobian @ state[equations.count : -1]])
            slopes, multipliers = plain.slopes(np.append(x, 0.0), 0.0)
            rows.append((x, slopes[size:-1], multipliers, state[-1]))
            progress(len(rows) / count)
    except np.linalg.LinAlgError:
        raise classic.blown_up(len(rows) * step_s) from None
    return classic.Motion(*map(np.array, zip(*rows, strict=True)))
