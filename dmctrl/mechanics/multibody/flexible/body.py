"""A flexible body in numbers: where a channel meets it, how far it is bent, and its stress."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.flexible import beam, inertia
from dmctrl.mechanics.multibody.flexible.component import Component
from dmctrl.mechanics.multibody.frames import QUARTER_TURN, moment, unit
from dmctrl.mechanics.multibody.parts import Beam, Body, Vector

LARGEST_SLOPE = 0.3  # rad from the mean axes. The terms that the modes lack are then up to 6 %
_DRAWN_STATIONS, _STRESS_STATIONS = 17, 41
_SHORTEST_GAUGE = 1e-4  # of a beam's length
_MOST_WATCHED = 256  # nodes, for the slope


class Station(NamedTuple):
    """A channel's place on a flexible body."""

    body: str
    ends: tuple[float, ...]  # m along a beam, or a part's nodes from 0. A gauge or a patch has two
    direction: tuple[float, ...] | None  # at one end, along the fixed axes; between two, +u in the body's own frame
    fibre: float | None = None  # m, for a strain; 0 for that of stretching. None for a pair of moments


@dataclass(frozen=True)
class FlexibleBody(ABC):
    name: str
    component: Component
    axes: Array  # orthonormal rows in the body's own frame, along which its floating frame lies
    damping: float  # s

    @cached_property
    def integrals(self) -> inertia.Integrals:
        return inertia.integrals(self.component, self.axes)

    @property
    def mode_names(self) -> list[str]:
        return [f"{self.name}.mode{number + 1}" for number in range(len(self.component.stiffnesses))]

    @property
    def vector_names(self) -> list[str]:
        """Of its frame's centre and directors, and the vectors d_j."""
        vectors = ["centre", "e1", "e2", "e3"][: 2 if len(self.axes) == 2 else 4]
        vectors += [f"d{number + 1}" for number in range(len(self.integrals.linear))]
        return [f"{self.name}.{vector}.{axis}" for vector in vectors for axis in "xyz"[: len(self.axes)]]

    @abstractmethod
    def sampled(self, places: Array, field: Array) -> Array:
        """A field on the nodes, at the `ends` of a Station."""

    @abstractmethod
    def outline(self) -> tuple[Array, NDArray[np.intp]]:
        """Places, and the pairs of them that a drawing joins."""

    @abstractmethod
    def stresses(self, modes: Array, tensions: Mapping[str, Array]) -> dict[tuple[str, str], Array]:
        """The largest anywhere in it at each instant, by name and unit. `tensions` are its points' (N), or NaN."""

    def shares(self, places: Array) -> Array:
        """Of each vector in the position of those places. In the plane, e1 turned by a quarter comes last."""
        X, N = (
            self.sampled(places, field) for field in (self.component.places @ self.axes.T, self.integrals.functions)
        )
        parts = (X[:, :1], N, X[:, 1:]) if len(self.axes) == 2 else (X, N)
        return np.column_stack([np.ones(len(X)), *parts])

    @cached_property
    def drawing(self) -> tuple[Array, NDArray[np.intp]]:
        """The `shares` of its outline's places, and its edges."""
        places, edges = self.outline()
        return self.shares(places), edges

    def weights(self, station: Station) -> dict[str, float]:
        """What a channel there reads or does work on, by the coordinates' names."""
        ends, component = np.array(station.ends), self.component
        if len(ends) == 1:
            rows = np.outer(self.shares(ends)[0], np.array(station.direction))
            if len(self.axes) == 2:
                rows[1] += rows[-1] @ QUARTER_TURN
            return dict(zip(self.vector_names, rows.ravel().tolist(), strict=False))
        span, stretch, bend = (
            np.diff(self.sampled(ends, field), axis=0)[0]
            for field in (component.places, component.shapes, component.turns)
        )
        length = float(np.linalg.norm(span))
        if station.fibre == 0:
            row = span @ stretch / length**2
        else:
            upward = QUARTER_TURN @ span if station.direction is None else np.array(station.direction)
            if not (size := np.linalg.norm(about := moment(span, upward))) > 1e-6 * length * np.linalg.norm(upward):
                raise InputError("its 'direction' lies along it. Give the way that it bends, across the body.")
            row = about @ bend / size * (1.0 if station.fibre is None else -station.fibre / length)
        return dict(zip(self.mode_names, row.tolist(), strict=True))

    def rivals(self, station: Station) -> list[Station]:
        """Other places for a gauge or a patch like that one."""
        return [station]

    @cached_property
    def _watched_turns(self) -> Array:
        turns = self.component.turns
        most = np.unique(np.abs(turns).argmax(axis=0))
        sections = [np.nan_to_num(section.turns) for section in self.component.sections.values()]
        return np.concatenate([turns[most], turns[:: len(turns) // _MOST_WATCHED + 1], sections])

    def slopes(self, modes: Array) -> Array:
        """The largest rotation of a section against the frame (rad), at each instant."""
        return np.sqrt((np.tensordot(modes, self._watched_turns, (-1, -1)) ** 2).sum(axis=-1).max(axis=-1))


@dataclass(frozen=True)
class BeamBody(FlexibleBody):
    rigidities: beam.Rigidities
    modulus: float | None  # E
    fibres: Array  # m from the neutral axis to the surface, along each axis across it

    @property
    def length(self) -> float:
        return 2 * float(np.linalg.norm(next(iter(self.component.sections.values())).place))

    def sampled(self, places: Array, field: Array) -> Array:
        return np.tensordot(beam.stations(len(field), places / self.length), field, 1)

    def span(self, at: float, width: float) -> tuple[float, float]:
        half = max(width, _SHORTEST_GAUGE * self.length) / 2
        return at - half, at + half

    def rivals(self, station: Station) -> list[Station]:
        width = station.ends[1] - station.ends[0]
        return [station._replace(ends=(at, at + width)) for at in np.linspace(0, self.length - width, _STRESS_STATIONS)]

    def restriction(self, finer: FlexibleBody) -> tuple[Array, Array]:
        """From the modes and the vectors d_j of the same beam with more modes, to the nearest of its own."""
        assert isinstance(finer, BeamBody)
        theirs = finer.component
        places = (theirs.places @ self.axes[0]) + self.length / 2
        shapes, functions = (self.sampled(places, field) for field in (self.component.shapes, self.integrals.functions))
        weights = theirs.nodal_mass.diagonal()
        modes = np.einsum("n,nik,nil->kl", weights, shapes, theirs.shapes) / self.component.modal_masses[:, None]
        if self.rigidities.torsional:  # its last mode, which moves no node
            modes[-1, -1] = 1
        return modes, (functions.T * weights) @ finer.integrals.functions / theirs.mass

    def outline(self) -> tuple[Array, NDArray[np.intp]]:
        return np.linspace(0, self.length, _DRAWN_STATIONS), np.arange(_DRAWN_STATIONS - 1)[:, None] + np.arange(2)

    @cached_property
    def _strains(self) -> tuple[Array, Array]:
        """Of the modes: each curvature (stations x axes across it x modes), and the mean stretch."""
        ends = np.array([self.span(at, 0) for at in np.linspace(0, self.length, _STRESS_STATIONS)])
        first, second = (self.sampled(places, self.component.turns) for places in ends.T)
        curvatures = moment(self.axes[0], self.axes[1:]) @ (second - first) / (ends[0, 1] - ends[0, 0])
        return curvatures, np.array(list(self.weights(Station(self.name, (0, self.length), None, 0)).values()))

    def stresses(self, modes: Array, tensions: Mapping[str, Array]) -> dict[tuple[str, str], Array]:
        curvatures, stretch = (np.tensordot(rows, modes, (-1, 1)) for rows in self._strains)  # the steps come last
        ends = np.array([tensions[point] for point in self.component.sections]) / self.rigidities.axial
        # Under a rigid motion's inertia the tension is a parabola, which its ends and its mean fix.
        x = np.linspace(0, 1, _STRESS_STATIONS)
        parabolas = np.column_stack([(1 - x) * (1 - 3 * x), x * (3 * x - 2), 6 * x * (1 - x)])
        axial = parabolas @ np.vstack([np.where(np.isnan(ends), stretch, ends), stretch])
        strain = (np.abs(axial) + np.einsum("a,xat->xt", self.fibres, np.abs(curvatures))).max(axis=0)
        squares = np.einsum("a,xat,xat->xt", np.square(self.rigidities.bending), curvatures, curvatures)
        bending = np.sqrt(squares.max(axis=0))
        peaks = {("moment", "N m"): bending, ("strain", "m/m"): strain}
        return peaks | ({("stress", "Pa"): self.modulus * strain} if self.modulus else {})


@dataclass(frozen=True)
class PartBody(FlexibleBody):
    numbers: NDArray[np.intp]  # of its nodes, as the user counts them
    edges: NDArray[np.intp]
    modal_stresses: Array | None  # rows x modes

    def sampled(self, places: Array, field: Array) -> Array:
        return field[places.astype(int)]

    def outline(self) -> tuple[Array, NDArray[np.intp]]:
        nodes, pairs = np.unique(self.edges, return_inverse=True)
        return nodes.astype(float), pairs.reshape(-1, 2)

    def stresses(self, modes: Array, tensions: Mapping[str, Array]) -> dict[tuple[str, str], Array]:
        if (rows := self.modal_stresses) is None:
            return {}
        blocks = np.array_split(modes, len(modes) * len(rows) // 2**22 + 1)
        return {("stress", "Pa"): np.concatenate([np.abs(block @ rows.T).max(axis=1) for block in blocks])}


def flexible_body(name: str, body: Body, ends: Mapping[str, int], number: Callable[[Vector], Array]) -> FlexibleBody:
    """`ends` says how the linkage holds it at each of its points."""
    assert body.flexible is not None
    model, (damping,) = body.flexible.model, number((body.flexible.damping,))
    if damping < 0:
        raise InputError(f"the damping of '{name}' is negative. Give 0 or more.")
    if not isinstance(model, Beam):
        axes: Array = np.eye(len(model.component.centre))
        return PartBody(name, model.component, axes, damping, model.numbers, model.edges, model.stresses)

    def positive(key: str, *texts: str | None) -> list[float]:
        if not ((values := number(tuple(text for text in texts if text is not None))) > 0).all():
            raise InputError(f"the {key} of the beam '{name}' is {values.min():g}. Give more than 0.")
        return values.tolist()

    points = {label: number(place) for label, place in body.points.items()}
    axes = _beam_axes(name, points, [unit(number(at), label) for label, at in body.vectors.items()], len(model.EI) > 1)
    bending, (axial,), (mass,) = positive("EI", *model.EI), positive("EA", model.EA), positive("mass", body.mass)
    bending = (bending * 2)[: len(axes) - 1]
    rigidities = beam.Rigidities(bending, axial, next(iter(positive("GJ", model.GJ)), None))
    first, second = (ends[label] for label in points)
    component = beam.component(points, axes, mass, rigidities, model.modes, (first, second))
    fibres = np.array(positive("fibre", model.fibre) * len(bending) or np.sqrt(3 * np.array(bending) / axial))
    return BeamBody(name, component, axes, damping, rigidities, next(iter(positive("E", model.E)), None), fibres)


def _beam_axes(name: str, points: Mapping[str, Array], vectors: list[Array], needs_a_vector: bool) -> Array:
    first, second = points.values()
    if not (second - first).any():
        raise InputError(f"both ends of the beam '{name}' are at one place. Move them apart.")
    along = unit(second - first, name)
    if len(along) == 2:
        return np.array([along, QUARTER_TURN @ along])
    ways = [vector - vector @ along * along for vector in (*vectors, *np.eye(3)[: 0 if needs_a_vector else 3])]
    if not (across := [way for way in ways if np.linalg.norm(way) > 0.1]):
        raise InputError(f"'{name}' has two EI. Give it a vector across it, along which the first one bends it.")
    return np.array([along, unit(across[0], name), np.cross(along, unit(across[0], name))])
