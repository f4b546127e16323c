"""Simulations and plans, and the .npz file that stores either."""

import json
import os
import warnings
import zipfile
import zlib
from dataclasses import dataclass, field, fields
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from dmctrl.core import audit, sketch
from dmctrl.core.csv_output import write_csv
from dmctrl.core.errors import InputError, printable
from dmctrl.core.files import Writer, npz_entries, open_input, write_whole
from dmctrl.core.types import Array, StrPath

FORMAT = 1
_MAX_BYTES = 2**31  # packed or unpacked
_MAX_META_BYTES = 2**26
_NUMBER = (int, float)
_NUMBER_OR_NONE = (*_NUMBER, type(None))
# What a reader of `meta` may rely on. A list stands for a list of any length.
_META = {
    "version": str,
    "rig": dict,
    "model": {"step": _NUMBER},
    "model_hash": str,
    "period": _NUMBER,
    "rest_energy": _NUMBER,
    "coordinates": [str],
    "actuators": [{"name": str, "kind": str, "unit": str, "bandwidth": _NUMBER_OR_NONE, "limit": _NUMBER_OR_NONE}],
    "sensors": [{"name": str, "unit": str}],
}
_GRID_META = {
    "actuators": [{"at": (*_NUMBER, list), "width": (*_NUMBER, list), "field": str}],
    "sensors": [{"at": (*_NUMBER, list)}],
}
_LUMPED_META = {"actuators": [{"on": dict}]}
_LOADS_META = {"loads": [{"name": str, "place": dict, "sums": [_NUMBER]}]}
_PLAN_META = {"cost": _NUMBER, "settle_step": int}
_ENTRIES = {"format", "meta", "t", "q", "energy", "energy_flows"}


def _holds(path: Path, required: set[str], optional: set[str]) -> bool:
    """An archive with any further entry is somebody's own."""
    return required <= npz_entries(path) <= required | optional | {"x", "y", "U", "reactions", "outputs"}


SIMULATION_FILE = Writer("simulate", lambda path: _holds(path, _ENTRIES, set()))
PLAN_FILE = Writer("plan", lambda path: _holds(path, _ENTRIES | {"F", "force"}, {"target"}))
PLAN_TABLE = Writer("plan --csv")


