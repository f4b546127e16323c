from typing import Annotated, Any

import typer

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load
from dmctrl.cli.output import report


def derive(
    rig: RigName,
    latex: Annotated[bool, typer.Option("--latex", help="Print a LaTeX document in place of text.")] = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Show the model's equations, boundary conditions and port-Hamiltonian forms."""
    derived = dmctrl.derive(load(rig, settings))
    report(as_json, _plain(derived), derived["latex" if latex else "text"])


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list) or hasattr(value, "tolist"):
        return [_plain(item) for item in (value if isinstance(value, list) else value.tolist())]
    if hasattr(value, "lhs"):
        return f"{value.lhs} = {value.rhs}"
    return None if value is None else str(value)
