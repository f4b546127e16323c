"""A structure as its electronics see it: each actuator and sensor behind its own dynamics."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.channels.response import DRIVE, Response, Responses
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.mechanics.structure import Ports, Structure
from dmctrl.systems.power import Power
from dmctrl.systems.system import System


class _ChannelStep:
    """The channels' next states, and the inputs that the structure feels, as rows on these signals:

    their states, the inputs, each sensor's port before and after the step, and each actuator's rate likewise.
    """

    def __init__(self, responses: Responses, ports: Ports, step_s: float) -> None:
        self._ports, self._step_s, self._owners = ports, step_s, np.array([place for place, _ in responses.states])
        width, count = map(len, responses)
        sizes = [len(self._owners), len(ports.shakers), count, count, width, width]
        self._state, self._inputs, *both, self._rate, self._rate_after = np.split(
            np.eye(sum(sizes)), np.cumsum(sizes)[:-1]
        )
        self.after, self.felt, self._pushed = 0 * self._state, self._inputs.copy(), self._inputs.copy()
        for place, response in enumerate(responses.actuators):
            self._drive(place, response)
        for place, (response, *ends) in enumerate(zip(responses.sensors, *both, strict=True)):
            self._sense(place, width + place, response, *ends)

    def _drive(self, place: int, response: Response) -> None:
        """A transducer meets the mean rate and gives its mean force, so a passive one stays passive at any step."""
        states = _states_of(self._owners, place, response)
        step = response.stepped(self._step_s)
        system = response.state_space
        command, base = self._inputs[place], self._ports.carried[place] @ self._inputs
        mean_rate = (self._rate[place] + self._rate_after[place]) / 2
        held = np.vstack([self._state[states], command, mean_rate, base, 0 * base])
        self.after[states] = step.after @ held
        self.after[place] = system.C @ self.after[states] + system.D @ [command, self._rate_after[place], base]
        self._pushed[place] = self.after[place]
        # A shaker sets the next level, half a step past this one's end.
        self.felt[place] = (step.beyond if self._ports.shakers[place] else step.mean) @ held

    def _sense(self, place: int, slot: int, response: Response, first: Array, last: Array) -> None:
        """What it measures runs linearly from `start` to `end`. A rate is constant over the step."""
        ports, h, system = self._ports, self._step_s, response.state_space
        start, end = [(last - first) / h] * 2 if ports.accelerometers[place] else (first, last)
        pushes = 2 * self.felt - self._pushed, self._pushed
        direct = ports.feedthrough[place] + ports.flexibility[place] * (not response.differences)
        start, end = start + direct @ pushes[0], end + direct @ pushes[1]
        if response.differences:
            share = ports.flexibility[place] @ self._pushed
            for earlier in np.flatnonzero(self._owners == slot)[-response.differences :]:
                self.after[earlier], share = share, (share - self._state[earlier]) / h
            start, end = start + share, end + share
        if response.force_of:
            (actuator, scale), rates = response.force_of, (self._rate, self._rate_after)
            start, end = (
                scale * (push[actuator] - ports.drag[actuator] * rate[actuator])
                for push, rate in zip(pushes, rates, strict=True)
            )
        states = _states_of(self._owners, slot, response)
        self.after[states] = response.stepped(h).after @ np.vstack(
            [self._state[states], start, 0 * end, 0 * end, end - start]
        )
        self.after[slot] = system.C @ self.after[states] + system.D[DRIVE] * end


def _states_of(owners: NDArray[np.int_], slot: int, response: Response) -> NDArray[np.int_]:
    """Where the state of a channel's `state_space` stands among those of all channels."""
    hidden = np.flatnonzero(owners == slot)[1:][: response.hidden_states - response.differences]
    return np.append(hidden, [slot] * response.ends_in_a_state).astype(int)


def _steady_map(responses: Responses, ports: Ports) -> Array:
    """From a constant at each sensor's port, and then constant inputs, to the channels' states."""
    owners, (width, count) = np.array([place for place, _ in responses.states]), map(len, responses)
    at_ports, inputs = np.split(np.eye(count + len(ports.shakers)), [count])
    states = np.zeros((len(owners), len(inputs.T)))
    for slot, response in enumerate([*responses.actuators, *responses.sensors]):
        if (place := slot - width) < 0:
            signal = inputs[slot]
        elif response.force_of:
            signal = response.force_of[1] * states[response.force_of[0]]
        else:
            share = ports.flexibility[place, :width] @ states[:width]
            signal = at_ports[place] * ~ports.accelerometers[place] + share * (not response.differences)
            if response.differences:
                states[np.flatnonzero(owners == slot)[-response.differences]] = share
        states[_states_of(owners, slot, response)] = np.outer(response.state_space.steady, signal)
        states[slot] = response.passes_a_constant * signal
    return states


