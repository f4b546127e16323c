"""Nonlinear models in C: two plans beside the Python that runs without a compiler, and a swing-up in real time."""

import math
import os
from unittest import mock

import numpy as np
import yaml
from measuring import Targets, command, scratch, table

import dmctrl

SECONDS = 10
HEAVIER = {"sim.parameters.rod_mass": 1.08 * 0.024}
POINTS = [[0, 0, 0], [0, 0, 0.15], [0.3, 0, 0.45], [0.6, 0, 0.3], [0.7, 0, 0.3], [0.8, 0, 0.25], [0.9, 0, 0.25]]
AXES = [[0, 0, 1], [0, 1, 0], [0, 1, 0], [1, 0, 0], [0, 1, 0], [1, 0, 0]]


def six_axis_arm() -> dict:
    """It has 42 coordinates under 36 constraints, and takes its tip to another place in 100 steps."""
    points, links = [*(f"p{link}" for link in range(6)), "tip"], range(6)
    model = {"type": "multibody", "step": 0.01, "gravity": [0, 0, -9.81], "ground": ["p0", "a0"]}
    model |= {"points": dict(zip(points, POINTS, strict=True)), "vectors": {f"a{link}": AXES[link] for link in links}}
    model |= {"bodies": {}, "joints": {}}
    for link in links:
        mass, vectors = 3 / (link + 1), [f"a{axis}" for axis in links[link : link + 2]]
        body = {"points": points[link : link + 2], "vectors": vectors, "mass": mass, "inertia": [mass / 300] * 3}
        joint = {
            "bodies": [f"l{link - 1}" if link else "ground", f"l{link}"],
            "point": points[link],
            "axis": vectors[0],
        }
        model["bodies"][f"l{link}"], model["joints"][f"q{link}"] = body, {"type": "revolute", **joint}
    return {
        "format": 1,
        "model": model,
        "actuators": {f"m{link}": {"joint": f"q{link}", "limit": 60} for link in links},
        "sensors": {f"e{link}": {"joint": f"q{link}", "range": 4} for link in links},
        "plan": {"steps": 101, "target": {"tip": [0.6, 0.3, 0.4]}, "cost": {"type": "energy"}},
    }


def compare(targets: Targets) -> None:
    (arm := scratch("arm.yaml")).write_text(yaml.safe_dump(six_axis_arm(), sort_keys=False))
    command("simulate", "cart_pendulum", "--duration", 0.1, settings={})  # so that compiling is not timed
    rows, seconds, ratios, plan = [], {}, {}, scratch("swing.npz")
    for name, rig in (("A six-axis arm", arm), ("furuta", "furuta")):
        with mock.patch.dict(os.environ, DMCTRL_CC="none"):
            in_python = command("plan", rig, "-o", scratch("plan.npz"), settings={})
        runs = [command("plan", rig, "-o", plan, settings={}) for _ in range(3)]
        seconds[name] = float(np.median([run["solve_seconds"] for run in runs]))
        ratios[name] = seconds[name] / in_python["solve_seconds"]
        rows.append((name, f"{runs[0]['cost']:.6f}", seconds[name], in_python["solve_seconds"], ratios[name]))
        targets.at_most(
            f"{name}: C's cost from Python's, parts per million", 1e6 * abs(runs[0]["cost"] / in_python["cost"] - 1), 1
        )
    table("Nonlinear plans", ("Rig", "Cost", "In C, s", "In Python, s", "Ratio"), rows)
    targets.at_most("A six-axis arm: C's time over Python's", ratios["A six-axis arm"], 0.1)
    targets.at_most("furuta: seconds to plan", seconds["furuta"], 10)

    log = scratch("swing.mcap")
    result = command("run", "furuta", "--plan", plan, "--duration", SECONDS, "--log", log, settings=HEAVIER)
    recorded = dmctrl.load_log(log)
    reached, missed = result["ticks"] / np.nanmax(recorded.arrival), 100 * result["missed"] / result["ticks"]
    tilt = float(np.nanmax(np.abs(recorded.sensors["alpha"][-1000:] - math.pi)))
    header = "Ending", "Hz by the wall clock", "Missed, %", "Mean", "Median", "p99", "Max", "Tilt in the last 2 s, rad"
    row = result["stop_reason"], reached, missed, *result["compute_us"].values(), tilt
    table(f"furuta at 500 Hz for {SECONDS} s, with the rod 8 % heavier. Compute in us.", header, [row])
    targets.at_most("furuta: ticks missed, %", missed if result["stop_reason"] == "completed" else 100, 0.5)
    targets.at_most("furuta: the wall clock's rate short of 500 Hz, %", 100 * (1 - reached / 500), 5)
    targets.at_most("furuta: tilt in the last 2 s, rad", tilt, 0.05)
