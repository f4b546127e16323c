"""A sweep's energies against each of its keys."""

from typing import Any

import matplotlib
from matplotlib.figure import Figure

from dmctrl.core.errors import printable
from dmctrl.core.files import Writer
from dmctrl.core.types import StrPath
from dmctrl.viz.pictures import save_picture, shortened

_MOST_CURVES = 10
_MOST_NAMES = 16
_COLUMNS = 3
_LABELS = {"energy_ratio": "final / initial energy", "mean_energy": "mean energy over the last half (J)"}


def save_sweep(
    rows: list[dict[str, Any]], keys: list[str], column: str, is_grid: bool, output: StrPath, writer: Writer
) -> None:
    with matplotlib.rc_context({"text.parse_math": False}):
        save_picture(lambda: _draw(rows, keys, column, is_grid), output, writer)


def _draw(rows: list[dict[str, Any]], keys: list[str], column: str, is_grid: bool) -> Figure:
    across, down = min(len(keys), _COLUMNS), -(-len(keys) // _COLUMNS)
    figure = Figure(figsize=(1.5 + 4.5 * across, 4.2 * down), layout="constrained")
    figure.suptitle(f"{len(rows)} cases, {sum(row['status'] != 'completed' for row in rows)} failed")
    for index, key in enumerate(keys, 1):
        others = [other for other in keys if other != key]
        _panel(figure.add_subplot(down, across, index), rows, key, others, column, is_grid)
    return figure


def _panel(axes: Any, rows: list[dict[str, Any]], key: str, others: list[str], column: str, is_grid: bool) -> None:
    is_number = all(type(row[key]) in (int, float) for row in rows)
    curves: dict[str, list[tuple[Any, float]]] = {}
    failed = []
    for row in rows:
        x, completed = row[key] if is_number else printable(str(row[key])), row["status"] == "completed"
        label = ", ".join(f"{other} = {row[other]}" for other in others)
        curves.setdefault(label, []).append((x, (completed and row[column]) or float("nan")))
        if not completed:
            failed.append(x)
    if is_grid and is_number and len(curves) <= _MOST_CURVES:
        for label, points in curves.items():
            axes.plot(*zip(*sorted(points), strict=True), ".-", label=shortened(label, 60))
    else:
        axes.plot(*zip(*(point for points in curves.values() for point in points), strict=True), ".")
    if not is_number:  # whole values tell the places apart, and short ones label them
        names = list(dict.fromkeys(x for points in curves.values() for x, _ in points))
        names = names[:: len(names) // _MOST_NAMES + 1]
        axes.set_xticks(names, list(map(shortened, names)), rotation=30, ha="right")
    if any(y > 0 for points in curves.values() for _, y in points):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")  # the default labels are math text
        axes.yaxis.set_minor_formatter("{x:g}" if axes.get_ylim()[1] < 10 * axes.get_ylim()[0] else "")
    if failed:
        top = axes.get_xaxis_transform()
        axes.plot(failed, [1] * len(failed), "rx", transform=top, clip_on=False, label="failed")
    axes.set(xlabel=shortened(key, 50), ylabel=_LABELS[column])
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small")
