"""The rig file's own sections, and the whole file put together with the keys of the registered features."""

from functools import cache
from types import GenericAlias
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, create_model
from pydantic.fields import FieldInfo

from dmctrl.channels.options import Actuator, ActuatorElectronics, Load, LoadOverride, Sensor, SensorElectronics
from dmctrl.channels.signal import SIGNALS
from dmctrl.channels.transducer import ACTUATORS, SENSORS
from dmctrl.control.laws.law import is_feedback
from dmctrl.control.options import WithCost
from dmctrl.control.registry import CONTROLLERS
from dmctrl.core.errors import quoted
from dmctrl.core.options import KeyPath, Options, OptionsT, key, keys_below, merged, one_of_merged, validated
from dmctrl.core.source import Key, Source
from dmctrl.core.values import NO_NULLS, ByName, ChannelName, NotNegative, Number, Positive, Probability, Whole, one_of
from dmctrl.models.model import Model
from dmctrl.models.options import PARTICULAR_KEYS, Disturbance, Initial, Limit, VaryingParameters
from dmctrl.models.registry import kind_of
from dmctrl.planning.options import PlanOptions
from dmctrl.rigfile.formulas import evaluated
from dmctrl_bridge.protocol import MAX_ACTUATORS, MAX_SENSORS

FORMAT = 1


class Trigger(Options):
    """The board's trigger pin, unless it names a sensor."""

    sensor: str | None = key("The sensor that fires it.")
    above: Number | None = key("It fires when that sensor rises past this (m).")
    below: Number | None = key("It fires when that sensor falls past this (m), as when a string is released.")
    timeout: Positive = key("Waiting longer than this (s) is a fault.", 60.0)


