"""Channels by name: their numbers on the device, other values for them, and their transducers' keys."""

import math
from collections.abc import Collection, Mapping
from typing import TypeVar

import numpy as np

from dmctrl.channels.encoder import check_counts
from dmctrl.channels.options import Actuator, Extent, Mounted, MountedT, Sensor
from dmctrl.channels.transducer import LOADS
from dmctrl.core.errors import did_you_mean, user_code
from dmctrl.core.options import Options, feature_options
from dmctrl.core.source import Key, Source
from dmctrl.core.types import Array

_PLACES = ("node", "at", "edge", "joint", "coordinate", "point", "dof")
_ChannelT = TypeVar("_ChannelT", Actuator, Sensor)


def numbered(
    channels: Mapping[str, MountedT], source: Source, key: Key, before: Mapping[str, Actuator] | None = None
) -> dict[str, MountedT]:
    """With `channel` filled in by order. Those `before` them have theirs already. Encoders count among themselves."""
    result = {}
    inputs = {channel.channel: name for name, channel in (before or {}).items()}
    encoders = dict[int | None, str]()
    for name, channel in channels.items():
        owners = encoders if isinstance(channel, Sensor) and channel.counts else inputs
        number = len(owners) if channel.channel is None else channel.channel
        if (owner := owners.setdefault(number, name)) != name:
            raise source.error((*key, name, "channel"), f"'{owner}' has channel {number} too. Give each its own.")
        result[name] = channel.model_copy(update={"channel": number})
    return result


def named(channels: Mapping[str, MountedT], name: str, source: Source, key: Key) -> MountedT:
    if name not in channels:
        raise source.error(key, f"the rig has no such channel. {did_you_mean(name, channels)}")
    return channels[name]


def changed(channel: MountedT, override: Options) -> MountedT:
    changes = {name: getattr(override, name) for name in override.model_fields_set & type(channel).model_fields.keys()}
    moved = changes.keys() & _PLACES
    left = dict.fromkeys([*_PLACES] * bool(moved) + ["body"] * bool(moved - {"node", "at"}))
    return channel.model_copy(update=left | changes)


def overridden(
    channels: Mapping[str, _ChannelT], overrides: Mapping[str, Options], source: Source, key: Key
) -> dict[str, _ChannelT]:
    """The channels as the simulated rig really has them."""
    for name, keys in overrides.items():
        if getattr(keys, "counts", None) and not getattr(named(channels, name, source, (*key, name)), "counts", None):
            raise source.error((*key, name, "counts"), "the rig's own sensor is no encoder. Remove this.")
    real = {name: changed(named(channels, name, source, (*key, name)), keys) for name, keys in overrides.items()}
    return numbered({**channels, **real}, source, key)


def check_unplaced(channel: Mounted, noun: str, source: Source, key: Key, allowed: Collection[str] = ()) -> None:
    for name in channel.changed_keys():
        if name in (*Extent.model_fields, "field") and name not in allowed:
            raise source.error((*key, name), f"{noun} has no place. Remove this.")


def check_transducer(channel: Actuator | Sensor, source: Source, key: Key) -> None:
    """It has the keys of its own transducer, and none of another's."""
    if isinstance(channel, Sensor):
        check_counts(channel, source, key)
    if isinstance(channel, Sensor) and channel.load is not None:
        transducer_keys = (kind.Options.model_fields for kind in channel.transducers.values())
        for name in ({"kind"} if channel.kind not in LOADS else set()).union(*transducer_keys):
            if name in channel.changed_keys():
                raise source.error((*key, name), "a sensor on a load reads it in the load's own unit. Remove this.")
        return
    section = channel.transducers[channel.kind].Options
    for name in set(channel.changed_keys()) - section.model_fields.keys():
        if owners := [kind for kind, other in channel.transducers.items() if name in other.Options.model_fields]:
            kinds, role = " or ".join(owners), channel.transducer_type.role
            raise source.error((*key, name), f"only a {kinds} {role} has one. Remove it, or set kind: {kinds}.")
    feature_options(section, channel, source, key)
    with source.blaming(*key), user_code("its transducer's scale()"):
        scale = float(channel.transducer.scale())
    if not 0 < abs(scale) < math.inf:
        raise source.error(key, f"its transducer's scale is {scale}. Correct the keys that give it.")


def by_actuator(
    values: float | Mapping[str, float] | None, actuators: Mapping[str, Actuator], source: Source, key: Key
) -> Array:
    """One value for all, or some by name. NaN where there is none."""
    if not isinstance(values, Mapping):
        return np.full(len(actuators), math.nan if values is None else values)
    for name in values:
        named(actuators, name, source, (*key, name))
    return np.array([values.get(name, math.nan) for name in actuators])
