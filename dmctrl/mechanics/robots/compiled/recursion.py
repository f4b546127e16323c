"""A Recursion that runs in C, on arrays of its own. So only one thread may use it at a time."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dmctrl.core.native import Library
from dmctrl.core.types import Array
from dmctrl.mechanics.robots.recursion import Recursion
from dmctrl.mechanics.robots.tree import Frames, Tree
from dmctrl.systems.compiled.binding import Struct, library_in


class CompiledRecursion(Recursion):
    def __init__(self, tree: Tree, library: Library) -> None:
        super().__init__(tree)
        count, self.library = len(tree.order), library
        self._q, self._rates, self._input, self._output = np.zeros((4, count))
        self._frames = Frames(np.tile(np.eye(3), (count + 1, 1, 1)), np.zeros((count + 1, 3)))
        self._matrix, self._motions = np.zeros((count, count)), np.zeros((count + 1, 3, 3))
        self._motions[0, 2] = -tree.gravity
        arrays = {name: getattr(self, f"_{name}") for name in ("q", "rates", "input", "output", "matrix", "motions")}
        arrays |= tree._asdict() | self._frames._asdict()
        self.struct = Struct(library, "dm_tree", count=count, links=library.ffi.new("dm_link[]", count), **arrays)
        self._place, self._invert, self._weigh, self._advance = (
            partial(getattr(library.c, f"dm_{name}"), self.struct.pointer)
            for name in ("frames", "inverse", "mass", "forward")
        )

    def frames(self, q: ArrayLike) -> Frames:
        self._q[...] = q
        self._place()
        return Frames(self._frames.turns.copy(), self._frames.origins.copy())

    def motions(self, q: ArrayLike, rates: ArrayLike) -> Array:
        self.inverse(q, rates, 0.0)
        return self._motions.copy()

    def inverse(self, q: ArrayLike, rates: ArrayLike, accelerations: ArrayLike) -> Array:
        self._q[...], self._rates[...], self._input[...] = q, rates, accelerations
        self._invert()
        return self._output.copy()

    def mass(self, q: ArrayLike) -> Array:
        self._q[...] = q
        self._weigh()
        return self._matrix.copy()

    def forward(self, q: ArrayLike, rates: ArrayLike, forces: ArrayLike) -> Array:
        self._q[...], self._rates[...], self._input[...] = q, rates, forces
        self._advance()
        return self._output.copy()


def recursion_of(tree: Tree) -> Recursion:
    """With no compiler it is Python's."""
    library = library_in(Path(__file__).parent, "tree.h", "-O3")
    return CompiledRecursion(tree, library) if library else Recursion(tree)
