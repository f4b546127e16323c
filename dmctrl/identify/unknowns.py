"""The keys of a rig that can be fitted, and its linear model at other values of them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.mechanics.reduction import reduce
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.models.field.model import FieldRig
from dmctrl.models.model_set import ModelSet

DELAY = "delay"  # s, from a force's period to its effect, beyond the lags. It is no key of a rig
_MODES = 60
_MOST_DELAY_PERIODS = 8


class Unknown(NamedTuple):
    path: tuple[str, ...]
    value: float  # in the rig
    scale: float  # a change that would matter
    lowest: float = -math.inf
    highest: float = math.inf


def matching(names: Sequence[str], known: Collection[str]) -> list[str]:
    """The keys that each name is the end of, or else a part of."""
    keys = []
    for name in names:
        matches = [key for key in known if key == name or key.endswith(f".{name}")]
        if not (matches := matches or [key for key in known if f".{name}." in f".{key}"]):
            raise InputError(f"--fit {quoted(name)}: the rig has no such value to fit. {did_you_mean(name, known)}")
        keys += matches
    return list(dict.fromkeys(keys))


class Unknowns:
    def __init__(self, rig: FieldRig) -> None:
        self._rig, omega = rig, 2 * math.pi / rig.vibration_period_s
        found = [
            Unknown(("model", "parameters", name), value, abs(value) or 1.0, value * 1e-3 if value > 0 else -math.inf)
            for name, value in rig.model.parameters.items()
        ]
        for (name, value), typical in zip(
            rig.model.damping._asdict().items(), (2e-3 * omega, 2e-4 / omega), strict=True
        ):
            found.append(Unknown(("model", "damping", name), value, max(value, typical), 0.0))
        grid, length = rig.model.grid, rig.model.grid.lengths[0]
        for kind, ports in (("actuators", rig.actuator_ports), ("sensors", rig.sensor_ports)):
            for (name, each), port in zip(getattr(rig, kind).items(), ports, strict=True):
                found.append(Unknown((kind, name, "gain"), each.gain, abs(each.gain)))
                if each.bandwidth:
                    found.append(
                        Unknown((kind, name, "bandwidth"), each.bandwidth, each.bandwidth, each.bandwidth / 100)
                    )
                if grid.is_line and (kind, port.kind) != ("actuators", "displacement"):
                    margin = port.width[0] / 2
                    found.append(Unknown((kind, name, "at"), port.at[0], length / 20, margin, length - margin))
        most = _MOST_DELAY_PERIODS * rig.period
        found.append(Unknown((DELAY,), 0.0, rig.period, -most, most))
        self.by_key = {".".join(each.path): each for each in found}
        self._physical = [
            key for key, each in self.by_key.items() if each.path[-1:] != ("gain",) or each.path[0] == "model"
        ][:-1]
        self._models = lru_cache(32)(self._build)

    def chosen(self, names: Sequence[str] | None) -> list[str]:
        """By default the stiffnesses, the damping, the actuators' gains and the delay."""
        if not names:
            stiffnesses = [key for key in self.by_key if self.stiffness_power(key) > 0]
            gains = [f"actuators.{name}.gain" for name in self._rig.actuators]
            return [*stiffnesses, "model.damping.mass", "model.damping.stiffness", *gains, *[DELAY] * bool(gains)]
        return matching(names, self.by_key)

    def stiffness_power(self, key: str) -> int:
        """1 for a parameter that only stiffens the model, -1 for one that only makes it heavier, and otherwise 0."""
        unknown = self.by_key[key]
        if unknown.path[:2] != ("model", "parameters"):
            return 0
        was, now = self._rig.structure.vibration, self.structure({key: 1.01 * unknown.value}).vibration
        stiffer, heavier = (
            abs(now.coefficients[n] - was.coefficients[n]).max() > 1e-12 * abs(was.coefficients[n]).max()
            for n in (0, 2)
        )
        return int(stiffer) - int(heavier)

    def structure(self, values: Mapping[str, float]) -> VariationalSystem:
        rig, model = self._rig, self._rig.model
        parameters = {name: values.get(f"model.parameters.{name}", each) for name, each in model.parameters.items()}
        damping = Damping(
            *(values.get(f"model.damping.{name}", each) for name, each in model.damping._asdict().items())
        )
        actuators, sensors = (
            [
                port._replace(at=(values[key],)) if (key := f"{kind}.{name}.at") in values else port
                for name, port in zip(getattr(rig, kind), ports, strict=True)
            ]
            for kind, ports in (("actuators", rig.actuator_ports), ("sensors", rig.sensor_ports))
        )
        return replace(model, parameters=parameters, damping=damping).build(actuators, sensors)

    def _build(self, physical: tuple[float, ...]) -> ModelSet:
        values, rig = dict(zip(self._physical, physical, strict=True)), self._rig
        structure = self.structure(values)
        actuators, sensors = (
            [values.get(f"{kind}.{name}.bandwidth", math.inf) for name in getattr(rig, kind)]
            for kind in ("actuators", "sensors")
        )
        return ModelSet(
            structure,
            (actuators, sensors),
            rig.steps_per_period,
            reduce(structure, _MODES) if structure.vibration.has_real_modes else None,
        )

    def models(self, values: Mapping[str, float]) -> ModelSet:
        """The gains and the delay are left to the caller."""
        return self._models(tuple(values.get(key, self.by_key[key].value) for key in self._physical))
