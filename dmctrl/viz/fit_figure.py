"""A fitted rig against the record."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import welch

from dmctrl.core.types import Array
from dmctrl.viz.pictures import shortened

_SHOWN_SAMPLES = 250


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
