from pathlib import Path
from typing import Annotated, Any

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load, option, output_option
from dmctrl.cli.output import audit_line, output_peaks, progress_line, report, table


def plan(
    rig: RigName,
    output: Annotated[Path, output_option("F.npz", "Where to store the plan.")],
    csv: Annotated[Path | None, option("F.csv", "Also write it as a table.")] = None,
    start_from: Annotated[Path | None, option("F.npz", "Begin the search at this plan.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Find the optimal forces, and store them."""
    from dmctrl.core.files import check_output
    from dmctrl.core.values import tables_in
    from dmctrl.planning.trajectory import PLAN_FILE, PLAN_TABLE

    loaded = load(rig, settings)
    check_output(output, loaded.source.path, csv, writer=PLAN_FILE)
    if csv:
        check_output(csv, loaded.source.path, *tables_in(loaded.resolved()), writer=PLAN_TABLE)
    with progress_line("planning") as progress:
        solution = dmctrl.plan(loaded, start_from=start_from, progress=progress)
        solution.save(output)
        if csv:
            solution.save_csv(csv)
    values, lines = describe(solution)
    report(as_json, values | {"output": str(output)}, *lines, f"Wrote {output}{f' and {csv}' if csv else ''}.")


def describe(plan: "dmctrl.Plan") -> tuple[dict[str, Any], list[str]]:
    stored = "cost", "iterations", "solve_seconds", "convergence", "reduction", "warnings"
    values = {key: plan.meta[key] for key in stored}
    values |= {"settled": plan.settled, "peak_force": abs(plan.force).max(axis=0).tolist()}
    values |= {"steps": len(plan.t), "energy_audit": plan.energy_audit}
    actuators = zip(plan.meta["actuators"], values["peak_force"], strict=True)
    peaks = ", ".join(f"{actuator['name']} {peak:.4g} {actuator['unit']}" for actuator, peak in actuators)
    method = "as a QP, since a" if plan.meta["qp_iterations"] else "directly, since no"
    method += " constraint is active"
    lines = []
    if values["iterations"] > 1:
        method = f"in {values['iterations']} iterations"
        rows = [["iteration", "cost", "defect", "limits missed by", "step"]]
        for number, line in enumerate(values["convergence"], 1):
            errors = (f"{line[key]:.2g}" for key in ("defect", "miss", "step"))
            rows.append([str(number), f"{line['cost']:.9g}", *errors])
        lines = table(rows)
    if reduction := values["reduction"]:
        lines.append(
            f"On the lowest {reduction['modes']} modes the cost is {reduction['cost']:.9g}. The figures below are "
            "those of the full model under the same forces."
        )
    outputs, largest = output_peaks(plan)
    return values | outputs, [
        *lines,
        f"Planned {len(plan.t)} steps, to t = {plan.t[-1]:g} s, in {values['solve_seconds']:.2g} s, {method}.",
        f"Cost {plan.cost:.9g}. Peak force: {peaks}.",
        f"The mean distance from the target is at most {plan.settled:.3g} from step {plan.meta['settle_step']} on.",
        audit_line(plan.energy_audit),
        *largest,
    ]
