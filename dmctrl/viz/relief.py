"""A rectangle's displacement as a surface in space."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from dmctrl.core.types import Array
from dmctrl.viz.series import Series
from dmctrl.viz.streams import spread

_MOST_LINES = 25  # of the mesh, each way


class Relief:
    """It takes over 3D axes. Of a real rig it shows the sensors' readings alone."""

    def __init__(self, axes: Any, run: Series, peak: float) -> None:
        assert run.y is not None
        self._axes, self._peak, self._is_whole = axes, peak or 1.0, run.U is not None
        kept = [spread(len(axis), _MOST_LINES) for axis in (run.x, run.y)]
        nodes = kept[0][:, None] * len(run.y) + kept[1]
        self._corners = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], -1).reshape(-1, 4)
        self._x, self._y = run.x[self._corners // len(run.y)], run.y[self._corners % len(run.y)]
        axes.computed_zorder = False
        axes.set(xlim=(0, run.x[-1]), ylim=(0, run.y[-1]), zlim=(-self._peak, self._peak))
        axes.set(xlabel="x (m)", ylabel="y (m)", zlabel="u (m)")
        axes.locator_params(nbins=4)
        sides = np.clip(np.array([run.x[-1], run.y[-1]]) / max(run.x[-1], run.y[-1]), 0.25, 1)
        axes.set_box_aspect((*sides, 0.45), zoom=0.95)
        axes.view_init(elev=28, azim=-60)
        for kind, style in (("actuators", "k^"), ("sensors", "ko")):
            places = np.reshape([channel["at"] for channel in run.meta[kind]], (-1, 2))
            axes.plot(*places.T, 0, style, markersize=4 if kind == "actuators" else 8, fillstyle="none", zorder=3)
        self._mesh = Poly3DCollection(np.zeros((1, 4, 3)), edgecolors="#00000030", linewidths=0.3, zorder=2)
        axes.add_collection3d(self._mesh, autolim=False)
        (self._dots,) = axes.plot([], [], [], "o")
        self.artists = [self._mesh if self._is_whole else self._dots, *axes.lines[:2]]

    def show(self, places: Array, values: Array) -> None:
        """`values` are at every node, or else at the sensors' `places`."""
        if not self._is_whole:
            self._dots.set_data_3d(*places.T, values)
            return
        heights = np.nan_to_num(values)[self._corners]
        self._mesh.set_verts(np.stack([self._x, self._y, heights], axis=-1))
        self._mesh.set_facecolor(colormaps["coolwarm"](0.5 + heights.mean(axis=1) / (2 * self._peak)))
        if self._axes.M is not None:  # the axes have been drawn, and will not project it again
            self._mesh.do_3d_projection()


def largest_displacement(axes: Any, run: Series, t: Array) -> None:
    assert run.U is not None
    sizes = np.abs(np.nan_to_num(run.U)).max(axis=1)
    Relief(axes, run, float(sizes.max())).show(run.x, run.U[sizes.argmax()])
    axes.set_title(f"Displacement at its largest, t = {t[sizes.argmax()]:.4g} s", loc="left")
