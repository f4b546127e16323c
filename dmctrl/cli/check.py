import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

import dmctrl
from dmctrl.cli import tune
from dmctrl.cli.options import AsJson, RigName, Settings, load
from dmctrl.cli.output import report, table, warn
from dmctrl.cli.progress import progress_line


def check(
    rig: RigName,
    plot: Annotated[Path | None, typer.Option(metavar="F.png", help="Draw the report.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Validate a rig, and report its modes, its link and its stability."""
    with progress_line("checking") as progress:
        loaded = load(rig, settings)
        found = dmctrl.check(loaded, plot=plot, progress=progress)
    lines = [f"{rig} is a valid rig, with a {'linear' if found['linear'] else 'nonlinear'} model.", ""]
    if found["equation"]:
        lines += ["Eq. (10) at an interior node, without damping:", textwrap.indent(found["equation"], "  ")]
    elif "pose" in found:
        lines += _linkage(found)
    else:
        lines.append("'dmctrl derive' shows its equations.")
    if found["largest_stable_step"]:
        lines.append(f"The step is stable up to {found['largest_stable_step']:.4g} s.")
    lines += [
        "",
        "Modes, their damping, and how well each channel reaches them (1 is the best place, 0 a node):",
        *_mode_table(found),
        "",
    ]
    for kind, by_name in found["better_positions"].items():
        lines += [
            f"The {kind[:-1]} '{name}' is near a node of a low mode. It would reach more at {at} m."
            for name, at in by_name.items()
        ]
    if link := found["link"]:
        lines.append(
            f"Link: {link['baud']} baud carries {link['line_bytes']:.0f} bytes in a period of {link['period']:g} s. "
            f"A sample takes {link['sample_bytes']}, and a command of {link['moves']} moves {link['command_bytes']}."
        )
    loop = f"Under {_controller(found)}, on the nominal full model" if found["loop"] == "closed" else "Without feedback"
    lines.append(f"{loop}: {'no mode grows' if found['stable'] else 'UNSTABLE, a mode grows'}.")
    if margins := found["margins"]:
        (softest, stiffest), (weakest, strongest) = margins["stiffness"], margins["gain"]
        lines.append(
            f"It stays stable with the stiffness {100 * (softest - 1):+.3g} to {100 * (stiffest - 1):+.3g} % off, "
            f"the gain {weakest:.3g} to {strongest:.3g} times nominal, "
            f"or {1e3 * margins['extra_delay']:.3g} ms more delay."
        )
    lines += tune.describe(found["tuning"]) if found["tuning"] else []
    lines += _gains(found["gains"]) if found["gains"] else []
    lines += _pace(found["timing"], 1 / loaded.period) if found["timing"] else []
    lines += [f"Wrote {plot}."] if plot else []
    warn(each for each in found["warnings"] if each not in loaded.warnings)  # loading has told those
    report(as_json, found, *lines)


def _linkage(found: dict[str, Any]) -> list[str]:
    forces = found["holding_forces"]
    held = ", ".join(f"{force:.4g} from {name}" for name, force in (forces or {}).items() if abs(force) > 1e-9)
    what = "in which it does not rest" if forces is None else f"held by {held}" if held else "in which it rests"
    pose = ", ".join(f"{name} = {round(value, 9) + 0:.6g}" for name, value in found["pose"].items())
    return [
        f"Degrees of freedom: {found['degrees_of_freedom']}. Redundant constraints: {found['redundant_constraints']}.",
        f"The modes are those of this pose, {what}:",
        textwrap.fill(pose.replace(" = ", "="), 116, initial_indent="  ", subsequent_indent="  "),
    ]


def _controller(found: dict[str, Any]) -> str:
    return "MPC" if found["controller"] == "mpc" else found["controller"]


def _gains(gains: dict[str, Any]) -> list[str]:
    keys = [key for key in ("damping", "stiffness", "holding_force") if any(gains[key].values())]
    ramp = f", and the set point is reached over {gains['ramp']:.3g} s" if gains["ramp"] else ""
    rows = [[name, *(f"{gains[key][name]:.4g}" for key in keys)] for name in gains["damping"]]
    return [
        f"The ports' velocities are {gains['velocity']}{ramp}. The gains, in SI units:",
        *table([["actuator", *keys], *rows]),
    ]


def _pace(timing: dict[str, Any], rate_hz: float) -> list[str]:
    times, better = timing["compute_us"], timing["better_solver"]
    verdict = "enough for" if timing["holds"] else "TOO SLOW in real time for"
    advice = "The other solver would do no better."
    if better:
        advice = f"With control.solver: {better} it would hold about {timing['solvers'][better]['rate_hz']:g} Hz."
    return [
        f"On this computer a tick with {timing['solver']} takes {times['mean']:.0f} us, and {times['p99']:.0f} us at "
        f"the 99th percentile. It holds about {timing['rate_hz']:g} Hz: {verdict} this rig's {rate_hz:.4g} Hz.",
        advice,
    ]


def _mode_table(found: dict[str, Any]) -> list[str]:
    frequencies = found["frequencies_hz"]
    columns = [["mode", *map(str, range(1, len(frequencies) + 1))], ["Hz", *(f"{each:.5g}" for each in frequencies)]]
    for key, title in (("damping_ratios", "free %"), ("closed_loop_damping_ratios", f"{_controller(found)} %")):
        if found[key]:
            columns.append(
                [title, *("-" if each is None else f"{round(100 * each, 5) + 0:.3g}" for each in found[key])]
            )
    for kind, by_name in found["reach"].items():
        columns += [[f"{kind[:-1]} {name}", *(f"{each:.3f}" for each in values)] for name, values in by_name.items()]
    return table(zip(*columns, strict=True))
