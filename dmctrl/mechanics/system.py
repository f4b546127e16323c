"""The one model type. The planner, the controllers and the simulated plant see nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.errors import NoSolutionError
from dmctrl.types import Array, Progress, no_progress

# Up to this many states a dense product is quicker than a sparse product and solve.
_DENSE_STATES = 250


@dataclass(frozen=True)
class Linearization:
    """One step near a point, in sparse form: E x' = A x + B f + c."""

    E: sparse.csr_array
    A: sparse.csr_array
    B: sparse.csr_array
    c: Array
    energy: sparse.csr_array  # Hessian: the energy of a small motion x is x' energy x / 2

    @cached_property
    def solve(self) -> Callable[[Array], Array]:
        """Divides by E."""
        return splu(self.E.tocsc()).solve

    @cached_property
    def explicit(self) -> tuple[Array, Array, Array]:
        """Dense (A, B, c) of x' = A x + B f + c."""
        return self.solve(self.A.toarray()), self.solve(self.B.toarray()), self.solve(self.c)

    def deviate(self, state: Array, force: Array) -> Array:
        """The next deviation from a motion, given this one. Takes vectors, or columns of them."""
        if len(self.c) <= _DENSE_STATES:
            A, B, _ = self.explicit
            return A @ state + B @ force
        return self.solve(self.A @ state + self.B @ force)

    @cached_property
    def drift(self) -> Array:
        """The step from the zero state under no force."""
        return self.solve(self.c)


class System(ABC):
    """A discrete-time mechanical model with actuators and sensors. Immutable: the caller holds the state.

    A state stands at a sample instant, midway between two time levels. `step` holds one force (N for each
    actuator) from that instant to the next, `step_s` later, and so passes the next level.
    """

    step_s: float
    state_size: int
    actuator_count: int
    is_linear: bool
    sensor_map: sparse.csr_array  # state to what each sensor reads
    coordinate_map: sparse.csr_array  # state to the coordinates q at the newer of its two levels

    @abstractmethod
    def linearize(self, state: Array, force: Array) -> Linearization:
        """The step near `state` and `force`; exact there, and everywhere for a linear model."""

    @abstractmethod
    def energy(self, state: Array) -> float:
        """The scheme's own energy (J), which an undamped linear model conserves to round-off.

        It is zero at rest for a linear model, and at u = 0 for any other.
        """

    @abstractmethod
    def _step_nonlinear(self, state: Array, force: Array) -> Array: ...

    @cached_property
    def at_zero(self) -> Linearization:
        return self.linearize(np.zeros(self.state_size), np.zeros(self.actuator_count))

    @cached_property
    def rest(self) -> Array | None:
        """The state that stays put under no force: zero, unless the density has a load. None if there is none.

        For a nonlinear model it is that of the linearisation at zero.
        """
        return self._steady(self.at_zero.c)

    def static_response(self, force: Array) -> Array | None:
        """How far a constant `force` moves the state of rest. None if it only accelerates the model."""
        return self._steady(self.at_zero.B @ force)

    def _steady(self, load: Array) -> Array | None:
        linear = self.at_zero
        if not load.any():
            return np.zeros(self.state_size)
        try:
            state = splu((linear.E - linear.A).tocsc()).solve(load)
        except RuntimeError:
            return None
        # Round-off can hide that the matrix is singular, and then the answer is absurdly far away.
        return state if np.abs(state).max() < 1e12 * self.step_s * np.abs(linear.solve(load)).max() else None

    def step(self, state: Array, force: Array) -> Array:
        if self.is_linear:
            return self.at_zero.deviate(state, force) + self.at_zero.drift
        return self._step_nonlinear(state, force)

    def rollout(self, state: Array, forces: Array, progress: Progress = no_progress) -> Array:
        """`state` and the state after each row of `forces`."""
        states = np.empty((len(forces) + 1, self.state_size))
        states[0] = state
        with np.errstate(all="ignore"):
            for done, force in enumerate(forces, 1):
                states[done] = self.step(states[done - 1], force)
                progress(done / len(forces))
            # A state whose square overflows has no energy or cost either.
            bounded = np.isfinite(np.einsum("ij,ij->i", states, states))
        if not bounded.all():
            raise NoSolutionError(
                f"the motion grows without bound: it overflows at t = {bounded.argmin() * self.step_s:g} s. "
                "Check the signs in the density, and the size of the initial shape."
            )
        return states
