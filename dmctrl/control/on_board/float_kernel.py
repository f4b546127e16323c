"""A design in single precision, and what dm_float_kernel.c and the control core compute from it, to round-off."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.channels.converter import FULL_SCALE
from dmctrl.control.on_board.capacity import Needs
from dmctrl.qp.pivoting import JOINING_SHARE, PATIENCE, RELEASING_SHARE

Singles = NDArray[np.float32]
LARGEST_COUNT = 255  # of states, or of periods
_HEADER = struct.Struct("<6BH")
_INDICES = "counts", "columns"
_TOLERANCE = 1e-4  # as in dm_real.h


class Sizes(NamedTuple):
    states: int
    actuators: int
    sensors: int
    periods: int
    passes: int  # of the QP's search in a tick, at most. With none the law is linear
    entries: int  # of the observer's transition that are not zero

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of its tables, in their order. They have the names of dm_control.h."""
        states, actuators, sensors, periods, passes, entries = self
        size, channels = periods * actuators, (sensors + actuators,)
        shapes: dict[str, tuple[int, ...]] = {"per_code": channels, "at_zero": channels, "transition": (entries,)}
        shapes |= {"output": (sensors, states + 1), "correction": (sensors, states)}
        shapes |= {"by_present": (states + actuators + 1, size), "feedforward": (actuators, states)}
        shapes |= {"unit": (actuators,)}
        if passes:
            shapes |= {"limit": (actuators,), "change": (actuators,), "hessian": (size, size), "inverse": (size, size)}
        return shapes | {"counts": (states,), "columns": (entries,)}

    @property
    def is_countable(self) -> bool:
        """In the header's bytes."""
        return max(self[:-1]) <= LARGEST_COUNT and self.entries < 2**16

    @property
    def needs(self) -> Needs:
        states, actuators, sensors, periods, passes, entries = self
        size, half = periods * actuators, periods * actuators // 2
        words = sum(_words(name, shape) for name, shape in self.shapes().items())
        variables = 2 * sensors + 3 * actuators + 3 * states + 1 + 9 * size + half * (half + 1) + math.ceil(size / 4)
        # The factors are fitted to the instructions that a Cortex-M4 takes, from above.
        observing = 1.5 * entries + (3 * sensors + actuators + 8) * states + 60 * (sensors + actuators) + 100
        free_optimum = (states + actuators + 24) * size
        longest_pass = half**3 / 6 + 1.1 * size**2 + 50 * size + 50
        operations = math.ceil(observing + free_optimum + passes * longest_pass)
        return Needs(_HEADER.size + 4 * words, 4 * variables, operations)


def _words(name: str, shape: tuple[int, ...]) -> int:
    return (math.prod(shape) + 1) // 2 if name in _INDICES else math.prod(shape)


def _dtype(name: str) -> str:
    return "<u2" if name in _INDICES else "<f4"


class FloatDesign(NamedTuple):
    sizes: Sizes
    tables: Mapping[str, NDArray[Any]]

    @staticmethod
    def rounded(sizes: Sizes, tables: Mapping[str, Any]) -> "FloatDesign":
        shapes = sizes.shapes().items()
        return FloatDesign(sizes, {name: np.array(tables[name], _dtype(name)).reshape(shape) for name, shape in shapes})

    @property
    def actuators(self) -> int:
        return self.sizes.actuators

    @property
    def sensors(self) -> int:
        return self.sizes.sensors

    @property
    def states(self) -> int:
        return self.sizes.states

    @property
    def needs(self) -> Needs:
        return self.sizes.needs

    def packed(self) -> bytes:
        pieces = (table.tobytes() + bytes(-table.nbytes % 4) for table in self.tables.values())
        return _HEADER.pack(*self.sizes[:-1], 0, self.sizes.entries) + b"".join(pieces)

    @staticmethod
    def unpacked(data: bytes) -> "FloatDesign | None":
        if len(data) < _HEADER.size:
            return None
        states, actuators, sensors, periods, passes, unused, entries = _HEADER.unpack_from(data)
        sizes, tables, at = Sizes(states, actuators, sensors, periods, passes, entries), {}, _HEADER.size
        if unused or not periods * actuators or len(data) != sizes.needs.design_bytes:
            return None
        for name, shape in sizes.shapes().items():
            tables[name] = np.frombuffer(data, _dtype(name), math.prod(shape), at).reshape(shape)
            at += 4 * _words(name, shape)
        is_valid = tables["counts"].sum() == entries and (tables["columns"] <= states + actuators).all()
        return FloatDesign(sizes, tables) if is_valid else None

    @property
    def transition(self) -> Singles:
        """As a whole matrix."""
        matrix = np.zeros((self.states, self.states + self.actuators + 1), self.tables["transition"].dtype)
        rows = np.repeat(np.arange(self.states), self.tables["counts"])
        np.add.at(matrix, (rows, self.tables["columns"]), self.tables["transition"])
        return matrix

    def start(self) -> "FloatKernel":
        return FloatKernel(self)


