"""Draws spinning.png, from the rig in spinning.md."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from matplotlib.figure import Figure

import dmctrl

HERE = Path(__file__).parent
PAGE = (HERE.parent / "spinning.md").read_text(encoding="utf-8")
RIG = yaml.safe_load(re.findall(r"(?s)```yaml\n(.*?)```", PAGE)[0])
SPIN_UP = RIG["model"]["rotation"]["rate"]


def stiffened(rate: str) -> Any:
    return dmctrl.load_rig(RIG, {"model.rotation.rate": rate})


def classical(rate: str) -> Any:
    """The kinetic energy of a beam in the rotating frame, with no foreshortening."""
    density = f"rhoA/2*u_t**2 + rhoA*x*({rate})*u_t + rhoA/2*({rate})**2*u**2 - EI/2*u_xx**2"
    return dmctrl.load_rig(RIG, {"model.type": None, "model.rotation": None, "model.lagrangian": density})


def main() -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    frequency, tip = figure.subplots(1, 2)
    at_standstill = 2 * np.pi * stiffened(SPIN_UP).plant.modes().frequencies_hz[0]
    rates = np.union1d(np.linspace(0, 6, 25), at_standstill * np.sin(np.linspace(1, np.pi / 2, 8)))
    for model, label, colour in ((stiffened, "with the tension", "C0"), (classical, "classical model", "C3")):
        hertz = [model(f"{rate} + 0*Omega*T").plant.modes().frequencies_hz[0] for rate in rates]
        frequency.plot(rates, 2 * np.pi * np.array(hertz), color=colour, label=label)
        motion = dmctrl.simulate(model(SPIN_UP), 20)
        tip.plot(motion.t, motion.U[:, -1], color=colour)
    frequency.set(xlabel="spin rate (rad/s)", ylabel="first frequency (rad/s)", xlim=(0, 6))
    frequency.set_title("At a constant rate", loc="left")
    frequency.legend(loc="lower left")
    tip.set(xlabel="t (s)", ylabel="tip deflection (m)", xlim=(0, 20), ylim=(-2, 0.2))
    tip.set_title("Spun up to 6 rad/s in 15 s", loc="left")
    for axes in (frequency, tip):
        axes.grid(alpha=0.3)
    figure.savefig(HERE / "spinning.png", dpi=100)


if __name__ == "__main__":
    main()
