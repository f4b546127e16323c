"""A load's keys as a whole, and other values for them."""

from collections.abc import Collection, Mapping

from dmctrl.channels.naming import changed, numbered
from dmctrl.channels.options import Actuator, Exciter, Extent, Load
from dmctrl.channels.signal import SIGNALS
from dmctrl.core.source import Key, Source


def _signal_keys() -> set[str]:
    return {name for kind in SIGNALS.values() for name in kind.Options.model_fields}


def with_channels(
    loads: Mapping[str, Load], actuators: Mapping[str, Actuator], source: Source, key: Key
) -> dict[str, Load]:
    """A driven one's `channel` is filled in: by default they follow the actuators."""
    for name, load in loads.items():
        if load.driven and name in actuators:
            raise source.error((*key, name), f"it and an actuator would both be 'force.{name}' in a log. Rename one.")
        for amplifier_key in () if load.driven else Exciter.model_fields.keys() & load.changed_keys():
            raise source.error(
                (*key, name, amplifier_key), "only a driven load has one. Remove it, or add driven: true."
            )
    return {**loads, **numbered({name: load for name, load in loads.items() if load.driven}, source, key, actuators)}


def overridden_load(stated: Load | None, override: Load, source: Source, key: Key) -> Load:
    """Another signal replaces all the keys of the stated one, and a base has no place."""
    changes = override.model_fields_set
    if "driven" in changes and override.driven != bool(stated and stated.driven):
        raise source.error((*key, "driven"), "the host must know what it drives. Give this under 'loads'.")
    if stated is None:
        return override
    for name in changes & {*_signal_keys(), "limit", "slew", "rms_limit"} if stated.driven else ():
        raise source.error((*key, name), "the host sends a driven load's samples. Change this under 'loads'.")
    cleared: Collection[str] = set()
    if (changes & SIGNALS.keys()) - set(stated.changed_keys()):
        cleared = _signal_keys()
    if "kind" in changes and "base" in {override.kind} ^ {stated.kind}:
        cleared = {*cleared, *Extent.model_fields}
    defaults = {name: type(stated).model_fields[name].default for name in cleared}
    return changed(stated.model_copy(update=defaults), override)
