"""The one model type. The planner, the controllers and the simulated plant see nothing else."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array, Progress, no_progress
from dmctrl.systems.compiled.rollout import CompiledSteps, compiled_steps
from dmctrl.systems.equations import StepEquations
from dmctrl.systems.linearization import Linearization, Linearizer, LinearSteps
from dmctrl.systems.overflow import unbounded_motion
from dmctrl.systems.power import Power

_REST_ITERATIONS, _REST_TOLERANCE = 50, 1e-9


class System(ABC):
    """A discrete-time mechanical model with actuators and sensors. Immutable: the caller holds the state.

    A state stands at a sample instant t, midway between two time levels. `step` holds one force (for each actuator,
    in its unit) from that instant to the next, `step_s` later, and so passes the next level.
    """

    coordinate_map: sparse.csr_array  # state to the coordinates q at the newer of those two levels
    velocity_map: sparse.csr_array  # state to dq/dt
    sensor_map: sparse.csr_array  # state to what each sensor reads
    energy_hessian: sparse.csr_array  # the energy of a small motion x is x' energy_hessian x / 2

    def __init__(self, equations: StepEquations, step_s: float) -> None:
        self.equations, self.step_s = equations, step_s
        self.state_size, self.actuator_count = equations.size, equations.known - equations.size
        self.is_linear = not equations.couplings  # and the same at all times

    @abstractmethod
    def energy(self, states: Array, t: Array | float = 0.0) -> Array:
        """The scheme's own energy (J) of a state, or of each row. An undamped linear model conserves it to round-off.

        It is zero at rest, or at u = 0 if there is no rest.
        """

    @property
    @abstractmethod
    def power(self) -> Power:
        """For a linear model, a step's work less its loss is the change in `energy`, to round-off."""

    def flows(self, states: Array, forces: Array, t: float) -> Array:
        """`Power.flows` of every step between the rows of `states`, of which the first stands at `t`."""
        return self.power.flows(np.hstack([states[:-1], forces, states[1:]]), t + self.step_s * np.arange(len(forces)))

    @cached_property
    def _compiled(self) -> CompiledSteps | None:
        return compiled_steps(self.equations, self.step_s)

    def step(self, state: Array, force: Array, t: float = 0.0) -> Array:
        if self._compiled:
            states = np.array([state, state], float)
            if self._compiled.advance(states, np.array([force]), 0, t):
                return states[1]
        return self.equations.solve(state, force, t)

    def linearize(self, state: Array, force: Array, t: float = 0.0) -> Linearization:
        """The step near `state` and `force`; exact there, and everywhere for a linear model."""
        return Linearization.near(self.equations, np.concatenate([state, force, self.step(state, force, t)]), t)

    def linearize_along(self, states: Array, forces: Array, t: float) -> LinearSteps:
        """Every step between the rows of `states`, of which the first stands at `t`."""
        return LinearSteps(self._linearizer, states, forces, t + self.step_s * np.arange(len(forces)))

    @cached_property
    def _linearizer(self) -> Linearizer:
        return Linearizer(self.equations)

    def _held_at(self, state: Array) -> Linearization:
        return Linearization.near(self.equations, np.concatenate([state, self.rest_force, state]), 0.0)

    @cached_property
    def rest(self) -> Array | None:
        """The state that stays put under `rest_force` at t = 0: zero, unless there is a load. None if none does."""
        state: Array = np.zeros(self.state_size)
        for _ in range(_REST_ITERATIONS):
            linear = self._held_at(state)
            rest = self._steady(linear, linear.c)
            if rest is None or self.is_linear or np.abs(rest - state).max() <= _REST_TOLERANCE * np.abs(rest).max():
                return rest
            state = rest
        return None

    @property
    def rest_force(self) -> Array:
        return np.zeros(self.actuator_count)

    @property
    def rest_or_zero(self) -> Array:
        return np.zeros(self.state_size) if self.rest is None else self.rest

    @property
    def linearised_at(self) -> Array:
        """`rest`, or another state if there is none."""
        return np.zeros(self.state_size) if self.is_linear else self.rest_or_zero

    @cached_property
    def at_rest(self) -> Linearization:
        return self._held_at(self.linearised_at)

    def on_constraints(self, states: Array) -> Array:
        """The nearest that keep the holonomic constraints, if there are any. Of a state, or of each row."""
        return states

    def disturbed(self, state: Array, change: Array) -> Array:
        return state + change

    @cached_property
    def static_responses(self) -> Array | None:
        """How far a small constant force moves the state of rest: a column an actuator. None if one accelerates it."""
        return self._steady(self.at_rest, self.at_rest.B.toarray())

    def _steady(self, linear: Linearization, load: Array) -> Array | None:
        if not load.any():
            return np.zeros(load.shape)
        try:
            state = splu((linear.E - linear.A).tocsc()).solve(load)
            one_step = linear.solve(load)
        except RuntimeError:
            return None
        # Round-off can hide that the matrix is singular, and then the answer is absurdly far away.
        is_near = np.abs(state).max(axis=0) <= 1e12 * self.step_s * np.abs(one_step).max(axis=0)
        return state if is_near.all() else None

    def rollout(self, state: Array, forces: Array, t: float = 0.0, progress: Progress = no_progress) -> Array:
        """`state`, which stands at `t`, and the state after each row of `forces`."""
        states = np.empty((len(forces) + 1, self.state_size))
        states[0], done, compiled = state, 0, self._compiled
        while done < len(forces):
            reached = compiled.advance(states, forces, done, t) if compiled else done
            if reached == done:
                reached += 1
                with np.errstate(all="ignore"):
                    state = states[reached] = self.equations.solve(states[done], forces[done], t + done * self.step_s)
                    if not state @ state < np.inf:  # a state whose square overflows has no energy or cost either
                        self.check(states[:reached], t + self.step_s * np.arange(reached))
                        raise self.overflow(t + reached * self.step_s)
            done = reached
            progress(done / len(forces))
        return states

    def check(self, states: Array, times: Array) -> None:  # noqa: B027
        """Raises NoSolutionError if the model does not hold at one of those rows."""

    def overflow(self, t: float) -> NoSolutionError:
        if self.is_linear:
            return unbounded_motion(t)
        return NoSolutionError(
            f"the motion blew up at t = {t:.6g} s. A nonlinear model can stiffen past its stability limit, so try a "
            "smaller model.step or scheme: midpoint. If the time stays the same, check the density's signs and domain."
        )
