"""Flexible bodies beside Exudyn, each at its cheapest settings that stay within 1 % of the largest deflection."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from measuring import Targets, table
from speed_linkage import timed

import dmctrl

_HERE = Path(__file__).resolve().parent
_REPEATS = 9


def lag(motion):
    """Of the tip, in the hub's frame."""
    hub = motion.q[:, motion.meta["coordinates"].index("hub")]
    return (motion.points["tip"] @ [1, 1j] * np.exp(-1j * hub)).imag


def bow(motion):
    """Of the rod's middle from its chord."""
    places = motion.outlines["rod"] @ [1, 1j]
    chord, arm = places[:, -1] - places[:, 0], places[:, places.shape[1] // 2] - places[:, 0]
    return (arm * np.abs(chord) / chord).imag


# The flexible body, its deflection, its modes and the steps. As for Exudyn, shorter steps stay within 1 % too.
CHEAPEST = {"spin_up": ("beam", lag, 1, 700), "slider_crank": ("rod", bow, 1, 1400)}


def compare(targets: Targets) -> None:
    converged = json.loads((_HERE.parent / "tests" / "fixtures" / "flexible_peers.json").read_text())
    printed = subprocess.run([sys.executable, _HERE / "exudyn_beams.py"], stdout=subprocess.PIPE, check=True).stdout
    peers, rows = json.loads(printed.splitlines()[-1]), []
    for name, (body, deflection, modes, steps) in CHEAPEST.items():
        duration, exact, peer = converged[name]["duration_s"], np.array(converged[name]["deflection_m"]), peers[name]
        rig = dmctrl.load_rig(name, {"model.step": duration / steps, f"model.bodies.{body}.flexible.modes": modes})
        dmctrl.simulate(rig, duration)  # so that compiling is not timed
        motion, seconds = timed(dmctrl.simulate, rig, duration, repeats=_REPEATS)
        curve, elements = deflection(motion)[:: steps // (len(exact) - 1)], f"{peer['elements']} {peer['element']}"
        for program, beam, count, samples, taken in (
            ("dmctrl", f"modes: {modes}", steps, curve, seconds),
            ("Exudyn", elements, peer["steps"], peer["deflection_m"], peer["seconds"]),
        ):
            error = 100 * np.abs(samples - exact).max() / np.abs(exact).max()
            rows.append((name, program, beam, count, error, 1e3 * taken, taken / peer["seconds"]))
            targets.at_most(f"{name}: {program}'s error, %", error, 1)
        targets.at_most(f"{name}, over Exudyn's time", seconds / peer["seconds"], 1)
    table("Flexible bodies within 1 %", ("Rig", "Program", "Beam", "Steps", "Error, %", "Time, ms", "Ratio"), rows)