class FloatKernel:
    def __init__(self, design: FloatDesign) -> None:
        self._sizes, self._tables, self._transition = design.sizes, design.tables, design.transition
        self._present = np.zeros(design.states + design.actuators + 1, np.float32)  # the estimate, the forces, and 1
        self._sides = np.zeros(design.sizes.periods * design.actuators, np.float32)

    def step(self, readings: Sequence[int], outputs: Sequence[int]) -> list[int] | None:
        """The codes that are wanted in the next period, or None if they are not finite."""
        sensors, per_code, at_zero = self._sizes.sensors, self._tables["per_code"], self._tables["at_zero"]
        with np.errstate(all="ignore"):
            values = per_code * np.array([*readings, *outputs], np.float32) + at_zero
            codes = (self.forces(values[:sensors], values[sensors:]) - at_zero[sensors:]) / per_code[sensors:]
        if not np.isfinite(codes).all():
            return None
        return np.trunc(codes.clip(-FULL_SCALE, FULL_SCALE) + np.copysign(0.5, codes)).astype(int).tolist()

    def forces(self, readings: Singles, present_forces: Singles) -> Singles:
        """The same in the channels' units."""
        tables, states, present = self._tables, self._sizes.states, self._present
        estimate = self._transition @ present
        estimate += (readings - tables["output"][:, :-1] @ estimate - tables["output"][:, -1]) @ tables["correction"]
        present[:states], present[states:-1], present[-1] = estimate, present_forces, 1
        moves = present @ tables["by_present"]
        if not np.isfinite(moves @ moves):
            return np.full_like(present_forces, np.nan)
        if self._sizes.passes:
            moves = self._constrained(moves, present_forces / tables["unit"])
        return moves[: len(present_forces)] * tables["unit"] + tables["feedforward"] @ estimate

    def _constrained(self, goal: Singles, before: Singles) -> Singles:
        limit, change, width, sides = self._tables["limit"], self._tables["change"], len(before), self._sides
        upper = np.tile(limit, self._sizes.periods)
        steps = np.abs(goal - np.concatenate((before, goal[:-width]))).reshape(-1, width)
        if (np.abs(goal) < upper).all() and (steps <= change + _TOLERANCE).all():
            sides[:] = 0
            return goal
        lower = -upper
        lower[:width], upper[:width] = ((before + way * change).clip(-limit, limit) for way in (-1, 1))
        sides[:-width] = sides[width:] * np.isfinite(upper[:-width])
        try:
            return self._pivoted(goal, lower, upper).clip(lower, upper)
        except np.linalg.LinAlgError:
            return goal * np.nan

    def _pivoted(self, goal: Singles, lower: Singles, upper: Singles) -> Singles:
        hessian, sides = self._tables["hessian"], self._sides
        for done in range(self._sizes.passes):
            x, free = np.where(sides > 0, upper, np.where(sides < 0, lower, goal)), np.flatnonzero(sides == 0)
            rows = hessian[free]
            x[free] += np.linalg.solve(rows[:, free], rows @ (goal - x))
            outside, pulling = np.maximum(x - upper, lower - x), sides * (hessian @ (x - goal))
            farthest, hardest, left = outside.max(), pulling.max(), PATIENCE**done
            if max(farthest, hardest) <= _TOLERANCE:
                break
            sides[pulling >= max(hardest * (1 - left * (1 - RELEASING_SHARE)), _TOLERANCE)] = 0
            joining = outside >= max(farthest * (1 - left * (1 - JOINING_SHARE)), _TOLERANCE)
            sides[joining] = np.sign(x - upper)[joining]
        return x
