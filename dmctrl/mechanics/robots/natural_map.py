"""A linkage's natural coordinates z, as a function of its tree's."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.robots.cutting import stacked
from dmctrl.mechanics.robots.loops import Loops


class NaturalMap:
    def __init__(self, loops: Loops, mechanism: Mechanism) -> None:
        cut, self._loops = loops.cut, loops
        self._markers, names = stacked(cut.markers.values()), list(cut.markers)
        self._ends = np.array([[names.index(end) for end in ends] for ends in cut.springs.values()], np.intp)
        rows = [*(f"{name}.{axis}" for name in names for axis in "xyz"), *cut.springs, *cut.joints]
        self._rows = [rows.index(mechanism.names[at]) for at in mechanism.kept]

    def __call__(self, q: Array) -> tuple[Array, Array]:
        """z, and its Jacobian."""
        frames, (first, second) = self._loops.recursion.frames(q), self._ends.reshape(-1, 2).T
        places, slopes = self._markers.at(frames), self._loops.jacobians(self._markers, frames)
        lengths = np.linalg.norm(spans := places[second] - places[first], axis=1)
        stretching = np.einsum("si,sik->sk", spans / lengths[:, None], slopes[second] - slopes[first])
        jacobian = np.vstack([slopes.reshape(-1, len(q)), stretching, np.eye(len(q))])
        return np.concatenate([places.ravel(), lengths, q])[self._rows], jacobian[self._rows]