def by_node(displacement: Array) -> Array:
    """Times x nodes, also of a rectangle."""
    return displacement.reshape(len(displacement), -1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trajectory:
    """A motion at the steps k = 1..K, as `simulate` returns it. Row i of each array is step k = i + 1.

    - `t` (K): the times (s), from 0.
    - `q` (K x coordinates, m or rad): each field at its free nodes, or a linkage's, named in `meta["coordinates"]`.
    - `U` (K x L on a line, K x L x M on a rectangle, m): the first field at every node. With no grid it is `q`.
    - `x`, `y` (L and M): the positions of the nodes (m). None for an axis that the model lacks.
    - `energy` (K): in J. Row k is the energy between steps k and k + 1.
    - `energy_flows` (K x (actuators + 2)): in J so far, each actuator's work, what damping took, and the loads' work.
    - `reactions` (K x joints x components, N and N m): a linkage's, named in `meta["reactions"]`. Else None.
    - `outputs`: by name, K values in the unit that `meta["outputs"]` gives. A linkage has there the force of each
      prescribed joint, contact and dry friction, and each flexible body's largest strain or stress.
    - `meta`: the resolved `rig`, the `model` and its `model_hash`, the channels and the `version`, as plain values.
    """

    t: Array
    q: Array
    energy: Array
    energy_flows: Array
    x: Array | None = None
    y: Array | None = None
    U: Array
    reactions: Array | None = None
    outputs: dict[str, Array] = field(default_factory=dict)
    meta: dict[str, Any]

    def __repr__(self) -> str:
        unit = "coordinates" if self.x is None else "nodes"
        return f"<{type(self).__name__} of {len(self.t)} steps on {self.U[0].size} {unit}>"

    @property
    def mean_displacement(self) -> Array:
        """The mean of |U| over the nodes (m), at each step."""
        return np.abs(by_node(self.U)).mean(axis=1)

    @property
    def energy_drift(self) -> float:
        """The largest change from the initial energy, as a fraction of the largest energy.

        A load is meant to change it, so under one only the part that the audit leaves unexplained counts.
        """
        change = self.energy - self.energy[0]
        if self.energy_flows[:, -1].any():
            change = audit.balance(change, self.energy_flows)["residual"]
        return float(np.abs(change).max() / (np.abs(self.energy).max() or 1.0))

    @property
    def actuators(self) -> list[str]:
        """Their names, in the order of the columns of `force` and `energy_flows`."""
        return [actuator["name"] for actuator in self.meta["actuators"]]

    @property
    def points(self) -> dict[str, Array]:
        """Each point of a linkage of bodies by name, as K x axes (m). Empty for any other model."""
        return sketch.points(self.meta["sketch"], self.q) if "sketch" in self.meta else {}

    @property
    def outlines(self) -> dict[str, Array]:
        """Each flexible body by name, as K x places x axes (m). A beam has 17 places, evenly from its first point."""
        return sketch.outlines(self.meta["sketch"], self.q) if "sketch" in self.meta else {}

    @property
    def energy_audit(self) -> audit.EnergyAudit:
        """In J: `initial`, `supplied` by each actuator, `stored`, `disturbances`, `dissipated` and `residual`."""
        return audit.totals(self.actuators, self.energy[0], self.energy[-1], self.energy_flows[-1])

    def _arrays(self) -> dict[str, Array]:
        names = (entry.name for entry in fields(Trajectory) if entry.name != "U" or self.x is not None)
        outputs = {"outputs": np.column_stack(list(self.outputs.values()))} if self.outputs else {}
        return {name: values for name in names if isinstance(values := getattr(self, name), np.ndarray)} | outputs

    def save(self, path: StrPath) -> None:
        """Write the .npz file, whole or not at all. Raises InputError if it cannot, as over a file of another kind."""
        entries: dict[str, Any] = {"format": FORMAT, "meta": json.dumps(self.meta), **self._arrays()}
        with write_whole(path, PLAN_FILE if isinstance(self, Plan) else SIMULATION_FILE) as stream:
            np.savez(stream, **entries)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(Trajectory):
    """Optimal forces, and the motion that they give, as `plan` and `load_plan` return them.

    It has all that a Trajectory has, and:

    - `force` (K x actuators, N): what is commanded, before the actuator's lag. The first and last rows are zero.
    - `target`: where `U` was to go, in its shape and unit. Zero if the rig gives none.
    """

    force: Array
    target: Array

    @property
    def F(self) -> Array:
        """K x actuators: the discrete Euler-Lagrange equation's input, an impulse (N s): -h force."""
        return -self.meta["model"]["step"] * self.force

    @property
    def cost(self) -> float:
        """The value of `plan.cost` that the forces reach: by default the paper's displacement cost."""
        return float(self.meta["cost"])

    @property
    def settled(self) -> float:
        """The largest mean distance from the target from the settle step on (m)."""
        return float(np.abs(by_node(self.U - self.target)).mean(axis=1)[self.meta["settle_step"] - 1 :].max())

    def _arrays(self) -> dict[str, Array]:
        target = {"target": self.target} if self.target.any() else {}
        return {**super()._arrays(), "F": self.F, "force": self.force, **target}

    def save_csv(self, path: StrPath) -> None:
        """One row a step: t, force.NAME, F.NAME, energy, the first field at each node, other coordinates, outputs."""
        columns = {"t": self.t}
        for prefix, values in (("force", self.force), ("F", self.F)):
            columns |= {f"{prefix}.{name}": column for name, column in zip(self.actuators, values.T, strict=True)}
        columns["energy"] = self.energy
        for name in columns.keys() & self.meta["coordinates"]:
            raise InputError(f"{path}: a coordinate and another column would both be '{name}'. Rename it in the rig.")
        if self.x is not None:
            first_field = self.meta["coordinates"][0].partition(".")[0]
            nodes = (".".join(str(index + 1) for index in node) for node in np.ndindex(self.U.shape[1:]))
            columns |= {f"{first_field}.{node}": values for node, values in zip(nodes, by_node(self.U).T, strict=True)}
        write_csv(path, columns | dict(zip(self.meta["coordinates"], self.q.T, strict=True)) | self.outputs, PLAN_TABLE)


def load_plan(path: StrPath) -> Plan:
    """Read a file that `Plan.save` or `dmctrl plan` wrote.

    Raises InputError if it is cut short, damaged, a simulation, another program's or in a newer format.
    """
    trajectory = load_trajectory(path)
    if not isinstance(trajectory, Plan):
        raise InputError(f"{path}: this is a simulation and holds no forces. Make a plan with 'dmctrl plan'.")
    return trajectory


def load_trajectory(path: StrPath) -> Trajectory:
    """Read a simulation or a plan."""
    with open_input(path, "plan") as stream:
        start = stream.read(2)
        try:
            _check_sizes(stream)
            stream.seek(0)
            with np.load(stream, allow_pickle=False) as entries, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if not {"format", "meta"} <= set(entries):
                    raise ValueError("'format' or 'meta' is missing, so another program wrote it")
                if (version := int(entries["format"])) > FORMAT:
                    raise InputError(
                        f"{path}: it has format {version}, and this dmctrl reads up to {FORMAT}. Upgrade dmctrl."
                    )
                return _checked(entries)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, TokenError):
            cause = "it is cut short or damaged" if b"PK".startswith(start) else "it is not an .npz file"
        except (ValueError, TypeError, MemoryError, RuntimeError, OverflowError, SyntaxError) as error:
            cause = printable(str(error)[:200])
    raise InputError(f"{path}: not a usable dmctrl plan ({cause}). Make it again with 'dmctrl plan'.")


