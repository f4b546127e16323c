"""What a law does about the disturbances that its observer estimates.

It works about a target that they move: it is given the estimate and the forces less that target's, and the target's
forces are added to its answer. A random load has no steady target, and gets the optimal feedforward gain instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmctrl.control.equilibria import equilibria
from dmctrl.control.observers.kalman_filter import FilterModel
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import predictor
from dmctrl.systems.riccati import Weights, solve_riccati

_LEAST = 0.05  # a direction of the readings that steady forces move less than this keeps its error


class Offsets(NamedTuple):
    """Each acts on the estimated disturbances."""

    state: Array  # the target
    force: Array
    feedforward: Array  # added to the first force alone
    gain: Array  # all of this, as minus the force by the disturbances that are predicted for its period


def offsets(plant: Plant, design: FilterModel, weights: Weights, gain: Array, held: Sequence[int]) -> Offsets:
    """For a regulator of those weights and that gain. It keeps the sensors numbered `held` free of steady error."""
    (model, _, disturbances, loads), width = design, len(plant.actuators)
    size, by_loads = len(model.A), loads @ disturbances.inputs[width:]
    state, force = np.zeros(by_loads.shape), -disturbances.inputs[:width]
    if len(held) and disturbances.readings[held].any():
        static = equilibria(plant, model, held, _LEAST)
        state, force = -static.states @ disturbances.readings[held], force - static.forces @ disturbances.readings[held]
    on_loads, feedforward = np.zeros(force.shape), np.zeros(force.shape)
    if (is_random := by_loads.any(axis=0) | (disturbances.A.diagonal() != 1)).any():
        cost_to_go, shaping = solve_riccati(model.A, model.B, weights).cost_to_go, disturbances.A * is_random
        # X = closed' (P by_loads + X shaping) is the cost's cross term, summed by doubling.
        closed = (model.A - model.B @ gain).T
        cross, power = closed @ cost_to_go @ by_loads, shaping
        for _ in range(24):
            cross, closed, power = cross + closed @ cross @ power, closed @ closed, power @ power
        curvature = weights.R + model.B.T @ cost_to_go @ model.B
        on_loads = np.linalg.solve(curvature, model.B.T @ (cost_to_go @ by_loads + cross @ shaping))
        ahead = predictor(disturbances.added_to(model, loads), plant.delay)[:, size : size + len(shaping)]
        feedforward = -np.hstack([gain, on_loads]) @ ahead * is_random
    return Offsets(state, force, feedforward, on_loads - gain @ state - force)
