"""dmctrl's speed beside its peers, in one run with one BLAS thread. It prints the tables of docs/performance.md.

    pip install '.[benchmarks]' && python benchmarks/speed.py [PART ...]

It wants an otherwise idle Linux computer, and exits with 1 if an answer is wrong or a target is missed.
"""

import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

os.environ |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")  # before numpy loads

import speed_board
import speed_console
import speed_flexible
import speed_linkage
import speed_loop
import speed_mpc
import speed_nonlinear
import speed_plan
import speed_plate
import speed_robots
import speed_sizes
from measuring import Targets

PARTS = {
    "mpc": speed_mpc.compare,
    "board": speed_board.compare,
    "plan": speed_plan.compare,
    "limited": speed_plan.limited,
    "nonlinear": speed_nonlinear.compare,
    "plate": speed_plate.compare,
    "linkage": speed_linkage.compare,
    "chains": speed_linkage.chains,
    "flexible": speed_flexible.compare,
    "robots": speed_robots.compare,
    "car": speed_robots.car,
    "adjoint": speed_linkage.adjoint,
    "start": speed_loop.start,
    "loop": speed_loop.real_time,
    "memory": speed_loop.memory,
    "sizes": speed_sizes.compare,
    "soak": speed_loop.soak,
    "console": speed_console.page,
    "report": speed_console.report,
}


def main() -> int:
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"unknown part {unknown.pop()}. The parts are {', '.join(PARTS)}.")
    names = (line.partition(":")[2] for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    libraries = (
        f"{name} {version(name)}" for name in ("numpy", "scipy", "osqp", "daqp", "piqp", "casadi", "do-mpc", "exudyn")
    )
    print(f"{next(names, platform.machine()).strip()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(libraries))
    targets = Targets()
    for name in sys.argv[1:] or PARTS:
        PARTS[name](targets)
    return 0 if targets.report() else 1


if __name__ == "__main__":
    sys.exit(main())
