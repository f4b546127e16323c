"""What the simulator tells the host's process on the side channel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.types import Array
from dmctrl_sim.board import Board

MOST_SAMPLES = 128  # in one message of truth


class Turn(NamedTuple):
    """In lockstep: a period has passed."""

    sample: int | None  # None until the run begins
    line_bytes: int  # written to the line so far, this sample's included
    state: bytes  # the plant's, as float64; it pickles far faster than an array


class Truth(NamedTuple):
    """The plant at some samples of the run at which the device was armed, one row each."""

    samples: NDArray[np.intp]
    energies: Array
    states: Array
    forces: Array  # N, in the period just ended
    flows: Array  # J, likewise: the columns of an audit
    last_driven: int | None  # the sample that ended the last period with some output, armed or not
    slipped_s: float  # how far the simulator has fallen behind the wall clock while armed


class Witness:
    """Gathers the truth. Handling many samples at once costs both processes far less than one at a time."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._rows: list[tuple[int, float, Array, Array, float]] = []
        self._traces: list[Array] = []  # of the rows but sample 0, which ends no period
        self._last_driven: int | None = None

    def note(self) -> None:
        board = self._board
        if board.index is not None and board.driven:
            self._last_driven = board.index
        if board.index is not None and board.armed:
            plant = board.plant
            self._rows.append(
                (board.index, plant.time, plant.state, board.force[: plant.actuator_count], plant.disturbed_j)
            )
            if board.index:
                self._traces.append(plant.trace)

    def take(self, slipped_s: float) -> Truth:
        samples, times, states, forces, disturbed = (np.array([row[part] for row in self._rows]) for part in range(5))
        plant, flows = self._board.plant, np.zeros((len(samples), self._board.plant.actuator_count + 2))
        energies = plant.energy(states, times) if self._rows else times
        if self._traces:
            ended = plant.flows(np.array(self._traces))
            flows[samples > 0, : ended.shape[1]] = ended
            flows[:, -1] += disturbed * (samples > 0)
        self._rows, self._traces = [], []
        return Truth(samples, energies, plant.on_grid(states), forces, flows, self._last_driven, slipped_s)
