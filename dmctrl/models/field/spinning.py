"""`model.rotation`: which models can spin, and how fast they do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import sympy

from dmctrl.core.source import Key, Source
from dmctrl.mechanics.campbell import campbell
from dmctrl.mechanics.damping import Damping
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.grid import SIDES
from dmctrl.mechanics.rotation import Peak, Rotation
from dmctrl.models.options import PARAMETERS
from dmctrl.models.records import CampbellFindings
from dmctrl.symbolic import expression
from dmctrl.systems.modes import BATCHES, Vibration

if TYPE_CHECKING:
    from dmctrl.models.field.model import FieldModel

ROTATION = ("model", "rotation")
_OVERSPEED = 1.5  # the diagram's last rate over the rig's highest, which so is one of its anchors
_FUNDAMENTALS = 3.0  # the same over the frequency at standstill, for a rig that has no highest rate


def check_blade(model: FieldDescription, source: Source) -> None:
    if model.rotation is None:
        return
    deflection = model.grid.fields[0]
    if deflection.ends[0] == "free":
        raise source.error(
            ("model", "boundary", "left"), "this is the root, which the hub must hold. Give clamped or pinned."
        )
    for side, end in zip(SIDES[1:], deflection.ends[1:], strict=False):
        if end != "free":
            raise source.error(
                ("model", "boundary", side),
                "it is held. Under model.rotation the root alone carries the centrifugal force, and a second "
                f"support's share is not modelled. Give '{side}: free', since the default is fixed.",
            )
    for name in ("rate", "hub"):
        allowed = "the parameters" + " and t" * (name == "rate")
        with source.blaming(*ROTATION, name):
            used = expression.names_in(getattr(model.rotation, name))
        if varying := sorted(used & {*model.grid.axes, *"t" * (name == "hub")}):
            raise source.error((*ROTATION, name), f"it cannot depend on {varying[0]}. Write it in {allowed}.")
    check_values(model.rotation, model.parameters, source)
    with source.blaming("model", "lagrangian"):
        density = model.stated_density
    if any(term.has(expression.symbol(deflection.name)) for term in density.atoms(sympy.sin, sympy.cos)):
        raise source.error(ROTATION, f"{deflection.name} is an angle in this density, and no deflection. Remove this.")
    with source.blaming(*ROTATION):
        model.blade  # noqa: B018


def check_values(rotation: Rotation, parameters: Mapping[str, float], source: Source, key: Key | None = None) -> None:
    """`key` is to blame, if these are not the model's own parameters."""
    with source.blaming(*key or (*ROTATION, "rate")):
        rotation.initial_rate(parameters)
    with source.blaming(*key or (*ROTATION, "hub")):
        hub = expression.constant(rotation.hub, parameters)
    if hub < 0:
        raise source.error(
            key or (*ROTATION, "hub"), f"the hub's radius is {hub:g} m. The spin axis is at x = -hub: give 0 or more."
        )


def check_drift(model: FieldDescription, later: FieldDescription, source: Source) -> None:
    """A drifting rig passes from one steady model to the next, and so would miss the Euler load."""
    rotation = model.rotation
    if rotation is None or rotation.motion != "lag":
        return
    if any(later.parameters[name] != model.parameters[name] for name in _names(rotation) & model.parameters.keys()):
        raise source.error(
            PARAMETERS,
            "under 'motion: lag' a changing rate or hub loads the blade, which a drifting parameter leaves out. Give "
            "it a number, and write t in model.rotation.rate.",
        )


def _names(rotation: Rotation) -> set[str]:
    return expression.names_in(rotation.rate) | expression.names_in(rotation.hub)


def later_peak(model: FieldDescription) -> Peak | None:
    """The highest rate, if there is one and it comes after the start."""
    peak = model.rotation.peak(model.parameters) if model.rotation and model.rotation.varies else None
    return peak if peak and peak.t else None


def campbell_findings(model: "FieldModel", rotation: Rotation) -> CampbellFindings:
    description, parameters = model.description, model.description.parameters

    def vibration_at(rate: float) -> Vibration:
        steady = replace(description, rotation=rotation._replace(rate=repr(rate)), damping=Damping())
        return model.built(steady, ROTATION).vibration

    rate, peak = rotation.initial_rate(parameters), rotation.peak(parameters)
    if peak and peak.rate:
        last = _OVERSPEED * peak.rate
    else:
        last = max(_FUNDAMENTALS * vibration_at(0.0).modes(BATCHES[0]).fundamental, _OVERSPEED * abs(rate)) or 1.0
    with model.source.blaming(*model.size_key):
        diagram = campbell(vibration_at, last)
    return {"rate": rate, "rate_varies": rotation.varies, "highest_rate": peak.rate if peak else None, **diagram}
