"""A linear port-Hamiltonian system in sparse matrices."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.core.errors import InputError
from dmctrl.core.files import Writer, npz_entries, open_input, write_whole
from dmctrl.core.types import Array, StrPath

FORMAT = 1
_MATRICES = ("J", "R", "Q", "B", "from_geometric")
_MAX_VALUES = 100_000_000  # steps x states


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PortHamiltonian:
    """dx/dt = (J - R) Q x + B u, with the energy x' Q x / 2 and the collocated output y = B' Q x.

    - `J`, `R`, `Q` (states x states), `B` (states x actuators, with no lag): SciPy sparse arrays.
    - `from_geometric`: sparse; it takes the geometric form's state to this one's.
    - `initial`, `names`, `points`: the state at sample 0, each state's variable, and its position (states x axes, m).
    - `meta`: the `form`, and the rig as in a plan.
    """

    J: sparse.csr_array
    R: sparse.csr_array
    Q: sparse.csr_array
    B: sparse.csr_array
    from_geometric: sparse.csr_array
    initial: Array
    names: list[str]
    points: Array
    meta: dict[str, Any]

    def __repr__(self) -> str:
        return f"<PortHamiltonian of {len(self.initial)} states, in the {self.meta['form']} form>"

    def energy(self, states: Array) -> Array:
        """In J, of a state or of each row."""
        return ((self.Q @ states.T).T * states).sum(axis=-1) / 2

    def output(self, states: Array) -> Array:
        """The rate at each actuator, of a state or of each row. Times the inputs it is power."""
        return (self.B.T @ (self.Q @ states.T)).T

    def with_damping(self, gains: ArrayLike) -> "PortHamiltonian":
        """Under u = -gains y, with no sampling and no delay: one gain (N s/m), or one an actuator."""
        sizes = _numbers(gains, "gains")
        if sizes.shape not in ((), self.B.shape[1:]) or (sizes < 0).any():
            raise InputError(f"'gains' is one number, or {self.B.shape[1]}, and none is negative. Correct it.")
        return replace(self, R=(self.R + (self.B * sizes) @ self.B.T).tocsr())

    def simulate(self, inputs: ArrayLike, *, start: ArrayLike | None = None, step: float | None = None) -> Array:
        """The state at the start and after each row of `inputs` (steps x actuators), by the implicit midpoint rule.

        By default it starts from `initial`, and a step is `model.step`.
        """
        forces, h = _numbers(inputs, "inputs"), self.meta["model"]["step"] if step is None else step
        state = self.initial if start is None else _numbers(start, "start")
        if forces.shape[1:] != self.B.shape[1:] or state.shape != self.initial.shape or not 0 < h < np.inf:
            raise InputError(
                f"'inputs' is steps x {self.B.shape[1]}, 'start' has {len(self.initial)} states, and 'step' is "
                "positive. Correct them."
            )
        if len(forces) * len(state) > _MAX_VALUES:
            raise InputError(f"the limit is {_MAX_VALUES // len(state):,} steps at once. Simulate in parts.")
        # In units of the root of energy, momenta and strains are alike in size, which pivoting needs.
        unit = np.where(self.Q.diagonal() > 0, self.Q.diagonal(), 1.0) ** -0.5
        rates = (self.J - self.R) @ self.Q * unit / unit[:, None]
        divide = splu((sparse.eye_array(len(unit)) - h / 2 * rates).tocsc()).solve
        states = np.empty((len(forces) + 1, len(unit)))
        states[0] = state
        for done, force in enumerate(forces):
            midway = unit * divide((states[done] + h / 2 * (self.B @ force)) / unit)
            states[done + 1] = 2 * midway - states[done]
        return states

    def save(self, path: StrPath) -> None:
        """Write a .mat or an .npz file, whole or not at all."""
        if (suffix := Path(path).suffix.lower()) not in (".mat", ".npz"):
            raise InputError(f"{path}: the name gives the format. End it in .mat or .npz.")
        entries: dict[str, Any] = {"format": FORMAT, "meta": json.dumps(self.meta), "points": self.points}
        entries |= {"initial": self.initial, "names": np.array(self.names, object if suffix == ".mat" else str)}
        matrices = {name: getattr(self, name) for name in _MATRICES}
        with write_whole(path, MATRICES_FILE) as stream:
            if suffix == ".mat":
                scipy.io.savemat(stream, entries | matrices, oned_as="column")
                return
            for part in ("data", "indices", "indptr", "shape"):
                entries |= {f"{name}_{part}": getattr(matrix, part) for name, matrix in matrices.items()}
            np.savez(stream, **entries)


def _holds_matrices(path: Path) -> bool:
    """And nothing else: a workspace that MATLAB saved with more variables is somebody's own."""
    names = {re.sub("_(data|indices|indptr|shape)$", "", name) for name in npz_entries(path)}
    if not names and path.suffix.lower() == ".mat":
        with open_input(path, "earlier file") as stream, suppress(Exception):  # SciPy has no one class for damage
            names = {name for name, *_ in scipy.io.whosmat(stream)}
    return names == {"format", "meta", "points", "initial", "names", *_MATRICES}


MATRICES_FILE = Writer("matrices", _holds_matrices)


def _numbers(values: ArrayLike, name: str) -> Array:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise InputError(f"'{name}' must hold finite numbers only. Correct it.")
    return numbers
