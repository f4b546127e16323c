"""The joints that take a point to a place, or along a path from a table."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from dmctrl.channels.recorded import read_columns
from dmctrl.core.csv_output import write_csv
from dmctrl.core.errors import InputError
from dmctrl.core.files import Writer, check_output
from dmctrl.core.types import Array, StrPath
from dmctrl.core.values import tables_in
from dmctrl.jobs.kinematics import Kinematics
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig

_WRITER = Writer("ik")
_ANGLES = ("roll", "pitch", "yaw")


class IkResult(TypedDict):
    coordinates: dict[str, float] | dict[str, list[float]]
    units: dict[str, str]
    t: list[float] | None
    error: float
    angle_error: float | None
    warnings: list[str]
    output: str | None


def ik(
    rig: RigLike,
    point: str,
    to: ArrayLike | None = None,
    *,
    rpy: ArrayLike | None = None,
    path: StrPath | None = None,
    method: str = "damped",
    output: StrPath | None = None,
) -> IkResult:
    """Every joint's value by name, as `coordinates`, with the point at the place `to`. It starts from `initial`.

    - `rpy`: the roll, pitch and yaw of the point's link there (rad).
    - `path`: in place of `to`, a table of t, x, y, z and perhaps roll, pitch and yaw. Each joint then has a list.
    - `method`: "damped", "wrist" or "fuzzy".
    - `output`: a .csv file for a path's joints, which `control.reference` can follow.

    `error` (m) and `angle_error` (rad) are the largest misses. For many poses, `Robot.ik` is quicker.
    """
    rig = load_rig(rig)
    kinematics, t = Kinematics(rig), None
    if (to is None) == (path is None):
        raise InputError("give either --to, a place such as 0.4,0.1,0.3, or --path, a table of places.")
    if output is not None:
        if path is None or not str(output).lower().endswith(".csv"):
            raise InputError("-o writes a path's joints as a table. Give --path, and a name that ends in .csv.")
        check_output(output, rig.source.path, path, *tables_in(rig.resolved()["model"]), writer=_WRITER)
    if path is not None:
        t, to, angles = _read(path, kinematics.axes)
        if angles is not None and rpy is not None:
            raise InputError(f"{path}: it has its own roll, pitch and yaw. Drop --rpy, or those columns.")
        rpy = rpy if angles is None else angles
    assert to is not None
    (q, goals), cut, arm = kinematics.solved(point, to, rpy, None, method), kinematics.loops.cut, kinematics.arm(point)
    errors = np.array([arm.error(row, goal) for row, goal in zip(np.atleast_2d(q), goals, strict=True)])
    error, angle_error = np.linalg.norm(errors.reshape(-1, 2, 3), axis=2).max(axis=0).tolist()
    joints = dict(zip(cut.joints, q.T + 0.0, strict=False))
    units = {name: "m" if slides else "rad" for name, slides in zip(cut.joints, cut.tree.slides, strict=False)}
    if output is not None and t is not None:
        write_csv(output, {"t (s)": t, **_columns(rig, joints, units)}, _WRITER)
    return {
        "coordinates": {name: values.tolist() for name, values in joints.items()},
        "units": units,
        "t": None if t is None else t.tolist(),
        "error": error,
        "angle_error": None if rpy is None else angle_error,
        "warnings": [] if t is None else _too_fast(t, joints, units, kinematics.bounds("velocity")),
        "output": None if output is None else str(output),
    }


def _read(path: StrPath, axes: int) -> tuple[Array, Array, Array | None]:
    t, columns = read_columns(
        path, dict.fromkeys("xyz"[:axes], "m"), dict.fromkeys(_ANGLES[-1 if axes == 2 else 0 :], "rad")
    )
    angles = np.pad(columns[:, axes:], ((0, 0), (3 + axes - columns.shape[1], 0))) if columns.shape[1] > axes else None
    return t, columns[:, :axes], angles


def _columns(rig: Rig, joints: dict[str, Array], units: dict[str, str]) -> dict[str, Array]:
    """Each joint's, and again under the name of each sensor of its position, which a reference goes by."""
    sensors = {name: keys.joint for name, keys in rig.sensors.items() if keys.unit == units.get(keys.joint or "")}
    names = {name: name for name in joints if name not in rig.sensors} | sensors
    return {f"{name} ({units[joint]})": joints[joint] for name, joint in names.items() if joint}


def _too_fast(t: Array, joints: dict[str, Array], units: dict[str, str], bounds: Array) -> list[str]:
    warnings = []
    for (name, values), lowest, highest in zip(joints.items(), *bounds, strict=False):
        allowed = np.clip(rates := np.diff(values) / np.diff(t), lowest, highest)
        if rates[at := np.abs(rates - allowed).argmax()] != allowed[at]:
            warnings.append(
                f"'{name}' moves at {rates[at]:.3g} {units[name]}/s at t = {t[at]:.4g} s, past its limit of "
                f"{allowed[at]:.3g}. Slow the path, or keep it further from a singularity."
            )
    return warnings
