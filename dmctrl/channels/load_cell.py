"""A force sensor between an actuator and the structure."""

from collections.abc import Mapping

from dmctrl.channels.naming import named
from dmctrl.channels.options import Actuator, Extent, Sensor
from dmctrl.channels.transducer import Transducer
from dmctrl.core.options import key
from dmctrl.core.source import Key, Source


class ForceSensor(Transducer):
    role, quantity, unit = "sensor", "force", "N"

    class Options(Transducer.Options):
        actuator: str | None = key("The actuator whose force a force sensor reads. By default the one at its place.")


class TorqueSensor(ForceSensor):
    unit = "N m"


def actuator_under(sensor: Sensor, actuators: Mapping[str, Actuator], source: Source, key: Key) -> str:
    place = [name for name in sensor.changed_keys() if name in (*Extent.model_fields, "field")]
    there = [name for name, keys in actuators.items() if all(getattr(keys, at) == getattr(sensor, at) for at in place)]
    if (name := sensor.transducer.options.actuator) is not None:
        named(actuators, name, source, (*key, "actuator"))
        there = [other for other in there if other == name]
    if len(there) != 1:
        raise source.error(
            key,
            "a force sensor reads what an actuator or a load applies. Give its 'actuator' or its 'load', and no place.",
        )
    if actuators[there[0]].kind == "displacement":
        raise source.error(key, f"'{there[0]}' sets a displacement, and its reaction is not read. Make it a force.")
    return there[0]
