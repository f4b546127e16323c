from pathlib import Path
from typing import Annotated

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load, option, output_option
from dmctrl.cli.output import progress_line, report, wrote
from dmctrl.core.errors import InputError, quoted


def sweep(
    rig: RigName,
    output: Annotated[Path, output_option("F.csv", "The table: a new file.")],
    vary: Annotated[list[str] | None, option("KEY=VALUES", "a,b,c or lo:hi:n. Repeatable.")] = None,
    draw: Annotated[list[str] | None, option("KEY=LAW", "As uniform(lo,hi). Repeatable.")] = None,
    cases: Annotated[int | None, option("N", "How many draws.")] = None,
    seed: Annotated[int, option("N", "Of the draws.")] = 0,
    controller: Annotated[str | None, option("C", "As for run.")] = None,
    plan: Annotated[Path | None, option("F.npz", "The plan to replay or track.")] = None,
    duration: Annotated[float | None, option("S", "Seconds. Default: the plan's length.")] = None,
    plot: Annotated[Path | None, option("F.png", "Draw the energy against each key.")] = None,
    jobs: Annotated[int | None, option("N", "Local processes. Default: one a core.")] = None,
    scheduler: Annotated[str | None, option("ADDRESS", "Run on this Dask cluster.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a rig over a grid or random draws of its keys."""
    loaded = load(rig, settings)
    with progress_line("sweeping (Ctrl-C stops, the same command resumes)") as progress:
        result = dmctrl.sweep(
            loaded, output, vary=_by_key("--vary", vary), draw=_by_key("--draw", draw), cases=cases, seed=seed,
            controller=controller, plan=plan, duration=duration, plot=plot, jobs=jobs, scheduler=scheduler,
            progress=progress,
        )  # fmt: skip
    lines = [f"Swept {result['cases']} cases: {result['failed']} failed, {result['resumed']} were done earlier."]
    if first := next((row for row in result["rows"] if row["status"] != "completed"), None):
        lines.append(f"The first to fail was case {first['case']}: {first['reason']}")
    report(as_json, result, *lines, *wrote(output, plot))


def _by_key(flag: str, arguments: list[str] | None) -> dict[str, str]:
    from dmctrl.rigfile.yaml_source import split_setting

    values: dict[str, str] = {}
    for key, text in (split_setting(flag, argument, "dotted.key=values") for argument in arguments or []):
        if key in values:
            raise InputError(f"{flag} names {quoted(key)} twice. Give all its values at once.")
        values[key] = text
    return values
