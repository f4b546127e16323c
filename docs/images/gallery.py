"""Draws each example for gallery.md as a multiple exposure of its plan or free motion: python docs/images/gallery.py"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

import dmctrl
from dmctrl.rigfile.loader import examples
from dmctrl.viz.series import series_of

PLANNED = ["cart_pendulum", "flexible_link", "furuta", "paper_sim1", "paper_sim2", "puma", "stiff_string", "trailers"]
POSED = ["car", "five_bar", "microbot", "stanford_arm", "three_limbs"]
SECONDS = {"andrews": 0.012, "bricard": 1, "double_fourbar": 0.9, "quarter_car": 0.3, "sine_gordon": 6}
SECONDS |= {"slider_crank": 0.02, "spin_up": 7, "touchdown": 0.3, "clamped_plate": 0.02}
KEYS = {"rotating_blade": {"initial.displacement": "0.05*x**2"}}
EXPOSURES = 9


def seen(places):
    """Points in space, from above and to one side."""
    return places if places.shape[-1] == 2 else places @ np.array([[0.56, -0.32], [-0.83, -0.22], [0, 0.92]])


def lines_of(layout, row):
    if layout["kind"] == "line":
        return [np.column_stack([layout["x"], row])]
    if layout["kind"] == "linkage":
        return seen(row.reshape(-1, layout["axes"]))[layout["bodies"]]
    x, y = np.meshgrid(layout["x"], layout["y"], indexing="ij")
    mesh = seen(np.stack([x, y, 0.15 * row.reshape(x.shape) / np.abs(row).max()], axis=-1))
    return [*mesh, *mesh.swapaxes(0, 1)]


def draw_motion(axes, name, rig):
    seconds = 3 * rig.period if name in POSED else SECONDS.get(name) or rig.plant.vibration_period_s / 2
    run = series_of(dmctrl.plan(rig) if name in PLANNED else dmctrl.simulate(rig, seconds), name)
    drawing = run.drawing()
    kind = drawing.layout["kind"]
    for share in [1.0] if name in POSED or kind == "rectangle" else np.linspace(0, 1, EXPOSURES):
        lines = lines_of(drawing.layout, drawing.values(run.U[round(share * (len(run.t) - 1))]))
        axes.add_collection(LineCollection(lines, color=colormaps["Blues"](0.3 + 0.7 * share), linewidth=0.7 + share))
    axes.autoscale()
    axes.set_aspect("auto" if kind == "line" else "equal")


def draw_response(axes, rig):
    hertz = np.geomspace(5, 200, 400)
    response = rig.plant.linearize().to_control().frequency_response(2 * np.pi * hertz)
    axes.loglog(hertz, np.ravel(response.magnitude)[: len(hertz)], color=colormaps["Blues"](1.0))


for name in sys.argv[1:] or examples():
    rig, figure = dmctrl.load_rig(name, KEYS.get(name)), Figure((2.4, 1.5), layout="constrained")
    (axes := figure.subplots()).set_axis_off()
    draw_response(axes, rig) if rig.resolved()["model"]["type"] == "modal" else draw_motion(axes, name, rig)
    figure.savefig(path := Path(__file__).with_suffix("") / f"{name}.png", dpi=100)
    Image.open(path).convert("RGB").quantize(32).save(path, optimize=True)
