"""The models that feedback is designed on and checked against: reduced or whole, nominal or a little off."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.channels.response import Responses
from dmctrl.core.types import Array
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.matrices import midpoint_terms
from dmctrl.mechanics.reduction import Reduction, linearised, on_basis, stiffened
from dmctrl.mechanics.structure import Structure
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.linearization import Linearization
from dmctrl.systems.modes import BATCHES
from dmctrl.systems.sampled import held, sample

MOST_MODES = 40  # in an observer
FULL_MODES = BATCHES[-1]  # past this many, the lowest so many stand for the full model


class Deviation(NamedTuple):
    """How a rig differs from its model."""

    stiffness: float = 1.0  # a factor on the potential energy
    inharmonicity: float = 0.0  # B: mode n of a line is 1 + B n^2 times stiffer again
    shifts: tuple[float, ...] = ()  # of each actuator and then each sensor, along each axis, over its length
    gains: tuple[float, ...] = ()  # of each actuator and then each sensor


class _Sampled:
    """A structure behind its channels, over one period, at any factor on its stiffness."""

    def __init__(self, structure: Structure, responses: Responses, steps: int) -> None:
        self._structure, self._steps, self.system = structure, steps, ChannelDynamics(structure, responses)

    @cached_property
    def _changes(self) -> list[Linearization]:
        """With twice the stiffness, and with twice the static share of the modes that it lacks."""
        assert isinstance(self._structure, VariationalSystem)
        others = stiffened(self._structure, 2.0, 1.0), stiffened(self._structure, 1.0, 2.0)
        return [ChannelDynamics(other, self.system.responses).at_rest for other in others]

    def at(self, stiffness: float) -> LinearSystem:
        step = nominal = self.system.at_rest
        if stiffness != 1:  # a step's equations are linear in both
            shares = list(zip((stiffness - 1, 1 / stiffness - 1), self._changes, strict=True))
            E, A, B = (
                getattr(nominal, name)
                + sum(share * (getattr(doubled, name) - getattr(nominal, name)) for share, doubled in shares)
                for name in "EAB"
            )
            step = Linearization(E, A, B, nominal.c)
        return LinearSystem(*held(step, self._steps), self.system.sensor_map.toarray())


class ModelSet:
    """A structure with its channels' dynamics, in the coordinates of a reduction or else in its own."""

    def __init__(
        self, structure: Structure, responses: Responses, steps_per_period: int, reduction: Reduction | None
    ) -> None:
        self._responses, self._steps = responses, steps_per_period
        self.structure = structure if reduction is None else reduction.structure
        self.omegas = np.zeros(0) if reduction is None else reduction.omegas
        self._by_count = {len(self.omegas): _Sampled(self.structure, responses, steps_per_period)}
        self._system = self._by_count[len(self.omegas)].system
        self.nominal = sample(self._system, steps_per_period)
        size, channels = self.structure.coordinate_count, len(responses.states)
        # For each state, its mode's number from 0; -1 for a shaker's or a channel's, which no reduction drops.
        numbers = np.where(np.arange(size) < len(self.omegas), np.arange(size), -1)
        self.mode_of = np.concatenate([np.tile(numbers, self.structure.stencil.blocks), np.full(channels, -1)])
        if reduction is not None:
            halves = reduction.basis, reduction.projection
            lift, projection = (linalg.block_diag(half, half, np.eye(channels)) for half in halves)
            self.nominal = replace(self.nominal, lift=lift, projection=projection, origin=np.zeros(len(lift)))
            if reduction.origin is not None:
                origin = ChannelDynamics(structure, responses).settled(reduction.origin, structure.rest_force)
                readings = origin[len(reduction.origin) + len(responses.actuators) :][: len(responses.sensors)]
                self.nominal = replace(self.nominal, origin=origin, readings=readings, rest_force=structure.rest_force)

    def energy_hessian(self, whole: sparse.csr_array) -> Array:
        """On these models' state, given that on the whole model's."""
        return self.nominal.lift.T @ (whole @ self.nominal.lift)

    def deviations(self, uncertainty: float) -> list[Deviation]:
        """Those that a design must bear, beside that share of error in stiffness. A grid's own model has none."""
        return []

    def kept(self, count: int | None) -> np.ndarray:
        """Which states the lowest `count` modes need."""
        return self.mode_of < (np.inf if count is None else count)

    def matrices(self, stiffness: float = 1.0, count: int | None = None) -> LinearSystem:
        """With the potential energy times `stiffness`, in the lowest `count` modes."""
        count = len(self.omegas) if count is None else min(count, len(self.omegas))
        if count not in self._by_count:  # sampled afresh, since within a period the other modes would reach a filter
            self._by_count[count] = _Sampled(self._truncated(count), self._responses, self._steps)
        return self._by_count[count].at(stiffness)

    def _truncated(self, count: int) -> VariationalSystem:
        assert isinstance(self.structure, VariationalSystem)
        ports, size = self.structure.ports, self.structure.coordinate_count
        dropped = count + np.flatnonzero(self.omegas[count:])
        static = ports.sensors[:, dropped].toarray() / self.omegas[dropped] ** 2 @ ports.actuators[:, dropped].T
        basis = np.eye(size)[:, self.kept(count)[:size]]
        return on_basis(linearised(self.structure), basis, ports.with_flexibility(static))

    def with_modes(self, stiffness: Array, mass: Array) -> LinearSystem:
        """With a factor on each mode's stiffness and on its mass. The last serves for the rest."""
        structure, size = self.structure, self.structure.coordinate_count
        assert isinstance(structure, VariationalSystem)
        K, G, M = (matrix.toarray() for matrix in structure.coefficients)
        stiffer, heavier = (np.sqrt(np.pad(factors, (0, size), "edge")[:size]) for factors in (stiffness, mass))
        terms = midpoint_terms(stiffer[:, None] * K * stiffer, G, heavier[:, None] * M * heavier, np.zeros(size))
        ports = structure.ports._replace(flexibility=structure.ports.flexibility / stiffness[-1])
        scaled = VariationalSystem(terms, structure.step_s, Damping(), ports, structure.damping_matrix - ports.dampers)
        return _Sampled(scaled, self._responses, self._steps).at(1.0)

    def deviating(self, deviation: Deviation) -> LinearSystem:
        return self.matrices(deviation.stiffness)
