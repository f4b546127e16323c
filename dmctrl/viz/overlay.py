"""Several runs in one figure: a chart for each quantity, and a colour for each run."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dmctrl.core.types import Array
from dmctrl.viz import panels
from dmctrl.viz.series import Series

MOST_RUNS = 10  # one for each colour


def draw_overlay(runs: Sequence[Series]) -> Figure:
    charts: dict[tuple[int, str, str], list[tuple[int, Array, Array]]] = defaultdict(list)
    for number, run in enumerate(runs):
        if run.U is not None and run.energy is not None:
            if len(run.x):
                charts[0, "Mean |u| over the nodes", "m"].append((number, run.t, np.abs(run.U).mean(axis=1)))
            charts[0, "Energy", "J"].append((number, run.t, run.energy))
        for rank, kind, t, curves in ((1, "actuator", run.held_from, run.forces), (2, "sensor", run.t, run.sensors)):
            for channel in run.meta[f"{kind}s"]:
                if (name := channel["name"]) in curves:
                    charts[rank, f"{kind.capitalize()} {name}", channel["unit"]].append((number, t, curves[name]))

    rows = max(-(-len(charts) // 2), 1)
    figure = Figure(figsize=(11, 0.8 + 2.8 * rows), layout="constrained")
    for place, ((rank, title, unit), lines) in enumerate(sorted(charts.items(), key=lambda chart: chart[0][0]), 1):
        panels.overlaid(figure.add_subplot(rows, 2, place), title, unit, lines, is_size=rank == 0)
    keys = [Line2D([], [], color=f"C{number}") for number in range(len(runs))]
    panels.legend(figure, keys, [run.label for run in runs], loc="outside upper center", ncols=3)
    return figure
