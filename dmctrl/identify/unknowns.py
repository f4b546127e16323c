"""The keys of a rig that can be fitted, and its linear model at other values of them."""

import math
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

from dmctrl.channels.response import Responses
from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models.model import Model
from dmctrl.models.model_set import ModelSet
from dmctrl.plant.plant import Plant
from dmctrl.systems.modes import Vibration

DELAY = "delay"  # s, from a force's period to its effect, beyond the lags. It is no key of a rig
_NUDGE = 1.01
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


def channel_keys(plant: Plant, kind: str, key: str = "gain") -> list[str]:
    """Of each of its "actuators" or "sensors"."""
    return [f"{kind}.{name}.{key}" for name in getattr(plant, kind)]


def typical_damping(plant: Plant) -> dict[str, float]:
    omega = 2 * math.pi / plant.vibration_period_s
    ratios = {key: 1e-3 for key in plant.model.values if key.startswith("model.damping.ratios")}
    return {"model.damping.mass": 2e-3 * omega, "model.damping.stiffness": 2e-4 / omega} | ratios


class Unknowns:
    def __init__(self, plant: Plant, on_grid: bool = False) -> None:
        """Its models are the converged ones that feedback is designed on, unless the rig is known to be `on_grid`.

        On a grid, a value would take up the dispersion. A density in u_tt has no limit as its grid is refined.
        """
        self._plant, model, unknowns = plant, plant.model, []
        self._on_grid = on_grid or plant.structure.stencil.reach > 1
        for key, value in model.values.items():
            if typical := typical_damping(plant).get(key):
                unknowns.append(Unknown(tuple(key.split(".")), value, max(value, typical), 0.0))
            else:
                lowest = value * 1e-3 if value > 0 else -math.inf
                unknowns.append(Unknown(tuple(key.split(".")), value, abs(value) or 1.0, lowest))
        for kind, ports in (("actuators", model.actuator_ports), ("sensors", model.sensor_ports)):
            for (name, channel), port in zip(getattr(plant, kind).items(), ports, strict=True):
                unknowns.append(Unknown((kind, name, "gain"), channel.gain, abs(channel.gain)))
                if hertz := channel.bandwidth:
                    unknowns.append(Unknown((kind, name, "bandwidth"), hertz, hertz, hertz / 100))
                if ends := model.movable_range(port):
                    unknowns.append(Unknown((kind, name, "at"), port.at[0], sum(ends) / 20, *ends))
        most = _MOST_DELAY_PERIODS * plant.period
        unknowns.append(Unknown((DELAY,), 0.0, plant.period, -most, most))
        self.by_key = {".".join(unknown.path): unknown for unknown in unknowns}
        self._physical = [
            key for key, unknown in self.by_key.items() if unknown.path[-1:] != ("gain",) or unknown.path[0] == "model"
        ][:-1]
        self._models = lru_cache(32)(self._build)
        self._vibrations = lru_cache(32)(self._nudge)

    def chosen(self, names: Sequence[str] | None) -> list[str]:
        """By default the stiffnesses, the damping, the actuators' gains and the delay."""
        if not names:
            stiffnesses = [key for key in self.by_key if self.stiffness_power(key) > 0]
            # Beside a plate's modulus, its shear factor would only take up the model's errors.
            stiffnesses = list(filter(self._scales_the_stiffness, stiffnesses)) or stiffnesses
            dampings = [key for key in self.by_key if key.startswith("model.damping")]
            gains = channel_keys(self._plant, "actuators")
            return [*stiffnesses, *dampings, *gains, *[DELAY] * bool(gains)]
        return matching(names, self.by_key)

    def _nudge(self, key: str) -> tuple[Vibration, Vibration]:
        """The rig's own, and that with a little more of this value."""
        changed = self.structure({key: _NUDGE * self.by_key[key].value})
        return self._plant.structure.unwarped.vibration, changed.unwarped.vibration

    def _scales_the_stiffness(self, key: str) -> bool:
        was, now = (vibration.stiffness for vibration in self._vibrations(key))
        return bool(abs(now - _NUDGE * was).max() < 1e-12 * abs(was).max())

    def stiffness_power(self, key: str) -> int:
        """1 for a parameter that only stiffens the model, -1 for one that only makes it heavier, and otherwise 0."""
        unknown = self.by_key[key]
        if unknown.path[0] != "model" or unknown.path[1] == "damping":
            return 0
        was, now = self._vibrations(key)
        pairs = ((was.stiffness, now.stiffness), (was.mass, now.mass))
        stiffer, heavier = (abs(new - old).max() > 1e-12 * abs(old).max() for old, new in pairs)
        return int(stiffer) - int(heavier)

    def _model(self, values: Mapping[str, float]) -> Model:
        """Only its description, its ports and its structure have those values."""

        def placed(kind: str, ports: Sequence[Any]) -> list[Any]:
            pairs = zip(channel_keys(self._plant, kind, "at"), ports, strict=True)
            return [port._replace(at=(values[key],)) if key in values else port for key, port in pairs]

        model = copy(self._plant.model)
        model.description = model.with_values(values)
        model.actuator_ports = placed("actuators", model.actuator_ports)
        model.sensor_ports = placed("sensors", model.sensor_ports)
        model.structure = model.description.build(model.actuator_ports, model.sensor_ports)
        return model

    def structure(self, values: Mapping[str, float]) -> VariationalSystem:
        return self._model(values).structure

    def _build(self, physical: tuple[float, ...]) -> ModelSet:
        values, plant = dict(zip(self._physical, physical, strict=True)), self._plant
        keys = (channel_keys(plant, kind, "bandwidth") for kind in ("actuators", "sensors"))
        actuators, sensors = (
            tuple(response._replace(bandwidth=values.get(key)) for key, response in zip(*of_a_kind, strict=True))
            for of_a_kind in zip(keys, plant.responses, strict=True)
        )
        model, responses, hold = self._model(values), Responses(actuators, sensors), plant.steps_per_period
        if self._on_grid:
            return ModelSet(model.structure, responses, hold, model.reduction(_MODES))
        return model.real_model_set(responses, hold, _MODES, is_nonlinear=False)

    def models(self, values: Mapping[str, float]) -> ModelSet:
        """The gains and the delay are left to the caller."""
        return self._models(tuple(values.get(key, self.by_key[key].value) for key in self._physical))
