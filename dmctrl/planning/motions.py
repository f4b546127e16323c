"""States as what a simulation or a plan stores."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array, Progress
from dmctrl.plant.plant import Plant

MAX_VALUES = 25_000_000  # steps x nodes; about 1.5 GB while it is computed
MAX_STEPS = 2_000_000
_BLOCK_VALUES = 1_000_000


def check_size(plant: Plant, steps: int) -> None:
    if steps > (most := min(MAX_STEPS, MAX_VALUES // plant.model.values_per_step)):
        raise InputError(f"{steps:,} steps is past the limit of {most:,} on this model. Use fewer steps or nodes.")


def blocks(plant: Plant, count: int, has_matrices: bool = False) -> list[slice]:
    rows = max(_BLOCK_VALUES // plant.system.state_size ** (1 + has_matrices), 1)
    return [slice(at, min(at + rows, count)) for at in range(0, count, rows)]


def stored(plant: Plant, states: Array, forces: Array, known_only: bool = False) -> dict[str, Any]:
    """A Trajectory's fields, from the states up to step K. It steps once more, for the energy between K and K + 1."""
    system, h, width = plant.loaded_system, plant.step_s, len(plant.actuators)
    q = np.vstack([plant.start.levels, states @ system.coordinate_map.T])
    times = plant.start_time + h * np.arange(len(states) + 1)
    inputs = plant.inputs(np.pad(forces, ((0, 1), (0, 0))), plant.start_time, known_only)
    inputs[-1] = np.nan_to_num(inputs[-1], posinf=0, neginf=0)  # a load need not be finite past the end
    states = np.vstack([states, system.rollout(states[-1], inputs[-1:], times[-2])[1]])
    energy = np.concatenate([system.energy(states[rows], times[rows]) for rows in blocks(plant, len(states))])
    if not (finite := np.isfinite(energy)).all():
        raise system.overflow(times[finite.argmin()])
    for rows in blocks(plant, len(states)):
        system.check(states[rows], times[rows])

    def windows() -> Iterator[tuple[Array, Array]]:
        for rows in blocks(plant, len(inputs)):
            yield np.hstack([states[rows], inputs[rows], states[1:][rows]]), times[rows]

    flows = np.vstack([system.power.flows(*block) for block in windows()]).cumsum(axis=0)
    flows = np.column_stack([flows[:, :width], flows[:, -1], flows[:, width:-1].sum(axis=1)])  # a load disturbs
    return {
        "t": h * np.arange(len(q)),
        "q": q,
        "energy": np.pad(energy, (len(q) - len(energy), 0), mode="edge"),
        "energy_flows": np.pad(flows, ((len(q) - len(flows), 0), (0, 0))),
        **plant.loaded_model.stored(q, ((system.inner(rows), at) for rows, at in windows())),
    }


def simulated(plant: Plant, steps: int, progress: Progress, forces: Array | None = None) -> dict[str, Any]:
    """A Trajectory's fields. `forces` has a row for each period, and zeros follow."""
    count = max(steps - 1 - len(plant.start.levels), 0)
    held = np.zeros((count, len(plant.actuators)))
    if forces is not None:
        rows = forces[: math.ceil(count / plant.steps_per_period)].repeat(plant.steps_per_period, axis=0)[:count]
        held[: len(rows)] = rows
    if other := plant.model.simulated_otherwise(steps, progress):
        if held.any() or plant.loads:
            raise plant.source.error("model.integrator", "it takes no forces or loads. Remove it.")
        return other
    inputs = plant.inputs(held, plant.start_time)
    return stored(plant, plant.loaded_system.rollout(plant.initial_state, inputs, plant.start_time, progress), held)
