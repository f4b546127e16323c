"""Small motion that is given by its matrices, M q'' + C q' + K q = f, under the midpoint rule."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Protocol

import numpy as np
from scipy import linalg, sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.action import Argument, SampledTerm
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.structure import NamedPort, Ports, named_ports
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.systems.equations import Density
from dmctrl.systems.quadratic_density import QuadraticDensity

BASE_AXIS = "base"
_LARGEST_TURN = 2.5  # rad a step; at pi no mass would do


def midpoint_terms(K: Array, G: Array, M: Array, load: Array) -> list[SampledTerm[Density]]:
    """Of M q'' + G q' + K q = load, where G is gyroscopic."""
    same = sparse.eye_array(len(M), format="csr")
    midway, rate = Argument(same, {0: 0.5, 1: 0.5}, 0), Argument(same, {0: -1.0, 1: 1.0}, 1)
    kinetic = sparse.csr_array(np.block([[0 * M, -G / 2], [G / 2, M]]))
    return [
        SampledTerm(QuadraticDensity(kinetic, np.zeros(2 * len(M))), [midway, rate], 0.5),
        SampledTerm(QuadraticDensity(sparse.csr_array(-K), load), [midway], 0.5),
    ]


class PrewarpedSystem(VariationalSystem):
    """The midpoint rule lowers a frequency omega to 2 atan(omega h / 2) / h. So each mode gets the mass and the damping
    under which it has its true pole, as in a prewarped Tustin transform. The stiffness, and so statics, stay exact.
    """

    def __init__(self, mass: Array, viscous: Array, stiffness: Array, step_s: float, ports: Ports) -> None:
        def terms(inertia: Array) -> list[SampledTerm[Density]]:
            return midpoint_terms(stiffness, 0 * mass, inertia, np.zeros(len(mass)))

        squares, shapes = linalg.eigh(stiffness, mass)
        half_turns = np.minimum(np.sqrt(np.maximum(squares, 0)) * step_s, _LARGEST_TURN) / 2
        on_damping = mass @ shapes / np.sinc(half_turns / np.pi)
        on_mass, modal = on_damping * np.cos(half_turns), shapes.T @ viscous @ shapes
        dampers = sparse.csr_array(on_damping @ modal @ on_damping.T)
        super().__init__(terms(on_mass @ on_mass.T), step_s, Damping(), ports, dampers)
        self._unwarped = VariationalSystem(terms(mass), step_s, Damping(), ports, sparse.csr_array(viscous))

    @property
    def unwarped(self) -> VariationalSystem:
        return self._unwarped


class Residual(Protocol):
    def __call__(self, sensor: NamedPort, port: NamedPort) -> float:
        """What the modes that are left out add at the sensor's place, under a static unit at the input's."""


@dataclass(frozen=True)
class MatrixDescription:
    names: Sequence[str]  # of the coordinates
    mass: Array
    stiffness: Array
    viscous: Array
    points: Mapping[str, Array]  # each one's displacement, by the coordinates
    parameters: Mapping[str, float]
    step_s: float
    influence: Array | None = None  # how far each coordinate moves with a base that moves by a metre
    residual: Residual | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)  # more for `as_json`, or others in place of its own

    def build(self, actuators: Sequence[NamedPort] = (), sensors: Sequence[NamedPort] = ()) -> PrewarpedSystem:
        momenta = {} if self.influence is None else {BASE_AXIS: self.mass @ self.influence}
        ports = named_ports(self.names, actuators, sensors, momenta)
        for (row, sensor), (column, port) in product(enumerate(sensors), enumerate(actuators)):
            if self.residual and sensor.place:
                ports.flexibility[row, column] = sensor.scale * self.residual(sensor, port) * port.scale
        return PrewarpedSystem(self.mass, self.viscous, self.stiffness, self.step_s, ports)

    def as_json(self) -> dict[str, Any]:
        """The matrices count to the digits on which every computer agrees."""
        entries = np.ravel([self.mass, self.stiffness, self.viscous]) + 0.0
        digest = hashlib.sha256(" ".join(map("{:.8e}".format, entries)).encode()).hexdigest()
        parameters = {f"parameters.{name}": float(value) for name, value in self.parameters.items()}
        return {"matrices": digest[:16], **parameters, "step": float(self.step_s), **self.facts}
