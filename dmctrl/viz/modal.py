"""A modal fit against its data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dmctrl.core.receipts import Writer
from dmctrl.core.types import StrPath
from dmctrl.identify.analysis import INPUT_OUTPUT, Analysis
from dmctrl.viz.pictures import save_picture, shortened

_MOST_PANELS = 6
_SHOWN_ABOVE = 1.25  # times the highest mode
_LONGEST_NAME = 60


def plot_modes(analysis: Analysis, output: StrPath, writer: Writer) -> None:
    """Draw the spectrum of each response, its fit and what the fit leaves, into a .png, .svg or .pdf file."""
    save_picture(lambda: _draw(analysis), output, writer)


def _draw(analysis: Analysis) -> Figure:
    names = analysis.fit.spectra.names
    count = min(len(names), _MOST_PANELS)
    figure = Figure(figsize=(11, 1 + 2.8 * count), layout="constrained")
    shown = f" (the first {count} of {len(names)} responses)" if count < len(names) else ""
    figure.suptitle(f"{analysis.kind.capitalize()}: the listed modes are dotted{shown}")
    for output, axes in enumerate(figure.subplots(count, sharex=True, squeeze=False)[:, 0]):
        _spectrum(axes, analysis, output)
        axes.set_title(shortened(names[output], _LONGEST_NAME), loc="left", parse_math=False)
    figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize="small", frameon=False)
    figure.axes[-1].set_xlabel("frequency (Hz)")
    return figure


def _spectrum(axes: Axes, analysis: Analysis, output: int) -> None:
    fit = analysis.fit
    frequency_hz = fit.spectra.frequency_hz
    top_hz = _SHOWN_ABOVE * fit.modes[-1].frequency_hz if fit.modes else np.inf
    lines = slice(max(int(np.searchsorted(frequency_hz, top_hz)), 2))
    frequency_hz, data, fitted = frequency_hz[lines], fit.spectra.outputs[lines, output], fit.fitted[lines, output]
    axes.plot(frequency_hz, np.abs(data - fitted), color="0.8", linewidth=0.6, label="data - fit")
    axes.plot(frequency_hz, np.abs(data), linewidth=1.6, label="data")
    axes.plot(frequency_hz, np.abs(fitted), linewidth=0.7, label="fit")
    for mode in fit.modes:
        axes.axvline(mode.frequency_hz, color="0.35", linestyle=":", linewidth=0.8)
    if (peak := np.abs(data).max()) > 0:
        axes.set(yscale="log", ylim=(max(np.percentile(np.abs(data), 2) / 5, 1e-7 * peak), 2 * peak))
    axes.set_ylabel("magnitude of the response" if analysis.kind == INPUT_OUTPUT else "magnitude")
    axes.margins(x=0)
