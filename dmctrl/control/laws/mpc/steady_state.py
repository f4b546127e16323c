"""The steady state nearest to rest in which a rig keeps its displacement limits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.systems.limits import ForceLimits, StateLimits
from dmctrl.systems.sampled import SampledModel

_USABLE = 0.9  # of a force limit; feedback needs the rest
_RANK, _MISSED = 1e-10, 1e-6


class SteadyState(NamedTuple):
    force: Array  # that holds it
    infeasible: NDArray[np.bool]  # (lower, upper) x places: the bounds that no steady force keeps with the others


def steady_state(model: SampledModel, limits: StateLimits, force_limits: ForceLimits) -> SteadyState:
    """Two linear programs over the model's equilibria: the least excess, and then the least force for the rest."""
    at_rest = limits.rows @ model.rest
    room = np.array([at_rest - limits.lower, limits.upper - at_rest]) / limits.scale
    if (room >= -_MISSED).all():
        return SteadyState(model.rest_force, np.zeros(room.shape, dtype=bool))
    size, places = len(model.A), len(at_rest)
    is_limited = np.isfinite(force_limits.force)
    unit = np.where(is_limited, force_limits.force, 1.0)
    equilibria = linalg.null_space(np.hstack([model.A - np.eye(size), model.B * unit]), _RANK)
    reached = np.vstack([limits.rows @ equilibria[:size] / limits.scale[:, None], equilibria[size:]])
    directions, sizes, _ = linalg.svd(reached, full_matrices=False)
    scaled = directions * (sizes > _RANK)  # an absolute rank: where no equilibrium moves a place, all is round-off
    values, forces = np.vstack([-scaled[:places], scaled[:places]]), np.vstack([-scaled[places:], scaled[places:]])
    held = np.concatenate([-model.rest_force, model.rest_force]) / np.tile(unit, 2)
    force_room = np.where(np.tile(is_limited, 2), np.maximum(_USABLE - held, 0), np.inf)

    excess = _least_excess(values, room.ravel(), forces, force_room)[1]
    infeasible = excess > _MISSED
    choice = _least_excess(forces, 0 * held, values, np.where(infeasible, np.inf, room.ravel() + excess + _MISSED))[0]
    return SteadyState(model.rest_force + unit * (scaled[places:] @ choice), infeasible.reshape(room.shape))


def _least_excess(soft: Array, soft_room: Array, hard: Array, hard_room: Array) -> tuple[Array, Array]:
    """x and e >= 0 of the least sum, with soft x <= soft_room + e and hard x <= hard_room."""
    from scipy import optimize, sparse  # slow to load

    count, width = soft.shape
    rows = sparse.block_array([[sparse.csr_array(soft), -sparse.eye_array(count)], [sparse.csr_array(hard), None]])
    room = np.concatenate([soft_room, hard_room])
    bounded = np.isfinite(room)
    bounds = [(None, None)] * width + [(0, None)] * count
    answer = optimize.linprog(np.repeat([0, 1], [width, count]), rows.tocsr()[bounded], room[bounded], bounds=bounds)
    x = answer.x if answer.success else np.zeros(width + count)
    return x[:width], x[width:]
