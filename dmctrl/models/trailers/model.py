"""The kind of model that is a tractor with trailers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial import KDTree
from scipy.special import betainc

from dmctrl.core.types import Array
from dmctrl.core.values import ByName
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription
from dmctrl.mechanics.multibody.parts import Coordinates
from dmctrl.mechanics.robots.flatness import way_between
from dmctrl.models import parameters
from dmctrl.models.multibody.model import MultibodyModel
from dmctrl.models.multibody.options import MultibodyOptions
from dmctrl.models.multibody.urdf.expansion import Expansion
from dmctrl.models.options import INITIAL, TARGET
from dmctrl.models.trailers.equations import axles, train
from dmctrl.models.trailers.options import TrailerOptions
from dmctrl.symbolic import expression

_FLAT_OUTPUT = {"x", "y", "heading"}
_STRAIGHT = 1e-9
_GENTLENESS = 4  # the progress along the path starts and ends as this power of the time
_MARKS = 200_000
_MAY_BE_ZERO = {"drag", "stiffness", "damping"}


class TrailerModel(MultibodyModel):
    Options, noun = TrailerOptions, "a train of trailers"

    def _expanded(self) -> tuple[Expansion, Coordinates]:
        section: Any = self.options
        self._train: TrailerOptions = section
        for key, text in parameters.texts(("model",), section.model_dump(exclude={"type"})):
            with self.source.blaming(*key):
                value = expression.constant(text, section.parameters)
            if value < 0 or not (value or key[-1] in _MAY_BE_ZERO):
                raise self.source.error(key, f"it is {value:g}. Give a positive number.")
        parts = train(section)
        for name in section.parameters.keys() & {*parts.names, *(f"{name}_t" for name in parts.names)}:
            raise self.source.error(("model", "parameters", name), "a coordinate or its rate has this name. Rename it.")
        keys = {"type": "multibody", "parameters": section.parameters, "step": section.step, "coordinates": parts.names}
        return Expansion(MultibodyOptions.model_construct(None, **keys)), parts

    def _axles(self, q: Array) -> Array:
        """From the steered one back: ... x axles x 2."""
        return q[..., [list(map(self.coordinate_names.index, names)) for names in self._places_of.values()]]

    @property
    def _places_of(self) -> dict[str, tuple[str, str]]:
        return axles(len(self._train.lengths))

    def target_levels(self, target: ByName, count: int) -> Array:
        """The way there, from the flat output."""
        for name in self.posing.pose(target, TARGET).values.keys() - _FLAT_OUTPUT:
            raise self.source.error((*TARGET, name), "give only the last axle's x, y and heading. The rest follows.")
        return self._way(self.description, self.start.levels[0], self.posing.pose_of(target, TARGET), count)

    def target_with(self, other: LinkageDescription, mechanism: Mechanism, first: Array, count: int) -> Array:
        return self._way(other, first, super().target_with(other, mechanism, first, 1)[0], count)

    def _way(self, description: LinkageDescription, first: Array, last: Array, count: int) -> Array:
        section, names = self._train, self.coordinate_names
        start, goal = (dict(zip(names, q, strict=True)) for q in (first, last))
        bends = [start[name] for name in names if name.startswith(("hitch", "kingpin", "steer"))]
        if np.abs([*bends, *self.start.motion[len(names) :]]).max() > _STRAIGHT:
            raise self.source.error(
                INITIAL, "a way to a target starts at rest, and straight. Give only x, y and heading."
            )
        here, there = ((complex(pose["x"], pose["y"]), pose["heading"]) for pose in (start, goal))
        if np.abs(np.subtract(here, there)).max() < _STRAIGHT:
            return np.tile(first, (count, 1))
        wheelbase, *lengths = description.numbers((section.wheelbase, *section.lengths))
        progress = betainc(_GENTLENESS, _GENTLENESS, np.linspace(0, 1, count))
        with np.errstate(all="ignore"):
            way = way_between(here, there, wheelbase, lengths, bool(section.kingpins) and section.sliding, progress)
        front = way.axles[:, 0] + wheelbase * np.exp(1j * (way.heading + way.hitches.sum(axis=1)))
        travel = start["travel"] + cumulative_trapezoid(way.speed, progress, initial=0)
        values = {"heading": way.heading, "steer": way.steer, "travel": travel}
        for (x, y), place in zip(self._places_of.values(), (front, *way.axles.T), strict=True):
            values |= {x: place.real, y: place.imag}
        for number, (hitch, slide) in enumerate(zip(way.hitches.T, way.kingpins.T, strict=True), 1):
            values |= {f"hitch{number}": hitch, f"kingpin{number}": slide}
        return np.column_stack([values[name] for name in names])

    def geometry(self) -> dict[str, Any]:
        places, names = self._places_of, self.coordinate_names
        drawn = {
            "points": dict(zip(places, self._axles(self.mechanism.reference).tolist(), strict=True)),
            "moves": {name: names.index(x) for name, (x, _) in places.items()},
            "bodies": [list(pair) for pair in zip(places, list(places)[1:], strict=False)],
            "springs": [],
        }
        joints = [name for name, is_own in zip(names, self.mechanism.relative, strict=True) if is_own]
        return {"coordinates": names, "joints": joints, "sketch": drawn}

    def stored(self, q: Array, blocks: Iterable[tuple[Array, Array]]) -> dict[str, Any]:
        fields, (tractor, *trailers) = super().stored(q, blocks), self._axles(q)[:, 1:].swapaxes(0, 1)
        # The train covers a stretch that the tractor's own path lacks, at the start or in reverse at the end.
        tracks = [self._axles(q[0])[:0:-1], tractor, self._axles(q[-1])[1:]]
        is_reversing = q[-1, (travel := self.coordinate_names.index("travel"))] < q[0, travel]
        track = np.vstack(tracks[1:] if is_reversing else tracks[:2])
        fields["outputs"] = {"off_tracking": np.max([_distances(axle, track) for axle in trailers], axis=0)}
        fields["meta"]["outputs"] = [{"name": "off_tracking", "unit": "m"}]
        return fields


def _distances(places: Array, track: Array) -> Array:
    """From each place to the line through the `track`, to within that line's length over twice _MARKS."""
    way = np.append(0, np.linalg.norm(np.diff(track, axis=0), axis=1).cumsum())
    marks = np.column_stack([np.interp(np.linspace(0, way[-1], _MARKS), way, column) for column in track.T])
    return KDTree(marks).query(places)[0]
