"""The optimal control problem, and what solves it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.planning.known_loads import KnownLoads, LoadedSteps
from dmctrl.systems.limits import ForceLimits, StateLimits
from dmctrl.systems.linearization import LinearSteps
from dmctrl.systems.system import System

_CACHED_VALUES = 30_000


class Cost(NamedTuple):
    """At each step, weight x e' metric e + effort . force^2, with e = outputs (state - target)."""

    outputs: sparse.csr_array
    metric: sparse.csr_array
    effort: Array  # for each actuator
    early: float  # the weight on the states before `settle`
    settled: float  # and from it on
    settle: int = 0
    constant: float = 0.0  # what the given levels add
    roughness: Array | None = None  # rows on (state, force), whose squares add. Only a nonlinear problem has them


class Motion(NamedTuple):
    moves: Array  # periods x actuators
    states: Array  # (steps + 1) x the state's size


@dataclass(frozen=True)
class Problem:
    system: System
    start: Array
    start_s: float  # when that state stands
    steps: int  # each takes a force, and leads to the next state
    steps_per_period: int  # one force is held this long
    cost: Cost
    target: Array  # a state, or one for each of a Motion's
    limits: ForceLimits
    state_limits: StateLimits
    force_after: Array  # the last force is within one slew step of this
    loads: KnownLoads | None = None

    @property
    def periods(self) -> int:
        """The last may be cut short."""
        return -(-self.steps // self.steps_per_period)

    @cached_property
    def weights(self) -> Array:
        return np.where(np.arange(self.steps + 1) < self.cost.settle, self.cost.early, self.cost.settled)

    @cached_property
    def times(self) -> Array:
        """Of each state's newer level, which is what the limits hold at."""
        return self.start_s + self.system.step_s * (np.arange(self.steps + 1) + 0.5)

    @property
    def held_steps(self) -> NDArray[np.intp]:
        """How many each period has."""
        return np.minimum(self.steps_per_period, self.steps - self.steps_per_period * np.arange(self.periods))

    def held(self, moves: Array) -> Array:
        """The force of each step."""
        return np.repeat(moves, self.steps_per_period, axis=0)[: self.steps]

    def changes(self, moves: Array) -> Array:
        """Into each period, and out of the last."""
        return np.diff(moves, axis=0, prepend=0, append=[self.force_after])

    def still_at(self, state: Array) -> Motion:
        """With no force. It need not obey the model."""
        return Motion(np.zeros((self.periods, self.system.actuator_count)), np.tile(state, (self.steps + 1, 1)))

    def rollout(self, moves: Array) -> Array:
        system, forces = (self.loads or self).system, self.held(moves)
        return system.rollout(self.start, self.loads.beside(forces) if self.loads else forces, self.start_s)

    def linearize_along(self, motion: Motion) -> LinearSteps:
        along = motion.states, self.held(motion.moves), self.start_s
        return LoadedSteps(self.loads, *along) if self.loads else self.system.linearize_along(*along)

    def errors(self, states: Array) -> Array:
        return _by_rows(self.cost.outputs, states - self.target if self.target.any() else states)

    def value(self, motion: Motion) -> float:
        errors, cost = self.errors(motion.states), self.cost
        squares = np.einsum("ki,ki->k", _by_rows(cost.metric, errors), errors)
        value = cost.constant + self.weights @ squares + (self.held(motion.moves) ** 2 @ cost.effort).sum()
        return float(value if cost.roughness is None else value + (self.roughness(motion) ** 2).sum())

    def roughness(self, motion: Motion) -> Array:
        """Each of the cost's rows, at each step."""
        assert self.cost.roughness is not None
        return np.hstack([motion.states[:-1], self.held(motion.moves)]) @ self.cost.roughness.T

    def limited_values(self, states: Array) -> Array:
        return _by_rows(self.state_limits.rows, states)


def _by_rows(matrix: sparse.csr_array, rows: Array) -> Array:
    """SciPy copies what it multiplies into another order, which is quick only for a piece that fits the cache."""
    result, count = np.empty((len(rows), matrix.shape[0])), max(_CACHED_VALUES // rows.shape[1], 1)
    for at in range(0, len(rows) if result.size else 0, count):
        result[at : at + count] = (matrix @ rows[at : at + count].T).T
    return result


class Size(NamedTuple):
    """What a method needs for a problem, roughly."""

    operations: float
    values: float  # held in memory


class Stage(NamedTuple):
    """A run of whole periods, in z = (the change in the state at its start, the changes in its moves)."""

    transition: Array  # z to the change in the state at its end
    whitening: Array  # z to its own part of v
    steps: int


class Quadratic(Protocol):
    """A problem with linear steps, in variables v for which its cost is the least possible plus |v|^2 / 2."""

    def motion(self, v: Array) -> Motion: ...

    def move_rows(self, periods: NDArray[np.intp]) -> Array:
        """The moves of those periods, flattened, by v."""

    def state_rows(self, rows: Array, at: NDArray[np.intp]) -> Array:
        """Each of `rows` times the state numbered in `at`, by v."""

    def stages(self) -> list[Stage]: ...

    def stage_rows(self, number: int, rows: Array, at: NDArray[np.intp]) -> Array:
        """The same for states within that stage, by its z."""
