"""Simulations that give their own gradient, for each kind of model."""

from collections.abc import Mapping

from dmctrl.rig.fits.field_simulation import FieldSimulation
from dmctrl.rig.fits.linkage_simulation import LinkageSimulation
from dmctrl.rig.fits.simulation import Simulation
from dmctrl.rig.models.field_rig import FieldRig
from dmctrl.rig.models.linkage_rig import LinkageRig
from dmctrl.rig.rig import Rig
from dmctrl.types import Array, Progress, no_progress

_KINDS: dict[type[Rig], type[Simulation]] = {FieldRig: FieldSimulation, LinkageRig: LinkageSimulation}


def model_values(rig: Rig) -> dict[str, float]:
    return _KINDS[type(rig)].values_of(rig)


def simulated(rig: Rig, values: Mapping[str, float], forces: Array, progress: Progress = no_progress) -> Simulation:
    return _KINDS[type(rig)](rig, values, forces, progress)
