"""Small motion that is given by its matrices, M q'' + C q' + K q = f, under the midpoint rule."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.action import Argument, SampledTerm
from dmctrl.mechanics.structure import NamedPort, named_ports
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.systems.equations import Density
from dmctrl.systems.quadratic_density import QuadraticDensity


def midpoint_terms(K: Array, G: Array, M: Array, load: Array) -> list[SampledTerm[Density]]:
    """Of M q'' + G q' + K q = load, where G is gyroscopic."""
    same = sparse.eye_array(len(M), format="csr")
    midway, rate = Argument(same, {0: 0.5, 1: 0.5}, 0), Argument(same, {0: -1.0, 1: 1.0}, 1)
    kinetic = sparse.csr_array(np.block([[0 * M, -G / 2], [G / 2, M]]))
    return [
        SampledTerm(QuadraticDensity(kinetic, np.zeros(2 * len(M))), [midway, rate], 0.5),
        SampledTerm(QuadraticDensity(sparse.csr_array(-K), load), [midway], 0.5),
    ]


@dataclass(frozen=True)
class MatrixDescription:
    names: Sequence[str]  # of the coordinates
    mass: Array
    stiffness: Array
    viscous: Array
    points: Mapping[str, Array]  # each one's displacement, by the coordinates
    parameters: Mapping[str, float]
    step_s: float

    def build(self, actuators: Sequence[NamedPort] = (), sensors: Sequence[NamedPort] = ()) -> VariationalSystem:
        terms = midpoint_terms(self.stiffness, 0 * self.mass, self.mass, np.zeros(len(self.mass)))
        ports = named_ports(self.names, actuators, sensors)
        return VariationalSystem(terms, self.step_s, Damping(), ports, sparse.csr_array(self.viscous))

    def as_json(self) -> dict[str, Any]:
        """The matrices count to the digits on which every computer agrees."""
        entries = np.ravel([self.mass, self.stiffness, self.viscous]) + 0.0
        digest = hashlib.sha256(" ".join(map("{:.8e}".format, entries)).encode()).hexdigest()
        parameters = {f"parameters.{name}": float(value) for name, value in self.parameters.items()}
        return {"matrices": digest[:16], **parameters, "step": float(self.step_s)}
