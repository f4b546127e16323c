"""paper_mpc: dmctrl's whole tick, between two processes on a serial port, beside each peer's bare solve."""

import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import mpc_peers
import numpy as np
from measuring import Targets, command, scratch, table, tiny_python
from paper_string import TICKS, H, Loop, close_loop

import dmctrl

ROUNDS = 9  # the quick ones take turns, since a shared computer's speed drifts; each figure is the rounds' median
FIRST_TICKS = 60  # all that the slow ones run
OURS, DAQP, OSQP = "dmctrl", "DAQP, condensed by hand", "OSQP, states as variables"


def ours() -> Loop:
    log = scratch("run.mcap")
    result = command("run", "paper_mpc", "--lockstep", "--duration", TICKS * H, "--log", log, settings={})
    return Loop(dmctrl.load_log(log).compute[:TICKS], np.array([result["cost"]]), np.zeros(0))


def in_python() -> Loop:
    with mock.patch.dict(os.environ, DMCTRL_CC="none"):
        return ours()


def tiny_mpc() -> Loop:
    python, result = tiny_python(), scratch("tiny.npz")
    subprocess.run([python, Path(__file__).with_name("tinympc_peer.py"), result], check=True, stdout=subprocess.DEVNULL)
    with np.load(result) as arrays:
        return Loop(**arrays)


def peer(setup: Callable[[], mpc_peers.Tick], ticks: int = TICKS) -> Loop:
    return close_loop(setup(), ticks)


QUICK = {
    OURS: ours,
    DAQP: partial(peer, mpc_peers.condensed_daqp),
    "dmctrl, with no compiler": in_python,
    "PIQP, condensed by hand": partial(peer, mpc_peers.condensed_piqp),
    "TinyMPC, 2 iterations": tiny_mpc,
}
SLOW = {
    OSQP: partial(peer, mpc_peers.sparse_osqp, FIRST_TICKS),
    "do-mpc": partial(peer, mpc_peers.do_mpc_ipopt, FIRST_TICKS),
}


def statistics(loops: list[Loop], ticks: slice) -> np.ndarray:
    """Mean, median, p99 and maximum (ms)."""
    times = 1e3 * np.array([loop.seconds[ticks] for loop in loops])
    return np.median([times.mean(axis=1), *np.percentile(times, [50, 99, 100], axis=1)], axis=1)


def compare(targets: Targets) -> None:
    loops: dict[str, list[Loop]] = {name: [] for name in QUICK}
    for _ in range(ROUNDS):
        for name, run in QUICK.items():
            loops[name].append(run())
    loops |= {name: [run()] for name, run in SLOW.items()}
    exact = loops[DAQP][0]
    saturated = int(np.flatnonzero(np.abs(exact.inputs).max(axis=1) > 1 - 1e-9)[-1]) + 1
    phases = {"saturated": slice(saturated), "free": slice(saturated, None), "all": slice(None)}
    first = {"first 60": slice(FIRST_TICKS)}

    rows, errors = [], {}
    for name, runs in loops.items():
        errors[name] = 100 * (runs[0].costs.sum() / exact.costs[: len(runs[0].seconds)].sum() - 1)
        for phase, ticks in (first if name in SLOW else phases).items():
            figures = statistics(runs, ticks)
            ratio = figures[0] / statistics(loops[DAQP], ticks)[0]
            rows.append((name, phase, *figures, ratio, f"{errors[name]:+.3f}" if phase in ("all", *first) else ""))
    header = "Controller", "Ticks", "Mean", "Median", "p99", "Max", "Mean over DAQP's", "Cost error, %"
    table(f"paper_mpc, ms a tick. An input last meets its limit in tick {saturated} of {TICKS}.", header, rows)

    default, whole = loops[OURS], slice(None)
    early = statistics(default, slice(FIRST_TICKS))[0] / statistics(loops[OSQP], whole)[0]
    ratios = statistics(default, whole) / statistics(loops[DAQP], whole)
    first_tick = statistics(default, slice(1))[0] / statistics(loops[DAQP], whole)[2]
    targets.at_most("Closed-loop cost, the worst error of any controller, %", max(map(abs, errors.values())), 0.1)
    targets.at_most("dmctrl: its cost's error, relative to DAQP's", abs(errors[OURS]) / 100, 1e-6)
    targets.at_most("dmctrl: mean of the first 60 ticks, over OSQP's with states as variables", early, 1 / 50)
    targets.at_most("dmctrl: mean, over hand-condensed DAQP's", ratios[0], 0.25)
    targets.at_most("dmctrl: p99, over hand-condensed DAQP's", ratios[2], 0.25)
    targets.at_most("dmctrl: the first tick, over hand-condensed DAQP's p99", first_tick, 1)
