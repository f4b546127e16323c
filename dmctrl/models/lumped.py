"""What the models share whose coordinates have names."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from dmctrl.channels.options import Mounted, Place
from dmctrl.core.source import Key
from dmctrl.core.types import Array
from dmctrl.core.values import ByName
from dmctrl.mechanics.structure import NamedPort
from dmctrl.models.model import Model
from dmctrl.models.options import Limit
from dmctrl.models.records import Scale
from dmctrl.symbolic import expression
from dmctrl.systems.limits import StateLimits
from dmctrl.systems.system import System


class LumpedModel(Model):
    @abstractmethod
    def _weights(self, place: Place, key: Key) -> dict[str, float]:
        """The place's displacement, by the names of the coordinates."""

    @property
    def _size_m(self) -> float | None:
        return None

    def _typical_shapes(self, row: Array | None = None) -> Array:
        """At unit modal mass. With a port's `row`, those that it is there for."""
        return self.modes.amplitudes[:, :3]

    @property
    def typical_blow(self) -> ByName:
        hertz, shapes = self.modes.frequencies_hz, self.modes.amplitudes.real
        shape = (shapes[:, hertz > 0][:, :2] if hertz.any() and not self.modes.growth else shapes[:, :1]).sum(axis=1)
        shares = shape / (np.abs(shape).max() or 1.0)
        return {
            name: f"{share:.9f}" for name, share in zip(self.coordinate_names, shares, strict=True) if abs(share) > 1e-6
        }

    def _row(self, weights: Mapping[str, float]) -> Array:
        return np.array([weights.get(name, 0.0) for name in self.coordinate_names])

    @abstractmethod
    def _carried(self, place: Place, weights: Mapping[str, float]) -> dict[str, float]:
        """How far a base moves that place along each of its axes."""

    def _unplaced_port(self, kind: str) -> NamedPort:
        return NamedPort(kind, {})

    def _placed_port(self, channel: Mounted, key: Key) -> NamedPort:
        transducer = channel.transducer
        weights = self._weights(channel, key)
        if transducer.quantity == "strain" or (transducer.quantity, transducer.role) == ("displacement", "actuator"):
            raise self.source.error(
                (*key, "kind"), f"{self.noun} has no shakers or strain gauges. Choose another kind."
            )
        along = self._carried(channel, weights) if transducer.is_inertial else {}
        weights, along = ({name: transducer.scale() * part[name] for name in part} for part in (weights, along))
        return NamedPort(transducer.quantity, weights, along=along, scale=transducer.scale())

    def port_as_json(self, port: NamedPort) -> dict[str, Any]:
        return {"kind": port.kind, "on": dict(port.weights)}

    def state_limits(self, limits: Mapping[str, Limit], system: System) -> StateLimits:
        parts = []
        for name, limit in limits.items():
            key, bounds = ("limits", name), np.array([-math.inf, math.inf])
            row = self._row(weights := self._weights(limit, key))
            for side, what in enumerate(("min", "max")):
                if (text := getattr(limit, what)) is not None:
                    with self.source.blaming(*key, what):
                        bounds[side] = expression.constant(text, self.description.parameters)
            if np.isinf(bounds).all() or bounds[0] > bounds[1]:
                raise self.source.error(key, "give its 'min', its 'max', or both with 'min' the lower.")
            if self._size_m:
                size = self._size_m * np.abs(row * self.coordinate_units).max()
                size *= (self.omega or 1.0) if limit.kind == "velocity" else 1.0
            else:
                size = np.abs(bounds).min() or 1e-3
            lower, upper, after, scale = np.array([*bounds, limit.after or -math.inf, size])[:, None]
            label = f"the limit '{name}' on {', '.join(name + limit.suffix for name in weights)}"
            rows = sparse.csr_array(row[None]) @ limit.map_of(system)
            parts.append(StateLimits(rows, lower, upper, after, scale, [label]))
        return StateLimits.joined(parts, system.state_size)

    def scale(self, omega: float) -> Scale:
        shapes, units = self._typical_shapes(), self.coordinate_units
        mass = float(np.mean(np.abs(shapes / units[:, None]).max(axis=0) ** -2))

        def worth(port: NamedPort) -> float:
            rate = omega ** (port.kind.endswith("velocity") + 2 * port.kind.endswith("acceleration"))
            row = self._row(port.weights)
            return rate * (
                math.sqrt(mass * np.mean((row @ self._typical_shapes(row)) ** 2)) or np.abs(row * units).max()
            )

        newtons, per_metre = (np.array(list(map(worth, ports))) for ports in (self.actuator_ports, self.sensor_ports))
        return Scale(mass, omega, newtons, per_metre)

    def participation(self, port: NamedPort) -> Array:
        """Over the largest motion of any coordinate."""
        row, units, shapes = self._row(port.weights), self.coordinate_units, self.modes.amplitudes
        return np.abs(row @ shapes) / np.linalg.norm(row * units) / np.abs(shapes / units[:, None]).max(axis=0)
