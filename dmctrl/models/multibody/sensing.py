"""What a linkage's sensors show of its pose."""

import math
from collections.abc import Sequence

import numpy as np

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody import poses
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem
from dmctrl.mechanics.structure import NamedPort
from dmctrl.models.records import Turn
from dmctrl.systems.limits import StateLimits

_NO_STIFFNESS = 1e-6  # of the toppling mode's
_ONE_TURN = 6.28  # rad, as a file may round it
_CLOSED = 1e-9  # of the size


class Sensing:
    """A sensor is known by its place among the `ports`. The methods are described in `Model`."""

    def __init__(self, structure: ConstrainedSystem, ports: Sequence[NamedPort]) -> None:
        self._structure, self._mechanism = structure, structure.mechanism
        self._coordinates = dict[int, int]()  # for each sensor that reads one coordinate, that one's place in q
        for sensor, port in enumerate(ports):
            read = [at for at, name in enumerate(self._mechanism.names) if port.weights.get(name)]
            if port.kind in ("angle", "displacement", "position") and len(read) == 1:
                self._coordinates[sensor] = read[0]
        self._angles = [sensor for sensor in self._coordinates if ports[sensor].kind == "angle"]

    def carried(self) -> list[int]:
        names, prescribed = self._mechanism.names, self._mechanism.drives.names
        return [sensor for sensor, coordinate in self._coordinates.items() if names[coordinate] in prescribed]

    def toppling(self) -> list[int]:
        if not self._angles:
            return []
        _, basis, _, squares = self._structure.minimal
        motions = np.linalg.pinv(basis[list(self._coordinates.values())])  # each moves one sensor alone
        stiffness = dict(zip(self._coordinates, squares @ motions**2 / (motions**2).sum(axis=0), strict=True))
        return [sensor for sensor in self._angles if stiffness[sensor] < _NO_STIFFNESS * squares[0]]

    def turns(self, system: ChannelDynamics, limits: StateLimits) -> list[Turn]:
        """Turns count under a spring or a limit, and for a pose of a whole turn or more."""
        mechanism, turns = self._mechanism, {}
        for sensor in self._angles:
            coordinate = self._coordinates[sensor]
            if abs(self._structure.linearised_at[coordinate]) > _ONE_TURN or coordinate not in mechanism.kept:
                continue
            change = 2 * math.pi * (mechanism.kept == coordinate)
            state = system.settled(np.pad(mechanism.spread @ change, (0, len(mechanism.names))))
            is_periodic = mechanism.is_unchanged_by(change) and not mechanism.is_unchanged_by(change / 3)
            if is_periodic and not (limits.rows @ state).any():
                turns[coordinate] = Turn(sensor, system.sensor_map @ state, state)
        return list(turns.values())

    def still_at(self, readings: Array) -> Array:
        structure, mechanism = self._structure, self._mechanism
        rows = structure.ports.sensors[:, : len(mechanism.names)].toarray()
        is_read = rows.any(axis=1)
        z = poses.from_readings(mechanism, structure.equilibrium.z, rows[is_read], readings[is_read])
        if not np.abs(mechanism.constraints.values(z)).max(initial=0) < _CLOSED * mechanism.size:
            raise InputError("no pose closes where the sensors show it.")
        return mechanism.state(np.pad(z, (0, len(z))))
