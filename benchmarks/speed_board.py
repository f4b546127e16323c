"""Instructions a tick on an emulated Cortex-M4: the C of `dmctrl codegen`, beside TinyMPC's generated code.

    python benchmarks/speed_board.py

It needs gcc-arm-none-eabi, libstdc++-arm-none-eabi-newlib and Unicorn. The counts do not depend on this computer.
dmctrl's tick includes its Kalman filter and its prediction. TinyMPC is given their result for nothing.
"""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from board_problem import COST_ERROR, TICKS, Problem, Sample
from measuring import Targets, table, tiny_python

import dmctrl
from dmctrl.control.on_board.capacity import ANY_CHIP
from dmctrl.jobs.board_fit import converters_of, fitted
from dmctrl.jobs.board_report import typical_start
from dmctrl_bridge.images import flash_bytes
from dmctrl_sim.cortex_m import RAM, CortexM4

HARNESS = Path(__file__).with_name("cortex_m4")
CHIP = [
    "-mcpu=cortex-m4",
    "-mthumb",
    "-mfloat-abi=hard",
    "-mfpu=fpv4-sp-d16",
    "-ffp-contract=fast",
    "-flto",
    "-DNDEBUG",
]
OUTPUT_AT = RAM + 4 * 128
SIZES = (3, 10), (6, 15), (12, 15)  # modes, and the horizon
PLACES = {"left": 0.04, "right": 0.92}  # along a string 1 m long, of 6 g
OVERLOAD = 4  # times a start at which the free optimum is five times the limit


class Outcome(NamedTuple):
    cost: float
    instructions: np.ndarray


def emulated(
    problem: Problem, command: list[object], folder: Path, inputs: Callable[[Sample], np.ndarray], unit: np.ndarray
) -> Outcome:
    start, program, image = folder / "start.o", folder / "program.elf", folder / "program.hex"
    subprocess.run(["arm-none-eabi-gcc", *CHIP, "-O2", "-fno-lto", "-c", HARNESS / "start.c", "-o", start], check=True)
    linking = ["-nostartfiles", "--specs=nosys.specs", f"-T{HARNESS / 'link.ld'}", "-Wl,--gc-sections"]
    done = subprocess.run([*map(str, command), *CHIP, start, *linking, "-o", program], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-3000:]}\nIs libstdc++-arm-none-eabi-newlib installed?")
    subprocess.run(["arm-none-eabi-objcopy", "-O", "ihex", program, image], check=True)
    cpu, counts = CortexM4(flash_bytes(image.read_bytes())), []
    cpu.count_instructions()
    cpu.run(10**8)

    def tick(sample: Sample) -> np.ndarray:
        cpu.write(RAM, inputs(sample).astype("<f4").tobytes())
        before = cpu.instructions
        cpu.run(10**8)
        counts.append(cpu.instructions - before)
        return unit * np.frombuffer(cpu.read(OUTPUT_AT, 4 * len(unit)), "<f4")

    return Outcome(problem.close_loop(tick)[0], np.array(counts))


def ours(problem: Problem, folder: Path, passes: int) -> Outcome:
    """With the firmware's own options."""
    sources = [HARNESS / "ours.c", folder / "ours/controller.c", *folder.glob("ours/dm_*.c")]
    command = ["arm-none-eabi-gcc", "-std=c99", "-O2", f"-DPASSES={passes}", f"-I{folder / 'ours'}", *sources]
    return emulated(problem, command, folder, lambda sample: np.concatenate(sample[:2]), np.ones(len(problem.limit)))


def peer(problem: Problem, folder: Path, exact_cost: float) -> tuple[Outcome, str]:
    """In single precision, which the chip's FPU has, with no printing, and at the better of two optimisations."""
    np.savez(folder / "problem.npz", **problem._asdict())
    script = Path(__file__).with_name("tinympc_board_peer.py")
    subprocess.run([tiny_python(), script, folder, repr(float(exact_cost))], check=True, stdout=subprocess.DEVNULL)
    tuned, root = json.loads((folder / "peer.json").read_text()), folder / "peer"
    for types in root.rglob("types.hpp"):
        types.write_text(types.read_text().replace("typedef double tinytype", "typedef float tinytype"))
    solver = root / "tinympc/admm.cpp"
    solver.write_text(re.sub(r"std::cout <<.*;", "", solver.read_text()))
    sources = [HARNESS / "peer.cpp", root / "src/tiny_data.cpp", solver, root / "tinympc/rho_benchmark.cpp"]
    options = [
        "-std=c++17",
        "-fno-exceptions",
        "-w",
        f"-I{root}",
        f"-I{root / 'include'}",
        f"-I{root / 'include/Eigen'}",
    ]
    outcomes = [
        emulated(
            problem,
            ["arm-none-eabi-g++", level, *options, *sources],
            folder,
            lambda sample: tuned["scales"] * sample.predicted,
            problem.limit,
        )
        for level in ("-O2", "-O3")
    ]
    return min(
        outcomes, key=lambda outcome: outcome.instructions.mean()
    ), f"{tuned['iterations']} iterations, rho {tuned['rho']:.3g}"


