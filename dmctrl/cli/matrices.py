from pathlib import Path
from typing import Annotated

import typer

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load, output_option
from dmctrl.cli.output import report


def matrices(
    rig: RigName,
    output: Annotated[Path, output_option("F", "A .mat or an .npz file.")],
    form: Annotated[str, typer.Option(metavar="NAME", help="geometric or stokes_dirac.")] = "geometric",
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
