from pathlib import Path
from typing import Annotated, Any

import typer

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load
from dmctrl.cli.output import audit_line, report
from dmctrl.cli.progress import progress_line


def simulate(
    rig: RigName,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Seconds. Default: plan.steps steps.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="F.npz", help="Store the motion.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Compute the model's free motion."""
    from dmctrl.core.files import check_output
    from dmctrl.planning.trajectory import SIMULATION_FILE

    loaded = load(rig, settings)
    if output:
        check_output(output, loaded.source.path, writer=SIMULATION_FILE)
    with progress_line("simulating") as progress:
        motion = dmctrl.simulate(loaded, duration, progress=progress)
        if output:
            motion.save(output)
    linkage, lines = dict[str, Any](), []
    if (violation := motion.meta.get("constraint_violation")) is not None:
        linkage = {"points": {name: path[-1].tolist() for name, path in motion.points.items()}}
        linkage |= {
            "constraint_violation": violation,
            "coordinates": dict(zip(motion.meta["coordinates"], motion.q[-1].tolist(), strict=True)),
        }
        lines = [
            f"{name} ends at ({', '.join(f'{round(value, 12) + 0:.9g}' for value in at)})."
            for name, at in linkage["points"].items()
            if name in motion.meta["sketch"]["moves"]
        ]
        lines.append(f"The constraints hold to {violation:.2g}.")
    report(
        as_json,
        {
            "steps": len(motion.t),
            "energy_drift": motion.energy_drift,
            "energy_audit": motion.energy_audit,
            "output": output and str(output),
            **linkage,
        },
        f"Simulated {len(motion.t)} steps, to t = {motion.t[-1]:g} s.",
        f"Energy: {motion.energy[0]:.6g} J at the start, {motion.energy[-1]:.6g} J at the end "
        f"(drift {motion.energy_drift:.2g}).",
        audit_line(motion.energy_audit),
        *lines,
        *([f"Wrote {output}."] if output else []),
    )
