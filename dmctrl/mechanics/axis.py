"""Equally spaced nodes along one direction, and a field's values between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from dmctrl.core.types import Array

# A position within this fraction of the spacing from a node is on that node.
_SNAP = 1e-9
_PATCH_POINTS = 8  # for each grid interval
_SURVEY_POINTS = 200  # in all, where many positions are compared

# How a field goes on past an end: with no slope there, with no curvature, or with the next node's curvature.
Ghost: TypeAlias = Literal["mirrored", "straight", "curved"]
_GHOST_WEIGHTS = {"mirrored": (0.0, 1.0), "straight": (2.0, -1.0), "curved": (3.0, -3.0, 1.0)}  # from the end inwards


@dataclass(frozen=True)
class Axis:
    """Each method has one row for each position (m): the weights of the nodes in that quantity.

    `kinks` are where concentrated moments act (m). The curvature jumps there, so interpolating across one is only first
    order, and a quantity is extrapolated from one side instead.
    """

    length: float  # m
    nodes: int
    ghosts: tuple[Ghost, Ghost] = ("straight", "straight")

    @property
    def spacing(self) -> float:
        return self.length / (self.nodes - 1)

    @property
    def positions(self) -> Array:
        return np.linspace(0, self.length, self.nodes)

    @property
    def with_ghosts(self) -> sparse.csr_array:
        """The nodes, and one more past each end."""
        last = self.nodes - 1
        entries = [(1.0, node + 1, node) for node in range(self.nodes)]
        for row, end, inwards, ghost in zip((0, last + 2), (0, last), (1, -1), self.ghosts, strict=True):
            taps = enumerate(_GHOST_WEIGHTS[ghost])
            entries += [(weight, row, end + inwards * step) for step, weight in taps if weight]
        weights, *places = zip(*entries, strict=True)
        return sparse.csr_array((weights, places), (self.nodes + 2, self.nodes))

    def value(self, at: Array, kinks: Sequence[float] = ()) -> sparse.csr_array:
        return _interpolation(at / self.spacing, self.nodes, np.divide(kinks, self.spacing))

    def slope(self, at: Array, kinks: Sequence[float] = (), reach: float = 0.0) -> sparse.csr_array:
        values, breaks = self.with_ghosts, np.divide(kinks, self.spacing) + 0.5
        between = _interpolation(at / self.spacing + 0.5, self.nodes + 1, breaks, reach)
        return between @ (values[1:] - values[:-1]) / self.spacing

    def gradient(self, at: Array, kinks: Sequence[float] = ()) -> sparse.csr_array:
        """The slope of a field that is itself an angle, so that a kink spoils the whole interval around it."""
        return self.slope(at, kinks, reach=0.5)

    def curvature(self, at: Array, kinks: Sequence[float] = ()) -> sparse.csr_array:
        values, last, at_nodes = self.with_ghosts, self.nodes - 1, sparse.eye_array(self.nodes, format="lil")
        for end, inwards, ghost in zip((0, last), (1, -1), self.ghosts, strict=True):
            if ghost == "curved" and last > 2:
                # The end shares the next node's sample, which so stands 2/3 of the way in.
                near, far = end + inwards, end + 2 * inwards
                at_nodes[end, [end, near, far]], at_nodes[near, [near, far]] = (0, 1.5, -0.5), (0.75, 0.25)
        between = _interpolation(at / self.spacing, self.nodes, np.divide(kinks, self.spacing), reach=0.5)
        return between @ at_nodes.tocsr() @ (values[2:] - 2 * values[1:-1] + values[:-2]) / self.spacing**2

    def mean(self, centres: Array, width: float) -> sparse.csr_array:
        count = max(round(_PATCH_POINTS * width / self.spacing), 1)
        count = count if len(centres) == 1 else min(count, _SURVEY_POINTS)
        points = centres[:, None] + width * ((np.arange(count) + 0.5) / count - 0.5)
        shares = np.full(points.size, 1 / count), np.arange(points.size), count * np.arange(len(centres) + 1)
        return sparse.csr_array(shares) @ self.value(points.ravel())


def _interpolation(places: Array, count: int, breaks: Array, reach: float = 0.0) -> sparse.csr_array:
    """Between samples at 0, 1, 2 and so on, each of which is the mean over `reach` either way."""
    places = np.where(np.abs(places - np.rint(places)) < _SNAP, np.rint(places), places)
    before, rows = np.clip(places.astype(int), 0, count - 2), np.arange(len(places))
    if len(breaks):
        before = _beside_breaks(places, before, count, breaks, reach)
    weights = np.concatenate([before + 1 - places, places - before])
    return sparse.csr_array((weights, (np.tile(rows, 2), np.concatenate([before, before + 1]))), (len(places), count))


def _beside_breaks(places: Array, before: Array, count: int, breaks: Array, reach: float) -> Array:
    """The first of the nearest pair of samples with no break among them and the place. Failing that, `before`."""
    firsts, places = before[:, None] + np.arange(-2, 3), places[:, None]
    lows, highs = np.minimum(firsts - reach, places) + _SNAP, np.maximum(firsts + 1 + reach, places) - _SNAP
    is_smooth = ~((lows[..., None] < breaks) & (breaks < highs[..., None])).any(axis=-1)
    distances = np.where(is_smooth & (firsts >= 0) & (firsts <= count - 2), np.abs(firsts + 0.5 - places), np.inf)
    return np.where(np.isfinite(distances).any(axis=1), before - 2 + distances.argmin(axis=1), before)
