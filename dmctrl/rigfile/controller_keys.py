"""A key of `control` that the rig's own controller ignores is a mistake."""

from dmctrl.control.laws.law import ControlLaw
from dmctrl.control.registry import CONTROLLERS
from dmctrl.core.source import Key, Source
from dmctrl.rigfile.schema import Control


def is_feedback(name: str) -> bool:
    return issubclass(CONTROLLERS[name], ControlLaw)


def _readers(key: Key) -> list[str]:
    """`cost` also sets a run's figures, so only two of its own keys can go unread."""
    if key[1:] == ("cost", "b"):
        return []
    return [name for name, kind in CONTROLLERS.items() if key[1] in kind.Options.model_fields]


def ignored_keys(control: Control, controller: str) -> list[Key]:
    """Those that differ from their defaults. A rig without feedback may hold MPC's, as `tune` writes them."""
    reader = controller if is_feedback(controller) else "mpc"
    keys: list[Key] = [("control", name) for name in control.changed_keys() if name not in Control.model_fields]
    keys += [
        ("control", "cost", name) for name in ("modes", "b") if control.cost and getattr(control.cost, name) is not None
    ]
    return [key for key in keys if reader not in _readers(key) and all(map(is_feedback, _readers(key)))]


def refuse(keys: list[Key], controller: str, source: Source) -> None:
    for key in keys:
        readers = " or ".join(_readers(key))
        fix = f"Remove it, or set control.type to {readers}." if readers else "It is for plan.cost only. Remove it."
        raise source.error(key, f"the controller '{controller}' ignores this key. {fix}")
