"""Simulations that give their own gradient, for each kind of model."""

from collections.abc import Mapping

from dmctrl.core.types import Array, Progress, no_progress
from dmctrl.identify.simulation import Simulation
from dmctrl.models.field.gradient import FieldSimulation
from dmctrl.models.field.model import FieldRig
from dmctrl.models.multibody.gradient import LinkageSimulation
from dmctrl.models.multibody.model import LinkageRig
from dmctrl.rigfile.rig import Rig

_KINDS: dict[type[Rig], type[Simulation]] = {FieldRig: FieldSimulation, LinkageRig: LinkageSimulation}


def model_values(rig: Rig) -> dict[str, float]:
    return _KINDS[type(rig)].values_of(rig)


def simulated(rig: Rig, values: Mapping[str, float], forces: Array, progress: Progress = no_progress) -> Simulation:
    return _KINDS[type(rig)](rig, values, forces, progress)
