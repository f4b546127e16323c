"""Simulations and plans, and the .npz file that stores either."""

import json
import zipfile
import zlib
from dataclasses import dataclass, fields
from tokenize import TokenError
from typing import Any

import numpy as np

from dmctrl import audit, sketch
from dmctrl.errors import InputError
from dmctrl.files import open_input, write_csv, write_whole
from dmctrl.types import Array, StrPath

FORMAT = 1
_MAX_UNPACKED_BYTES = 2**31
_ACTUATOR_KEYS = frozenset({"name", "kind", "unit", "bandwidth", "limit"})


def by_node(displacement: Array) -> Array:
    """Times x nodes, also of a rectangle."""
    return displacement.reshape(len(displacement), -1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trajectory:
    """A motion at the steps k = 1..K."""

    t: Array  # K (s)
    q: Array  # K x coordinates, named in meta["coordinates"]
    energy: Array  # K (J); row k is the energy between steps k and k + 1
    energy_flows: Array  # J up to that instant: each actuator's work, then dissipated, then a column of zeros
    x: Array | None = None  # L (m), on a grid
    y: Array | None = None  # M (m), on a rectangle
    U: Array  # K x L, or K x L x M (m): the first field at every node. For a linkage it is q
    reactions: Array | None = None  # K x joints x components, named in meta["reactions"]
    meta: dict[str, Any]  # the resolved rig, the model and its hash, the version

    def __repr__(self) -> str:
        unit = "coordinates" if self.x is None else "nodes"
        return f"<{type(self).__name__} of {len(self.t)} steps on {self.U[0].size} {unit}>"

    @property
    def mean_displacement(self) -> Array:
        """Eq. (22): the mean of |U| over the nodes (m), at each step."""
        return np.abs(by_node(self.U)).mean(axis=1)

    @property
    def energy_drift(self) -> float:
        """The largest change from the initial energy, as a fraction of the largest energy."""
        return float(np.abs(self.energy - self.energy[0]).max() / (np.abs(self.energy).max() or 1.0))

    @property
    def actuators(self) -> list[str]:
        return [actuator["name"] for actuator in self.meta["actuators"]]

    @property
    def points(self) -> dict[str, Array]:
        """Each of a linkage's, as K x axes (m)."""
        return sketch.points(self.meta["sketch"], self.q) if "sketch" in self.meta else {}

    @property
    def energy_audit(self) -> dict[str, Any]:
        """In J: `initial`, `supplied` by each actuator, `stored`, `disturbances`, `dissipated` and `residual`."""
        return audit.totals(self.actuators, self.energy[0], self.energy[-1], self.energy_flows[-1])

    def _arrays(self) -> dict[str, Array]:
        arrays = {
            each.name: getattr(self, each.name) for each in fields(Trajectory) if each.name != "U" or self.x is not None
        }
        return {name: values for name, values in arrays.items() if isinstance(values, np.ndarray)}

    def save(self, path: StrPath) -> None:
        """Write the .npz file, whole or not at all."""
        entries: dict[str, Any] = {"format": FORMAT, "meta": json.dumps(self.meta), **self._arrays()}
        with write_whole(path) as stream:
            np.savez(stream, **entries)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(Trajectory):
    """Optimal forces, and the motion that they give."""

    force: Array  # K x actuators (N), in the rig's order; the first and last rows are zero
    target: Array  # where U was to go

    @property
    def F(self) -> Array:
        """The input of eq. (10): an impulse (N s) of the opposite sign, -h force."""
        return -self.meta["model"]["step"] * self.force

    @property
    def cost(self) -> float:
        """The value of eq. (11)."""
        return float(self.meta["cost"])

    @property
    def settled(self) -> float:
        """The largest mean distance from the target, eq. (22), from the settle step on (m)."""
        return float(np.abs(by_node(self.U - self.target)).mean(axis=1)[self.meta["settle_step"] - 1 :].max())

    def _arrays(self) -> dict[str, Array]:
        return {**super()._arrays(), "F": self.F, "force": self.force} | (
            {"target": self.target} if self.target.any() else {}
        )

    def save_csv(self, path: StrPath) -> None:
        """One row a step: t, force.NAME, F.NAME, energy, the first field at every node, and other coordinates."""
        columns = {"t": self.t}
        for prefix, values in (("force", self.force), ("F", self.F)):
            columns |= {f"{prefix}.{name}": each for name, each in zip(self.actuators, values.T, strict=True)}
        columns["energy"] = self.energy
        if self.x is not None:
            first_field = self.meta["coordinates"][0].partition(".")[0]
            nodes = (".".join(str(each + 1) for each in node) for node in np.ndindex(self.U.shape[1:]))
            columns |= {f"{first_field}.{node}": values for node, values in zip(nodes, by_node(self.U).T, strict=True)}
        write_csv(path, columns | dict(zip(self.meta["coordinates"], self.q.T, strict=True)))


def load_plan(path: StrPath) -> Plan:
    """Read a file that `Plan.save` or `dmctrl plan` wrote."""
    trajectory = load_trajectory(path)
    if not isinstance(trajectory, Plan):
        raise InputError(f"{path}: this is a simulation and holds no forces. Make a plan with 'dmctrl plan'.")
    return trajectory


def load_trajectory(path: StrPath) -> Trajectory:
    """Read a simulation or a plan."""
    with open_input(path, "plan") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
                    raise InputError(f"{path}: it unpacks to more than 2 GB, which no plan does.")
            stream.seek(0)
            with np.load(stream, allow_pickle=False) as entries:
                if int(entries["format"]) > FORMAT:
                    raise InputError(
                        f"{path}: it has format {entries['format']}, and this dmctrl reads up to {FORMAT}. "
                        "Upgrade dmctrl."
                    )
                return _checked(entries)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, TokenError):
            cause = "it is not an .npz file, or it is cut short"
        except KeyError as error:
            cause = f"an entry is missing: {error.args[0]}"
        except (ValueError, TypeError, MemoryError, RuntimeError) as error:
            cause = str(error)
    raise InputError(f"{path}: not a usable dmctrl plan ({cause}). Make it again with 'dmctrl plan'.")