class ChannelDynamics(System):
    """The state is the structure's, each actuator's output, each sensor's reading, and then their hidden states.

    A channel is integrated exactly. The structure's inputs past the actuators' are loads, which have no state.
    """

    def __init__(self, structure: Structure, responses: Responses) -> None:
        self._structure, self.responses, h = structure, responses, structure.step_s
        (width, count), sizes = map(len, responses), [structure.state_size, len(responses.states)]
        ends = np.cumsum([0, *sizes, structure.actuator_count, *sizes])
        w = sparse.eye_array(ends[-1], format="csr")
        motion, channels, inputs, motion_after, channels_after = (w[start:end] for start, end in pairwise(ends))
        ports = structure.sensor_map, structure.ports.actuators[:width] @ structure.velocity_map
        signals = sparse.vstack(
            [channels, inputs, *(rows @ at for rows in ports for at in (motion, motion_after))], "csr"
        )
        step = _ChannelStep(responses, structure.ports, h)
        inner = self._inner = sparse.vstack([motion, sparse.csr_array(step.felt) @ signals, motion_after], "csr")
        of_channels = sparse.vstack(
            [sparse.csr_array(motion.shape), channels_after - sparse.csr_array(step.after) @ signals], "csr"
        )
        self.motion_map, self.channel_map = motion[:, : ends[2]], channels[:, : ends[2]]
        self.force_map, self.sensor_map = self.channel_map[:width], self.channel_map[width : width + count]
        super().__init__(structure.equations.within(self.motion_map.T.tocsr(), inner, of_channels), h)
        self.coordinate_map = structure.coordinate_map @ self.motion_map
        self.velocity_map = structure.velocity_map @ self.motion_map

    @cached_property
    def energy_hessian(self) -> sparse.csr_array:
        return (self.motion_map.T @ self._structure.energy_hessian @ self.motion_map).tocsr()

    @cached_property
    def power(self) -> Power:
        return self._structure.power.within(self._inner)

    def inner(self, windows: Array) -> Array:
        """Rows of (state, command, next state) as the structure has them."""
        return (self._inner @ windows.T).T

    @cached_property
    def steady_maps(self) -> list[Array]:
        """To the channels' steady states: from what is at each sensor's port, and from the inputs."""
        return np.hsplit(_steady_map(self.responses, self._structure.ports), [len(self.responses.sensors)])

    def settled(self, motion: Array, forces: Array | None = None) -> Array:
        """The state for the structure's state `motion`, with channels that have caught up. By default no force acts."""
        by_ports, by_inputs = self.steady_maps
        held = 0.0 if forces is None else by_inputs[:, : len(forces)] @ forces
        return np.concatenate([motion, by_ports @ (self._structure.sensor_map @ motion) + held])

    def by_motion(self, by_settled: Array) -> Array:
        """A gradient by `settled`, as one by its argument."""
        by_ports = (self.channel_map @ by_settled) @ self.steady_maps[0]
        return self.motion_map @ by_settled + by_ports @ self._structure.sensor_map

    @cached_property
    def rest(self) -> Array | None:
        return None if self._structure.rest is None else self.settled(self._structure.rest, self.rest_force)

    @property
    def rest_force(self) -> Array:
        return self._structure.rest_force

    @property
    def linearised_at(self) -> Array:
        return self.settled(self._structure.linearised_at, self.rest_force)

    def on_constraints(self, states: Array) -> Array:
        size = self._structure.state_size
        return np.concatenate([self._structure.on_constraints(states[..., :size]), states[..., size:]], axis=-1)

    def disturbed(self, state: Array, change: Array) -> Array:
        size = self._structure.state_size
        return np.concatenate([self._structure.disturbed(state[:size], change[:size]), state[size:]])

    def momentum(self, state: Array) -> Array:
        return self._structure.momentum(state[..., : self._structure.state_size])

    def kick(self, state: Array, impulse: Array) -> Array:
        return self._structure.kick(state[: self._structure.state_size], impulse) @ self.motion_map

    def check(self, states: Array, times: Array) -> None:
        self._structure.check(states[:, : self._structure.state_size], times)

    def overflow(self, t: float) -> NoSolutionError:
        return self._structure.overflow(t)

    def energy(self, states: Array, t: Array | float = 0.0) -> Array:
        return self._structure.energy(states[..., : self._structure.state_size], t)
