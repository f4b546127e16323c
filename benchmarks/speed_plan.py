"""The planner's `solve_seconds`, in a new process each time, beside general solvers."""

from statistics import median

import numpy as np
import plan_peers
from measuring import Targets, command, scratch, table

import dmctrl

ROUNDS = 5
LIMITED_STEPS = (3000, 6000, 12_000, 24_000)
LU = next(iter(plan_peers.PEERS))
FINE = {
    "model.grid.length": 4.99,
    "model.grid.nodes": 500,
    "model.step": 0.001,
    "initial.displacement": "sin(3*pi*x/4.99)",
    "initial.second_step": "0.999*sin(3*pi*x/4.99)",
    "actuators.right.node": 499,
    # A tenth as far from the wall, an actuator needs ten times the force.
    **{f"actuators.{name}.{key}": 200 for name in ("left", "right") for key in ("limit", "full_scale")},
}
LARGE = {
    "K = 3000": {"plan.steps": 3000, "plan.settle_step": 2000},
    "K = 30000": {"plan.steps": 30000, "plan.settle_step": 20000},
    "K = 3000, L = 500": {"plan.steps": 3000, "plan.settle_step": 2000, **FINE},
}


def ours(name: str, settings: dict[str, object]) -> tuple[float, float, float]:
    result = command("plan", name, "-o", scratch("plan.npz"), settings=settings)
    return result["cost"], result["solve_seconds"], result["peak_mb"]


def compare(targets: Targets) -> None:
    problems = {name: plan_peers.sparse_problem(name) for name in plan_peers.SIMULATIONS}
    runs: dict[tuple[str, str], list[tuple[float, ...]]] = {}
    for _ in range(ROUNDS):
        for name, problem in problems.items():
            runs.setdefault((name, "dmctrl"), []).append(ours(name, {}))
            for solver, solve in plan_peers.PEERS.items():
                runs.setdefault((name, solver), []).append(solve(problem))
        for name, settings in LARGE.items():
            runs.setdefault((name, "dmctrl"), []).append(ours("paper_sim2", settings))

    seconds = {key: median(run[1] for run in repeats) for key, repeats in runs.items()}
    over_lu = {key: elapsed / seconds.get((key[0], LU), seconds["paper_sim2", LU]) for key, elapsed in seconds.items()}
    rows = [(*key, f"{repeats[0][0]:.5f}", seconds[key], over_lu[key]) for key, repeats in runs.items()]
    header = "Problem", "Solver", "Cost", "Seconds", "Over sparse LU's"
    table("Planning. The larger problems are paper_sim2's, and are set against its sparse LU.", header, rows)

    errors = (
        abs(runs[name, peer][0][0] / runs[name, "dmctrl"][0][0] - 1) for name in problems for peer in plan_peers.PEERS
    )
    targets.at_most("Planned cost, the largest difference from a peer's, parts per million", 1e6 * max(errors), 1)
    for name in problems:
        targets.at_most(f"{name}, over sparse LU", over_lu[name, "dmctrl"], 1 / 20)
    long, longer, fine = ((name, "dmctrl") for name in LARGE)
    targets.at_most("K = 3000, over sparse LU", over_lu[long], 2)
    targets.at_most("K = 30000, over K = 3000", seconds[longer] / seconds[long], 12)
    targets.at_most("K = 3000 and L = 500, over sparse LU", over_lu[fine], 30)
    targets.at_most("The same, MB", max(run[2] for run in runs[fine]), 1500)


def limited(targets: Targets) -> None:
    """The limits are so low that stopping the string would take longer than the plan."""
    rows = []
    for steps in LIMITED_STEPS:
        limit, path = 600 / steps, scratch("limited.npz")
        settings = {"plan.steps": steps, "plan.settle_step": 2 * steps // 3}
        settings |= {f"actuators.{name}.limit": limit for name in ("left", "right")}
        seconds = median(
            command("plan", "paper_sim2", "-o", path, settings=settings)["solve_seconds"] for _ in range(3)
        )
        plan = dmctrl.load_plan(path)
        active = int((np.abs(plan.force) > (1 - 1e-6) * limit).any(axis=1).sum())
        rows.append((steps, active, plan.meta["qp_iterations"], seconds, 1e3 * seconds / steps))
    table("paper_sim2 at its force limits", ("K", "Periods at a limit", "Iterations", "Seconds", "ms a period"), rows)
    targets.at_most("At the limits: time a period at K = 24000, over that at K = 3000", rows[-1][-1] / rows[0][-1], 1.5)