def string(modes: int, horizon: int) -> dmctrl.Rig:
    """The string of lab_string, as its lowest modes."""
    shapes = [
        {name: (2 / 6e-3) ** 0.5 * np.sin(np.pi * (n + 1) * x) for name, x in PLACES.items()} for n in range(modes)
    ]
    table = [{"frequency": 20.4 * (n + 1), "damping": 0.002, "shape": shape} for n, shape in enumerate(shapes)]
    keys = {"format": 1, "model": {"type": "modal", "step": 1e-3, "modes": table}}
    keys["actuators"] = {name: {"point": name, "limit": 0.02, "full_scale": 0.025} for name in PLACES}
    keys["sensors"] = {name: {"point": name, "range": 4e-3, "noise": 5e-6} for name in PLACES}
    return dmctrl.load_rig(keys | {"control": {"modes": modes, "horizon": horizon, "cost": {"type": "energy", "c": 1}}})


def posed(rig: dmctrl.Rig) -> tuple[Problem, float, float, float]:
    """Also the cost of the exact solutions, that of the clipped LQR, and the share of ticks at a limit."""
    compensator = fitted(rig, "mpc", ANY_CHIP, converters_of(rig, is_simulated=True)).compensator
    law, (seen, correction) = compensator.law, compensator.observer.linearize()
    model, (Q, R) = law.model, law.weights
    assert np.allclose(Q, np.diag(Q.diagonal()), atol=1e-9 * Q.max()), "TinyMPC takes only diagonal weights"
    start, limit = OVERLOAD * typical_start(law), rig.plant.limits.force
    problem = Problem(
        model.A, model.B, model.C, Q, R, limit, law.options.horizon, start, seen.A, seen.B, seen.C, correction
    )
    indices, last = count(), [np.zeros(len(limit))]

    def exact(sample: Sample) -> np.ndarray:
        measurement = dmctrl.Measurement(next(indices), sample.readings, last[0], sample.present[None])
        last[0] = sample.present
        return compensator.update(measurement)[0]

    cost, forces = problem.close_loop(exact)
    clipped = problem.close_loop(lambda sample: -law.gain @ sample.predicted)[0]
    return problem, cost, clipped, (np.abs(forces) > 0.999 * limit).any(axis=1).mean()


def compare(targets: Targets) -> None:
    for modes, horizon in SIZES:
        name, rig = f"{modes} modes, horizon {horizon}", string(modes, horizon)
        problem, exact_cost, clipped_cost, saturated = posed(rig)
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            shipped = dmctrl.codegen(rig, folder / "ours", board="stm32f405")["passes"]
            outcomes = {f"dmctrl, as the board runs it: up to {shipped} passes": ours(problem, folder, shipped)}
            for passes in range(1, shipped):
                if (outcome := ours(problem, folder, passes)).cost <= (1 + COST_ERROR) * exact_cost:
                    outcomes[f"dmctrl, up to {passes}"] = outcome
                    break
            theirs, tuning = peer(problem, folder, exact_cost)
        rows = [
            (who, round(counts.mean()), counts.max(), f"{100 * (cost / exact_cost - 1):+.3f}")
            for who, (cost, counts) in (outcomes | {f"TinyMPC, {tuning}": theirs}).items()
        ]
        title = (
            f"A string of {name}: {len(problem.A)} states, 2 forces, {TICKS} ticks, {saturated:.0%} of them at a "
            f"limit. A clipped LQR costs {100 * (clipped_cost / exact_cost - 1):+.2f} %."
        )
        table(title, ("Controller", "Mean", "Worst", "Cost error, %"), rows)
        first = next(iter(outcomes.values()))
        errors = [100 * (outcome.cost / exact_cost - 1) for outcome in (first, theirs)]
        targets.at_most(f"{name}: the worse cost error, %", max(errors), 100 * COST_ERROR)
        for statistic, word in ((np.mean, "mean"), (np.max, "worst")):
            ratio = statistic(first.instructions) / statistic(theirs.instructions)
            targets.at_most(f"{name}: {word} instructions, over TinyMPC's", ratio, 0.5)


if __name__ == "__main__":
    compare(all_targets := Targets())
    sys.exit(not all_targets.report())
