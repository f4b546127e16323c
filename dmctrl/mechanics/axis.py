"""Equally spaced nodes along one direction, and a field's values between them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dmctrl.core.types import Array

# A position within this fraction of the spacing from a node is on that node.
_SNAP = 1e-9
_PATCH_POINTS = 8  # for each grid interval
_SURVEY_POINTS = 200  # in all, where many positions are compared


@dataclass(frozen=True)
class Axis:
    """Each method has one row for each position (m): the weights of the nodes in that quantity."""

    length: float  # m
    nodes: int
    mirrored: tuple[bool, bool] = (False, False)  # at a clamp, a field that bends has no slope

    @property
    def spacing(self) -> float:
        return self.length / (self.nodes - 1)

    @property
    def positions(self) -> Array:
        return np.linspace(0, self.length, self.nodes)

    @property
    def with_ghosts(self) -> sparse.csr_array:
        """The nodes, and one more past each end: mirrored, or else straight on."""
        last = self.nodes - 1
        entries = [(1.0, node + 1, node) for node in range(self.nodes)]
        for ghost, end, inner, mirrored in zip((0, last + 2), (0, last), (1, last - 1), self.mirrored, strict=True):
            entries += [(1.0, ghost, inner)] if mirrored else [(2.0, ghost, end), (-1.0, ghost, inner)]
        weights, *places = zip(*entries, strict=True)
        return sparse.csr_array((weights, places), (self.nodes + 2, self.nodes))

    def value(self, at: Array) -> sparse.csr_array:
        return _interpolation(at / self.spacing, self.nodes)

    def slope(self, at: Array) -> sparse.csr_array:
        values = self.with_ghosts
        return _interpolation(at / self.spacing + 0.5, self.nodes + 1) @ (values[1:] - values[:-1]) / self.spacing

    def curvature(self, at: Array) -> sparse.csr_array:
        values = self.with_ghosts
        return self.value(at) @ (values[2:] - 2 * values[1:-1] + values[:-2]) / self.spacing**2

    def mean(self, centres: Array, width: float) -> sparse.csr_array:
        count = max(round(_PATCH_POINTS * width / self.spacing), 1)
        count = count if len(centres) == 1 else min(count, _SURVEY_POINTS)
        points = centres[:, None] + width * ((np.arange(count) + 0.5) / count - 0.5)
        shares = np.full(points.size, 1 / count), np.arange(points.size), count * np.arange(len(centres) + 1)
        return sparse.csr_array(shares) @ self.value(points.ravel())


def _interpolation(places: Array, count: int) -> sparse.csr_array:
    places = np.where(np.abs(places - np.rint(places)) < _SNAP, np.rint(places), places)
    before, rows = np.clip(places.astype(int), 0, count - 2), np.arange(len(places))
    weights = np.concatenate([before + 1 - places, places - before])
    return sparse.csr_array((weights, (np.tile(rows, 2), np.concatenate([before, before + 1]))), (len(places), count))
