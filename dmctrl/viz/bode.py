"""Bode and Nyquist plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Circle

from dmctrl.core.types import Array
from dmctrl.viz.panels import legend
from dmctrl.viz.pictures import shortened

_GREY = "0.35"
_COHERENT = 0.5
_RANGE_DB = 100
_NYQUIST_REACH = 3.0


def _bode(upper: Axes, lower: Axes, frequency_hz: Array, magnitude: Array, phase_deg: Array, **style: Any) -> Any:
    wraps = np.flatnonzero(np.abs(np.diff(phase_deg)) > 270) + 1  # no line is drawn across those
    lower.semilogx(np.insert(frequency_hz, wraps, np.nan), np.insert(phase_deg, wraps, np.nan), **style)
    lower.set(ylabel="phase (deg)", ylim=(-190, 190), yticks=range(-180, 181, 90))
    for axes in (upper, lower):
        axes.grid(True, alpha=0.3)
        axes.margins(x=0)
    return upper.semilogx(frequency_hz, magnitude, **style)[0]


def draw_frf(result: Mapping[str, Any], source: str, sensor: str) -> Figure:
    measured, figure = result["measured"] or {}, Figure(figsize=(10, 7.5), layout="constrained")
    heights = [5, 3, 2] if measured.get("coherence") else [5, 3]
    axes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    order = np.argsort(result["frequency_hz"])
    frequency_hz, style = np.array(result["frequency_hz"])[order], {"lw": 1, "marker": "." * (len(order) < 50)}
    for colour, label, curve in (("C0", "model", result), ("C1", "measured", measured)):
        if curve and any(curve["magnitude"]):
            magnitude, phase_deg = (np.array(curve[key])[order] for key in ("magnitude", "phase_deg"))
            if curve.get("coherence"):  # what is not coherent is drawn faintly
                _bode(axes[0], axes[1], frequency_hz, magnitude, phase_deg, color=colour, alpha=0.2, **style)
                shown = np.where(np.array(curve["coherence"])[order] > _COHERENT, 1, np.nan)
                magnitude, phase_deg = shown * magnitude, shown * phase_deg
            _bode(axes[0], axes[1], frequency_hz, magnitude, phase_deg, color=colour, label=label, **style)
            axes[0].set_yscale("log")
            axes[0].legend(fontsize="small")
    if measured.get("coherence"):
        axes[2].plot(frequency_hz, np.array(measured["coherence"])[order], color="C1", **style)
        axes[2].set(ylabel="coherence", ylim=(0, 1.05))
        axes[2].grid(alpha=0.3)
    loop = f"under {shortened(result['controller'])}" if result["controller"] else "open loop"
    axes[0].set_title(f"From {shortened(source, 36)} to {shortened(sensor, 36)}, {loop}", loc="left", parse_math=False)
    axes[0].set_ylabel(f"magnitude ({result['unit']})", parse_math=False)
    axes[-1].set_xlabel("frequency (Hz)")
    return figure


def draw_loop(figure: SubFigure, loop_gain: Mapping[str, Any], margins: Mapping[str, Any]) -> None:
    """L at each actuator, with the other loops closed."""
    axes = figure.subplot_mosaic([["gain", "nyquist"], ["phase", "nyquist"]], width_ratios=(7, 4))
    gain, phase, nyquist = axes["gain"], axes["phase"], axes["nyquist"]
    phase.sharex(gain)
    lines, frequency_hz = [], loop_gain["frequency_hz"]
    for number, (name, values) in enumerate(loop_gain["by_channel"].items()):
        decibels, colour = 20 * np.log10(np.maximum(np.abs(values), 1e-12)), f"C{number}"
        lines.append(_bode(gain, phase, frequency_hz, decibels, np.angle(values, deg=True), color=colour, lw=0.8))
        nyquist.plot(values.real, values.imag, color=colour, linewidth=0.8)
        lowest, highest = margins["disk_margins"][name]["gain"]
        if highest:  # L keeps out of the disk of -1 / factor
            nyquist.add_patch(Circle((-(highest + lowest) / 2, 0), (highest - lowest) / 2, color=colour, alpha=0.15))
    gain.axhline(0, color=_GREY, linestyle="--", linewidth=0.8)
    bottom, top = gain.get_ylim()
    gain.set(ylabel="gain (dB)", ylim=(max(bottom, min(top, 40) - _RANGE_DB), top))
    gain.set_title("Loop gain at each actuator, with the other loops closed", loc="left")
    legend(gain, lines, [name.partition(".")[2] for name in loop_gain["by_channel"]], fontsize="small")
    phase.set_xlabel("frequency (Hz)")
    nyquist.plot(-1, 0, "+", color="firebrick", markersize=10)
    reach = _NYQUIST_REACH
    nyquist.set(xlim=(-1 - reach, reach - 1), ylim=(-reach, reach), aspect="equal", xlabel="real", ylabel="imaginary")
    nyquist.grid(alpha=0.3)
    nyquist.set_title("Nyquist plot, and the disk margins", loc="left")
