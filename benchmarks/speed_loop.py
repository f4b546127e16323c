"""lab_string in real time over the serial simulator with the log on, and how quickly the command starts."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
from measuring import DMCTRL, Targets, command, scratch, table

import dmctrl

SECONDS, LONG_SECONDS = 60, 600
RUNS = [(1e-3, "osqp"), (1e-3, "daqp"), (7.5e-4, "osqp"), (7.5e-4, "daqp"), (5e-4, "osqp"), (5e-4, "daqp")]


def start(targets: Targets) -> None:
    def seconds(words: list[str]) -> float:
        began = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return time.perf_counter() - began

    ratios = [seconds([*DMCTRL, "--help"]) / seconds([sys.executable, "-c", "import numpy"]) for _ in range(15)]
    targets.at_most("`dmctrl --help`, over importing numpy", median(ratios), 2)


def _stolen_s() -> float:
    """How long a hypervisor has kept this machine's cores waiting."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def real_time(targets: Targets) -> None:
    rows = []
    for period, solver in RUNS:
        log, settings = scratch("run.mcap"), {"control.period": period, "control.solver": solver}
        estimate = command("check", "lab_string", settings=settings)["timing"]["rate_hz"]
        stolen = _stolen_s()
        result = command("run", "lab_string", "--duration", SECONDS, "--log", log, settings=settings)
        stolen, recorded = _stolen_s() - stolen, dmctrl.load_log(log)
        missed, reached = 100 * result["missed"] / result["ticks"], result["ticks"] / np.nanmax(recorded.arrival)
        times = result["compute_us"].values()
        ending = result["underruns"] if result["stop_reason"] == "completed" else result["stop_reason"]
        rows.append((1 / period, solver, reached, missed, ending, *times, float(estimate), 100 * stolen / SECONDS))
        if (period, solver) == RUNS[0]:
            targets.at_most("1 kHz: ticks missed, %", missed if result["stop_reason"] == "completed" else 100, 0.1)
            targets.at_most("1 kHz: p99, us", result["compute_us"]["p99"], 250)
    header = "Hz", "Solver", "Hz by the wall clock", "Missed, %", "Underruns", "Mean", "Median", "p99", "Max"
    table(f"lab_string for {SECONDS} s, compute in us.", (*header, "`check` says, Hz", "Stolen, %"), rows)


def memory(targets: Targets) -> None:
    log, sizes = scratch("long.mcap"), []

    def watch(process: int) -> None:
        while "\nVmRSS:" in (status := Path(f"/proc/{process}/status").read_text()):  # until it ends
            if log.exists():
                sizes.append(int(status.partition("\nVmRSS:")[2].split()[0]) / 1024)
            time.sleep(2)

    result = command("run", "lab_string", "--duration", LONG_SECONDS, "--log", log, settings={}, watch=watch)
    print(
        f"\n{result['ticks']} ticks, {result['missed']} missed, {result['stop_reason']}; {sizes[1]:.0f} MB once armed."
    )
    growth = max(sizes[1:]) - sizes[1] if result["stop_reason"] == "completed" else np.inf
    targets.at_most("Growth of the loop's memory in ten minutes, MB", growth, 5)
