"""The `actuators` and `sensors` sections as limits and converters."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from dmctrl.core.errors import did_you_mean
from dmctrl.core.source import Source
from dmctrl.core.types import Array
from dmctrl.rigfile import schema
from dmctrl.rigfile.yaml_source import Key
from dmctrl_bridge.protocol import FULL_SCALE, Trigger
from dmctrl_bridge.settings import Converter, Start

_PLACES = ("node", "at", "edge", "joint", "coordinate", "point")
_BOUNCE_S = 0.05
_MARGIN_NOISES, _MARGIN_OF_RANGE = 8, 0.01

ChannelT = TypeVar("ChannelT", bound=schema.Channel)


def numbered(channels: Mapping[str, ChannelT], source: Source, key: Key) -> dict[str, ChannelT]:
    """With `channel` filled in by order."""
    result, owners = {}, dict[int, str]()
    for place, (name, each) in enumerate(channels.items()):
        number = place if each.channel is None else each.channel
        if (owner := owners.setdefault(number, name)) != name:
            raise source.error((*key, name, "channel"), f"'{owner}' has channel {number} too. Give each its own.")
        result[name] = each.model_copy(update={"channel": number})
    return result


def named(channels: Mapping[str, ChannelT], name: str, source: Source, key: Key) -> ChannelT:
    if name not in channels:
        raise source.error(key, f"the rig has no such channel. {did_you_mean(name, channels)}")
    return channels[name]


def overridden(
    channels: Mapping[str, ChannelT], overrides: Mapping[str, schema.Channel], source: Source, key: Key
) -> dict[str, ChannelT]:
    """The channels as the simulated rig really has them."""
    result = dict(channels)
    for name, override in overrides.items():
        changes = override.model_dump(exclude_unset=True)
        if changes.keys() & _PLACES:
            changes = dict.fromkeys(_PLACES) | changes
        result[name] = named(channels, name, source, (*key, name)).model_copy(update=changes)
    return numbered(result, source, key)


def force_limit(actuator: schema.Actuator, source: Source, key: Key) -> float:
    """The largest force (N) that may be asked for, either way."""
    limit, reach = actuator.limit or math.inf, abs(actuator.gain) * (actuator.full_scale or math.inf)
    if actuator.limit and actuator.full_scale and limit > max(reach, actuator.full_scale):
        raise source.error(
            (*key, "limit"),
            f"{limit:g} {actuator.unit} is more than the full_scale of {actuator.full_scale:g}, that at full output. "
            "Lower the limit, or correct the calibration.",
        )
    # The device clips its code symmetrically, so an offset counts twice: once to make up for, and once on top.
    usable = min(limit - 2 * abs(actuator.offset), reach - abs(actuator.offset))
    if usable <= 0:
        raise source.error((*key, "offset"), "it leaves no force within the limit. Trim the amplifier's offset.")
    return usable


def output_converter(actuator: schema.Actuator, source: Source, key: Key) -> Converter:
    """force = gain * full_scale * output + offset."""
    if actuator.full_scale is None:
        raise source.error(
            key,
            f"add its 'full_scale' ({actuator.unit} at full output). Only on --port sim does 'limit' stand in for it.",
        )
    return Converter(
        actuator.channel or 0, actuator.gain * actuator.full_scale / FULL_SCALE, actuator.offset, actuator.bits
    )


def input_converter(sensor: schema.Sensor, source: Source, key: Key) -> Converter:
    """range * input = gain * displacement + offset."""
    if sensor.range is None:
        raise source.error(key, f"a run needs its 'range' ({sensor.unit} at full input). Add it.")
    per_code, at_zero = sensor.range / FULL_SCALE / sensor.gain, -sensor.offset / sensor.gain
    return Converter(sensor.channel or 0, per_code, at_zero, sensor.bits)


def total_noise(sensor: schema.Sensor, converter: Converter) -> float:
    """As an rms, quantisation included."""
    return math.hypot(sensor.noise, converter.per_code * converter.quantum / math.sqrt(12))


def start_condition(
    section: schema.Trigger | None, sensors: Mapping[str, schema.Sensor], period_s: float, source: Source
) -> Start:
    if section is None:
        return Start()
    key = ("control", "trigger")
    given = {Trigger.ABOVE: section.above, Trigger.BELOW: section.below}
    levels = [(kind, level) for kind, level in given.items() if level is not None]
    if len(levels) != (section.sensor is not None):
        raise source.error(key, "give 'sensor' with one of 'above' and 'below', or none of the three for the pin.")
    if section.sensor is None:
        return Start(Trigger.PIN, priming=math.ceil(_BOUNCE_S / period_s), timeout_s=section.timeout)
    sensor, (kind, level) = named(sensors, section.sensor, source, (*key, "sensor")), levels[0]
    converter = input_converter(sensor, source, ("sensors", section.sensor))
    if abs((level - converter.at_zero) / converter.per_code) >= converter.top:
        raise source.error((*key, kind.name.lower()), "it is beyond the sensor's range. Give a level within it.")
    span = abs(converter.per_code) * converter.top
    margin = max(_MARGIN_NOISES * total_noise(sensor, converter), _MARGIN_OF_RANGE * span)
    clear = level - margin if kind == Trigger.ABOVE else level + margin
    return Start(kind, list(sensors).index(section.sensor), level, clear, timeout_s=section.timeout)


def by_actuator(
    given: float | Mapping[str, float] | None, actuators: Mapping[str, schema.Actuator], source: Source, key: Key
) -> Array:
    """One value for all, or some by name. NaN where there is none."""
    if not isinstance(given, Mapping):
        return np.full(len(actuators), math.nan if given is None else given)
    for name in given:
        named(actuators, name, source, (*key, name))
    return np.array([given.get(name, math.nan) for name in actuators])
