"""What the page's script needs to draw a structure: a layout, and for each pose a row of numbers."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from dmctrl.core import sketch
from dmctrl.core.types import Array
from dmctrl.viz.streams import spread

_MOST_NODES, _MOST_LINES = 201, 17  # along a line; and of a mesh, each way
_STRETCHED = 0.1  # of a rigid body's size


class Drawing:
    """`layout` is None for coordinates that have no shape."""

    def __init__(self, meta: Mapping[str, Any]) -> None:
        self._sketch = meta.get("sketch")
        self.layout: dict[str, Any] | None = None
        if self._sketch:
            self.layout = self._of_linkage(self._sketch, len(meta["coordinates"]))
        elif "x" in meta:
            axes = [meta[axis] for axis in "xy" if axis in meta]
            kept = [spread(len(axis), _MOST_LINES if "y" in meta else _MOST_NODES) for axis in axes]
            self._nodes = np.arange(math.prod(map(len, axes))).reshape(*map(len, axes))[np.ix_(*kept)].ravel()
            self.layout = {
                "kind": "rectangle" if "y" in meta else "line",
                **{name: np.take(axis, places).tolist() for name, axis, places in zip("xy", axes, kept, strict=False)},
                **{kind: [keys["at"] for keys in meta[kind] if _is_placed(keys)] for kind in ("actuators", "sensors")},
            }

    @staticmethod
    def _of_linkage(drawn: Mapping[str, Any], coordinates: int) -> dict[str, Any]:
        names = list(drawn["points"])
        lines = {
            kind: [pair for points in drawn[kind] for pair in _outline(points, drawn)] for kind in ("bodies", "springs")
        }
        edges = {kind: [list(map(names.index, pair)) for pair in pairs] for kind, pairs in lines.items()}
        rigid, first = len(edges["bodies"]), len(names)
        for name, places in sketch.outlines(drawn, np.zeros(coordinates)).items():
            edges["bodies"] += (first + np.array(drawn["flexible"][name]["edges"])).tolist()
            first += len(places)
        carried = {name for points in drawn["bodies"] for name in points}
        return {
            "kind": "linkage",
            "axes": len(drawn["points"][names[0]]),
            **edges,
            "rigid": rigid,
            "ground": [place for place, name in enumerate(names) if name not in drawn["moves"]],
            "pins": [place for place, name in enumerate(names) if name in drawn["moves"] or name in carried],
            "planes": drawn.get("planes", []),
            "drawn": np.ravel(list(drawn["points"].values())).tolist(),
        }

    def values(self, shapes: Array) -> Array:
        """Of U, by node in its last axis: the heights of the nodes that are drawn, or the places of the points."""
        if not self._sketch:
            return shapes[..., self._nodes]
        places = [*sketch.points(self._sketch, shapes).values(), *sketch.outlines(self._sketch, shapes).values()]
        return np.concatenate([part.reshape(*shapes.shape[:-1], -1) for part in places], axis=-1)

    def keeps_its_bodies(self, shape: Array, true_shape: Array) -> bool:
        """A linear estimate does not, once a linkage has turned far."""
        if not self._sketch or self.layout is None:
            return True
        ends = np.array(self.layout["bodies"][: self.layout["rigid"]], int).reshape(-1, 2).T
        lengths, true = (
            np.linalg.norm(np.subtract(*self.values(pose).reshape(-1, self.layout["axes"])[ends]), axis=1)
            for pose in (shape, true_shape)
        )
        return bool(np.abs(lengths - true).max(initial=0) <= _STRETCHED * true.max(initial=0))


def _is_placed(channel: Mapping[str, Any]) -> bool:
    return channel.get("at") not in (None, []) and not channel.get("load")


def _outline(names: list[str], drawn: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each point is joined to its three nearest, since all pairs of many would hide the rest."""

    def distance(pair: tuple[str, str]) -> float:
        return math.dist(*(drawn["points"][name] for name in pair))

    pairs = sorted(combinations(names, 2), key=distance)
    chosen, groups = [], {name: {name} for name in names}
    for pair in pairs:
        is_near = any(pair in [other for other in pairs if name in other][:3] for name in pair)
        if is_near or groups[pair[0]] is not groups[pair[1]]:
            chosen.append(pair)
            groups |= dict.fromkeys(joined := groups[pair[0]] | groups[pair[1]], joined)
    return chosen
