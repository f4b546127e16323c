from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, flag, load, option, output_option
from dmctrl.cli.output import progress_line, report, warn, wrote
from dmctrl.core.errors import InputError

if TYPE_CHECKING:
    from dmctrl.control.tuned_options import TuningSummary
    from dmctrl.jobs.triangularising import KinematicsResult


def init(
    example: Annotated[str, typer.Argument(metavar="EXAMPLE", help="A shipped example, such as lab_string.")],
    output: Annotated[Path, output_option("F.yaml", "The new rig file.")],
    as_json: AsJson = False,
) -> None:
    """Write a rig file to start from."""
    dmctrl.init_rig(example, output)
    report(as_json, {"output": str(output)}, f"Wrote {output}. Edit it, then run 'dmctrl check' on it.")


def derive(
    rig: RigName,
    latex: Annotated[bool, flag("--latex", "Print a LaTeX document in place of text.")] = False,
    kinematics: Annotated[bool, flag("--kinematics", "Order a linkage's loops into blocks instead.")] = False,
    output: Annotated[Path | None, output_option("F.c", "With --kinematics, write them as C.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Show the model's equations, boundary conditions and port-Hamiltonian forms, or a linkage's kinematics."""
    if latex if kinematics else output:
        raise InputError("-o goes with --kinematics, and --latex does not. Drop one.")
    if kinematics:
        result = dmctrl.derive_kinematics(load(rig, settings), output)
        report(as_json, result, *_blocks(result), *wrote(output))
    else:
        derived = dmctrl.derive(load(rig, settings))
        report(as_json, _plain(derived), derived["latex"] if latex else derived["text"])


def _blocks(result: "KinematicsResult") -> list[str]:
    ways = {"groebner": "by the basis below", "linear": "by linear equations", "newton": "by Newton's method"}
    lines = [
        f"The pose follows from {', '.join(result['inputs'])}."
        + " These blocks are solved in turn:" * bool(result["blocks"])
    ]
    for number, block in enumerate(result["blocks"], 1):
        lines.append(
            f"  {number}. {', '.join(block['unknowns'])} from {', '.join(block['needs'])}, {ways[block['method']]}"
        )
    lines.append("Every other point, vector and joint is a formula in those before it.")
    if result["basis"]:
        lines += ["", "Such a block is a sphere u . u = r and planes a_i . u = b_i, whose Groebner basis is"]
    return lines + [f"  {polynomial}" for polynomial in result["basis"]]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list) or hasattr(value, "tolist"):
        return [_plain(item) for item in (value if isinstance(value, list) else value.tolist())]
    if hasattr(value, "lhs"):
        return f"{value.lhs} = {value.rhs}"
    return None if value is None else str(value)


def tune(
    rig: RigName,
    output: Annotated[Path | None, output_option("F.yaml", "Write a tuned copy.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Choose MPC's order and weights, so that it stays stable on a wrong model."""
    with progress_line("tuning") as progress:
        result = dmctrl.tune(load(rig, settings), output, progress=progress)
    warn(result["warnings"])
    report(as_json, result, *describe_tuning(result), *wrote(output))


def describe_tuning(result: "TuningSummary") -> list[str]:
    control = result["control"]
    return [
        f"Tuned: {control['modes']} modes in the observer and {control['cost']['modes']} in the cost, "
        f"c = {control['cost']['c']:g}, observer_rate {control['observer_rate']:g} /s, "
        f"observer_tilt {control['observer_tilt']:g}.",
        f"While no constraint is active, a typical vibration's time constant is {result['decay_time']:.3g} s with the "
        f"stiffness off by control.uncertainty, and {result['free_decay_time']:.3g} s with no control.",
    ]


def matrices(
    rig: RigName,
    output: Annotated[Path, output_option("F", "A .mat or an .npz file.")],
    form: Annotated[str, option("NAME", "geometric or stokes_dirac.")] = "geometric",
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Write the model as a sparse port-Hamiltonian system: J, R, Q and B."""
    from dmctrl.core.files import check_output
    from dmctrl.mechanics.port_hamiltonian import MATRICES_FILE

    loaded = load(rig, settings)
    check_output(output, loaded.source.path, writer=MATRICES_FILE)
    system = dmctrl.port_hamiltonian(loaded, form)
    system.save(output)
    (states, inputs), name = system.B.shape, system.meta["form"]
    values = {"form": name, "states": int(states), "inputs": int(inputs), "output": str(output)}
    report(as_json, values, f"Wrote the {name} form to {output}. States: {states}. Inputs: {inputs}.")
