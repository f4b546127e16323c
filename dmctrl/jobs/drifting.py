"""`sim.parameters` that depend on the time, as a schedule and the knots that it passes."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.models.model import Model
from dmctrl.models.options import PARAMETERS
from dmctrl.rigfile.rig import Rig
from dmctrl_sim.drift import Schedule

_Equations = TypeVar("_Equations")
_SPACING = 0.03  # from one knot to the next, as a share. A frequency between them is within 1e-4
_THROUGH_ZERO, _MOST_KNOTS = 16, 48
_BLOCK, _ENDLESS, _MOST_PERIODS = 2**18, 2**21, 2**26


def described(model: Model, parameters: Mapping[str, float]) -> Any:
    """Its description with those values. Raises InputError if one is out of its range."""
    model.check_parameters(parameters, PARAMETERS)
    values = {f"model.parameters.{name}": value for name, value in parameters.items()}
    return model.with_values(values) if values else model.description


def drift(
    rig: Rig, seconds: float, varied: Callable[[Any], _Equations]
) -> tuple[Schedule, dict[int, _Equations]] | None:
    """None if no parameter changes in that time. `varied` takes a description, and may raise InputError."""
    if not (names := list(rig.parameter_signals)):
        return None
    if (last := math.ceil(seconds / rig.period) if seconds < math.inf else _ENDLESS) > _MOST_PERIODS:
        raise rig.source.error(PARAMETERS, f"they can vary for {_MOST_PERIODS * rig.period:g} s. Shorten the run.")
    for name, signal in rig.parameter_signals.items():
        with rig.source.blaming(*PARAMETERS, name):
            signal.check_span(seconds)
    schedule = Schedule(list(rig.parameter_signals.values()), rig.period, last)

    def equations(values: Array) -> _Equations:
        return varied(described(rig.plant.model, rig.sim_parameters | dict(zip(names, values.tolist(), strict=True))))

    rows = np.concatenate([rows[_extremes(schedule.values(rows))] for rows in _blocks(schedule)])
    extremes = schedule.values(rows := np.unique(rows[_extremes(schedule.values(rows))]))
    if not np.ptp(extremes, axis=0).any():
        return None
    for values, t in zip(extremes, schedule.times(rows), strict=True):
        try:
            equations(values)
        except InputError as error:
            reached = ", ".join(f"{name} is {value:.6g}" for name, value in zip(names, values, strict=True))
            raise InputError(f"{error} At t = {t:.6g} s, {reached}.") from None
    for coarseness in 1.5 ** np.arange(12):
        schedule = replace(schedule, knots=[_knots(values, coarseness) for values in extremes.T])
        blends = map(schedule.blends, _blocks(schedule))
        if len(passed := {knot for knots, shares in blends for knot in np.unique(knots[shares > 0])}) <= _MOST_KNOTS:
            break
    else:
        raise rig.source.error(PARAMETERS, f"{len(names)} are too many to vary at once. Give some of them a number.")
    corners = {int(knot): zip(schedule.knots, np.unravel_index(knot, schedule.shape), strict=True) for knot in passed}
    return schedule, {knot: equations(np.array([axis[at] for axis, at in corner])) for knot, corner in corners.items()}


def _blocks(schedule: Schedule) -> Iterator[NDArray[np.intp]]:
    end = schedule.last + 1
    return (np.arange(first, min(first + _BLOCK, end)) for first in range(0, end, _BLOCK))


def _extremes(values: Array) -> NDArray[np.intp]:
    return np.append(values.argmin(axis=0), values.argmax(axis=0))


def _knots(values: Array, coarseness: float) -> Array:
    low, high = values.min(), values.max()
    if low * high <= 0:
        return np.unique(np.linspace(low, high, math.ceil(_THROUGH_ZERO / coarseness) + 1))
    return np.geomspace(low, high, math.ceil(abs(math.log(high / low)) / _SPACING / coarseness) + 1)
