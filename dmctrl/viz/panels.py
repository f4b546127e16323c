"""The single charts of a report. Each draws on the axes that it is given."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from dmctrl.core import audit
from dmctrl.core.types import Array
from dmctrl.viz import streams
from dmctrl.viz.pictures import shortened

_SURFACE_ROWS, _SURFACE_COLUMNS = 200, 50
_SURFACE_SWINGS = 24
_CURVE_BINS = 3000
_LEGEND_CHARACTERS, _KEY_CHARACTERS = 72, 8  # across a chart, and for the line beside a name
_AXIS_INCHES = 0.4  # for its numbers and its label
_GREY = "0.35"


def _thinned(t: Array, values: Array) -> tuple[Array, Array]:
    return streams.thinned(t, values, _CURVE_BINS)


def _frame(axes: Axes, title: str, unit: str) -> None:
    axes.set_title(title, loc="left", parse_math=False)
    axes.set(xlabel="time (s)", ylabel=unit)
    axes.margins(x=0)
    axes.locator_params("x", nbins=6)
    axes.grid(alpha=0.3)


def _named_curves(axes: Axes, t: Array, curves: Mapping[str, Array], drawstyle: str = "default") -> list[Any]:
    lines = [axes.plot(*_thinned(t, values), linewidth=1, drawstyle=drawstyle)[0] for values in curves.values()]
    _legend_below(axes, lines, curves)
    return lines


def _legend_below(axes: Axes, lines: Sequence[Any], curves: Mapping[str, Array]) -> None:
    columns = _LEGEND_CHARACTERS // (max(len(shortened(name)) for name in curves) + _KEY_CHARACTERS)
    below = axes.transAxes + ScaledTranslation(0, -_AXIS_INCHES, axes.figure.dpi_scale_trans)  # where it hides no curve
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    legend(axes, lines, curves, ncols=columns, fontsize="small", frameon=False, **place)


def legend(owner: Axes | Figure, keys: Sequence[Any], names: Iterable[str], **style: Any) -> None:
    """Matplotlib leaves out a label that starts with an underscore, so the names are set afterwards."""
    for text, name in zip(owner.legend(keys, ["-"] * len(keys), **style).get_texts(), names, strict=True):
        text.set(text=shortened(name), parse_math=False)


def _logarithmic(axes: Axes, values: Array) -> None:
    """Where the values span more than a decade, and are all positive beyond round-off."""
    known = values[np.isfinite(values)]
    if len(known) and 1e-24 * known.max() < known.min() < known.max() / 10:
        axes.set_yscale("log")
    elif len(known) and known.min() >= 0 and known.max() > 0:
        axes.set_ylim(0, 1.1 * known.max())


def _last_resolved_row(displacement: Array) -> int:
    """Of as many swings as the surface's rows can follow. More would show as slow ripples that are not there."""
    known = np.nan_to_num(displacement)
    motion = known[:, np.ptp(known, axis=0).argmax()]
    motion = motion - motion.mean()
    far = np.flatnonzero(np.abs(motion) > 0.1 * np.abs(motion).max())
    turns = far[1:][np.diff(np.sign(motion[far])) != 0]
    last = turns[0] + _SURFACE_SWINGS * np.median(np.diff(turns)) if len(turns) > 3 else len(motion)
    return min(int(last), len(motion) - 1)


def surface(axes: Any, t: Array, x: Array, displacement: Array) -> None:
    last = _last_resolved_row(displacement)
    rows, columns = streams.spread(last + 1, _SURFACE_ROWS), streams.spread(len(x), _SURFACE_COLUMNS)
    shown = np.nan_to_num(displacement[np.ix_(rows, columns)])
    peak = np.abs(shown).max() or 1.0
    time, place = np.meshgrid(t[rows], x[columns], indexing="ij")
    colours = colormaps["viridis"](0.5 + shown / (2 * peak))
    style = {"facecolors": colours, "linewidth": 0, "antialiased": False}
    axes.plot_surface(time, place, shown, rstride=1, cstride=1, **style)
    axes.set(xlabel="time (s)", ylabel="x (m)", zlabel="u (m)")
    axes.locator_params(nbins=4)
    axes.set_box_aspect((2, 1.2, 0.9), zoom=1.15)
    axes.view_init(elev=26, azim=-62)
    axes.set_title("Displacement" if last == len(t) - 1 else f"Displacement, up to {t[last]:.3g} s", loc="left")


