"""The rig that a model stands for. Feedback from sensors is designed for it, checked against it and simulated on it."""

import json
from functools import lru_cache
from typing import NamedTuple

from dmctrl.mechanics.continuum import Continuum
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem
from dmctrl.models.field.model import FieldRig
from dmctrl.rigfile.rig import Rig


def stands_for_a_real_rig(rig: Rig) -> bool:
    """No rig is undamped or tells its true state. And a density in u_tt has no limit as its grid is refined."""
    if rig.file.control.observer == "exact" or rig.structure.levels.reach > 1:
        return False
    if isinstance(rig.structure, ConstrainedSystem):
        return bool(rig.structure.minimal.structure.damping_matrix.count_nonzero())
    return isinstance(rig, FieldRig) and any(rig.model.damping)


class _Key(NamedTuple):
    """The model and its shakers, compared by what they describe."""

    description: str
    rig: FieldRig
    model: FieldDescription

    def __hash__(self) -> int:
        return hash(self.description)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.description == other.description


def continuum(rig: FieldRig, model: FieldDescription | None = None) -> Continuum:
    """Of `model`, by default the rig's own."""
    model = model or rig.model
    return _continuum(_Key(json.dumps(model.description()), rig, model))


@lru_cache(maxsize=4)  # the runs of a sweep share their model, and its modes take a while
def _continuum(key: _Key) -> Continuum:
    with key.rig.source.blaming("model"):
        return Continuum(key.model, [port for port in key.rig.actuator_ports if port.kind == "displacement"])
