"""Nonlinear MPC by real-time iteration: each tick shifts the last motion, linearises along it, and solves one QP."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg

from dmctrl.control.controller import Measurement
from dmctrl.control.laws.mpc.condensed import CondensedMpc, MpcState
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.planning.problem import Motion
from dmctrl.systems.condensing import Condenser

MAX_VALUES = 20_000_000  # steps in the horizon x states x (states + forces)


class NonlinearMpc(CondensedMpc):
    """The cost is linear MPC's, and so is the terminal cost, which is that of the model near rest.

    With `far_from_rest`, the terminal cost on a reference is instead that of the model linearised along it.
    """

    # An uncontrollable undamped mode would otherwise cost without end. A nonlinear model couples it weakly to the
    # others, and the controller would give up everything to chase it.
    _FORESIGHT = 10.0

    _ends: Sequence[Array] = ()  # the terminal cost's weight, for each period of the reference

    @cached_property
    def _condenser(self) -> Condenser:
        rows = self._soft.rows if self._soft else self._weights.Q[:0]
        return Condenser(self._weights.Q, rows, self._model.steps_per_period)

    def far_from_rest(self) -> None:
        """A Riccati recursion back along the reference."""
        model, reference, (Q, R) = self._model, self._reference, self._weights
        size, cost_to_go, ends = len(model.A), self._terminal, []
        for index in reversed(range(len(reference.forces))):
            force, t = reference.forces[index][None], self._time(index)
            states = model.roll(model.rest + reference.states[index], force, t)
            both = np.eye(size + len(R))
            steps = model.system.linearize_along(states, force.repeat(model.steps_per_period, 0), t)
            for transition in steps.transitions:
                both[:size] = transition @ both
            hessian = both[:size].T @ cost_to_go @ both[:size] + linalg.block_diag(Q, R)
            gain = np.linalg.solve(hessian[size:, size:], hessian[size:, :size])
            cost_to_go = hessian[:size, :size] - hessian[:size, size:] @ gain
            cost_to_go = (cost_to_go + cost_to_go.T) / 2
            ends.append(cost_to_go)
        self._ends = ends[::-1]

    def _warm_up(self, run: MpcState) -> None:
        self._iterate(run, self._model.rest + self._reference.state(0), 0, np.zeros(self._model.B.shape[1]))
        run.moves, run.states, run.solution = run.moves[:0], None, None

    def solve(self, run: MpcState, estimate: Array, measurement: Measurement) -> Array | None:
        model, first = self._model, measurement.index + len(measurement.pending)
        with np.errstate(all="ignore"):
            try:
                state = model.roll(estimate + model.rest, measurement.pending, self._time(measurement.index))[-1]
                return self._iterate(run, state, first, measurement.last_force)
            except (NoSolutionError, np.linalg.LinAlgError):
                run.moves, run.states = run.moves[:0], None
                return None

    def _guess(self, run: MpcState, state: Array, first: int, before: Array) -> Motion:
        model, moves = self._model, self._shifted(run, first, before)
        left = state[None] if run.states is None else run.states[(first - run.first) * model.steps_per_period :]
        left = left if len(left) else state[None]
        periods = (len(left) - 1) // model.steps_per_period
        onward = model.roll(left[-1], moves[periods:], self._time(first + periods))
        return Motion(moves, np.concatenate((state[None], left[1:], onward[1:])))

    def _iterate(self, run: MpcState, state: Array, first: int, before: Array) -> Array:
        model, horizon, hold = self._model, self._horizon, self._model.steps_per_period
        guess, ends = self._guess(run, state, first, before), slice(hold - 1, None, hold)
        steps = model.system.linearize_along(guess.states, guess.moves.repeat(hold, axis=0), self._time(first))
        reached, moves = guess.states[1:] + steps.defects, guess.moves.ravel()
        errors = reached[ends] - model.rest - self._reference.window(first + 1, horizon)
        terminal = self._ends[first + horizon] if first + horizon < len(self._ends) else self._terminal
        condensed = self._condenser.condensed(steps, errors, terminal)
        slope, hessian = condensed.gradient[:, 0], condensed.gradient[:, 1:]
        gradient = slope - hessian @ moves - self._effort.dot(self._planned_from(first).ravel())

        penalty = None
        if soft := self._soft:
            values = reached[ends] @ soft.rows.T + condensed.limited[..., 0]
            penalty = soft.penalty(values, condensed.limited[..., 1:], moves, self._time(first), run.recovery)
        forces = self._solve(run, first, hessian + self._effort, gradient, before, penalty)
        if forces is None:
            raise NoSolutionError("the QP has no answer")
        guess.states[1:] = reached + condensed.states(forces.ravel() - moves)
        run.states = guess.states  # a linkage's are off its constraints to second order, and each step projects its own
        return forces
