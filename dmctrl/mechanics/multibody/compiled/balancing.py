"""`balanced` of coulomb.py in C, for the steps that Python takes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from dmctrl.core.native import Library
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.coulomb import SWEEPS, Coulomb, Response, Trial, balanced
from dmctrl.systems.compiled.binding import Struct, library_in

Balancer: TypeAlias = Callable[[Trial, Response, float, float], Array]


def linkage_library() -> Library | None:
    return library_in(Path(__file__).parent, "linkage.h", "-O2")


def coulomb_fields(coulomb: Coulomb) -> dict[str, Any]:
    return {name: getattr(coulomb, name) for name in ("offsets", "restitution", "force", "coefficient")} | {
        "rows": sparse.csr_array(coulomb.rows),
        "normals": sparse.csr_array(coulomb.normals),
        "contacts": len(coulomb.contacts),
        "tangents": coulomb.tangents,
        "sweeps": SWEEPS,
    }


def balancer(coulomb: Coulomb) -> Balancer:
    """With no compiler it is Python's."""
    if not (library := linkage_library()):
        return partial(balanced, coulomb)
    laws = Struct(library, "dm_coulomb", **coulomb_fields(coulomb))

    def in_c(trial: Trial, response: Response, least: float, settled: float) -> Array:
        values = {name: np.array(part, float) for name, part in trial._asdict().items()}
        sizes = {
            "rows": len(trial.forces),
            "constraints": len(trial.multipliers),
            "work": np.empty(2 * len(trial.forces)),
        }
        responses = {"mobility": response.rates, "by_forces": response.multipliers}
        struct = Struct(library, "dm_trial", **values, **sizes, **responses, least=least, settled=settled)
        library.c.dm_balance(laws.pointer, struct.pointer)
        return values["forces"]

    return in_c
