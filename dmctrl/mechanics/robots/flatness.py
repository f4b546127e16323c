"""A tractor and its trailers, from the path of the last axle's midpoint alone: their flat output.

Places and directions are complex numbers. A trailer heads along its own path, with e its direction and u its speed,
so its kingpin moves with H' = u e + L e'. That kingpin sits S to the left of the axle ahead, whose wheels roll:

    Im(H' / e_ahead) = S',    u_ahead = Re(H' / e_ahead) + S angle_ahead'.

S = -L tan(hitch / 2) puts both axles of a steady turn on one circle. There tan(hitch) is L times the trailer's
curvature, so S follows from the path too, and the train stays flat. The derivatives are carried as Taylor series.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import BPoly

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array

Series: TypeAlias = NDArray[np.complex128]  # Taylor coefficients x places on the path
_SHARPEST = math.radians(75)


class Way(NamedTuple):
    """A row for each place on the path. Vehicles count from the tractor."""

    axles: NDArray[np.complex128]  # x + i y of each vehicle's
    heading: Array  # of the last
    hitches: Array  # for each trailer, the angle of the vehicle ahead against it
    kingpins: Array  # S
    steer: Array
    speed: Array  # the tractor's, by the path's parameter


def _times(first: Series, *others: Series) -> Series:
    for other in others:
        count = min(len(first), len(other))
        first = np.array([(first[: order + 1] * other[order::-1]).sum(axis=0) for order in range(count)])
    return first


def _power(series: Series, exponent: float) -> Series:
    """From s p' = exponent s' p."""
    power = np.array([series[0] ** exponent] * len(series))
    for order in range(1, len(series)):
        weights = (exponent + 1) * np.arange(1, order + 1)[:, None] - order
        power[order] = (weights * series[1 : order + 1] * power[order - 1 :: -1]).sum(axis=0) / (order * series[0])
    return power


def _rate(series: Series) -> Series:
    return series[1:] * np.arange(1, len(series))[:, None]


def _plus(one: Series | float, other: Series) -> Series:
    if isinstance(one, np.ndarray):
        return one[: len(other)] + other[: len(one)]
    return other + one * np.eye(len(other), 1)


def _polar(velocity: Series, way: float) -> tuple[Series, Series]:
    """Its speed, which is negative in reverse, and the direction that the vehicle faces."""
    speed = way * _power(_times(velocity, velocity.conj()), 0.5)
    return speed, _times(velocity, _power(speed, -1))


def _turning(direction: Series) -> Series:
    return _times(_rate(direction), direction.conj()) / 1j


def _path(start: tuple[complex, float], goal: tuple[complex, float], order: int) -> tuple[BPoly, float]:
    """A Bezier curve that is straight to that order at both ends, and whether it is driven forward (1) or back (-1)."""
    (first, last), (out, onward) = (start[0], goal[0]), np.exp(1j * np.array([start[1], goal[1]]))
    way = -1.0 if all(((last - first) / direction).real < 0 for direction in (out, onward)) else 1.0
    # Evenly spaced on a straight way, and further apart in a turn, as those of a cubic through an arc are.
    spacing = abs(last - first) / (2 * order + 1) / math.cos(min(abs(goal[1] - start[1]), math.pi) / 4) ** 2
    steps = way * spacing * np.arange(order + 1)
    return BPoly(np.concatenate([first + steps * out, last - steps[::-1] * onward])[:, None], [0, 1]), way


def way_between(
    start: tuple[complex, float],
    goal: tuple[complex, float],
    wheelbase: float,
    lengths: Sequence[float],
    slides: bool,
    progress: Array,
) -> Way:
    """From one straight train to another, each as its last axle's place and heading. `progress` goes from 0 to 1."""
    order = 2 * len(lengths) + 3
    path, way = _path(start, goal, order)
    series = np.array([path(progress, k) / math.factorial(k) for k in range(order + 2)])
    speed, direction = _polar(_rate(series), way)
    axles, directions, kingpins, speeds = [series[0]], [direction[0]], list[Array](), [speed[0]]
    for length in reversed(lengths):
        tangent = length * _times(_turning(direction), _power(speed, -1))
        half = _times(tangent, _power(_plus(1.0, _power(_plus(1.0, _times(tangent, tangent)), 0.5)), -1))
        slide = -length * slides * half
        pace, along = _polar(_plus(_times(speed, direction), length * _rate(direction)), way)
        sine = _times(_rate(slide), _power(pace, -1))
        cosine = _power(_plus(1.0, -_times(sine, sine)), 0.5)
        behind, direction = direction[0], _times(along, cosine - 1j * sine)
        speed = _plus(_times(pace, cosine), _times(slide, _turning(direction)))
        axles.insert(0, axles[0] + length * behind - 1j * slide[0] * direction[0])
        directions.insert(0, direction[0])
        kingpins.insert(0, slide[0].real)
        speeds.append(np.where(np.abs(sine[0]) < 1, speed[0], 0))
    facing = np.transpose(directions)
    hitches = np.angle(facing[:, :-1] / facing[:, 1:])
    steer = np.arctan((wheelbase * _turning(direction)[0] / speed[0]).real)
    heading = np.unwrap(np.angle(facing[:, -1]))
    heading += start[1] - heading[0]
    is_gentle = np.abs(np.column_stack([hitches, steer])).max() < _SHARPEST and (way * np.real(speeds) > 0).all()
    if not (is_gentle and abs(heading[-1] - goal[1]) < 1):
        fix = "Put the target further off, or turn it less."
        if abs(turn := goal[1] - start[1]) > math.pi:
            fix += f" Whole turns count, and a heading of {start[1] + math.remainder(turn, math.tau):.6g} is nearer."
        raise NoSolutionError(f"the way to the target bends too sharply for this train. {fix}")
    return Way(np.transpose(axles), heading, hitches, np.transpose(kingpins), steer, speed[0].real)
