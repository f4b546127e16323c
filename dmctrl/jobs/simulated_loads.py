"""The loads as the simulated rig really has them, and how long the loads of a run can last."""

import math
from typing import NamedTuple

from dmctrl.channels.calibration import simulated_actuator
from dmctrl.channels.loads import overridden_load, with_channels
from dmctrl.channels.naming import overridden
from dmctrl.channels.options import Load
from dmctrl.channels.signal import Signal
from dmctrl.control.following.follower import signals_of
from dmctrl.core.errors import did_you_mean
from dmctrl.core.source import Key
from dmctrl.core.values import is_table
from dmctrl.rigfile.rig import Rig


class SimulatedLoad(NamedTuple):
    keys: Load
    place: Key  # in the rig file
    signal: Signal | None  # None if the device's output drives it
    is_enabled: bool


def simulated_loads(rig: Rig) -> list[SimulatedLoad]:
    """The driven ones come first. Only such a one stays if it is switched off, since it still has a channel."""
    plant, sim, source = rig.plant, rig.file.sim, rig.source
    loads = {name: simulated_actuator(load) for name, load in plant.loads.items()}
    for name, override in sim.loads.items():
        key: Key = ("sim", "loads", name)
        if name in loads or override.enabled:
            loads[name] = plant.model.in_its_unit(overridden_load(loads.get(name), override, source, key), key)
        elif override.model_fields_set == {"enabled"}:
            raise source.error(key, f"the rig states no such load. {did_you_mean(name, plant.loads)}")
    actuators = overridden(rig.actuators, sim.actuators, source, ("sim", "actuators"))
    simulated = []
    for name, load in with_channels(loads, actuators, source, ("sim", "loads")).items():
        key = ("sim", "loads", name) if name in sim.loads else ("loads", name)
        is_enabled, signal = name not in sim.loads or sim.loads[name].enabled, plant.signals.get(name)
        if is_enabled and not load.driven and (signal is None or signal.is_random or name in sim.loads):
            signal = plant.signal_of(name, load, key, sim.seed)
        if is_enabled or load.driven:
            simulated.append(SimulatedLoad(load, key, None if load.driven else signal, is_enabled))
    return sorted(simulated, key=lambda load: not load.keys.driven)


def longest_run(rig: Rig, is_simulated: bool) -> float | None:
    """In seconds, if a file that is played or followed ends. A real rig's own loads are not played."""
    signals = [rig.plant.signals[name] for name in rig.plant.exciters]
    signals += [load.signal for load in simulated_loads(rig) if load.signal] if is_simulated else []
    tables = {
        name: text for name, text in (getattr(rig.file.control, "reference", None) or {}).items() if is_table(text)
    }
    signals += signals_of(rig.plant, tables).values()
    seconds = min((signal.duration_s for signal in signals), default=math.inf)
    return max(math.floor(seconds / rig.period + 1e-6), 1) * rig.period if seconds < math.inf else None
