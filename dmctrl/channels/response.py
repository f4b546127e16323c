"""A channel's own dynamics in continuous time: its filters, and a transducer that the motion acts back on."""

import math
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array, Complex

_Rows: TypeAlias = tuple[tuple[float, ...], ...]
DRIVE, RATE, BASE = range(3)  # the inputs: the signal, the rate of the actuator's port, and a base's acceleration there


class StateSpace(NamedTuple):
    """dx/dt = A x + B u and y = C x + D u, with one output and the three inputs. Each state has the output's unit."""

    A: Array
    B: Array
    C: Array
    D: Array

    def then(self, other: "StateSpace") -> "StateSpace":
        """This one's output is the other's DRIVE."""
        passed = np.vstack([self.D, np.eye(3)[1:]])
        A = linalg.block_diag(self.A, other.A)
        A[len(self.A) :, : len(self.A)] = np.outer(other.B[:, DRIVE], self.C)
        C = np.append(other.D[DRIVE] * self.C, other.C)
        return StateSpace(A, np.vstack([self.B, other.B @ passed]), C, other.D @ passed)

    @property
    def steady(self) -> Array:
        """The state under a constant DRIVE of one."""
        return -np.linalg.solve(self.A, self.B[:, DRIVE]) if len(self.A) else np.zeros(0)

    def __call__(self, s: Complex) -> Complex:
        """Points x inputs."""
        states = np.linalg.solve(s[:, None, None] * np.eye(len(self.A)) - self.A, self.B)
        return np.asarray(self.C @ states + self.D, complex)


class TwoPort(NamedTuple):
    """A StateSpace as plain values, which compare and hash."""

    A: _Rows
    B: _Rows
    C: tuple[float, ...]
    D: tuple[float, ...]


class Step(NamedTuple):
    """Each acts on the state, the inputs at the step's start, and the change in DRIVE over the step."""

    after: Array  # the next state
    mean: Array  # of the output
    beyond: Array  # the output half a step past the end


class Response(NamedTuple):
    """Frequencies are in Hz. The signal passes them in this order, and last the transducer."""

    highpass: float | None = None
    butterworth: tuple[int, float] | None = None  # its order and its corner
    bandwidth: float | None = None
    two_port: TwoPort | None = None
    force_of: tuple[int, float] | None = None  # a force sensor's actuator, and the reading for a unit of that
    differences: int = 0  # how often a sensor differentiates the static share of the modes that the model lacks

    @property
    def state_space(self) -> StateSpace:
        return _state_space(self)

    @property
    def ends_in_a_state(self) -> bool:
        """So that the output needs no further one."""
        return self.two_port is None and bool(self.bandwidth or self.butterworth)

    @property
    def hidden_states(self) -> int:
        """Besides its output."""
        return len(self.state_space.A) - self.ends_in_a_state + self.differences

    @property
    def passes_a_constant(self) -> bool:
        system = self.state_space
        return bool(abs(system.C @ system.steady + system.D[DRIVE]) > 0.5)  # it is 0 or 1

    def stepped(self, step_s: float) -> Step:
        return _stepped(self, step_s)


class Responses(NamedTuple):
    actuators: tuple[Response, ...]
    sensors: tuple[Response, ...]

    @property
    def states(self) -> list[tuple[int, int]]:
        """For each of the channels' states, its channel's place and its number there. The outputs are 0 and lead."""
        channels = list(enumerate([*self.actuators, *self.sensors]))
        hidden = [(place, number + 1) for place, channel in channels for number in range(channel.hidden_states)]
        return [(place, 0) for place, _ in channels] + hidden


def _section(A: list[list[float]], drive: list[float], C: list[float], direct: float = 0.0) -> StateSpace:
    first = np.eye(3)[DRIVE]
    return StateSpace(np.reshape(A, (len(C), len(C))), np.outer(drive, first), np.array(C), direct * first)


def _lag(omega: float) -> StateSpace:
    return _section([[-omega]], [omega], [1.0])


@lru_cache(256)
def _state_space(response: Response) -> StateSpace:
    sections = [_section([], [], [], 1.0)]
    if response.highpass:
        sections.append(_lag(2 * math.pi * response.highpass)._replace(C=-np.ones(1), D=np.eye(3)[DRIVE]))
    if response.butterworth:
        order, omega = response.butterworth[0], 2 * math.pi * response.butterworth[1]
        ratios = (math.sin(math.pi * (2 * pair + 1) / (2 * order)) for pair in range(order // 2))
        sections += [_section([[-2 * ratio * omega, -omega], [omega, 0]], [omega, 0], [0, 1.0]) for ratio in ratios]
        sections += [_lag(omega)] * (order % 2)
    if response.bandwidth:
        sections.append(_lag(2 * math.pi * response.bandwidth))
    if response.two_port:
        sections.append(StateSpace(*map(np.array, response.two_port)))
    return reduce(StateSpace.then, sections)


@lru_cache(256)
def _stepped(response: Response, step_s: float) -> Step:
    """Exact, by the exponential of a larger system that also makes the inputs and integrates the output."""
    A, B, C, D = response.state_space
    size = len(A)
    output, larger = np.concatenate([C, D, [0, 0]]), np.zeros((size + 5, size + 5))
    larger[:size, : size + 3], larger[size + DRIVE, -2], larger[-1] = step_s * np.hstack([A, B]), 1, output
    half = linalg.expm(larger / 2)
    whole = half @ half
    return Step(whole[:size, :-1], whole[-1, :-1], (output @ half @ whole)[:-1])
