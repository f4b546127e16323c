"""A System of coordinates alone, before any lag, and the description that it is built from."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.time_stencil import TimeStencil
from dmctrl.systems.system import System


class Ports(NamedTuple):
    """Each matrix has one row a channel."""

    actuators: sparse.csr_array  # on the coordinates: what an input does work on, or for a shaker what it sets
    sensors: sparse.csr_array  # on position, then velocity
    shakers: NDArray[np.bool]
    accelerometers: NDArray[np.bool]  # these read the rate of their row

    @staticmethod
    def of(
        actuators: sparse.csr_array, read: sparse.csr_array, actuator_kinds: Sequence[str], sensor_kinds: Sequence[str]
    ) -> "Ports":
        """`read` has what each sensor reads, or reads a rate of."""
        of_velocity = np.array([kind.endswith(("velocity", "acceleration")) for kind in sensor_kinds], dtype=bool)
        sensors = sparse.hstack([sparse.diags_array(mask * 1.0) @ read for mask in (~of_velocity, of_velocity)], "csr")
        shakers = np.array([kind == "displacement" for kind in actuator_kinds], dtype=bool)
        accelerometers = np.array([kind.endswith("acceleration") for kind in sensor_kinds], bool)
        return Ports(actuators, sensors, shakers, accelerometers)

    def on(self, basis: Array) -> "Ports":
        """For other coordinates, which `basis` takes to these."""
        sensors = np.hstack([self.sensors[:, : len(basis)] @ basis, self.sensors[:, len(basis) :] @ basis])
        return self._replace(actuators=sparse.csr_array(self.actuators @ basis), sensors=sparse.csr_array(sensors))


class NamedPort(NamedTuple):
    """A channel on a combination of named coordinates."""

    kind: str
    weights: Mapping[str, float]
    is_load: bool = False  # which cannot be asked to hold a pose


def named_ports(names: Sequence[str], actuators: Sequence[NamedPort], sensors: Sequence[NamedPort]) -> Ports:
    def rows(ports: Sequence[NamedPort]) -> sparse.csr_array:
        weights = [[port.weights.get(name, 0.0) for name in names] for port in ports]
        return sparse.csr_array(np.reshape(weights, (len(ports), len(names))))

    return Ports.of(rows(actuators), rows(sensors), [port.kind for port in actuators], [port.kind for port in sensors])


class Structure(System):
    coordinate_count: int
    stencil: TimeStencil
    ports: Ports

    @property
    def rest_energy(self) -> float:
        return 0.0 if self.rest is None else float(self.energy(self.rest))

    @abstractmethod
    def wandering(self, mass_kg: float) -> tuple[Array, Array]:
        """The ways in which the coordinates may stray from the model: omega^2, and columns of about one metre."""


class Description(Protocol):
    """A frozen dataclass of plain values that decide the equations of motion. Any process can build it."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def parameters(self) -> Mapping[str, float]: ...

    @property
    def step_s(self) -> float: ...

    def build(self, actuators: Sequence[Any] = (), sensors: Sequence[Any] = ()) -> Structure:
        """With ports of its own kind."""

    def as_json(self) -> dict[str, Any]:
        """As flat JSON values. Plans store it, so a new key must be absent at its default."""
