"""The figure of `check`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from dmctrl.core import sketch
from dmctrl.core.types import Array
from dmctrl.viz import bode, campbell, linkage, workspace
from dmctrl.viz.pictures import shortened

_SHAPES = 4
_Places: TypeAlias = dict[str, list[Any]]  # of the actuators, and of the sensors


def draw_check(
    checked: Mapping[str, Any], meta: dict[str, Any], shapes: Array, loop_gain: Mapping[str, Any] | None
) -> Figure:
    """`meta` has the channels and the layout, and `shapes` a row a mode. A stable loop has a `loop_gain`."""
    scaled = [np.real(shape / (shape[np.abs(shape).argmax()] or 1)) for shape in shapes]
    nodes = {axis: np.array(meta[axis]) for axis in "xy" if axis in meta}
    places = {kind: [channel.get("at") for channel in meta[kind]] for kind in ("actuators", "sensors")}
    is_line = list(nodes) == ["x"]
    heights = ([7.0] if is_line else [4.9, 3.6]) + [4.2] * (
        ("campbell" in checked) + bool(checked["platform"]) + bool(loop_gain)
    )  # inches
    figure = Figure(figsize=(11 if is_line else 13, sum(heights)), layout="constrained")
    rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    if loop_gain:
        bode.draw_loop(rows[-1], loop_gain, checked["margins"])
    if "campbell" in checked:
        campbell.draw_campbell(rows[1 if is_line else 2].subplots(), checked["campbell"])
    if checked["platform"]:
        workspace.draw_workspace(rows[2], checked["platform"])
    if is_line:
        first, *axes = rows[0].subplots(2, 2).ravel()
        _curves(first, checked, nodes["x"], scaled, places)
    else:
        upper, lower = rows[:2]
        axes = lower.subplots(1, 3, width_ratios=(4, 3, 3))
        if nodes:
            _maps(upper, checked, nodes, scaled, places)
        else:
            _poses(upper, checked, meta, scaled[:_SHAPES])
    for panel, cell in zip((_controllability, _damping, _margins), axes, strict=True):
        panel(cell, checked)
    return figure


def _poses(figure: SubFigure, checked: Mapping[str, Any], meta: dict[str, Any], shapes: list[Array]) -> None:
    figure.suptitle("The lowest modes about the pose")
    pose = np.array(list(checked["pose"].values()))
    for number, shape in enumerate(shapes, 1):
        if drawn := meta.get("sketch"):
            at = sketch.places(drawn, pose)
            size, moves = np.ptp(at, axis=0).max() or 1.0, sketch.places(drawn, pose + shape) - at
            poses = np.array([pose, pose + 0.15 * size * shape / (np.abs(moves).max(initial=0) or 1.0)])
            axes = linkage.axes_for(figure, (1, len(shapes), number), drawn, poses)
            linkage.mode(axes, drawn, list(poses))
        else:
            axes = figure.add_subplot(1, len(shapes), number)
            axes.barh(range(len(shape)), shape)
            axes.set_yticks(range(len(shape)), [shortened(name, 16) for name in meta["coordinates"]])
        axes.set_title(f"{number}: {checked['frequencies_hz'][number - 1]:.4g} Hz", fontsize="medium")


def _maps(
    figure: SubFigure, checked: Mapping[str, Any], nodes: dict[str, Array], shapes: list[Array], places: _Places
) -> None:
    figure.suptitle(
        "The lowest modes, the actuators (\N{BLACK UP-POINTING TRIANGLE}) and the sensors (\N{WHITE CIRCLE})"
    )
    x, y = nodes["x"], nodes["y"]
    for number, (shape, hertz) in enumerate(zip(shapes, checked["frequencies_hz"], strict=True), 1):
        axes = figure.add_subplot(2, 5, number, aspect="equal" if 0.2 < x[-1] / y[-1] < 5 else "auto")
        axes.contourf(x, y, shape.reshape(len(x), len(y)).T, np.linspace(-1.05, 1.05, 22), cmap="coolwarm")
        for kind, style in (("actuators", {"marker": "^"}), ("sensors", {"marker": "o", "ms": 10, "mfc": "none"})):
            points = np.reshape(places[kind], (-1, 2)).T
            axes.plot(*points, linestyle="", color="black", clip_on=False, in_layout=False, **style)
        axes.tick_params(labelsize="x-small")
        axes.set_title(f"{number}: {hertz:.4g} Hz", fontsize="medium")


def _curves(axes: Axes, checked: Mapping[str, Any], x: Array, shapes: list[Array], places: _Places) -> None:
    for number, shape in enumerate(shapes[:_SHAPES], 1):
        axes.plot(x, shape, linewidth=1, label=f"{checked['frequencies_hz'][number - 1]:.4g} Hz")
    for kind, marker, height in (("actuators", "^", -1.15), ("sensors", "v", 1.15)):
        now, better = places[kind], list(checked["better_positions"][kind].values())
        axes.plot(now, [height] * len(now), marker, color="black", label=kind if now else None)
        label = "better" if better else None
        axes.plot(better, [height] * len(better), marker, color="black", fillstyle="none", label=label)
    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    axes.set_xlabel("x (m)")
    axes.set_title("The lowest modes, and the channels", loc="left")


def _controllability(axes: Axes, checked: Mapping[str, Any]) -> None:
    reach = checked["reach"]
    rows = {f"{kind[:-1]} {name}": values for kind in reach for name, values in reach[kind].items()}
    scale = "1 is the largest motion, 0 none" if "pose" in checked else "1 is the best place, 0 a node"
    axes.set_title(f"Modal controllability and observability\n({scale})", loc="left")
    if not rows:
        return _note(axes, "The rig has no channels.")
    values = np.array(list(rows.values()))
    axes.imshow(values, vmin=0, vmax=1, cmap="Blues", aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > 0.6 else "firebrick" if value < 0.05 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize="x-small", color=colour)
    axes.set_yticks(range(len(rows)), list(map(shortened, rows)), parse_math=False)
    axes.set_xticks(range(values.shape[1]), [str(mode + 1) for mode in range(values.shape[1])])
    axes.set_xlabel("mode")
    return None


def _damping(axes: Axes, checked: Mapping[str, Any]) -> None:
    numbers = np.arange(1, len(checked["frequencies_hz"]) + 1)
    for key, label, offset in (("damping_ratios", "free", -0.2), ("closed_loop_damping_ratios", "under feedback", 0.2)):
        if checked[key]:
            percent = 100 * np.array(checked[key], dtype=float)
            colours = ["firebrick" if value < -1e-4 else f"C{int(offset > 0)}" for value in percent]
            axes.bar(numbers + offset, percent, 0.4, label=label, color=colours)
    axes.set_yscale("symlog", linthresh=0.01)
    axes.set(xlabel="mode", ylabel="% of critical", xticks=numbers, xlim=(0.4, len(numbers) + 0.6))
    axes.grid(axis="y", alpha=0.3)
    axes.margins(y=0.15)
    axes.legend(fontsize="small", ncols=2, loc="upper right")
    axes.set_title("Damping, on the full model", loc="left")


def _margins(axes: Axes, checked: Mapping[str, Any]) -> None:
    axes.set_title("The loop stays stable over", loc="left")
    if (margins := checked["margins"]) is None:
        unchecked = "Pulses have no margins." if checked.get("pulses") else "The rig has no feedback."
        return _note(axes, "The loop is UNSTABLE." if checked["loop"] == "closed" else unchecked)
    axes.set_axis_off()
    delay_ms, period_ms = 1e3 * margins["extra_delay"], 1e3 * checked["link"]["period"]
    bars = (
        ("stiffness, over the model's", margins["stiffness"], 1, "linear", (0.45, 1.55)),
        ("gain, over the model's", margins["gain"], 1, "log", (0.08, 12.5)),
        ("extra delay (ms)", (0, delay_ms), 0, "linear", (0, 5.2 * period_ms)),
    )
    for row, (label, (low, high), nominal, scale, span) in enumerate(bars):
        bar = axes.inset_axes((0.02, 0.8 - row / 3, 0.96, 0.09))
        bar.axvspan(low, high, color="C2", alpha=0.6)
        bar.axvline(nominal, color="black", linewidth=1)
        bar.set(xscale=scale, xlim=span, yticks=[])
        bar.set_title(f"{label}: {low:.3g} to {high:.3g}", fontsize="medium", loc="left")
    return None


def _note(axes: Axes, text: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, text, ha="center", va="center", transform=axes.transAxes)