def _checked(entries: Any) -> Trajectory:
    meta = json.loads(str(entries["meta"]))
    steps, nodes = len(entries["t"]), {axis: len(entries[axis]) for axis in "xy" if axis in entries}

    def array(name: str, *shape: int) -> Array:
        values = entries[name].astype(float, casting="same_kind")
        if values.shape != shape or not np.isfinite(values).all():
            raise ValueError(f"'{name}' has the wrong shape, or holds NaN or infinity")
        return values

    if min([steps, *nodes.values()]) < 2:
        raise ValueError("it holds no motion")
    shapes = {"t": [steps], "q": [steps, len(meta["coordinates"])], "energy": [steps], "U": [steps, *nodes.values()]}
    shapes["energy_flows"] = [steps, len(meta["actuators"]) + 2]
    if not nodes:
        shapes |= {"U": shapes["q"], "reactions": [steps, len(meta["reactions"]), entries["reactions"].shape[-1]]}
    motion = {name: array(name if nodes or name != "U" else "q", *shape) for name, shape in shapes.items()}
    motion |= {axis: array(axis, count) for axis, count in nodes.items()}
    if "force" not in entries:
        return Trajectory(**motion, meta=meta)
    target = array("target", *shapes["U"]) if "target" in entries else np.zeros(shapes["U"])
    plan = Plan(**motion, meta=meta, force=array("force", steps, len(meta["actuators"])), target=target)
    if not np.allclose(array("F", *plan.force.shape), plan.F, rtol=1e-9, atol=0):
        raise ValueError("'F' is not -h times 'force'")
    if plan.force[[0, -1]].any():
        raise ValueError("the first and last rows of 'force' are not zero")
    described = all(
        set(each) >= _ACTUATOR_KEYS | ({"at", "field", "width"} if nodes else {"on"}) for each in meta["actuators"]
    )
    if not (described and meta["model_hash"] and meta["period"] > 0 and 1 <= meta["settle_step"] <= steps):
        raise ValueError("its 'meta' is damaged")
    return plan
