"""A parallel manipulator's workspace, in the level plane of its first pose."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import SubFigure


def draw_workspace(figure: SubFigure, platform: Mapping[str, Any]) -> None:
    workspace = platform["workspace"]
    places, spacing = np.array(workspace["places"]), workspace["spacing"]
    cells = np.rint((places - places[0]) / spacing).astype(int)
    shown, lowest = ~cells[:, 2:].any(axis=1), cells.min(axis=0)[:2]
    columns, rows = (cells[shown, :2] - lowest).T
    x, y = (
        places[0, k] + spacing * (lowest[k] - 0.5 + np.arange(at.max() + 2)) for k, at in enumerate((columns, rows))
    )
    past, level = shown & workspace["past_a_singularity"], "".join(f", at z = {z:.3g} m" for z in places[0, 2:])
    figure.suptitle(f"Distance from each kind of singularity{level}. A cross is past a parallel one")
    for axes, kind in zip(figure.subplots(1, 3), platform["distances"], strict=True):
        values = np.full((len(y) - 1, len(x) - 1), np.nan)
        values[rows, columns] = np.array(workspace[kind])[shown]
        figure.colorbar(axes.pcolormesh(x, y, values, vmin=0), ax=axes, shrink=0.7)
        axes.plot(*places[past, :2].T, "rx", markersize=4)
        axes.plot(*places[0, :2], "wo", markeredgecolor="k")
        axes.set(title=kind.capitalize(), xlabel="x (m)", ylabel="y (m)", aspect="equal")