def _pin(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() != "pin":
        raise ValueError(f"{quoted(value)} is not a trigger. Write 'pin', or {{sensor: NAME, below: LEVEL}}.")
    return {} if isinstance(value, str) else value


class Control(WithCost):
    type: Annotated[str, one_of(CONTROLLERS, "controller")] | None = key(
        "The controller, such as `mpc`, `replay` or `damping`. By default `replay` given a plan, else `mpc` if the "
        "rig has actuators and sensors."
    )
    period: Number | None = key(
        "The sample period (s), a whole multiple of `model.step`. By default one step if the rig has a `plan` "
        "section, else the fewest steps that make 1 ms.",
        gt=0,
        le=4,
    )
    delay: Whole = key(
        "Periods from a sample to the first force that answers it. Feedback takes 0 in lockstep only.", 2, ge=0, le=60
    )
    pose: ByName | None = key(
        "Where MPC holds the linkage, with whatever constant forces that takes. By default `plan.target`, else where "
        "it settles from `initial`."
    )
    trigger: Annotated[Trigger | None, BeforeValidator(_pin, json_schema_input_type=Trigger | Literal["pin"])] = key(
        "What starts a run: `pin` for the board's trigger pin, or a sensor's level. By default it starts at once."
    )


class LinkOptions(Options):
    baud: Whole = key("The serial line's rate (bit/s), which must be the firmware's.", 1_000_000, ge=300, le=10**9)
    watchdog: Positive | None = key(
        "With no command for this long (s), the device zeroes its outputs. By default 0.25, and at least 5 periods."
    )


class Stall(Options):
    t: NotNegative = key("When it begins (s).", ...)
    duration: Positive = key("How long it lasts (s).", ...)


class ChannelFault(Options):
    t: NotNegative = key("From this time on (s).", 0.0)
    name: str = key("The channel's name.", ...)


class Faults(Options):
    drop: Probability = key("The chance that a frame is lost, either way, the handshake included.", 0.0)
    corrupt: Probability = key("The chance that one of its bits flips.", 0.0)
    duplicate: Probability = key("The chance that it comes twice.", 0.0)
    delay: Probability = key("The chance that it comes late.", 0.0)
    delay_periods: Whole = key("How many periods late.", 3, ge=1, le=10_000)
    batch: NotNegative = key(
        "The line hands over the device's bytes only this often (s): 4.1e-3 through an Uno's USB bridge, and 16e-3 "
        "through an FTDI's.",
        0.0,
    )
    stall: Stall | None = key("The line holds every frame, and delivers them at the end.")
    unplug: NotNegative | None = key("When the port vanishes (s). The device keeps its power.")
    reboot: NotNegative | None = key("When the device restarts (s).")
    emergency_stop: NotNegative | None = key("When the stop input opens (s).")
    stuck_sensor: ChannelFault | None = key("A sensor reads its full range, or an encoder stops counting.")
    reversed_actuator: ChannelFault | None = key("An actuator pushes the wrong way.")


class Sim(Options):
    parameters: VaryingParameters = key(
        "Other values for `model.parameters`. Each is a number, or an expression in `t` and the model's own values.", {}
    )
    initial: Initial | None = key("It replaces `initial` as a whole.")
    actuators: Annotated[dict[str, ActuatorElectronics], NO_NULLS] = key(
        "By name, other values for a place, `channel`, its filters, `bits`, `gain`, `offset`, `full_scale` or its "
        "transducer's keys.",
        {},
    )
    sensors: Annotated[dict[str, SensorElectronics], NO_NULLS] = key(
        "By name, other values for a place, `channel`, its filters, `bits`, `gain`, `offset`, `range`, `counts` or "
        "`noise`.",
        {},
    )
    loads: Annotated[dict[ChannelName, LoadOverride], NO_NULLS] = key(
        "By name, other values for a load, or a load that the rig does not state.", {}, max_length=8
    )
    refine: Whole | None = key(
        "How many times finer the plant's grid and step are. By default they are converged under feedback from "
        "sensors, for its baseline `none` and for `excite`, and else the model's own.",
        ge=1,
        le=100,
    )
    substeps: Whole = key("The plant's step is divided by this, on the same grid.", 1, ge=1, le=1000)
    disturbances: list[Disturbance] = key("A list of plucks or blows during the run.", [], max_length=100)
    release: Positive = key("With a trigger: from arming until the plant is let go and the pin goes low (s).", 0.1)
    faults: Faults = key("Faults to inject. Their times count from sample 0.", Faults())
    seed: Whole = key("The seed of the noise and the faults.", 0, ge=0)


class RigFile(Options):
    """`file_schema` gives it the features' keys."""

    format: Whole = key(f"The version of this file's format: {FORMAT}.", ..., ge=1)
    model: Any = key("The structure or the mechanism.", ...)
    initial: Initial = key("How the motion starts. By default at rest.", Initial())
    actuators: Annotated[dict[ChannelName, Actuator], NO_NULLS] = key(
        "What pushes on the rig, by name.", {}, max_length=MAX_ACTUATORS
    )
    sensors: Annotated[dict[ChannelName, Sensor], NO_NULLS] = key("What reads it, by name.", {}, max_length=MAX_SENSORS)
    loads: Annotated[dict[ChannelName, Load], NO_NULLS] = key("What keeps shaking it, by name.", {}, max_length=8)
    limits: Annotated[dict[ChannelName, Limit], NO_NULLS] = key(
        "Bounds on the motion, by name. A plan keeps them, and in MPC they are soft.", {}, max_length=32
    )
    plan: PlanOptions | None = key("The optimal control problem that `dmctrl plan` solves.")
    control: Control = key("The loop and its controller.", {}, validate_default=True)
    link: LinkOptions = key("The serial link to the device.", LinkOptions())
    sim: Sim = key(
        "How the simulated rig differs from the model. The controller never reads it.", {}, validate_default=True
    )


def file_schema(kind: type[Model]) -> type[RigFile]:
    registries = ACTUATORS, SENSORS, SIGNALS, CONTROLLERS
    sections = (tuple(feature.Options for feature in registry.values()) for registry in registries)
    return _composed(kind.Options, *sections)


@cache
def _composed(model: type[Options], *features: tuple[type[Options], ...]) -> type[RigFile]:
    actuator, sensor = one_of_merged(Actuator, features[0]), one_of_merged(Sensor, features[1])
    load, control = merged(Load, features[2]), merged(Control, features[3])
    actuators, sensors, loads = (GenericAlias(dict, (ChannelName, entry)) for entry in (actuator, sensor, load))
    sim = _retyped(
        Sim,
        actuators=GenericAlias(dict, (str, one_of_merged(ActuatorElectronics, features[0]))),
        loads=GenericAlias(dict, (ChannelName, merged(LoadOverride, features[2]))),
    )
    return _retyped(RigFile, model=model, actuators=actuators, sensors=sensors, loads=loads, control=control, sim=sim)


def _retyped(section: type[OptionsT], **annotations: Any) -> type[OptionsT]:
    fields: dict[str, Any] = {name: (kind, section.model_fields[name]) for name, kind in annotations.items()}
    return create_model(section.__name__, __base__=section, **fields)


def validate(data: dict[str, Any], source: Source) -> tuple[RigFile, Source]:
    """The source gains the file's formulas."""
    version = str(data.get("format"))
    if version.isdecimal() and float(version) > FORMAT:
        raise source.error("format", f"this dmctrl reads rig files up to format {FORMAT}. Upgrade dmctrl.")
    kind = kind_of(data.get("model"))
    data, source, failures = evaluated(schema := file_schema(kind), data, source)
    return validated(schema, data, source, hidden=PARTICULAR_KEYS - kind.keys, causes=failures), source


def keys_of(kind: type[Model]) -> dict[KeyPath, FieldInfo]:
    """Every key that a file with this kind of model takes."""
    return keys_below(file_schema(kind), PARTICULAR_KEYS - kind.keys)


def _readers(key: Key) -> list[str]:
    """`cost` also sets a run's figures, so only two of its own keys can go unread."""
    if key[1:] == ("cost", "b"):
        return []
    return [name for name, kind in CONTROLLERS.items() if key[1] in kind.Options.model_fields]


def ignored_keys(control: Control, controller: str) -> list[Key]:
    """Those that differ from their defaults. A rig without feedback may hold MPC's, as `tune` writes them."""
    reader = controller if is_feedback(controller) else "mpc"
    keys: list[Key] = [("control", name) for name in control.changed_keys() if name not in Control.model_fields]
    keys += [("control", "cost", name) for name in ("modes", "b") if getattr(control.cost, name, None) is not None]
    return [key for key in keys if reader not in _readers(key) and all(map(is_feedback, _readers(key)))]


def refuse_ignored(keys: list[Key], controller: str, source: Source) -> None:
    for ignored in keys:
        readers = " or ".join(_readers(ignored))
        fix = f"Remove it, or set control.type to {readers}." if readers else "It is for plan.cost only. Remove it."
        raise source.error(ignored, f"the controller '{controller}' ignores this key. {fix}")
