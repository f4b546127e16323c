"""The runs of `compare`, overlaid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dmctrl.core.types import Array
from dmctrl.viz.plots import draw_overlay
from dmctrl.viz.series import Series


def draw_comparison(runs: Sequence[tuple[str, Mapping[str, Array]]], meta: dict[str, Any]) -> Figure:
    """Each run has its controller's name, and its samples."""

    def series(label: str, samples: Mapping[str, Array]) -> Series:
        forces, sensors = (
            {channel["name"]: values for channel, values in zip(meta[kind], samples[key].T, strict=True)}
            for kind, key in (("actuators", "forces"), ("sensors", "readings"))
        )
        t = samples["t"]
        return Series(label, meta, t, np.zeros(0), None, None, samples["energy"], t - meta["period"], forces, sensors)

    return draw_overlay([series(*run) for run in runs])
