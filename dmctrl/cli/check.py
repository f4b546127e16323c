import textwrap
from typing import Any

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load
from dmctrl.cli.output import report, table, warn
from dmctrl.cli.progress import progress_line


def check(rig: RigName, settings: Settings = None, as_json: AsJson = False) -> None:
    """Validate a rig, and report its modes, its link and its stability."""
    with progress_line("checking"):
        loaded = load(rig, settings)
        found = dmctrl.check(loaded)
    lines = [f"{rig} is a valid rig, with a {'linear' if found['linear'] else 'nonlinear'} model.", ""]
    lines += ["Eq. (10) at an interior node, without damping:", textwrap.indent(found["equation"], "  ")]
    if found["largest_stable_step"]:
        lines.append(f"The step is stable up to {found['largest_stable_step']:.4g} s.")
    lines += ["", "Modes, and their amplitude at each channel (1 is the most, 0 a node):", *_mode_table(found), ""]
    if link := found["link"]:
        lines.append(
            f"Link: {link['baud']} baud carries {link['line_bytes']:.0f} bytes in a period of {link['period']:g} s. "
            f"A sample takes {link['sample_bytes']}, and a command of {link['moves']} moves {link['command_bytes']}."
        )
    loop = "Under MPC, on the nominal model" if found["loop"] == "closed" else "Without feedback"
    lines.append(f"{loop}: {'no mode grows' if found['stable'] else 'UNSTABLE, a mode grows'}.")
    warn(each for each in found["warnings"] if each not in loaded.warnings)  # loading has told those
    report(as_json, found, *lines)


def _mode_table(found: dict[str, Any]) -> list[str]:
    frequencies = found["frequencies_hz"]
    columns = [["mode", *map(str, range(1, len(frequencies) + 1))], ["Hz", *(f"{each:.5g}" for each in frequencies)]]
    for kind, by_name in found["reach"].items():
        columns += [[f"{kind[:-1]} {name}", *(f"{each:.3f}" for each in values)] for name, values in by_name.items()]
    return table(zip(*columns, strict=True))
