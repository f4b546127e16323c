"""A model's steps to first order: one in sparse form, or all those of a motion as dense arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.core.types import Array
from dmctrl.systems.assembly import Assembly
from dmctrl.systems.equations import DENSE_STATES, LowRankMap, StepEquations

_NEGLIGIBLE = 1e-16  # of the largest entry in a row


@dataclass(frozen=True)
class Linearization:
    """One step near a point: E x' = A x + B f + c."""

    E: sparse.csr_array
    A: sparse.csr_array
    B: sparse.csr_array
    c: Array

    @staticmethod
    def near(equations: StepEquations, w: Array, t: float) -> "Linearization":
        jacobian, c = equations.linear, -equations.constant
        if equations.couplings:
            with np.errstate(all="ignore"):
                jacobian = equations.jacobian.matrix(equations.seconds(equations.inputs @ w, t)).tocsr()
                c = jacobian @ w - equations.residual(w, t)
        size, known = equations.size, equations.known
        return Linearization(jacobian[:, known:], -jacobian[:, :size], -jacobian[:, size:known], c)

    @cached_property
    def solve(self) -> Callable[..., Array]:
        """Divides by E, or with `trans="T"` by its transpose."""
        return splu(self.E.tocsc()).solve

    @cached_property
    def explicit(self) -> tuple[Array, Array, Array]:
        """Dense (A, B, c) of x' = A x + B f + c."""
        return self.solve(self.A.toarray()), self.solve(self.B.toarray()), self.solve(self.c)

    def deviate(self, state: Array, force: Array) -> Array:
        """The next deviation from a motion, given this one. Takes vectors, or columns of them."""
        if len(self.c) <= DENSE_STATES:
            A, B, _ = self.explicit
            return A @ state + B @ force
        return self.solve(self.A @ state + self.B @ force)

    def pull_back(self, costate: Array) -> tuple[Array, Array]:
        """A gradient by the next state, as gradients by this state and by the force."""
        if len(self.c) <= DENSE_STATES:
            A, B, _ = self.explicit
            return costate @ A, costate @ B
        both = self._transposed @ self.solve(costate, trans="T")
        return both[: len(costate)], both[len(costate) :]

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return sparse.hstack([self.A, self.B]).T.tocsr()


class Factors(NamedTuple):
    """transitions[k] = left[k]' right[k]. The rows are few if the model has far more states than freedom."""

    left: Array | None  # None for the identity
    right: Array


class _Factoring:
    """Of transitions = base + outputs (a LowRankMap's Jacobian) inputs. Each row of the base adds one to the rank."""

    def __init__(self, nonlinearity: LowRankMap, base: Array, outputs: Array, inputs: Array) -> None:
        self._map, self._outputs, self._inputs, rows = nonlinearity, outputs.T.copy(), inputs, base.any(axis=1)
        self._by_state = inputs[:, : len(base)].T.copy()
        self._base = np.eye(len(base))[rows], base[rows]

    def along(self, arguments: Array, times: Array, reached: Array) -> tuple[Array, Factors]:
        """The map's values too. `reached` has the motion's own state after each step."""
        values, *parts = self._map.factored(arguments, times, reached.dot(self._by_state))
        (count, rank, _), factors = parts[0].shape, []
        for part, outer, base in zip(parts, (self._outputs, self._inputs), self._base, strict=True):
            factors.append(whole := np.empty((count, rank + len(base), outer.shape[1])))
            whole[:, rank:] = base
            whole[:, :rank] = (
                part.reshape(count * rank, part.shape[2]).dot(outer[: part.shape[2]]).reshape(whole[:, :rank].shape)
            )
        return values, Factors(*factors)

    def hessians(self, arguments: Array, direction: Array, times: Array) -> Array:
        basis, reduced = self._map.curvature(arguments, direction, times)
        basis = basis @ self._inputs[: basis.shape[2]]
        return basis.mT @ (reduced @ basis)


