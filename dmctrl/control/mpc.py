"""Linear model predictive control on a condensed QP, with a Riccati terminal cost."""

import numpy as np

from dmctrl.control.controller import Controller, Measurement
from dmctrl.control.force_program import ForceProgram, SoftRows
from dmctrl.control.observer import Observer
from dmctrl.control.reference import Reference
from dmctrl.control.riccati import Weights, solve_riccati
from dmctrl.control.sampled import SampledModel
from dmctrl.control.soft_limits import SoftLimits
from dmctrl.planning.limits import ForceLimits, StateLimits
from dmctrl.qp.problem import Solution, SolverName
from dmctrl.types import Array

MAX_FORCES = 1000  # horizon x actuators
# Round-off moves the double eigenvalue of a rigid-body mode this far off the unit circle.
_GROWTH_TOLERANCE = 1e-7


class Mpc(Controller):
    """Each tick minimises the sum of e' Q e + d' R d over the horizon, plus e' P e at its end.

    e and d are the state's and the force's distances from the reference. The horizon starts `delay` periods
    ahead, at the state that the forces already sent will lead to.
    """

    def __init__(
        self,
        model: SampledModel,
        weights: Weights,
        limits: ForceLimits,
        horizon: int,
        observer: Observer,
        reference: Reference,
        solver: SolverName = "osqp",
        state_limits: StateLimits | None = None,
    ) -> None:
        self._model, self._observer, self._reference, self._horizon = model, observer, reference, horizon
        regulator = solve_riccati(model.A, model.B, weights)
        self._weights, self._terminal, self._effort = weights, regulator.cost_to_go, np.kron(np.eye(horizon), weights.R)
        self._closed_loop = model.A - model.B @ regulator.gain
        self._planned = np.pad(reference.forces, ((0, horizon), (0, 0)))

        # Where the reference drops to rest, the distance from it jumps by the plan's last state.
        self._hessian, self._by_state, self._by_jump = _condense(
            model, weights, self._terminal, horizon, reference.states[-1]
        )
        self._soft = None
        if state_limits is not None and len(state_limits.lower):
            self._soft = SoftLimits(state_limits, model, horizon, self._hessian)
        self._program = ForceProgram(self._hessian, limits, solver, self._soft.count if self._soft else 0)
        self._solution: Solution | None = None
        self.warm_up()

    def warm_up(self) -> None:
        """Do now what would otherwise slow the first ticks."""
        self._program.warm_up()

    def _time(self, index: int) -> float:
        return self._reference.start_s + index * self._model.period_s

    def is_stable(self) -> bool:
        """Whether no mode grows on the nominal model while no limit binds. An undamped one may stay."""
        # Predicting across the delay adds only zeros to the regulator's and the observer's eigenvalues.
        loops = self._closed_loop, self._observer.error_dynamics
        return all(np.abs(np.linalg.eigvals(loop)).max() <= 1 + _GROWTH_TOLERANCE for loop in loops)

    def opening(self) -> Array:
        return self._planned

    def expected(self, index: int) -> Array:
        return self._model.sensors @ (self._model.rest + self._reference.state(index))

    def observe(self, measurement: Measurement) -> None:
        self._observer.update(measurement)

    def update(self, measurement: Measurement) -> Array | None:
        state = self._observer.update(measurement)
        for force in measurement.pending:
            state = self._model.A @ state + self._model.B @ force
        first = measurement.index + len(measurement.pending)
        gradient = self._by_state @ (state - self._reference.state(first))
        if (periods_left := len(self._reference.forces) - first) > 0:
            gradient -= self._hessian @ self._planned[first : first + self._horizon].ravel()
            if periods_left <= self._horizon:
                gradient += self._by_jump[periods_left - 1]
        before = measurement.pending[-1] if len(measurement.pending) else measurement.applied
        return self._solve(gradient, before, None, self._soft_rows(self._soft, state, first) if self._soft else None)

    def _soft_rows(self, soft: SoftLimits, state: Array, first: int) -> SoftRows:
        moves = np.zeros((self._horizon, self._model.B.shape[1]))
        if self._solution is not None and self._solution.x is not None:
            moves[:-1] = self._program.forces(self._solution.x)[1:]
        values = soft.rows @ self._model.rest + soft.by_state @ state + soft.by_forces @ moves.ravel()
        return soft.choose(values, soft.by_forces, moves.ravel(), self._time(first))

    def _solve(self, gradient: Array, before: Array, hessian: Array | None, soft: SoftRows | None) -> Array | None:
        x, multipliers, *_ = self._solution = self._program.solve(gradient, before, self._solution, hessian, soft)
        if self._soft is not None:
            self._soft.remember(None if multipliers is None else self._program.soft_multipliers(multipliers))
        return None if x is None else self._program.forces(x)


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
