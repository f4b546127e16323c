"""Linear model predictive control on a condensed QP, with a Riccati terminal cost."""

from typing import Any

import numpy as np
from scipy import linalg

from dmctrl.control.controller import Controller, Measurement
from dmctrl.control.laws.mpc.blocking import BlockedProgram
from dmctrl.control.laws.mpc.force_program import ForceProgram
from dmctrl.control.laws.mpc.soft_limits import Penalty, SoftLimits
from dmctrl.control.observers.kalman_filter import Observer
from dmctrl.control.reference import Reference
from dmctrl.core.types import Array
from dmctrl.qp.problem import Solution, SolverName
from dmctrl.qp.solver import cholesky
from dmctrl.systems.limits import ForceLimits, StateLimits
from dmctrl.systems.riccati import Weights, solve_riccati
from dmctrl.systems.sampled import SampledModel

MAX_FORCES = 1000  # horizon x actuators


class Mpc(Controller):
    """Each tick minimises the sum of e' Q e + d' R d over the horizon, plus e' P e at its end.

    e and d are the state's and the force's distances from the reference. The horizon starts `delay` periods
    ahead, at the state that the forces already sent will lead to.
    """

    _FORESIGHT = np.inf  # horizons over which the terminal cost fades by e

    def __init__(
        self,
        model: SampledModel,
        weights: Weights,
        limits: ForceLimits,
        horizon: int,
        delay: int,
        observer: Observer,
        reference: Reference,
        solver: SolverName = "osqp",
        state_limits: StateLimits | None = None,
        moves: int | None = None,
    ) -> None:
        self._model, self._observer, self._reference, self._horizon = model, observer, reference, horizon
        self._weights, self._effort = weights, np.kron(np.eye(horizon), weights.R)
        kept = np.exp(-0.5 / (self._FORESIGHT * horizon))
        self._terminal = solve_riccati(kept * model.A, kept * model.B, weights).cost_to_go
        self._planned = np.vstack([reference.forces, np.tile(reference.held_force, (horizon, 1))])
        self._expected = model.readings + reference.window(0, len(reference.states)) @ model.sensors.T

        jump = reference.states[-1] - reference.held_state  # of the distance from the reference, where the plan ends
        self._hessian, by_state, by_jump = _condense(model, weights, self._terminal, horizon, jump)
        # The best forces, were there no limits.
        factor = cholesky(self._hessian), False
        self._by_state, self._by_jump = -linalg.cho_solve(factor, by_state), -linalg.cho_solve(factor, by_jump.T).T
        # The state at the horizon's start, by the present one and the forces already sent.
        self._ahead = np.eye(len(model.A))
        for _ in range(delay):
            self._ahead = np.hstack([model.A @ self._ahead, model.B])
        self._by_present = self._by_state @ self._ahead
        self._soft = None
        if state_limits is not None and len(state_limits.lower):
            self._soft = SoftLimits(
                state_limits, limits, model, horizon, self._hessian, self._time(len(reference.forces))
            )
        self._program = (
            BlockedProgram(self._hessian, limits, solver, moves)
            if moves is not None and moves < horizon
            else ForceProgram(self._hessian, limits, solver)
        )
        self._holding = np.tile(model.rest_force, horizon)
        self._limits, self._has_set_point = limits, bool(reference.held_force.any() or reference.held_state.any())
        self._solution: Solution | None = None
        self._moves, self._first = self._planned[:0], 0  # the last answer, and its first period
        self.warm_up()

    def warm_up(self) -> None:
        """Do now what would otherwise slow the first ticks."""
        self._program.warm_up()

    def rehearse(self, state: Array) -> None:
        """Solve once for a likely first state, so that the first tick's search starts near its answer."""
        free = self._by_present[:, : len(state)] @ state + self._holding
        if not len(self._reference.forces):
            self._solution = self._program.nearest(free, np.zeros(self._model.B.shape[1]), None)

    def law(self) -> dict[str, Any]:
        """All that the weights and the reference decide. It can be pickled for another's `adopt`."""
        return {name: value for name, value in vars(self).items() if name not in ("_model", "_observer", "estimate")}

    def adopt(self, law: dict[str, Any]) -> None:
        """The law of an MPC on the same model. The observer runs on."""
        vars(self).update(law)

    def _time(self, index: int) -> float:
        return self._reference.start_s + index * self._model.period_s

    @property
    def gain(self) -> Array:
        """Near rest and while no limit binds, the first force is minus this times the predicted state."""
        return -self._by_state[: self._model.B.shape[1]]

    @property
    def warnings(self) -> list[str]:
        if not (self._soft and self._soft.left_out):
            return []
        return [
            f"no steady force within the actuators' limits keeps {self._soft.left_out[0]}, so MPC leaves it out. "
            "Widen it, or hold the rig inside it."
        ]

    def opening(self) -> Array:
        return self._planned

    def expected(self, index: int) -> Array:
        return self._expected[min(index, len(self._expected) - 1)]

    def feedforward(self, first: int, count: int) -> Array | None:
        return self._planned_from(first)[:count] if self._has_set_point or len(self._reference.forces) else None

    def observe(self, measurement: Measurement) -> None:
        self._observer.update(measurement)

    def update(self, measurement: Measurement) -> Array | None:
        self.estimate = self._observer.update(measurement)
        present = np.concatenate((self.estimate, (measurement.pending - self._model.rest_force).ravel()))
        first = measurement.index + len(measurement.pending)
        free, before = self._by_present.dot(present), measurement.last_force
        if (periods_left := len(self._reference.forces) - first) > 0 or self._has_set_point:
            free += self._planned_from(first).ravel() - self._by_state @ self._reference.state(first)
            if 0 < periods_left <= self._horizon:
                free += self._by_jump[periods_left - 1]
        if soft := self._soft:
            state, moves = self._ahead @ present, self._shifted(first, before).ravel()
            values = soft.rows @ self._model.rest + soft.by_state @ state + soft.by_forces @ (moves - self._holding)
            penalty = soft.penalty(values, soft.by_forces, moves, self._time(first))
            return self._solve(first, self._hessian, -self._hessian @ free, before, penalty)
        if self._program.allows(free, before):
            self._solution = None
            return free.reshape(self._horizon, -1)
        self._solution = self._program.nearest(free, before, self._solution)
        return None if self._solution.x is None else self._program.forces(self._solution.x)

    def _planned_from(self, first: int) -> Array:
        """The reference's forces over a horizon."""
        return self._planned[min(first, len(self._reference.forces)) :][: self._horizon]

    def _shifted(self, first: int, before: Array) -> Array:
        """What is left of the last answer, carried on with the reference's forces."""
        left = self._moves[first - self._first :]
        more = self._planned_from(first + len(left))[: self._horizon - len(left)]
        return self._limits.enforce(np.vstack([left, more]), before)

    def _solve(
        self, first: int, hessian: Array, gradient: Array, before: Array, penalty: Penalty | None
    ) -> Array | None:
        whole_hessian, whole_gradient = penalty.added_to(hessian, gradient) if penalty else (hessian, gradient)
        bounds = penalty.bounds(hessian, gradient) if penalty else None
        self._solution = self._program.solve(whole_gradient, before, self._solution, whole_hessian, bounds)
        if self._solution.x is None:
            return None
        moves = self._program.forces(self._solution.x)
        if penalty:
            if bounds is not None:  # the QP keeps them only to its tolerance, and the last answer not at all
                moves = np.clip(moves.ravel(), *bounds).reshape(moves.shape)
                penalty = penalty.at(np.clip(penalty.forces, *bounds))
            best = penalty.best_towards(self._limits.enforce(moves, before).ravel(), hessian, gradient)
            moves = best.reshape(moves.shape)
        self._moves, self._first = moves, first
        return moves


def _condense(
    model: SampledModel, weights: Weights, terminal: Array, horizon: int, jump: Array
) -> tuple[Array, Array, Array]:
    """Half the cost is f' H f / 2 + (G e)' f. Returns H, G, and the gradient that `jump` adds at each period."""
    A, B = model.A, model.B
    width = B.shape[1]
    powers = [B]
    for _ in range(horizon - 1):
        powers.append(A @ powers[-1])
    responses = np.hstack(powers[::-1])  # the last state, by each force

    hessian = np.kron(np.eye(horizon), weights.R)
    by_jump = np.empty((horizon, horizon * width))
    weighted, adjoint = weights.Q @ responses, terminal @ responses
    for period in reversed(range(horizon)):
        # `adjoint` is the cost's second derivative by the state after `period` and by the forces.
        hessian[period * width : (period + 1) * width] += B.T @ adjoint
        by_jump[period] = jump @ adjoint
        adjoint = A.T @ adjoint
        adjoint[:, : period * width] += weighted[:, (horizon - period) * width :]
    return (hessian + hessian.T) / 2, np.ascontiguousarray(adjoint.T), by_jump
