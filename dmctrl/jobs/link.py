"""The rig as the serial link and the guards see it."""

import math

from dmctrl.channels import channels
from dmctrl.control.let_down import LetDown
from dmctrl.core.errors import InputError
from dmctrl.rigfile import schema
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.guards.channels import WatchedSensor
from dmctrl_bridge.settings import Converter, LinkSettings


def simulated_actuators(rig: Rig) -> dict[str, schema.Actuator]:
    """A simulated amplifier needs no calibration: without one, its full output is the limit."""
    return {
        name: each.model_copy(update={"full_scale": each.limit / abs(each.gain)})
        if each.limit and not each.full_scale
        else each
        for name, each in rig.actuators.items()
    }


def link_settings(rig: Rig, simulated: bool, feedback: bool = False, zero: bool = False) -> LinkSettings:
    rig.check_link()
    if zero and (rig.system.rest is None or rig.system.rest.any()):
        raise InputError(
            "--zero takes rest for u = 0, and this model sags under a load. Give each sensor's offset instead."
        )
    actuators = simulated_actuators(rig) if simulated else rig.actuators
    settings = LinkSettings(
        tuple(channels.output_converter(each, rig.source, ("actuators", name)) for name, each in actuators.items()),
        input_converters(rig),
        rig.limits,
        rig.period,
        rig.file.control.delay,
        rig.watchdog_samples,
        rig.file.link.baud,
        rig.start_condition,
        feedback,
        zero,
    )
    for name, converter, code in zip(actuators, settings.actuators, settings.limit_codes, strict=True):
        if code < converter.quantum:
            raise rig.source.error(
                ("actuators", name, "limit"),
                f"it is below one step of the output, {abs(converter.per_code) * converter.quantum:.3g} "
                f"{actuators[name].unit}, so no force could be applied. Raise the limit, or turn the amplifier down "
                "and lower full_scale.",
            )
    return settings


def let_down(rig: Rig) -> LetDown:
    return LetDown.shaped(rig.vibration_period_s, rig.period)


def with_delay(rig: Rig, delay: int) -> Rig:
    control = rig.file.control.model_copy(update={"delay": delay})
    return type(rig)(rig.file.model_copy(update={"control": control}), rig.source)


def input_converters(rig: Rig) -> tuple[Converter, ...]:
    return tuple(channels.input_converter(each, rig.source, ("sensors", name)) for name, each in rig.sensors.items())


def watched_sensors(rig: Rig) -> list[WatchedSensor]:
    return [
        WatchedSensor(
            name,
            sensor.trip or math.inf,
            abs(converter.per_code) * converter.top,
            channels.total_noise(sensor, converter),
            abs(converter.per_code) * converter.quantum,
            sensor.unit,
        )
        for (name, sensor), converter in zip(rig.sensors.items(), input_converters(rig), strict=True)
    ]
