"""A controller closed on a model, with the loop's delay, limits and fallback, and with no link, noise or guard."""

import itertools
from collections.abc import Iterator
from time import perf_counter_ns
from typing import NamedTuple

from dmctrl.control.command_buffer import CommandBuffer
from dmctrl.control.controller import Controller, Measurement
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.sampled import SampledModel

_MOVES = 16  # in a command


class Tick(NamedTuple):
    state: Array  # the model's, less rest
    measurement: Measurement
    answer: Array | None
    sent: Array  # its first forces, within the limits
    compute_ns: int


def simulate_loop(plant: Plant, model: SampledModel, controller: Controller, start: Array) -> Iterator[Tick]:
    """Without end. Raises NoSolutionError if the motion blows up."""
    delay, state = plant.delay, start
    commands = CommandBuffer(plant.limits, 2 * (delay + _MOVES), None)
    commands.command(0, controller.opening(), delay + _MOVES)
    for index in itertools.count():
        forces = commands.sent(index - 1, 1 + delay)
        measurement = Measurement(index, model.readings + model.C @ state, forces[0], forces[1:], model.lifted(state))
        began = perf_counter_ns()
        command = commands.command(index + delay, answer := controller.update(measurement), _MOVES)[0]
        yield Tick(state, measurement, answer, command.forces[0], perf_counter_ns() - began)
        state = model.advance(state, commands.sent(index, 1)[0], plant.start_time + index * plant.period)
