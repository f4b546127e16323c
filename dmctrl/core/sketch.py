"""A linkage's points, from its coordinates and the `sketch` in a file's meta.

That has the `points` as drawn, the place in the coordinates of each that `moves`, and the points of each of the
`bodies` and `springs`.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from dmctrl.core.types import Array


def points(sketch: Mapping[str, Any], q: Array) -> dict[str, Array]:
    """By name, with an entry for each axis in place of the coordinates (m)."""
    return {
        name: q[..., at : at + len(drawn)]
        if (at := sketch["moves"].get(name)) is not None
        else np.broadcast_to(drawn, (*q.shape[:-1], len(drawn)))
        for name, drawn in sketch["points"].items()
    }


def lines(sketch: Mapping[str, Any], kind: str, q: Array) -> Array:
    """Between the points of each of the `bodies` or `springs`, in one pose: lines x 2 x axes."""
    at = points(sketch, q)
    pairs = [(at[one], at[other]) for names in sketch[kind] for one, other in combinations(names, 2)]
    return np.reshape(pairs, (len(pairs), 2, len(next(iter(at.values())))))
