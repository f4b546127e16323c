"""A linkage's points, from its coordinates and the `sketch` in a file's meta.

That has the `points` as drawn, the place in the coordinates of each that `moves`, and the points of each of the
rigid `bodies` and `springs`. It may have `planes` of contact, and `flexible` bodies. Such a body's vectors stand in the
coordinates from its `first` on, and each place in its outline has its `shares` of them. In the plane, the last share is
of the second vector turned by a quarter.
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


def outlines(sketch: Mapping[str, Any], q: Array) -> dict[str, Array]:
    """Of each flexible body, with places x axes in place of the coordinates (m)."""
    axes, by_body = len(next(iter(sketch["points"].values()))), {}
    for name, body in sketch.get("flexible", {}).items():
        shares = np.array(body["shares"])
        vectors = q[..., body["first"] :][..., : axes * (shares.shape[1] - (axes == 2))].reshape(
            *q.shape[:-1], -1, axes
        )
        turned = [vectors[..., 1:2, ::-1] * [-1, 1]] if axes == 2 else []
        by_body[name] = shares @ np.concatenate([vectors, *turned], axis=-2)
    return by_body


def lines(sketch: Mapping[str, Any], kind: str, q: Array) -> Array:
    """Between the points of each of the `bodies` or `springs`, in one pose: lines x 2 x axes."""
    at = points(sketch, q)
    pairs = [(at[one], at[other]) for names in sketch[kind] for one, other in combinations(names, 2)]
    straight = np.reshape(pairs, (len(pairs), 2, len(next(iter(at.values())))))
    bent = [places[sketch["flexible"][name]["edges"]] for name, places in outlines(sketch, q).items()]
    return np.concatenate([straight, *bent]) if kind == "bodies" else straight


def places(sketch: Mapping[str, Any], q: Array) -> Array:
    """All that the bodies are drawn through, in those poses: places x axes."""
    at = points(sketch, q)
    parts = [*(at[name] for names in sketch["bodies"] for name in names), *outlines(sketch, q).values()]
    return np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])
