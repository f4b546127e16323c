from pathlib import Path
from typing import Annotated, Any

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load, option, output_option
from dmctrl.cli.output import audit_line, output_peaks, progress_line, report, table, wrote


def simulate(
    rig: RigName,
    duration: Annotated[float | None, option("S", "Seconds. Default: plan.steps steps.")] = None,
    output: Annotated[Path | None, output_option("F.npz", "Store the motion.")] = None,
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
    values: dict[str, Any] = {"steps": len(motion.t), "energy_drift": motion.energy_drift}
    values |= {"energy_audit": motion.energy_audit, "output": output and str(output)}
    lines = [
        f"Simulated {len(motion.t)} steps, to t = {motion.t[-1]:g} s.",
        f"Energy: {motion.energy[0]:.6g} J at the start, {motion.energy[-1]:.6g} J at the end "
        f"(drift {motion.energy_drift:.2g}).",
        audit_line(motion.energy_audit),
    ]
    if (violation := motion.meta.get("constraint_violation")) is not None:
        values["points"] = {name: path[-1].tolist() for name, path in motion.points.items()}
        values["constraint_violation"] = violation
        values["coordinates"] = dict(zip(motion.meta["coordinates"], motion.q[-1].tolist(), strict=True))
        for name, at in values["points"].items():
            if name in motion.meta["sketch"]["moves"]:
                lines.append(f"{name} ends at ({', '.join(f'{round(value, 12) + 0:.9g}' for value in at)}).")
        lines.append(f"The constraints hold to {violation:.2g}.")
    outputs, peaks = output_peaks(motion)
    report(as_json, values | outputs, *lines, *peaks, *wrote(output))


def sensitivity(
    rig: RigName,
    duration: Annotated[float | None, option("S", "Seconds. Default: plan.steps steps.")] = None,
    plan: Annotated[Path | None, option("F.npz", "Apply this plan's forces.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Find how a simulation's distance from its target changes with each parameter."""
    with progress_line("simulating") as progress:
        result = dmctrl.sensitivity(load(rig, settings), duration, plan=plan, progress=progress)
    rows = [[key, f"{value:.7g}"] for key, value in result["gradient"].items()]
    no_rows = "The model has no parameters. Name some in model.parameters."
    lines = table([["key", "derivative"], *rows]) if rows else [no_rows]
    report(as_json, result, f"The mean square distance from the target is {result['cost']:.9g}.", *lines)
