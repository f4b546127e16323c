"""A System of coordinates alone, before any lag, and the description that it is built from."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import product, starmap
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.time_stencil import TimeStencil
from dmctrl.systems.system import System


class Terminal(Protocol):
    """What the port of every kind of model has."""

    @property
    def kind(self) -> str: ...

    @property
    def load(self) -> str:
        """The name of the load that it is or that it reads, or the key of the actuator that it reads."""

    @property
    def along(self) -> Mapping[str, float]:
        """By the model's own axes: the way that a base moves, or how much of that an inertial transducer feels."""

    @property
    def drag(self) -> float:
        """What an actuator's input loses for a unit of its port's rate: a coil's back-EMF."""


class Ports(NamedTuple):
    """Each matrix has one row a channel."""

    actuators: sparse.csr_array  # on the coordinates: what an input does work on, or for a shaker what it sets
    sensors: sparse.csr_array  # on position, then velocity
    shakers: NDArray[np.bool]
    accelerometers: NDArray[np.bool]  # these read the rate of their row
    feedthrough: Array  # sensors x inputs: what is read of a load itself
    carried: Array  # inputs x inputs: the acceleration that a base gives an actuator's place
    drag: Array  # of each input
    flexibility: Array  # sensors x inputs: the static share, in position, of the modes that the coordinates lack

    @staticmethod
    def of(
        actuators: Sequence[Terminal],
        sensors: Sequence[Terminal],
        driven: sparse.csr_array,
        read: sparse.csr_array,
        momentum: Callable[[str], Array],
    ) -> "Ports":
        """`read` has what each sensor reads, or reads a rate of.

        `momentum` is the row that takes the velocities to the whole momentum along an axis. Seen from a base that
        accelerates, d'Alembert's force is minus that row.
        """
        inertial = np.zeros(driven.shape)
        for row, port in zip(inertial, actuators, strict=True):
            row -= sum(share * momentum(axis) for axis, share in base_motion(port).items())
        of_velocity = np.array([port.kind.endswith(("velocity", "acceleration")) for port in sensors], bool)
        return Ports(
            driven + sparse.csr_array(inertial),
            sparse.hstack([sparse.diags_array(mask * 1.0) @ read for mask in (~of_velocity, of_velocity)], "csr"),
            np.array([port.kind == "displacement" for port in actuators], bool),
            np.array([port.kind.endswith("acceleration") for port in sensors], bool),
            np.reshape(list(starmap(_feedthrough, product(sensors, actuators))), (len(sensors), len(actuators))),
            np.reshape(list(starmap(_carried, product(actuators, actuators))), (len(actuators), len(actuators))),
            np.array([port.drag for port in actuators]),
            np.zeros((len(sensors), len(actuators))),
        )

    @property
    def dampers(self) -> sparse.csr_array:
        """The damping matrix that the actuators' `drag` makes."""
        rows = self.actuators[self.drag != 0]
        return sparse.csr_array(rows.T @ sparse.diags_array(self.drag[self.drag != 0]) @ rows)

    @property
    def positions(self) -> sparse.csr_array:
        """What each sensor reads, or reads a rate of."""
        size = self.actuators.shape[1]
        return self.sensors[:, :size] + self.sensors[:, size:]

    @property
    def rates(self) -> NDArray[np.int_]:
        """Which derivative of that each reads."""
        return (abs(self.sensors[:, self.actuators.shape[1] :]).sum(axis=1) > 0) * (1 + self.accelerometers)

    def with_flexibility(self, more: Array) -> "Ports":
        return self._replace(flexibility=self.flexibility + more)

    def on(self, basis: Array) -> "Ports":
        """For other coordinates, which `basis` takes to these."""
        sensors = np.hstack([self.sensors[:, : len(basis)] @ basis, self.sensors[:, len(basis) :] @ basis])
        return self._replace(actuators=sparse.csr_array(self.actuators @ basis), sensors=sparse.csr_array(sensors))


def base_motion(port: Terminal) -> Mapping[str, float]:
    return port.along if port.kind == "base" else {}


def _carried(channel: Terminal, port: Terminal) -> float:
    return float(sum(share * base_motion(port).get(axis, 0.0) for axis, share in channel.along.items()))


def _feedthrough(sensor: Terminal, port: Terminal) -> float:
    return float(sensor.load == port.load) if sensor.load else _carried(sensor, port)


class NamedPort(NamedTuple):
    """A Terminal on a combination of named coordinates."""

    kind: str
    weights: Mapping[str, float]
    load: str = ""
    along: Mapping[str, float] = {}
    drag: float = 0.0
    place: str = ""  # its name, where a model knows more of a place than its weights
    scale: float = 1.0  # its transducer's, which the weights include
    station: Any = None  # on a flexible body, whose modes give the weights


def named_ports(
    names: Sequence[str], actuators: Sequence[NamedPort], sensors: Sequence[NamedPort], momenta: Mapping[str, Array]
) -> Ports:
    def rows(ports: Sequence[NamedPort]) -> sparse.csr_array:
        weights = [[port.weights.get(name, 0.0) for name in names] for port in ports]
        return sparse.csr_array(np.reshape(weights, (len(ports), len(names))))

    return Ports.of(actuators, sensors, rows(actuators), rows(sensors), momenta.__getitem__)


class Structure(System):
    coordinate_count: int
    stencil: TimeStencil
    ports: Ports
    is_driven = False  # some of its motion is prescribed

    @property
    def rest_energy(self) -> float:
        return 0.0 if self.rest is None else float(self.energy(self.rest))

    @abstractmethod
    def momentum(self, state: Array) -> Array:
        """The generalised momenta, of a state or of each row."""

    @abstractmethod
    def kick(self, state: Array, impulse: Array) -> Array:
        """What a change in those, or each row of changes, adds to the state."""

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
