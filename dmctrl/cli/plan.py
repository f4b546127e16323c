from pathlib import Path
from typing import Annotated, Any

import typer

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load
from dmctrl.cli.output import report
from dmctrl.cli.progress import progress_line


def plan(
    rig: RigName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="F.npz", help="Where to store the plan.")],
    csv: Annotated[Path | None, typer.Option(metavar="F.csv", help="Also write it as a table.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Find the optimal forces, and store them."""
    from dmctrl.files import check_output

    loaded = load(rig, settings)
    check_output(output, loaded.source.path, csv)
    if csv:
        check_output(csv, loaded.source.path)
    with progress_line("planning") as progress:
        made = dmctrl.plan(loaded, progress=progress)
        made.save(output)
        if csv:
            made.save_csv(csv)
    values, lines = describe(made)
    report(as_json, values | {"output": str(output)}, *lines, f"Wrote {output}{f' and {csv}' if csv else ''}.")


def describe(made: "dmctrl.Plan") -> tuple[dict[str, Any], list[str]]:
    values = {key: made.meta[key] for key in ("cost", "iterations", "solve_seconds")}
    values |= {"settled": made.settled, "peak_force": abs(made.force).max(axis=0).tolist()}
    peaks = ", ".join(f"{name} {peak:.4g} N" for name, peak in zip(made.actuators, values["peak_force"], strict=True))
    method = "as a QP, since a limit binds" if made.meta["qp_iterations"] else "directly, since no limit binds"
    return values, [
        f"Planned {len(made.t)} steps in {values['solve_seconds']:.2g} s, {method}.",
        f"Cost {made.cost:.9g}. Peak force: {peaks}.",
        f"Mean |u| is at most {made.settled:.3g} m from step {made.meta['settle_step']} on.",
    ]
