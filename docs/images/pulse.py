"""Draws pulse.png, and prints the figures in pulse.md."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import dmctrl

SECONDS = 3.0


def main() -> None:
    rig = dmctrl.load_rig("touchdown")
    stiffness = rig.plant.model.mechanism.modal_stiffness
    sag = rig.plant.structure.rest[: len(stiffness)]
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplot_mosaic([["energy", "decay"], ["pulses", "decay"]], sharex=True, height_ratios=[2, 1])
    for controller, label, colour in (("none", "no control", "C3"), ("pulse", "pulses", "C0")):
        log = dmctrl.run_lockstep(rig, controller, duration=SECONDS)
        energy = (log.U - sag) ** 2 @ stiffness / 2
        for name in ("energy", "decay"):
            axes[name].plot(log.t, energy, color=colour, label=label)
        last = energy[log.t > SECONDS - 1].mean()
        print(f"{label}: peak {energy.max():.4g}, mean {energy.mean():.3g}, last second {last:.2g} J")  # noqa: T201
    axes["pulses"].step(log.t, np.nan_to_num(log.forces["left"]) / 1e3, where="post", color="C0")
    axes["energy"].set_title("The wings' strain energy from their sag", loc="left")
    axes["energy"].set(ylabel="J", xlim=(0, SECONDS))
    axes["energy"].legend()
    axes["decay"].set_title("The same, on a logarithmic scale", loc="left")
    axes["decay"].set(xlabel="t (s)", ylabel="J", yscale="log", ylim=(1e-3, 5e3))
    axes["pulses"].set_title("The left wing's actuator", loc="left")
    axes["pulses"].set(xlabel="t (s)", ylabel="kN m")
    for panel in axes.values():
        panel.grid(alpha=0.3)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
