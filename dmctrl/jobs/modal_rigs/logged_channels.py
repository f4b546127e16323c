"""The channels of the rig that a log was run with, moved to the points of a modal model."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from dmctrl.channels.options import Extent
from dmctrl.channels.transducer import ACTUATORS, SENSORS
from dmctrl.core.errors import InputError
from dmctrl.log.reader import Log
from dmctrl.rigfile.extensions import register_installed
from dmctrl.rigfile.loader import load_rig
from dmctrl.rigfile.rig import Rig
from dmctrl.tables.columns import left_out

_Keys: TypeAlias = dict[str, Any]
_PLACE = (*Extent.model_fields, "field")
# A modal model has no grid for these. Their readings and commands are still sums of modes.
_ON_A_GRID = {("sensors", "strain"): "displacement", ("actuators", "displacement"): "force"}
_ROLES = {"actuators": "actuator", "sensors": "sensor", "loads": "load"}


class LoggedChannels(NamedTuple):
    sections: dict[str, dict[str, _Keys]]  # with only the keys that differ from their defaults
    rig: Rig  # that has them, and a stand-in for a model
    points: dict[tuple[str, str], str]  # by section and name
    collocated: list[tuple[str, str]]  # each a sensor and an actuator
    warnings: list[str]


def logged_channels(log: Log, responses: Collection[str]) -> LoggedChannels:
    """Of the sensors on the motion, only the `responses`. The log's own model is not built: its files may be gone."""
    register_installed()
    logged = {section: log.meta["rig"].get(section, {}) for section in _ROLES}
    driven = {name: keys for name, keys in logged["loads"].items() if keys.get("driven")}
    numbered = {
        section: {name: {"channel": first + place} | keys for place, (name, keys) in enumerate(channels.items())}
        for section, channels, first in zip(
            _ROLES, (logged["actuators"], logged["sensors"], driven), (0, 0, len(logged["actuators"])), strict=True
        )
    }
    names = [name for channels in numbered.values() for name in channels]
    points = {
        (section, name): name if names.count(name) == 1 else f"{name[:54]}_{_ROLES[section]}"
        for section, channels in numbered.items()
        for name in channels
    }
    sections, warnings = {section: dict[str, _Keys]() for section in _ROLES}, list[str]()
    for (section, name), point in points.items():
        keys = numbered[section][name]
        sections[section][name] = moved = {"point": point} | {key: keys[key] for key in keys if key not in _PLACE}
        if section == "loads":
            continue
        if (transducer := (SENSORS if section == "sensors" else ACTUATORS).get(keys["kind"])) is None:
            raise InputError(f"'{name}' is of the kind '{keys['kind']}', which is not registered here. Install it.")
        if keys.get("load") or (section, transducer.quantity) == ("sensors", "force"):
            del moved["point"]
            under = (other for other, its in logged["actuators"].items() if _place(its) == _place(keys))
            moved["actuator"] = None if keys.get("load") else keys.get("actuator") or next(under, None)
        elif section == "sensors" and name not in responses:
            del sections[section][name]
        elif keys.get("counts"):
            unit = next(sensor["unit"] for sensor in log.meta["sensors"] if sensor["name"] == name)
            moved["kind"] = "angle" if unit == "rad" else "displacement"
        elif kind := _ON_A_GRID.get((section, transducer.quantity)):
            moved |= dict.fromkeys(transducer.Options.model_fields) | {"kind": kind}
            warnings.append(f"'{name}' becomes a {kind} at its point. Its numbers are still in {transducer.unit}.")
    rig = _with_stand_in(sections, points.values(), log.meta["period"])
    loaded = {section: getattr(rig.file, section) for section in _ROLES}
    stated = {
        section: {
            name: {
                key: sections[section][name][key]
                for key in ("point", "kind", *keys.changed_keys())
                if key in keys.changed_keys()
            }
            for name, keys in channels.items()
        }
        for section, channels in loaded.items()
    }
    warnings += left_out([name for name in logged["loads"] if name not in loaded["loads"]], "add such a load yourself")
    warnings += left_out([name for name in logged["sensors"] if name not in loaded["sensors"]], "not in the rig")
    collocated = [
        (sensor, actuator)
        for sensor, read in logged["sensors"].items()
        for actuator, pushed in logged["actuators"].items()
        if _place(read) == _place(pushed) and sensor in rig.sensors and _are_conjugate(read["kind"], pushed["kind"])
    ]
    return LoggedChannels(stated, rig, points, collocated, warnings)


def _place(keys: Mapping[str, Any]) -> list[Any]:
    return [keys.get(key) for key in _PLACE]


def _are_conjugate(sensor_kind: str, actuator_kind: str) -> bool:
    """Whether the reading is the motion through which the actuator does its work."""
    read, pushed = SENSORS[sensor_kind].quantity, ACTUATORS[actuator_kind].quantity
    if read.startswith("ang"):
        return pushed in ("moment", "torque")
    return pushed == "force" and read not in ("strain", "force")


def _with_stand_in(sections: dict[str, dict[str, _Keys]], points: Collection[str], period_s: float) -> Rig:
    """Without the loads, if one needs a base, or a parameter or a file of the old rig."""
    mode = {"frequency": 0.01 / period_s, "damping": 0.01, "shape": dict.fromkeys(points, 1.0)}

    def loaded(loads: dict[str, _Keys]) -> Rig:
        sensors = {name: keys for name, keys in sections["sensors"].items() if keys.get("load") in (None, *loads)}
        model = {"type": "modal", "step": period_s, "modes": [mode]}
        return load_rig({"format": 1, "model": model, **sections, "sensors": sensors, "loads": loads})

    with suppress(InputError):
        return loaded(sections["loads"])
    return loaded({})
