"""Linear model predictive control on a condensed QP, with a Riccati terminal cost."""

from typing import NamedTuple

import numpy as np

from dmctrl.control.controller import Controller, Measurement
from dmctrl.control.observer import Observer
from dmctrl.control.riccati import Weights, solve_riccati
from dmctrl.control.sampled import SampledModel
from dmctrl.planning.force_program import ForceProgram
from dmctrl.planning.limits import ForceLimits
from dmctrl.qp.problem import Solution, SolverName
from dmctrl.types import Array

MAX_FORCES = 1000  # horizon x actuators
# Round-off moves the double eigenvalue of a rigid-body mode this far off the unit circle.
_GROWTH_TOLERANCE = 1e-7


class Reference(NamedTuple):
    """A motion of the model to follow. From its end on, the reference is rest."""

    states: Array  # periods x states, less the model's `rest`
    forces: Array  # periods x actuators (N)

    @staticmethod
    def rest(model: SampledModel) -> "Reference":
        return Reference(np.zeros((0, len(model.A))), np.zeros((0, model.B.shape[1])))

    @staticmethod
    def driven(model: SampledModel, start: Array, forces: Array) -> "Reference":
        states, state = np.empty((len(forces), len(start))), start - model.rest
        for period, force in enumerate(forces):
            states[period] = state
            state = model.A @ state + model.B @ force
        return Reference(states, forces)

    def state(self, index: int) -> Array:
        return self.states[index] if index < len(self.states) else np.zeros(self.states.shape[1])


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
    ) -> None:
        self._model, self._observer, self._reference, self._horizon = model, observer, reference, horizon
        regulator = solve_riccati(model.A, model.B, weights)
        self._closed_loop = model.A - model.B @ regulator.gain
        self._planned = np.pad(reference.forces, ((0, horizon), (0, 0)))

        # Where the reference drops to rest, the distance from it jumps by the plan's last state.
        jump = np.zeros(len(model.A))
        if len(reference.forces):
            jump = model.A @ reference.states[-1] + model.B @ reference.forces[-1]
        self._hessian, self._by_state, self._by_jump = _condense(model, weights, regulator.cost_to_go, horizon, jump)
        self._program = ForceProgram(self._hessian, limits, solver, ends_at_zero=False)
        self._program.warm_up()
        self._solution: Solution | None = None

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
        self._solution = self._program.solve(gradient, before, self._solution)
        return None if self._solution.x is None else self._program.forces(self._solution.x)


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
