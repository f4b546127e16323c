from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load, option, output_option
from dmctrl.cli.output import progress_line, report, table, warn, wrote

if TYPE_CHECKING:
    from dmctrl.jobs.comparing import ComparedRun


def compare(
    rig: RigName,
    duration: Annotated[float, option("S", "Seconds, for each controller.")],
    controllers: Annotated[
        list[str] | None, option("C", "As for run. Repeatable. Default: those that suit the rig.", "--controller")
    ] = None,
    plan: Annotated[Path | None, option("F.npz", "The plan that each replays or tracks.")] = None,
    output: Annotated[Path | None, output_option("F.csv", "The table.")] = None,
    plot: Annotated[Path | None, option("F.png", "Overlay the runs: .png, .svg, .pdf or .html.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Run several controllers on one simulated rig, and table how they do."""
    loaded = load(rig, settings)
    with progress_line("comparing") as progress:
        result = dmctrl.compare(
            loaded, controllers or (), duration=duration, plan=plan, output=output, plot=plot, progress=progress
        )
    rows = result["rows"]
    warn(f"{row['controller']}: {warning}" for row in rows for warning in row["warnings"])
    reasons = [f"{row['controller']}: {row['reason']}" for row in rows if row["reason"]]
    heading = (
        "In SI units. The rms and the mean energy are over the last half, and the effort is the integral of force^2."
    )
    report(as_json, result, heading, *_table(rows), *reasons, *wrote(output, plot))


def _table(rows: "list[ComparedRun]") -> list[str]:
    def figures(row: "ComparedRun") -> dict[str, float | None]:
        by_sensor = {
            f"{figure} {label.removeprefix('sensor.')}": value
            for figure, values in (("rms", row["rms"]), ("peak", row["peak"]))
            for label, value in values.items()
            if not label.startswith("force.")
        }
        return by_sensor | {
            "settling": row["settling_time"],
            "effort": row["effort"],
            "mean energy": row["mean_energy"],
        }

    cells = [figures(row) for row in rows]
    titles = max(map(list, cells), key=len)
    lines = [
        [
            row["controller"],
            row["status"],
            *("-" if (value := by_title.get(key)) is None else f"{value:.3g}" for key in titles),
        ]
        for row, by_title in zip(rows, cells, strict=True)
    ]
    return table([["controller", "status", *titles], *lines])
