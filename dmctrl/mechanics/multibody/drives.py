"""Joints whose coordinates are prescribed in time."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import sympy

from dmctrl.core.types import Array
from dmctrl.symbolic import expression


class Motion(Protocol):
    @property
    def end_s(self) -> float: ...

    def __call__(self, t: Array | float, order: int = 0) -> Array:
        """The coordinate, or with an `order` of 1 its rate."""


class Formula:
    end_s = math.inf

    def __init__(self, text: str, parameters: Mapping[str, float]) -> None:
        self.parameters = parameters
        self.expression: sympy.Expr = expression.parse(text, ["t", *parameters])
        rate = expression.derivative(self.expression, expression.symbol("t"))
        self._functions = [expression.of_time(part, parameters) for part in (self.expression, rate)]

    def __call__(self, t: Array | float, order: int = 0) -> Array:
        return self._functions[order](t)


@dataclass(frozen=True, eq=False)
class Spline:
    """The cubic through a table's rows, so that the force is continuous. Its end pieces go on past the table."""

    t: Array
    values: Array

    @cached_property
    def pieces(self) -> Any:
        from scipy.interpolate import CubicSpline  # slow to load

        return CubicSpline(self.t, self.values)

    @property
    def end_s(self) -> float:
        return float(self.t[-1])

    @property
    def digest(self) -> str:
        return hashlib.sha256(np.array([self.t, self.values], "<f8").tobytes()).hexdigest()[:16]

    def __call__(self, t: Array | float, order: int = 0) -> Array:
        return self.pieces(t, order)


class Drives(NamedTuple):
    """Each is a constraint: its row of z is its scale times its motion. Its force is scale times multiplier."""

    names: Sequence[str]
    rows: Array  # drives x z, in metres
    scales: Array
    motions: Sequence[Motion]

    @staticmethod
    def none(size: int) -> "Drives":
        return Drives((), np.zeros((0, size)), np.zeros(0), ())

    def at(self, t: Array | float, order: int = 0) -> Array:
        """Each motion, in the last axis."""
        values = np.empty((*np.shape(t), len(self.motions)))
        for place, motion in enumerate(self.motions):
            values[..., place] = motion(t, order)
        return values

    @property
    def start(self) -> Array:
        return self.scales * self.at(0.0)
