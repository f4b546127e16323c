"""Rigs made of URDF files: the fixture's, and those of the package example-robot-data."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import dmctrl

ARM = Path(__file__).parent / "fixtures" / "arm.urdf"


def urdf_rig(path=ARM, model=None, **sections):
    model = {"type": "multibody", "urdf": str(path), "step": 1e-3, **(model or {})}
    return dmctrl.load_rig({"format": 1, "model": model, **sections})


@cache
def published(name):
    package = distribution("example-robot-data")
    return Path(package.locate_file(next(path for path in package.files if path.name == f"{name}.urdf")))
