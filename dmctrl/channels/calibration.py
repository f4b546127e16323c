"""A channel's keys as its limit, its converter and its noise."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from dmctrl.channels import encoder
from dmctrl.channels.converter import FULL_SCALE, Converter
from dmctrl.channels.options import Actuator, Load, Output, OutputT, Sensor
from dmctrl.core.source import Key, Source


def force_limit(actuator: Output, source: Source, key: Key) -> float:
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


def output_converter(actuator: Output, source: Source, key: Key) -> Converter:
    """force = gain * full_scale * output + offset."""
    if actuator.full_scale is None:
        raise source.error(
            key,
            f"add its 'full_scale' ({actuator.unit} at full output). Only on --port sim does 'limit' stand in for it.",
        )
    per_code = actuator.gain * actuator.full_scale / FULL_SCALE
    is_bridge = isinstance(actuator, Actuator) and actuator.drive == "pwm_direction"
    return Converter(actuator.channel or 0, per_code, actuator.offset, actuator.bits, is_bridge=is_bridge)


def input_converter(sensor: Sensor, source: Source, key: Key) -> Converter:
    """range * input = gain * displacement + offset. An encoder has its count times a count's size on the left."""
    channel, at_zero = sensor.channel or 0, -sensor.offset / sensor.gain
    if sensor.counts:
        return Converter(channel, encoder.per_count(sensor) / sensor.gain, at_zero, 16, is_encoder=True)
    if sensor.range is None:
        raise source.error(key, f"a run needs its 'range' ({sensor.unit} at full input). Add it.")
    return Converter(channel, sensor.range / FULL_SCALE / sensor.gain, at_zero, sensor.bits)


def converters(
    actuators: Mapping[str, Actuator], exciters: Mapping[str, Load], sensors: Mapping[str, Sensor], source: Source
) -> tuple[tuple[Converter, ...], tuple[Converter, ...]]:
    """The device's outputs, with the actuators' first, and its inputs."""
    outputs = tuple(output_converter(keys, source, ("actuators", name)) for name, keys in actuators.items())
    outputs += tuple(output_converter(keys, source, ("loads", name)) for name, keys in exciters.items())
    return outputs, tuple(input_converter(keys, source, ("sensors", name)) for name, keys in sensors.items())


def simulated_actuator(actuator: OutputT) -> OutputT:
    """A simulated amplifier needs no calibration: without one, its full output is the limit."""
    if actuator.full_scale or not actuator.limit:
        return actuator
    return actuator.model_copy(update={"full_scale": actuator.limit / abs(actuator.gain)})


class CalibratedSensor(NamedTuple):
    name: str
    trip: float  # infinite if there is none
    range: float  # of an encoder, only the size of a large motion
    noise: float  # rms, quantisation included
    quantum: float  # one step of its converter
    unit: str = "m"
    middle: float = 0.0  # of its range
    is_encoder: bool = False

    @property
    def clips_at(self) -> float:
        """So far from its middle."""
        return math.inf if self.is_encoder else self.range

    @staticmethod
    def of(name: str, sensor: Sensor, source: Source) -> "CalibratedSensor":
        codes = input_converter(sensor, source, ("sensors", name))
        noise = math.hypot(sensor.noise, codes.step / math.sqrt(12))
        trip = sensor.trip or math.inf
        span = encoder.large_motion(sensor) if codes.is_encoder else codes.span
        return CalibratedSensor(name, trip, span, noise, codes.step, sensor.unit, codes.at_zero, codes.is_encoder)
