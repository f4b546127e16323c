from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson, PortName, RigName, Settings, Zero, load, option, output_option
from dmctrl.cli.output import STOP_CODES, Exit, progress_line, report, table, wrote

if TYPE_CHECKING:
    from dmctrl.jobs.learning import LearnResult


def learn(
    rig: RigName,
    plan: Annotated[Path, option("F.npz", "The plan to improve.")],
    output: Annotated[Path, output_option("F.npz", "The best plan.")],
    trials: Annotated[int, option("N", "How many times to replay it.")] = 5,
    port: PortName = "sim",
    settle: Annotated[str | None, option("C", "What stills a real rig between trials. Default: its feedback.")] = None,
    zero: Zero = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Improve a plan from trial to trial, until the rig follows it."""
    loaded, seen = load(rig, settings), list["LearnResult"]()

    def errors() -> str:
        return "".join(f", {error:.3g}" for result in seen[-1:] for error in result["errors"][-5:])

    with progress_line("learning (Ctrl-C stops)", errors) as progress:
        try:
            dmctrl.learn(
                loaded, plan, output, trials=trials, port=port, settle=settle, zero=zero, watch=seen.append,
                progress=progress,
            )  # fmt: skip
        except (dmctrl.FaultError, KeyboardInterrupt):
            if not seen or seen[-1]["stop_reason"] == "completed":  # nothing was kept for this stop
                raise
    result = seen[-1]
    rows = [(str(number), f"{100 * error:.3g}") for number, error in enumerate(result["errors"], 1)]
    lines = table([("trial", "error (%)"), *rows]) if rows else []
    kept = (
        f"The forces of trial {result['best_trial']} are kept" if rows else "No trial ended, so the plan is unchanged"
    )
    lines.append(f"Learning ended: {result['stop_reason']}. {kept}.")
    if result["fault"] is not None:
        typer.echo(f"error: {result['fault']}", err=True)
    report(as_json, result, *lines, *wrote(output))
    raise typer.Exit(STOP_CODES.get(result["stop_reason"], Exit.FAULT))
