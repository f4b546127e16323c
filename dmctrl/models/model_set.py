"""The models that feedback is designed on and checked against: reduced or whole, nominal or a little off."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.core.types import Array
from dmctrl.mechanics.matrices import midpoint_terms
from dmctrl.mechanics.reduction import Reduction, stiffened
from dmctrl.mechanics.structure import Structure
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.linearization import Linearization
from dmctrl.systems.modes import BATCHES
from dmctrl.systems.sampled import held, sample

MOST_MODES = 40  # in an observer
FULL_MODES = BATCHES[-1]  # past this many, the lowest so many stand for the full model
Bandwidths: TypeAlias = tuple[Sequence[float], Sequence[float]]  # of the actuators and the sensors (Hz)


class Deviation(NamedTuple):
    """How a rig differs from its model."""

    stiffness: float = 1.0  # a factor on the potential energy
    inharmonicity: float = 0.0  # B: mode n of a line is 1 + B n^2 times stiffer again
    shifts: tuple[float, ...] = ()  # of each actuator and then each sensor, along each axis, over its length
    gains: tuple[float, ...] = ()  # of each actuator and then each sensor


class ModelSet:
    """A structure with its lags, in the coordinates of a reduction or else in its own."""

    def __init__(
        self, structure: Structure, lags_hz: Bandwidths, steps_per_period: int, reduction: Reduction | None
    ) -> None:
        self._whole, self._lags_hz = structure, lags_hz
        self.structure = structure if reduction is None else reduction.structure
        self.omegas = np.zeros(0) if reduction is None else reduction.omegas
        self._system = ChannelDynamics(self.structure, *lags_hz)
        self._bare = self.nominal = sample(self._system, steps_per_period)
        size, channels = self.structure.coordinate_count, sum(map(len, lags_hz))
        # For each state, its mode's number from 0; -1 for a shaker or a lag, which no reduction drops.
        numbers = np.where(np.arange(size) < len(self.omegas), np.arange(size), -1)
        self.mode_of = np.concatenate([np.tile(numbers, self.structure.stencil.blocks), np.full(channels, -1)])
        if reduction is not None:
            lift, projection = (linalg.block_diag(half, half, np.eye(channels)) for half in reduction[2:4])
            sensors = self._with_static_share(self._bare, None, 1.0).C
            self.nominal = replace(self._bare, C=sensors, lift=lift, projection=projection, origin=np.zeros(len(lift)))
            if reduction.origin is not None:
                forces, readings = structure.rest_force, structure.sensor_map @ reduction.origin
                origin = np.concatenate([reduction.origin, forces[: len(lags_hz[0])], readings])
                self.nominal = replace(self.nominal, origin=origin, readings=readings, rest_force=forces)

    def energy_hessian(self, whole: sparse.csr_array) -> Array:
        """On these models' state, given that on the whole model's."""
        return self.nominal.lift.T @ (whole @ self.nominal.lift)

    def deviations(self, uncertainty: float) -> list[Deviation]:
        """Those that a design must bear, beside that share of error in stiffness. A grid's own model has none."""
        return []

    @cached_property
    def _stiffer(self) -> Linearization:
        assert isinstance(self.structure, VariationalSystem)
        return ChannelDynamics(stiffened(self.structure, 2.0), *self._lags_hz).at_rest

    @cached_property
    def _static_readings(self) -> Array | None:
        """The whole model's, for a unit of each force. None if it has a rigid-body mode."""
        whole = self._whole
        if not (self.omegas.all() and whole.actuator_count) or whole.static_responses is None:
            return None
        return (whole.sensor_map @ whole.static_responses) * ~whole.ports.accelerometers[:, None]

    def kept(self, count: int | None) -> np.ndarray:
        """Which states the lowest `count` modes need."""
        return self.mode_of < (np.inf if count is None else count)

    def matrices(self, stiffness: float = 1.0, count: int | None = None) -> LinearSystem:
        """With the potential energy times `stiffness`, in the lowest `count` modes."""
        A, B, C = self._bare.A, self._bare.B, self._bare.C
        if stiffness != 1:  # a step's equations are linear in it
            one, two, more = self._system.at_rest, self._stiffer, stiffness - 1
            step = Linearization(one.E + more * (two.E - one.E), one.A + more * (two.A - one.A), one.B, one.c)
            A, B = held(step, self._bare.steps_per_period)
        kept = self.kept(count)
        return self._with_static_share(LinearSystem(A[kept][:, kept], B[kept], C[:, kept]), count, stiffness)

    def with_modes(self, stiffness: Array, mass: Array) -> LinearSystem:
        """With a factor on each mode's stiffness and on its mass. The last serves for the rest."""
        structure, size = self.structure, self.structure.coordinate_count
        assert isinstance(structure, VariationalSystem)
        K, G, M = (matrix.toarray() for matrix in structure.coefficients)
        stiffer, heavier = (np.sqrt(np.pad(factors, (0, size), "edge")[:size]) for factors in (stiffness, mass))
        terms = midpoint_terms(stiffer[:, None] * K * stiffer, G, heavier[:, None] * M * heavier, np.zeros(size))
        scaled = VariationalSystem(terms, structure.step_s, Damping(), structure.ports, structure.damping_matrix)
        A, B = held(ChannelDynamics(scaled, *self._lags_hz).at_rest, self._bare.steps_per_period)
        return LinearSystem(A, B, self._bare.C + (self.nominal.C - self._bare.C) / stiffness[-1])

    def deviating(self, deviation: Deviation) -> LinearSystem:
        return self.matrices(deviation.stiffness)

    def _with_static_share(self, truncated: LinearSystem, count: int | None, stiffness: float) -> LinearSystem:
        """The modes that are left out follow a force at once, as far as the kept ones can tell.

        So their static share of each reading is put back, or a sensor beside an actuator would be far off.
        """
        A, B, C = truncated.A, truncated.B, truncated.C
        if len(A) >= self._whole.state_size + (self.mode_of < 0).sum() or self._static_readings is None:
            return truncated
        wanted = self._static_readings / np.where(self._whole.ports.shakers, 1.0, stiffness)
        missing = wanted - C @ np.linalg.solve(np.eye(len(A)) - A, B)
        return LinearSystem(A, B, C + by_forces(missing, self._system)[:, self.kept(count)])


def by_forces(flexibility: Array, system: ChannelDynamics) -> Array:
    """Sensors x inputs as sensors x states, through the forces that the actuators really give."""
    return flexibility[:, : system.force_map.shape[0]] @ system.force_map.toarray()
