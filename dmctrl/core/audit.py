"""A motion's energy balance.

Its flows (J, since the start) have a column for each actuator's work, then what damping took, then what
disturbances added.
"""

from collections.abc import Sequence
from typing import Any

from dmctrl.core.types import Array


def balance(stored: Any, flows: Array) -> dict[str, Any]:
    """All but the actuators' work, at one instant or at each. `stored` is the change in energy."""
    dissipated, disturbances = flows[..., -2], flows[..., -1]
    residual = stored - flows[..., :-2].sum(axis=-1) - disturbances + dissipated
    return {"stored": stored, "disturbances": disturbances, "dissipated": dissipated, "residual": residual}


def totals(actuators: Sequence[str], initial: float, final: float, flows: Array) -> dict[str, Any]:
    """The `energy_audit` of the commands' JSON."""
    supplied = dict(zip(actuators, flows[:-2].tolist(), strict=True))
    terms = {name: float(value) for name, value in balance(final - initial, flows).items()}
    return {"initial": float(initial), "supplied": supplied, **terms}


def ratio(initial: float, final: float, at_rest: float) -> float | None:
    """Of the energies counted from rest. What starts below an upright rest has both negative."""
    start = initial - at_rest
    return float(abs((final - at_rest) / start)) if abs(start) > 1e-12 * abs(at_rest) else None
