"""Which controller reads which keys of `control`. A key that the rig's own controller ignores is a mistake."""

from operator import attrgetter

from dmctrl.core.source import Source
from dmctrl.rigfile.schema import Control

_FEEDBACK, _PASSIVE = ("mpc", "damping", "shaping"), ("damping", "shaping")
# Any other key serves every controller: `cost` and `pose` also set a run's figures, and `excite` names its reader.
_READERS = {
    **dict.fromkeys(("horizon", "moves", "solver", "prediction", "cost.modes"), ("mpc",)),
    **dict.fromkeys(("modes", "uncertainty", "observer", "observer_rate", "observer_tilt"), _FEEDBACK),
    **dict.fromkeys(("damping", "velocity"), _PASSIVE),
    **dict.fromkeys(("stiffness", "set_point", "ramp"), ("shaping",)),
    "cost.b": (),
}


def ignored_keys(control: Control, controller: str) -> list[tuple[str, ...]]:
    """Those that differ from their defaults. A rig without feedback may hold MPC's, as `tune` writes them."""
    reader = controller if controller in _FEEDBACK else "mpc"
    return [
        ("control", *name.split("."))
        for name, readers in _READERS.items()
        if reader not in readers and _value(control, name) != _value(Control(), name)
    ]


def _value(control: Control, name: str) -> object:
    return None if name.startswith("cost.") and control.cost is None else attrgetter(name)(control)


def refuse(keys: list[tuple[str, ...]], controller: str, source: Source) -> None:
    for key in keys:
        readers = " or ".join(_READERS[".".join(key[1:])])
        fix = f"Remove it, or set control.type to {readers}." if readers else "It is for plan.cost only. Remove it."
        raise source.error(key, f"the controller '{controller}' ignores this key. {fix}")