class Linearizer:
    """What the linearisations along every motion of one model share."""

    def __init__(self, equations: StepEquations) -> None:
        self.equations = equations
        self.inputs, self.outputs = equations.inputs.T.toarray(), equations.outputs.toarray()
        self.linear = equations.linear.T.toarray()
        self.inverse: Array | None = None  # of the equations' matrix for the next state, if that is constant
        self.factoring: _Factoring | None = None
        if equations.is_explicit:
            known, densities = equations.known, [term.density for term in equations.couplings]
            self.inverse = equations.divide(np.eye(equations.size))
            base, outputs = (_pruned(-self.inverse @ part) for part in (equations.linear[:, :known], equations.outputs))
            if len(densities) == 1 and isinstance(densities[0], LowRankMap):
                self.factoring = _Factoring(
                    densities[0], base.toarray(), outputs.toarray(), self.inputs[:known].T.copy()
                )
            else:
                self.transitions = equations.assembly(base, outputs, equations.inputs[:, :known])

    @cached_property
    def curvature(self) -> Assembly:
        inputs = self.equations.inputs
        inputs = inputs[:, : self.equations.known] if self.equations.is_explicit else inputs
        return self.equations.assembly(sparse.csr_array((inputs.shape[1],) * 2), inputs.T.tocsr(), inputs)


def _pruned(matrix: Array) -> sparse.csr_array:
    largest = np.abs(matrix).max(axis=1, keepdims=True, initial=0)
    return sparse.csr_array(np.where(np.abs(matrix) > _NEGLIGIBLE * largest, matrix, 0))


class LinearSteps:
    """Near states and forces that need not obey the model: dx' = transitions[k] (dx, df) + defects[k].

    The caller sets numpy's errstate. A singular step raises LinAlgError.
    """

    def __init__(self, linearizer: Linearizer, states: Array, forces: Array, times: Array) -> None:
        self._linearizer, self._times = linearizer, times[:, None]
        equations = self._equations = linearizer.equations
        windows = _windows(states, forces)
        self._arguments = windows.dot(linearizer.inputs)
        if linearizer.factoring:
            gradients, self.factors = linearizer.factoring.along(self._arguments, self._times, states[1:])
        else:
            gradients, seconds = equations.gradients_and_seconds(self._arguments, self._times)
        if linearizer.inverse is None:
            jacobians = equations.jacobian.dense(seconds)
            self._inverse = np.linalg.inv(jacobians[..., equations.known :])
            self.factors = Factors(None, -self._inverse @ jacobians[..., : equations.known])
        else:
            self._inverse = linearizer.inverse
            if not linearizer.factoring:
                self.factors = Factors(None, linearizer.transitions.dense(seconds))
        self.defects = self._defects(windows, gradients)

    @cached_property
    def transitions(self) -> Array:
        left, right = self.factors
        return right if left is None else left.mT @ right

    def _defects(self, windows: Array, gradients: Array) -> Array:
        residuals = windows.dot(self._linearizer.linear) + gradients.dot(self._linearizer.outputs.T)
        return -_rows_times(residuals + self._equations.constant, self._inverse.mT)

    def defects_of(self, states: Array, forces: Array) -> Array:
        """How far each next state of another motion is from where the model leads, in this one's measure."""
        windows = _windows(states, forces)
        return self._defects(windows, self._equations.gradients(windows @ self._linearizer.inputs, self._times))

    def multipliers(self, costates: Array) -> Array:
        """Of each step's equations, from a cost's gradient by the state after it."""
        return -_rows_times(costates, self._inverse)

    def curvature(self, costates: Array) -> tuple[Array, Array]:
        """The second-order part of costates[k]' x' for each step: its Hessian and its gradient by (dx, df)."""
        equations, direction = self._equations, self.multipliers(costates) @ self._linearizer.outputs
        gradients = np.zeros((len(direction), equations.known))
        if factoring := self._linearizer.factoring:
            return factoring.hessians(self._arguments, direction, self._times), gradients
        assembly, values = self._linearizer.curvature, equations.seconds_along(self._arguments, direction, self._times)
        if equations.is_explicit:
            return assembly.dense(values), gradients
        hessians = np.empty((*gradients.shape, equations.known))
        for step, transition in enumerate(self.transitions):
            window = np.vstack([np.eye(equations.known), transition])
            weighted = assembly.matrix(values[step]) @ window
            hessians[step], gradients[step] = window.T @ weighted, self.defects[step] @ weighted[equations.known :]
        return hessians, gradients


def _windows(states: Array, forces: Array) -> Array:
    return np.concatenate((states[:-1], forces, states[1:]), axis=1)


def _rows_times(rows: Array, matrices: Array) -> Array:
    """Each row times one matrix, or times its own."""
    return rows.dot(matrices) if matrices.ndim == 2 else (rows[:, None] @ matrices)[:, 0]
