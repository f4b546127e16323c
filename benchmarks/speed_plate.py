"""`check` on a plate of 101 x 101 nodes, beside a bare eigsh for the same modes."""

import os
import time

import numpy as np
from measuring import Targets, command, scratch, table
from scipy.sparse.linalg import eigsh

import dmctrl

FINE = {"model.grid.nodes": [101, 101]}
CASES = {
    "No feedback": (FINE | {"control.type": "none"}, 10),
    "MPC, tuned afresh, with its margins": (FINE, 150),
}


def compare(targets: Targets) -> None:
    os.environ["DMCTRL_CACHE"] = str(scratch("cache"))
    checks = {}
    for name, (settings, _) in CASES.items():  # before this process grows, since a child's peak starts from its size
        began = time.perf_counter()
        checks[name] = command("check", "clamped_plate", settings=settings), time.perf_counter() - began
    vibration, rows = dmctrl.load_rig("clamped_plate", FINE).plant.structure.vibration, []
    for name, (_, count) in CASES.items():
        (report, seconds), began = checks[name], time.perf_counter()
        squares = np.sort(eigsh(vibration.stiffness.tocsc(), count, vibration.mass.tocsc(), sigma=0)[0])
        bare = time.perf_counter() - began
        rows.append((name, count, seconds, bare, seconds / bare, report["peak_mb"]))
        error = np.abs(2 * np.pi * np.array(report["frequencies_hz"]) / np.sqrt(squares[:10]) - 1).max()
        targets.at_most(f"{name}: error in the frequencies", error, 1e-6)
        targets.at_most(f"{name}: seconds", seconds, 3 * bare + 5)
        targets.at_most(f"{name}: MB", report["peak_mb"], 2000)
    table("check on 101 x 101 nodes", ("Case", "Modes", "check, s", "eigsh, s", "Ratio", "Peak, MB"), rows)
