"""A `model` section with its URDF file's keys written out, and what else that file says."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dmctrl.core.source import Source
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.parts import Vector
from dmctrl.models.multibody.options import MultibodyOptions
from dmctrl.models.options import Limit


class Expansion(NamedTuple):
    options: MultibodyOptions
    limits: Mapping[str, Limit] = {}
    efforts: Mapping[str, float] = {}  # by joint (N, N m)
    axes: Mapping[str, Array] = {}  # for each link's point: the link's axes, as columns in its body's own frame
    turns: Mapping[str, Vector] = {}  # as those of `Bodies`
    warnings: Sequence[str] = ()


def expanded(section: MultibodyOptions, source: Source) -> Expansion:
    if section.urdf is None:
        return Expansion(section)
    from dmctrl.models.multibody.urdf.linkage import read  # SciPy's rotations are slow to load

    return read(section.urdf, section, source)
