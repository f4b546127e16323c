"""A fit against its data: of a rig, or of modes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import welch

from dmctrl.core.types import Array
from dmctrl.identify.analysis import INPUT_OUTPUT, POWER_SPECTRUM, Analysis
from dmctrl.identify.spectra import Spectra
from dmctrl.identify.stabilisation import stabilisation
from dmctrl.viz.pictures import shortened

_SHOWN_SAMPLES = 250
_MOST_PANELS = 6
_SHOWN_ABOVE = 1.25  # times the highest mode
_LONGEST_NAME = 60


def draw_fit(period_s: float, readings: Array, residual: Array, units: Mapping[str, str]) -> Figure:
    """Each sensor's last stretch, and its spectrum. `residual` may end before `readings` does."""
    figure = Figure(figsize=(11, 0.5 + 2.8 * len(units)), layout="constrained")
    t, readings, last = period_s * np.arange(len(residual)), readings[: len(residual)], slice(-_SHOWN_SAMPLES, None)
    rows = figure.subplots(len(units), 2, squeeze=False)
    for column, ((in_time, in_frequency), (name, unit)) in enumerate(zip(rows, units.items(), strict=True)):
        data, left = readings[:, column], residual[:, column]
        for label, values, width in (("record", data, 2), ("fitted rig", data - left, 0.8), ("difference", left, 0.8)):
            in_time.plot(t[last], values[last], linewidth=width)
            hertz, power = welch(values, 1 / period_s, nperseg=min(len(values), 2048))
            in_frequency.semilogy(hertz[1:], np.sqrt(np.maximum(power[1:], 1e-60)), linewidth=width, label=label)
        in_time.set_title(shortened(name, 44), loc="left", parse_math=False)
        in_time.set(xlabel="time (s)", ylabel=unit)
        in_frequency.set(xlabel="frequency (Hz)", ylabel=f"{unit} / \N{SQUARE ROOT}Hz")
        in_frequency.legend(fontsize="small", loc="upper right")
    return figure


def draw_modes(analysis: Analysis) -> Figure:
    """The spectrum of each response, its fit and what the fit leaves; and the stabilisation diagram, given a phase."""
    names = analysis.fit.spectra.names
    count = min(len(names), _MOST_PANELS)
    panels = count + (analysis.kind != POWER_SPECTRUM)
    figure = Figure(figsize=(11, 1 + 2.8 * panels), layout="constrained")
    shown = f" (the first {count} of {len(names)} responses)" if count < len(names) else ""
    figure.suptitle(f"{analysis.kind.capitalize()}: the listed modes are dotted{shown}")
    column = figure.subplots(panels, sharex=True, squeeze=False)[:, 0]
    for axes in column[count:]:
        _stabilisation(axes, analysis)
    for output, axes in enumerate(column[:count]):
        _spectrum(axes, analysis, output)
        axes.set_title(shortened(names[output], _LONGEST_NAME), loc="left", parse_math=False)
    figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize="small", frameon=False)
    figure.axes[-1].set_xlabel("frequency (Hz)")
    return figure


def _shown(analysis: Analysis) -> Spectra:
    fit = analysis.fit
    top_hz = _SHOWN_ABOVE * fit.modes[-1].frequency_hz if fit.modes else np.inf
    return fit.spectra.lines(slice(max(int(np.searchsorted(fit.spectra.frequency_hz, top_hz)), 2)))


def _stabilisation(axes: Axes, analysis: Analysis) -> None:
    poles = stabilisation(_shown(analysis), len(analysis.fit.modes))
    for label, chosen, marker, colour in (
        ("new pole", ~poles.keeps_frequency, ".", "0.7"),
        ("same frequency", poles.keeps_frequency & ~poles.keeps_damping, "x", "C1"),
        ("same frequency and damping", poles.keeps_damping, "+", "C2"),
    ):
        axes.plot(poles.frequency_hz[chosen], poles.order[chosen], marker, color=colour, markersize=5, label=label)
    for mode in analysis.fit.modes:
        axes.axvline(mode.frequency_hz, color="0.35", linestyle=":", linewidth=0.8)
    axes.set_title("Stabilisation diagram", loc="left")
    axes.set_ylabel("model order")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize="small", frameon=False)


def _spectrum(axes: Axes, analysis: Analysis, output: int) -> None:
    fit, shown = analysis.fit, _shown(analysis)
    frequency_hz, data, fitted = shown.frequency_hz, shown.outputs[:, output], fit.fitted[: len(shown.outputs), output]
    axes.plot(frequency_hz, np.abs(data - fitted), color="0.8", linewidth=0.6, label="data - fit")
    axes.plot(frequency_hz, np.abs(data), linewidth=1.6, label="data")
    axes.plot(frequency_hz, np.abs(fitted), linewidth=0.7, label="fit")
    for mode in fit.modes:
        axes.axvline(mode.frequency_hz, color="0.35", linestyle=":", linewidth=0.8)
    if (peak := np.abs(data).max()) > 0:
        axes.set(yscale="log", ylim=(max(np.percentile(np.abs(data), 2) / 5, 1e-7 * peak), 2 * peak))
    axes.set_ylabel("magnitude of the response" if analysis.kind == INPUT_OUTPUT else "magnitude")
    axes.margins(x=0)
