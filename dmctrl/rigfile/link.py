"""A rig's keys as the settings of its serial link."""

import math
from typing import TYPE_CHECKING

import numpy as np

from dmctrl.channels import naming
from dmctrl.channels.calibration import CalibratedSensor, converters, simulated_actuator
from dmctrl.core.errors import InputError
from dmctrl.plant.plant import Plant
from dmctrl.rigfile import schema
from dmctrl.systems.limits import ForceLimits
from dmctrl_bridge.protocol import FULL_SCALE, Trigger
from dmctrl_bridge.settings import LinkSettings, StartCondition

if TYPE_CHECKING:
    from dmctrl.rigfile.rig import Rig

_BOUNCE_S = 0.05
_MARGIN_NOISES, _MARGIN_OF_RANGE = 8, 0.01


def link_settings(rig: "Rig", simulated: bool, feedback: bool = False, zero: bool = False) -> LinkSettings:
    plant, source = rig.plant, rig.source
    rig.check_link()
    if zero and (plant.system.rest is None or plant.system.rest.any()):
        raise InputError(
            "--zero takes rest for u = 0, and this model sags under a load. Give each sensor's offset instead."
        )
    actuators = {name: simulated_actuator(keys) if simulated else keys for name, keys in rig.actuators.items()}
    exciters = {name: simulated_actuator(keys) if simulated else keys for name, keys in plant.exciters.items()}
    channels, baud = converters(actuators, exciters, rig.sensors, source), rig.file.link.baud
    timing, (ours, theirs) = (plant.period, plant.delay, rig.watchdog_samples), (plant.limits, plant.exciter_limits)
    limits = ForceLimits(np.append(ours.force, theirs.force), np.append(ours.change, theirs.change))
    settings = LinkSettings(*channels, limits, *timing, baud, rig.start_condition, feedback, zero, len(exciters))
    outputs = (actuators | exciters).items()
    for (name, keys), converter, code in zip(outputs, settings.actuators, settings.limit_codes, strict=True):
        if code < converter.quantum:
            raise rig.source.error(
                ("actuators" if name in actuators else "loads", name, "limit"),
                f"it is below one step of the output, {converter.step:.3g} {keys.unit}, so no force could be applied. "
                "Raise the limit, or turn the amplifier down and lower full_scale.",
            )
    return settings


def start_condition(section: schema.Trigger | None, plant: Plant) -> StartCondition:
    if section is None:
        return StartCondition()
    key, source = ("control", "trigger"), plant.source
    sides = {Trigger.ABOVE: section.above, Trigger.BELOW: section.below}
    levels = [(kind, level) for kind, level in sides.items() if level is not None]
    if len(levels) != (section.sensor is not None):
        raise source.error(key, "give 'sensor' with one of 'above' and 'below', or none of the three for the pin.")
    if section.sensor is None:
        return StartCondition(Trigger.PIN, priming=math.ceil(_BOUNCE_S / plant.period), timeout_s=section.timeout)
    keys = naming.named(plant.sensors, section.sensor, source, (*key, "sensor"))
    sensor = CalibratedSensor.of(section.sensor, keys, source)
    kind, level = levels[0]
    if sensor.is_encoder and abs(level - sensor.middle) >= (reach := FULL_SCALE * sensor.quantum):
        raise source.error(
            (*key, kind.name.lower()),
            f"a trigger reaches {FULL_SCALE} counts from an encoder's zero, {reach:.4g} {sensor.unit}. "
            "Give a nearer level.",
        )
    if abs(level - sensor.middle) >= sensor.clips_at:
        raise source.error((*key, kind.name.lower()), "it is beyond the sensor's range. Give a level within it.")
    margin = max(_MARGIN_NOISES * sensor.noise, _MARGIN_OF_RANGE * sensor.range)
    clear = level - margin if kind == Trigger.ABOVE else level + margin
    return StartCondition(kind, list(plant.sensors).index(section.sensor), level, clear, timeout_s=section.timeout)