def _check_sizes(stream: BinaryIO) -> None:
    if stream.seek(0, os.SEEK_END) > _MAX_BYTES:
        raise ValueError("it has more than 2 GiB")
    with zipfile.ZipFile(stream) as archive:
        entries = archive.infolist()
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise ValueError("it is not packed as NumPy packs")
    if sum(entry.file_size for entry in entries) > _MAX_BYTES:
        raise ValueError("it unpacks to more than 2 GiB")
    if any(entry.file_size > _MAX_META_BYTES for entry in entries if entry.filename.startswith("meta")):
        raise ValueError("its 'meta' has more than 64 MiB")


def _checked(entries: Any) -> Trajectory:
    def array(name: str, *shape: int | None) -> Array:
        """None stands for any length."""
        if not isinstance(values := entries.get(name), np.ndarray):
            raise ValueError(f"its entry '{name}' is missing")
        fits = values.ndim == len(shape) and all(
            length in (None, has) for length, has in zip(shape, values.shape, strict=True)
        )
        if not (fits and values.dtype.kind in "fi" and values.itemsize >= 4 and np.isfinite(values).all()):
            raise ValueError(f"'{name}' has the wrong shape or type, or holds NaN or infinity")
        return values.astype(float, copy=False)

    meta = json.loads(str(entries["meta"]))
    axes = {axis: array(axis, None) for axis in "xy" if axis in entries}
    _check_meta(meta, _META, _GRID_META if axes else _LUMPED_META, _PLAN_META if "force" in entries else {})
    _check_meta(meta, _LOADS_META if "loads" in meta else {})
    t, actuators = array("t", None), len(meta["actuators"])
    if not all(len(axis) > 1 and (np.diff(axis) > 0).all() for axis in (t, *axes.values())):
        raise ValueError("it holds no motion: its times or positions do not rise")
    motion: dict[str, Any] = {
        "t": t,
        "q": array("q", len(t), len(meta["coordinates"])),
        "energy": array("energy", len(t)),
        **axes,
    }
    motion["energy_flows"] = array("energy_flows", len(t), actuators + 2)
    if axes:
        motion["U"] = array("U", len(t), *map(len, axes.values()))
    else:
        motion["U"] = motion["q"]
    if "reactions" in meta:
        _check_meta(meta, {"reactions": [str]})
        motion["reactions"] = array("reactions", len(t), len(meta["reactions"]), None)
    if "outputs" in meta:
        _check_meta(meta, {"outputs": [{"name": str, "unit": str}]})
        names = [output["name"] for output in meta["outputs"]]
        motion["outputs"] = dict(zip(names, array("outputs", len(t), len(names)).T, strict=True))
    if "force" not in entries:
        return Trajectory(**motion, meta=meta)
    target = array("target", *motion["U"].shape) if "target" in entries else np.zeros(motion["U"].shape)
    plan = Plan(**motion, meta=meta, force=array("force", len(t), actuators), target=target)
    if not np.allclose(array("F", *plan.force.shape), plan.F, rtol=1e-9, atol=0):
        raise ValueError("'F' is not -h times 'force'")
    if plan.force[[0, -1]].any():
        raise ValueError("the first and last rows of 'force' are not zero")
    if not (meta["period"] > 0 and 1 <= meta["settle_step"] <= len(t)):
        raise ValueError("its 'meta' is damaged")
    return plan


def _check_meta(meta: Any, *patterns: Any) -> None:
    def fits(value: Any, pattern: Any) -> bool:
        if isinstance(pattern, dict):
            return isinstance(value, dict) and all(key in value and fits(value[key], pattern[key]) for key in pattern)
        if isinstance(pattern, list):
            return isinstance(value, list) and all(fits(entry, pattern[0]) for entry in value)
        return isinstance(value, pattern)

    if not all(fits(meta, pattern) for pattern in patterns):
        raise ValueError("its 'meta' is damaged")