def mean_displacement(axes: Axes, t: Array, displacement: Array, settle_s: float | None, of: str = "u") -> None:
    mean = np.abs(displacement).mean(axis=1)
    axes.plot(*_thinned(t, mean), linewidth=1)
    if settle_s is not None and settle_s <= t[-1]:
        axes.axvline(settle_s, color=_GREY, linestyle=":", label="settle step")
        axes.legend(loc="upper right", fontsize="small")
    _logarithmic(axes, mean)
    _frame(axes, f"Mean |{of}| over the nodes", "m")


def forces(axes: Axes, t: Array, curves: Mapping[str, Array], limits: Mapping[str, float | None], unit: str) -> None:
    lines = _named_curves(axes, t, curves, "steps-post")
    for line, limit, width in zip(lines, map(limits.get, curves), np.linspace(0.9, 2.4, len(lines))[::-1], strict=True):
        line.set_linewidth(width)  # on a symmetric rig two forces are the same, and one would hide the other
        for level in (limit, -limit) if limit else ():
            axes.axhline(level, color=line.get_color(), linestyle="--", linewidth=0.8)
    _frame(axes, f"{'Forces' if unit == 'N' else 'Inputs'}, and their limits (dashed)", unit)


def named(axes: Axes, t: Array, by_name: Mapping[str, Array], title: str, unit: str) -> None:
    _named_curves(axes, t, by_name)
    _frame(axes, title, unit)


def _spectrum(t: Array, values: Array, period_s: float) -> tuple[Array, Array]:
    """Over the last half, when the start is past."""
    return streams.spectrum(t[len(t) // 2 :], values[len(t) // 2 :], period_s)


def _spectral_frame(axes: Axes, title: str, unit: str) -> None:
    _frame(axes, title, f"{unit} / \N{SQUARE ROOT}Hz")
    axes.set_xlabel("frequency (Hz)")
    if any(np.any(line.get_ydata()) for line in axes.lines):
        axes.set_yscale("log", nonpositive="mask")


def spectra(axes: Axes, t: Array, by_name: Mapping[str, Array], period_s: float, unit: str) -> None:
    lines = [axes.plot(*_spectrum(t, values, period_s), linewidth=1)[0] for values in by_name.values()]
    _legend_below(axes, lines, by_name)
    _spectral_frame(axes, "Spectra of the sensors, over the last half", unit)


def overlaid_spectra(axes: Axes, title: str, unit: str, lines: Sequence[tuple[int, Array, Array]]) -> None:
    """Each line is a run's number, times and values."""
    for number, t, values in lines:
        axes.plot(*_spectrum(t, values, np.diff(t).min()), color=f"C{number}", linewidth=1, alpha=0.85)
    _spectral_frame(axes, f"{shortened(title, 32)}, over the last half", unit)


def energy(axes: Axes, t: Array, values: Array) -> None:
    axes.plot(*_thinned(t, values), linewidth=1)
    _logarithmic(axes, values)
    _frame(axes, "Energy", "J")


def energy_audit(axes: Axes, t: Array, values: Array, flows: Array, actuators: Sequence[str]) -> None:
    known = np.isfinite(values)
    terms = audit.balance(values - (values[known][0] if known.any() else 0), flows)
    curves = {f"from {name}": work for name, work in zip(actuators, flows.T, strict=False) if np.any(work[known])}
    if not np.any(terms["disturbances"][known]):
        del terms["disturbances"]
    _named_curves(axes, t, curves | terms)
    _frame(axes, f"Energy audit: the residual stays under {np.abs(terms['residual'][known]).max(initial=0):.2g} J", "J")


def timing(axes: Axes, t: Array, arrival: Array, compute: Array, period_s: float) -> None:
    curves = {"compute": 1e3 * compute, "since the last tick": 1e3 * np.diff(arrival, prepend=np.nan)}
    _named_curves(axes, t, curves)
    axes.axhline(1e3 * period_s, color=_GREY, linestyle="--", linewidth=0.8)
    axes.set_yscale("log")
    _frame(axes, "Tick timing, and the period (dashed)", "ms")


def overlaid(axes: Axes, title: str, unit: str, lines: Sequence[tuple[int, Array, Array]], is_size: bool) -> None:
    """Each line is a run's number, times and values."""
    for number, t, values in lines:
        axes.plot(*_thinned(t, values), color=f"C{number}", linewidth=1, alpha=0.85)
    if is_size:
        _logarithmic(axes, np.concatenate([values for _, _, values in lines]))
    _frame(axes, shortened(title, 44), unit)
