"""The Campbell diagram of a spinning blade."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

_FEWEST_MODES = 3  # that the frequency axis has room for


def draw_campbell(axes: Axes, campbell: Mapping[str, Any]) -> None:
    """`campbell` is that key of `check`."""
    rates, hertz, orders = np.array(campbell["rates"]), np.array(campbell["frequencies_hz"]), campbell["orders"]
    turns_hz = rates[-1] / (2 * np.pi)
    top = 1.1 * max(hertz[:, :_FEWEST_MODES].max(), min(orders[-1] * turns_hz, hertz.max()), turns_hz)
    for order in orders:
        axes.plot([0, rates[-1]], [0, order * turns_hz], color="0.7", linewidth=0.7, linestyle="--")
        share = min(1.0, 0.96 * top / (order * turns_hz))
        if order == orders[-1] or turns_hz > top / 30:  # closer labels would overlap
            end = share * rates[-1], share * order * turns_hz
            label = f"{order}\N{MULTIPLICATION SIGN}"
            axes.annotate(label, end, (3, 0), textcoords="offset points", va="center", color="0.4", fontsize="small")
    for number, curve in enumerate(hertz.T, 1):
        if curve.min() < top:
            axes.plot(rates, curve, label=f"mode {number}")
    if crossings := campbell["crossings"]:
        places = ([crossing[key] for crossing in crossings] for key in ("rate", "frequency_hz"))
        axes.plot(*places, "o", color="firebrick", fillstyle="none", label="crossing")
    start, highest = abs(campbell["rate"]), campbell["highest_rate"]
    if campbell["rate_varies"]:
        end = rates[-1] if highest is None else highest
        axes.axvspan(start, end, facecolor="0.94", edgecolor="0.6", label="from t = 0 to\nthe highest rate")
    else:
        axes.axvline(start, color="black", linewidth=1, label="the rig's rate")
    axes.set(xlabel="spin rate (rad/s)", ylabel="frequency (Hz)", xlim=(0, rates[-1]), ylim=(0, top))
    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1.04, 0.5))
    axes.set_title("Campbell diagram, with the engine orders", loc="left")
